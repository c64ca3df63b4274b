/* Divides the caller's workspace. With no memory, the same code only measures it. */

#define CACHE_LINE 64

typedef struct {
    char *memory;
    size_t used;
} arena;

static void *take(arena *a, ptrdiff_t count, size_t size) {
    size_t at = a->used;
    a->used += ((size_t)count * size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return a->memory ? a->memory + at : NULL;
}

static double *take_doubles(arena *a, ptrdiff_t count) { return take(a, count, sizeof(double)); }

static void *align_to_cache_line(void *memory) {
    return (char *)memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE) % CACHE_LINE;
}

static int uses_chain(cm_task task) { return task != CM_DENSITIES && task != CM_STATISTICS; }
static int is_smoothing(cm_task task) { return task == CM_SMOOTH || task == CM_EXPECT; }
static int keeps_checkpoints(cm_task task) { return is_smoothing(task) || task == CM_VITERBI; }
static int has_sums(cm_task task) { return task == CM_EXPECT || task == CM_STATISTICS; }
static int is_gaussian(cm_family family) { return family == CM_DIAGONAL || family == CM_FULL; }

static int uses_direction(cm_task task, int direction) {
    if (!uses_chain(task)) return 0;
    if (task == CM_SCORE || is_smoothing(task)) return 1;
    return direction == (task == CM_BACKWARD ? BACKWARD : FORWARD);
}

static double row_cost(const cm_problem *p) {
    double n = (double)p->chain.n_states, width = (double)p->density.width;
    double per_component = p->density.family <= CM_TABLE  ? 4
                           : p->density.family == CM_FULL ? 24 + width * (width + 8) / 2
                                                          : 24 + 2 * width;
    double transitions = !uses_chain(p->task) ? 0
                         : p->chain.row_starts
                             ? 4.0 * (double)p->chain.row_starts[p->chain.n_states]
                             : n * n;
    return 40 + transitions + n * (double)p->density.n_mix * per_component;
}

/* Rows per block: within the second-level cache for few states, and quick enough for Ctrl-C for
 * many. At least the square root of the length, which bounds the checkpoints too. */
static ptrdiff_t block_capacity(const job *job) {
    ptrdiff_t rows = larger(16384 / job->padded, smaller(2048, (1 << 19) / job->padded));
    rows = smaller(rows, (ptrdiff_t)(4e9 / job->row_cost));
    rows = larger(rows, 32);
    if (keeps_checkpoints(job->problem.task))
        rows = larger(rows, (ptrdiff_t)sqrt((double)job->longest));
    return smaller(rows, larger(job->total_rows, 2));
}

static void measure(job *job) {
    const cm_problem *p = &job->problem;
    ptrdiff_t n = p->chain.n_states;
    job->n_states = n;
    job->padded = pad_to_lanes(n);
    job->vectors = job->padded / W;
    job->n_components = n * p->density.n_mix;
    if (uses_chain(p->task))
        job->max_tiles = p->chain.row_starts ? p->chain.row_starts[n] : n * job->vectors;
    job->total_rows = p->bounds[p->n_sequences] - p->bounds[0];
    for (ptrdiff_t s = 0; s < p->n_sequences; s++)
        job->longest = larger(job->longest, p->bounds[s + 1] - p->bounds[s]);

    job->row_cost = row_cost(p);
    job->capacity = block_capacity(job);
    int halves = p->task == CM_SCORE || keeps_checkpoints(p->task);
    job->n_workers = halves && job->longest > job->capacity ? 2 : 1;
}

static void lay_out_values(const job *job, arena *a, tiles *matrix) {
    matrix->values = take_doubles(a, (job->max_tiles + W) * W);
    if (job->problem.task == CM_VITERBI) return;
    matrix->mantissas = take_doubles(a, job->max_tiles * W);
    matrix->exponents = take_doubles(a, job->max_tiles * W);
}

static void lay_out_sums(const job *job, arena *a, sums *s) {
    const cm_density *density = &job->problem.density;
    ptrdiff_t entries = job->n_components * density->width;
    size_t begin = a->used;
    s->all = s->start = take_doubles(a, job->padded);
    s->pairs = take_doubles(a, job->max_tiles * W);
    s->wide_pairs = take_doubles(a, job->max_tiles * W);
    if (density->family == CM_TABLE) {
        s->first = take_doubles(a, (density->width + 1) * job->padded);
    } else if (density->family != CM_GIVEN) {
        s->occupancy = take_doubles(a, job->n_components);
        s->observed = take_doubles(a, entries);
        s->first = take_doubles(a, entries);
        s->second = take_doubles(a, entries * (density->family == CM_FULL ? density->width : 1));
    }
    s->size = (ptrdiff_t)((a->used - begin) / sizeof(double));
}

static void lay_out_tile(const job *job, arena *a, worker *w) {
    const cm_density *density = &job->problem.density;
    ptrdiff_t width = density->width;
    if (density->family == CM_TABLE) return;
    w->component_logs = w->logs = take_doubles(a, job->n_states * PITCH);
    if (density->family == CM_GIVEN) return;
    if (density->n_mix > 1) w->component_logs = take_doubles(a, job->n_components * PITCH);
    w->posteriors = take_doubles(a, job->padded * PITCH);
    w->x = take_doubles(a, width * PITCH);
    w->present = take_doubles(a, width * PITCH);
    w->absent = take(a, width, sizeof(uint64_t));
    if (is_gaussian(density->family)) w->shares = take_doubles(a, job->n_components * width + W);
    if (density->family != CM_FULL) return;
    ptrdiff_t pitch = pad_to_lanes(width);
    w->deviations = take_doubles(a, pitch * PITCH);
    w->weighted = take_doubles(a, pitch * PITCH);
    w->precisions = take_doubles(a, job->n_components * pitch * pitch);
    w->solver = take_doubles(a, width * larger((width + 1) * W / 2, pitch + W));
    w->solved = take_doubles(a, 2 * width * W);
    w->columns = take_doubles(a, width * pitch);
    w->missing = take(a, TILE * width, sizeof(int32_t));
    w->n_missing = take(a, TILE, sizeof(int32_t));
    w->gap_rows = take(a, TILE, sizeof(int32_t));
}

static void lay_out_worker(job *job, arena *a, worker *w) {
    cm_task task = job->problem.task;
    /* Whole vectors of rows are written past the end of a block. */
    ptrdiff_t rows = job->capacity + 2 * W, wide = row_size(job, WIDE);
    w->job = job;
    lay_out_tile(job, a, w);
    w->emissions = take_doubles(a, rows * wide);
    w->shifts = take_doubles(a, rows);
    w->symbols = take(a, rows, sizeof(int32_t));
    w->in_order = take(a, rows, sizeof(int32_t));

    if (has_sums(task)) lay_out_sums(job, a, &w->sums);
    if (!uses_chain(task)) return;

    for (int direction = 0; direction < 2; direction++) {
        if (!uses_direction(task, direction)) continue;
        w->matrix[direction] = job->workers[0].matrix[direction];
        if (w == job->workers) {
            w->matrix[direction].starts = take(a, job->vectors + 1, sizeof(ptrdiff_t));
            w->matrix[direction].sources = take(a, job->max_tiles, sizeof(int32_t));
            w->matrix[direction].bands = take_doubles(a, job->vectors * BANDS_PITCH);
        }
        if (w == job->workers || is_per_step(job)) lay_out_values(job, a, &w->matrix[direction]);
        w->lattice[direction] = take_doubles(a, rows * wide);
        w->gains[direction] = take_doubles(a, rows);
    }
    w->per_row = take_doubles(a, rows);
    w->scratch = take_doubles(a, (2 * STREAMS + 1) * job->padded);
    w->per_state = take_doubles(a, wide);
    w->guessed = take_doubles(a, STREAMS * job->padded);
    w->carry[0] = take_doubles(a, wide);
    w->carry[1] = take_doubles(a, wide);
    w->cursors = take(a, 3 * job->padded, sizeof(ptrdiff_t));
    if (task == CM_EXPECT) w->pair_rows = take_doubles(a, (2 * TILE + 1) * job->padded);
    if (task == CM_VITERBI) w->survivors = take(a, job->padded, sizeof(int32_t));
    if (job->longest > job->capacity && keeps_checkpoints(task)) {
        ptrdiff_t blocks = job->longest / (job->capacity / 2) + 3;
        w->checkpoints = take_doubles(a, blocks * wide);
        if (task == CM_VITERBI && w == job->workers) {
            job->guesses = take(a, blocks, sizeof(int64_t));
            job->surveys = take(a, blocks, sizeof(survey));
        }
    }
}

static void lay_out(job *job, arena *a) {
    const cm_problem *p = &job->problem;
    ptrdiff_t width = p->density.width, entries = job->n_components * width;
    if (p->density.family == CM_TABLE) {
        /* A table pays for itself once there are more rows than symbols. */
        if (p->task != CM_STATISTICS && p->task != CM_STREAM && !p->labels &&
            job->total_rows > width) {
            int in_logs = p->task == CM_VITERBI || p->task == CM_DENSITIES;
            for (form form = in_logs ? LOGS : SCALED; form <= (in_logs ? LOGS : WIDE); form++) {
                job->tables[form] = take_doubles(a, (width + 1) * row_size(job, form));
                job->table_shifts[form] = take_doubles(a, width + 1 + W);
            }
        }
    } else if (p->density.family != CM_GIVEN) {
        job->constants = take_doubles(a, job->n_components);
        if (!is_gaussian(p->density.family)) job->coefficients = take_doubles(a, entries + W);
        if (p->density.family == CM_POISSON) job->negated_rates = take_doubles(a, entries);
        if (!is_gaussian(p->density.family)) job->log_factorials = take_doubles(a, FACTORIALS);
    }
    if (uses_chain(p->task)) {
        for (int i = 0; i < 6; i++) job->entries[i / 2][i % 2] = take_doubles(a, 2 * job->padded);
        job->segments = take(a, smaller(p->n_sequences, job->capacity) + 1, sizeof(segment));
    }
    if (p->task == CM_VITERBI) {
        /* Columns speed up tracing back, which is worth a copy of a large matrix only on many rows.
         */
        if (!p->chain.row_starts && job->n_states <= larger(16, 4 * job->total_rows))
            job->log_columns = take_doubles(a, job->padded * job->padded);
        if (p->chain.row_starts && is_pruned(p))
            job->log_transitions = take_doubles(a, job->max_tiles + W);
    }
    for (int i = 0; i < job->n_workers; i++) lay_out_worker(job, a, &job->workers[i]);
}

/* Returns the job, which lives at the start of the arena, or in `spare` when only measuring. */
static job *plan_job(const cm_problem *problem, arena *a, job *spare) {
    job *planned = take(a, 1, sizeof(job));
    if (!planned) planned = spare;
    memset(planned, 0, sizeof(job));
    planned->problem = *problem;
    measure(planned);
    lay_out(planned, a);
    return planned;
}

/* Rows of few states leave wide vectors half empty, yet cost their whole width in cache. Unless the
 * densities are most of the work, the kernels of half the width are then faster. */
static const cm_hmm_kernels *better_kernels(const cm_problem *p) {
#ifdef CM_HALF_WIDTH
    extern const cm_hmm_kernels CM_HALF_WIDTH(cm_hmm);
    double features =
        p->density.family <= CM_TABLE ? 0 : (double)p->density.width * (double)p->density.n_mix;
    int looks_up_sums = p->density.family == CM_TABLE && p->task != CM_VITERBI;
    if (p->chain.n_states <= (looks_up_sums ? 3 * W / 2 : W / 2) && features <= 8)
        return &CM_HALF_WIDTH(cm_hmm);
#endif
    (void)p;
    return NULL;
}

static size_t workspace_size(const cm_problem *problem) {
    if (better_kernels(problem)) return better_kernels(problem)->workspace_size(problem);
    arena a = {NULL, CACHE_LINE};
    job spare;
    plan_job(problem, &a, &spare);
    return a.used;
}
