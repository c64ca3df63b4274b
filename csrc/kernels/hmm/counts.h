/* Poisson and multinomial log densities of a tile: a matrix product and a term for each row. */

/* Stands for log 0, so that a count of zero times it is zero rather than NaN. */
#define LOG_OF_ZERO (-1e280)
#define LARGEST_COUNT 0x1p53

static void prepare_counts(job *job) {
    const cm_density *density = &job->problem.density;
    ptrdiff_t width = density->width, entries = job->n_states * width;
    memcpy(job->coefficients, density->parameters, (size_t)entries * sizeof(double));
    fill(job->coefficients + entries, W, 1);
    take_logs(job->coefficients, entries);
    for (ptrdiff_t i = 0; i < entries; i++) {
        if (density->parameters[i] == 0) job->coefficients[i] = LOG_OF_ZERO;
        if (job->negated_rates) job->negated_rates[i] = -density->parameters[i];
    }
    for (ptrdiff_t k = 0; k < job->n_states; k++)
        job->constants[k] = job->negated_rates ? sum_of(job->negated_rates + k * width, width) : 0;

    double *table = job->log_factorials;
    for (int i = 0; i < FACTORIALS; i++) table[i] = i ? i : 1;
    take_logs(table, FACTORIALS);
    for (int i = 1; i < FACTORIALS; i++) table[i] += table[i - 1];
}

CM_INLINE double log_factorial(const double *table, int64_t count) {
    if (count < FACTORIALS) return table[count];
    double n = (double)count, r = 1 / n;
    return (n + 0.5) * log(n) - n + HALF_LOG_TWO_PI + r * (1.0 / 12 - r * r / 360); /* Stirling */
}

/* The number of trials of a multinomial row is unknown once any of its counts is. */
static void drop_incomplete_rows(worker *w) {
    for (uint64_t rows = w->incomplete_rows; rows;)
        for (ptrdiff_t t = pop_bit(&rows), d = 0; d < w->job->problem.density.width; d++)
            w->x[d * PITCH + t] = w->present[d * PITCH + t] = 0;
}

static int count_logs(worker *w, ptrdiff_t span) {
    const job *job = w->job;
    ptrdiff_t width = job->problem.density.width;
    int poisson = job->problem.density.family == CM_POISSON, whole = 1;
    double terms[TILE] = {0}, trials[TILE] = {0};
    for (ptrdiff_t d = 0; d < width; d++) {
        const double *x = w->x + d * PITCH;
        if (!all_within(x, span, 0, LARGEST_COUNT)) return CM_BAD_ARGUMENT;
        for (ptrdiff_t t = 0; t < span; t++) {
            int64_t count = (int64_t)x[t];
            whole &= (double)count == x[t];
            terms[t] -= log_factorial(job->log_factorials, count);
        }
        for (ptrdiff_t t = 0; !poisson && t < span; t++) trials[t] += x[t];
    }
    if (!whole || !all_within(trials, span, 0, LARGEST_COUNT)) return CM_BAD_ARGUMENT;
    for (ptrdiff_t t = 0; !poisson && t < span; t++)
        terms[t] += log_factorial(job->log_factorials, (int64_t)trials[t]);

    for (ptrdiff_t k = 0; k < job->n_states; k++) {
        double constant = w->any_absent ? 0 : job->constants[k];
        for (ptrdiff_t t = 0; t < span; t++) w->logs[k * PITCH + t] = terms[t] + constant;
    }
    add_product(job->n_states, span / W, width, (strided){job->coefficients, width, 1},
                (strided){w->x, PITCH, W}, w->logs, PITCH, W);
    if (poisson && w->any_absent)
        add_product(job->n_states, span / W, width, (strided){job->negated_rates, width, 1},
                    (strided){w->present, PITCH, W}, w->logs, PITCH, W);
    for (ptrdiff_t k = 0; k < job->n_states; k++) {
        for (double *at = w->logs + k * PITCH; at < w->logs + k * PITCH + span; at += W) {
            vmask impossible = v_le(v_load(at), v_set(LOG_OF_ZERO / 2));
            v_store(at, v_select(impossible, v_set(-INFINITY), v_load(at)));
        }
    }
    return CM_OK;
}
