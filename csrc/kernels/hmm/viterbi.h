/* The most probable path. The sweep keeps only maxima; predecessors are found along the best path.
 * Ties go to the lowest state at the last step and to the highest before it. */

static void prepare_viterbi(job *job) {
    const cm_problem *p = &job->problem;
    tiles *matrix = &job->workers[0].matrix[FORWARD];
    ptrdiff_t n = job->n_states, padded = job->padded;
    for (int direction = 0; direction < 2; direction++) {
        copy_row(job, LOGS, job->entries[SCALED][direction], job->entries[LOGS][direction]);
        take_library_logs(job->entries[LOGS][direction], padded);
    }
    if (is_per_step(job)) return;
    take_library_logs(matrix->values, value_count(job, matrix));
    if (job->log_transitions) {
        memcpy(job->log_transitions, p->chain.transitions, (size_t)job->max_tiles * sizeof(double));
        take_library_logs(job->log_transitions, job->max_tiles);
    }
    for (ptrdiff_t j = 0; matrix->dense && j < n; j++) {
        const double *weights = matrix->values + j / W * n * W + j % W;
        for (ptrdiff_t i = 0; i < padded; i++)
            job->log_columns[j * padded + i] = i < n ? weights[i * W] : -INFINITY;
    }
}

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

/* The best predecessor, in block row t, of `state`. The sweep's additions are repeated exactly, so
 * one of them equals the maximum that it kept. */
CM_INLINE ptrdiff_t dense_predecessor(ptrdiff_t padded, const worker *w, const double *column,
                                      ptrdiff_t t, ptrdiff_t state) {
    const double *row = w->lattice[FORWARD] + t * padded, *emission = w->emissions + t * padded;
    for (ptrdiff_t first = (padded - 1) / 64 * 64;; first -= 64) {
        uint64_t matches = find_matches(smaller(64, padded - first), row + first, emission + first,
                                        column + first, row[padded + state]);
        /* Only sums that overflowed can match nothing, or match the padding. */
        if (matches || !first)
            return smaller(first + highest_bit(matches | 1), w->job->n_states - 1);
    }
}

static ptrdiff_t sparse_predecessor(const worker *w, ptrdiff_t t, ptrdiff_t state) {
    const tiles *matrix = &w->matrix[FORWARD];
    ptrdiff_t padded = w->job->padded, found = 0;
    const double *row = w->lattice[FORWARD] + t * padded, *emission = w->emissions + t * padded;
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

CM_INLINE void trace_dense(ptrdiff_t vectors, const worker *w, ptrdiff_t first, ptrdiff_t last,
                           int64_t *states) {
    const double *columns = w->job->log_columns;
    for (ptrdiff_t t = last - 1, state = states[last]; t >= first; t--)
        states[t] = state =
            dense_predecessor(vectors * W, w, columns + state * vectors * W, t, state);
}

/* With very few states, finding every state's predecessors is quicker than waiting to learn which
 * one is wanted. */
CM_INLINE void trace_few(int n_states, const worker *w, ptrdiff_t first, ptrdiff_t last,
                         int64_t *states) {
    const ptrdiff_t padded = pad_to_lanes(n_states);
    const double *columns = w->job->log_columns, *lattice = w->lattice[FORWARD],
                 *emissions = w->emissions;
    for (ptrdiff_t t = last - 1, state = states[last]; t >= first; t--) {
        const double *row = lattice + t * padded;
        uint64_t matches = 0;
        CM_UNROLL
        for (int j = 0; j < n_states; j++)
            matches |= find_matches(padded, row, emissions + t * padded, columns + j * padded,
                                    row[padded + j])
                       << 8 * j;
        states[t] = state = highest_bit((matches >> 8 * state & ((1u << n_states) - 1)) | 1);
    }
}

/* Fills in the states of block rows first to last - 1, given that of row `last`. */
static void trace_back(worker *w, ptrdiff_t first, ptrdiff_t last) {
    const job *job = w->job;
    int64_t *states = job->results.states + w->first_row;
    if (is_per_step(job)) {
        for (ptrdiff_t t = last - 1; t >= first; t--)
            states[t] = dense_predecessor(job->padded, w, step_column(w, t, states[t + 1]), t,
                                          states[t + 1]);
    } else if (!w->matrix[FORWARD].dense) {
        for (ptrdiff_t t = last - 1; t >= first; t--)
            states[t] = sparse_predecessor(w, t, states[t + 1]);
    } else if (job->n_states <= 4) {
        BY_ROWS(job->n_states, trace_few, w, first, last, states);
    } else {
        BY_WIDTH(job->vectors, trace_dense, w, first, last, states);
    }
}

/* Traces a swept segment back from its best last state, and returns that state's score. `end` holds
 * log weights for the last state, or is NULL. */
static double trace_best(worker *w, const segment *part, const double *end) {
    ptrdiff_t last = entry_row(part, BACKWARD), state = 0;
    const double *row = lattice_row(w, LOGS, FORWARD, last),
                 *emission = w->emissions + last * w->job->padded;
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

static void sweep_maxima(worker *w, segment *parts, ptrdiff_t n_parts) {
    if (!is_pruned(&w->job->problem))
        sweep_block(w, LOGS, FORWARD, 0, parts, n_parts);
    else
        for (ptrdiff_t i = 0; i < n_parts; i++) sweep_pruned(w, &parts[i]);
}

static int viterbi_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    (void)form;
    sweep_maxima(job->workers, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        double best = job->results.log_prob[part->sequence] =
            trace_best(job->workers, part, part->entry[BACKWARD]);
        part->failed = best == -INFINITY && is_pruned(&job->problem);
    }
    return CM_OK;
}

/* Sweeps a block of a long sequence, and up to `extra` rows beyond it, from its checkpoint. */
static int sweep_from_checkpoint(worker *w, const division *d, ptrdiff_t block, ptrdiff_t extra,
                                 segment *part) {
    ptrdiff_t first = seam_row(d, block),
              last = smaller(seam_row(d, block + 1) + extra, d->first_row + d->steps);
    *part = whole_sequence(w->job, LOGS, d->sequence, d->first_row);
    part->count = last - first + 1;
    if (block) part->entry[FORWARD] = w->checkpoints + block * w->job->padded;
    TRY(emit_block(w, LOGS, first, part->count));
    sweep_maxima(w, part, 1);
    return CM_OK;
}

/* Each block is traced at once, from the best state a little beyond its end. That nearly always
 * meets the true path. Going back from the end, a block whose guess was wrong is done again. */
static int viterbi_sequence(job *job, form form, ptrdiff_t sequence) {
    worker *w = job->workers;
    int64_t *states = job->results.states;
    double *best = &job->results.log_prob[sequence];
    ptrdiff_t lookahead = job->longest > job->capacity ? job->capacity / 32 : 0;
    division d = divide(job, sequence, job->capacity - lookahead);
    segment part;
    for (ptrdiff_t block = 0; block < d.n_blocks; block++) {
        int is_last = block + 1 == d.n_blocks;
        TRY(sweep_from_checkpoint(w, &d, block, lookahead, &part));
        *best = trace_best(w, &part, is_last ? part.entry[BACKWARD] : NULL);
        if (*best == -INFINITY) return is_pruned(&job->problem) ? RETRY : CM_OK;
        if (is_last) break;
        ptrdiff_t seam = seam_row(&d, block + 1);
        job->guesses[block] = states[seam];
        copy_row(job, form, lattice_row(w, form, FORWARD, seam - w->first_row),
                 w->checkpoints + (block + 1) * job->padded);
    }
    for (ptrdiff_t block = d.n_blocks - 2; block >= 0; block--) {
        if (states[seam_row(&d, block + 1)] == job->guesses[block]) continue;
        TRY(sweep_from_checkpoint(w, &d, block, 0, &part));
        trace_back(w, 0, part.count - 1);
    }
    return CM_OK;
}
