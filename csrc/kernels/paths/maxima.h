/* The Viterbi lattice of one sequence: for each row and state, the score of the best path to it,
 * less a constant per row. A long sequence keeps one block of it, and the last row of each. */

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure) return failure;                                                               \
    } while (0)

#define WHOLE_LATTICE (1 << 21) /* numbers */
#define BLOCK_LATTICE (1 << 14)

typedef struct {
    const cm_trellis *trellis;
    ptrdiff_t first, length, block_rows, held; /* `held` is the first row of the block in `rows` */
    double *rows, *checkpoints, *incoming;
    double offset; /* the constants of the rows computed so far */
    ptrdiff_t effort;
} lattice;

static ptrdiff_t rows_per_block(ptrdiff_t length, ptrdiff_t n_states) {
    if (length <= WHOLE_LATTICE / n_states) return larger(length, 1);
    return larger(BLOCK_LATTICE / n_states, (ptrdiff_t)sqrt((double)length));
}

CM_INLINE int spend(lattice *l, ptrdiff_t operations) {
    if ((l->effort += operations) < 20000000) return CM_OK;
    l->effort = 0;
    return l->trellis->interrupted(l->trellis->context) ? CM_INTERRUPTED : CM_OK;
}

CM_INLINE ptrdiff_t matrix_pitch(ptrdiff_t n) {
    return (n + CM_PATHS_PADDING - 1) / CM_PATHS_PADDING * CM_PATHS_PADDING;
}

CM_INLINE void maximise_panel(int vectors, ptrdiff_t n, const double *previous,
                              const double *matrix, double *out) {
    vec best[4];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) best[v] = v_set(-INFINITY);
    for (ptrdiff_t i = 0; i < n; i++, matrix += matrix_pitch(n)) {
        CM_UNROLL
        for (int v = 0; v < vectors; v++)
            best[v] = v_max(best[v], v_add(v_set(previous[i]), v_load(matrix + v * W)));
    }
    CM_UNROLL
    for (int v = 0; v < vectors; v++) v_store(out + v * W, best[v]);
}

/* out[j] = the best of previous[i] + move[i, j], leaving the given row of the data. */
CM_INLINE void maximise(const cm_trellis *trellis, ptrdiff_t row, const double *previous,
                        double *out) {
    const cm_moves *m = &trellis->moves;
    ptrdiff_t n = m->n_states, j = 0;
    if (trellis->matrix) {
        for (; j + 3 * W < n; j += 4 * W)
            maximise_panel(4, n, previous, trellis->matrix + j, out + j);
        for (; j + W < n; j += 2 * W) maximise_panel(2, n, previous, trellis->matrix + j, out + j);
        if (j < n) maximise_panel(1, n, previous, trellis->matrix + j, out + j);
        return;
    }
    for (const double *values = m->values + row * m->step_stride; j < n; j++) {
        double best = -INFINITY;
        for (ptrdiff_t e = m->starts[j]; e < m->starts[j + 1]; e++) {
            double score = previous[m->sources[e]] + values[e];
            best = score > best ? score : best;
        }
        out[j] = best;
    }
}

/* Scores are brought back to 0 past this size, before their differences start to round. */
#define LARGEST_DRIFT 4096.0

/* Fills the block that begins at row `begin` of the sequence. Those before it have been filled. */
static int fill_block(lattice *l, ptrdiff_t begin) {
    const cm_trellis *trellis = l->trellis;
    ptrdiff_t n = trellis->moves.n_states, count = smaller(l->block_rows, l->length - begin);
    const double *densities = trellis->densities(trellis->context, l->first + begin, count);
    if (!densities) return CM_INTERRUPTED;
    double *checkpoint = l->checkpoints + begin / l->block_rows * n, *row = l->rows, offset = 0;
    for (ptrdiff_t t = begin; t < begin + count; t++, row += n, densities += n) {
        const double *incoming = t ? l->incoming : trellis->start;
        if (t) maximise(trellis, l->first + t - 1, (t > begin ? row : checkpoint) - n, l->incoming);
        double top = -INFINITY;
        for (ptrdiff_t j = 0; j < n; j++) {
            row[j] = incoming[j] + densities[j];
            top = row[j] > top ? row[j] : top;
        }
        if (top == -INFINITY) return CM_IMPOSSIBLE;
        if (fabs(top) > LARGEST_DRIFT) {
            for (ptrdiff_t j = 0; j < n; j++) row[j] = incoming[j] + (densities[j] - top);
            offset += top;
        }
        TRY(spend(l, trellis->moves.starts[n + 1]));
    }
    memcpy(checkpoint, row - n, (size_t)n * sizeof(double));
    l->held = begin, l->offset += offset;
    return CM_OK;
}

CM_INLINE int fetch_row(lattice *l, ptrdiff_t t, const double **row) {
    if (t < l->held || t >= l->held + l->block_rows) TRY(fill_block(l, t - t % l->block_rows));
    *row = l->rows + (t - l->held) * l->trellis->moves.n_states;
    return CM_OK;
}
