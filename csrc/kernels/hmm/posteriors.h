/* Combines a block's two lattices into state posteriors (gamma) and summed pair posteriors (xi).
 * The posteriors replace the backward lattice, as plain padded rows.
 *
 * In the scaled form, the forward lattice is a lower bound and the backward one, with its floor, an
 * upper bound. What underflow took from one or the floor added to the other is then at most
 * n_states * UPPER_FLOOR / Z of the likelihood, where Z is a row's sum of alpha * beta. */

#define SMALLEST_OVERLAP 0x1p-400

CM_INLINE double sequence_weight(const job *job, const segment *part) {
    return job->problem.weights ? job->problem.weights[part->sequence] : 1;
}

static int is_certain(const worker *w, ptrdiff_t first, ptrdiff_t count) {
    const double *overlaps = w->per_row + first, *gains = w->gains[FORWARD] + first;
    int lanes = ALL_LANES, rest = 1;
    ptrdiff_t t = 0;
    /* Underflow struck before the row was rescaled, so its gain counts against it. */
    for (; t + W <= count; t += W) {
        vec least = v_mul(v_max(v_load(gains + t), v_set(1.0)), v_set(SMALLEST_OVERLAP));
        lanes &= m_bits(v_le(least, v_load(overlaps + t)));
    }
    for (; t < count; t++) rest &= overlaps[t] >= SMALLEST_OVERLAP * (gains[t] > 1 ? gains[t] : 1);
    return rest && lanes == ALL_LANES;
}

/* Leaves weight / Z in w->per_row, or 0 for the segments that it marks as failed. */
static void find_normalisers(worker *w, segment *parts, ptrdiff_t n_parts) {
    const job *job = w->job;
    double *values = w->per_row;
    BY_WIDTH(job->vectors, sum_products, w->lattice[FORWARD], w->emitted, w->lattice[BACKWARD],
             w->n_rows, values);
    int all_certain = is_certain(w, 0, w->n_rows);
    for (segment *part = parts; !all_certain && part < parts + n_parts; part++)
        part->failed |= !is_certain(w, part->first, part->count);
    for (ptrdiff_t t = 0; t < w->n_rows; t += W)
        v_store(values + t, v_div(v_set(1.0), v_load(values + t)));
    for (segment *part = parts; part < parts + n_parts; part++) {
        w->gains[FORWARD][part->first] = 0; /* no transition leads into a first row */
        double weight = sequence_weight(job, part);
        if (part->failed)
            fill(values + part->first, part->count, 0);
        else if (weight != 1)
            for (ptrdiff_t t = part->first; t < part->first + part->count; t++) values[t] *= weight;
    }
}

/* With per-step transitions, writes the counts for the step into block row t. */
static void export_step(worker *w, ptrdiff_t t) {
    export_pairs(w, step_offset(w, t - 1));
    fill(w->sums.pairs, w->job->max_tiles * W, 0);
    fill(w->sums.wide_pairs, w->job->max_tiles * W, 0);
}

/* pairs[i, j] += sum over n steps of before[i] * after[j], wherever there is a tile. */
static void add_pairs(worker *w, const double *before, const double *after, ptrdiff_t n) {
    const job *job = w->job;
    const tiles *matrix = &w->matrix[FORWARD];
    ptrdiff_t padded = job->padded;
    if (matrix->dense) {
        add_product(job->n_states, job->vectors, n, (strided){before, 1, padded},
                    (strided){after, padded, W}, w->sums.pairs, W, job->n_states * W);
        return;
    }
    /* A few steps at a time: each pass over the tiles then reads rows that fit the cache. */
    for (ptrdiff_t t = 0; t < n; t += PANEL)
        for (ptrdiff_t v = 0; v < job->vectors; v++)
            for (ptrdiff_t tile = matrix->starts[v]; tile < matrix->starts[v + 1]; tile++)
                add_panel(1, 1, smaller(PANEL, n - t),
                          (strided){before + t * padded + matrix->sources[tile], 0, padded},
                          (strided){after + t * padded + v * W, padded, 0},
                          w->sums.pairs + tile * W, 0, 0);
}

/* Rows first to first + n - 1. `before` gets alpha one row on, to line up with `after`. */
CM_INLINE void combine_rows(ptrdiff_t vectors, int counting, worker *w, ptrdiff_t first,
                            ptrdiff_t n, double *before, double *after) {
    ptrdiff_t padded = vectors * W;
    const double *forward = w->lattice[FORWARD] + first * padded;
    const emitted emitted = w->emitted;
    const double *normalisers = w->per_row + first, *gains = w->gains[FORWARD] + first;
    double *backward = w->lattice[BACKWARD] + first * padded;
    for (ptrdiff_t t = 0; t < n; t++) {
        vec normaliser = v_set(normalisers[t]), gain = v_set(gains[t]);
        const double *emissions = emission_row(emitted, padded, first + t);
        for (ptrdiff_t i = 0, at = t * padded; i < padded; i += W, at += W) {
            vec predicted = v_load(forward + at), emission = v_load(emissions + i);
            vec future = v_mul(v_mul(v_load(backward + at), normaliser), emission);
            vec posterior = v_mul(predicted, future);
            v_store(backward + at,
                    v_select(v_lt(posterior, v_set(NEGLIGIBLE)), v_zero(), posterior));
            if (!counting) continue;
            v_store(before + padded + at, v_mul(predicted, emission));
            v_store(after + at, v_mul(future, gain));
        }
    }
}

static void combine_scaled(worker *w) {
    const job *job = w->job;
    ptrdiff_t padded = job->padded;
    if (!job->results.transition_counts) {
        BY_WIDTH(job->vectors, combine_rows, 0, w, 0, w->n_rows, NULL, NULL);
        return;
    }
    double *before = w->pair_rows, *after = before + (TILE + 1) * padded;
    fill(before, padded, 0);
    for (ptrdiff_t first = 0; first < w->n_rows; first += TILE) {
        ptrdiff_t n = smaller(TILE, w->n_rows - first);
        BY_WIDTH(job->vectors, combine_rows, 1, w, first, n, before, after);
        if (!is_per_step(job)) add_pairs(w, before, after, n);
        for (ptrdiff_t t = 0; is_per_step(job) && t < n; t++) {
            if (w->gains[FORWARD][first + t] == 0) continue;
            add_pairs(w, before + t * padded, after + t * padded, 1);
            export_step(w, first + t);
        }
        copy_row(job, SCALED, before + n * padded, before);
    }
}

CM_INLINE void add_wide_pairs(ptrdiff_t padded, const tiles *matrix, const double *before,
                              const double *after, wide normaliser, double *pairs) {
    for (ptrdiff_t v = 0; v < padded / W; v++) {
        wide future = wide_times(wide_load(padded, after + v * W), normaliser);
        for (ptrdiff_t tile = matrix->starts[v], end = matrix->starts[v + 1]; tile < end; tile++) {
            wide pair = wide_times(wide_term(padded, matrix, tile, before), future);
            /* Exponents beyond 2^53 round, which must not lead to overflow. */
            pair.exponent = v_min(pair.exponent, v_set(64));
            v_store(pairs + tile * W,
                    v_add(v_load(pairs + tile * W), wide_relative(pair, v_zero())));
        }
    }
}

/* For a block of one possible segment. */
CM_INLINE void combine_wide(ptrdiff_t vectors, worker *w, double weight) {
    ptrdiff_t padded = vectors * W, size = 2 * padded;
    const tiles matrix = w->matrix[FORWARD];
    const double *forward = w->lattice[FORWARD];
    double *backward = w->lattice[BACKWARD], *joint = w->scratch, *before = joint + size,
           *after = before + size;
    int counting = w->job->results.transition_counts != NULL, per_step = is_per_step(w->job);
    for (ptrdiff_t t = 0, n = w->n_rows; t < n; t++) {
        double *posterior = backward + t * padded;
        const double *emission = emission_row(w->emitted, size, t);
        wide_weigh(padded, backward + t * size, emission, after);
        double taken = wide_weigh(padded, forward + t * size, after, joint),
               top = wide_top(padded, joint);
        wide normaliser = {v_set(weight / wide_flatten(padded, joint, top, posterior)),
                           v_set(-taken - top)};
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(posterior + i, v_mul(v_load(posterior + i), normaliser.mantissa));
        if (!counting) continue;
        if (t) {
            if (per_step) load_step(w, WIDE, FORWARD, t - 1);
            add_wide_pairs(padded, &matrix, before, after, normaliser, w->sums.wide_pairs);
            if (per_step) export_step(w, t);
        }
        wide_weigh(padded, forward + t * size, emission, before);
    }
}

/* Marks as failed the segments for which the scaled form cannot be trusted; they add nothing. */
static void combine_block(worker *w, form form, segment *parts, ptrdiff_t n_parts) {
    if (form == WIDE) {
        BY_WIDTH(w->job->vectors, combine_wide, w, sequence_weight(w->job, parts));
        return;
    }
    unsigned mode = flush_subnormals();
    find_normalisers(w, parts, n_parts);
    combine_scaled(w);
    restore_subnormals(mode);
}
