/* One-way sweeps that report every row: filtered distributions, log alpha and log beta.
 * Every entry must be right, so the scaled form stands only if none came near underflow. */

CM_INLINE int lattice_direction(const job *job) {
    return job->problem.task == CM_BACKWARD ? BACKWARD : FORWARD;
}

/* out[t] = sum over the states of a * emission, and of b too unless it is NULL. Writes whole
 * vectors. */
CM_INLINE void sum_products(ptrdiff_t vectors, const double *a, emitted emitted, const double *b,
                            ptrdiff_t n, double *out) {
    for (ptrdiff_t t = 0; t < n; t += W) {
        vec rows[W];
        CM_UNROLL
        for (int i = 0; i < W; i++) rows[i] = v_zero();
        for (ptrdiff_t v = 0; v < vectors; v++) {
            CM_UNROLL
            for (int i = 0; i < W; i++) {
                ptrdiff_t at = ((t + i) * vectors + v) * W;
                vec x = b ? v_mul(v_load(a + at), v_load(b + at)) : v_load(a + at);
                rows[i] =
                    v_fma(x, v_load(emission_row(emitted, vectors * W, t + i) + v * W), rows[i]);
            }
        }
        v_store(out + t, sum_each(rows));
    }
}

/* Turns the gains into the log scale of each lattice row, given that of the entry rows. */
static void accumulate_scales(worker *w, form form, const segment *parts, ptrdiff_t n_parts,
                              double entry_scale) {
    int direction = lattice_direction(w->job);
    ptrdiff_t step = step_of(direction);
    double *scales = w->gains[direction], unit = form == WIDE ? LN2 : -1;
    if (form == SCALED) take_logs(scales, w->n_rows);
    for (const segment *part = parts; part < parts + n_parts; part++) {
        ptrdiff_t t = entry_row(part, direction);
        double gathered = 0;
        scales[t] = entry_scale;
        for (ptrdiff_t left = part->count - 1; left > 0; left--, t += step) {
            gathered += w->shifts[t] + unit * scales[t + step];
            scales[t + step] = entry_scale + gathered;
        }
    }
}

CM_INLINE void normalise_rows(ptrdiff_t vectors, worker *w) {
    double *rows = w->lattice[FORWARD];
    const emitted emitted = w->emitted;
    const double *totals = w->per_row;
    sum_products(vectors, rows, emitted, NULL, w->n_rows, w->per_row);
    for (ptrdiff_t t = 0, n = w->n_rows; t < n; t++) {
        vec inverse = v_set(1 / totals[t]);
        const double *emission = emission_row(emitted, vectors * W, t);
        for (ptrdiff_t i = 0; i < vectors * W; i += W, rows += W)
            v_store(rows, v_mul(v_mul(v_load(rows), inverse), v_load(emission + i)));
    }
}

/* Writes a wide row as a distribution. Its sum was the result times 2^top. */
CM_INLINE double normalise_wide_row(ptrdiff_t padded, const double *row, double top, double *out) {
    double total = wide_flatten(padded, row, top, out);
    vec inverse = v_set(total > 0 ? 1 / total : 0);
    for (ptrdiff_t i = 0; i < padded; i += W) v_store(out + i, v_mul(v_load(out + i), inverse));
    return total;
}

CM_INLINE void normalise_wide_rows(ptrdiff_t vectors, worker *w) {
    ptrdiff_t padded = vectors * W;
    double *rows = w->lattice[FORWARD], *weighed = w->scratch;
    for (ptrdiff_t t = 0; t < w->n_rows; t++) {
        double taken = wide_weigh(padded, rows + 2 * t * padded,
                                  emission_row(w->emitted, 2 * padded, t), weighed);
        double top = wide_top(padded, weighed);
        w->per_row[t] = normalise_wide_row(padded, weighed, top, rows + t * padded);
        w->gains[FORWARD][t] += (taken + top) * LN2;
    }
}

static void export_filtered(worker *w, form form) {
    const job *job = w->job;
    double *running = job->results.running, *rows = w->lattice[FORWARD];
    if (form == SCALED)
        BY_WIDTH(job->vectors, normalise_rows, w);
    else
        BY_WIDTH(job->vectors, normalise_wide_rows, w);
    if (job->results.rows) export_rows(w, rows, w->n_rows);
    if (!running) return;
    take_logs(w->per_row, w->n_rows);
    for (ptrdiff_t t = 0; t < w->n_rows; t++)
        running[w->first_row + t] = w->gains[FORWARD][t] + w->shifts[t] + w->per_row[t];
}

static int export_log_lattice(worker *w, form form) {
    const job *job = w->job;
    int direction = lattice_direction(job);
    double *rows = w->lattice[direction];
    /* The emissions' own logarithms, since scaled emissions may have underflowed. */
    if (direction == FORWARD) TRY(emit_block(w, LOGS, w->first_row, w->n_rows));
    for (ptrdiff_t t = 0; t < w->n_rows; t++) {
        const double *row = lattice_row(w, form, direction, t);
        for (ptrdiff_t i = 0, at = t * job->padded; i < job->padded; i += W, at += W) {
            vec logs = form == WIDE ? wide_log(wide_load(job->padded, row + i))
                                    : v_log_any(v_load(row + i));
            logs = v_add(logs, v_set(w->gains[direction][t]));
            v_store(rows + at,
                    direction == FORWARD
                        ? v_add(logs, v_load(emission_row(w->emitted, job->padded, t) + i))
                        : logs);
        }
    }
    export_rows(w, rows, w->n_rows);
    return CM_OK;
}

/* Overwrites the lattice. */
static int export_lattice(worker *w, form form, const segment *parts, ptrdiff_t n_parts,
                          double entry_scale) {
    int filtering = w->job->problem.task == CM_FILTER;
    if (!filtering || w->job->results.running)
        accumulate_scales(w, form, parts, n_parts, entry_scale);
    if (!filtering) return export_log_lattice(w, form);
    export_filtered(w, form);
    return CM_OK;
}

static int lattice_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    worker *w = job->workers;
    int direction = lattice_direction(job);
    int exact = sweep_block(w, form, direction, 0, parts, n_parts) >= SMALLEST_SAFE;
    for (segment *part = parts; part < parts + n_parts; part++) {
        double log_prob = exact ? segment_log_prob(w, form, direction, part) : -INFINITY;
        job->results.log_prob[part->sequence] = log_prob;
        part->failed = log_prob == -INFINITY;
    }
    return exact ? export_lattice(w, form, parts, n_parts, 0) : CM_OK;
}

static int lattice_sequence(job *job, form form, ptrdiff_t sequence) {
    worker *w = job->workers;
    int direction = lattice_direction(job);
    double *log_prob = &job->results.log_prob[sequence];
    half all = {.worker = w,
                .form = form,
                .direction = direction,
                .division = divide(job, sequence, job->capacity),
                .middle = {job->entries[form][direction]},
                .scale = {TALLY_ONE}};
    for (ptrdiff_t i = 0; i < all.division.n_blocks; i++) {
        segment part;
        double entry_scale = tally_log(all.scale[LOWER]);
        TRY(emit_divided(w, form, &all.division, direction, i, &part));
        if (extend_half(&all, LOWER, 0, &part, w->carry[LOWER]) < SMALLEST_SAFE) return RETRY;
        *log_prob = log_join(w, form, entry_row(&part, !direction), all.middle[LOWER],
                             part.entry[!direction], all.scale[LOWER]);
        TRY(export_lattice(w, form, &part, 1, entry_scale));
    }
    return form == SCALED && *log_prob == -INFINITY ? RETRY : CM_OK;
}
