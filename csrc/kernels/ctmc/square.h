/* Arithmetic on n x n matrices whose rows are padded with zeros to whole vectors. */
#ifndef CM_CTMC_SQUARE_H
#define CM_CTMC_SQUARE_H

#include <float.h>

#include "simd/simd.h"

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

CM_INLINE void swap_pointers(double **a, double **b) {
    double *kept = *a;
    *a = *b;
    *b = kept;
}

/* A tile's sums take three quarters of the registers. */
#define TILE_ROWS (REGISTERS >= 32 ? 8 : 4)

CM_INLINE void multiply_tile(int rows, int vectors, ptrdiff_t n, const double *a, const double *b,
                             int add, double *out) {
    ptrdiff_t stride = pad_to_lanes(n);
    vec sums[TILE_ROWS][3];
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = add ? v_load(out + r * stride + v * W) : v_zero();
    }
    for (ptrdiff_t k = 0; k < n; k++) {
        vec from_b[3];
        CM_UNROLL
        for (int v = 0; v < vectors; v++) from_b[v] = v_load(b + k * stride + v * W);
        CM_UNROLL
        for (int r = 0; r < rows; r++) {
            vec from_a = v_set(a[r * stride + k]);
            CM_UNROLL
            for (int v = 0; v < vectors; v++) sums[r][v] = v_fma(from_a, from_b[v], sums[r][v]);
        }
    }
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++) v_store(out + r * stride + v * W, sums[r][v]);
    }
}

CM_INLINE void multiply_strip(int vectors, ptrdiff_t n, const double *a, const double *b, int add,
                              double *out) {
    ptrdiff_t stride = pad_to_lanes(n), i = 0;
    for (; i + TILE_ROWS <= n; i += TILE_ROWS)
        multiply_tile(TILE_ROWS, vectors, n, a + i * stride, b, add, out + i * stride);
    if (TILE_ROWS > 4 && n & 4) {
        multiply_tile(4, vectors, n, a + i * stride, b, add, out + i * stride);
        i += 4;
    }
    if (n & 2) multiply_tile(2, vectors, n, a + i * stride, b, add, out + i * stride);
    if (n & 1) multiply_tile(1, vectors, n, a + (n - 1) * stride, b, add, out + (n - 1) * stride);
}

CM_INLINE void multiply_sized(ptrdiff_t n, const double *a, const double *b, int add, double *out) {
    ptrdiff_t stride = pad_to_lanes(n), j = 0;
    for (; j + 3 * W <= stride && j + 4 * W != stride; j += 3 * W)
        multiply_strip(3, n, a, b + j, add, out + j);
    for (; j + 2 * W <= stride; j += 2 * W) multiply_strip(2, n, a, b + j, add, out + j);
    if (j < stride) multiply_strip(1, n, a, b + j, add, out + j);
}

/* out = a b, or out += a b. `out` overlaps neither. */
CM_NOINLINE void multiply(ptrdiff_t n, const double *a, const double *b, int add, double *out){
#define CALL(size) multiply_sized(size, a, b, add, out)
    WITH_SMALL_SIZES_CONSTANT(n, CALL)
#undef CALL
}

CM_INLINE void normalize_rows_sized(ptrdiff_t n, double *matrix) {
    ptrdiff_t stride = pad_to_lanes(n);
    for (double *row = matrix; row < matrix + n * stride; row += stride) {
        vec total = v_load(row);
        for (ptrdiff_t j = W; j < stride; j += W) total = v_add(total, v_load(row + j));
        total = v_set(v_sum(total));
        for (ptrdiff_t j = 0; j < stride; j += W) v_store(row + j, v_div(v_load(row + j), total));
    }
}

CM_NOINLINE void normalize_rows(ptrdiff_t n, double *matrix){
#define CALL(size) normalize_rows_sized(size, matrix)
    WITH_SMALL_SIZES_CONSTANT(n, CALL)
#undef CALL
}

CM_INLINE void combine_strip(int vectors, ptrdiff_t size, int count, const double *weights,
                             const double *matrices, double *out) {
    vec sums[10];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) sums[v] = v_zero();
    /* Smallest terms first. */
    for (int k = count - 1; k >= 0; k--) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = v_fma(v_set(weights[k]), v_load(matrices + k * size + v * W), sums[v]);
    }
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

/* Whether every entry of b is within a relative `tolerance` of a's. */
static int entries_agree(ptrdiff_t size, const double *a, const double *b, double tolerance) {
    for (ptrdiff_t j = 0; j < size; j += W) {
        vec x = v_load(a + j), y = v_load(b + j);
        if (m_bits(v_lt(v_mul(v_min(x, y), v_set(1 + tolerance)), v_max(x, y)))) return 0;
    }
    return 1;
}

#endif
