/* Loads and stores at the end of an array that is not padded to whole vectors. */
#ifndef CM_PARTIAL_H
#define CM_PARTIAL_H

#include "arrays.h"

/* The next W of n values. Gathering them in memory would wait for all earlier work to finish. */
CM_INLINE vec load_padded(const double *values, ptrdiff_t n, double padding) {
    if (n >= W) return v_load(values);
    vec x = v_set(padding), lane = v_zero();
    for (ptrdiff_t i = 0; i < n; i++, lane = v_add(lane, v_set(1.0)))
        x = v_select(v_eq(lane_numbers(), lane), v_set(values[i]), x);
    return x;
}

CM_INLINE void store_unpadded(double *out, ptrdiff_t n, vec x) {
    double lanes[W];
    v_store(n >= W ? out : lanes, x);
    CM_UNROLL
    for (int i = 0; i < W - 1; i++)
        if (i < n && n < W) out[i] = lanes[i];
}

#endif
