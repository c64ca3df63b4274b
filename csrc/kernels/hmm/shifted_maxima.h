/* Speculation for Viterbi that keeps every bit of the plain recursion, whose rounding decides ties.
 *
 * Between two powers of two, doubles lie on an even grid, and a sum rounds the same way wherever on
 * that grid it starts, unless it falls exactly halfway. So rows computed from a guess are the true
 * ones less a constant, once they have forgotten the guess, if both stay on one grid. */

/* From here on, a grid is more than twice as wide as any log weight. */
#define NARROWEST_GRID 2048.0

typedef struct {
    double low, high;
} grid;

CM_INLINE grid grid_around(double score) {
    double power = from_bits(bits_of(score) & 0x7ff0000000000000);
    return score < 0 ? (grid){-2 * power, -power} : (grid){power, 2 * power};
}

/* Whether adding any log weight rounds alike at two scores that are `offset` apart. */
static int weights_round_alike(const worker *w, grid on, double offset) {
    const tiles *matrix = &w->matrix[FORWARD];
    double spacing = (on.high - on.low) * DBL_EPSILON;
    if (fmod(offset, 2 * spacing) == 0) return 1;
    vec even = v_set((on.low + on.high) / 2), step = v_set(spacing);
    int lanes = ALL_LANES;
    for (ptrdiff_t at = 0; at < value_count(w->job, matrix); at += W) {
        vec weight = v_load(matrix->values + at);
        lanes &= m_bits(v_eq(v_add(v_add(even, step), weight), v_add(v_add(even, weight), step)));
    }
    return lanes == ALL_LANES;
}

/* Adds `offset` to the part's rows, and tells whether that made them the true ones. */
static int shift_rows(worker *w, stream part, grid on, double offset) {
    ptrdiff_t padded = w->job->padded, end = (part.row + part.remaining + 1) * padded;
    double *lattice = w->lattice[FORWARD];
    const double *emissions = w->emissions;
    /* A score below this cannot lead to any in range, so its rounding does not matter. */
    double beaten = on.low + fmax(offset, 0) + 1;
    vec shift = v_set(offset), least = v_set(INFINITY), most = v_set(-INFINITY);
    int lanes = ALL_LANES;
    for (ptrdiff_t at = part.row * padded; at < end; at += W) {
        vec guessed = v_load(lattice + at), emission = v_load(emissions + at);
        vec shifted = v_add(guessed, shift), score = v_add(shifted, emission);
        v_store(lattice + at, shifted);
        vec expected = v_add(v_add(guessed, emission), shift);
        lanes &= m_bits(v_eq(v_max(score, v_set(beaten)), v_max(expected, v_set(beaten))));
        most = v_max(most, v_max(shifted, score));
        least = v_min(least, v_select(v_eq(shifted, v_set(-INFINITY)), v_set(INFINITY), shifted));
    }
    return lanes == ALL_LANES && v_hmin(least) > beaten + w->job->largest_log_weight + 1 &&
           v_hmax(most) < on.high + fmin(offset, 0) - 1;
}

/* As `repair`, for rows that are right but for a constant. */
static ptrdiff_t repair_maxima(sweep *sweep, stream part) {
    worker *w = sweep->worker;
    ptrdiff_t n_states = w->job->n_states, length = part.remaining;
    double *guessed = w->per_state;
    while (part.remaining) {
        double *end = w->lattice[FORWARD] + (part.row + REPAIR_STRIDE) * w->job->padded;
        copy_row(w->job, LOGS, end, guessed);
        advance_one(sweep, &part, REPAIR_STRIDE);
        double top = max_of(end, n_states), offset = top - max_of(guessed, n_states);
        int parallel = fabs(top) >= NARROWEST_GRID;
        for (ptrdiff_t k = 0; k < n_states; k++) parallel &= guessed[k] + offset == end[k];
        if (!parallel) continue;
        grid on = grid_around(top);
        copy_row(w->job, LOGS, guessed, end);
        if (!shift_rows(w, part, on, offset) || !weights_round_alike(w, on, offset))
            advance_one(sweep, &part, part.remaining);
        break;
    }
    return length - part.remaining;
}

/* A few plain steps show how fast the scores drift, and so how many rows will stay on their grid.
 */
static void speculate_maxima(sweep *sweep, stream *whole) {
    worker *w = sweep->worker;
    const ptrdiff_t probe = 2 * REPAIR_STRIDE, n_states = w->job->n_states, padded = w->job->padded;
    /* One stream is enough to keep the arithmetic busy on a middling matrix. */
    ptrdiff_t n_tiles = value_count(w->job, &w->matrix[FORWARD]) / W;
    if (n_tiles > 100 && n_tiles * W < 6000) return;
    while (span_within(whole->remaining - probe) >= SHORTEST_SPECULATION && w->waiting-- <= 0) {
        const double *row = w->lattice[FORWARD] + whole->row * padded;
        advance_one(sweep, whole, probe);
        double top = max_of(row + probe * padded, n_states);
        double drift = (top - max_of(row, n_states)) / (double)probe;
        grid on = grid_around(top);
        double rows = 0.75 * fabs((drift < 0 ? on.low - top : on.high - top) / drift);
        ptrdiff_t span =
            span_within(rows < (double)whole->remaining ? (ptrdiff_t)rows : whole->remaining);
        if (span >= SHORTEST_SPECULATION && fabs(top) >= NARROWEST_GRID)
            advance_in_parts(sweep, whole, span, repair_maxima);
    }
}
