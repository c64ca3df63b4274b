/* Walks backwards over filtered distributions. Given the next state j, state i has a probability
 * proportional to filtered[i] * move[i, j], whatever was seen later. */

/* A sum above this share of its moves' weight has lost nothing that matters to underflow. */
#define SAFE_SHARE 1e-280

typedef struct {
    const cm_moves *moves;
    const double *values;         /* the moves out of this row */
    const double *plain, *belief; /* its distribution; belief may be NULL */
    double *spare;                /* a row */
} source_row;

CM_INLINE void enter_row(source_row *at, const cm_filtered *filtered, ptrdiff_t row) {
    ptrdiff_t n = at->moves->n_states;
    at->values = at->moves->values + row * at->moves->step_stride;
    at->plain = filtered->rows + (row - filtered->first) * n;
    if (!filtered->are_beliefs) return;
    at->belief = at->plain, at->plain = at->spare;
    for (ptrdiff_t i = 0; i < n; i++) at->spare[i] = at->belief[i] > 0 ? at->belief[i] : 0;
}

CM_NOINLINE double weigh_in_logs(const source_row *at, ptrdiff_t j, double *weights) {
    const cm_moves *m = at->moves;
    double top = -DBL_MAX, total = 0;
    for (ptrdiff_t e = m->starts[j]; e < m->starts[j + 1]; e++) {
        double entry = at->belief[m->sources[e]];
        weights[e] = (entry < 0 ? entry : library_log(entry)) + library_log(at->values[e]);
        top = weights[e] > top ? weights[e] : top;
    }
    for (ptrdiff_t e = m->starts[j]; e < m->starts[j + 1]; e++)
        total += weights[e] = exp(weights[e] - top);
    return total;
}

/* Sets the weight of each move into j, and returns their sum; 0 if it is 0 or cannot be trusted. */
CM_INLINE double weigh_moves(const source_row *at, ptrdiff_t j, double *weights) {
    const cm_moves *m = at->moves;
    ptrdiff_t e = m->starts[j], end = m->starts[j + 1];
    double total = 0, scale = 1;
    if (end - e == m->n_states && end - e >= W) {
        vec totals = v_zero(), scales = v_zero();
        for (const double *plain = at->plain; e + W <= end; e += W, plain += W) {
            vec values = v_load(at->values + e), product = v_mul(v_load(plain), values);
            v_store(weights + e, product);
            totals = v_add(totals, product), scales = v_add(scales, values);
        }
        total = v_sum(totals), scale += v_sum(scales);
    }
    for (; e < end; e++) {
        total += weights[e] = at->plain[m->sources[e]] * at->values[e];
        scale += at->values[e];
    }
    if (total > SAFE_SHARE * scale) return total;
    return at->belief ? weigh_in_logs(at, j, weights) : 0;
}

/* Output number `index` of the SplitMix64 generator, in [0, 1). Addressing the numbers lets a
 * sequence be drawn again, or by any thread, with the same result. */
CM_INLINE double uniform_at(uint64_t seed, uint64_t index) {
    uint64_t z = seed + index * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)(int64_t)((z ^ z >> 31) >> 11) * 0x1p-53;
}

/* Turns weights into running sums, and returns the last. */
CM_INLINE double accumulate(double *weights, ptrdiff_t n) {
    double total = 0;
    for (ptrdiff_t i = 0; i < n; i++) weights[i] = total += weights[i];
    return total;
}

/* The first running sum above the target, or the last. No branch depends on the random target. */
CM_INLINE ptrdiff_t first_above(const double *sums, ptrdiff_t n, double target) {
    ptrdiff_t low = 0, passed = 0;
    for (; n > 8; n -= n / 2) low += sums[low + n / 2 - 1] <= target ? n / 2 : 0;
    for (ptrdiff_t i = 0; i + 1 < n; i++) passed += sums[low + i] <= target;
    return low + passed;
}

typedef struct {
    source_row at;
    double *sums;      /* beside the moves */
    ptrdiff_t *stamps; /* the row that each state's sums belong to, plus 1 */
} sampler;

/* Paths that share their next state share its sums. Returns whether they could be trusted. */
CM_INLINE int draw_row(sampler *s, ptrdiff_t row, int is_last, uint64_t seed,
                       const cm_paths *paths) {
    const cm_moves *m = s->at.moves;
    for (ptrdiff_t p = 0, index = row; p < paths->n_paths; p++, index += paths->n_rows) {
        ptrdiff_t j = is_last ? m->n_states : paths->states[index + 1];
        ptrdiff_t begin = m->starts[j], count = m->starts[j + 1] - begin;
        double *sums = s->sums + begin;
        if (s->stamps[j] != row + 1) {
            if (weigh_moves(&s->at, j, s->sums) == 0) return 0;
            accumulate(sums, count);
            s->stamps[j] = row + 1;
        }
        double target = uniform_at(seed, (uint64_t)index) * sums[count - 1];
        paths->states[index] = m->sources[begin + first_above(sums, count, target)];
    }
    return 1;
}

static int sample(const cm_moves *moves, const cm_filtered *filtered, const int64_t *bounds,
                  ptrdiff_t n_sequences, uint64_t seed, const cm_paths *paths, uint8_t *lost) {
    ptrdiff_t n = moves->n_states, n_moves = moves->starts[n + 1];
    double *memory = malloc((size_t)(n_moves + n + W) * sizeof(double));
    sampler s = {{.moves = moves}, memory, calloc((size_t)n + 1, sizeof(ptrdiff_t))};
    int status = memory && s.stamps ? CM_OK : CM_NO_MEMORY;
    for (ptrdiff_t k = 0; status == CM_OK && k < n_sequences; k++) {
        ptrdiff_t row = smaller(bounds[k + 1], filtered->first + filtered->n_rows);
        s.at.spare = memory + n_moves;
        for (ptrdiff_t first = larger(bounds[k], filtered->first); !lost[k] && row-- > first;) {
            enter_row(&s.at, filtered, row);
            lost[k] = !draw_row(&s, row, row + 1 == bounds[k + 1], seed, paths);
        }
    }
    free(memory), free(s.stamps);
    return status;
}

/* Shares `mass` among the predecessors of state j. Returns whether it has any. */
CM_INLINE int pass_back(const source_row *at, ptrdiff_t j, double mass, double *weights,
                        double *out) {
    const cm_moves *m = at->moves;
    double total = weigh_moves(at, j, weights);
    if (total == 0) return 0;
    double unit = mass / total;
    ptrdiff_t e = m->starts[j], end = m->starts[j + 1];
    if (end - e == m->n_states)
        for (double *to = out; e + W <= end; e += W, to += W)
            v_store(to, v_fma(v_load(weights + e), v_set(unit), v_load(to)));
    for (; e < end; e++) out[m->sources[e]] += weights[e] * unit;
    return 1;
}

static int smooth(const cm_moves *moves, const cm_filtered *filtered, int ended, double *out) {
    ptrdiff_t n = moves->n_states, n_moves = moves->starts[n + 1], last = filtered->n_rows - 1;
    double *weights = malloc((size_t)(n_moves + n + W) * sizeof(double));
    if (!weights) return CM_NO_MEMORY;
    source_row at = {.moves = moves, .spare = weights + n_moves};
    int possible = 1;
    fill(out, filtered->n_rows * n, 0);
    for (ptrdiff_t t = last; t >= 0; t--) {
        double *row = out + t * n;
        enter_row(&at, filtered, filtered->first + t);
        if (t == last && ended) possible = pass_back(&at, n, 1, weights, row);
        if (t == last && !ended) memcpy(row, at.plain, (size_t)n * sizeof(double));
        for (ptrdiff_t j = 0; t < last && j < n; j++)
            if (row[n + j] > 0) possible &= pass_back(&at, j, row[n + j], weights, row);
    }
    free(weights);
    return possible ? CM_OK : CM_IMPOSSIBLE;
}
