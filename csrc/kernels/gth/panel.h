/* Eliminates one panel of a dense front. */
#include <float.h>

#include "gth.h"
#include "simd/simd.h"

/* Independent sums in flight, to hide the latency of a multiply-add. */
#define CHAINS 6
#define STRIP (CHAINS * W)

/* row[from..to) += weight * jumps[from..to) */
CM_INLINE void add_scaled(double weight, const double *jumps, ptrdiff_t from, ptrdiff_t to,
                          double *row) {
    ptrdiff_t j = to;
    /* Vectors are counted from the end, so that each load matches an earlier store. */
    for (; j - W >= from; j -= W)
        v_store(row + j - W, v_fma(v_set(weight), v_load(jumps + j - W), v_load(row + j - W)));
    while (j-- > from) row[j] += weight * jumps[j];
}

/* Adds to `vectors` vectors at `target` the sum of weights[q] times the same at rows[q]. */
CM_INLINE void combine(const double *weights, ptrdiff_t weight_step, const double *rows,
                       ptrdiff_t row_step, ptrdiff_t count, int vectors, double *target) {
    vec sums[CHAINS];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) sums[v] = v_load(target + v * W);
    for (ptrdiff_t q = 0; q < count; q++) {
        const vec weight = v_set(weights[q * weight_step]);
        CM_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = v_fma(weight, v_load(rows + q * row_step + v * W), sums[v]);
    }
    CM_UNROLL
    for (int v = 0; v < vectors; v++) v_store(target + v * W, sums[v]);
}

/* Sends the weight that row p has in states first..p-1 onward. */
static void reroute_row(ptrdiff_t width, ptrdiff_t first, ptrdiff_t p, ptrdiff_t last,
                        double *front) {
    double *row = front + p * width;
    const double *above = front + first * width;
    for (ptrdiff_t q = first; q < p; q++) add_scaled(row[q], front + q * width, q + 1, last, row);
    ptrdiff_t j = last;
    for (; j + STRIP <= width; j += STRIP)
        combine(row + first, 1, above + j, width, p - first, CHAINS, row + j);
    for (; j + W <= width; j += W) combine(row + first, 1, above + j, width, p - first, 1, row + j);
    for (; j < width; j++) {
        double sum = row[j];
        for (ptrdiff_t q = first; q < p; q++) sum += row[q] * front[q * width + j];
        row[j] = sum;
    }
}

/* The same within the panel's columns, for up to STRIP rows below it: one row a lane. */
static void reroute_strip(const double *corner, ptrdiff_t width, ptrdiff_t size, ptrdiff_t count,
                          double *rows) {
    double columns[CM_GTH_MAX_PANEL][STRIP];
    if (count < STRIP) memset(columns, 0, (size_t)size * sizeof columns[0]);
    for (ptrdiff_t i = 0; i < count; i++)
        for (ptrdiff_t j = 0; j < size; j++) columns[j][i] = rows[i * width + j];
    for (ptrdiff_t j = 1; j < size; j++)
        combine(corner + j, width, (const double *)columns, STRIP, j, CHAINS, columns[j]);
    for (ptrdiff_t i = 0; i < count; i++)
        for (ptrdiff_t j = 0; j < size; j++) rows[i * width + j] = columns[j][i];
}

static double total(const double *row, ptrdiff_t from, ptrdiff_t to) {
    vec sums = v_zero();
    for (; from + W <= to; from += W) sums = v_add(sums, v_load(row + from));
    double sum = v_sum(sums);
    for (; from < to; from++) sum += row[from];
    return sum;
}

static ptrdiff_t eliminate_panel(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                                 double *front) {
    for (ptrdiff_t p = first; p < last; p++) {
        double *row = front + p * width;
        reroute_row(width, first, p, last, front);
        const double pivot = row[p] = total(row, p + 1, n);
        if (!(pivot >= DBL_MIN)) return p;
        ptrdiff_t j = p + 1;
        for (; j + W <= width; j += W) v_store(row + j, v_div(v_load(row + j), v_set(pivot)));
        for (; j < width; j++) row[j] /= pivot;
    }
    for (ptrdiff_t i = last; i < n; i += STRIP)
        reroute_strip(front + first * width + first, width, last - first,
                      n - i < STRIP ? n - i : STRIP, front + i * width + first);
    return -1;
}
