/* What the dense and the sparse kernels both need of a generator. */
#ifndef CM_CTMC_RATES_H
#define CM_CTMC_RATES_H

#include <float.h>

#include "simd/simd.h"

/* The relative error that truncating a Poisson series may leave in any one probability. */
#define TRUNCATION 0x1p-53

CM_INLINE int is_finite_and_non_negative(double x) { return x >= 0 && x <= DBL_MAX; }

/* The first 64-byte boundary in a workspace, at most 7 doubles in. */
CM_INLINE double *aligned(double *workspace) {
    return workspace + (-(uintptr_t)workspace & 63) / sizeof(double);
}

/* Writes the one-step matrix I + Q / rate, in rows padded with zeros to whole vectors, and returns
 * the uniformization rate: the largest exit rate. Returns -1 if Q is no generator. */
static double dense_step_matrix(ptrdiff_t n, const double *generator, double *step) {
    ptrdiff_t stride = pad_to_lanes(n);
    double rate = DBL_MIN;
    int valid = 1;
    for (ptrdiff_t i = 0; i < n; i++) {
        double *row = step + i * stride;
        v_store(row + stride - W, v_zero());
        for (ptrdiff_t j = 0; j < n; j++) row[j] = j == i ? 0 : generator[i * n + j];
        vec total = v_zero(), least = v_zero();
        for (ptrdiff_t j = 0; j < stride; j += W) {
            total = v_add(total, v_load(row + j));
            least = v_min(least, v_load(row + j));
        }
        row[i] = v_sum(total);
        valid &= v_hmin(least) >= 0 && is_finite_and_non_negative(row[i]);
        if (row[i] > rate) rate = row[i];
    }
    if (!valid) return -1;
    for (ptrdiff_t i = 0; i < n; i++) step[i * stride + i] = rate - step[i * stride + i];
    for (ptrdiff_t j = 0; j < n * stride; j += W)
        v_store(step + j, v_div(v_load(step + j), v_set(rate)));
    return rate;
}

#endif
