/* Whitening under a full covariance, by forward substitution.
 *
 * A covariance's `factor` F is upper triangular. What the earlier features leave unexplained of
 * deviation d is y[d] = x[d] + the sum over k < d of F[k, d] y[k], and F[d, d] is one over its
 * standard deviation. The scale of each feature does not affect the accuracy. */

/* Vectors to whiten, side by side in one line for each of n features. `x` may be `y`. */
typedef struct {
    strided factor;
    ptrdiff_t n, pitch;
    const double *x, *point; /* the point is subtracted first, unless it is NULL */
    double *y;
} substitution;

/* Lines d to d + rows - 1, for `vectors` vectors from column t on. */
CM_INLINE void substitute_rows(int rows, int vectors, substitution s, ptrdiff_t d, ptrdiff_t t,
                               vec *squares) {
    vec y[LARGEST_PANEL];
    CM_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        y[i] = v_load(s.x + (d + i / vectors) * s.pitch + t + i % vectors * W);
        if (s.point) y[i] = v_sub(y[i], v_set(s.point[d + i / vectors]));
    }
    multiply_panel(SUM_PRODUCT, rows, vectors, d, (strided){s.factor.at + d, 1, s.factor.row},
                   (strided){s.y + t, s.pitch, W}, y);
    const double *corner = offset_by(s.factor, d, d).at;
    CM_UNROLL
    for (int r = 0; r < rows; r++) {
        vec scale = v_set(corner[r * s.factor.row + r]), *own = y + r * vectors;
        CM_UNROLL
        for (int k = 0; k < r; k++)
            for (int v = 0; v < vectors; v++)
                own[v] = v_fma(v_set(corner[k * s.factor.row + r]), y[k * vectors + v], own[v]);
        CM_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec z = v_mul(own[v], scale);
            squares[v] = v_fma(z, z, squares[v]);
            v_store(s.y + (d + r) * s.pitch + t + v * W, own[v]);
        }
    }
}

CM_INLINE void substitute_panel(int vectors, substitution s, ptrdiff_t t, double *sums) {
    vec squares[LARGEST_PANEL / 4];
    CM_UNROLL
    for (int v = 0; v < vectors; v++) squares[v] = v_zero();
    for (ptrdiff_t d = 0; d < s.n; d += 4)
        BY_ROWS(s.n - d, substitute_rows, vectors, s, d, t, squares);
    CM_UNROLL
    for (int v = 0; v < vectors; v++) v_store(sums + t + v * W, squares[v]);
}

/* Fills `span` columns of y, a multiple of 2 W, and writes each one's sum of whitened squares. */
CM_INLINE void substitute(substitution s, ptrdiff_t span, double *sums) {
    const int widest = LARGEST_PANEL / 4;
    ptrdiff_t t = 0;
    for (; widest > 2 && t + widest * W <= span; t += widest * W)
        substitute_panel(widest, s, t, sums);
    for (; t < span; t += 2 * W) substitute_panel(2, s, t, sums);
}

/* Writes the lower triangular matrix that whitens, in n rows of tile_span(n). */
static void invert_factor(const double *factor, ptrdiff_t n, double *out) {
    ptrdiff_t pitch = tile_span(n);
    double unused[2 * W];
    fill(out, n * pitch, 0);
    for (ptrdiff_t d = 0; d < n; d++) out[d * pitch + d] = 1;
    for (ptrdiff_t d = 0; d < n; d += 2 * W) {
        double *corner = out + d * pitch + d;
        substitute((substitution){{factor + d * n + d, n, 1}, n - d, pitch, corner, NULL, corner},
                   2 * W, unused);
    }
    for (ptrdiff_t d = 0; d < n; d++, out += pitch)
        for (ptrdiff_t j = 0; j <= d; j += W)
            v_store(out + j, v_mul(v_load(out + j), v_set(factor[d * n + d])));
}

static void invert_factors(const double *factors, ptrdiff_t count, ptrdiff_t n, double *work,
                           double *out) {
    work = align_to_cache_line(work);
    for (ptrdiff_t c = 0; c < count; c++) {
        invert_factor(factors + c * n * n, n, work);
        for (ptrdiff_t d = 0; d < n; d++, out += n)
            for (ptrdiff_t j = 0; j < n; j += W)
                store_first(out + j, n - j, v_load(work + d * tile_span(n) + j));
    }
}

/* Whitens one vector in place, whose entries before `first` are 0. */
static void whiten_vector(const double *factor, ptrdiff_t n, ptrdiff_t first, double *x) {
    for (ptrdiff_t k = first; k < n; k++) {
        double rest = x[k];
        for (ptrdiff_t d = k + 1; d < n; d++) x[d] += factor[k * n + d] * rest;
        x[k] = rest * factor[k * n + k];
    }
}
