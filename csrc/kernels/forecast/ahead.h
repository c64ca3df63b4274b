/* Powers of a transition matrix applied to distributions, and the moments of mixtures. */

#define STRIP 4          /* vectors of columns that are multiplied together */
#define ROWS_TOGETHER 32 /* distributions that share each pass over the matrix */

/* A cache line's worth more than `count` doubles, so that `aligned` can start on one. */
static void *allocate(ptrdiff_t count, double **aligned) {
    char *memory = malloc((size_t)count * sizeof(double) + 64);
    if (memory) *aligned = (double *)(memory + 64 - (uintptr_t)memory % 64);
    return memory;
}

/* Copies columns first to first + span - 1 of a matrix, with zeros beyond its width. */
static void copy_strip(const double *matrix, ptrdiff_t rows, ptrdiff_t width, ptrdiff_t first,
                       ptrdiff_t span, double *out) {
    ptrdiff_t used = smaller(span, width - first);
    for (ptrdiff_t i = 0; i < rows; i++, out += span) {
        v_store(out + span - W, v_zero());
        memcpy(out, matrix + i * width + first, (size_t)used * sizeof(double));
    }
}

CM_INLINE void add_row(int vectors, ptrdiff_t n, strided row, strided strip, double *sums) {
    add_panel(1, vectors, n, row, strip, sums, 0, W);
}

/* Turning round at each step finds the end of a large matrix still in the cache. */
static void multiply_strips(ptrdiff_t n, const double *strips, ptrdiff_t rows, strided previous,
                            int reversed, double *sums) {
    ptrdiff_t padded = pad_to_lanes(n), last = (padded - 1) / (STRIP * W);
    for (ptrdiff_t i = 0; i < rows * padded; i += W) v_store(sums + i, v_zero());
    for (ptrdiff_t s = 0; s <= last; s++) {
        ptrdiff_t first = (reversed ? last - s : s) * STRIP * W;
        ptrdiff_t vectors = smaller(STRIP, (padded - first) / W);
        strided strip = {strips + first * n, vectors * W, W};
        if (rows == 1)
            BY_ROWS(vectors, add_row, n, previous, strip, sums + first);
        else
            add_product(rows, vectors, n, previous, strip, sums + first, padded, W);
    }
}

static int propagate(ptrdiff_t n, const double *start, const double *transmat, ptrdiff_t count,
                     cm_spaced_rows latest, ptrdiff_t steps, cm_spaced_rows out) {
    ptrdiff_t padded = pad_to_lanes(n);
    double *strips;
    void *memory = allocate((n + smaller(count, ROWS_TOGETHER)) * padded, &strips);
    if (!memory) return CM_NO_MEMORY;
    double *sums = strips + n * padded;
    for (ptrdiff_t first = 0; first < n; first += STRIP * W)
        copy_strip(transmat, n, n, first, smaller(STRIP * W, padded - first), strips + first * n);
    unsigned mode = flush_subnormals();
    for (ptrdiff_t first = 0; first < count; first += ROWS_TOGETHER) {
        ptrdiff_t rows = smaller(ROWS_TOGETHER, count - first);
        strided previous = {latest.values + first * latest.stride, latest.stride, 1};
        for (ptrdiff_t step = 0; step < steps; step++) {
            double *next = out.values + first * out.stride + step * n;
            multiply_strips(n, strips, rows, previous, step & 1, sums);
            for (ptrdiff_t r = 0; r < rows; r++) {
                const double *row = sums + r * padded;
                vec totals = v_load(row);
                for (ptrdiff_t j = W; j < padded; j += W) totals = v_add(totals, v_load(row + j));
                double total = v_sum(totals);
                if (total == 0) row = start, total = sum_of(start, n);
                double inverse = 1 / total;
                for (ptrdiff_t j = 0; j < n; j++) next[r * out.stride + j] = row[j] * inverse;
            }
            previous = (strided){next, out.stride, 1};
        }
    }
    restore_subnormals(mode);
    free(memory);
    return CM_OK;
}

/* One vector of features, of which `used` are real, for a few rows of weights. */
CM_INLINE void mix_panel(int rows, strided weights, ptrdiff_t n, const double *means,
                         const double *variances, ptrdiff_t used, ptrdiff_t width,
                         double *out_means, double *out_variances) {
    vec mean[4], variance[4];
    CM_UNROLL
    for (int r = 0; r < rows; r++) mean[r] = variance[r] = v_zero();
    multiply_panel(SUM_PRODUCT, rows, 1, n, weights, (strided){means, W, 0}, mean);
    for (ptrdiff_t k = 0; k < n; k++) {
        CM_UNROLL
        for (int r = 0; r < rows; r++) {
            vec gap = v_sub(v_load(means + k * W), mean[r]);
            variance[r] = v_fma(v_set(weights.at[r * n + k]),
                                v_fma(gap, gap, v_load(variances + k * W)), variance[r]);
        }
    }
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        store_first(out_means + r * width, used, mean[r]);
        store_first(out_variances + r * width, used, variance[r]);
    }
}

static int mix(ptrdiff_t count, ptrdiff_t n, ptrdiff_t width, const double *weights,
               const double *means, const double *variances, double *out_means,
               double *out_variances) {
    ptrdiff_t padded = pad_to_lanes(width);
    double *centers;
    void *memory = allocate(2 * n * padded, &centers);
    if (!memory) return CM_NO_MEMORY;
    double *spreads = centers + n * padded;
    for (ptrdiff_t d = 0; d < width; d += W) {
        copy_strip(means, n, width, d, W, centers + d * n);
        copy_strip(variances, n, width, d, W, spreads + d * n);
    }
    for (ptrdiff_t t = 0; t < count; t += 4)
        for (ptrdiff_t d = 0, at = t * width; d < width; d += W, at += W)
            BY_ROWS(count - t, mix_panel, (strided){weights + t * n, n, 1}, n, centers + d * n,
                    spreads + d * n, width - d, width, out_means + at, out_variances + at);
    free(memory);
    return CM_OK;
}
