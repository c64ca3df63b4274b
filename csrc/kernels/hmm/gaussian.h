/* Gaussian log densities of a tile. Means are subtracted first, so large offsets cost no digits. */

CM_INLINE double log_weight(const job *job, ptrdiff_t c) {
    const double *log_weights = job->problem.density.log_weights;
    return log_weights ? log_weights[c] : 0;
}

/* Lane by lane, the product of n positive normal numbers. */
CM_INLINE wide multiply_lanes(const double *values, ptrdiff_t n) {
    wide product = {v_set(1.0), v_zero()};
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load_first(values + i, n - i, 1), both = v_mul(product.mantissa, v_mantissa(x));
        product = (wide){v_mantissa(both),
                         v_add(product.exponent, v_add(v_exponent(x), v_exponent(both)))};
    }
    return product;
}

/* The constants are each component's log normaliser and weight, at one logarithm apiece. */
static void prepare_gaussian(job *job) {
    const cm_density *density = &job->problem.density;
    ptrdiff_t width = density->width, count = job->n_components;
    double *diagonal = job->workers->x;
    for (ptrdiff_t first = 0; first < count; first += W) {
        vec mantissas[W], exponents[W];
        for (ptrdiff_t i = 0, c = first; i < W; i++, c++) {
            mantissas[i] = v_set(1.0), exponents[i] = v_zero();
            if (c >= count) continue;
            for (ptrdiff_t d = 0; density->family == CM_FULL && d < width; d++)
                diagonal[d] = density->whitening[(c * width + d) * width + d];
            wide product = multiply_lanes(
                density->family == CM_FULL ? diagonal : density->whitening + c * width, width);
            mantissas[i] = product.mantissa, exponents[i] = product.exponent;
        }
        v_transpose(mantissas);
        CM_UNROLL
        for (int i = 1; i < W; i++) mantissas[0] = v_mul(mantissas[0], mantissas[i]);
        vec logs = wide_log((wide){mantissas[0], sum_each(exponents)});
        if (density->log_weights)
            logs = v_add(logs, load_first(density->log_weights + first, count - first, 0));
        v_store(job->constants + first, v_sub(logs, v_set((double)width * HALF_LOG_TWO_PI)));
    }
}

/* Where features are missing, each has its own share of a diagonal log normaliser, times -2. */
static void prepare_shares(worker *w) {
    const cm_density *density = &w->job->problem.density;
    ptrdiff_t entries = w->job->n_components * density->width;
    for (ptrdiff_t i = 0; i < entries; i += W) {
        vec logs = v_log(load_first(density->whitening + i, entries - i, 1));
        v_store(w->shares + i, v_fma(logs, v_set(-2.0), v_set(2 * HALF_LOG_TWO_PI)));
    }
    w->is_ready_for_gaps = 1;
}

/* Features that are taken through every component while they are in the first-level cache. */
#define FEATURE_BLOCK 24

/* Adds a block of features to the sums of squares of component c, for `vectors` vectors of rows
 * from t on. The last block turns the sums into log densities. */
CM_INLINE void diagonal_panel(int vectors, int any_absent, worker *w, ptrdiff_t c, ptrdiff_t first,
                              ptrdiff_t t) {
    const job *job = w->job;
    ptrdiff_t width = job->problem.density.width, end = smaller(first + FEATURE_BLOCK, width);
    const double *means = job->problem.density.parameters + c * width;
    const double *whitening = job->problem.density.whitening + c * width;
    double *out = w->component_logs + c * PITCH + t;
    vec squares[PANEL];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) squares[v] = first ? v_load(out + v * W) : v_zero();
    for (ptrdiff_t d = first; d < end; d++) {
        vec negated_mean = v_set(-means[d]), scale = v_set(whitening[d]);
        vec normaliser = v_set(any_absent ? w->shares[c * width + d] : 0);
        CM_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec deviation = v_load(w->x + d * PITCH + t + v * W);
            if (any_absent) {
                vec present = load_once(w->present + d * PITCH + t + v * W);
                deviation = v_fma(negated_mean, present, deviation);
                squares[v] = v_fma(normaliser, present, squares[v]);
            } else {
                deviation = v_add(deviation, negated_mean);
            }
            vec z = v_mul(deviation, scale);
            squares[v] = v_fma(z, z, squares[v]);
        }
    }
    vec constant = v_set(any_absent ? log_weight(job, c) : job->constants[c]);
    CM_UNROLL
    for (int v = 0; v < vectors; v++)
        v_store(out + v * W, end < width ? squares[v] : v_fma(squares[v], v_set(-0.5), constant));
}

CM_INLINE void diagonal_logs(int any_absent, worker *w, ptrdiff_t span) {
    for (ptrdiff_t first = 0; first < w->job->problem.density.width; first += FEATURE_BLOCK)
        for (ptrdiff_t c = 0; c < w->job->n_components; c++) {
            ptrdiff_t t = 0;
            for (; t + PANEL * W <= span; t += PANEL * W)
                diagonal_panel(PANEL, any_absent, w, c, first, t);
            for (; t < span; t += 2 * W) diagonal_panel(2, any_absent, w, c, first, t);
        }
}

/* w->deviations = x - point, and 0 where x is missing. */
static void subtract_point(worker *w, const double *point, ptrdiff_t span) {
    const double *x = w->x, *present = w->any_absent ? w->present : NULL;
    double *deviations = w->deviations;
    for (ptrdiff_t d = 0; d < w->job->problem.density.width; d++) {
        vec coordinate = v_set(point[d]);
        for (ptrdiff_t at = d * PITCH; at < d * PITCH + span; at += W) {
            vec deviation = v_sub(v_load(x + at), coordinate);
            v_store(deviations + at, present ? v_mul(deviation, v_load(present + at)) : deviation);
        }
    }
}

static void full_component(worker *w, ptrdiff_t c, ptrdiff_t span) {
    const job *job = w->job;
    ptrdiff_t width = job->problem.density.width;
    double *logs = w->component_logs + c * PITCH, squares[TILE];
    const double *mean = job->problem.density.parameters + c * width;
    substitution whitening = {
        {factor_of(job, c), width, 1}, width, PITCH, w->x, mean, w->deviations};
    for (ptrdiff_t t = 0; t < span; t += W) v_store(logs + t, v_set(job->constants[c]));
    if (w->any_absent) {
        subtract_point(w, mean, span);
        for (uint64_t rows = w->empty_rows; rows;) logs[pop_bit(&rows)] = log_weight(job, c);
        marginalise_gaps(w, c, span, logs);
        whitening.x = w->deviations, whitening.point = NULL;
    }
    substitute(whitening, span, squares);
    for (ptrdiff_t t = 0; t < span; t += W) {
        vec value = v_fma(v_load(squares + t), v_set(-0.5), v_load(logs + t));
        /* NaN comes only from overflow, on data too far away to have a density. */
        v_store(logs + t, v_select(v_eq(value, value), value, v_set(-INFINITY)));
    }
}

/* Sums each state's components into w->logs, and leaves their shares in w->component_logs. */
static void mix_components(worker *w, ptrdiff_t span) {
    ptrdiff_t n_mix = w->job->problem.density.n_mix;
    for (ptrdiff_t k = 0; k < w->job->n_states; k++) {
        for (ptrdiff_t t = 0; t < span; t += W) {
            double *first = w->component_logs + k * n_mix * PITCH + t, *end = first + n_mix * PITCH;
            vec top = v_set(-DBL_MAX), total = v_zero();
            for (double *at = first; at < end; at += PITCH) top = v_max(top, v_load(at));
            for (double *at = first; at < end; at += PITCH) {
                v_store(at, v_exp(v_sub(v_load(at), top)));
                total = v_add(total, v_load(at));
            }
            v_store(w->logs + k * PITCH + t, v_add(top, v_log(total)));
            vec inverse = v_div(v_set(1.0), v_max(total, v_set(1.0)));
            for (double *at = first; at < end; at += PITCH) v_store(at, v_mul(v_load(at), inverse));
        }
    }
}

static void gaussian_logs(worker *w, ptrdiff_t span) {
    const cm_density *density = &w->job->problem.density;
    if (density->family == CM_FULL) {
        for (ptrdiff_t c = 0; c < w->job->n_components; c++) full_component(w, c, span);
    } else if (w->any_absent) {
        if (!w->is_ready_for_gaps) prepare_shares(w);
        diagonal_logs(1, w, span);
    } else {
        diagonal_logs(0, w, span);
    }
    if (density->n_mix > 1) mix_components(w, span);
}
