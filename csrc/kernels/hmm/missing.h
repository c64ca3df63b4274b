/* Missing features under a full covariance.
 *
 * With precision matrix P, missing set m and observed set o, the missing deviations have
 * conditional mean -inv(P_mm) P_mo d_o and covariance inv(P_mm). The marginal density is the full
 * density at that mean, times sqrt((2 pi)^|m| / det P_mm).
 *
 * W rows are solved at once, one in each lane. The smaller systems are padded with an identity. */

#define HALF_LOG_TWO_PI 0.918938533204672741780

/* A pivot below this share of its diagonal entry has lost too many digits. */
#define SMALLEST_PIVOT 0x1p-16

/* Partly missing rows of the tile, and the most features that one of them lacks. */
typedef struct {
    const int *rows;
    ptrdiff_t lanes, size;
} gaps;

static void prepare_precisions(worker *w) {
    const cm_density *density = &w->job->problem.density;
    ptrdiff_t width = density->width, pitch = pad_to_lanes(width);
    double *padded = w->solver;
    fill(w->precisions, w->job->n_components * width * pitch, 0);
    fill(padded, width * pitch, 0);
    for (ptrdiff_t c = 0; c < w->job->n_components; c++) {
        for (ptrdiff_t k = 0; k < width; k++)
            memcpy(padded + k * pitch, density->whitening + (c * width + k) * width,
                   (size_t)(k + 1) * sizeof(double));
        for (ptrdiff_t i = 0; i < width; i += 4)
            add_product(smaller(4, width - i), pitch / W, width - i,
                        (strided){padded + i * pitch + i, 1, pitch},
                        (strided){padded + i * pitch, pitch, W},
                        w->precisions + (c * width + i) * pitch, pitch, W);
    }
    fill(w->deviations + width * PITCH, (pitch - width) * PITCH, 0);
    w->is_ready_for_gaps = 1;
}

/* Lists each partly missing row's features, and those rows roughly by how many they lack. */
static void index_gaps(worker *w, ptrdiff_t span) {
    enum { RANKS = 16 };
    ptrdiff_t width = w->job->problem.density.width;
    int ranks[TILE], starts[RANKS + 2] = {0};
    for (ptrdiff_t t = 0; t < span; t++) {
        int absent = w->absent[t];
        ranks[t] = absent && absent < width ? (int)smaller(absent, RANKS) - 1 : RANKS;
        starts[ranks[t] + 1]++;
    }
    for (int rank = 0; rank < RANKS; rank++) starts[rank + 1] += starts[rank];
    w->n_gap_rows = starts[RANKS];
    for (int t = 0; t < span; t++) w->gap_rows[starts[ranks[t]]++] = t;
    for (const int *t = w->gap_rows; t < w->gap_rows + w->n_gap_rows; t++) {
        int32_t *next = w->missing + *t * width;
        for (int32_t d = 0; d < width; d++) *next = d, next += w->present[d * PITCH + *t] == 0;
    }
    if (w->n_gap_rows && !w->is_ready_for_gaps) prepare_precisions(w);
}

CM_INLINE gaps gaps_from(const worker *w, ptrdiff_t first) {
    gaps group = {w->gap_rows + first, smaller(W, w->n_gap_rows - first), 0};
    for (int lane = 0; lane < group.lanes; lane++)
        group.size = larger(group.size, w->absent[group.rows[lane]]);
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
    ptrdiff_t t = group.rows[lane], count = w->absent[t];
    const double *whitening = w->job->problem.density.whitening + c * width * width;
    double *column = w->columns, *values = w->solved + lane, log_determinant = 0;
    fill(column, (count + 1) * pitch, 0);
    for (ptrdiff_t i = 0; i < count; i++, column += pitch) {
        ptrdiff_t feature = w->missing[t * width + i];
        for (ptrdiff_t d = feature; d < width; d++) column[d] = whitening[d * width + feature];
        project_out(w, lane, i, column, system_entry(w, i, 0) + lane);
        double pivot = fmax(dot_product(column, column, pitch), DBL_MIN);
        system_entry(w, i, i)[lane] = 1 / pivot;
        log_determinant += log(pivot);
    }
    for (ptrdiff_t i = count; i < group.size; i++)
        for (ptrdiff_t j = 0; j <= i; j++) system_entry(w, i, j)[lane] = i == j;
    for (ptrdiff_t d = 0; d < width; d++)
        for (ptrdiff_t k = 0; k <= d; k++)
            column[d] -= whitening[d * width + k] * w->weighted[t * pitch + k];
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
    const double *precision = w->precisions + c * width * pitch;
    double *values = w->solved;
    for (ptrdiff_t i = 0; i < group.size; i++) {
        for (ptrdiff_t j = 0; j <= i; j++) v_store(system_entry(w, i, j), v_set(i == j));
        vec pulls[W];
        CM_UNROLL
        for (int lane = 0; lane < W; lane++) {
            pulls[lane] = v_zero();
            if (lane >= group.lanes || i >= w->absent[group.rows[lane]]) continue;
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
        for (ptrdiff_t i = 0; i < w->absent[t]; i++)
            w->deviations[w->missing[t * width + i] * PITCH + t] = values[i * W + lane];
    }
}

/* Imputes every partly missing row, and adds to its log density what marginalising does. */
static void marginalise_gaps(worker *w, ptrdiff_t c, ptrdiff_t span, double *logs) {
    if (w->n_gap_rows) turn_deviations(w, span);
    for (ptrdiff_t first = 0; first < w->n_gap_rows; first += W) {
        gaps group = gaps_from(w, first);
        double log_determinants[W];
        impute_rows(w, c, group, log_determinants);
        for (int lane = 0; lane < group.lanes; lane++)
            logs[group.rows[lane]] +=
                w->absent[group.rows[lane]] * HALF_LOG_TWO_PI - log_determinants[lane] / 2;
    }
}

/* Imputes every partly missing row, and adds its weight times inv(P_mm) to the lower triangle of
 * `second`. */
static void expect_gaps(worker *w, ptrdiff_t c, ptrdiff_t span, const double *weights,
                        double *second) {
    ptrdiff_t width = w->job->problem.density.width;
    double *values = w->solved;
    if (w->n_gap_rows) turn_deviations(w, span);
    for (ptrdiff_t first = 0; first < w->n_gap_rows; first += W) {
        gaps group = gaps_from(w, first);
        impute_rows(w, c, group, (double[W]){0});
        for (ptrdiff_t j = 0; j < group.size; j++) {
            for (ptrdiff_t i = j; i < group.size; i++) v_store(values + i * W, v_set(i == j));
            solve_systems(w, j, group.size, values);
            for (int lane = 0; lane < group.lanes; lane++) {
                ptrdiff_t t = group.rows[lane];
                const int32_t *missing = w->missing + t * width;
                if (j >= w->absent[t]) continue;
                /* A row of no weight may be so far away that its imputation overflowed. */
                if (weights[t] == 0) w->deviations[missing[j] * PITCH + t] = 0;
                for (ptrdiff_t i = j; weights[t] != 0 && i < w->absent[t]; i++)
                    second[missing[i] * width + missing[j]] += weights[t] * values[i * W + lane];
            }
        }
    }
}
