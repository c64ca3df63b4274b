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

CM_INLINE double spacing_of(grid on) { return (on.high - on.low) * DBL_EPSILON; }

/* Bit i is set if adding lane i of x to a point on the grid does not fall halfway. */
CM_INLINE int rounds_alike(grid on, vec point, vec x) {
    vec step = v_set(spacing_of(on)), sum = v_add(point, x);
    /* A sum below the grid leads to no score on it, so its rounding does not matter. */
    return m_bits(v_eq(v_add(v_add(point, step), x), v_add(sum, step))) |
           m_bits(v_lt(sum, v_set(on.low)));
}

static int weights_round_alike(const worker *w, grid on) {
    const tiles *matrix = &w->matrix[FORWARD];
    int lanes = ALL_LANES;
    for (ptrdiff_t at = 0; at < value_count(w->job, matrix); at += W)
        lanes &= rounds_alike(on, v_set((on.low + on.high) / 2), v_load(matrix->values + at));
    return lanes == ALL_LANES;
}

/* Surveys the lattice rows from `first` to `last` as they are, and adds `offset` to them. */
CM_INLINE survey shift_rows_as(ptrdiff_t vectors, worker *w, ptrdiff_t first, ptrdiff_t last,
                               double offset) {
    ptrdiff_t padded = vectors * W;
    double *lattice = w->lattice[FORWARD];
    const emitted emitted = w->emitted;
    grid on = grid_around(max_of(lattice + first * padded, w->job->n_states));
    vec least = v_set(INFINITY), most = v_set(-INFINITY);
    int lanes = ALL_LANES;
    for (ptrdiff_t t = first; t <= last; t++)
        for (ptrdiff_t i = 0, at = t * padded; i < padded; i += W, at += W) {
            vec score = v_load(lattice + at),
                emission = v_load(emission_row(emitted, padded, t) + i);
            v_store(lattice + at, v_add(score, v_set(offset)));
            lanes &= rounds_alike(on, score, emission);
            most = v_max(most, v_max(score, v_add(score, emission)));
            least = v_min(least, v_select(v_eq(score, v_set(-INFINITY)), v_set(INFINITY), score));
        }
    return (survey){v_hmin(least), v_hmax(most), lanes == ALL_LANES};
}

static survey shift_rows(worker *w, ptrdiff_t first, ptrdiff_t last, double offset) {
    return BY_WIDTH(w->job->vectors, shift_rows_as, w, first, last, offset);
}

/* Whether the recursion, started `offset` higher, gives the surveyed rows `offset` higher. */
static int survives_shift(const worker *w, survey rows, double offset) {
    grid on = grid_around(rows.most);
    if (!(fabs(rows.most) >= NARROWEST_GRID && rows.most + fmax(offset, 0) + 1 < on.high &&
          rows.least + fmin(offset, 0) - 1 - w->job->largest_log_weight > on.low))
        return 0;
    /* Halfway sums round to the even neighbour, which an even shift preserves. */
    double pairs = offset / (2 * spacing_of(on));
    return pairs == floor(pairs) || (rows.round_alike && weights_round_alike(w, on));
}

/* The constant by which a row exceeds a guessed one, or NaN if there is none. */
static double offset_between(ptrdiff_t n_states, const double *row, const double *guessed) {
    double offset = max_of(row, n_states) - max_of(guessed, n_states);
    int parallel = 1;
    for (ptrdiff_t k = 0; k < n_states; k++) parallel &= guessed[k] + offset == row[k];
    return parallel ? offset : NAN;
}

/* As `repair`, for rows that are right but for a constant. */
static ptrdiff_t repair_by_shift(sweep *sweep, stream part) {
    worker *w = sweep->worker;
    ptrdiff_t n_states = w->job->n_states, length = part.remaining;
    double *guessed = w->guessed;
    while (part.remaining) {
        double *end = w->lattice[FORWARD] + (part.row + REPAIR_STRIDE) * w->job->padded;
        copy_row(w->job, LOGS, end, guessed);
        advance_one(sweep, &part, REPAIR_STRIDE);
        double offset = offset_between(n_states, end, guessed);
        if (offset != offset) continue;
        copy_row(w->job, LOGS, guessed, end);
        if (!survives_shift(w, shift_rows(w, part.row, part.row + part.remaining, offset), offset))
            advance_one(sweep, &part, part.remaining);
        break;
    }
    return length - part.remaining;
}

static ptrdiff_t repair_maxima(sweep *sweep, const stream *beginnings) {
    ptrdiff_t repaired = 0;
    for (int s = 1; s < STREAMS; s++) repaired += repair_by_shift(sweep, beginnings[s]);
    return repaired;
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
