/* Adds a block's posterior-weighted observations to a worker's sums. */

CM_INLINE void count_symbols(ptrdiff_t vectors, worker *w, const double *posteriors, ptrdiff_t n) {
    const int32_t *symbols = w->symbols;
    double *counts = w->sums.first;
    for (ptrdiff_t t = 0; t < n; t++) {
        double *row = counts + symbols[t] * vectors * W;
        for (ptrdiff_t v = 0; v < vectors; v++)
            v_store(row + v * W,
                    v_add(v_load(row + v * W), v_load(posteriors + (t * vectors + v) * W)));
    }
}

CM_INLINE void add_dot_panel(int rows, const double *a, const double *b, int columns,
                             ptrdiff_t span, double *out, ptrdiff_t out_row) {
    vec total[PANEL];
    CM_UNROLL
    for (int i = 0; i < rows * columns; i++) total[i] = v_zero();
    for (ptrdiff_t t = 0; t < span; t += W) {
        CM_UNROLL
        for (int i = 0; i < rows * columns; i++)
            total[i] = v_fma(v_load(a + i / columns * PITCH + t),
                             v_load(b + i % columns * PITCH + t), total[i]);
    }
    CM_UNROLL
    for (int i = 0; i < rows * columns; i++)
        out[i / columns * out_row + i % columns] += v_sum(total[i]);
}

/* out[i * n_b + j] += line i of a . line j of b. With `lower`, entries far above the diagonal are
 * left out. */
static void add_dots(const double *a, ptrdiff_t n_a, const double *b, ptrdiff_t n_b, int lower,
                     ptrdiff_t span, double *out) {
    for (ptrdiff_t i = 0; i < n_a; i += 4) {
        ptrdiff_t end = lower ? smaller(i + 4, n_b) : n_b;
        for (ptrdiff_t j = 0; j < end; j += 2) {
            const double *left = a + i * PITCH, *right = b + j * PITCH;
            if (j + 1 < end)
                BY_ROWS(n_a - i, add_dot_panel, left, right, 2, span, out + i * n_b + j, n_b);
            else
                BY_ROWS(n_a - i, add_dot_panel, left, right, 1, span, out + i * n_b + j, n_b);
        }
    }
}

CM_INLINE const double *center_of(const job *job, ptrdiff_t c) {
    const cm_density *density = &job->problem.density;
    return (density->centers ? density->centers : density->parameters) + c * density->width;
}

CM_INLINE void add_diagonal_moments(int features, int any_absent, worker *w, ptrdiff_t c,
                                    ptrdiff_t d, const double *weights, ptrdiff_t span) {
    const double *center = center_of(w->job, c) + d, *x = w->x + d * PITCH;
    ptrdiff_t at = c * w->job->problem.density.width + d;
    vec first[4], second[4];
    CM_UNROLL
    for (int i = 0; i < features; i++) first[i] = second[i] = v_zero();
    for (ptrdiff_t t = 0; t < span; t += W) {
        CM_UNROLL
        for (int i = 0; i < features; i++) {
            vec deviation = v_sub(v_load(x + i * PITCH + t), v_set(center[i]));
            vec weight = v_load(weights + t);
            if (any_absent) weight = v_mul(weight, v_load(w->present + (d + i) * PITCH + t));
            vec weighted = v_mul(weight, deviation);
            first[i] = v_add(first[i], weighted);
            second[i] = v_fma(weighted, deviation, second[i]);
        }
    }
    CM_UNROLL
    for (int i = 0; i < features; i++) {
        w->sums.first[at + i] += v_sum(first[i]);
        w->sums.second[at + i] += v_sum(second[i]);
    }
}

/* Leaves in w->deviations each row's distance from the center, with missing features imputed. Rows
 * with nothing observed lose their weight. */
static void complete_rows(worker *w, ptrdiff_t c, double *weights, ptrdiff_t span) {
    ptrdiff_t width = w->job->problem.density.width;
    const double *mean = w->job->problem.density.parameters + c * width,
                 *center = center_of(w->job, c);
    subtract_point(w, mean, span);
    for (uint64_t rows = w->empty_rows; rows;) weights[pop_bit(&rows)] = 0;
    expect_gaps(w, c, span, weights, w->sums.second + c * width * width);
    for (ptrdiff_t d = 0; center != mean && d < width; d++)
        for (ptrdiff_t at = d * PITCH; at < d * PITCH + span; at++)
            w->deviations[at] =
                (w->present[at] ? w->x[at] : mean[d] + w->deviations[at]) - center[d];
}

static void add_full_moments(worker *w, ptrdiff_t c, double *weights, ptrdiff_t span) {
    ptrdiff_t width = w->job->problem.density.width;
    if (w->any_absent)
        complete_rows(w, c, weights, span);
    else
        subtract_point(w, center_of(w->job, c), span);
    double total = sum_of(weights, span);
    for (ptrdiff_t d = 0; d < width; d++) {
        const double *deviations = w->deviations + d * PITCH;
        double *weighted = w->weighted + d * PITCH;
        vec first = v_zero();
        for (ptrdiff_t t = 0; t < span; t += W) {
            vec product = v_mul(v_load(weights + t), v_load(deviations + t));
            v_store(weighted + t, product);
            first = v_add(first, product);
        }
        w->sums.first[c * width + d] += v_sum(first);
        w->sums.observed[c * width + d] += total;
    }
    add_dots(w->weighted, width, w->deviations, width, 1, span, w->sums.second + c * width * width);
}

/* Returns one line of weights per component, for n <= TILE rows of posteriors. */
static double *component_weights(worker *w, const double *posteriors, ptrdiff_t n) {
    const job *job = w->job;
    ptrdiff_t n_mix = job->problem.density.n_mix, span = tile_span(n);
    for (ptrdiff_t t = 0; t < n; t += W)
        for (ptrdiff_t k = 0; k < job->padded; k += W)
            copy_transposed(posteriors + t * job->padded + k, job->padded,
                            w->posteriors + k * PITCH + t, PITCH);
    for (ptrdiff_t k = 0; n < span && k < job->n_states; k++)
        fill(w->posteriors + k * PITCH + n, span - n, 0);
    if (n_mix == 1) return w->posteriors;
    gaussian_logs(w, span);
    for (ptrdiff_t c = 0; c < job->n_components; c++) {
        const double *state = w->posteriors + c / n_mix * PITCH;
        double *shares = w->component_logs + c * PITCH;
        for (ptrdiff_t t = 0; t < span; t += W)
            v_store(shares + t, v_mul(v_load(shares + t), v_load(state + t)));
    }
    return w->component_logs;
}

static void add_tile_statistics(worker *w, double *lines, ptrdiff_t span) {
    cm_family family = w->job->problem.density.family;
    ptrdiff_t width = w->job->problem.density.width, n_components = w->job->n_components;
    if (!is_gaussian(family)) add_dots(lines, n_components, w->x, width, 0, span, w->sums.first);
    if (family != CM_FULL && w->any_absent)
        add_dots(lines, n_components, w->present, width, 0, span, w->sums.observed);
    for (ptrdiff_t c = 0; c < n_components; c++) {
        double *weights = lines + c * PITCH, total = sum_of(weights, span);
        if (total == 0) continue;
        w->sums.occupancy[c] += total;
        if (family == CM_FULL) {
            add_full_moments(w, c, weights, span);
            continue;
        }
        for (ptrdiff_t d = 0; !w->any_absent && d < width; d++)
            w->sums.observed[c * width + d] += total;
        for (ptrdiff_t d = 0; family == CM_DIAGONAL && d < width; d += 4) {
            if (w->any_absent)
                BY_ROWS(width - d, add_diagonal_moments, 1, w, c, d, weights, span);
            else
                BY_ROWS(width - d, add_diagonal_moments, 0, w, c, d, weights, span);
        }
    }
}

/* For the first n rows of the block in hand. */
static int add_statistics(worker *w, const double *posteriors, ptrdiff_t n) {
    const job *job = w->job;
    if (job->problem.density.family == CM_TABLE)
        BY_WIDTH(job->vectors, count_symbols, w, posteriors, n);
    for (ptrdiff_t t = 0; job->problem.density.family > CM_TABLE && t < n; t += TILE) {
        ptrdiff_t count = smaller(TILE, n - t);
        TRY(read_observations(w, w->first_row + t, count));
        add_tile_statistics(w, component_weights(w, posteriors + t * job->padded, count),
                            tile_span(count));
    }
    return CM_OK;
}

/* The last row of the sums is for missing symbols, which count towards the occupancy alone. */
static void export_symbol_counts(const job *job) {
    ptrdiff_t width = job->problem.density.width, padded = job->padded, n = job->n_states;
    for (ptrdiff_t k = 0; k < n; k += W) {
        const double *counts = job->workers[0].sums.first + k;
        vec occupancy = v_load(counts + width * padded);
        for (ptrdiff_t symbol = 0; symbol < width; symbol += W) {
            vec square[W];
            CM_UNROLL
            for (int i = 0; i < W; i++) {
                square[i] = symbol + i < width ? v_load(counts + (symbol + i) * padded) : v_zero();
                occupancy = v_add(occupancy, square[i]);
            }
            v_transpose(square);
            CM_UNROLL
            for (int i = 0; i < W; i++)
                if (k + i < n)
                    store_first(job->results.first + (k + i) * width + symbol, width - symbol,
                                square[i]);
        }
        store_first(job->results.occupancy + k, n - k, occupancy);
    }
}

static void export_statistics(const job *job) {
    const sums *s = &job->workers[0].sums;
    const cm_results *out = &job->results;
    cm_family family = job->problem.density.family;
    ptrdiff_t width = job->problem.density.width, entries = job->n_components * width;
    if (family == CM_GIVEN) return;
    if (family == CM_TABLE) {
        export_symbol_counts(job);
        return;
    }
    memcpy(out->occupancy, s->occupancy, (size_t)job->n_components * sizeof(double));
    memcpy(out->observed, s->observed, (size_t)entries * sizeof(double));
    memcpy(out->first, s->first, (size_t)entries * sizeof(double));
    if (family == CM_DIAGONAL) memcpy(out->second, s->second, (size_t)entries * sizeof(double));
    for (ptrdiff_t at = 0; family == CM_FULL && at < entries * width; at += width * width)
        for (ptrdiff_t i = 0; i < width; i++)
            for (ptrdiff_t j = 0; j <= i; j++)
                out->second[at + i * width + j] = out->second[at + j * width + i] =
                    s->second[at + i * width + j];
}
