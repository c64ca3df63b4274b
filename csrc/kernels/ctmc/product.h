/* Products of padded n x n matrices. Large ones go by blocks, and skip the zeros at their ends. */
#ifndef CM_CTMC_PRODUCT_H
#define CM_CTMC_PRODUCT_H

#include "ctmc.h"
#include "simd/products.h"
#include "simd/subnormals.h"
#include "square.h"

/* A tile's sums take three quarters of the registers. */
#define TILE_ROWS (REGISTERS >= 32 ? 8 : 4)

enum {
    STRIP = 3 * W,
    LARGEST_UNBLOCKED = 48,
    BLOCK_DEPTH = 256, /* a tile's rows then stay in the first cache, and a block in the second */
    BLOCK_STRIPS = 11
};

/* out = a b, or out += a b, for a constant number of rows and vectors. */
CM_INLINE void multiply_tile(int rows, int vectors, ptrdiff_t depth, strided a, strided b, int add,
                             double *out, ptrdiff_t stride) {
    vec sums[TILE_ROWS * 3];
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = add ? v_load(out + r * stride + v * W) : v_zero();
    }
    multiply_panel(SUM_PRODUCT, rows, vectors, depth, a, b, sums);
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++) v_store(out + r * stride + v * W, sums[r * vectors + v]);
    }
}

/* Rows of `a` and `out` are `stride` apart. */
CM_INLINE void multiply_strip(ptrdiff_t rows, int vectors, ptrdiff_t depth, ptrdiff_t stride,
                              const double *a, const double *b, ptrdiff_t b_stride, int add,
                              double *out) {
#define TILE(count, i)                                                                             \
    multiply_tile(count, vectors, depth, (strided){a + (i) * stride, stride, 1},                   \
                  (strided){b, b_stride, W}, add, out + (i) * stride, stride)
    for (ptrdiff_t i = 0; i + TILE_ROWS <= rows; i += TILE_ROWS) TILE(TILE_ROWS, i);
    if (TILE_ROWS > 4 && rows & 4) TILE(4, rows & ~7);
    if (rows & 2) TILE(2, rows & ~3);
    if (rows & 1) TILE(1, rows - 1);
#undef TILE
}

CM_INLINE void multiply_by_width(ptrdiff_t rows, ptrdiff_t width, ptrdiff_t depth, ptrdiff_t stride,
                                 const double *a, const double *b, ptrdiff_t b_stride, int add,
                                 double *out) {
    if (width >= STRIP)
        multiply_strip(rows, 3, depth, stride, a, b, b_stride, add, out);
    else if (width == 2 * W)
        multiply_strip(rows, 2, depth, stride, a, b, b_stride, add, out);
    else
        multiply_strip(rows, 1, depth, stride, a, b, b_stride, add, out);
}

/* A last strip of one vector would be slow. */
CM_INLINE ptrdiff_t strip_width(ptrdiff_t left) {
    return left == 4 * W ? 2 * W : smaller(left, STRIP);
}

CM_INLINE void multiply_sized(ptrdiff_t n, const double *a, const double *b, int add, double *out) {
    ptrdiff_t stride = pad_to_lanes(n);
    for (ptrdiff_t j = 0, width; j < stride; j += width) {
        width = strip_width(stride - j);
        multiply_by_width(n, width, n, stride, a, b + j, stride, add, out + j);
    }
}

/* What the products of one call share. */
typedef struct {
    ptrdiff_t n;
    double *packed; /* packing_space(n) doubles */
    const cm_ctmc_host *host;
    unsigned float_mode; /* the caller's */
    int interrupted;     /* after which products are left undone */
    const double *a, *b;
    int add;
    double *out;
} multiplier;

static int64_t packing_space(int64_t n) {
    return n > LARGEST_UNBLOCKED ? smaller(n, BLOCK_DEPTH) * ((n + 23) / 24 * 24) : 0;
}

static ptrdiff_t count_strips(ptrdiff_t n) { return (n + STRIP - 1) / STRIP; }

static ptrdiff_t count_parts(ptrdiff_t n) {
    return (count_strips(n) + BLOCK_STRIPS - 1) / BLOCK_STRIPS;
}

typedef struct {
    ptrdiff_t first, end;
} span;

static span columns_of_part(ptrdiff_t n, int64_t part) {
    ptrdiff_t strips = count_strips(n), parts = count_parts(n);
    ptrdiff_t end = smaller(strips * (part + 1) / parts * STRIP, pad_to_lanes(n));
    return (span){strips * part / parts * STRIP, end};
}

/* Narrows a span while the `count` vectors, `stride` apart, at x + k * pitch are all zero. */
CM_INLINE span without_zeros(span k, ptrdiff_t step, ptrdiff_t pitch, ptrdiff_t count,
                             ptrdiff_t stride, const double *x) {
    while (k.first < k.end && all_zero(count, stride, x + k.first * pitch)) k.first += step;
    while (k.first < k.end && all_zero(count, stride, x + (k.end - step) * pitch)) k.end -= step;
    return k;
}

/* Some columns of the product. */
static void multiply_part(void *work, int64_t part) {
    const multiplier *m = work;
    const ptrdiff_t n = m->n, stride = pad_to_lanes(n);
    const ptrdiff_t left = columns_of_part(n, part).first, right = columns_of_part(n, part).end;
    double *packed = m->packed + left * smaller(n, BLOCK_DEPTH);
    unsigned float_mode = flush_subnormals();
    for (ptrdiff_t top = 0; top < n; top += BLOCK_DEPTH) {
        const ptrdiff_t depth = smaller(n - top, BLOCK_DEPTH);
        const int add = m->add || top;
        for (ptrdiff_t k = 0; k < depth; k++) {
            const double *row = m->b + (top + k) * stride;
            double *to = packed + k * STRIP;
            for (ptrdiff_t j = left; j < right; j += STRIP, to += depth * STRIP) {
                CM_UNROLL
                for (int v = 0; v < STRIP; v += W)
                    v_store(to + v, j + v < right ? v_load(row + j + v) : v_zero());
            }
        }
        span of_strip[BLOCK_STRIPS];
        for (ptrdiff_t s = 0; left + s * STRIP < right; s++)
            of_strip[s] =
                without_zeros((span){0, depth}, 1, STRIP, 3, W, packed + s * depth * STRIP);
        for (ptrdiff_t i = 0; i < n; i += TILE_ROWS) {
            const ptrdiff_t rows = smaller(n - i, TILE_ROWS);
            const double *a = m->a + i * stride + top;
            span of_rows = without_zeros((span){0, pad_to_lanes(depth)}, W, 1, rows, stride, a);
            for (ptrdiff_t s = 0, j = left; j < right; s++, j += STRIP) {
                ptrdiff_t first = smaller(larger(of_rows.first, of_strip[s].first), depth);
                ptrdiff_t count = smaller(of_rows.end, of_strip[s].end) - first;
                if (count > 0 || !add)
                    multiply_by_width(rows, right - j, count, stride, a + first,
                                      packed + (s * depth + first) * STRIP, STRIP, add,
                                      m->out + i * stride + j);
            }
        }
    }
    restore_subnormals(float_mode);
}

static void run_parts(multiplier *m, cm_ctmc_task task, void *work) {
    if (m->interrupted) return;
    if (!m->host) {
        for (ptrdiff_t part = 0; part < count_parts(m->n); part++) task(work, part);
        return;
    }
    restore_subnormals(m->float_mode);
    m->interrupted = m->host->spread(m->host->context, task, work, count_parts(m->n));
    m->float_mode = flush_subnormals();
}

/* out = a b, or out += a b. `out` overlaps neither. */
CM_NOINLINE void multiply(multiplier *m, const double *a, const double *b, int add, double *out) {
    if (m->n > LARGEST_UNBLOCKED) {
        m->a = a, m->b = b, m->add = add, m->out = out;
        run_parts(m, multiply_part, m);
        return;
    }
#define CALL(size) multiply_sized(size, a, b, add, out)
    WITH_SMALL_SIZES_CONSTANT(m->n, CALL)
#undef CALL
}

#endif
