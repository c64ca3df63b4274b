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

CM_INLINE void scan_rates(const double *rates, ptrdiff_t count, double *total, double *least) {
    ptrdiff_t j = 0;
    if (count >= W) {
        vec sums = v_zero(), lows = v_set(*least);
        for (; j + W <= count; j += W)
            sums = v_add(sums, v_load(rates + j)), lows = v_min(lows, v_load(rates + j));
        *total += v_sum(sums), *least = v_hmin(lows);
    }
    for (; j < count; j++) *total += rates[j], *least = rates[j] < *least ? rates[j] : *least;
}

/* Writes the one-step matrix I + Q / rate, in rows padded with zeros to whole vectors, and its
 * least entry off the diagonal. Returns the largest exit rate, or -1 if Q is no generator. */
static double dense_step_matrix(ptrdiff_t n, const double *generator, double *step, double *least) {
    ptrdiff_t stride = pad_to_lanes(n);
    double rate = DBL_MIN, lowest = DBL_MAX;
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *rates = generator + i * n;
        double total = 0;
        scan_rates(rates, i, &total, &lowest);
        scan_rates(rates + i + 1, n - i - 1, &total, &lowest);
        if (lowest < 0 || !is_finite_and_non_negative(total)) return -1;
        step[i * stride + i] = total;
        if (total > rate) rate = total;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        double *row = step + i * stride, stay = (rate - row[i]) / rate;
        ptrdiff_t j = 0;
        v_store(row + stride - W, v_zero());
        for (; j + W <= n; j += W)
            v_store(row + j, v_div(v_load(generator + i * n + j), v_set(rate)));
        for (; j < n; j++) row[j] = generator[i * n + j] / rate;
        row[i] = stay;
    }
    *least = fmin(lowest / rate, 1);
    return rate;
}

#endif
