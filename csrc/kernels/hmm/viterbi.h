/* The most probable path. The sweep keeps only maxima, and long sequences only checkpoints. */

static void prepare_viterbi(job *job) {
    const cm_problem *p = &job->problem;
    tiles *matrix = &job->workers[0].matrix[FORWARD];
    ptrdiff_t n = job->n_states, padded = job->padded;
    for (int direction = 0; direction < 2; direction++) {
        copy_row(job, LOGS, job->entries[SCALED][direction], job->entries[LOGS][direction]);
        take_library_logs(job->entries[LOGS][direction], padded);
    }
    if (is_per_step(job)) return;
    take_library_logs(matrix->values, value_count(job, matrix));
    job->largest_log_weight = fmax(max_of(matrix->values, value_count(job, matrix)), 0);
    if (job->log_transitions) {
        memcpy(job->log_transitions, p->chain.transitions, (size_t)job->max_tiles * sizeof(double));
        take_library_logs(job->log_transitions, job->max_tiles);
    }
    for (ptrdiff_t j = 0; matrix->dense && j < n; j++) {
        const double *weights = matrix->values + j / W * n * W + j % W;
        for (ptrdiff_t i = 0; i < padded; i++)
            job->log_columns[j * padded + i] = i < n ? weights[i * W] : -INFINITY;
    }
}

static void sweep_maxima(worker *w, segment *parts, ptrdiff_t n_parts) {
    if (!is_pruned(&w->job->problem))
        sweep_block(w, LOGS, FORWARD, 0, parts, n_parts);
    else
        for (ptrdiff_t i = 0; i < n_parts; i++) sweep_pruned(w, &parts[i]);
}

static int viterbi_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    (void)form;
    sweep_maxima(job->workers, parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        double best = job->results.log_prob[part->sequence] =
            trace_best(job->workers, part, part->entry[BACKWARD]);
        part->failed = best == -INFINITY && is_pruned(&job->problem);
    }
    return CM_OK;
}

/* Sweeps a block of a long sequence, and up to `extra` rows beyond it, from its checkpoint. */
static int sweep_from_checkpoint(worker *w, const division *d, ptrdiff_t block, ptrdiff_t extra,
                                 segment *part) {
    ptrdiff_t first = seam_row(d, block),
              last = smaller(seam_row(d, block + 1) + extra, d->first_row + d->steps);
    *part = whole_sequence(w->job, LOGS, d->sequence, d->first_row);
    part->count = last - first + 1;
    if (block) part->entry[FORWARD] = w->checkpoints + block * w->job->padded;
    TRY(emit_block(w, LOGS, first, part->count));
    sweep_maxima(w, part, 1);
    return CM_OK;
}

/* Each block is traced at once, from the best state a little beyond its end. That nearly always
 * meets the true path. Going back from the end, a block whose guess was wrong is done again. */
static int viterbi_sequence(job *job, form form, ptrdiff_t sequence) {
    worker *w = job->workers;
    int64_t *states = job->results.states;
    double *best = &job->results.log_prob[sequence];
    ptrdiff_t lookahead = job->longest > job->capacity ? job->capacity / 32 : 0;
    division d = divide(job, sequence, job->capacity - lookahead);
    segment part;
    for (ptrdiff_t block = 0; block < d.n_blocks; block++) {
        int is_last = block + 1 == d.n_blocks;
        TRY(sweep_from_checkpoint(w, &d, block, lookahead, &part));
        *best = trace_best(w, &part, is_last ? part.entry[BACKWARD] : NULL);
        if (*best == -INFINITY) return is_pruned(&job->problem) ? RETRY : CM_OK;
        if (is_last) break;
        ptrdiff_t seam = seam_row(&d, block + 1);
        job->guesses[block] = states[seam];
        copy_row(job, form, lattice_row(w, form, FORWARD, seam - w->first_row),
                 w->checkpoints + (block + 1) * job->padded);
    }
    for (ptrdiff_t block = d.n_blocks - 2; block >= 0; block--) {
        if (states[seam_row(&d, block + 1)] == job->guesses[block]) continue;
        TRY(sweep_from_checkpoint(w, &d, block, 0, &part));
        trace_back(w, 0, part.count - 1);
    }
    return CM_OK;
}
