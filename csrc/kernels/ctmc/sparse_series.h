/* The series for a matrix R that is mostly zeros: term by term, on a strip of columns at a time. */
#ifndef CM_CTMC_SPARSE_SERIES_H
#define CM_CTMC_SPARSE_SERIES_H

#include "product.h"

typedef struct {
    ptrdiff_t n;
    double *values; /* R in compressed rows */
    int32_t *ends, *columns;
    ptrdiff_t down, up; /* the longest jumps to a lower and to a higher index */
    double y;
    double *strips; /* 3 n STRIP doubles for each of count_parts(n) */
    double *sum;
} sparse_series;

/* Takes n * n doubles of space. Gives up, and returns 0, beyond an eighth of the entries. */
static ptrdiff_t compress_rows(ptrdiff_t n, const double *matrix, double *space, sparse_series *s) {
    ptrdiff_t most = n * n / 8, count = 0;
    s->n = n, s->values = space, s->down = s->up = 0;
    s->ends = (int32_t *)(space + most + n), s->columns = s->ends + n;
    for (ptrdiff_t i = 0; i < n; i++, matrix += pad_to_lanes(n)) {
        for (ptrdiff_t j = 0; j < n; j += W) {
            for (int filled = m_bits(v_lt(v_zero(), v_load(matrix + j))); filled; count++) {
                int lane = highest_bit((uint64_t)filled);
                filled ^= 1 << lane;
                s->values[count] = matrix[j + lane], s->columns[count] = (int32_t)(j + lane);
                s->down = larger(s->down, i - j - lane), s->up = larger(s->up, j + lane - i);
            }
        }
        if (count > most || (i > n / 8 && count > (i + 1) * n / 4)) return 0;
        s->ends[i] = (int32_t)count;
    }
    return count;
}

/* The most jumps from the first state to any other, as a guess at how long paths must be. */
static int longest_distance(const sparse_series *s, int32_t *space) {
    int32_t *distances = space, *queue = space + s->n, queued = 1;
    for (ptrdiff_t i = 0; i < s->n; i++) distances[i] = -1;
    queue[0] = distances[0] = 0;
    for (int32_t *at = queue; at < queue + queued; at++) {
        for (int32_t e = *at ? s->ends[*at - 1] : 0; e < s->ends[*at]; e++) {
            if (distances[s->columns[e]] >= 0) continue;
            distances[s->columns[e]] = distances[*at] + 1;
            queue[queued++] = s->columns[e];
        }
    }
    return distances[queue[queued - 1]];
}

/* Writes next = scale R last, adds it to sum, and returns whether that changed any entry much. If
 * one term is negligible in every entry, so are the later ones, since R is not negative.
 * All three are zero outside the rows, which are widened. */
static int add_term(const sparse_series *s, double scale, span *rows, const double *last,
                    double *next, double *sum) {
    vec excess = v_zero();
    const ptrdiff_t first = rows->first = larger(rows->first - s->up, 0);
    const ptrdiff_t stop = rows->end = smaller(rows->end + s->down, s->n);
    next += first * STRIP, sum += first * STRIP;
    for (ptrdiff_t i = first, e = first ? s->ends[first - 1] : 0; i < stop;
         i++, next += STRIP, sum += STRIP) {
        vec terms[3] = {v_zero(), v_zero(), v_zero()};
        for (ptrdiff_t end = s->ends[i]; e < end; e++) {
            const double *row = last + s->columns[e] * STRIP;
            CM_UNROLL
            for (int v = 0; v < 3; v++)
                terms[v] = v_fma(v_set(s->values[e]), v_load(row + v * W), terms[v]);
        }
        CM_UNROLL
        for (int v = 0; v < 3; v++) {
            vec term = v_mul(terms[v], v_set(scale)), total = v_add(v_load(sum + v * W), term);
            v_store(next + v * W, term), v_store(sum + v * W, total);
            terms[v] = v_fma(total, v_set(-0x1p-52), term);
        }
        excess = v_max(excess, v_max(terms[0], v_max(terms[1], terms[2])));
    }
    return v_hmax(excess) > 1e-300;
}

/* Some columns of the series, less the identity. */
static void sum_sparse_part(void *work, int64_t part) {
    const sparse_series *s = work;
    const ptrdiff_t n = s->n, stride = pad_to_lanes(n), size = n * STRIP;
    const span columns = columns_of_part(n, part);
    double *sum = s->strips + 3 * part * size, *last = sum + size, *next = last + size;
    unsigned float_mode = flush_subnormals();
    for (ptrdiff_t left = columns.first; left < columns.end; left += STRIP) {
        memset(sum, 0, (size_t)(3 * size) * sizeof(double)); /* and the two terms */
        span rows = {left, smaller(left + STRIP, n)};
        for (ptrdiff_t j = left; j < rows.end; j++) last[j * STRIP + j - left] = 1;
        for (int k = 1; add_term(s, s->y / k, &rows, last, next, sum) || k < s->y; k++)
            swap_pointers(&last, &next);
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t j = 0; j < smaller(STRIP, stride - left); j += W)
                v_store(s->sum + i * stride + left + j, v_load(sum + i * STRIP + j));
    }
    restore_subnormals(float_mode);
}

#endif
