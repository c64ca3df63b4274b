/* Posteriors and the E-step. */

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

static int smooth_pack(job *job, form form, segment *parts, ptrdiff_t n_parts) {
    worker *w = job->workers;
    const double floors[2] = {smoothing_floor(FORWARD), smoothing_floor(BACKWARD)};
    int both_ways = form == SCALED && job->goes_both_ways;
    if (!both_ways) sweep_block(w, form, FORWARD, floors[FORWARD], parts, n_parts);
    for (segment *part = parts; part < parts + n_parts; part++) {
        if (both_ways) sweep_both_ways(w, floors, part, (segment[]){*part});
        job->results.log_prob[part->sequence] = segment_log_prob(w, form, FORWARD, part);
        part->failed = job->results.log_prob[part->sequence] == -INFINITY;
    }
    if (n_parts == 1 && parts->failed) return CM_OK;
    if (!both_ways) sweep_block(w, form, BACKWARD, floors[BACKWARD], parts, n_parts);
    combine_block(w, form, parts, n_parts);
    return collect_posteriors(w, parts, n_parts, w->n_rows);
}

/* Carries the other half's recursion on from the middle to this half's own end. This also
 * confirms each checkpoint and finds the half's true scale. */
static int smooth_half(half *h) {
    worker *w = h->worker;
    int inward = h->direction, outward = !h->direction;
    const double *carried = h->other->middle[0];
    tally scale = TALLY_ONE;
    for (ptrdiff_t i = h->division.n_blocks / 2 - 1; i >= 0; i--) {
        /* The first pass ended on the block at the middle, and left it in hand and swept. */
        int is_in_hand = i + 1 == h->division.n_blocks / 2;
        segment part = block_in_hand(w, h->form, &h->division);
        if (!is_in_hand) TRY(emit_divided(w, h->form, &h->division, inward, i, &part));
        part.entry[inward] = checkpoint(h, i), part.entry[outward] = carried;
        sweep_block(w, h->form, outward, smoothing_floor(outward), &part, 1);
        copy_row(w->job, h->form, exit_row(w, h->form, outward, &part), w->carry[0]);
        carried = w->carry[0];
        if (is_in_hand)
            part.scale = h->last_sweep;
        else
            sweep_block(w, h->form, inward, smoothing_floor(inward), &part, 1);
        if (!confirms_checkpoint(h, i + 1, &part)) return WRONG_GUESS;
        tally_combine(&scale, exit_scale(w, inward, &part));
        combine_block(w, h->form, &part, 1);
        if (part.failed) return RETRY;
        /* A shared row belongs to the block that it begins. */
        int is_last = inward == BACKWARD && i == 0;
        TRY(collect_posteriors(w, &part, 1, part.count - !is_last));
    }
    h->scale[0] = scale;
    return CM_OK;
}

static int smooth_sequence(job *job, form form, ptrdiff_t sequence) {
    division d = divide(job, sequence, job->capacity);
    if (d.n_blocks == 1) {
        segment part;
        TRY(emit_divided(job->workers, form, &d, FORWARD, 0, &part));
        return smooth_pack(job, form, &part, 1);
    }
    if (form == SCALED && job->caution == GO_WIDE) return RETRY;
    half halves[2];
    double *log_prob = &job->results.log_prob[sequence];
    split_in_halves(job, form, d, halves);
    TRY(run_halves(halves, checkpoint_half));
    TRY(join_halves(halves, 0, log_prob));
    if (*log_prob == -INFINITY) return form == WIDE ? CM_OK : RETRY;

    int status = run_halves(halves, smooth_half);
    if (status == CM_OK) return join_halves(halves, 0, log_prob);
    if (status > 0) return status;
    job->caution = status == WRONG_GUESS ? SWEEP_CHECKPOINTS : GO_WIDE;
    /* Blocks already summed cannot be taken out again. */
    return job->problem.task == CM_EXPECT ? RESTART : smooth_sequence(job, form, sequence);
}

static void clear_sums(job *job) {
    for (int i = 0; i < job->n_workers; i++)
        fill(job->workers[i].sums.all, job->workers[i].sums.size, 0);
}

static int expect(job *job) {
    worker *w = job->workers;
    clear_sums(job);
    int status = for_each_sequence(job, smooth_pack, smooth_sequence);
    if (status == RESTART) return expect(job);
    TRY(status);
    for (ptrdiff_t i = 0; job->n_workers > 1 && i < w->sums.size; i++)
        w->sums.all[i] += job->workers[1].sums.all[i];
    if (job->results.start_counts)
        memcpy(job->results.start_counts, w->sums.start, (size_t)job->n_states * sizeof(double));
    if (job->results.transition_counts && !is_per_step(job)) export_pairs(w, 0);
    export_statistics(job);
    return CM_OK;
}
