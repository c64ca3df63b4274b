/* Fills a block with emission rows, a tile at a time, in the form that the recursion needs. */

static int read_observations(worker *w, ptrdiff_t row, ptrdiff_t n) {
    const cm_problem *p = &w->job->problem;
    TRY(read_features(w, &p->data, row, n));
    if (p->density.family == CM_MULTINOMIAL && w->any_absent) drop_incomplete_rows(w);
    if (p->density.family == CM_FULL && w->any_absent) TRY(index_gaps(w));
    return CM_OK;
}

/* Puts the log densities of n <= TILE rows of the block, from `offset` on, in w->logs. */
static int evaluate_tile(worker *w, ptrdiff_t offset, ptrdiff_t n) {
    const cm_problem *p = &w->job->problem;
    ptrdiff_t row = w->first_row + offset;
    if (p->density.family == CM_GIVEN) {
        read_tile(&p->data, row, n, w->logs);
        for (ptrdiff_t k = 0; k < w->job->n_states; k++)
            if (!all_within(w->logs + k * PITCH, n, -INFINITY, DBL_MAX)) return CM_BAD_ARGUMENT;
    } else {
        TRY(read_observations(w, row, n));
        if (!is_gaussian(p->density.family)) return count_logs(w, tile_span(n));
        gaussian_logs(w, tile_span(n));
    }
    return CM_OK;
}

static int are_labels(const int64_t *labels, ptrdiff_t n, ptrdiff_t n_states) {
    int valid = 1;
    for (ptrdiff_t t = 0; t < n; t++) valid &= labels[t] >= -1 && labels[t] < n_states;
    return valid;
}

static void apply_labels(worker *w, const int64_t *labels, ptrdiff_t n) {
    for (ptrdiff_t t = 0; t < n; t++)
        for (ptrdiff_t k = 0; labels[t] >= 0 && k < w->job->n_states; k++)
            if (k != labels[t]) w->logs[k * PITCH + t] = -INFINITY;
}

CM_INLINE void convert_as(form form, const job *job, const double *logs, ptrdiff_t n, double *rows,
                          double *shifts) {
    ptrdiff_t stride = row_size(job, form), n_states = job->n_states, padded = job->padded;
    for (ptrdiff_t t = 0; t < n; t += W) {
        vec shift = v_zero();
        if (form != LOGS) {
            vec top = v_load(logs + t);
            for (ptrdiff_t k = 1; k < n_states; k++) top = v_max(top, v_load(logs + k * PITCH + t));
            shift = v_select(v_eq(top, v_set(-INFINITY)), shift, top);
            v_store(shifts + t, shift);
        }
        for (ptrdiff_t k = 0; k < padded; k += W) {
            vec values[W], exponents[W];
            CM_UNROLL
            for (int i = 0; i < W; i++) {
                values[i] = v_set(form == LOGS ? -INFINITY : form == WIDE ? 1 : 0);
                exponents[i] = v_set(-INFINITY);
                if (k + i >= n_states) continue;
                vec x = v_load(logs + (k + i) * PITCH + t);
                if (form == WIDE) {
                    wide split = wide_from_log(v_sub(x, shift));
                    values[i] = split.mantissa, exponents[i] = split.exponent;
                } else {
                    values[i] = form == LOGS ? x : v_exp(v_sub(x, shift));
                }
            }
            store_square(values, rows + t * stride + k, stride);
            if (form == WIDE) store_square(exponents, rows + t * stride + padded + k, stride);
        }
    }
}

/* Turns the lines of w->logs into rows. Except as LOGS, each row is divided by its largest entry.
 */
static void convert_tile(const worker *w, form form, ptrdiff_t n, double *rows, double *shifts) {
    if (form == SCALED)
        convert_as(SCALED, w->job, w->logs, n, rows, shifts);
    else if (form == WIDE)
        convert_as(WIDE, w->job, w->logs, n, rows, shifts);
    else
        convert_as(LOGS, w->job, w->logs, n, rows, shifts);
}

static void prepare_worker(worker *w) {
    for (int32_t t = 0, n = (int32_t)w->job->capacity + W; t < n; t++) w->in_order[t] = t;
    w->emitted = (emitted){w->emissions, w->in_order};
    w->skips_rows = w->job->problem.task == CM_SCORE;
    w->has_shifts = 1;
}

static void prepare_density(job *job) {
    cm_family family = job->problem.density.family;
    if (is_gaussian(family))
        prepare_gaussian(job);
    else if (family > CM_TABLE)
        prepare_counts(job);
    else if (job->first_form != WIDE)
        prepare_table(job, job->first_form);
}

/* Makes n <= capacity rows, from `row` on, the block in hand. */
static int begin_block(worker *w, ptrdiff_t row, ptrdiff_t n) {
    const cm_problem *p = &w->job->problem;
    w->first_row = row, w->n_rows = n;
    TRY(poll_host(w, n));
    if (p->density.family != CM_TABLE) return CM_OK;
    return read_symbols(&p->data, row, n, (int32_t)p->density.width, w->symbols);
}

CM_INLINE int holds_plain_logs(const cm_problem *p) {
    const cm_data *data = &p->data;
    return p->density.family == CM_GIVEN && !p->labels && is_plain(data) &&
           data->row_stride == data->columns * (ptrdiff_t)sizeof(double);
}

/* Given logarithms are rows already, and lack only their padding. */
CM_INLINE int copy_logs(ptrdiff_t vectors, worker *w) {
    ptrdiff_t n_states = w->job->n_states, padded = vectors * W, n = w->n_rows;
    const double *logs = (const double *)w->job->problem.data.base + w->first_row * n_states;
    if (n_states == padded) {
        w->emitted.rows = logs;
        return all_within(logs, n * n_states, -INFINITY, DBL_MAX) ? CM_OK : CM_BAD_ARGUMENT;
    }
    double *rows = w->emissions;
    int valid = ALL_LANES;
    for (ptrdiff_t t = 0; t < n; t++, rows += padded, logs += n_states) {
        for (ptrdiff_t i = 0; i < padded; i += W) {
            vec x = load_first(logs + i, n_states - i, -INFINITY);
            valid &= m_bits(v_le(x, v_set(DBL_MAX)));
            v_store(rows + i, x);
        }
    }
    return valid == ALL_LANES ? CM_OK : CM_BAD_ARGUMENT;
}

/* Begins a block, and sets w->emitted and w->shifts. */
static int emit_block(worker *w, form form, ptrdiff_t row, ptrdiff_t n) {
    const job *job = w->job;
    TRY(begin_block(w, row, n));
    w->emitted = (emitted){w->emissions, w->in_order};
    if (form == LOGS && holds_plain_logs(&job->problem))
        return BY_WIDTH(job->vectors, copy_logs, w);
    const int64_t *labels = job->problem.labels ? job->problem.labels + row : NULL;
    if (labels && !are_labels(labels, n, job->n_states)) return CM_BAD_ARGUMENT;
    if (job->problem.density.family == CM_TABLE) {
        emit_symbols(w, form, labels);
        return CM_OK;
    }
    for (ptrdiff_t t = 0; t < n; t += TILE) {
        ptrdiff_t count = smaller(TILE, n - t);
        TRY(evaluate_tile(w, t, count));
        if (labels) apply_labels(w, labels + t, count);
        convert_tile(w, form, count, w->emissions + t * row_size(job, form), w->shifts + t);
    }
    return CM_OK;
}

/* Copies the first n padded rows of a block to their place in the caller's rows. */
static void export_rows(const worker *w, const double *rows, ptrdiff_t n) {
    ptrdiff_t n_states = w->job->n_states, padded = w->job->padded, t = 0;
    double *out = w->job->results.rows + w->first_row * n_states;
    if (n_states == padded) {
        memcpy(out, rows, (size_t)(n * padded) * sizeof(double));
        return;
    }
    /* Padding spills into the next row, which is written later; the last rows must not spill. */
    for (; (n - t) * n_states >= padded; t++)
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(out + t * n_states + i, v_load(rows + t * padded + i));
    for (; t < n; t++)
        memcpy(out + t * n_states, rows + t * padded, (size_t)n_states * sizeof(double));
}
