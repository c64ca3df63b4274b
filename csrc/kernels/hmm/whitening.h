/* Inverse Cholesky factors. With covariance = U'U, the rows of U and of its inverse transpose both
 * follow from the rows above by substitution, which the scale of each feature does not affect. */

#define FACTOR_BLOCK 8

/* Adds, to `count` rows from `row` on, each earlier row k from `first` on times U[k, that row]. */
static void add_earlier_rows(ptrdiff_t pitch, ptrdiff_t row, ptrdiff_t count, ptrdiff_t first,
                             double *factor, double *inverse) {
    if (first == row) return;
    ptrdiff_t diagonal = row / W * W;
    strided weights = {factor + row, 1, pitch};
    add_product(count, (pitch - diagonal) / W, row - first, offset_by(weights, 0, first),
                (strided){factor + first * pitch + diagonal, pitch, W},
                factor + row * pitch + diagonal, pitch, W);
    for (ptrdiff_t column = 0; column < row; column += 4 * W) {
        ptrdiff_t from = larger(first, column), end = smaller(column + 4 * W, pad_to_lanes(row));
        add_product(count, (end - column) / W, row - from, offset_by(weights, 0, from),
                    (strided){inverse + from * pitch + column, pitch, W},
                    inverse + row * pitch + column, pitch, W);
    }
}

static int invert_factor(const double *matrix, ptrdiff_t n, double *work, double *out) {
    ptrdiff_t pitch = pad_to_lanes(n);
    double *factor = work, *inverse = work + n * pitch;
    for (ptrdiff_t i = 0; i < n; i++) {
        ptrdiff_t block = i / FACTOR_BLOCK * FACTOR_BLOCK, count = smaller(FACTOR_BLOCK, n - i);
        double *upper = factor + i * pitch, *lower = inverse + i * pitch;
        if (i == block) {
            fill(upper, count * pitch, 0);
            fill(lower, count * pitch, 0);
            add_earlier_rows(pitch, i, count, 0, factor, inverse);
        }
        add_earlier_rows(pitch, i, 1, block, factor, inverse);
        double rest = matrix[i * n + i] - upper[i];
        if (!(rest > 0 && rest < INFINITY)) return 0;
        double scale = 1 / sqrt(rest);
        for (ptrdiff_t j = i + 1; j < n; j++) upper[j] = (matrix[j * n + i] - upper[j]) * scale;
        for (ptrdiff_t j = 0; j < i; j += W)
            v_store(lower + j, v_mul(v_load(lower + j), v_set(-scale)));
        lower[i] = scale;
        memcpy(out + i * n, lower, (size_t)n * sizeof(double));
    }
    return 1;
}

static int inverse_factors(const double *matrices, ptrdiff_t count, ptrdiff_t n, double *work,
                           double *out) {
    size_t bytes = (size_t)(n * n) * sizeof(double);
    for (ptrdiff_t c = 0; c < count; c++, matrices += n * n, out += n * n) {
        if (c && !memcmp(matrices, matrices - n * n, bytes)) /* tied */
            memcpy(out, out - n * n, bytes);
        else if (!invert_factor(matrices, n, align_to_cache_line(work), out))
            return 0;
    }
    return 1;
}
