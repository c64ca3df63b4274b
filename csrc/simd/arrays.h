/* Small loops over arrays of any length. */
#ifndef CM_ARRAYS_H
#define CM_ARRAYS_H

#include <float.h>

#include "elementary.h"

CM_INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
CM_INLINE ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }

CM_INLINE vec lane_numbers(void) {
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return v_load(numbers);
}

CM_INLINE vmask first_lanes(ptrdiff_t n) { return v_lt(lane_numbers(), v_set((double)n)); }

/* GCC would load the vector again for each use, which is slow where it straddles cache lines. */
CM_INLINE vec load_once(const double *at) {
    vec x = v_load(at);
#if defined(__GNUC__) && defined(__x86_64__) && W > 1 && !defined(CM_EMULATE_AVX512)
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* A vector of the first n values, and then of padding. Nothing beyond them is read. */
CM_INLINE vec load_first(const double *values, ptrdiff_t n, double padding) {
    if (n >= W) return v_load(values);
#ifdef CM_MASKED_MEMORY
    return v_load_where(first_lanes(n), values, v_set(padding));
#else
    double lanes[W];
    for (int i = 0; i < W; i++) lanes[i] = i < n ? values[i] : padding;
    return v_load(lanes);
#endif
}

CM_INLINE void store_first(double *out, ptrdiff_t n, vec values) {
    if (n >= W) {
        v_store(out, values);
        return;
    }
#ifdef CM_MASKED_MEMORY
    v_store_where(first_lanes(n), out, values);
#else
    double lanes[W];
    v_store(lanes, values);
    for (int i = 0; i < n; i++) out[i] = lanes[i];
#endif
}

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

/* Lane i of the result is the sum of rows[i]. */
CM_INLINE vec sum_each(vec rows[W]) {
    v_transpose(rows);
    CM_UNROLL
    for (int half = W / 2; half; half /= 2) {
        CM_UNROLL
        for (int i = 0; i < half; i++) rows[i] = v_add(rows[i], rows[i + half]);
    }
    return rows[0];
}

CM_INLINE void store_square(vec square[W], double *rows, ptrdiff_t stride) {
    v_transpose(square);
    CM_UNROLL
    for (int i = 0; i < W; i++) v_store(rows + i * stride, square[i]);
}

/* A W x W square, between arrays whose rows are the given strides apart. */
CM_INLINE void copy_transposed(const double *from, ptrdiff_t from_stride, double *to,
                               ptrdiff_t to_stride) {
    vec square[W];
    CM_UNROLL
    for (int i = 0; i < W; i++) square[i] = v_load(from + i * from_stride);
    store_square(square, to, to_stride);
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

/* Logarithms in place, over whole vectors: the array is padded. */
CM_INLINE void take_logs(double *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W) v_store(values + i, v_log_any(v_load(values + i)));
}

/* The C library's rounding decides ties between paths as other libraries do. */
CM_INLINE double library_log(double x) { return x > 0 ? log(x) : -INFINITY; }

/* As take_logs, with the C library's bits. It is called only where the rounding is in doubt. */
static inline void take_library_logs(double *values, ptrdiff_t n) {
#if W == 1
    for (ptrdiff_t i = 0; i < n; i++) values[i] = library_log(values[i]);
#else
    for (ptrdiff_t first = 0; first < n; first += 64) {
        double *part = values + first;
        uint64_t doubtful = 0;
        for (ptrdiff_t i = 0; i < smaller(64, n - first); i += W) {
            vmask certain;
            vec x = v_load(part + i), logs = v_rounded_log(x, &certain);
            v_store(part + i, v_select(certain, logs, x));
            doubtful |= (uint64_t)(ALL_LANES & ~m_bits(certain)) << i;
        }
        for (int i; doubtful;) i = pop_bit(&doubtful), part[i] = library_log(part[i]);
    }
#endif
}

#endif
