/* The recursion's inner loop: row[t + 1] = (row[t] * emission[t]) x matrix.
 *
 * Forward, backward and Viterbi differ only in the matrix, the direction and the semiring. One
 * recursion waits on its own results, so several independent streams advance together. They share
 * each load of the matrix too. */

typedef struct {
    ptrdiff_t row, remaining;
    tally *scale;
} stream;

typedef struct sweep {
    worker *worker;
    form form;
    int direction;
    double floor;   /* added to every entry; -inf for Viterbi */
    double lowest;  /* the smallest entry computed */
    unsigned phase; /* steps since the last rescaling */
} sweep;

CM_INLINE ptrdiff_t step_of(int direction) { return direction == FORWARD ? 1 : -1; }

/* The inner loop's state, which inlining turns into registers and constants. */
typedef struct {
    semiring ring;
    int count;
    ptrdiff_t n_states, padded;
    const double *values;
    double *in, *next; /* row * emission for each stream: this step's and the next one's */
    /* By stream. Arrays here would hide the constants above from clang. */
    double **row;
    const double **emission;
    vec floor, lowest;
} cursor;

CM_INLINE void finish_panel(cursor *c, int vectors, ptrdiff_t first, const vec *total) {
    vec lowest = total[0];
    CM_UNROLL
    for (int i = 0; i < c->count * vectors; i++) {
        ptrdiff_t s = i / vectors, column = (first + i % vectors) * W;
        vec emission = v_load(c->emission[s] + column);
        v_store(c->next + s * c->padded + column, v_times(c->ring, total[i], emission));
        v_store(c->row[s] + column, total[i]);
        if (i) lowest = v_min(lowest, total[i]);
    }
    if (c->ring == SUM_PRODUCT) c->lowest = v_min(c->lowest, lowest);
}

CM_INLINE void dense_panel(cursor *c, int vectors, ptrdiff_t first) {
    ptrdiff_t n = c->n_states;
    strided in = {c->in, c->padded, 1}, matrix = {c->values + first * n * W, W, n * W};
    vec total[LARGEST_PANEL], other[LARGEST_PANEL];
    CM_UNROLL
    for (int i = 0; i < c->count * vectors; i++) total[i] = other[i] = c->floor;
    if (c->count * vectors <= PANEL / 2 && n > 2) {
        /* Too few sums to keep the arithmetic units busy, so each is split in two. */
        ptrdiff_t half = n / 2;
        multiply_panel(c->ring, c->count, vectors, half, in, matrix, total);
        multiply_panel(c->ring, c->count, vectors, n - half, offset_by(in, 0, half),
                       offset_by(matrix, half, 0), other);
        CM_UNROLL
        for (int i = 0; i < c->count * vectors; i++) total[i] = v_plus(c->ring, total[i], other[i]);
    } else {
        multiply_panel(c->ring, c->count, vectors, n, in, matrix, total);
    }
    finish_panel(c, vectors, first, total);
}

CM_INLINE void dense_step(cursor *c, int reversed) {
    const int widest = c->count == 1 ? PANEL : LARGEST_PANEL / c->count;
    ptrdiff_t vectors = c->padded / W, whole = vectors / widest * widest;
    /* Turning round at each step finds the end of a large matrix still in the cache. */
    for (ptrdiff_t v = 0; v < whole; v += widest)
        dense_panel(c, widest, reversed ? whole - widest - v : v);
    if (widest > 4 && vectors & 4) dense_panel(c, 4, whole), whole += 4;
    if (widest > 2 && (vectors & 3) == 3)
        dense_panel(c, 3, whole);
    else if (widest > 2 && vectors & 2)
        dense_panel(c, 2, whole);
    else if (vectors & 1)
        dense_panel(c, 1, whole);
}

CM_INLINE void add_tile(const cursor *c, const int32_t *sources, ptrdiff_t tile, vec *total) {
    multiply_panel(c->ring, c->count, 1, 1, (strided){c->in + sources[tile], c->padded, 0},
                   (strided){c->values + tile * W, 0, 0}, total);
}

CM_INLINE void sparse_step(cursor *c, const ptrdiff_t *starts, const int32_t *sources) {
    /* One stream would wait on its own sum, so that is split. */
    const int ways = c->count == 1 ? 4 : 1;
    for (ptrdiff_t v = 0; v < c->padded / W; v++) {
        vec total[STREAMS];
        CM_UNROLL
        for (int s = 0; s < STREAMS; s++) total[s] = c->floor;
        ptrdiff_t tile = starts[v], end = starts[v + 1];
        for (; tile + ways <= end; tile += ways) {
            CM_UNROLL
            for (int i = 0; i < ways; i++) add_tile(c, sources, tile + i, total + i);
        }
        CM_UNROLL
        for (int i = 0; i + 1 < ways; i++)
            if (tile + i < end) add_tile(c, sources, tile + i, total + i);
        if (ways > 1)
            total[0] = v_plus(c->ring, v_plus(c->ring, total[0], total[3]),
                              v_plus(c->ring, total[1], total[2]));
        finish_panel(c, 1, v, total);
    }
}

CM_INLINE vec slide(int direction, vec before, vec x) {
    return direction == FORWARD ? v_slide_up(before, x) : v_slide_down(x, before);
}

/* Each state's sources are its neighbours, so the row is slid along in registers. */
CM_INLINE void banded_step(cursor *c, int direction, const double *bands, int has_skips) {
    ptrdiff_t vectors = c->padded / W;
    vec before[STREAMS], slid_before[STREAMS];
    CM_UNROLL
    for (int s = 0; s < c->count; s++) before[s] = slid_before[s] = v_zero();
    for (ptrdiff_t done = 0; done < vectors; done++) {
        ptrdiff_t v = direction == FORWARD ? done : vectors - 1 - done;
        const double *weights = bands + v * BANDS_PITCH;
        vec floor = v_plus(c->ring, c->floor, v_load(weights + MOST_BANDS * W)),
            total[STREAMS] = {floor};
        CM_UNROLL
        for (int s = 0; s < c->count; s++) {
            vec x = v_load(c->in + s * c->padded + v * W), slid = slide(direction, before[s], x);
            total[s] = v_accumulate(c->ring, x, v_load(weights), floor);
            total[s] = v_accumulate(c->ring, slid, v_load(weights + W), total[s]);
            if (has_skips)
                total[s] = v_accumulate(c->ring, slide(direction, slid_before[s], slid),
                                        v_load(weights + 2 * W), total[s]);
            before[s] = x, slid_before[s] = slid;
        }
        finish_panel(c, 1, v, total);
    }
}

CM_INLINE void weigh_row(cursor *c, int s) {
    for (ptrdiff_t i = 0; i < c->padded; i += W)
        v_store(c->in + s * c->padded + i,
                v_times(c->ring, v_load(c->row[s] + i), v_load(c->emission[s] + i)));
}

/* Brings the largest entry to 1, not merely near it, so that recursions which have forgotten their
 * different starts hold the same numbers. Returns the factor. */
CM_INLINE double rescale_row(cursor *c, int s, tally *scale) {
    double *row = c->row[s];
    vec tops = v_set(SMALLEST_SAFE);
    for (ptrdiff_t i = 0; i < c->padded; i += W) tops = v_max(tops, v_load(row + i));
    double top = v_hmax(tops), gain = 1 / top;
    for (ptrdiff_t i = 0; i < c->padded; i += W)
        v_store(row + i, v_mul(v_load(row + i), v_set(gain)));
    weigh_row(c, s);
    tally_multiply(scale, top);
    return gain;
}

typedef enum { DENSE_TILES, SPARSE_TILES, BANDS } packing;

CM_INLINE void advance_as(semiring ring, int count, packing packing, ptrdiff_t n_states,
                          sweep *sweep, stream *streams, ptrdiff_t steps) {
    worker *w = sweep->worker;
    const tiles *matrix = &w->matrix[sweep->direction];
    ptrdiff_t padded = pad_to_lanes(n_states), step = step_of(sweep->direction);
    const double *bands = matrix->bands;
    const int has_skips = matrix->n_bands > 2;
    unsigned phase = sweep->phase;
    const emitted emitted = w->emitted;
    double *lattice = w->lattice[sweep->direction], *row[STREAMS];
    double *discard =
        ring == SUM_PRODUCT && w->skips_rows ? w->scratch + 2 * STREAMS * padded : NULL;
    const double *emission[STREAMS];
    ptrdiff_t at[STREAMS];
    cursor c = {ring,
                count,
                n_states,
                padded,
                matrix->values,
                w->scratch,
                w->scratch + STREAMS * padded,
                row,
                emission,
                v_set(sweep->floor),
                v_set(sweep->lowest)};
    CM_UNROLL
    for (int s = 0; s < count; s++) {
        at[s] = streams[s].row;
        row[s] = lattice + at[s] * padded, emission[s] = emission_row(emitted, padded, at[s]);
        weigh_row(&c, s);
    }
    for (ptrdiff_t done = 1; done <= steps; done++) {
        int keeps = !discard || phase + 1 == RESCALE_PERIOD || done == steps;
        CM_UNROLL
        for (int s = 0; s < count; s++) {
            at[s] += step;
            row[s] = keeps ? lattice + at[s] * padded : discard;
            emission[s] = emission_row(emitted, padded, at[s]);
        }
        if (packing == DENSE_TILES)
            dense_step(&c, phase & 1);
        else if (packing == SPARSE_TILES)
            sparse_step(&c, matrix->starts, matrix->sources);
        else if (ring == MAX_SUM || step > 0)
            banded_step(&c, FORWARD, bands, has_skips);
        else
            banded_step(&c, BACKWARD, bands, has_skips);
        double *spent = c.in;
        c.in = c.next, c.next = spent;
        phase = (phase + 1) % RESCALE_PERIOD;
        if (ring == MAX_SUM || phase) continue;
        CM_UNROLL
        for (int s = 0; s < count; s++)
            w->gains[sweep->direction][at[s]] = rescale_row(&c, s, streams[s].scale);
    }
    for (int s = 0; s < count; s++) streams[s].row += steps * step, streams[s].remaining -= steps;
    sweep->phase = phase;
    sweep->lowest = v_hmin(c.lowest);
}

CM_INLINE void advance_by_size(semiring ring, int count, sweep *sweep, stream *streams,
                               ptrdiff_t steps) {
    ptrdiff_t n = sweep->worker->job->n_states;
    const tiles *matrix = &sweep->worker->matrix[sweep->direction];
#define DENSE(size) advance_as(ring, count, DENSE_TILES, size, sweep, streams, steps)
#define BANDED(size) advance_as(ring, count, BANDS, size, sweep, streams, steps)
    if (matrix->n_bands)
        n <= W ? BANDED(W) : BANDED(n);
    else if (!matrix->dense)
        advance_as(ring, count, SPARSE_TILES, n, sweep, streams, steps);
    else if (n == 1 || n > 8)
        DENSE(n);
    else if (n <= 4)
        n == 2 ? DENSE(2) : n == 3 ? DENSE(3) : DENSE(4);
    else
        n == 5 ? DENSE(5) : n == 6 ? DENSE(6) : n == 7 ? DENSE(7) : DENSE(8);
}

/* Viterbi on very few states is one chain of additions, which is shortest in scalar registers. With
 * `two_bands`, a state is reached only from itself and the one before. */
CM_INLINE void advance_few_maxima(int n_states, int two_bands, worker *w, stream *one,
                                  ptrdiff_t steps) {
    const ptrdiff_t padded = pad_to_lanes(n_states);
    const emitted emitted = w->emitted;
    const double *columns = w->job->log_columns;
    double *row = w->lattice[FORWARD] + one->row * padded, best[4], scores[4];
    CM_UNROLL
    for (int i = 0; i < n_states; i++) best[i] = row[i];
    for (ptrdiff_t t = one->row, end = t + steps; t < end; t++) {
        const double *emission = emission_row(emitted, padded, t);
        CM_UNROLL
        for (int i = 0; i < n_states; i++) scores[i] = best[i] + emission[i];
        row += padded;
        CM_UNROLL
        for (int j = 0; j < padded; j++) {
            const int first = two_bands && j ? j - 1 : 0, last = two_bands ? j : n_states - 1;
            double top = j < n_states ? scores[first] + columns[j * padded + first] : -INFINITY;
            CM_UNROLL
            for (int i = first + 1; j < n_states && i <= last; i++) {
                double score = scores[i] + columns[j * padded + i];
                top = score > top ? score : top;
            }
            row[j] = top;
            if (j < n_states) best[j] = top;
        }
    }
    one->row += steps, one->remaining -= steps;
}

/* Apart, since GCC makes this loop a tenth slower when it is inlined beside the others. */
CM_NOINLINE void advance_many_maxima(sweep *sweep, stream *one, ptrdiff_t steps) {
    advance_by_size(MAX_SUM, 1, sweep, one, steps);
}

CM_NOINLINE void advance_one(sweep *sweep, stream *one, ptrdiff_t steps) {
    worker *w = sweep->worker;
    ptrdiff_t n = w->job->n_states;
    int has_columns = w->job->log_columns && !is_per_step(w->job);
    if (sweep->form != LOGS)
        advance_by_size(SUM_PRODUCT, 1, sweep, one, steps);
    else if (has_columns && n <= 4 && w->matrix[FORWARD].n_bands == 2)
        BY_ROWS(n, advance_few_maxima, 1, w, one, steps);
    else if (has_columns && n <= 3)
        BY_ROWS(n, advance_few_maxima, 0, w, one, steps);
    else
        advance_many_maxima(sweep, one, steps);
}

CM_NOINLINE void advance_together(sweep *sweep, stream streams[STREAMS], ptrdiff_t steps) {
    if (sweep->form == LOGS)
        advance_by_size(MAX_SUM, STREAMS, sweep, streams, steps);
    else
        advance_by_size(SUM_PRODUCT, STREAMS, sweep, streams, steps);
}

/* In the wide form, gains hold the exponent taken out at each step. */
CM_INLINE void advance_wide(ptrdiff_t vectors, worker *w, int direction, const stream *one) {
    ptrdiff_t padded = vectors * W, size = 2 * padded, step = step_of(direction);
    const tiles matrix = w->matrix[direction];
    const emitted emitted = w->emitted;
    double *lattice = w->lattice[direction], *gains = w->gains[direction], *weighed = w->scratch,
           taken = 0;
    for (ptrdiff_t t = one->row, left = one->remaining; left > 0; t += step, left--) {
        load_step(w, WIDE, direction, t);
        taken += gains[t + step] =
            wide_weigh(padded, lattice + t * size, emission_row(emitted, size, t), weighed);
        wide_step(padded, &matrix, weighed, left % RESCALE_PERIOD == 1,
                  lattice + (t + step) * size);
    }
    one->scale->exponent += taken;
}
