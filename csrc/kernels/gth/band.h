/* Elimination within a band, straight from a CSR matrix. A few rows at a time are spread into
 * buffers, where vectors stay aligned so that each load meets the store before it. */
#include "gth.h"
#include "simd/arrays.h"

/* Adds the state's weights to `row`, which starts at the column `base`, and to its `ends`. Returns
 * their total, by which they are divided. */
static double spread_row(const cm_band *b, ptrdiff_t place, ptrdiff_t base, double *row,
                         double *ends) {
    const int32_t state = b->members[place], start = b->indptr[state], end = b->indptr[state + 1];
    double total = 0.0;
    for (int32_t e = start; e < end; e++) total += b->indices[e] == state ? 0.0 : b->weights[e];
    total = total > 0 ? total : 1.0;
    const double scale = ends[1] = 1.0 / total;
    for (int32_t e = start; e < end; e++) {
        const int32_t to = b->places[b->indices[e]];
        const double share = b->weights[e] * scale;
        if (to < 0) {
            ends[0] += share;
            ends[1 - to] += share;
        } else if (to != place) {
            row[to - base] += share;
        }
    }
    return total;
}

/* values[at..at + W), with zeros outside 0..count-1, where other rows of the factor lie. */
CM_INLINE vec load_within(const double *values, ptrdiff_t at, ptrdiff_t count) {
    const vec before_end = v_select(first_lanes(count - at), v_load(values + at), v_zero());
    return v_select(first_lanes(-at), v_zero(), before_end);
}

CM_INLINE void add_to_rows(int n_rows, int n_states, vec weights[][CM_BAND_ROWS], const vec *jumps,
                           double *at, ptrdiff_t width) {
    CM_UNROLL
    for (int r = 0; r < n_rows; r++) {
        vec sum = v_load(at + r * width);
        CM_UNROLL
        for (int k = 0; k < n_states; k++) sum = v_fma(weights[k][r], jumps[k], sum);
        v_store(at + r * width, sum);
    }
}

/* Sends onward the weight that the rows have in the states from p, a multiple of their number.
 * Only their own columns have to be updated one state at a time. */
CM_INLINE void pass_through(const cm_band *b, int n_rows, int n_states, ptrdiff_t p, ptrdiff_t base,
                            ptrdiff_t width, double *ends, double *rows) {
    const ptrdiff_t above = b->above, n_ends = b->ends, next = p + 1 - base, start = next & -W;
    const ptrdiff_t shared = n_states > 1 ? pad_to_lanes(next + n_states - 1) : start;
    const double *own[CM_BAND_ROWS];
    vec weights[CM_BAND_ROWS][CM_BAND_ROWS], jumps[CM_BAND_ROWS];
    CM_UNROLL
    for (int k = 0; k < n_states; k++) {
        own[k] = b->jumps + ((p + k) & b->ring) * (above + n_ends);
        CM_UNROLL
        for (int r = 0; r < n_rows; r++) weights[k][r] = v_set(rows[r * width + next + k - 1]);
        for (ptrdiff_t j = start; j < shared; j += W) {
            jumps[0] = load_within(own[k], j - next - k, above);
            add_to_rows(n_rows, 1, weights + k, jumps, rows + j, width);
        }
    }
    for (ptrdiff_t j = shared; j < next + n_states - 1 + above; j += W) {
        for (; j >= next && j + W < next + above; j += W) {
            CM_UNROLL
            for (int k = 0; k < n_states; k++) jumps[k] = v_load(own[k] + (j - next - k));
            add_to_rows(n_rows, n_states, weights, jumps, rows + j, width);
        }
        CM_UNROLL
        for (int k = 0; k < n_states; k++) jumps[k] = load_within(own[k], j - next - k, above);
        add_to_rows(n_rows, n_states, weights, jumps, rows + j, width);
    }
    for (ptrdiff_t j = 0; j < n_ends; j += W) {
        CM_UNROLL
        for (int k = 0; k < n_states; k++) jumps[k] = load_within(own[k] + above, j, n_ends);
        add_to_rows(n_rows, n_states, weights, jumps, ends + j, width);
    }
}

/* `row` points at the state's own column. */
static int store_jumps(const cm_band *b, ptrdiff_t p, double *row, const double *ends) {
    const double pivot = row[0] = sum_of(row + 1, b->above) + ends[0], scale = 1.0 / pivot;
    if (!(pivot >= DBL_MIN && pivot <= DBL_MAX)) return 0;
    double *own = b->jumps + (p & b->ring) * (b->above + b->ends);
    for (ptrdiff_t j = 0; j < b->above; j++) own[j] = row[1 + j] * scale;
    for (ptrdiff_t j = 0; j < b->ends; j++) own[b->above + j] = ends[j] * scale;
    return 1;
}

static int eliminate_band(const cm_band *b, ptrdiff_t count, double *work, double *incoming,
                          double *totals) {
    const ptrdiff_t offset = pad_to_lanes(b->ends);
    const ptrdiff_t width = offset + pad_to_lanes(b->below + b->above + 2 * CM_BAND_ROWS + W);
    for (ptrdiff_t first = 0; first < b->size; first += CM_BAND_ROWS) {
        const ptrdiff_t n_rows = smaller(CM_BAND_ROWS, b->size - first);
        const ptrdiff_t base = (first - b->below) & -larger(W, CM_BAND_ROWS);
        for (ptrdiff_t j = 0; j < CM_BAND_ROWS * width; j += W) v_store(work + j, v_zero());
        for (ptrdiff_t r = 0; r < n_rows; r++) {
            double *ends = work + r * width;
            const double total = spread_row(b, first + r, base, ends + offset, ends);
            if (totals) totals[first + r] = total;
        }
        ptrdiff_t from = larger(first - b->below, 0);
        for (; from % CM_BAND_ROWS; from++)
            pass_through(b, CM_BAND_ROWS, 1, from, base, width, work, work + offset);
        for (; from < first; from += CM_BAND_ROWS)
            pass_through(b, CM_BAND_ROWS, CM_BAND_ROWS, from, base, width, work, work + offset);
        for (ptrdiff_t i = first; i < first + n_rows; i++) {
            double *ends = work + (i - first) * width, *row = ends + offset + (i - base);
            for (ptrdiff_t p = larger(first, i - b->below); p < i; p++)
                pass_through(b, 1, 1, p, base, 0, ends, ends + offset);
            if (i < count && !store_jumps(b, i, row, ends)) return 0;
            for (ptrdiff_t j = 0; incoming && j <= b->below; j++)
                incoming[i * (b->below + 1) + j] = row[j - b->below];
        }
    }
    return 1;
}

static void collect_band(const cm_band *b, double *values) {
    for (ptrdiff_t p = b->size - 1; p >= 0; p--) {
        const double *own = b->jumps + p * (b->above + b->ends);
        const ptrdiff_t count = smaller(b->above, b->size - 1 - p);
        /* The nearest values were only just stored, and a vector load would wait for them. */
        const ptrdiff_t near = count ? 1 + (count - 1) % W : 0;
        for (ptrdiff_t side = 0; side < b->ends - 1; side++) {
            double *later = values + side * b->size + p + 1, total = own[b->above + 1 + side];
            vec sums = v_zero();
            for (ptrdiff_t j = count - W; j >= near; j -= W)
                sums = v_fma(v_load(own + j), v_load(later + j), sums);
            total += v_sum(sums);
            for (ptrdiff_t j = near - 1; j >= 0; j--) total += own[j] * later[j];
            later[-1] = total;
        }
    }
}
