/* Packs transition matrices into tiles, and unpacks expected counts from them. */

typedef enum { COUNT_TILES, FILL_TILES, EXPORT_COUNTS } visit;

/* Counts this small are below what the scaled form resolves, so they are reported as none. */
#define NEGLIGIBLE 0x1p-800

CM_INLINE vec expected_counts(const sums *s, ptrdiff_t tile, vec weights) {
    vec counts =
        v_add(v_mul(v_load(s->pairs + tile * W), weights), v_load(s->wide_pairs + tile * W));
    return v_select(v_lt(counts, v_set(NEGLIGIBLE)), v_zero(), counts);
}

/* Walks the non-zero entries row by row, giving each its tile. Every visit assigns the same tiles.
 * On return, w->cursors[v] has advanced by the number of tiles of vector v. */
CM_INLINE void visit_entries(visit visit, worker *w, int direction) {
    const job *job = w->job;
    const cm_hidden_chain *chain = &job->problem.chain;
    tiles *matrix = &w->matrix[direction];
    ptrdiff_t n = job->n_states, *cursors = w->cursors;
    ptrdiff_t *stamps = cursors + job->padded, *slots = stamps + job->padded;
    for (ptrdiff_t v = 0; v < job->vectors; v++)
        cursors[v] = visit == COUNT_TILES ? 0 : matrix->starts[v];
    for (ptrdiff_t i = 0; i < n; i++) stamps[i] = -1;
    for (ptrdiff_t i = 0; i < n; i++) {
        ptrdiff_t begin = chain->row_starts ? chain->row_starts[i] : i * n;
        ptrdiff_t end = chain->row_starts ? chain->row_starts[i + 1] : begin + n;
        if (visit == EXPORT_COUNTS) fill(job->results.transition_counts + begin, end - begin, 0);
        for (ptrdiff_t k = begin; k < end; k++) {
            double weight = chain->transitions[k];
            if (weight == 0) {
                while (k + W < end &&
                       m_bits(v_eq(v_load(chain->transitions + k + 1), v_zero())) == ALL_LANES)
                    k += W;
                continue;
            }
            size_t j = (size_t)(chain->row_starts ? chain->columns[k] : k - begin);
            size_t source = direction == FORWARD ? (size_t)i : j,
                   target = direction == FORWARD ? j : (size_t)i;
            /* One of (source, vector) moves only with i, so it can stamp the other. */
            size_t key = direction == FORWARD ? target / W : source;
            ptrdiff_t stamp = (ptrdiff_t)(direction == FORWARD ? source : target / W);
            if (stamps[key] != stamp) stamps[key] = stamp, slots[key] = cursors[target / W]++;
            ptrdiff_t at = slots[key] * W + (ptrdiff_t)(target % W);
            if (visit == FILL_TILES)
                matrix->sources[slots[key]] = (int32_t)source, matrix->values[at] = weight;
            if (visit == EXPORT_COUNTS) job->results.transition_counts[k] = w->sums.pairs[at];
        }
    }
}

/* Padding lanes repeat a real state, so that they change no minimum or maximum of a row. */
static void fill_padding(const job *job, tiles *matrix) {
    ptrdiff_t used = job->n_states - (job->padded - W);
    for (ptrdiff_t tile = matrix->starts[job->vectors - 1];
         used < W && tile < matrix->starts[job->vectors]; tile++)
        for (ptrdiff_t lane = used; lane < W; lane++)
            matrix->values[tile * W + lane] = matrix->values[tile * W];
}

static void fill_dense(const job *job, const double *weights, int direction, tiles *matrix) {
    ptrdiff_t n = job->n_states;
    double *out = matrix->values;
    for (ptrdiff_t target = 0; target < job->padded; target += W) {
        ptrdiff_t targets = smaller(W, n - target);
        for (ptrdiff_t at = target; direction == FORWARD && at < n * n; at += n, out += W)
            v_store(out, load_first(weights + at, targets, weights[at]));
        for (ptrdiff_t source = 0; direction == BACKWARD && source < n; source += W) {
            ptrdiff_t sources = smaller(W, n - source);
            vec square[W];
            CM_UNROLL
            for (int i = 0; i < W; i++)
                square[i] =
                    load_first(weights + (target + (i < targets ? i : 0)) * n + source, sources, 0);
            /* Tiles past the last source land in the next vector's place, or in spare room. */
            store_square(square, out, W);
            out += sources * W;
        }
    }
}

CM_INLINE ptrdiff_t value_count(const job *job, const tiles *matrix) {
    return matrix->starts[job->vectors] * W;
}

static void split_values(const job *job, tiles *matrix) {
    for (ptrdiff_t at = 0; at < value_count(job, matrix); at += W) {
        wide split = wide_from_weight(v_load(matrix->values + at));
        v_store(matrix->mantissas + at, split.mantissa);
        v_store(matrix->exponents + at, split.exponent);
    }
}

/* A dense matrix is packed sparsely when that at least halves the work, as on left-to-right models.
 * A scattering of its entries shows whether the tiles are worth counting. */
static int may_pack_sparsely(const job *job) {
    const cm_problem *p = &job->problem;
    ptrdiff_t n = job->n_states, zeros = 0;
    if (n <= 8 || (n <= 64 && job->total_rows <= 32)) return 0;
    if (is_per_step(job) || is_pruned(p) || job->goes_both_ways) return 0;
    for (uint32_t probe = 0, row = 0, column = 0; probe < 32; probe++) {
        row += 0xc13fa9a9, column += 0x91e10da5;
        zeros +=
            p->chain.transitions[(row * (int64_t)n >> 32) * n + (column * (int64_t)n >> 32)] == 0;
    }
    return zeros >= 8;
}

/* Fills the bands from the tiles and returns their number, or 0 if the matrix has other entries. */
static int find_bands(const job *job, int direction, tiles *matrix) {
    ptrdiff_t farthest = 1;
    fill(matrix->bands, job->vectors * BANDS_PITCH, 0);
    for (ptrdiff_t j = 0; j < job->padded; j++) {
        double *lane = matrix->bands + j / W * BANDS_PITCH + j % W;
        if (j >= job->n_states) {
            lane[MOST_BANDS * W] = job->first_form == LOGS ? 0 : SMALLEST_SAFE;
            continue;
        }
        for (ptrdiff_t tile = matrix->starts[j / W]; tile < matrix->starts[j / W + 1]; tile++) {
            double weight = matrix->values[tile * W + j % W];
            ptrdiff_t band =
                direction == FORWARD ? j - matrix->sources[tile] : matrix->sources[tile] - j;
            if (weight == 0) continue;
            if (band < 0 || band >= MOST_BANDS) return 0;
            lane[band * W] = weight, farthest = larger(farthest, band);
        }
    }
    return (int)farthest + 1;
}

static void pack_matrix(job *job, int direction) {
    worker *w = job->workers;
    tiles *matrix = &w->matrix[direction];
    const cm_hidden_chain *chain = &job->problem.chain;
    ptrdiff_t n = job->n_states;
    matrix->dense = !chain->row_starts && !may_pack_sparsely(job);
    matrix->starts[0] = 0;
    if (!matrix->dense) {
        visit_entries(COUNT_TILES, w, direction);
        for (ptrdiff_t v = 0; v < job->vectors; v++)
            matrix->starts[v + 1] = matrix->starts[v] + w->cursors[v];
        matrix->dense = !chain->row_starts && 2 * matrix->starts[job->vectors] > job->max_tiles;
    }
    if (matrix->dense) {
        for (ptrdiff_t v = 0; v < job->vectors; v++) {
            matrix->starts[v + 1] = (v + 1) * n;
            for (ptrdiff_t i = 0; i < n; i++) matrix->sources[v * n + i] = (int32_t)i;
        }
        if (!is_per_step(job)) fill_dense(job, chain->transitions, direction, matrix);
    } else {
        fill(matrix->values, value_count(job, matrix), 0);
        visit_entries(FILL_TILES, w, direction);
        fill_padding(job, matrix);
    }
    if (n > 2 && job->total_rows > 32 && !is_per_step(job))
        matrix->n_bands = find_bands(job, direction, matrix);
    job->workers[1].matrix[direction].dense = matrix->dense;
    job->workers[1].matrix[direction].n_bands = matrix->n_bands;
}

static void load_matrix(worker *w, form form, int direction, const double *weights) {
    tiles *matrix = &w->matrix[direction];
    fill_dense(w->job, weights, direction, matrix);
    if (form == WIDE) split_values(w->job, matrix);
    if (form == LOGS) take_logs(matrix->values, value_count(w->job, matrix));
}

/* Where the matrix from block row t to the next row starts, among per-step matrices. */
CM_INLINE ptrdiff_t step_offset(const worker *w, ptrdiff_t t) {
    return (w->first_row + t) * w->job->problem.chain.step_stride;
}

/* With per-step transitions, packs the matrix for leaving block row t in the given direction. */
CM_INLINE void load_step(worker *w, form form, int direction, ptrdiff_t t) {
    if (!is_per_step(w->job)) return;
    const double *weights = w->job->problem.chain.transitions;
    load_matrix(w, form, direction, weights + step_offset(w, direction == FORWARD ? t : t - 1));
}

/* Writes the worker's pair sums as expected counts of the matrix at `offset`. */
static void export_pairs(worker *w, ptrdiff_t offset) {
    const job *job = w->job;
    if (!w->matrix[FORWARD].dense) {
        const tiles *matrix = &w->matrix[FORWARD];
        for (ptrdiff_t tile = 0; tile < matrix->starts[job->vectors]; tile++)
            v_store(w->sums.pairs + tile * W,
                    expected_counts(&w->sums, tile, v_load(matrix->values + tile * W)));
        visit_entries(EXPORT_COUNTS, w, FORWARD);
        return;
    }
    ptrdiff_t n = job->n_states;
    const double *weights = job->problem.chain.transitions + offset;
    double *out = job->results.transition_counts + offset;
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t v = 0, j = 0; j < n; v++, j += W)
            store_first(
                out + i * n + j, n - j,
                expected_counts(&w->sums, v * n + i, load_first(weights + i * n + j, n - j, 0)));
}
