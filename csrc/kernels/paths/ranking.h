/* The n best paths, by detours. Read from the end, every path but the best follows a better one,
 * leaves it at one row, and then takes the best way back to the start. Tracing that way finds the
 * path's own detours. Once it meets the best path, the rest of both is already known. */

typedef struct {
    lattice lattice;
    queue queue;
    detour *of_best, *spare; /* the best path's detours, in order */
    ptrdiff_t n_of_best;
    const int64_t *best;
} ranking;

/* Chooses the best state at `at.row` before state j, and queues the others. Ties go to the lowest
 * state at the last row and to the highest before it, as in Viterbi. */
CM_INLINE double step_back(ranking *r, const double *scores, ptrdiff_t j, detour *at) {
    const cm_moves *m = &r->lattice.trellis->moves;
    const double *values = m->values + (r->lattice.first + at->row) * m->step_stride;
    ptrdiff_t begin = m->starts[j], end = m->starts[j + 1], chosen = begin;
    double best = -INFINITY, second = -INFINITY;
    for (ptrdiff_t e = begin; e < end; e++) {
        double score = scores[m->sources[e]] + values[e], lower = score < best ? score : best;
        chosen = (j < m->n_states ? score >= best : score > best) ? e : chosen;
        second = lower > second ? lower : second;
        best = score > best ? score : best;
    }
    at->state = m->sources[chosen];
    for (ptrdiff_t e = begin; e < end && at->loss + (best - second) < r->queue.cutoff; e++) {
        double loss = at->loss + (best - (scores[m->sources[e]] + values[e]));
        if (e != chosen && loss < r->queue.cutoff)
            push(&r->queue, (detour){loss, at->parent, at->row, m->sources[e]}, r->spare);
    }
    return best;
}

/* Fills in the states before `at.row` of path number `at.parent`. */
static int trace(ranking *r, detour at, int64_t *path) {
    while (at.row > 0 && !(at.parent && at.state == r->best[at.row])) {
        const double *scores;
        TRY(fetch_row(&r->lattice, --at.row, &scores));
        step_back(r, scores, at.state, &at);
        path[at.row] = at.state;
        TRY(spend(&r->lattice, 8 * r->lattice.trellis->moves.n_states));
    }
    if (!at.row) return CM_OK;
    memcpy(path, r->best, (size_t)at.row * sizeof(int64_t));
    const detour *d = r->of_best;
    for (; d < r->of_best + r->n_of_best && at.loss + d->loss < r->queue.cutoff; d++)
        if (d->row < at.row)
            push(&r->queue, (detour){at.loss + d->loss, at.parent, d->row, d->state}, r->spare);
    return spend(&r->lattice, 8 * (d - r->of_best));
}

static int trace_best(ranking *r, int64_t *path, double *log_prob) {
    lattice *l = &r->lattice;
    for (ptrdiff_t begin = 0; begin < l->length; begin += l->block_rows) TRY(fill_block(l, begin));
    const double *scores;
    detour at = {0, 0, l->length - 1, 0};
    TRY(fetch_row(l, at.row, &scores));
    double score = step_back(r, scores, l->trellis->moves.n_states, &at);
    if (score == -INFINITY) return CM_IMPOSSIBLE;
    *log_prob = l->offset + score;
    path[at.row] = at.state, r->best = path;
    TRY(trace(r, at, path));
    trim(&r->queue, r->of_best);
    r->n_of_best = r->queue.size;
    return CM_OK;
}

static int rank_sequence(ranking *r, const cm_paths *paths, double *log_prob, ptrdiff_t stride) {
    ptrdiff_t length = r->lattice.length, p = 1;
    int64_t *states = paths->states + r->lattice.first;
    queue *q = &r->queue;
    q->size = 0, q->wanted = paths->n_paths - 1, q->cutoff = q->wanted ? INFINITY : 0;
    *log_prob = 0;
    if (length) TRY(trace_best(r, states, log_prob));
    for (; p < paths->n_paths && q->size; p++) {
        detour next = pop_best(q);
        int64_t *path = states + p * paths->n_rows;
        if (!--q->wanted) q->cutoff = 0;
        memcpy(path + next.row, states + next.parent * paths->n_rows + next.row,
               (size_t)(length - next.row) * sizeof(int64_t));
        path[next.row] = next.state, next.parent = p;
        log_prob[p * stride] = *log_prob - next.loss;
        TRY(trace(r, next, path));
        TRY(spend(&r->lattice, length + 200));
    }
    for (; p < paths->n_paths; p++) {
        log_prob[p * stride] = -INFINITY;
        for (ptrdiff_t t = 0; t < length; t++) states[p * paths->n_rows + t] = -1;
    }
    return CM_OK;
}

static int n_best(const cm_trellis *trellis, const int64_t *bounds, ptrdiff_t n_sequences,
                  const cm_paths *paths, double *log_prob, ptrdiff_t stride) {
    ptrdiff_t n = trellis->moves.n_states, most_rows = 1, most_blocks = 1, room = paths->n_paths;
    for (ptrdiff_t s = 0; s < n_sequences; s++) {
        ptrdiff_t length = bounds[s + 1] - bounds[s], rows = rows_per_block(length, n);
        most_rows = larger(most_rows, rows), most_blocks = larger(most_blocks, length / rows + 1);
    }
    double *numbers = malloc((size_t)((most_rows + most_blocks + 1) * n + W) * sizeof(double));
    detour *detours = malloc((size_t)(4 * room) * sizeof(detour));
    int status = numbers && detours ? CM_OK : CM_NO_MEMORY;
    if (status == CM_OK) {
        ranking r = {
            .queue.items = detours, .of_best = detours + 2 * room, .spare = detours + 3 * room};
        lattice *l = &r.lattice;
        l->trellis = trellis, l->rows = numbers, l->checkpoints = numbers + most_rows * n;
        l->incoming = l->checkpoints + most_blocks * n;
        for (ptrdiff_t s = 0; status == CM_OK && s < n_sequences; s++) {
            l->first = bounds[s], l->length = bounds[s + 1] - bounds[s], l->offset = 0;
            l->block_rows = rows_per_block(l->length, n);
            status = rank_sequence(&r, paths, log_prob + s, stride);
        }
    }
    free(numbers), free(detours);
    return status;
}
