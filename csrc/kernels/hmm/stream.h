/* Filtering row by row. The caller keeps the belief: each state's probability or, where that is too
 * small for a double, its logarithm. The sign tells which, so no state is ever lost. */

/* The transitions are multiplied by this, and those below its inverse are dropped, which is nothing
 * beside SMALLEST_SAFE. No product is then subnormal, so no step has to flush them. */
#define HEADROOM 0x1p960
#define SMALLEST_PLAIN 0x1p-1021
#define LARGEST_PLAIN (1 + 1e-9)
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
    if (!is_per_step(job)) add_headroom(job->workers);
    return CM_OK;
}

/* The wide form is split from the weights as they were given, and only once a step needs it. */
static void widen_stream(job *job) {
    if (is_per_step(job)) {
        load_matrix(job->workers, WIDE, FORWARD, job->problem.chain.transitions);
    } else if (!job->has_wide) {
        pack_matrices(job);
        prepare_wide(job);
        add_headroom(job->workers);
    }
}

/* As load_first and store_first, for a row that one step writes and the next reads. A load waits
 * until a masked store has reached the cache, and so does a masked load for any store. */
CM_INLINE vec load_recent(const double *values, ptrdiff_t n) {
    if (n >= W) return v_load(values);
    vec row = v_zero();
    CM_UNROLL
    for (int i = 0; i + 1 < W; i++)
        if (i < n) row = v_select(v_eq(lane_numbers(), v_set(i)), v_set(values[i]), row);
    return row;
}

CM_INLINE void store_for_next(double *out, ptrdiff_t n, vec row) {
    if (n >= W) {
        v_store(out, row);
        return;
    }
    double lanes[W];
    v_store(lanes, row);
    CM_UNROLL
    for (int i = 0; i + 1 < W; i++)
        if (i < n) out[i] = lanes[i];
}

CM_INLINE int looks_up_symbols(const job *job) { return job->problem.density.family == CM_TABLE; }

/* Sets w->emitted to the log densities of n rows, or to the probabilities of symbols. */
static int evaluate_stream(worker *w, ptrdiff_t row, ptrdiff_t n) {
    if (!looks_up_symbols(w->job)) return emit_block(w, LOGS, row, n);
    TRY(begin_block(w, row, n));
    gather_weights(w->job, w->symbols, n, w->job->padded, w->emissions);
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

/* The step for any numbers. `previous` may be w->carry[0], holding a trusted scaled prediction. */
CM_NOINLINE int step_in_logs(job *job, const double *densities, const double *previous,
                             double shift, double *belief, double *log_prob) {
    worker *w = job->workers;
    ptrdiff_t n = job->n_states, padded = job->padded;
    double *joint = w->per_state, *shares = w->carry[1];
    if (!previous || previous == w->carry[0]) {
        const double *weights = previous ? previous : job->entries[SCALED][FORWARD];
        vec unit = v_set(previous ? 1 / HEADROOM : 1);
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(joint + i, v_log_any(v_mul(v_load(weights + i), unit)));
    } else {
        widen_stream(job);
        predict_wide(w, previous, joint);
    }
    /* Taking out the largest density first keeps an outlier from rounding the prediction away. */
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec logs = looks_up_symbols(job) ? v_log_any(load_first(densities + i, n - i, 0))
                                         : load_first(densities + i, n - i, -INFINITY);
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
    *log_prob = shift + top + log_total;
    return CM_OK;
}

/* The probabilities of a belief, with 0 for its logarithms. NULL if it is no belief. */
CM_NOINLINE const double *without_logs(ptrdiff_t n, const double *belief, double *spare) {
    int valid = ALL_LANES;
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load_first(belief + i, n - i, 0);
        valid &= m_bits(v_le(x, v_set(LARGEST_PLAIN)));
        valid &= m_bits(v_le(v_zero(), x)) | m_bits(v_le(x, v_set(LARGEST_LOGARITHM)));
        v_store(spare + i, v_max(x, v_zero()));
    }
    return valid == ALL_LANES ? spare : NULL;
}

/* The same, with no copy if there are no logarithms. Positive doubles are ordered like their bits.
 */
CM_INLINE const double *plain_part(ptrdiff_t n, const double *belief, double *spare) {
    uint64_t signs = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        signs |= bits_of(belief[i]) | (bits_of(LARGEST_PLAIN) - bits_of(belief[i]));
    return signs >> 63 ? without_logs(n, belief, spare) : belief;
}

/* Takes in one row of densities, as evaluate_stream leaves them but with no need of padding. Stays
 * in the scaled form unless some state comes near underflow. */
CM_INLINE int step_scaled(ptrdiff_t vectors, ptrdiff_t n, job *job, const double *given,
                          const double *previous, double *belief, double *log_prob) {
    worker *w = job->workers;
    const ptrdiff_t padded = vectors * W;
    const int symbols = looks_up_symbols(job);
    const double ruled_out = symbols ? 0 : -INFINITY;
    /* The compiler keeps short rows in registers if it can see that nothing else points at them. */
    double short_rows[4 * 2 * W], *densities = vectors <= 2 ? short_rows : w->lattice[FORWARD];
    double *emissions = densities + padded, *predicted = emissions + padded;
    double *joint = predicted + padded;

    vec tops = v_set(-DBL_MAX);
    int valid = ALL_LANES;
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec x = load_first(given + i, n - i, ruled_out);
        valid &= m_bits(v_le(x, v_set(DBL_MAX)));
        tops = v_max(tops, x);
        v_store(densities + i, x);
    }
    if (valid != ALL_LANES) return CM_BAD_ARGUMENT;
    /* Finding the largest would delay all the rest, and ordinary densities need no shift. */
    double shift = 0;
    if (!symbols && (m_bits(v_lt(v_set(32), tops)) || !m_bits(v_lt(v_set(-32), tops))))
        shift = v_hmax(tops);
    if (!previous) return step_in_logs(job, given, previous, shift, belief, log_prob);
    const double *plain = plain_part(n, previous, w->scratch);
    if (!plain) return CM_BAD_ARGUMENT;
    if (job->first_form == WIDE) return step_in_logs(job, given, previous, shift, belief, log_prob);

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
    if (matrix->dense) /* streams never speculate, so this counter is free */
        dense_step(&c, vectors > PANEL && (w->waiting ^= 1));
    else
        sparse_step(&c, matrix->starts, matrix->sources);
    if (m_bits(v_lt(c.lowest, v_set(SMALLEST_SAFE * HEADROOM))))
        return step_in_logs(job, given, previous, shift, belief, log_prob);

    vec totals = v_load(joint);
    for (ptrdiff_t i = W; i < padded; i += W) totals = v_add(totals, v_load(joint + i));
    double total = v_sum(totals);
    int fits = total >= SMALLEST_SAFE * HEADROOM && total <= DBL_MAX ? ALL_LANES : 0;
    for (ptrdiff_t i = 0; i < padded; i += W)
        fits &= m_bits(v_le(v_set(total * SMALLEST_PLAIN), v_load(joint + i))) |
                m_bits(v_eq(v_load(densities + i), v_set(ruled_out)));
    if (fits != ALL_LANES) {
        for (ptrdiff_t i = 0; i < padded; i += W) v_store(w->carry[0] + i, v_load(predicted + i));
        return step_in_logs(job, given, w->carry[0], shift, belief, log_prob);
    }
    for (ptrdiff_t i = 0; i < padded; i += W)
        store_for_next(belief + i, n - i, v_div(v_load(joint + i), v_set(total)));
    *log_prob = shift + log(total / HEADROOM);
    return CM_OK;
}

#define DEFINE_STEP(name, vectors, n)                                                              \
    static int name(void *prepared, const double *densities, const double *previous,               \
                    double *belief, double *log_prob) {                                            \
        job *job = prepared;                                                                       \
        return step_scaled(vectors, n, job, densities, previous, belief, log_prob);                \
    }
DEFINE_STEP(step_of_2, pad_to_lanes(2) / W, 2)
DEFINE_STEP(step_of_3, pad_to_lanes(3) / W, 3)
DEFINE_STEP(step_of_4, pad_to_lanes(4) / W, 4)
DEFINE_STEP(step_of_5, pad_to_lanes(5) / W, 5)
DEFINE_STEP(step_of_vector, 1, job->n_states)
DEFINE_STEP(step_of_two_vectors, 2, job->n_states)
DEFINE_STEP(step_of_any, job->vectors, job->n_states)

/* Few states get loops of a fixed size. */
CM_INLINE cm_stream_update *step_for(const job *job) {
    static cm_stream_update *const by_states[] = {step_of_vector, step_of_2, step_of_3, step_of_4,
                                                  step_of_5};
    if (job->n_states <= 5) return by_states[job->n_states - 1];
    return job->vectors == 1   ? step_of_vector
           : job->vectors == 2 ? step_of_two_vectors
                               : step_of_any;
}

static int stream_rows(void *workspace, const cm_data *rows, const double *matrices,
                       const double *previous, double *beliefs, double *log_prob) {
    job *job = align_to_cache_line(workspace);
    const cm_hmm_kernels *better = better_kernels(&job->problem);
    if (better) return better->stream_rows(workspace, rows, matrices, previous, beliefs, log_prob);
    if (rows->columns != job->problem.data.columns) return CM_BAD_ARGUMENT;
    worker *w = job->workers;
    cm_stream_update *step = step_for(job);
    ptrdiff_t n = job->n_states, block = smaller(job->capacity, TILE);
    job->problem.data = *rows;
    for (ptrdiff_t t = 0, row = 0; row < rows->rows; row++, t++, previous = beliefs, beliefs += n) {
        if (t == block) t = 0;
        if (!t) TRY(evaluate_stream(w, row, smaller(block, rows->rows - row)));
        if (previous && is_per_step(job)) {
            if (!matrices) return CM_BAD_ARGUMENT;
            const double *matrix = job->problem.chain.transitions = matrices + row * n * n;
            TRY(check_matrix(job, matrix));
            load_matrix(w, SCALED, FORWARD, matrix);
            add_headroom(w);
        }
        double gain;
        TRY(step(job, emission_row(w->emitted, job->padded, t), previous, beliefs, &gain));
        *log_prob += gain;
    }
    return CM_OK;
}

static int step_of_logs(void *prepared, const double *densities, const double *previous,
                        double *log_filtered, double *filtered, double *log_prob) {
    job *job = prepared;
    ptrdiff_t n = job->n_states;
    double *belief = job->workers->guessed;
    int valid = ALL_LANES;
    for (ptrdiff_t i = 0; previous && i < n; i += W) {
        vec x = load_recent(previous + i, n - i);
        valid &= m_bits(v_le(x, v_set(1e-9)));
        v_store(belief + i, v_select(v_lt(x, v_set(EXP_CUTOFF)), x, v_exp(v_min(x, v_zero()))));
    }
    if (valid != ALL_LANES) return CM_BAD_ARGUMENT;
    TRY(step_for(job)(job, densities, previous ? belief : NULL, belief, log_prob));
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load_recent(belief + i, n - i), plain = v_max(x, v_zero());
        store_for_next(log_filtered + i, n - i, v_select(v_lt(x, v_zero()), x, v_log_any(plain)));
        if (filtered) store_first(filtered + i, n - i, plain);
    }
    return CM_OK;
}

static cm_stream open_stream(void *workspace) {
    job *job = align_to_cache_line(workspace);
    const cm_hmm_kernels *better = better_kernels(&job->problem);
    return better ? better->open_stream(workspace) : (cm_stream){job, step_for(job), step_of_logs};
}
