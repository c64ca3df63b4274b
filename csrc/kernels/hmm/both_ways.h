/* A few short sequences under a large matrix spend their time fetching it. So it is not packed, and
 * each pass over the caller's own copy takes one step forwards and one backwards. */

/* Adds weights[r] * row r to `ahead` for W rows, and returns their products with `later`. The
 * last vector of a row overlaps the one before, so its sums are kept apart, in `tail`. */
CM_INLINE vec pass_rows(ptrdiff_t n, const double *rows, const double *weights, const double *later,
                        vec later_tail, double *ahead, vec *tail) {
    vec dots[W];
    CM_UNROLL
    for (int r = 0; r < W; r++) dots[r] = v_zero();
    for (ptrdiff_t j = 0; j + W < n; j += W) {
        vec total = v_load(ahead + j), y = v_load(later + j);
        CM_UNROLL
        for (int r = 0; r < W; r++) {
            vec x = load_once(rows + r * n + j);
            dots[r] = v_fma(x, y, dots[r]);
            total = v_fma(v_set(weights[r]), x, total);
        }
        v_store(ahead + j, total);
    }
    CM_UNROLL
    for (int r = 0; r < W; r++) {
        vec x = load_once(rows + r * n + n - W);
        dots[r] = v_fma(x, later_tail, dots[r]);
        *tail = v_fma(v_set(weights[r]), x, *tail);
    }
    return sum_each(dots);
}

/* ahead = floors[FORWARD] + earlier x matrix; behind = floors[BACKWARD] + matrix x later. */
static void step_both_ways(const job *job, int reversed, const double floors[2],
                           const double *earlier, const double *later, double *ahead,
                           double *behind) {
    const ptrdiff_t n = job->n_states;
    vmask repeated = first_lanes(job->padded - n);
    vec later_tail = v_select(repeated, v_zero(), v_load(later + n - W));
    vec tail = v_set(floors[FORWARD]);
    fill(ahead, job->padded, floors[FORWARD]);
    for (ptrdiff_t v = 0; v < job->vectors; v++) {
        /* Turning round at each step finds the end of the matrix still in the cache. */
        ptrdiff_t wanted = (reversed ? job->vectors - 1 - v : v) * W,
                  first = smaller(wanted, n - W);
        double weights[W];
        vec own = v_load(earlier + first);
        v_store(weights, first < wanted ? v_select(repeated, v_zero(), own) : own);
        vec dots = pass_rows(n, job->problem.chain.transitions + first * n, weights, later,
                             later_tail, ahead, &tail);
        v_store(behind + first, v_add(dots, v_set(floors[BACKWARD])));
    }
    v_store(ahead + n - W, tail);
    for (ptrdiff_t i = n; i < job->padded; i++) ahead[i] = ahead[0], behind[i] = behind[0];
}

/* As sweep_block, forwards over one segment and backwards over another that is no longer. */
static double sweep_both_ways(worker *w, const double floors[2], segment *ahead, segment *behind) {
    ptrdiff_t padded = w->job->padded;
    stream streams[2] = {enter_segment(w, SCALED, FORWARD, ahead),
                         enter_segment(w, SCALED, BACKWARD, behind)};
    double *row[2];
    const double *emission[2];
    cursor c = {.padded = padded, .in = w->scratch, .row = row, .emission = emission};
    vec lowest = v_set(INFINITY);
    unsigned mode = flush_subnormals();
    for (int d = 0; d < 2; d++) {
        row[d] = lattice_row(w, SCALED, d, streams[d].row);
        emission[d] = emission_row(w->emitted, padded, streams[d].row);
        w->gains[d][streams[d].row] = 1;
        weigh_row(&c, d);
    }
    for (int done = 1; done <= streams[FORWARD].remaining; done++) {
        row[FORWARD] += padded, row[BACKWARD] -= padded;
        step_both_ways(w->job, done % 2, floors, c.in, c.in + padded, row[FORWARD], row[BACKWARD]);
        for (int d = 0; d < 2 && done <= streams[d].remaining; d++) {
            ptrdiff_t t = streams[d].row + done * step_of(d);
            for (ptrdiff_t i = 0; i < padded; i += W) lowest = v_min(lowest, v_load(row[d] + i));
            emission[d] = emission_row(w->emitted, padded, t);
            w->gains[d][t] = rescale_row(&c, d, streams[d].scale);
        }
    }
    restore_subnormals(mode);
    return v_hmin(lowest);
}
