/* Emission rows for symbols, from the table of their weights. */

/* Brings a row's largest entry to 1, unless it is near enough. Returns what the row was divided by.
 */
CM_INLINE double scale_weights(ptrdiff_t padded, double *row) {
    vec tops = v_set(DBL_MIN);
    for (ptrdiff_t i = 0; i < padded; i += W) tops = v_max(tops, v_load(row + i));
    double top = v_hmax(tops);
    if (top >= 0x1p-16 && top <= 1) return 1;
    top = top < 0x1p1022 ? top : 0x1p1022;
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(row + i, v_mul(v_load(row + i), v_set(1 / top)));
    return top;
}

/* Each state's weight for each of n symbols, in padded rows that are `size` apart. */
CM_INLINE void gather_weights(const job *job, const int32_t *symbols, ptrdiff_t n, ptrdiff_t size,
                              double *rows) {
    ptrdiff_t n_states = job->n_states, padded = job->padded, width = job->problem.density.width;
    for (ptrdiff_t t = 0; t < n; t++, rows += size) {
        static const double missing = 1;
        int known = symbols[t] < width;
        const double *weights = known ? job->problem.density.parameters + symbols[t] : &missing;
        ptrdiff_t stride = known ? width : 0;
        v_store(rows + padded - W, v_zero());
        for (ptrdiff_t k = 0; k < n_states; k++) rows[k] = weights[k * stride];
    }
}

/* Rows that are mostly padding are closed up meanwhile. */
static void take_row_logs(const job *job, double *rows, ptrdiff_t n) {
    ptrdiff_t size = 2 * job->n_states <= W ? job->n_states : job->padded;
    for (ptrdiff_t t = 1; size < W && t < n; t++) v_store(rows + t * size, v_load(rows + t * W));
    take_library_logs(rows, n * size);
    for (ptrdiff_t t = n - 1; size < W && t >= 0; t--)
        v_store(rows + t * W, load_first(rows + t * size, size, -INFINITY));
}

/* The emission rows and shifts of n symbols. `labels` may be NULL. */
static void symbol_rows(const job *job, form form, const int32_t *symbols, const int64_t *labels,
                        ptrdiff_t n, double *rows, double *shifts) {
    ptrdiff_t padded = job->padded, size = row_size(job, form);
    gather_weights(job, symbols, n, size, rows);
    for (ptrdiff_t t = 0; labels && t < n; t++)
        for (ptrdiff_t k = 0; labels[t] >= 0 && k < job->n_states; k++)
            if (k != labels[t]) rows[t * size + k] = 0;
    if (form == LOGS) {
        take_row_logs(job, rows, n);
    } else if (form == SCALED) {
        for (ptrdiff_t t = 0; t < n; t++) {
            double top = scale_weights(padded, rows + t * padded);
            shifts[t] = top == 1 ? 0 : log(top);
        }
    } else {
        for (double *row = rows; row < rows + n * size; row += size)
            for (ptrdiff_t i = 0; i < padded; i += W)
                wide_store(padded, row + i, wide_from_weight(v_load(row + i)));
        fill(shifts, n, 0);
    }
}

/* One row per symbol, and a last one for a missing symbol. */
static void prepare_table(job *job, form form) {
    ptrdiff_t n_rows = job->problem.density.width + 1;
    for (ptrdiff_t first = 0; job->tables[form] && first < n_rows; first += TILE) {
        int32_t symbols[TILE];
        for (int t = 0; t < TILE; t++) symbols[t] = (int32_t)smaller(first + t, n_rows - 1);
        symbol_rows(job, form, symbols, NULL, smaller(TILE, n_rows - first),
                    job->tables[form] + first * row_size(job, form),
                    job->table_shifts[form] + first);
    }
    job->is_shifted[form] =
        form == SCALED && job->tables[form] && !all_within(job->table_shifts[form], n_rows, 0, 0);
}

static void look_up_shifts(worker *w, form form) {
    const double *shifts = w->job->table_shifts[form];
    const int32_t *symbols = w->symbols;
    if (w->job->is_shifted[form])
        for (ptrdiff_t t = 0, n = w->n_rows; t < n; t++) w->shifts[t] = shifts[symbols[t]];
    else if (w->has_shifts)
        fill(w->shifts, w->job->capacity, 0);
    w->has_shifts = w->job->is_shifted[form];
}

static void emit_symbols(worker *w, form form, const int64_t *labels) {
    const job *job = w->job;
    if (job->tables[form]) {
        w->emitted = (emitted){job->tables[form], w->symbols};
        memset(w->symbols + w->n_rows, 0, W * sizeof(int32_t));
        if (form != LOGS) look_up_shifts(w, form);
        return;
    }
    for (ptrdiff_t t = 0; t < w->n_rows; t += TILE)
        symbol_rows(job, form, w->symbols + t, labels ? labels + t : NULL,
                    smaller(TILE, w->n_rows - t), w->emissions + t * row_size(job, form),
                    w->shifts + t);
}
