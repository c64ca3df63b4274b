/* Small loops over arrays of any length. */
#ifndef CM_ARRAYS_H
#define CM_ARRAYS_H

#include <float.h>

#include "elementary.h"

CM_INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
CM_INLINE ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }

CM_INLINE void fill(double *out, ptrdiff_t n, double value) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = value;
}

CM_INLINE double sum_of(const double *values, ptrdiff_t n) {
    vec even = v_zero(), odd = v_zero();
    ptrdiff_t i = 0;
    for (; i + 2 * W <= n; i += 2 * W) {
        even = v_add(even, v_load(values + i));
        odd = v_add(odd, v_load(values + i + W));
    }
    double total = v_sum(v_add(even, odd));
    for (; i < n; i++) total += values[i];
    return total;
}

CM_INLINE double max_of(const double *values, ptrdiff_t n) {
    vec lanes = v_set(-INFINITY);
    ptrdiff_t i = 0;
    for (; i + W <= n; i += W) lanes = v_max(lanes, v_load(values + i));
    double top = v_hmax(lanes);
    for (; i < n; i++) top = values[i] > top ? values[i] : top;
    return top;
}

/* Whether low <= x <= high for every value; false if one is NaN. */
CM_INLINE int all_within(const double *values, ptrdiff_t n, double low, double high) {
    int lanes = ALL_LANES, rest = 1;
    ptrdiff_t i = 0;
    for (; i + W <= n; i += W) {
        vec x = v_load(values + i);
        lanes &= m_bits(v_le(v_set(low), x)) & m_bits(v_le(x, v_set(high)));
    }
    for (; i < n; i++) rest &= values[i] >= low && values[i] <= high;
    return rest && lanes == ALL_LANES;
}

/* ln x for any finite x >= 0, subnormals included. */
CM_INLINE vec v_log_any(vec x) {
    vmask tiny = v_lt(x, v_set(DBL_MIN));
    vec logs = v_log(v_mul(x, v_select(tiny, v_set(0x1p64), v_set(1.0))));
    return v_sub(logs, v_select(tiny, v_set(64 * LN2), v_zero()));
}

/* Logarithms in place, over whole vectors: the array is padded. */
CM_INLINE void take_logs(double *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W) v_store(values + i, v_log_any(v_load(values + i)));
}

/* The C library's rounding decides ties between paths as other libraries do. */
CM_INLINE double library_log(double x) { return x > 0 ? log(x) : -INFINITY; }

CM_INLINE void take_library_logs(double *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) values[i] = library_log(values[i]);
}

#endif
