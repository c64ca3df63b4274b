/* Runs the recursion over the segments of a block, keeping several streams going where it can. */

/* Added to every entry, this outweighs all that underflow can take from it. A sweep with this floor
 * bounds the true values from above, and one without bounds them from below. */
#define UPPER_FLOOR 0x1p-980

static void sweep_alone(sweep *sweep, stream one) {
    worker *w = sweep->worker;
    if (sweep->form == WIDE) {
        BY_WIDTH(w->job->vectors, advance_wide, w, sweep->direction, &one);
    } else if (is_per_step(w->job)) {
        while (one.remaining) {
            load_step(w, sweep->form, sweep->direction, one.row);
            advance_one(sweep, &one, 1);
        }
    } else {
        if (sweep->form == SCALED)
            speculate_sums(sweep, &one);
        else
            speculate_maxima(sweep, &one);
        advance_one(sweep, &one, one.remaining);
    }
}

/* The block row at which a sweep in this direction enters the segment. */
CM_INLINE ptrdiff_t entry_row(const segment *part, int direction) {
    return direction == FORWARD ? part->first : part->first + part->count - 1;
}

CM_INLINE double *lattice_row(const worker *w, form form, int direction, ptrdiff_t t) {
    return w->lattice[direction] + t * row_size(w->job, form);
}

/* The lattice row at which the sweep leaves it. */
CM_INLINE double *exit_row(const worker *w, form form, int direction, const segment *part) {
    return lattice_row(w, form, direction, entry_row(part, !direction));
}

CM_INLINE stream enter_segment(worker *w, form form, int direction, segment *part) {
    ptrdiff_t row = entry_row(part, direction);
    copy_row(w->job, form, part->entry[direction], lattice_row(w, form, direction, row));
    part->scale = TALLY_ONE;
    return (stream){row, part->count - 1, &part->scale};
}

/* Fills the direction's lattice and gains, and sets each segment's scale but for the emissions'
 * shifts. Returns the smallest scaled entry computed. */
static double sweep_block(worker *w, form form, int direction, double floor, segment *parts,
                          ptrdiff_t n_parts) {
    sweep sweep = {w, form, direction, form == LOGS ? -INFINITY : floor, INFINITY, 0};
    int width = form == WIDE || is_per_step(w->job) ? 1 : STREAMS, n_active = 0;
    unsigned mode = form == SCALED ? flush_subnormals() : 0;
    stream active[STREAMS];
    if (form != LOGS && !w->skips_rows) fill(w->gains[direction], w->n_rows + W, 1);
    for (segment *part = parts; part < parts + n_parts; part++) {
        stream entered = enter_segment(w, form, direction, part);
        if (!entered.remaining) continue;
        if (width == 1)
            sweep_alone(&sweep, entered);
        else
            active[n_active++] = entered;
        if (n_active < STREAMS) continue;
        ptrdiff_t steps = active[0].remaining;
        for (int s = 1; s < STREAMS; s++) steps = smaller(steps, active[s].remaining);
        advance_together(&sweep, active, steps);
        n_active = 0;
        for (int s = 0; s < STREAMS; s++) {
            active[n_active] = active[s];
            n_active += active[s].remaining > 0;
        }
    }
    unsigned phase = sweep.phase;
    for (int s = 0; s < n_active; s++) sweep.phase = phase, sweep_alone(&sweep, active[s]);
    if (form == SCALED) restore_subnormals(mode);
    return sweep.lowest;
}

/* The scale of the segment's exit row. */
CM_INLINE tally exit_scale(const worker *w, int direction, const segment *part) {
    tally scale = part->scale;
    if (w->has_shifts)
        scale.logs += sum_of(w->shifts + part->first + (direction == BACKWARD), part->count - 1);
    return scale;
}

/* log(scale * sum of a * emission * b) at block row t; -inf also if scaled numbers cannot tell. */
CM_INLINE double log_join(worker *w, form form, ptrdiff_t t, const double *a, const double *b,
                          tally scale) {
    const job *job = w->job;
    const double *emission = emission_row(w->emitted, row_size(job, form), t);
    double total;
    if (form == WIDE) {
        scale.exponent += wide_weigh(job->padded, a, emission, w->scratch);
        scale.exponent += wide_weigh(job->padded, w->scratch, b, w->scratch);
        double top = wide_top(job->padded, w->scratch);
        total = wide_flatten(job->padded, w->scratch, top, w->scratch);
        scale.exponent += top;
    } else {
        vec lanes = v_zero();
        for (ptrdiff_t i = 0; i < job->padded; i += W)
            lanes = v_fma(v_mul(v_load(a + i), v_load(emission + i)), v_load(b + i), lanes);
        total = v_sum(lanes);
    }
    if (!(total >= SMALLEST_SAFE)) return -INFINITY;
    tally_multiply(&scale, total);
    return tally_log(scale) + w->shifts[t];
}

/* The log-likelihood of a whole sequence that has just been swept. */
CM_INLINE double segment_log_prob(worker *w, form form, int direction, const segment *part) {
    return log_join(w, form, entry_row(part, !direction), exit_row(w, form, direction, part),
                    part->entry[!direction], exit_scale(w, direction, part));
}
