/* Most models forget where they started. So one stream is cut into parts that advance together, all
 * but the first from a guess, and the beginning of each is then repaired. */

#define REPAIR_STRIDE (2 * RESCALE_PERIOD)
#define SHORTEST_SPECULATION (4 * REPAIR_STRIDE)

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

/* Recomputes rows from a true one until they agree, entry by entry, with the guessed rows already
 * there. A non-negative matrix never widens such a relative gap, so the rest can stand.
 * Returns the number of rows recomputed. */
static ptrdiff_t repair(sweep *sweep, stream part) {
    worker *w = sweep->worker;
    const job *job = w->job;
    ptrdiff_t step = step_of(sweep->direction), length = part.remaining;
    double *guessed = w->per_state;
    while (part.remaining) {
        const double *end =
            w->lattice[sweep->direction] + (part.row + step * REPAIR_STRIDE) * job->padded;
        copy_row(job, SCALED, end, guessed);
        for (ptrdiff_t t = RESCALE_PERIOD; t <= REPAIR_STRIDE; t += RESCALE_PERIOD)
            tally_multiply(part.scale, w->gains[sweep->direction][part.row + step * t]);
        advance_one(sweep, &part, REPAIR_STRIDE);
        if (rows_agree(job, end, guessed, AGREEMENT)) break;
    }
    return length - part.remaining;
}

/* Runs `whole` on by STREAMS * span rows. Where repairs cost more than was gained, speculation
 * rests for ever longer. */
static void advance_in_parts(sweep *sweep, stream *whole, ptrdiff_t span,
                             ptrdiff_t (*repair_part)(struct sweep *, stream)) {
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
    ptrdiff_t repaired = 0;
    for (int s = 1; s < STREAMS; s++) repaired += repair_part(sweep, beginnings[s]);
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
    advance_in_parts(sweep, whole, span, repair);
}
