/* Checks the model before any kernel uses it. The data are checked as they are read. */

static int are_weights(const double *values, ptrdiff_t n) {
    return all_within(values, n, 0, DBL_MAX);
}

static int are_finite(const double *values, ptrdiff_t n) {
    return all_within(values, n, -DBL_MAX, DBL_MAX);
}

/* The sum of the values; NaN if one is negative. One pass, since a large matrix is slow to read. */
CM_INLINE double total_weight(const double *values, ptrdiff_t n) {
    vec even = v_zero(), odd = v_zero(), least = v_zero();
    ptrdiff_t i = 0;
    for (; i + 2 * W <= n; i += 2 * W) {
        vec x = v_load(values + i), y = v_load(values + i + W);
        even = v_add(even, x), odd = v_add(odd, y), least = v_min(least, v_min(x, y));
    }
    for (; i < n; i += W) {
        vec x = load_first(values + i, n - i, 0);
        even = v_add(even, x), least = v_min(least, x);
    }
    return m_bits(v_lt(least, v_zero())) ? NAN : v_sum(v_add(even, odd));
}

static int are_distributions(const double *values, ptrdiff_t rows, ptrdiff_t width,
                             double tolerance) {
    int valid = 1;
    for (ptrdiff_t i = 0; i < rows; i++)
        valid &= fabs(total_weight(values + i * width, width) - 1) <= tolerance;
    return valid;
}

/* The sizes that the workspace is laid out from. */
static int has_valid_sizes(const cm_problem *p) {
    const cm_density *density = &p->density;
    ptrdiff_t n = p->chain.n_states;
    if (n < 1 || n > INT32_MAX || p->n_sequences < 0 || density->n_mix < 1) return 0;
    if (density->width < 1 || density->width >= INT32_MAX) return 0;
    if (density->n_mix > 1 && !is_gaussian(density->family)) return 0;
    if (density->family == CM_GIVEN && density->width != n) return 0;
    if (p->data.columns != (density->family == CM_TABLE ? 1 : density->width)) return 0;
    int ordered = p->bounds[0] >= 0 && p->bounds[p->n_sequences] <= p->data.rows;
    for (ptrdiff_t s = 0; s < p->n_sequences; s++) ordered &= p->bounds[s] <= p->bounds[s + 1];
    return ordered;
}

static int has_valid_density(const job *job) {
    const cm_density *d = &job->problem.density;
    ptrdiff_t entries = job->n_components * d->width;
    if (d->family == CM_GIVEN || (d->family == CM_TABLE && job->problem.stochastic)) return 1;
    if (!is_gaussian(d->family)) return are_weights(d->parameters, entries);
    if (d->log_weights && !all_within(d->log_weights, job->n_components, -INFINITY, DBL_MAX))
        return 0;
    if (!are_finite(d->parameters, entries) || (d->centers && !are_finite(d->centers, entries)))
        return 0;
    if (d->family == CM_DIAGONAL) return all_within(d->whitening, entries, DBL_MIN, DBL_MAX);
    if (job->problem.stochastic) return 1;
    for (ptrdiff_t c = 0; c < job->n_components; c++)
        for (ptrdiff_t i = 0; i < d->width; i++)
            if (!(d->whitening[(c * d->width + i) * d->width + i] >= DBL_MIN)) return 0;
    return are_finite(d->whitening, entries * d->width);
}

static int has_valid_pattern(const cm_hidden_chain *chain) {
    ptrdiff_t n = chain->n_states;
    int valid = chain->row_starts[0] == 0 && chain->step_stride == 0;
    for (ptrdiff_t i = 0; i < n; i++) valid &= chain->row_starts[i] <= chain->row_starts[i + 1];
    for (ptrdiff_t k = 0; valid && k < chain->row_starts[n]; k++)
        valid = chain->columns[k] >= 0 && chain->columns[k] < n;
    return valid;
}

/* The scaled form's error bounds assume that no row of weights sums to more than this. */
#define LARGEST_SCALED_SUM 2.0

static int check_weights(job *job, const double *values, ptrdiff_t n, int are_ordinary) {
    if (are_ordinary) return CM_OK;
    if (job->first_form == SCALED) job->first_form = WIDE;
    return are_weights(values, n) ? CM_OK : CM_BAD_ARGUMENT;
}

static int check_entry(job *job, const double *weights) {
    ptrdiff_t n = job->n_states;
    return check_weights(job, weights, n, all_within(weights, n, 0, LARGEST_SCALED_SUM));
}

static int check_matrix(job *job, const double *matrix) {
    const int64_t *starts = job->problem.chain.row_starts;
    for (ptrdiff_t i = 0, n = job->n_states; i < n; i++) {
        const double *row = matrix + (starts ? starts[i] : i * n);
        ptrdiff_t count = starts ? starts[i + 1] - starts[i] : n;
        TRY(check_weights(job, row, count, total_weight(row, count) <= LARGEST_SCALED_SUM));
    }
    return CM_OK;
}

/* Also chooses the form to try first. */
static int check_chain(job *job) {
    const cm_problem *p = &job->problem;
    const cm_hidden_chain *chain = &p->chain;
    job->first_form = p->task == CM_VITERBI ? LOGS : SCALED;
    if (p->task == CM_VITERBI && !(p->beam >= 0 && p->top_k >= 0)) return CM_BAD_ARGUMENT;
    if (p->weights && !are_weights(p->weights, p->n_sequences)) return CM_BAD_ARGUMENT;
    if (chain->row_starts && !has_valid_pattern(chain)) return CM_BAD_ARGUMENT;
    TRY(check_entry(job, chain->start));
    if (chain->end) TRY(check_entry(job, chain->end));
    if (p->stochastic) return CM_OK;
    if (!is_per_step(job)) return check_matrix(job, chain->transitions);
    for (ptrdiff_t s = 0; s < p->n_sequences; s++)
        for (ptrdiff_t t = p->bounds[s]; t + 1 < p->bounds[s + 1]; t++)
            TRY(check_matrix(job, chain->transitions + t * chain->step_stride));
    return CM_OK;
}
