/* Filtering row by row. The caller keeps the belief: each state's probability or, where that is too
 * small for a double, its logarithm. The sign tells which, so no state is ever lost. */

/* The transitions are multiplied by this, and those below its inverse are dropped, which is nothing
 * beside SMALLEST_SAFE. No product is then subnormal, so no step has to flush them. */
#define HEADROOM 0x1p960
#define SMALLEST_PLAIN 0x1p-1021
#define LARGEST_LOGARITHM (-700.0)

static void add_headroom(worker *w) {
    tiles *matrix = &w->matrix[FORWARD];
    for (ptrdiff_t at = 0; at < value_count(w->job, matrix); at += W) {
        vec weights = v_load(matrix->values + at);
        weights = v_select(v_lt(weights, v_set(1 / HEADROOM)), v_zero(), weights);
        v_store(matrix->values + at, v_mul(weights, v_set(HEADROOM)));
    }
}

static int prepare_stream(job *job) {
    prepare_wide(job);
    if (!is_per_step(job)) add_headroom(job->workers);
    return CM_OK;
}

CM_INLINE int looks_up_symbols(const job *job) { return job->problem.density.family == CM_TABLE; }

/* Sets w->emitted to the log densities of n rows, or to the probabilities of symbols. */
static int evaluate_stream(worker *w, ptrdiff_t row, ptrdiff_t n) {
    const job *job = w->job;
    if (!looks_up_symbols(job)) return emit_block(w, LOGS, row, n);
    ptrdiff_t width = job->problem.density.width;
    TRY(begin_block(w, row, n));
    for (ptrdiff_t t = 0; t < n; t++) {
        const double *weights = job->problem.density.parameters + w->symbols[t];
        double *out = w->emissions + t * job->padded;
        for (ptrdiff_t k = 0; k < job->n_states; k++)
            out[k] = w->symbols[t] < width ? weights[k * width] : 1;
    }
    return CM_OK;
}

static void predict_wide(worker *w, const double *previous, double *logs) {
    ptrdiff_t n = w->job->n_states, padded = w->job->padded;
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec x = load_first(previous + i, n - i, 0);
        vmask is_log = v_lt(x, v_zero());
        wide plain = wide_from_weight(v_max(x, v_zero())), tiny = wide_from_log(v_min(x, v_zero()));
        wide_store(padded, w->scratch + i,
                   (wide){v_select(is_log, tiny.mantissa, plain.mantissa),
                          v_select(is_log, tiny.exponent, plain.exponent)});
    }
    wide_step(padded, &w->matrix[FORWARD], w->scratch, 0, w->carry[0]);
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(logs + i, wide_log(wide_load(padded, w->carry[0] + i)));
}

/* What one step reads. The densities are as evaluate_stream leaves them, and are not padded. */
typedef struct {
    const double *densities, *matrix, *previous;
} step_input;

/* The step for any numbers. `predicted` is the scaled prediction if that can be trusted. */
CM_NOINLINE int step_in_logs(worker *w, const step_input *in, const double *predicted, double shift,
                             double *belief, double *log_prob) {
    const job *job = w->job;
    ptrdiff_t n = job->n_states, padded = job->padded;
    double *joint = w->per_state, *shares = w->carry[1];
    if (predicted || !in->previous) {
        const double *weights = predicted ? predicted : job->entries[SCALED][FORWARD];
        vec unit = v_set(predicted ? 1 / HEADROOM : 1);
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(joint + i, v_log_any(v_mul(v_load(weights + i), unit)));
    } else {
        if (is_per_step(job)) load_matrix(w, WIDE, FORWARD, in->matrix);
        predict_wide(w, in->previous, joint);
    }
    /* Taking out the largest density first keeps an outlier from rounding the prediction away. */
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec logs = looks_up_symbols(job) ? v_log_any(load_first(in->densities + i, n - i, 0))
                                         : load_first(in->densities + i, n - i, -INFINITY);
        v_store(joint + i, v_add(v_load(joint + i), v_sub(logs, v_set(shift))));
    }
    double top = max_of(joint, padded);
    if (top == -INFINITY) return CM_IMPOSSIBLE;
    for (ptrdiff_t i = 0; i < padded; i += W)
        v_store(shares + i, v_exp(v_sub(v_load(joint + i), v_set(top))));
    double total = sum_of(shares, padded), log_total = log(total);
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec logs = v_sub(v_sub(v_load(joint + i), v_set(top)), v_set(log_total));
        vec tiny = v_select(v_eq(logs, v_set(-INFINITY)), v_zero(), logs);
        vec plain = v_div(v_load(shares + i), v_set(total));
        store_first(belief + i, n - i, v_select(v_lt(logs, v_set(EXP_CUTOFF)), tiny, plain));
    }
    *log_prob += shift + top + log_total;
    return CM_OK;
}

/* The probabilities of a belief, with 0 for its logarithms. NULL if it is no belief. */
CM_INLINE const double *plain_part(ptrdiff_t padded, ptrdiff_t n, const double *belief,
                                   double *spare) {
    int valid = ALL_LANES, has_logs = 0;
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec x = load_first(belief + i, n - i, 0);
        valid &= m_bits(v_le(x, v_set(1 + 1e-9)));
        has_logs |= m_bits(v_lt(x, v_zero()));
    }
    for (ptrdiff_t i = 0; has_logs && i < padded; i += W) {
        vec x = load_first(belief + i, n - i, 0);
        valid &= m_bits(v_le(v_zero(), x)) | m_bits(v_le(x, v_set(LARGEST_LOGARITHM)));
        v_store(spare + i, v_max(x, v_zero()));
    }
    return valid != ALL_LANES ? NULL : has_logs ? spare : belief;
}

/* Takes in one row, and stays in the scaled form unless some state comes near underflow. */
CM_INLINE int step_scaled(ptrdiff_t vectors, worker *w, const step_input *in, double *belief,
                          double *log_prob) {
    const job *job = w->job;
    const ptrdiff_t n = job->n_states, padded = vectors * W;
    const int symbols = looks_up_symbols(job);
    const double ruled_out = symbols ? 0 : -INFINITY;
    /* The compiler keeps short rows in registers if it can see that nothing else points at them. */
    double short_rows[4 * 2 * W], *densities = vectors <= 2 ? short_rows : w->lattice[FORWARD];
    double *emissions = densities + padded, *predicted = emissions + padded;
    double *joint = predicted + padded;

    vec tops = v_set(-DBL_MAX);
    int valid = ALL_LANES;
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec x = load_first(in->densities + i, n - i, ruled_out);
        valid &= m_bits(v_le(x, v_set(DBL_MAX)));
        tops = v_max(tops, x);
        v_store(densities + i, x);
    }
    if (valid != ALL_LANES) return CM_BAD_ARGUMENT;
    /* Finding the largest would delay all the rest, and ordinary densities need no shift. */
    double shift = 0;
    if (!symbols && (m_bits(v_lt(v_set(32), tops)) || !m_bits(v_lt(v_set(-32), tops))))
        shift = v_hmax(tops);
    if (!in->previous) return step_in_logs(w, in, NULL, shift, belief, log_prob);
    const double *plain = plain_part(padded, n, in->previous, w->scratch);
    if (!plain) return CM_BAD_ARGUMENT;
    if (job->first_form == WIDE) return step_in_logs(w, in, NULL, shift, belief, log_prob);

    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec x = v_load(densities + i);
        v_store(emissions + i, symbols ? x : v_exp(v_sub(x, v_set(shift))));
    }
    const tiles *matrix = &w->matrix[FORWARD];
    cursor c = {.ring = SUM_PRODUCT,
                .count = 1,
                .n_states = n,
                .padded = padded,
                .values = matrix->values,
                .emission = (const double *[]){emissions},
                .row = (double *[]){predicted},
                .in = (double *)plain,
                .next = joint,
                .floor = v_zero(),
                .lowest = v_set(INFINITY)};
    if (matrix->dense)
        dense_step(&c, w->waiting ^= 1); /* streams never speculate, so this counter is free */
    else
        sparse_step(&c, matrix->starts, matrix->sources);
    if (m_bits(v_lt(c.lowest, v_set(SMALLEST_SAFE * HEADROOM))))
        return step_in_logs(w, in, NULL, shift, belief, log_prob);

    vec totals = v_load(joint);
    for (ptrdiff_t i = W; i < padded; i += W) totals = v_add(totals, v_load(joint + i));
    double total = v_sum(totals);
    int fits = total >= SMALLEST_SAFE * HEADROOM && total <= DBL_MAX ? ALL_LANES : 0;
    for (ptrdiff_t i = 0; i < padded; i += W)
        fits &= m_bits(v_le(v_set(total * SMALLEST_PLAIN), v_load(joint + i))) |
                m_bits(v_eq(v_load(densities + i), v_set(ruled_out)));
    if (fits != ALL_LANES) return step_in_logs(w, in, predicted, shift, belief, log_prob);
    for (ptrdiff_t i = 0; i < padded; i += W)
        store_first(belief + i, n - i, v_div(v_load(joint + i), v_set(total)));
    *log_prob += shift + log(total / HEADROOM);
    return CM_OK;
}

CM_NOINLINE int take_step(worker *w, const step_input *in, double *belief, double *log_prob) {
    return BY_WIDTH(w->job->vectors, step_scaled, w, in, belief, log_prob);
}

CM_NOINLINE int take_rows(job *job, const cm_data *rows, const double *matrices,
                          const double *previous, double *beliefs, double *log_prob) {
    worker *w = job->workers;
    ptrdiff_t n = job->n_states, block = smaller(job->capacity, TILE);
    job->problem.data = *rows;
    for (ptrdiff_t t = 0, row = 0; row < rows->rows; row++, t++, previous = beliefs, beliefs += n) {
        if (t == block) t = 0;
        if (!t) TRY(evaluate_stream(w, row, smaller(block, rows->rows - row)));
        step_input in = {emission_row(w->emitted, job->padded, t), NULL, previous};
        if (previous && is_per_step(job)) {
            if (!matrices) return CM_BAD_ARGUMENT;
            in.matrix = matrices + row * n * n;
            TRY(check_matrix(job, in.matrix));
            load_matrix(w, SCALED, FORWARD, in.matrix);
            add_headroom(w);
        }
        TRY(take_step(w, &in, beliefs, log_prob));
    }
    return CM_OK;
}

CM_INLINE int take_beliefs(job *job, const cm_data *rows, const double *matrices,
                           const double *previous, double *beliefs, double *log_prob) {
    if (rows->columns != job->problem.data.columns) return CM_BAD_ARGUMENT;
    if (rows->rows != 1 || job->problem.density.family != CM_GIVEN || is_per_step(job) ||
        !is_plain(rows))
        return take_rows(job, rows, matrices, previous, beliefs, log_prob);
    step_input in = {(const double *)rows->base, NULL, previous};
    return take_step(job->workers, &in, beliefs, log_prob);
}

/* One step for a caller that keeps nothing but logarithms. */
CM_NOINLINE int take_logarithms(job *job, const cm_data *row, const double *matrix,
                                const double *previous, double *log_filtered, double *filtered,
                                double *log_prob) {
    ptrdiff_t n = job->n_states;
    double *belief = job->workers->guessed;
    int valid = row->rows == 1 ? ALL_LANES : 0;
    for (ptrdiff_t i = 0; previous && i < n; i += W) {
        vec x = load_first(previous + i, n - i, 0);
        valid &= m_bits(v_le(x, v_set(1e-9)));
        v_store(belief + i, v_select(v_lt(x, v_set(EXP_CUTOFF)), x, v_exp(v_min(x, v_zero()))));
    }
    if (valid != ALL_LANES) return CM_BAD_ARGUMENT;
    TRY(take_beliefs(job, row, matrix, previous ? belief : NULL, belief, log_prob));
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load_first(belief + i, n - i, 0), plain = v_max(x, v_zero());
        store_first(log_filtered + i, n - i, v_select(v_lt(x, v_zero()), x, v_log_any(plain)));
        if (filtered) store_first(filtered + i, n - i, plain);
    }
    return CM_OK;
}

static int stream_step(void *workspace, const cm_data *rows, const double *matrices,
                       const double *previous, double *log_filtered, double *beliefs,
                       double *log_prob) {
    job *job = align_to_cache_line(workspace);
    const cm_hmm_kernels *better = better_kernels(&job->problem);
    if (better)
        return better->stream_step(workspace, rows, matrices, previous, log_filtered, beliefs,
                                   log_prob);
    if (log_filtered)
        return take_logarithms(job, rows, matrices, previous, log_filtered, beliefs, log_prob);
    return take_beliefs(job, rows, matrices, previous, beliefs, log_prob);
}
