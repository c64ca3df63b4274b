/* Smoothing a long sequence needs, for each block, the lattice row at its seam: a checkpoint.
 *
 * A sweep of the whole half finds them all. But most models forget their past, and then a short
 * run-up to each seam finds the same row. Such a guess is confirmed when its block is smoothed. */

CM_INLINE double smoothing_floor(int direction) { return direction == FORWARD ? 0 : UPPER_FLOOR; }

/* The half's lattice row after `blocks` blocks. */
CM_INLINE double *checkpoint(const half *h, ptrdiff_t blocks) {
    const job *job = h->worker->job;
    return blocks ? h->worker->checkpoints + (blocks - 1) * row_size(job, h->form)
                  : job->entries[h->form][h->direction];
}

/* Guesses the checkpoint after block i from the last 2 * run_up rows, if sweeps from two different
 * starts agree within the first half of them. Sets *needed to the rows that they took. */
static int guess_checkpoint(half *h, ptrdiff_t i, ptrdiff_t run_up, ptrdiff_t *needed) {
    worker *w = h->worker;
    const job *job = w->job;
    int direction = h->direction;
    ptrdiff_t block = direction == FORWARD ? i : h->division.n_blocks - 1 - i;
    ptrdiff_t first = seam_row(&h->division, block), last = seam_row(&h->division, block + 1);
    /* Rescaling at the same rows as the whole block's sweep gives the same numbers. */
    ptrdiff_t steps = 2 * run_up + (last - first) % RESCALE_PERIOD;
    double *ramp = w->carry[0];
    for (ptrdiff_t k = 0; k < job->padded; k++) ramp[k] = 1 / (1.0 + (double)k);
    segment part = {.count = steps + 1, .entry = {ramp, ramp}};
    TRY(emit_block(w, SCALED, direction == FORWARD ? last - steps : first, part.count));
    sweep_block(w, SCALED, direction, smoothing_floor(direction), &part, 1);
    copy_row(job, SCALED, exit_row(w, SCALED, direction, &part), checkpoint(h, i + 1));

    sweep again = {w, SCALED, direction, smoothing_floor(direction), INFINITY, 0};
    part.entry[direction] = checkpoint(h, i);
    stream other = enter_segment(w, SCALED, direction, &part);
    other.remaining = run_up + REPAIR_STRIDE;
    unsigned mode = flush_subnormals();
    *needed = repair(&again, &other, 1);
    restore_subnormals(mode);
    return CM_OK;
}

static int checkpoint_half(half *h) {
    const job *job = h->worker->job;
    int may_guess = h->form == SCALED && job->caution == GUESS_CHECKPOINTS;
    ptrdiff_t longest_run_up = h->division.steps / h->division.n_blocks / 8,
              run_up = 2 * REPAIR_STRIDE;
    for (ptrdiff_t i = 0, resume = 0; i < h->division.n_blocks / 2; i++) {
        int guessed = 0;
        /* The block at the middle is smoothed first, and its lattice is kept for that. */
        may_guess &= i + 1 < h->division.n_blocks / 2;
        while (may_guess && !guessed && i >= resume && run_up <= longest_run_up) {
            ptrdiff_t needed;
            TRY(guess_checkpoint(h, i, run_up, &needed));
            guessed = needed <= run_up;
            run_up = guessed ? needed + REPAIR_STRIDE : 2 * run_up;
        }
        if (run_up > longest_run_up) run_up = 2 * REPAIR_STRIDE, resume = 2 * i + 4;
        if (guessed) {
            h->middle[0] = checkpoint(h, i + 1), h->has_guesses = 1;
            continue;
        }
        segment part;
        TRY(emit_divided(h->worker, h->form, &h->division, h->direction, i, &part));
        extend_half(h, 0, smoothing_floor(h->direction), &part, checkpoint(h, i + 1));
    }
    return CM_OK;
}

/* Whether the block just swept leads to the checkpoint after `blocks` blocks. */
static int confirms_checkpoint(const half *h, ptrdiff_t blocks, const segment *part) {
    return !h->has_guesses ||
           rows_agree(h->worker->job, exit_row(h->worker, SCALED, h->direction, part),
                      checkpoint(h, blocks), 4 * AGREEMENT);
}
