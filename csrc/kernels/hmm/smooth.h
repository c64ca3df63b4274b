/* Posteriors and the E-step. A long sequence keeps one lattice row per block, and recomputes the
 * rest. */

/* Reports the posteriors of the first n rows of the block in hand. */
static int collect_posteriors(worker *w, const segment *parts, ptrdiff_t n_parts, ptrdiff_t n) {
    const job *job = w->job;
    const double *posteriors = w->lattice[BACKWARD];
    if (job->results.rows) export_rows(w, posteriors, n);
    if (job->problem.task != CM_EXPECT) return CM_OK;
    for (const segment *part = parts; part < parts + n_parts; part++) {
        if (w->first_row + part->first != job->problem.bounds[part->sequence]) continue;
        const double *row = posteriors + part->first * job->padded;
        for (ptrdiff_t i = 0; i < job->padded; i += W)
            v_store(w->sums.start + i, v_add(v_load(w->sums.start + i), v_load(row + i)));
    }
    return add_statistics(w, posteriors, n);
}

CM_INLINE double smoothing_floor(int direction) { return direction == FORWARD ? 0 : UPPER_FLOOR; }

static int smooth_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    worker *w = job->workers;
    sweep_block(w, form, FORWARD, smoothing_floor(FORWARD), parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        job->results.log_prob[part->sequence] = segment_log_prob(w, form, FORWARD, part);
        part->failed = job->results.log_prob[part->sequence] == -INFINITY;
    }
    if (n_parts == 1 && parts->failed) return CM_OK;
    sweep_block(w, form, BACKWARD, smoothing_floor(BACKWARD), parts, n_parts);
    combine_block(w, form, parts, n_parts);
    return collect_posteriors(w, parts, n_parts, w->n_rows);
}

/* The half's lattice row after `blocks` blocks. */
CM_INLINE double *checkpoint(const half *h, ptrdiff_t blocks) {
    const job *job = h->worker->job;
    return blocks ? h->worker->checkpoints + (blocks - 1) * row_size(job, h->form)
                  : job->entries[h->form][h->direction];
}

static int checkpoint_half(half *h) {
    for (ptrdiff_t i = 0; i < h->division.n_blocks / 2; i++) {
        segment part;
        TRY(emit_divided(h->worker, h->form, &h->division, h->direction, i, &part));
        extend_half(h, 0, smoothing_floor(h->direction), &part, checkpoint(h, i + 1));
    }
    return CM_OK;
}

/* Carries the other half's recursion on from the middle to this half's own end. */
static int smooth_half(half *h) {
    worker *w = h->worker;
    int inward = h->direction, outward = !h->direction;
    const double *carried = h->other->middle[0];
    for (ptrdiff_t i = h->division.n_blocks / 2 - 1; i >= 0; i--) {
        segment part;
        TRY(emit_divided(w, h->form, &h->division, inward, i, &part));
        part.entry[inward] = checkpoint(h, i), part.entry[outward] = carried;
        sweep_block(w, h->form, FORWARD, smoothing_floor(FORWARD), &part, 1);
        sweep_block(w, h->form, BACKWARD, smoothing_floor(BACKWARD), &part, 1);
        copy_row(w->job, h->form, exit_row(w, h->form, outward, &part), w->carry[0]);
        carried = w->carry[0];
        combine_block(w, h->form, &part, 1);
        if (part.failed) return RETRY;
        /* A shared row belongs to the block that it begins. */
        int is_last = inward == BACKWARD && i == 0;
        TRY(collect_posteriors(w, &part, 1, part.count - !is_last));
    }
    return CM_OK;
}

static int smooth_sequence(job *job, form form, ptrdiff_t sequence) {
    division d = divide(job, sequence, job->capacity);
    if (d.n_blocks == 1) {
        segment part;
        TRY(emit_divided(job->workers, form, &d, FORWARD, 0, &part));
        return smooth_pack(job, form, &part, 1);
    }
    if (form == SCALED && job->long_sequences_wide) return RETRY;
    half halves[2];
    double *log_prob = &job->results.log_prob[sequence];
    split_in_halves(job, form, d, halves);
    TRY(run_halves(halves, checkpoint_half));
    TRY(join_halves(halves, 0, log_prob));
    if (*log_prob == -INFINITY) return form == WIDE ? CM_OK : RETRY;
    int status = run_halves(halves, smooth_half);
    /* Blocks already summed cannot be taken out again. */
    return status == RETRY && job->problem.task == CM_EXPECT ? RESTART : status;
}

static void clear_sums(job *job) {
    for (int i = 0; i < job->n_workers; i++)
        fill(job->workers[i].sums.all, job->workers[i].sums.size, 0);
}

static int expect(job *job) {
    worker *w = job->workers;
    clear_sums(job);
    int status = for_each_sequence(job, smooth_pack, smooth_sequence);
    if (status == RESTART) {
        job->long_sequences_wide = 1;
        return expect(job);
    }
    TRY(status);
    for (ptrdiff_t i = 0; job->n_workers > 1 && i < w->sums.size; i++)
        w->sums.all[i] += job->workers[1].sums.all[i];
    if (job->results.start_counts)
        memcpy(job->results.start_counts, w->sums.start, (size_t)job->n_states * sizeof(double));
    if (job->results.transition_counts && !is_per_step(job)) export_pairs(w, 0);
    export_statistics(job);
    return CM_OK;
}
