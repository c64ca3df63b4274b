/* Whitening under a full covariance, by forward substitution.
 *
 * A covariance's `factor` F is upper triangular. What the earlier features leave unexplained of
 * deviation d is y[d] = x[d] + the sum over k < d of F[k, d] y[k], and F[d, d] is one over its
 * standard deviation. The scale of each feature does not affect the accuracy. */

/* Rows that are updated together from all earlier ones, which are then read from the cache. */
#define FACTOR_BLOCK 16

/* Copies W columns of the lower triangle into rows. Returns whether the upper one is the same. */
CM_INLINE int turn_columns(const double *matrix, ptrdiff_t n, ptrdiff_t first, double *rows) {
    int same = ALL_LANES;
    for (ptrdiff_t j = first; j < n; j += W) {
        vec square[W];
        CM_UNROLL
        for (int i = 0; i < W; i++)
            square[i] =
                j + i < n ? load_first(matrix + (j + i) * n + first, n - first, 0) : v_zero();
        store_square(square, rows + j, pad_to_lanes(n));
        CM_UNROLL
        for (int i = 0; i < W; i++)
            if (first + i < n)
                same &= m_bits(v_eq(square[i], load_first(matrix + (first + i) * n + j, n - j, 0)));
    }
    return same == ALL_LANES;
}

/* Eliminates features `first` to `row` - 1 from `count` rows of the work. */
CM_INLINE void eliminate_earlier(ptrdiff_t n, ptrdiff_t first, ptrdiff_t row, ptrdiff_t count,
                                 const double *factor, double *work) {
    ptrdiff_t pitch = pad_to_lanes(n), column = row / W * W;
    if (first < row)
        add_product(smaller(count, n - row), (pitch - column) / W, row - first,
                    (strided){factor + first * n + row, 1, n},
                    (strided){work + first * pitch + column, pitch, W}, work + row * pitch + column,
                    pitch, W);
}

/* Eliminates `count` features from each other's rows, and writes those rows of the factor. Each
 * pivot waits for the last, so their corner is done in scalar registers. */
CM_INLINE int finish_rows(int count, ptrdiff_t n, ptrdiff_t row, double *rows, double *out) {
    ptrdiff_t pitch = pad_to_lanes(n);
    double corner[4][4], steps[4][4];
    CM_UNROLL
    for (int r = 0; r < count; r++) {
        CM_UNROLL
        for (int c = r; c < count; c++) {
            corner[r][c] = rows[r * pitch + row + c];
            CM_UNROLL
            for (int k = 0; k < r; k++) corner[r][c] += steps[k][r] * corner[k][c];
            steps[r][c] = c > r ? corner[r][c] / -corner[r][r] : 0;
        }
        if (!(corner[r][r] > 0 && corner[r][r] < INFINITY)) return 0;
        steps[r][r] = 1 / sqrt(corner[r][r]);
    }
    ptrdiff_t j = 0;
    for (; j + W <= row + count; j += W) {
        CM_UNROLL
        for (int r = 0; r < count; r++) v_store(out + r * n + j, v_zero());
    }
    for (; j < n; j += W) {
        vmask done = first_lanes(row + count - j);
        vec x[4];
        CM_UNROLL
        for (int r = 0; r < count; r++) {
            x[r] = v_select(done, v_zero(), v_load(rows + r * pitch + j));
            CM_UNROLL
            for (int k = 0; k < r; k++) x[r] = v_fma(v_set(steps[k][r]), x[k], x[r]);
            v_store(rows + r * pitch + j, x[r]);
            store_first(out + r * n + j, n - j,
                        v_mul(v_mul(x[r], v_set(steps[r][r])), v_set(-steps[r][r])));
        }
    }
    CM_UNROLL
    for (int r = 0; r < count; r++) {
        CM_UNROLL
        for (int c = r; c < count; c++) out[r * n + row + c] = steps[r][c];
    }
    return 1;
}

static cm_definiteness factor_covariance(const double *matrix, ptrdiff_t n, double *work,
                                         double *out) {
    ptrdiff_t pitch = pad_to_lanes(n);
    int symmetric = 1;
    for (ptrdiff_t block = 0; block < n; block += FACTOR_BLOCK) {
        ptrdiff_t end = smaller(block + FACTOR_BLOCK, n);
        for (ptrdiff_t row = block; row < end; row += W)
            symmetric &= turn_columns(matrix, n, row, work + row * pitch);
        eliminate_earlier(n, 0, block, FACTOR_BLOCK, out, work);
        for (ptrdiff_t row = block; row < end; row += 4) {
            eliminate_earlier(n, block, row, 4, out, work);
            if (!BY_ROWS(n - row, finish_rows, n, row, work + row * pitch, out + row * n))
                return CM_INDEFINITE;
        }
    }
    return symmetric ? CM_DEFINITE : CM_ASYMMETRIC;
}

static cm_definiteness factor_covariances(const double *matrices, ptrdiff_t count, ptrdiff_t n,
                                          double *work, double *out) {
    size_t bytes = (size_t)(n * n) * sizeof(double);
    cm_definiteness worst = CM_DEFINITE;
    for (ptrdiff_t c = 0; worst && c < count; c++, matrices += n * n, out += n * n) {
        if (c && *matrices == matrices[-n * n] && !memcmp(matrices, matrices - n * n, bytes)) {
            memcpy(out, out - n * n, bytes); /* tied */
            continue;
        }
        cm_definiteness found = factor_covariance(matrices, n, align_to_cache_line(work), out);
        worst = found < worst ? found : worst;
    }
    return worst;
}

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
