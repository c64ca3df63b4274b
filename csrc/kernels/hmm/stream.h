/* Filtering one row at a time, in the wide form. The caller keeps the state, as logarithms. */

static int predict_from_logs(worker *w, const double *matrix, const double *previous, double *out) {
    job *job = (struct job *)w->job;
    if (!all_within(previous, job->n_states, -INFINITY, 1e-9)) return CM_BAD_ARGUMENT;
    if (is_per_step(job)) {
        if (!matrix) return CM_BAD_ARGUMENT;
        TRY(check_matrix(job, matrix));
        load_matrix(w, WIDE, FORWARD, matrix);
    }
    for (ptrdiff_t i = 0; i < job->padded; i++)
        w->per_state[i] = i < job->n_states ? previous[i] : -INFINITY;
    for (ptrdiff_t i = 0; i < job->padded; i += W)
        wide_store(job->padded, w->scratch + i, wide_from_log(v_load(w->per_state + i)));
    wide_step(job->padded, &w->matrix[FORWARD], w->scratch, 0, out);
    return CM_OK;
}

static int stream_step(void *workspace, const cm_data *row, const double *matrix,
                       const double *previous, double *log_filtered, double *filtered,
                       double *log_prob) {
    job *job = align_to_cache_line(workspace);
    worker *w = job->workers;
    size_t bytes = (size_t)job->n_states * sizeof(double);
    if (row->rows != 1 || row->columns != job->problem.data.columns) return CM_BAD_ARGUMENT;
    job->problem.data = *row;
    TRY(emit_block(w, WIDE, 0, 1));
    if (previous) TRY(predict_from_logs(w, matrix, previous, w->carry[0]));
    const double *predicted = previous ? w->carry[0] : job->entries[WIDE][FORWARD];

    double taken = wide_weigh(job->padded, predicted, w->emissions, w->scratch);
    if (taken == -INFINITY) return CM_IMPOSSIBLE;
    double top = wide_top(job->padded, w->scratch);
    double log_total = log(normalise_wide_row(job->padded, w->scratch, top, w->per_state));
    *log_prob = (taken + top) * LN2 + log_total + w->shifts[0];
    if (filtered) memcpy(filtered, w->per_state, bytes);
    for (ptrdiff_t i = 0; i < job->padded; i += W) {
        wide share =
            wide_times(wide_load(job->padded, w->scratch + i), (wide){v_set(1.0), v_set(-top)});
        v_store(w->per_state + i, v_sub(wide_log(share), v_set(log_total)));
    }
    memcpy(log_filtered, w->per_state, bytes);
    return CM_OK;
}
