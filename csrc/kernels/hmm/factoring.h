/* Factors covariances for whitening.h, by blocked elimination without pivoting. */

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
