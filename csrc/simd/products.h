/* Small matrix products, held in registers. */
#ifndef CM_PRODUCTS_H
#define CM_PRODUCTS_H

#include "arrays.h"

/* Sums of products, or maxima of sums. Always a constant where it is passed. */
typedef enum { SUM_PRODUCT, MAX_SUM } semiring;

CM_INLINE vec v_times(semiring ring, vec a, vec b) {
    return ring == MAX_SUM ? v_add(a, b) : v_mul(a, b);
}
CM_INLINE vec v_plus(semiring ring, vec a, vec b) {
    return ring == MAX_SUM ? v_max(a, b) : v_add(a, b);
}
CM_INLINE vec v_accumulate(semiring ring, vec a, vec b, vec total) {
    return ring == MAX_SUM ? v_max(v_add(a, b), total) : v_fma(a, b, total);
}

/* Entry (i, j) is at[i * row + j * column]. */
typedef struct {
    const double *at;
    ptrdiff_t row, column;
} strided;

CM_INLINE strided offset_by(strided m, ptrdiff_t rows, ptrdiff_t columns) {
    m.at += rows * m.row + columns * m.column;
    return m;
}

#define PANEL 8 /* accumulators enough to hide the latency of two FMA units */
#define LARGEST_PANEL (REGISTERS / 2)

/* total[r * vectors + v] += sum over i < depth of a(r, i) * b(i, v), where b's entries are whole
 * vectors. `rows` and `vectors` are constants whose product is at most LARGEST_PANEL. */
CM_INLINE void multiply_panel(semiring ring, int rows, int vectors, ptrdiff_t depth, strided a,
                              strided b, vec *total) {
    for (ptrdiff_t i = 0; i < depth; i++) {
        CM_UNROLL
        for (int r = 0; r < rows; r++) {
            vec x = v_set(a.at[r * a.row + i * a.column]);
            CM_UNROLL
            for (int v = 0; v < vectors; v++) {
                vec y = v_load(b.at + i * b.row + v * b.column);
                total[r * vectors + v] = v_accumulate(ring, x, y, total[r * vectors + v]);
            }
        }
    }
}

/* Calls body(n, ...) with n = min(rows, 4) as a constant. */
#define BY_ROWS(rows, body, ...)                                                                   \
    ((rows) >= 4   ? body(4, __VA_ARGS__)                                                          \
     : (rows) == 3 ? body(3, __VA_ARGS__)                                                          \
     : (rows) == 2 ? body(2, __VA_ARGS__)                                                          \
                   : body(1, __VA_ARGS__))

/* Calls body(vectors, ...), with a constant when the rows are one or two vectors wide. */
#define BY_WIDTH(vectors, body, ...)                                                               \
    ((vectors) == 1   ? body(1, __VA_ARGS__)                                                       \
     : (vectors) == 2 ? body(2, __VA_ARGS__)                                                       \
                      : body(vectors, __VA_ARGS__))

CM_INLINE void add_panel(int rows, int vectors, ptrdiff_t depth, strided a, strided b, double *out,
                         ptrdiff_t out_row, ptrdiff_t out_vector) {
    vec total[LARGEST_PANEL];
    CM_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        total[i] = v_load(out + i / vectors * out_row + i % vectors * out_vector);
    multiply_panel(SUM_PRODUCT, rows, vectors, depth, a, b, total);
    CM_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        v_store(out + i / vectors * out_row + i % vectors * out_vector, total[i]);
}

/* out(r, v) += sum over i < depth of a(r, i) * b(i, v), for any sizes. */
CM_NOINLINE void add_product(ptrdiff_t rows, ptrdiff_t vectors, ptrdiff_t depth, strided a,
                             strided b, double *out, ptrdiff_t out_row, ptrdiff_t out_vector) {
    const int widest = LARGEST_PANEL / 4;
    for (ptrdiff_t v = 0, width; v < vectors; v += width) {
        width = vectors - v >= widest ? widest : smaller(vectors - v, 2);
        for (ptrdiff_t r = 0; r < rows; r += 4) {
            strided left = offset_by(a, r, 0), right = offset_by(b, 0, v);
            double *corner = out + r * out_row + v * out_vector;
#define ADD_PANEL(n)                                                                               \
    BY_ROWS(rows - r, add_panel, n, depth, left, right, corner, out_row, out_vector)
            width == widest ? ADD_PANEL(widest) : width == 2 ? ADD_PANEL(2) : ADD_PANEL(1);
        }
    }
}

#endif
