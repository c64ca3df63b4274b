/* Dense elimination, with nearly all the work in one tile of a matrix product.
 *
 * The factor is stored in strips of STRIP columns, each from the first state down to the diagonal.
 * Above the diagonal block, a strip holds the probabilities of single jumps. Within that block it
 * holds those of whole paths through the states eliminated so far, which turns a triangular solve
 * into one more product. They lie between 0 and 1, and come from sums and products alone.
 *
 * tops[s] is the first state that jumps into strip s. Nothing above it is stored or read, so a
 * banded matrix costs only its band. */
#include "gth.h"
#include "simd/products.h"

#define TILE_ROWS (W == 8 ? 8 : W == 1 ? 2 : 4)
#define TILE_VECTORS (W > 2 ? 3 : 4)
#define STRIP (TILE_VECTORS * W)
/* States rerouted in one sweep, few enough for the rows' weights to stay in the cache. */
#define DEPTH (10 * CM_GTH_STEP)

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define PREFETCH(address) (void)(address)
#endif

CM_INLINE ptrdiff_t strip_count(const cm_factor *f) {
    return (f->n + f->sides + STRIP - 1) / STRIP;
}

CM_INLINE ptrdiff_t strip_start(const cm_factor *f, ptrdiff_t s) {
    const ptrdiff_t growing = smaller(s, f->count / STRIP);
    return STRIP * (STRIP * growing * (growing + 1) / 2 + (s - growing) * f->count);
}

static ptrdiff_t factor_size(const cm_factor *f) { return strip_start(f, strip_count(f)); }

/* tile += weights[from..to) times those rows of the strip. Meanwhile `pace` entries a step are
 * fetched from `ahead`, without which multiply_panel is a sixth slower on a large factor. */
CM_INLINE void add_to_tile(int n_rows, ptrdiff_t width, const double *weights, const double *strip,
                           ptrdiff_t from, ptrdiff_t to, const double *ahead, ptrdiff_t pace,
                           double *tile) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    CM_UNROLL
    for (int r = 0; r < n_rows; r++) {
        CM_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = v_load(tile + r * width + v * W);
    }
    for (ptrdiff_t q = from; q < to; q++, ahead += pace) {
        if (n_rows == TILE_ROWS) PREFETCH(ahead);
        CM_UNROLL
        for (int r = 0; r < n_rows; r++) {
            const vec weight = v_set(weights[r * width + q]);
            CM_UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = v_fma(weight, v_load(strip + q * STRIP + v * W), sums[r][v]);
        }
    }
    CM_UNROLL
    for (int r = 0; r < n_rows; r++) {
        CM_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) v_store(tile + r * width + v * W, sums[r][v]);
    }
}

/* Adds the effect of states from..to-1 to strip s of the rows, and fetches the next strip. */
CM_NOINLINE void add_to_strip(const cm_factor *f, ptrdiff_t s, ptrdiff_t from, ptrdiff_t to,
                              ptrdiff_t n_rows, double *rows) {
    const ptrdiff_t width = f->width, pace = STRIP * TILE_ROWS / larger(n_rows, TILE_ROWS);
    const double *strip = f->jumps + strip_start(f, s);
    const double *ahead = f->jumps + strip_start(f, s + (s + 1 < strip_count(f))) + from * STRIP;
    for (; n_rows >= TILE_ROWS; n_rows -= TILE_ROWS, rows += TILE_ROWS * width) {
        add_to_tile(TILE_ROWS, width, rows, strip, from, to, ahead, pace, rows + s * STRIP);
        ahead += pace * (to - from);
    }
    for (; n_rows >= 2; n_rows -= 2, rows += 2 * width)
        add_to_tile(2, width, rows, strip, from, to, strip, 0, rows + s * STRIP);
    if (n_rows) add_to_tile(1, width, rows, strip, from, to, strip, 0, rows + s * STRIP);
}

/* The first of the columns from..to-1 in which any row has weight, or `to`. */
static ptrdiff_t first_weight(ptrdiff_t width, ptrdiff_t from, ptrdiff_t to, ptrdiff_t n_rows,
                              const double *rows) {
    for (ptrdiff_t r = 0; r < n_rows && from < to; r++, rows += width) {
        ptrdiff_t j = from;
        while (j + W <= to && m_bits(v_eq(v_load(rows + j), v_zero())) == ALL_LANES) j += W;
        while (j < to && rows[j] == 0) j++;
        to = j;
    }
    return to;
}

static void reroute(const cm_factor *f, ptrdiff_t from, ptrdiff_t to, ptrdiff_t n_rows,
                    double *rows) {
    for (ptrdiff_t stop; from < to; from = stop) {
        stop = smaller((from / DEPTH + 1) * DEPTH, to);
        from = first_weight(f->width, from, stop, n_rows, rows);
        for (ptrdiff_t s = from / STRIP; from < stop && s < strip_count(f); s++) {
            const ptrdiff_t top = larger(from, f->tops[s]);
            const ptrdiff_t corner = smaller(larger(s * STRIP, top), stop);
            if (top < corner) add_to_strip(f, s, top, corner, n_rows, rows);
            if (corner < stop)
                add_to_strip(f, s, corner, smaller((s + 1) * STRIP, stop), n_rows, rows);
        }
    }
}

/* Stores the jumps of state p within its own strip, and extends the paths that reach it. */
CM_INLINE void extend_paths(ptrdiff_t p, const double *weights, vec scale, double *block) {
    static const double columns[CM_GTH_STEP] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                                12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23};
    vec jumps[TILE_VECTORS];
    CM_UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        const vmask later = v_lt(v_set((double)p), v_load(columns + v * W));
        jumps[v] = v_mul(v_select(later, v_load(weights + v * W), v_zero()), scale);
        v_store(block + p * STRIP + v * W, jumps[v]);
    }
    for (double *paths = block; paths < block + p * STRIP; paths += STRIP) {
        const vec reach = v_set(paths[p]);
        CM_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            v_store(paths + v * W, v_fma(reach, jumps[v], v_load(paths + v * W)));
    }
}

/* Eliminates state p, whose row is rerouted up to `from`, an earlier state of the same strip. */
static int eliminate_state(const cm_factor *f, ptrdiff_t from, ptrdiff_t p, double *row) {
    const ptrdiff_t own = p / STRIP, strips = strip_count(f);
    for (ptrdiff_t s = own; s < strips; s++) {
        const double *strip = f->jumps + strip_start(f, s);
        const ptrdiff_t top = larger(from, f->tops[s]);
        if (top < p) add_to_tile(1, 0, row, strip, top, p, strip, 0, row + s * STRIP);
    }
    const double pivot = sum_of(row + p + 1, f->n - p - 1);
    if (!(pivot >= DBL_MIN && pivot <= DBL_MAX)) return 0;
    const vec scale = v_set(1.0 / pivot);
    f->tops[own] = (int32_t)smaller(f->tops[own], p);
    extend_paths(p % STRIP, row + own * STRIP, scale,
                 f->jumps + strip_start(f, own) + own * STRIP * STRIP);
    for (ptrdiff_t s = own + 1; s < strips; s++) {
        const double *weights = row + s * STRIP;
        if (f->tops[s] > p) {
            if (all_within(weights, STRIP, 0.0, 0.0)) continue;
            f->tops[s] = (int32_t)p;
        }
        double *jumps = f->jumps + strip_start(f, s) + p * STRIP;
        CM_UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            v_store(jumps + v * W, v_mul(v_load(weights + v * W), scale));
    }
    row[p] = pivot;
    return 1;
}

static ptrdiff_t eliminate(const cm_factor *f, ptrdiff_t first, ptrdiff_t n_rows, double *rows) {
    const ptrdiff_t last = first + n_rows, stop = smaller(last, larger(f->count, first));
    for (ptrdiff_t tile = first; tile < stop; tile += TILE_ROWS) {
        const ptrdiff_t end = smaller(tile + TILE_ROWS, stop);
        reroute(f, first, tile, end - tile, rows + (tile - first) * f->width);
        for (ptrdiff_t p = tile; p < end; p++)
            if (!eliminate_state(f, tile, p, rows + (p - first) * f->width)) return p;
    }
    if (stop < last) reroute(f, first, stop, last - stop, rows + (stop - first) * f->width);
    return -1;
}

static void collect(const cm_factor *f, ptrdiff_t stride, double *values) {
    const ptrdiff_t vectors = pad_to_lanes(f->sides) / W;
    for (ptrdiff_t s = strip_count(f) - 1; s >= 0; s--) {
        const ptrdiff_t left = s * STRIP, right = smaller(left + STRIP, f->n + f->sides);
        const ptrdiff_t top = f->tops[s], bottom = smaller(left + STRIP, f->count);
        const ptrdiff_t states = smaller(right, f->n) - left, corner = smaller(left, f->count);
        const strided jumps = {f->jumps + strip_start(f, s), STRIP, 1};
        const strided later = {values + smaller(left, f->n) * stride, stride, W};
        /* In place: a path leads only to later rows, which are still as they were. */
        if (left < bottom)
            add_product(bottom - left, vectors, states, offset_by(jumps, left, 0), later,
                        values + left * stride, stride, W);
        for (ptrdiff_t q = top; right > f->n && q < bottom; q++)
            for (ptrdiff_t j = larger(left, f->n); j < right; j++)
                values[q * stride + j - f->n] += jumps.at[q * STRIP + j - left];
        if (top < corner && states > 0)
            add_product(corner - top, vectors, states, offset_by(jumps, top, 0), later,
                        values + top * stride, stride, W);
    }
}
