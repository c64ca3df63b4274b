/* Most models forget where they started. So one stream is cut into parts that advance together, all
 * but the first from a guess, and the beginning of each is then repaired. */

/* Relative differences that count as rounding. */
#define AGREEMENT 0x1p-45

static int rows_agree(const job *job, const double *a, const double *b, double tolerance) {
    int lanes = ALL_LANES;
    for (ptrdiff_t i = 0; i < job->padded; i += W) {
        vec x = v_load(a + i), y = v_load(b + i);
        lanes &= m_bits(v_le(v_max(x, y), v_mul(v_min(x, y), v_set(1 + tolerance))));
    }
    return lanes == ALL_LANES;
}

/* Recomputes one part, or STREAMS of equal length, from the first row until it agrees, entry by
 * entry, with the guessed rows already there. A non-negative matrix never widens such a relative
 * gap, so the rest can stand. Returns the number of rows recomputed in each. */
static ptrdiff_t repair(sweep *sweep, const stream *beginnings, int count) {
    worker *w = sweep->worker;
    const job *job = w->job;
    ptrdiff_t step = step_of(sweep->direction), padded = job->padded;
    const double *lattice = w->lattice[sweep->direction], *gains = w->gains[sweep->direction];
    stream parts[STREAMS];
    memcpy(parts, beginnings, (size_t)count * sizeof(stream));
    for (int agreed = 0; !agreed && parts->remaining;) {
        for (int s = 0; s < count; s++) {
            copy_row(job, SCALED, lattice + (parts[s].row + step * REPAIR_STRIDE) * padded,
                     w->guessed + s * padded);
            for (ptrdiff_t t = RESCALE_PERIOD; t <= REPAIR_STRIDE; t += RESCALE_PERIOD)
                tally_multiply(parts[s].scale, gains[parts[s].row + step * t]);
        }
        (count == 1 ? advance_one : advance_together)(sweep, parts, REPAIR_STRIDE);
        agreed = 1;
        for (int s = 0; s < count; s++)
            agreed &= rows_agree(job, lattice + parts[s].row * padded, w->guessed + s * padded,
                                 AGREEMENT);
    }
    return beginnings->remaining - parts->remaining;
}

/* Repairs can advance together too. They stand unless one reaches the row that the next began from.
 */
static ptrdiff_t repair_sums(sweep *sweep, const stream *beginnings) {
    const worker *w = sweep->worker;
    if (w->job->n_states <= 16 && !w->patience &&
        repair(sweep, beginnings, STREAMS) < beginnings->remaining)
        return 0;
    ptrdiff_t repaired = 0;
    for (int s = 1; s < STREAMS; s++) repaired += repair(sweep, beginnings + s, 1);
    return repaired;
}

/* Runs `whole` on by STREAMS * span rows. Where repairs cost more than was gained, speculation
 * rests for ever longer. */
static void advance_in_parts(sweep *sweep, stream *whole, ptrdiff_t span,
                             ptrdiff_t (*repair_parts)(struct sweep *, const stream *)) {
    worker *w = sweep->worker;
    ptrdiff_t padded = w->job->padded;
    double *lattice = w->lattice[sweep->direction];
    stream parts[STREAMS], beginnings[STREAMS];
    for (int s = 0; s < STREAMS; s++) {
        ptrdiff_t row = whole->row + s * span * step_of(sweep->direction);
        parts[s] = beginnings[s] = (stream){row, span, whole->scale};
        /* The latest true row is a good guess: it knows which states are out of reach. */
        copy_row(w->job, sweep->form, lattice + whole->row * padded, lattice + row * padded);
    }
    advance_together(sweep, parts, span);
    ptrdiff_t repaired = repair_parts(sweep, beginnings);
    whole->row = parts[STREAMS - 1].row;
    whole->remaining -= STREAMS * span;

    w->patience = repaired > 2 * span ? (int)smaller(2 * w->patience + 1, 64) : 0;
    w->waiting = w->patience;
}

CM_INLINE ptrdiff_t span_within(ptrdiff_t rows) {
    return rows / (STREAMS * REPAIR_STRIDE) * REPAIR_STRIDE;
}

static void speculate_sums(sweep *sweep, stream *whole) {
    ptrdiff_t lead = (RESCALE_PERIOD - sweep->phase) % RESCALE_PERIOD;
    ptrdiff_t span = span_within(whole->remaining - lead);
    if (span < SHORTEST_SPECULATION || sweep->worker->waiting-- > 0) return;
    advance_one(sweep, whole, lead);
    advance_in_parts(sweep, whole, span, repair_sums);
}
