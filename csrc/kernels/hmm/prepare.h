/* Decides how a call reads its transitions, and prepares the chain for that. */

/* Otherwise four streams share each pass over the matrix, or most of it is skipped. */
static int should_go_both_ways(const job *job) {
    const cm_problem *p = &job->problem;
    if (!(p->task == CM_SCORE || is_smoothing(p->task)) || job->first_form != SCALED ||
        p->chain.row_starts || is_per_step(job))
        return 0;
    return job->n_states >= larger(W, smaller(48, 4 * job->total_rows)) &&
           p->n_sequences < STREAMS &&
           job->longest <= smaller(job->capacity, STREAMS * SHORTEST_SPECULATION) &&
           (job->total_rows <= 8 || !may_pack_sparsely(job));
}

/* Otherwise the logarithms pay for themselves, or most of the matrix is skipped. */
static int should_try_products(const job *job) {
    const cm_problem *p = &job->problem;
    ptrdiff_t n = job->n_states, rows = job->total_rows;
    if (p->task != CM_VITERBI || n < 24 || p->chain.row_starts || is_per_step(job) || is_pruned(p))
        return 0;
    return job->longest > 1 && rows <= smaller(job->capacity, larger(smaller(n / 3, 24), n / 10)) &&
           (rows <= 5 || !may_pack_sparsely(job));
}

static void pack_matrices(job *job) {
    cm_task task = job->problem.task;
    for (int direction = 0; direction < 2; direction++) {
        /* Scoring goes backwards only over the second half of a long sequence. */
        int idle = direction == BACKWARD && task == CM_SCORE && job->n_workers == 1;
        if (idle || (task == CM_VITERBI && job->longest < 2 && direction == FORWARD))
            job->workers[0].matrix[direction].starts[job->vectors] = 0;
        else if (uses_direction(task, direction))
            pack_matrix(job, direction);
    }
}

/* The wide form is rarely needed, so it is prepared on first use. */
static void prepare_wide(job *job) {
    if (job->has_wide) return;
    job->has_wide = 1;
    if (job->goes_both_ways) pack_matrices(job);
    prepare_table(job, WIDE);
    for (int direction = 0; direction < 2; direction++) {
        for (ptrdiff_t i = 0; i < job->padded; i += W)
            wide_store(job->padded, job->entries[WIDE][direction] + i,
                       wide_from_weight(v_load(job->entries[SCALED][direction] + i)));
        if (uses_direction(job->problem.task, direction) && !is_per_step(job))
            split_values(job, &job->workers[0].matrix[direction]);
    }
}

static void prepare_chain(job *job) {
    const cm_problem *p = &job->problem;
    for (int direction = 0; direction < 2; direction++) {
        const double *weights = direction == FORWARD ? p->chain.start : p->chain.end;
        for (ptrdiff_t i = 0; i < job->padded; i++)
            job->entries[SCALED][direction][i] = i >= job->n_states ? 0 : weights ? weights[i] : 1;
    }
    job->goes_both_ways = should_go_both_ways(job);
    job->tries_products = should_try_products(job);
    if (job->goes_both_ways)
        job->workers[0].matrix[FORWARD].dense = 1;
    else if (!job->tries_products)
        pack_matrices(job);
    if (job->first_form == WIDE) prepare_wide(job);
}
