/* Viterbi on a few rows under a large matrix, whose logarithms would take longer than the sweep.
 *
 * So the sweep multiplies probabilities, from the caller's own matrix, and rounds up what would
 * underflow. If the path that it finds wins every choice by far more than rounding, and its own
 * score shows that next to none of it was rounded up, then the recursion in logarithms would find
 * it too. */

/* row[j] = the largest of UPPER_FLOOR and each weights[i] * matrix[i, j]. A maximum may take a term
 * twice, so the last vector of each axis overlaps the one before. */
static void step_largest_products(const job *job, int reversed, const double *weights,
                                  double *row) {
    const ptrdiff_t n = job->n_states;
    unsigned mode = flush_subnormals();
    fill(row, job->padded, UPPER_FLOOR);
    vec tail = v_set(UPPER_FLOOR);
    for (ptrdiff_t v = 0; v < job->vectors; v++) {
        /* Turning round at each step finds the end of the matrix still in the cache. */
        ptrdiff_t first = smaller((reversed ? job->vectors - 1 - v : v) * W, n - W);
        const double *sources = job->problem.chain.transitions + first * n;
        vec own[W];
        CM_UNROLL
        for (int r = 0; r < W; r++) own[r] = v_set(weights[first + r]);
        for (ptrdiff_t j = 0; j < n; j += W) {
            vec best = j + W < n ? v_load(row + j) : tail;
            CM_UNROLL
            for (int r = 0; r < W; r++)
                best = v_max(best, v_mul(own[r], v_load(sources + r * n + smaller(j, n - W))));
            j + W < n ? v_store(row + j, best) : (void)(tail = best);
        }
    }
    v_store(row + n - W, tail);
    restore_subnormals(mode);
}

/* Adds block row t's emissions to its log scores, and turns them into probabilities relative to the
 * largest. Returns the logarithm of that. */
static double weigh_scores(const worker *w, ptrdiff_t t, const double *end) {
    ptrdiff_t padded = w->job->padded;
    double *row = lattice_row(w, LOGS, FORWARD, t);
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec score = v_add(v_load(row + i), v_load(emission_row(w->emitted, padded, t) + i));
        v_store(row + i, end ? v_add(score, v_load(end + i)) : score);
    }
    double top = fmax(max_of(row, padded), -DBL_MAX);
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(row + i, v_exp(v_max(v_sub(v_load(row + i), v_set(top)), v_set(EXP_CUTOFF))));
    return top;
}

/* The only state whose weight is within the margin of the largest, or -1. */
static ptrdiff_t clear_winner(const double *weights, ptrdiff_t n, double margin) {
    double bar = max_of(weights, n) * (1 - margin);
    ptrdiff_t winner = 0, rivals = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        rivals += weights[i] >= bar, winner += weights[i] >= bar ? i : 0;
    return rivals == 1 && bar > UPPER_FLOOR ? winner : -1;
}

/* Returns whether the segment is decoded. */
static int decode_by_products(worker *w, segment *part) {
    const job *job = w->job;
    const double *matrix = job->problem.chain.transitions, *end = part->entry[BACKWARD];
    const ptrdiff_t n = job->n_states, padded = job->padded, last = entry_row(part, BACKWARD);
    int64_t *states = job->results.states + w->first_row;
    enter_segment(w, LOGS, FORWARD, part);
    double bound = weigh_scores(w, part->first, part->count == 1 ? end : NULL), size = fabs(bound);
    for (ptrdiff_t t = part->first + 1; t <= last; t++) {
        double *row = lattice_row(w, LOGS, FORWARD, t);
        step_largest_products(job, (t - part->first) % 2, row - padded, row);
        take_logs(row, padded);
        double top = weigh_scores(w, t, t == last ? end : NULL);
        bound += top, size += fabs(top);
    }
    /* Scores that matter are within 2,000 of the largest, also before their emissions. */
    double margin = 1e-12 * (size + 2000) * (double)part->count;
    for (ptrdiff_t t = last; t >= part->first; t--) {
        double *weights = lattice_row(w, LOGS, FORWARD, t);
        for (ptrdiff_t i = 0; t < last && i < n; i++) weights[i] *= matrix[i * n + states[t + 1]];
        if ((states[t] = clear_winner(weights, n, margin)) < 0) return 0;
    }
    double score = part->entry[FORWARD][states[part->first]];
    for (ptrdiff_t t = part->first; t <= last; t++) {
        score += emission_row(w->emitted, padded, t)[states[t]];
        score += t < last ? library_log(matrix[states[t] * n + states[t + 1]]) : end[states[t]];
    }
    job->results.log_prob[part->sequence] = score;
    return score > bound - margin / 2;
}
