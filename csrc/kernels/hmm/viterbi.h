/* The most probable path. The sweep keeps only maxima, and long sequences only checkpoints. */

static void scatter_columns(job *job, const tiles *matrix) {
    ptrdiff_t padded = job->padded;
    fill(job->log_columns, padded * padded, -INFINITY);
    for (ptrdiff_t j = 0; j < job->n_states; j++)
        for (ptrdiff_t tile = matrix->starts[j / W]; tile < matrix->starts[j / W + 1]; tile++)
            job->log_columns[j * padded + matrix->sources[tile]] = matrix->values[tile * W + j % W];
}

static void fill_columns(job *job, const tiles *matrix) {
    ptrdiff_t n = job->n_states, padded = job->padded;
    for (ptrdiff_t j = 0; j < padded; j += W)
        for (ptrdiff_t first = 0; first < padded; first += W) {
            vec square[W];
            CM_UNROLL
            for (int i = 0; i < W; i++)
                square[i] = first + i < n ? v_load(matrix->values + j * n + (first + i) * W)
                                          : v_set(-INFINITY);
            store_square(square, job->log_columns + j * padded + first, padded);
        }
}

static void prepare_log_weights(job *job) {
    const cm_problem *p = &job->problem;
    tiles *matrix = &job->workers[0].matrix[FORWARD];
    if (is_per_step(job) || job->longest < 2) return;
    take_library_logs(matrix->values, value_count(job, matrix));
    if (matrix->n_bands) take_library_logs(matrix->bands, job->vectors * BANDS_PITCH);
    job->largest_log_weight = fmax(max_of(matrix->values, value_count(job, matrix)), 0);
    if (job->log_transitions) {
        memcpy(job->log_transitions, p->chain.transitions, (size_t)job->max_tiles * sizeof(double));
        fill(job->log_transitions + job->max_tiles, W, 1);
        take_library_logs(job->log_transitions, job->max_tiles);
    }
    /* Searching a sparse matrix's own tiles is quicker than a long column. */
    if (!matrix->dense && job->vectors > 4) job->log_columns = NULL;
    if (job->log_columns) (matrix->dense ? fill_columns : scatter_columns)(job, matrix);
}

static void prepare_viterbi(job *job) {
    for (int direction = 0; direction < 2; direction++) {
        copy_row(job, LOGS, job->entries[SCALED][direction], job->entries[LOGS][direction]);
        take_library_logs(job->entries[LOGS][direction], job->padded);
    }
    if (!job->tries_products) prepare_log_weights(job);
}

static void sweep_maxima(worker *w, segment *parts, ptrdiff_t n_parts) {
    if (!is_pruned(&w->job->problem))
        sweep_block(w, LOGS, FORWARD, 0, parts, n_parts);
    else
        for (ptrdiff_t i = 0; i < n_parts; i++) sweep_pruned(w, &parts[i]);
}

static int viterbi_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    (void)form;
    for (; job->tries_products && n_parts; parts++, n_parts--) {
        if (decode_by_products(job->workers, parts)) continue;
        job->tries_products = 0;
        pack_matrices(job);
        prepare_log_weights(job);
        break;
    }
    sweep_maxima(job->workers, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        double best = job->results.log_prob[part->sequence] =
            trace_best(job->workers, part, part->entry[BACKWARD]);
        part->failed = best == -INFINITY && is_pruned(&job->problem);
    }
    return CM_OK;
}

CM_INLINE ptrdiff_t lookahead(const job *job) {
    return job->longest > job->capacity ? job->capacity / 32 : 0;
}

CM_INLINE double *maxima_before(const worker *w, ptrdiff_t block) {
    return w->checkpoints + block * w->job->padded;
}

/* Sweeps a block of a long sequence, and up to `extra` rows beyond it, from its checkpoint. */
static int sweep_from_checkpoint(worker *w, const division *d, ptrdiff_t block, ptrdiff_t extra,
                                 segment *part) {
    ptrdiff_t first = seam_row(d, block),
              last = smaller(seam_row(d, block + 1) + extra, d->first_row + d->steps);
    *part = whole_sequence(w->job, LOGS, d->sequence, d->first_row);
    part->count = last - first + 1;
    if (block) part->entry[FORWARD] = maxima_before(w, block);
    TRY(emit_block(w, LOGS, first, part->count));
    sweep_maxima(w, part, 1);
    return CM_OK;
}

/* Traces a block at once, from the best state a little beyond its end. That nearly always meets the
 * true path. Returns RETRY if no path is left. */
static int decode_block(worker *w, const division *d, ptrdiff_t block) {
    const job *job = w->job;
    segment part;
    TRY(sweep_from_checkpoint(w, d, block, lookahead(job), &part));
    if (block + 1 == d->n_blocks) {
        double best = job->results.log_prob[d->sequence] =
            trace_best(w, &part, part.entry[BACKWARD]);
        return best == -INFINITY ? RETRY : CM_OK;
    }
    ptrdiff_t seam = seam_row(d, block + 1) - w->first_row;
    /* The next block's states may be there already. */
    int64_t *beyond = job->results.states + w->first_row + seam;
    size_t bytes = (size_t)(part.count - seam) * sizeof(int64_t);
    memcpy(w->per_row, beyond, bytes);
    if (trace_best(w, &part, NULL) == -INFINITY) return RETRY;
    job->guesses[block] = *beyond;
    memcpy(beyond, w->per_row, bytes);
    copy_row(job, LOGS, lattice_row(w, LOGS, FORWARD, seam), maxima_before(w, block + 1));
    return CM_OK;
}

/* The first worker decodes from block 1 to the middle. The second starts there from a guess, which
 * it spends one block forgetting, and stops before the last block. */
static int decode_half(half *h) {
    worker *w = h->worker;
    const division *d = &h->division;
    ptrdiff_t middle = d->n_blocks / 2;
    if (h->direction == FORWARD) {
        for (ptrdiff_t block = 1; block < middle; block++) TRY(decode_block(w, d, block));
        return CM_OK;
    }
    segment part;
    TRY(sweep_from_checkpoint(w, d, middle, 0, &part));
    copy_row(w->job, LOGS, exit_row(w, LOGS, FORWARD, &part), maxima_before(w, middle + 1));
    for (ptrdiff_t block = middle + 1; block + 1 < d->n_blocks; block++) {
        int status = decode_block(w, d, block);
        if (status) return status == RETRY ? CM_OK : status;
        w->job->surveys[block] = shift_rows(w, 0, seam_row(d, block + 1) - w->first_row, 0);
    }
    return CM_OK;
}

static int decode_halves(job *job, const division *d) {
    ptrdiff_t middle = d->n_blocks / 2;
    TRY(decode_block(job->workers, d, 0));
    /* Scores that go on as they began will be on the right grid for most of the second half. */
    const double *early = maxima_before(job->workers, 1);
    double growth = max_of(early, job->n_states) * (double)(middle - 1);
    for (ptrdiff_t i = 0; i < job->padded; i++)
        maxima_before(&job->workers[1], middle)[i] = early[i] + growth;
    memset(job->surveys, 0, (size_t)d->n_blocks * sizeof(survey));
    half halves[2];
    split_in_halves(job, LOGS, *d, halves);
    return run_halves(halves, decode_half);
}

/* Keeps the second worker's states for a block, if its scores were the true ones less a constant.
 */
static int adopt_block(job *job, ptrdiff_t block) {
    const worker *first = job->workers, *second = first + 1;
    if (!job->surveys[block].most) return 0;
    double offset =
        offset_between(job->n_states, maxima_before(first, block), maxima_before(second, block));
    if (offset != offset || !survives_shift(first, job->surveys[block], offset)) return 0;
    for (ptrdiff_t i = 0; i < job->padded; i++)
        maxima_before(first, block + 1)[i] = maxima_before(second, block + 1)[i] + offset;
    return 1;
}

static int decode_blocks(job *job, const division *d) {
    int shared = d->n_blocks >= 8 && has_second_thread(job, d) && !is_per_step(job) &&
                 !is_pruned(&job->problem);
    if (shared) TRY(decode_halves(job, d));
    for (ptrdiff_t block = shared ? d->n_blocks / 2 : 0; block < d->n_blocks; block++)
        if (!shared || !adopt_block(job, block)) TRY(decode_block(job->workers, d, block));
    return CM_OK;
}

static int viterbi_sequence(job *job, form form, ptrdiff_t sequence) {
    (void)form;
    division d = divide(job, sequence, job->capacity - lookahead(job));
    job->results.log_prob[sequence] = -INFINITY;
    int status = decode_blocks(job, &d);
    if (status) return status == RETRY && !is_pruned(&job->problem) ? CM_OK : status;
    /* Going back from the end, a block whose trace began in the wrong state is done again. */
    for (ptrdiff_t block = d.n_blocks - 2; block >= 0; block--) {
        if (job->results.states[seam_row(&d, block + 1)] == job->guesses[block]) continue;
        segment part;
        TRY(sweep_from_checkpoint(job->workers, &d, block, 0, &part));
        trace_back(job->workers, 0, part.count - 1);
    }
    return CM_OK;
}
