/* The Viterbi recursion over the surviving states only. */

/* The k-th largest of n values, which are reordered: Hoare's selection. */
static double kth_largest(double *values, ptrdiff_t n, ptrdiff_t k) {
    ptrdiff_t low = 0, high = n - 1, wanted = k - 1;
    while (low < high) {
        double pivot = values[low + (high - low) / 2];
        ptrdiff_t above = low;
        /* Without branches, which would be mispredicted half of the time. */
        for (ptrdiff_t i = low; i <= high; i++) {
            double value = values[i];
            values[i] = values[above], values[above] = value;
            above += value > pivot;
        }
        if (wanted < above) {
            high = above - 1;
            continue;
        }
        for (ptrdiff_t i = low = above; i <= high; i++) {
            double value = values[i];
            values[i] = values[low], values[low] = value;
            low += value == pivot;
        }
        if (wanted < low) return pivot;
    }
    return values[wanted];
}

/* Lists the states whose score is at least `threshold`. */
static ptrdiff_t list_survivors(worker *w, const double *scores, double threshold) {
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < w->job->padded; i += W) {
        int lanes = m_bits(v_le(v_set(threshold), v_load(scores + i)));
        if (!lanes) continue;
        CM_UNROLL
        for (int lane = 0; lane < W; lane++) {
            w->survivors[count] = (int32_t)(i + lane);
            count += lanes >> lane & 1;
        }
    }
    return count;
}

/* The least score that survives. States tied with the k-th best survive with it. */
static double survival_threshold(worker *w, const double *scores) {
    const job *job = w->job;
    ptrdiff_t top_k = job->problem.top_k, padded = job->padded;
    double threshold = fmax(max_of(scores, padded) - job->problem.beam, -DBL_MAX);
    if (!top_k || top_k >= job->n_states) return threshold;

    /* Each of top_k or more groups has a best score, so the least of those bounds the k-th best. */
    ptrdiff_t groups = pad_to_lanes(top_k);
    vec least = v_set(INFINITY);
    for (ptrdiff_t group = 0; group < groups; group += W) {
        vec best = v_set(-INFINITY);
        for (ptrdiff_t i = group; i < padded; i += groups) best = v_max(best, v_load(scores + i));
        least = v_min(least, best);
    }
    threshold = fmax(threshold, v_hmin(least));
    ptrdiff_t count = list_survivors(w, scores, threshold);
    if (count <= top_k) return threshold;
    for (ptrdiff_t i = 0; i < count; i++) w->per_state[i] = scores[w->survivors[i]];
    return kth_largest(w->per_state, count, top_k);
}

CM_INLINE void push_panel(int vectors, const worker *w, const double *scores, ptrdiff_t count,
                          ptrdiff_t first, double *out) {
    ptrdiff_t n = w->job->n_states;
    const double *values = w->matrix[FORWARD].values + first * n * W;
    vec best[4];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) best[v] = v_set(-INFINITY);
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t source = w->survivors[i];
        multiply_panel(MAX_SUM, 1, vectors, 1, (strided){scores + source, 0, 0},
                       (strided){values + source * W, 0, n * W}, best);
    }
    CM_UNROLL
    for (int v = 0; v < vectors; v++) v_store(out + (first + v) * W, best[v]);
}

static void push_survivors(const worker *w, const double *scores, ptrdiff_t count, double *out) {
    const job *job = w->job;
    const cm_hidden_chain *chain = &job->problem.chain;
    if (!chain->row_starts) {
        for (ptrdiff_t v = 0; v < job->vectors; v += 4)
            BY_ROWS(job->vectors - v, push_panel, w, scores, count, v, out);
        return;
    }
    fill(out, job->padded, -INFINITY);
    for (ptrdiff_t i = 0; i < count; i++) {
        ptrdiff_t source = w->survivors[i];
        for (ptrdiff_t k = chain->row_starts[source]; k < chain->row_starts[source + 1]; k++) {
            double score = scores[source] + job->log_transitions[k],
                   *best = out + chain->columns[k];
            *best = score > *best ? score : *best;
        }
    }
}

/* Pruned states get -inf in the lattice, so that tracing back passes them by. */
static void sweep_pruned(worker *w, segment *part) {
    ptrdiff_t padded = w->job->padded;
    double *scores = w->scratch;
    enter_segment(w, LOGS, FORWARD, part);
    for (ptrdiff_t t = part->first; t + 1 < part->first + part->count; t++) {
        double *row = lattice_row(w, LOGS, FORWARD, t);
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(scores + i,
                    v_add(v_load(row + i), v_load(emission_row(w->emitted, padded, t) + i)));
        double threshold = survival_threshold(w, scores);
        for (ptrdiff_t i = 0; i < padded; i += W)
            v_store(row + i, v_select(v_lt(v_load(scores + i), v_set(threshold)), v_set(-INFINITY),
                                      v_load(row + i)));
        load_step(w, LOGS, FORWARD, t);
        push_survivors(w, scores, list_survivors(w, scores, threshold), row + padded);
    }
}
