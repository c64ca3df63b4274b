/* Scores or smooths one short sequence of given densities, whose states fit one vector. Planning a
 * job would take longer than that does.
 *
 * No row is rescaled. Rows of weights sum to little more than 1 at most, so underflow takes about
 * DBL_MIN from the likelihood at each step: nothing, if that comes to SMALLEST_OVERLAP or more. */

#define MOST_TINY_ROWS (512 / W) /* beyond this, the likelihood is often too small */
#define LARGEST_TINY_SUM 1.001

CM_INLINE int is_tiny(const cm_problem *p) {
    return (p->task == CM_SCORE || p->task == CM_SMOOTH) && p->chain.n_states <= W &&
           p->n_sequences == 1 && p->bounds[1] > p->bounds[0] &&
           p->bounds[1] - p->bounds[0] <= MOST_TINY_ROWS && holds_plain_logs(p) && !p->weights &&
           !p->chain.end && !p->chain.row_starts && !p->chain.step_stride;
}

/* (row * emission) x matrix. */
CM_INLINE vec step_tiny(const vec matrix[W], vec row, vec emission) {
    double in[W];
    vec sums[2] = {v_zero(), v_zero()};
    v_store(in, v_mul(row, emission));
    CM_UNROLL
    for (int i = 0; i < W; i++) sums[i % 2] = v_fma(v_set(in[i]), matrix[i], sums[i % 2]);
    return v_add(sums[0], sums[1]);
}

/* Returns whether it did the task. Anything invalid or in doubt is left to a job. */
static int solve_tiny(const cm_problem *p, const cm_results *results) {
    const ptrdiff_t n = p->chain.n_states, first = p->bounds[0], last = p->bounds[1] - first - 1;
    vec emissions[MOST_TINY_ROWS], forward[MOST_TINY_ROWS], backward[MOST_TINY_ROWS];
    vec rows[W], columns[W];
    forward[0] = load_first(p->chain.start, n, 0), backward[last] = v_set(1);
    vec least = forward[0], sums = v_zero();
    CM_UNROLL
    for (int i = 0; i < W; i++) {
        rows[i] = columns[i] = i < n ? load_first(p->chain.transitions + i * n, n, 0) : v_zero();
        least = v_min(least, rows[i]);
    }
    v_transpose(columns);
    CM_UNROLL
    for (int i = 0; i < W; i++) sums = v_add(sums, columns[i]);
    int valid = m_bits(v_le(v_zero(), least)) & m_bits(v_le(sums, v_set(LARGEST_TINY_SUM))) &
                m_bits(v_le(forward[0], v_set(LARGEST_TINY_SUM)));

    const double *logs = (const double *)p->data.base + first * n;
    double shifts = 0;
    for (ptrdiff_t t = 0; t <= last; t++) {
        vec x = load_first(logs + t * n, n, -INFINITY);
        double shift = v_hmax(x);
        x = v_sub(x, v_set(shift));
        valid &= m_bits(v_le(x, v_zero()));
        emissions[t] = v_exp(x), shifts += shift;
    }
    if (valid != ALL_LANES || !(fabs(shifts) <= DBL_MAX)) return 0;

    /* The two recursions advance together, and to score they need only meet. */
    double *out = p->task == CM_SMOOTH ? results->rows : NULL;
    unsigned mode = flush_subnormals();
    vec ahead = forward[0], behind = backward[last];
    for (ptrdiff_t t = 0; t < (out ? last : (last + 1) / 2); t++) {
        forward[t + 1] = ahead = step_tiny(rows, ahead, emissions[t]);
        backward[last - t - 1] = behind = step_tiny(columns, behind, emissions[last - t]);
    }
    const ptrdiff_t middle = (last + 1) / 2;
    const double total = v_sum(v_mul(v_mul(forward[middle], emissions[middle]), backward[middle]));
    const int is_exact = total >= SMALLEST_OVERLAP;
    for (ptrdiff_t t = 0; out && is_exact && t <= last; t++) {
        vec future = v_mul(v_mul(backward[t], v_set(1 / total)), emissions[t]);
        vec posterior = v_mul(forward[t], future);
        store_first(out + (first + t) * n, n,
                    v_select(v_lt(posterior, v_set(NEGLIGIBLE)), v_zero(), posterior));
    }
    restore_subnormals(mode);
    if (is_exact) *results->log_prob = log(total) + shifts;
    return is_exact;
}
