/* Arithmetic on n x n matrices whose rows are padded with zeros to whole vectors. */
#ifndef CM_CTMC_SQUARE_H
#define CM_CTMC_SQUARE_H

#include <float.h>

#include "simd/products.h"

/* Runs call(n), with n a constant when it is small, so that the loops unroll. */
#define WITH_SMALL_SIZES_CONSTANT(n, call)                                                         \
    switch (n) {                                                                                   \
    case 2:                                                                                        \
        call(2);                                                                                   \
        break;                                                                                     \
    case 3:                                                                                        \
        call(3);                                                                                   \
        break;                                                                                     \
    case 4:                                                                                        \
        call(4);                                                                                   \
        break;                                                                                     \
    case 5:                                                                                        \
        call(5);                                                                                   \
        break;                                                                                     \
    case 6:                                                                                        \
        call(6);                                                                                   \
        break;                                                                                     \
    default:                                                                                       \
        call(n);                                                                                   \
    }

/* Workspaces count rows at the widest vector, so that they suit every instruction set. */
static int64_t widest_row(int64_t n) { return (n + 7) / 8 * 8; }

CM_INLINE void swap_pointers(double **a, double **b) {
    double *kept = *a;
    *a = *b;
    *b = kept;
}

/* The vector that starts at column j of row i of the identity. */
CM_INLINE vec identity_at(ptrdiff_t i, ptrdiff_t j) {
    return v_select(v_eq(lane_numbers(), v_set((double)(i - j))), v_set(1), v_zero());
}

CM_INLINE void normalize_rows_sized(ptrdiff_t n, int add_identity, double *row) {
    for (ptrdiff_t i = 0, stride = pad_to_lanes(n); i < n; i++, row += stride) {
        ptrdiff_t own = i / W * W;
        if (add_identity) v_store(row + own, v_add(v_load(row + own), identity_at(i, own)));
        vec total = v_load(row);
        for (ptrdiff_t j = W; j < stride; j += W) total = v_add(total, v_load(row + j));
        double sum = v_sum(total), diagonal = row[i];
        for (ptrdiff_t j = 0; j < stride; j += W)
            v_store(row + j, n <= W ? v_div(v_load(row + j), v_set(sum))
                                    : v_max(v_mul(v_load(row + j), v_set(1 / sum)), v_zero()));
        if (n > W) row[i] = diagonal > 0 ? diagonal / sum : 0; /* exactly 1 if it is never left */
    }
}

/* Makes each row sum to 1, and removes the negative noise that underflow can leave. */
CM_NOINLINE void normalize_rows(ptrdiff_t n, int add_identity, double *matrix){
#define CALL(size) normalize_rows_sized(size, add_identity, matrix)
    WITH_SMALL_SIZES_CONSTANT(n, CALL)
#undef CALL
}

/* outs[o] = sum of weights[o][p] * parts[p], for constant counts. They may share memory. */
CM_INLINE void mix(ptrdiff_t size, int n_parts, const double *const *parts, int n_outs,
                   double weights[][5], double *const *outs) {
    for (ptrdiff_t j = 0; j < size; j += W) {
        vec sums[3] = {v_zero(), v_zero(), v_zero()};
        CM_UNROLL
        for (int p = 0; p < n_parts; p++) {
            CM_UNROLL
            for (int o = 0; o < n_outs; o++)
                sums[o] = v_fma(v_set(weights[o][p]), v_load(parts[p] + j), sums[o]);
        }
        CM_UNROLL
        for (int o = 0; o < n_outs; o++) v_store(outs[o] + j, sums[o]);
    }
}

CM_INLINE void combine_strip(int vectors, ptrdiff_t size, int count, const double *weights,
                             const double *matrices, double *out) {
    vec sums[10];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) sums[v] = v_zero();
    /* Smallest terms first. */
    multiply_panel(SUM_PRODUCT, 1, vectors, count, (strided){weights + count - 1, 0, -1},
                   (strided){matrices + (count - 1) * size, -size, W}, sums);
    CM_UNROLL
    for (int v = 0; v < vectors; v++) v_store(out + v * W, sums[v]);
}

/* out = sum of weights[k] * matrices[k], each of `size` doubles. */
CM_NOINLINE void combine(ptrdiff_t size, int count, const double *weights, const double *matrices,
                         double *out) {
    ptrdiff_t j = 0;
#define STRIPS(vectors)                                                                            \
    for (; j + vectors * W <= size; j += vectors * W)                                              \
    combine_strip(vectors, size, count, weights, matrices + j, out + j)
    STRIPS(10);
    STRIPS(4);
    STRIPS(3);
    STRIPS(2);
    STRIPS(1);
#undef STRIPS
}

/* out = x times the matrix. */
CM_INLINE void times_matrix(ptrdiff_t n, const double *x, const double *matrix, double *out) {
    combine(pad_to_lanes(n), (int)n, x, matrix, out);
}

static void pad(ptrdiff_t n, const double *matrix, double *out) {
    for (ptrdiff_t i = 0; i < n; i++, out += pad_to_lanes(n)) {
        v_store(out + pad_to_lanes(n) - W, v_zero());
        memcpy(out, matrix + i * n, (size_t)n * sizeof(double));
    }
}

CM_INLINE void unpad_sized(ptrdiff_t n, const double *matrix, double *out) {
    for (ptrdiff_t i = 0; i < n; i++)
        memcpy(out + i * n, matrix + i * pad_to_lanes(n), (size_t)n * sizeof(double));
}

static void unpad(ptrdiff_t n, const double *matrix, double *out) {
#define CALL(size) unpad_sized(size, matrix, out)
    WITH_SMALL_SIZES_CONSTANT(n, CALL)
#undef CALL
}

/* The least c for which after <= c * before in every entry; huge if there is none. */
static double largest_ratio(ptrdiff_t size, const double *after, const double *before) {
    vec largest = v_zero();
    for (ptrdiff_t j = 0; j < size; j += W)
        largest =
            v_max(largest, v_div(v_load(after + j), v_max(v_load(before + j), v_set(DBL_MIN))));
    return v_hmax(largest);
}

/* For `count` vectors, `stride` apart. */
CM_INLINE int all_zero(ptrdiff_t count, ptrdiff_t stride, const double *x) {
    int zeros = ALL_LANES;
    for (ptrdiff_t i = 0; i < count; i++) zeros &= m_bits(v_eq(v_load(x + i * stride), v_zero()));
    return zeros == ALL_LANES;
}

/* Whether few entries of the middle row are positive, as in the powers of a banded matrix. */
static int is_narrow(ptrdiff_t n, const double *matrix) {
    ptrdiff_t filled = 0;
    for (ptrdiff_t j = 0; j < n; j++) filled += matrix[n / 2 * pad_to_lanes(n) + j] > 0;
    return filled < 8 || 10 * filled < n;
}

/* Whether every entry of b is within a relative `tolerance` of a's. */
static int entries_agree(ptrdiff_t size, const double *a, const double *b, double tolerance) {
    for (ptrdiff_t j = 0; j < size; j += W) {
        vec x = v_load(a + j), y = v_load(b + j);
        if (m_bits(v_lt(v_mul(v_min(x, y), v_set(1 + tolerance)), v_max(x, y)))) return 0;
    }
    return 1;
}

#endif
