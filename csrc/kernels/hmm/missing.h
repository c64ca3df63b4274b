/* Missing features under a full covariance.
 *
 * With precision matrix P, missing set m and observed set o, the missing deviations have
 * conditional mean -inv(P_mm) P_mo d_o and covariance inv(P_mm). The marginal density is the full
 * density at that mean, times sqrt((2 pi)^|m| / det P_mm).
 *
 * A row that lacks one feature needs one division. The others are solved W at once, one in each
 * lane, with the smaller systems padded by an identity. */

#define HALF_LOG_TWO_PI 0.918938533204672741780

/* A pivot below this share of its diagonal entry has lost too many digits. */
#define SMALLEST_PIVOT 0x1p-16

/* Partly missing rows of the tile, and the most features that one of them lacks. */
typedef struct {
    const int32_t *rows;
    ptrdiff_t lanes, size;
} gaps;

CM_INLINE const double *factor_of(const job *job, ptrdiff_t c) {
    const cm_density *density = &job->problem.density;
    return density->whitening + c * density->width * density->width;
}

/* Row d of component c's P. */
CM_INLINE double *precision_row(const worker *w, ptrdiff_t c, ptrdiff_t d) {
    ptrdiff_t pitch = pad_to_lanes(w->job->problem.density.width);
    return w->precisions + (c * pitch + d) * pitch;
}

/* Also puts the logarithms of their diagonals in w->shares. Fails if one overflows. */
static int prepare_precisions(worker *w) {
    ptrdiff_t width = w->job->problem.density.width, count = w->job->n_components;
    ptrdiff_t pitch = pad_to_lanes(width), span = tile_span(width);
    const double *inverse = w->solver;
    for (ptrdiff_t c = 0; c < count; c++) {
        double *precision = precision_row(w, c, 0);
        invert_factor(factor_of(w->job, c), width, w->solver);
        for (ptrdiff_t i = 0; i < width; i += W) {
            for (ptrdiff_t row = i; row < i + W; row++)
                for (ptrdiff_t j = 0; j <= i; j += W)
                    v_store(precision + row * pitch + j, v_zero());
            add_product(smaller(W, width - i), i / W + 1, width - i,
                        (strided){inverse + i * span + i, 1, span},
                        (strided){inverse + i * span, span, W}, precision + i * pitch, pitch, W);
            for (ptrdiff_t j = 0; j < i; j += W)
                copy_transposed(precision + i * pitch + j, pitch, precision + j * pitch + i, pitch);
        }
        for (ptrdiff_t d = 0; d < width; d++) w->shares[c * width + d] = precision[d * pitch + d];
    }
    if (!all_within(w->shares, count * width, 0, DBL_MAX)) return CM_BAD_ARGUMENT;
    fill(w->shares + count * width, W, 1);
    take_logs(w->shares, count * width);
    fill(w->deviations + width * PITCH, (pitch - width) * PITCH, 0);
    w->is_ready_for_gaps = 1;
    return CM_OK;
}

/* Lists each partly missing row's features, and those rows by how many they lack. */
static int index_gaps(worker *w) {
    ptrdiff_t width = w->job->problem.density.width;
    int32_t *n_missing = memset(w->n_missing, 0, TILE * sizeof(int32_t)), n = 0;
    /* Entry k has a bit for each row that lacks more than k features, up to a limit. */
    enum { RANKS = 16 };
    uint64_t beyond[RANKS + 1] = {0};
    for (int32_t d = 0; d < width; d++)
        for (uint64_t rows = w->absent[d] & ~w->empty_rows; rows;) {
            ptrdiff_t t = pop_bit(&rows), earlier = n_missing[t]++;
            w->missing[t * width + earlier] = d;
            beyond[smaller(earlier, RANKS - 1)] |= (uint64_t)1 << t;
        }
    w->n_lone_gaps = 0;
    for (int k = 0; beyond[k]; k++) {
        for (uint64_t rows = beyond[k] & ~beyond[k + 1]; rows;) w->gap_rows[n++] = pop_bit(&rows);
        if (!k) w->n_lone_gaps = n;
    }
    w->n_gap_rows = n;
    return n && !w->is_ready_for_gaps ? prepare_precisions(w) : CM_OK;
}

CM_INLINE gaps gaps_from(const worker *w, ptrdiff_t first) {
    gaps group = {w->gap_rows + first, smaller(W, w->n_gap_rows - first), 0};
    for (int lane = 0; lane < group.lanes; lane++)
        group.size = larger(group.size, w->n_missing[group.rows[lane]]);
    return group;
}

/* Copies the lines of w->deviations into rows, for the products with P. */
static void turn_deviations(worker *w, ptrdiff_t span) {
    ptrdiff_t pitch = pad_to_lanes(w->job->problem.density.width);
    for (ptrdiff_t d = 0; d < pitch; d += W)
        for (ptrdiff_t t = 0; t < span; t += W)
            copy_transposed(w->deviations + d * PITCH + t, PITCH, w->weighted + t * pitch + d,
                            pitch);
}

/* Entry (i, j <= i) of the systems. */
CM_INLINE double *system_entry(const worker *w, ptrdiff_t i, ptrdiff_t j) {
    return w->solver + (i * (i + 1) / 2 + j) * W;
}

/* Factors the systems in place as L D L', with 1 / D on the diagonal. Returns their log
 * determinants, and clears the bits of the lanes that are not `accurate`. */
static vec factor_systems(worker *w, ptrdiff_t size, double *negated, int *accurate) {
    vec logs = v_zero();
    for (ptrdiff_t i = 0; i < size; i++) {
        double *row = system_entry(w, i, 0);
        vec pivot = v_load(row + i * W), least = v_mul(pivot, v_set(SMALLEST_PIVOT));
        for (ptrdiff_t j = 0; j < i; j++) {
            const double *earlier = system_entry(w, j, 0);
            vec value = v_load(row + j * W);
            for (ptrdiff_t k = 0; k < j; k++)
                value = v_fma(v_load(negated + k * W), v_load(earlier + k * W), value);
            v_store(negated + j * W, v_sub(v_zero(), value));
            v_store(row + j * W, v_mul(value, v_load(earlier + j * W)));
            pivot = v_fma(v_load(negated + j * W), v_load(row + j * W), pivot);
        }
        *accurate &= m_bits(v_lt(least, pivot));
        v_store(row + i * W, v_div(v_set(1.0), pivot));
        logs = v_add(logs, v_log_any(pivot));
    }
    return logs;
}

/* In place. The entries before `first` are taken as 0, and are not solved for. */
static void solve_systems(const worker *w, ptrdiff_t first, ptrdiff_t size, double *values) {
    for (ptrdiff_t i = first; i < size; i++) {
        vec value = v_load(values + i * W);
        for (ptrdiff_t k = first; k < i; k++)
            value = v_sub(value, v_mul(v_load(system_entry(w, i, k)), v_load(values + k * W)));
        v_store(values + i * W, value);
    }
    for (ptrdiff_t i = size - 1; i >= first; i--) {
        vec value = v_mul(v_load(values + i * W), v_load(system_entry(w, i, i)));
        for (ptrdiff_t k = size - 1; k > i; k--)
            value = v_sub(value, v_mul(v_load(system_entry(w, k, i)), v_load(values + k * W)));
        v_store(values + i * W, value);
    }
}

CM_INLINE double dot_product(const double *a, const double *b, ptrdiff_t padded) {
    vec total = v_zero();
    for (ptrdiff_t i = 0; i < padded; i += W) total = v_fma(v_load(a + i), v_load(b + i), total);
    return v_sum(total);
}

/* Takes from a column its parts along the first `count`, which are orthogonal. Writes their sizes
 * to every W-th place of `parts`. */
static void project_out(const worker *w, int lane, ptrdiff_t count, double *column, double *parts) {
    ptrdiff_t pitch = pad_to_lanes(w->job->problem.density.width);
    for (ptrdiff_t j = 0; j < count; j++) {
        const double *earlier = w->columns + j * pitch;
        parts[j * W] = dot_product(column, earlier, pitch) * system_entry(w, j, j)[lane];
        vec negated = v_set(-parts[j * W]);
        for (ptrdiff_t d = 0; d < pitch; d += W)
            v_store(column + d, v_fma(negated, v_load(earlier + d), v_load(column + d)));
    }
}

/* Where the missing features all but determine each other, P_mm has rounded away the little that
 * they do not. So this factors and solves one lane again, by Gram-Schmidt on their columns of the
 * whitening matrix. Returns log det P_mm. */
CM_NOINLINE double impute_by_columns(worker *w, ptrdiff_t c, gaps group, int lane) {
    ptrdiff_t width = w->job->problem.density.width, pitch = pad_to_lanes(width);
    ptrdiff_t t = group.rows[lane], count = w->n_missing[t];
    const double *factor = factor_of(w->job, c);
    double *column = w->columns, *values = w->solved + lane, log_determinant = 0;
    fill(column, (count + 1) * pitch, 0);
    for (ptrdiff_t i = 0; i < count; i++, column += pitch) {
        ptrdiff_t feature = w->missing[t * width + i];
        column[feature] = 1;
        whiten_vector(factor, width, feature, column);
        project_out(w, lane, i, column, system_entry(w, i, 0) + lane);
        double pivot = fmax(dot_product(column, column, pitch), DBL_MIN);
        system_entry(w, i, i)[lane] = 1 / pivot;
        log_determinant += log(pivot);
    }
    for (ptrdiff_t i = count; i < group.size; i++)
        for (ptrdiff_t j = 0; j <= i; j++) system_entry(w, i, j)[lane] = i == j;
    for (ptrdiff_t d = 0; d < width; d++) column[d] = -w->weighted[t * pitch + d];
    whiten_vector(factor, width, 0, column);
    project_out(w, lane, count, column, values);
    for (ptrdiff_t i = count - 1; i >= 0; i--)
        for (ptrdiff_t k = i + 1; k < count; k++)
            values[i * W] -= system_entry(w, k, i)[lane] * values[k * W];
    return log_determinant;
}

/* Replaces the rows' missing deviations from component c's mean by their conditional means, after
 * turn_deviations. Leaves the factors of P_mm in w->solver, and writes log det P_mm. */
static void impute_rows(worker *w, ptrdiff_t c, gaps group, double log_determinants[W]) {
    ptrdiff_t width = w->job->problem.density.width, pitch = pad_to_lanes(width);
    const double *precision = precision_row(w, c, 0);
    double *values = w->solved;
    for (ptrdiff_t i = 0; i < group.size; i++) {
        for (ptrdiff_t j = 0; j <= i; j++) v_store(system_entry(w, i, j), v_set(i == j));
        vec pulls[W];
        CM_UNROLL
        for (int lane = 0; lane < W; lane++) {
            pulls[lane] = v_zero();
            if (lane >= group.lanes || i >= w->n_missing[group.rows[lane]]) continue;
            const int32_t *missing = w->missing + group.rows[lane] * width;
            const double *row = precision + missing[i] * pitch,
                         *deviations = w->weighted + group.rows[lane] * pitch;
            for (ptrdiff_t j = 0; j <= i; j++) system_entry(w, i, j)[lane] = row[missing[j]];
            for (ptrdiff_t d = 0; d < pitch; d += W)
                pulls[lane] = v_fma(v_load(row + d), v_load(deviations + d), pulls[lane]);
        }
        v_store(values + i * W, v_sub(v_zero(), sum_each(pulls)));
    }
    int accurate = ALL_LANES;
    v_store(log_determinants, factor_systems(w, group.size, values + width * W, &accurate));
    solve_systems(w, 0, group.size, values);
    for (int lane = 0; lane < group.lanes; lane++) {
        ptrdiff_t t = group.rows[lane];
        if (!(accurate >> lane & 1)) log_determinants[lane] = impute_by_columns(w, c, group, lane);
        for (ptrdiff_t i = 0; i < w->n_missing[t]; i++)
            w->deviations[w->missing[t * width + i] * PITCH + t] = values[i * W + lane];
    }
}

/* As impute_rows, for a row that lacks one feature. Returns that feature. */
CM_INLINE ptrdiff_t impute_lone_gap(worker *w, ptrdiff_t c, ptrdiff_t t) {
    ptrdiff_t width = w->job->problem.density.width, pitch = pad_to_lanes(width);
    ptrdiff_t feature = w->missing[t * width];
    const double *row = precision_row(w, c, feature);
    w->deviations[feature * PITCH + t] =
        dot_product(row, w->weighted + t * pitch, pitch) / -row[feature];
    return feature;
}

/* Imputes every partly missing row, and adds to its log density what marginalising does. */
static void marginalise_gaps(worker *w, ptrdiff_t c, ptrdiff_t span, double *logs) {
    const double *log_diagonal = w->shares + c * w->job->problem.density.width;
    if (w->n_gap_rows) turn_deviations(w, span);
    for (const int32_t *t = w->gap_rows; t < w->gap_rows + w->n_lone_gaps; t++)
        logs[*t] += HALF_LOG_TWO_PI - log_diagonal[impute_lone_gap(w, c, *t)] / 2;
    for (ptrdiff_t first = w->n_lone_gaps; first < w->n_gap_rows; first += W) {
        gaps group = gaps_from(w, first);
        double log_determinants[W];
        impute_rows(w, c, group, log_determinants);
        for (int lane = 0; lane < group.lanes; lane++)
            logs[group.rows[lane]] +=
                w->n_missing[group.rows[lane]] * HALF_LOG_TWO_PI - log_determinants[lane] / 2;
    }
}

/* Imputes every partly missing row, and adds its weight times inv(P_mm) to the lower triangle of
 * `second`. */
static void expect_gaps(worker *w, ptrdiff_t c, ptrdiff_t span, const double *weights,
                        double *second) {
    ptrdiff_t width = w->job->problem.density.width;
    double *values = w->solved;
    if (w->n_gap_rows) turn_deviations(w, span);
    /* A row of no weight may be so far away that its imputation overflows. */
    for (const int32_t *t = w->gap_rows; t < w->gap_rows + w->n_lone_gaps; t++) {
        if (weights[*t] == 0) continue;
        ptrdiff_t d = impute_lone_gap(w, c, *t);
        second[d * width + d] += weights[*t] / precision_row(w, c, d)[d];
    }
    for (ptrdiff_t first = w->n_lone_gaps; first < w->n_gap_rows; first += W) {
        gaps group = gaps_from(w, first);
        impute_rows(w, c, group, (double[W]){0});
        for (ptrdiff_t j = 0; j < group.size; j++) {
            for (ptrdiff_t i = j; i < group.size; i++) v_store(values + i * W, v_set(i == j));
            solve_systems(w, j, group.size, values);
            for (int lane = 0; lane < group.lanes; lane++) {
                ptrdiff_t t = group.rows[lane];
                const int32_t *missing = w->missing + t * width;
                if (j >= w->n_missing[t]) continue;
                if (weights[t] == 0) w->deviations[missing[j] * PITCH + t] = 0;
                for (ptrdiff_t i = j; weights[t] != 0 && i < w->n_missing[t]; i++)
                    second[missing[i] * width + missing[j]] += weights[t] * values[i * W + lane];
            }
        }
    }
}
