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
        wide_store(job, w->scratch + i, wide_from_log(v_load(w->per_state + i)));
    wide_step(job, &w->matrix[FORWARD], w->scratch, out);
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

    double total, log_scale = normalise_wide_row(w, predicted, w->emissions, w->per_state, &total);
    if (total == 0) return CM_IMPOSSIBLE;
    double log_total = log(total);
    *log_prob = log_scale + log_total + w->shifts[0];
    if (filtered) memcpy(filtered, w->per_state, bytes);
    for (ptrdiff_t i = 0; i < job->padded; i += W)
        v_store(w->per_state + i,
                v_sub(wide_log(wide_load(job, w->scratch + i)), v_set(log_total)));
    memcpy(log_filtered, w->per_state, bytes);
    return CM_OK;
}
