/* Finds the predecessors along the best path from the maxima that the sweep kept. Ties go to the
 * lowest state at the last step and to the highest before it. */

#define SHORTEST_TRACE_IN_PARTS 128
#define CHANGE_COST 16 /* in steps: a mispredicted branch */

/* Bit i is set if state first + i leads to the score `best`. */
CM_INLINE uint64_t find_matches(ptrdiff_t count, const double *row, const double *emission,
                                const double *column, double best) {
    uint64_t matches = 0;
    for (ptrdiff_t i = 0; i < count; i += W) {
        vec score = v_add(v_add(v_load(row + i), v_load(emission + i)), v_load(column + i));
        matches |= (uint64_t)m_bits(v_eq(score, v_set(best))) << i;
    }
    return matches;
}

/* The best predecessor of `state`, which is in the row after `row`. The sweep's additions are
 * repeated exactly, so one of them equals the maximum that it kept. */
CM_INLINE ptrdiff_t dense_predecessor(ptrdiff_t padded, ptrdiff_t last_state, const double *row,
                                      const double *emission, const double *column,
                                      ptrdiff_t state) {
    for (ptrdiff_t first = (padded - 1) / 64 * 64;; first -= 64) {
        uint64_t matches = find_matches(smaller(64, padded - first), row + first, emission + first,
                                        column + first, row[padded + state]);
        /* Only impossible states and sums that overflowed can match nothing, or match the padding.
         */
        if (matches || !first) return smaller(first + highest_bit(matches | 1), last_state);
    }
}

static ptrdiff_t tiled_predecessor(const worker *w, ptrdiff_t t, ptrdiff_t state) {
    const tiles *matrix = &w->matrix[FORWARD];
    ptrdiff_t padded = w->job->padded, found = 0;
    const double *row = w->lattice[FORWARD] + t * padded,
                 *emission = emission_row(w->emitted, padded, t);
    for (ptrdiff_t tile = matrix->starts[state / W]; tile < matrix->starts[state / W + 1]; tile++) {
        ptrdiff_t source = matrix->sources[tile];
        if (row[source] + emission[source] + matrix->values[tile * W + state % W] ==
            row[padded + state])
            found = source;
    }
    return found;
}

static const double *step_column(worker *w, ptrdiff_t t, ptrdiff_t state) {
    ptrdiff_t n = w->job->n_states;
    const double *weights = w->job->problem.chain.transitions + step_offset(w, t) + state;
    for (ptrdiff_t i = 0; i < w->job->padded; i++) w->per_state[i] = i < n ? weights[i * n] : 0;
    take_logs(w->per_state, n);
    return w->per_state;
}

/* Most paths stay in each state for long, and the CPU then runs ahead of the test for a change.
 * Traces until changes prove common, and returns the row reached. */
CM_INLINE ptrdiff_t trace_stays(ptrdiff_t vectors, const worker *w, ptrdiff_t first, ptrdiff_t last,
                                int64_t *states) {
    const ptrdiff_t padded = vectors * W;
    const emitted emitted = w->emitted;
    const double *row = w->lattice[FORWARD] + last * padded;
    int64_t state = states[last];
    for (ptrdiff_t credit = smaller((last - first) / 8 - CHANGE_COST / 2, 4 * CHANGE_COST);
         credit > 0 && last > first;) {
        const double *column = w->job->log_columns + state * padded;
        const uint64_t own = (uint64_t)1 << state;
        uint64_t matches;
        credit += last - CHANGE_COST;
        do {
            row -= padded, states[--last] = state;
            matches = find_matches(padded, row, emission_row(emitted, padded, last), column,
                                   row[padded + state]);
        } while (matches - own < own && last > first);
        states[last] = state = smaller(highest_bit(matches | 1), w->job->n_states - 1);
        credit -= last;
    }
    return last;
}

/* Each step waits for the one before. So a long path is traced in parts at once, all from the last
 * state, and each is then corrected from its true end until the two paths meet. */
CM_INLINE void trace_dense(ptrdiff_t vectors, const worker *w, ptrdiff_t first, ptrdiff_t last,
                           int64_t *states) {
    const ptrdiff_t padded = vectors * W, top = w->job->n_states - 1;
    const double *columns = w->job->log_columns, *lattice = w->lattice[FORWARD];
    const emitted emitted = w->emitted;
#define PREDECESSOR(t, state)                                                                      \
    dense_predecessor(padded, top, lattice + (t) * padded, emission_row(emitted, padded, t),       \
                      columns + (state) * padded, state)
    const ptrdiff_t span = last - first < SHORTEST_TRACE_IN_PARTS ? 0 : (last - first) / STREAMS;
    ptrdiff_t ends[STREAMS];
    for (int s = 0; s < STREAMS; s++) ends[s] = states[last];
    for (ptrdiff_t t = last - 1; t >= last - span; t--) {
        CM_UNROLL
        for (int s = 0; s < STREAMS; s++)
            states[t - s * span] = ends[s] = PREDECESSOR(t - s * span, ends[s]);
    }
    for (int s = 1; s < STREAMS; s++) {
        ptrdiff_t end = last - s * span, state = states[end];
        for (ptrdiff_t t = end - 1; t >= end - span; t--) {
            state = PREDECESSOR(t, state);
            if (states[t] == state) break;
            states[t] = state;
        }
    }
    for (ptrdiff_t t = last - STREAMS * span - 1, state = states[t + 1]; t >= first; t--)
        states[t] = state = PREDECESSOR(t, state);
}

/* With very few states, finding every state's predecessor is quicker than waiting to learn which
 * one is wanted. It is state 0 unless a later one matches. */
CM_INLINE void trace_few(int n_states, const worker *w, ptrdiff_t first, ptrdiff_t last,
                         int64_t *states) {
    const ptrdiff_t padded = pad_to_lanes(n_states);
    const double *lattice = w->lattice[FORWARD];
    const emitted emitted = w->emitted;
    double rows[4][4 + W];
    for (int i = 1; i < n_states; i++)
        for (int j = 0; j < padded; j++) rows[i][j] = w->job->log_columns[j * padded + i];
    uint64_t state = (uint64_t)states[last];
    for (ptrdiff_t t = last - 1; t >= first; t--) {
        const double *row = lattice + t * padded, *emission = emission_row(emitted, padded, t);
        uint64_t found = 0;
        CM_UNROLL
        for (int i = 1; i < n_states; i++) {
            vec score = v_add(v_set(row[i]), v_set(emission[i]));
            uint64_t matches = 0;
            for (int j = 0; j < padded; j += W)
                matches |= (uint64_t)(unsigned)m_bits(
                               v_eq(v_add(score, v_load(rows[i] + j)), v_load(row + padded + j)))
                           << j;
            uint64_t own = (matches >> state & 1) * (uint64_t)i;
            found = own > found ? own : found;
        }
        states[t] = (int64_t)(state = found);
    }
}

/* Fills in the states of block rows first to last - 1, given that of row `last`. */
static void trace_back(worker *w, ptrdiff_t first, ptrdiff_t last) {
    const job *job = w->job;
    int64_t *states = job->results.states + w->first_row;
    if (is_per_step(job)) {
        for (ptrdiff_t t = last - 1; t >= first; t--)
            states[t] =
                dense_predecessor(job->padded, job->n_states - 1, lattice_row(w, LOGS, FORWARD, t),
                                  emission_row(w->emitted, job->padded, t),
                                  step_column(w, t, states[t + 1]), states[t + 1]);
    } else if (!job->log_columns) {
        for (ptrdiff_t t = last - 1; t >= first; t--)
            states[t] = tiled_predecessor(w, t, states[t + 1]);
    } else {
        if (job->vectors <= 2) last = BY_WIDTH(job->vectors, trace_stays, w, first, last, states);
        if (job->n_states <= 2 || (job->n_states <= 4 && last - first < SHORTEST_TRACE_IN_PARTS))
            BY_ROWS(job->n_states, trace_few, w, first, last, states);
        else
            BY_WIDTH(job->vectors, trace_dense, w, first, last, states);
    }
}

/* Traces a swept segment back from its best last state, and returns that state's score. `end` holds
 * log weights for the last state, or is NULL. */
static double trace_best(worker *w, const segment *part, const double *end) {
    ptrdiff_t last = entry_row(part, BACKWARD), state = 0;
    const double *row = lattice_row(w, LOGS, FORWARD, last),
                 *emission = emission_row(w->emitted, w->job->padded, last);
    double best = -INFINITY;
    for (ptrdiff_t k = 0; k < w->job->n_states; k++) {
        double score = row[k] + emission[k] + (end ? end[k] : 0);
        state = score > best ? k : state;
        best = score > best ? score : best;
    }
    w->job->results.states[w->first_row + last] = state;
    if (best > -INFINITY) trace_back(w, part->first, last);
    return best;
}
