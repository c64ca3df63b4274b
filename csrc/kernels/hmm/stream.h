/* Filtering one row at a time. The caller keeps the state, as logarithms. */

/* The log densities of the job's one row, with the states across the lanes. */
static int evaluate_row(worker *w, double *logs) {
    const cm_problem *p = &w->job->problem;
    ptrdiff_t n = w->job->n_states, width = p->density.width;
    TRY(begin_block(w, 0, 1));
    v_store(logs + w->job->padded - W, v_set(p->density.family == CM_TABLE ? 0 : -INFINITY));
    if (p->density.family == CM_TABLE) {
        ptrdiff_t symbol = w->symbols[0];
        for (ptrdiff_t k = 0; k < n; k++)
            logs[k] = symbol < width ? p->density.parameters[k * width + symbol] : 1;
        take_logs(logs, n);
    } else if (p->density.family == CM_GIVEN) {
        cm_data column = {p->data.base, n, 1, p->data.column_stride, 0, p->data.type};
        read_column(&column, 0, n, 0, logs);
        if (!all_within(logs, n, -INFINITY, DBL_MAX)) return CM_BAD_ARGUMENT;
    } else {
        TRY(evaluate_tile(w, 0, 1));
        for (ptrdiff_t k = 0; k < n; k++) logs[k] = w->logs[k * PITCH];
    }
    return CM_OK;
}

/* Takes a row of logarithms through one transition, unless underflow might matter. */
static int predict_scaled(worker *w, double *logs) {
    ptrdiff_t padded = w->job->padded;
    double *lattice = w->lattice[FORWARD];
    for (ptrdiff_t i = 0; i < padded; i += W) {
        v_store(lattice + i, v_exp(v_load(logs + i)));
        v_store(w->emissions + i, v_set(1.0));
        v_store(w->emissions + padded + i, v_set(1.0));
    }
    sweep sweep = {w, SCALED, FORWARD, 0, INFINITY, 0};
    unsigned mode = flush_subnormals();
    advance_one(&sweep, &(stream){0, 1, NULL}, 1);
    restore_subnormals(mode);
    if (sweep.lowest < SMALLEST_SAFE) return 0;
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(logs + i, v_log(v_load(lattice + padded + i)));
    return 1;
}

static void predict_wide(worker *w, double *logs) {
    ptrdiff_t padded = w->job->padded;
    if (is_per_step(w->job)) split_values(w->job, &w->matrix[FORWARD]);
    for (ptrdiff_t i = 0; i < padded; i += W)
        wide_store(padded, w->scratch + i, wide_from_log(v_load(logs + i)));
    wide_step(padded, &w->matrix[FORWARD], w->scratch, 0, w->carry[0]);
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(logs + i, wide_log(wide_load(padded, w->carry[0] + i)));
}

/* log P(state | the rows before this one). */
static int predict(worker *w, const double *matrix, const double *previous, double *logs) {
    job *job = (struct job *)w->job;
    if (!previous) {
        copy_row(job, SCALED, job->entries[SCALED][FORWARD], logs);
        take_logs(logs, job->padded);
        return CM_OK;
    }
    if (!all_within(previous, job->n_states, -INFINITY, 1e-9)) return CM_BAD_ARGUMENT;
    if (is_per_step(job)) {
        if (!matrix) return CM_BAD_ARGUMENT;
        TRY(check_matrix(job, matrix));
        load_matrix(w, SCALED, FORWARD, matrix);
    }
    v_store(logs + job->padded - W, v_set(-INFINITY));
    memcpy(logs, previous, (size_t)job->n_states * sizeof(double));
    if (job->first_form == WIDE || !predict_scaled(w, logs)) predict_wide(w, logs);
    return CM_OK;
}

static int stream_step(void *workspace, const cm_data *row, const double *matrix,
                       const double *previous, double *log_filtered, double *filtered,
                       double *log_prob) {
    job *job = align_to_cache_line(workspace);
    worker *w = job->workers;
    ptrdiff_t padded = job->padded;
    double *joint = w->per_state, *densities = w->carry[1];
    if (row->rows != 1 || row->columns != job->problem.data.columns) return CM_BAD_ARGUMENT;
    job->problem.data = *row;
    TRY(evaluate_row(w, densities));
    TRY(predict(w, matrix, previous, joint));

    /* Taking out the largest density first keeps an outlier from rounding the prediction away. */
    double shift = fmax(max_of(densities, padded), -DBL_MAX);
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(joint + i, v_add(v_load(joint + i), v_sub(v_load(densities + i), v_set(shift))));
    double top = max_of(joint, padded), *shares = densities;
    if (top == -INFINITY) return CM_IMPOSSIBLE;
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(shares + i, v_exp(v_sub(v_load(joint + i), v_set(top))));
    double total = sum_of(shares, job->n_states), log_total = log(total), inverse = 1 / total;
    *log_prob = shift + top + log_total;
    for (ptrdiff_t k = 0; k < job->n_states; k++) log_filtered[k] = joint[k] - top - log_total;
    for (ptrdiff_t k = 0; filtered && k < job->n_states; k++) filtered[k] = shares[k] * inverse;
    return CM_OK;
}
