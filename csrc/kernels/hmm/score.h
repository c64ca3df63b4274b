/* Log-likelihoods, in memory that does not grow with the length.
 *
 * A scaled sweep is exact if no entry came near underflow. Otherwise it is a lower bound. Unless
 * that is far above all that could be lost, a second sweep with a floor gives an upper bound. If
 * the two differ, the wide form decides. */

CM_INLINE int bounds_agree(double lower, double upper) {
    return lower > -INFINITY && fabs(upper - lower) <= 1e-13 * (1 + fabs(lower));
}

static double meet_in_the_middle(worker *w, double floor, segment *part) {
    segment head = *part, tail = *part;
    head.count = part->count / 2 + 1;
    tail.first += head.count - 1, tail.count -= head.count - 1;
    double lowest = sweep_both_ways(w, (double[]){floor, floor}, &head, &tail);
    tally scale = exit_scale(w, FORWARD, &head);
    tally_combine(&scale, exit_scale(w, BACKWARD, &tail));
    part->log_prob = log_join(w, SCALED, tail.first, exit_row(w, SCALED, FORWARD, &head),
                              exit_row(w, SCALED, BACKWARD, &tail), scale);
    return lowest;
}

/* Sets each segment's log_prob, and returns the smallest scaled entry computed. */
static double bound_scores(worker *w, form form, double floor, segment *parts, ptrdiff_t n_parts) {
    int both_ways = form == SCALED && w->job->goes_both_ways;
    double lowest = both_ways ? INFINITY : sweep_block(w, form, FORWARD, floor, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        if (both_ways)
            lowest = fmin(lowest, meet_in_the_middle(w, floor, part));
        else
            part->log_prob = segment_log_prob(w, form, FORWARD, part);
    }
    return lowest;
}

/* What underflow takes from a step is below UPPER_FLOOR, and later steps cannot make it much more,
 * since emissions are scaled to about 1 at most. This settles short sequences with zeros. */
static int outweighs_underflow(const worker *w, const segment *part) {
    double shifts = w->has_shifts ? sum_of(w->shifts + part->first, part->count) : 0;
    double doublings = (w->job->problem.stochastic ? 1e-3 : 3) * (double)part->count;
    return part->log_prob - shifts > LN2 * (doublings - 800);
}

static int score_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    double *log_prob = job->results.log_prob;
    double lowest = bound_scores(job->workers, form, 0, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        log_prob[part->sequence] = part->log_prob;
        part->failed = part->log_prob == -INFINITY;
    }
    if (lowest >= SMALLEST_SAFE) return CM_OK;
    while (n_parts && outweighs_underflow(job->workers, parts)) parts++, n_parts--;
    if (!n_parts) return CM_OK;
    bound_scores(job->workers, form, UPPER_FLOOR, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++)
        part->failed = !bounds_agree(log_prob[part->sequence], part->log_prob);
    return CM_OK;
}

enum { LOWER, UPPER };

static int score_half(half *h) {
    worker *w = h->worker;
    int exact = 1;
    for (ptrdiff_t i = 0; i < h->division.n_blocks / 2; i++) {
        segment part;
        TRY(emit_divided(w, h->form, &h->division, h->direction, i, &part));
        if (exact) {
            copy_row(w->job, h->form, h->middle[LOWER], w->carry[UPPER]);
            h->middle[UPPER] = w->carry[UPPER], h->scale[UPPER] = h->scale[LOWER];
        }
        exact &= extend_half(h, LOWER, 0, &part, w->carry[LOWER]) >= SMALLEST_SAFE;
        if (exact) continue;
        extend_half(h, UPPER, UPPER_FLOOR, &part, w->carry[UPPER]);
        if (!bounds_agree(tally_log(h->scale[LOWER]), tally_log(h->scale[UPPER]))) return RETRY;
    }
    if (exact) h->middle[UPPER] = h->middle[LOWER], h->scale[UPPER] = h->scale[LOWER];
    return CM_OK;
}

static int score_sequence(job *job, form form, ptrdiff_t sequence) {
    division d = divide(job, sequence, job->capacity);
    if (d.n_blocks == 1) {
        segment part;
        TRY(emit_divided(job->workers, form, &d, FORWARD, 0, &part));
        return score_pack(job, form, &part, 1);
    }
    half halves[2];
    double *lower = &job->results.log_prob[sequence], upper;
    split_in_halves(job, form, d, halves);
    TRY(run_halves(halves, score_half));
    TRY(join_halves(halves, LOWER, lower));
    TRY(join_halves(halves, UPPER, &upper));
    return form == WIDE || bounds_agree(*lower, upper) ? CM_OK : RETRY;
}
