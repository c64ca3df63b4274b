/* Eliminates one panel of a dense front. */
#include <float.h>

#include "gth.h"
#include "simd/products.h"

/* Independent sums in flight, to hide the latency of a multiply-add. */
#define CHAINS 6
#define STRIP (CHAINS * W)
/* States eliminated between two matrix products: a multiple of every vector width. */
#define BAND 16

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
    double columns[BAND][STRIP];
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

static ptrdiff_t eliminate_band(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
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

/* Adds the effect of states first..band-1 to the BAND rows and columns that follow them. */
static void update_band(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t band,
                        double *front) {
    const ptrdiff_t depth = band - first, spare = (width - band) % W;
    const strided weights = {front + band * width + first, width, 1};
    const strided jumps = {front + first * width + band, width, W};
    double *corner = front + band * width + band;
    add_product(BAND, (width - band) / W, depth, weights, jumps, corner, width, W);
    if (n > band + BAND)
        add_product(n - band - BAND, BAND / W, depth, offset_by(weights, BAND, 0), jumps,
                    corner + BAND * width, width, W);
    if (!spare) return;
    /* The columns beyond the last whole vector are the top lanes of one that overlaps it. */
    double ends[BAND][W] = {{0.0}};
    const strided last_jumps = {front + (first + 1) * width - W, width, W};
    add_product(BAND, 1, depth, weights, last_jumps, ends[0], W, W);
    for (ptrdiff_t i = 0; i < BAND; i++)
        for (ptrdiff_t j = W - spare; j < W; j++)
            front[(band + i + 1) * width - W + j] += ends[i][j];
}

static ptrdiff_t eliminate_panel(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                                 double *front) {
    /* The short band goes first, where it needs no update. */
    ptrdiff_t band = first + (last - first) % BAND;
    ptrdiff_t failed = band > first ? eliminate_band(n, width, first, band, front) : -1;
    for (; failed < 0 && band < last; band += BAND) {
        if (band > first) update_band(n, width, first, band, front);
        failed = eliminate_band(n, width, band, band + BAND, front);
    }
    return failed;
}
