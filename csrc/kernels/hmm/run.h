/* The entry point: checks a problem, prepares it and runs its task. */

/* The tasks that need no chain treat all rows alike. */
static int evaluate_rows(job *job) {
    const cm_problem *p = &job->problem;
    worker *w = job->workers;
    ptrdiff_t n_states = job->n_states, end = p->bounds[p->n_sequences];
    if (p->task == CM_STATISTICS) clear_sums(job);
    for (ptrdiff_t row = p->bounds[0]; row < end; row += job->capacity) {
        ptrdiff_t n = smaller(job->capacity, end - row);
        if (p->task == CM_DENSITIES) {
            TRY(emit_block(w, LOGS, row, n));
            for (ptrdiff_t t = 0; w->emitted.rows != w->emissions && t < n; t++)
                copy_row(job, LOGS, emission_row(w->emitted, job->padded, t),
                         w->emissions + t * job->padded);
            export_rows(w, w->emissions, n);
            continue;
        }
        TRY(begin_block(w, row, n));
        for (ptrdiff_t t = 0; t < n; t++)
            for (ptrdiff_t k = 0; k < job->padded; k++)
                w->emissions[t * job->padded + k] =
                    k < n_states ? p->posteriors[(row + t) * n_states + k] : 0;
        TRY(add_statistics(w, w->emissions, n));
    }
    if (p->task == CM_STATISTICS) export_statistics(job);
    return CM_OK;
}

static int run_task(job *job) {
    switch (job->problem.task) {
    case CM_SCORE:
        return for_each_sequence(job, score_pack, score_sequence);
    case CM_SMOOTH:
        return for_each_sequence(job, smooth_pack, smooth_sequence);
    case CM_EXPECT:
        return expect(job);
    case CM_VITERBI:
        prepare_viterbi(job);
        return for_each_sequence(job, viterbi_pack, viterbi_sequence);
    default:
        return for_each_sequence(job, lattice_pack, lattice_sequence);
    }
}

static int run(const cm_problem *problem, void *workspace, const cm_results *results) {
    if (better_kernels(problem)) return better_kernels(problem)->run(problem, workspace, results);
    if (!workspace || !has_valid_sizes(problem)) return CM_BAD_ARGUMENT;
    size_t limit = problem->workspace_limit ? problem->workspace_limit : SIZE_MAX;
    if (limit < CACHE_LINE + sizeof(struct job)) return CM_NO_MEMORY;
    arena a = {align_to_cache_line(workspace), 0};
    job *job = plan_job(problem, &a, NULL);
    if (limit < CACHE_LINE + a.used) return CM_NO_MEMORY;
    job->results = *results;
    for (int i = 0; i < job->n_workers; i++) prepare_worker(&job->workers[i]);
    if (!has_valid_density(job)) return CM_BAD_ARGUMENT;
    if (uses_chain(problem->task))
        TRY(check_chain(job));
    else
        job->first_form = LOGS;
    prepare_density(job);
    if (!uses_chain(problem->task)) return evaluate_rows(job);
    prepare_chain(job);
    if (problem->task == CM_STREAM) return prepare_stream(job);
    TRY(run_task(job));
    return all_within(results->log_prob, problem->n_sequences, -DBL_MAX, INFINITY) ? CM_OK
                                                                                   : CM_IMPOSSIBLE;
}
