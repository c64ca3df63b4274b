/* Emission rows for symbols, from the table of their weights. */

/* Divides a row by its largest entry, which it returns. Subnormal results become 0. */
CM_INLINE double scale_weights(ptrdiff_t padded, double *row) {
    vec tops = v_set(DBL_MIN);
    for (ptrdiff_t i = 0; i < padded; i += W) tops = v_max(tops, v_load(row + i));
    double top = v_hmax(tops);
    top = top < 0x1p1022 ? top : 0x1p1022;
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec weight = v_mul(v_load(row + i), v_set(1 / top));
        v_store(row + i, v_select(v_lt(weight, v_set(DBL_MIN)), v_zero(), weight));
    }
    return top;
}

/* The emission rows and shifts of n symbols. `labels` may be NULL. */
static void symbol_rows(const job *job, form form, const int32_t *symbols, const int64_t *labels,
                        ptrdiff_t n, double *rows, double *shifts) {
    ptrdiff_t n_states = job->n_states, padded = job->padded, size = row_size(job, form),
              width = job->problem.density.width;
    for (ptrdiff_t t = 0; t < n; t++) {
        static const double missing = 1;
        int known = symbols[t] < width;
        const double *weights = known ? job->problem.density.parameters + symbols[t] : &missing;
        ptrdiff_t stride = known ? width : 0, label = labels ? labels[t] : -1;
        double *row = rows + t * size;
        v_store(row + padded - W, v_zero());
        for (ptrdiff_t k = 0; k < n_states; k++) row[k] = weights[k * stride];
        for (ptrdiff_t k = 0; label >= 0 && k < n_states; k++) row[k] = k == label ? row[k] : 0;
    }
    if (form == LOGS) {
        take_library_logs(rows, n * padded);
    } else if (form == SCALED) {
        for (ptrdiff_t t = 0; t < n; t++) shifts[t] = scale_weights(padded, rows + t * padded);
        fill(shifts + n, W, 1);
        take_logs(shifts, n);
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
}

CM_INLINE void look_up_rows(ptrdiff_t vectors, worker *w, const double *table,
                            const double *table_shifts) {
    const int32_t *symbols = w->symbols;
    double *rows = w->emissions, *shifts = w->shifts;
    for (ptrdiff_t t = 0, n = w->n_rows; t < n; t++) {
        ptrdiff_t symbol = symbols[t];
        for (ptrdiff_t v = 0; v < vectors; v++)
            v_store(rows + (t * vectors + v) * W, v_load(table + (symbol * vectors + v) * W));
        if (table_shifts) shifts[t] = table_shifts[symbol];
    }
}

static void emit_symbols(worker *w, form form, const int64_t *labels) {
    const job *job = w->job;
    if (job->tables[form]) {
        BY_WIDTH(row_size(job, form) / W, look_up_rows, w, job->tables[form],
                 form == LOGS ? NULL : job->table_shifts[form]);
        return;
    }
    for (ptrdiff_t t = 0; t < w->n_rows; t += TILE)
        symbol_rows(job, form, w->symbols + t, labels ? labels + t : NULL,
                    smaller(TILE, w->n_rows - t), w->emissions + t * row_size(job, form),
                    w->shifts + t);
}
