/* Cuts the work into blocks: short sequences are packed together, and long ones are divided. */

CM_INLINE segment whole_sequence(const job *job, form form, ptrdiff_t sequence,
                                 ptrdiff_t first_row) {
    const int64_t *bounds = job->problem.bounds + sequence;
    return (segment){sequence,
                     bounds[0] - first_row,
                     bounds[1] - bounds[0],
                     {job->entries[form][FORWARD], job->entries[form][BACKWARD]},
                     TALLY_ONE,
                     0,
                     0};
}

/* Handles the block in hand, and marks as failed the segments that need another try. */
typedef int pack_task(job *job, form form, segment *parts, ptrdiff_t n_parts);

/* Handles one sequence of any length, or returns RETRY. */
typedef int sequence_task(job *job, form form, ptrdiff_t sequence);

enum { RETRY = -1, RESTART = -2, WRONG_GUESS = -3 };

static int retry_sequence(job *job, sequence_task *task, ptrdiff_t sequence) {
    if (job->first_form == LOGS) {
        /* Pruning lost every path, which does not make the sequence impossible. */
        double beam = job->problem.beam;
        ptrdiff_t top_k = job->problem.top_k;
        job->problem.beam = INFINITY, job->problem.top_k = 0;
        int status = task(job, LOGS, sequence);
        job->problem.beam = beam, job->problem.top_k = top_k;
        return status;
    }
    prepare_wide(job);
    return task(job, WIDE, sequence);
}

/* Entries that leave a pack's lattices in the first-level cache. */
#define SMALL_PACK 768

static int for_each_sequence(job *job, pack_task *on_pack, sequence_task *on_sequence) {
    const int64_t *bounds = job->problem.bounds;
    ptrdiff_t n = job->problem.n_sequences;
    form form = job->first_form;
    for (ptrdiff_t s = 0; s < n;) {
        ptrdiff_t first_row = bounds[s], n_parts = 0;
        if (bounds[s + 1] > first_row &&
            (form == WIDE || bounds[s + 1] - first_row > job->capacity)) {
            int status = on_sequence(job, form, s);
            TRY(status == RETRY ? retry_sequence(job, on_sequence, s) : status);
            s++;
            continue;
        }
        for (ptrdiff_t room = form == WIDE ? 0 : job->capacity;
             s < n && bounds[s + 1] - first_row <= room; s++) {
            if (n_parts % (2 * STREAMS) == 0 && (bounds[s] - first_row) * job->padded > SMALL_PACK)
                break;
            if (bounds[s + 1] == bounds[s])
                job->results.log_prob[s] = 0;
            else
                job->segments[n_parts++] = whole_sequence(job, form, s, first_row);
        }
        if (!n_parts) continue;
        TRY(emit_block(job->workers, form, first_row, bounds[s] - first_row));
        TRY(on_pack(job, form, job->segments, n_parts));
        for (ptrdiff_t i = 0; i < n_parts; i++)
            if (job->segments[i].failed)
                TRY(retry_sequence(job, on_sequence, job->segments[i].sequence));
    }
    return CM_OK;
}

/* A sequence in blocks of nearly equal length. Neighbours share a row, so that every transition
 * lies within a block. */
typedef struct {
    ptrdiff_t sequence, first_row, steps, n_blocks;
} division;

/* Into one block, or an even number of them, of at most `capacity` rows. */
static division divide(const job *job, ptrdiff_t sequence, ptrdiff_t capacity) {
    const int64_t *bounds = job->problem.bounds + sequence;
    ptrdiff_t steps = bounds[1] - bounds[0] - 1, pair = 2 * (capacity - 1);
    return (division){sequence, bounds[0], steps,
                      steps < capacity ? 1 : (steps + pair - 1) / pair * 2};
}

CM_INLINE ptrdiff_t seam_row(const division *d, ptrdiff_t seam) {
    return d->first_row + d->steps / d->n_blocks * seam + smaller(seam, d->steps % d->n_blocks);
}

/* The block in hand, as one segment of the sequence. */
static segment block_in_hand(const worker *w, form form, const division *d) {
    segment part = whole_sequence(w->job, form, d->sequence, d->first_row);
    part.count = w->n_rows;
    return part;
}

/* Makes the index-th block from the direction's own end the block in hand. */
static int emit_divided(worker *w, form form, const division *d, int direction, ptrdiff_t index,
                        segment *part) {
    ptrdiff_t block = direction == FORWARD ? index : d->n_blocks - 1 - index;
    int status =
        emit_block(w, form, seam_row(d, block), seam_row(d, block + 1) - seam_row(d, block) + 1);
    *part = block_in_hand(w, form, d);
    return status;
}

/* One end of a long sequence. Each half is swept towards the middle by its own worker, so two
 * threads share the sequence without repeating any work. */
typedef struct half {
    worker *worker;
    form form;
    int direction, status, has_guesses;
    division division;
    int (*task)(struct half *);
    const double *middle[2]; /* the lattice row reached: its lower bound and its upper bound */
    tally scale[2];
    tally last_sweep; /* the segment scale of the block last swept */
    const struct half *other;
} half;

static void split_in_halves(job *job, form form, division d, half halves[2]) {
    for (int i = 0; i < 2; i++) {
        const double *entry = job->entries[form][i];
        halves[i] = (half){.worker = &job->workers[i],
                           .form = form,
                           .direction = i,
                           .division = d,
                           .middle = {entry, entry},
                           .scale = {TALLY_ONE, TALLY_ONE},
                           .other = &halves[!i]};
    }
}

static void run_half(void *argument) {
    half *h = argument;
    h->status = h->task(h);
}

/* Starting a thread costs about as much as this many operations. */
#define THREAD_COST 4e6

CM_INLINE int has_second_thread(const job *job, const division *d) {
    return job->problem.host.run_both && (double)d->steps * job->row_cost > 2 * THREAD_COST;
}

static int run_halves(half halves[2], int (*task)(half *)) {
    const job *job = halves->worker->job;
    const cm_host *host = &job->problem.host;
    halves[0].task = halves[1].task = task;
    if (has_second_thread(job, &halves->division)) {
        host->run_both(host->context, run_half, &halves[0], &halves[1]);
    } else {
        run_half(&halves[0]);
        if (halves[0].status <= CM_OK) run_half(&halves[1]);
    }
    /* An error outranks everything, and a wrong guess may be why the other half failed. */
    int first = halves[0].status, second = halves[1].status;
    return first > 0 ? first : second > 0 ? second : first < second ? first : second;
}

/* Sweeps the block in hand on from one of the half's bounds, and keeps the exit row in `out`. */
static double extend_half(half *h, int bound, double floor, segment *part, double *out) {
    worker *w = h->worker;
    part->entry[h->direction] = h->middle[bound];
    double lowest = sweep_block(w, h->form, h->direction, floor, part, 1);
    h->last_sweep = part->scale;
    tally_combine(&h->scale[bound], exit_scale(w, h->direction, part));
    copy_row(w->job, h->form, exit_row(w, h->form, h->direction, part), out);
    h->middle[bound] = out;
    return lowest;
}

static int join_halves(const half halves[2], int bound, double *log_prob) {
    worker *w = halves->worker;
    const division *d = &halves->division;
    tally scale = halves[0].scale[bound];
    tally_combine(&scale, halves[1].scale[bound]);
    ptrdiff_t seam = seam_row(d, d->n_blocks / 2);
    if (w->first_row + w->n_rows - 1 != seam) TRY(emit_block(w, halves->form, seam, 1));
    *log_prob = log_join(w, halves->form, w->n_rows - 1, halves[0].middle[bound],
                         halves[1].middle[bound], scale);
    return CM_OK;
}
