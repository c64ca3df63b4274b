/* Missing features under a full covariance.
 *
 * With precision matrix P, missing set m and observed set o, the missing deviations have
 * conditional mean -inv(P_mm) P_mo d_o and covariance inv(P_mm). The marginal density is the full
 * density at that mean, times sqrt((2 pi)^|m| / det P_mm). */

#define HALF_LOG_TWO_PI 0.918938533204672741780

static void prepare_precisions(worker *w) {
    const cm_density *density = &w->job->problem.density;
    ptrdiff_t width = density->width;
    fill(w->precisions, w->job->n_components * width * width, 0);
    for (ptrdiff_t c = 0; c < w->job->n_components; c++) {
        double *precision = w->precisions + c * width * width;
        for (ptrdiff_t k = 0; k < width; k++) {
            const double *row = density->whitening + (c * width + k) * width;
            for (ptrdiff_t i = 0; i <= k; i++)
                for (ptrdiff_t j = 0; j <= k; j++) precision[i * width + j] += row[i] * row[j];
        }
    }
    w->has_precisions = 1;
}

/* Factors P_mm as L D L' into w->solver, with 1 / D on the diagonal. Returns its determinant. */
static tally factor_missing(worker *w, const double *precision, ptrdiff_t count) {
    ptrdiff_t width = w->job->problem.density.width;
    double *factor = w->solver, *scaled = w->solver + width * width;
    tally determinant = TALLY_ONE;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double *row = precision + w->missing[i] * width;
        double pivot = row[w->missing[i]], least = pivot * DBL_EPSILON;
        for (ptrdiff_t j = 0; j < i; j++) {
            double value = row[w->missing[j]];
            for (ptrdiff_t k = 0; k < j; k++) value -= scaled[k] * factor[j * count + k];
            scaled[j] = value;
            factor[i * count + j] = value * factor[j * count + j];
            pivot -= value * factor[i * count + j];
        }
        /* Rounding can leave no pivot in a matrix that is all but singular. */
        if (!(pivot > least)) pivot = least;
        factor[i * count + i] = 1 / pivot;
        tally_multiply(&determinant, pivot);
    }
    return determinant;
}

static void solve_missing(const double *factor, ptrdiff_t count, double *values) {
    for (ptrdiff_t i = 0; i < count; i++)
        for (ptrdiff_t k = 0; k < i; k++) values[i] -= factor[i * count + k] * values[k];
    for (ptrdiff_t i = count - 1; i >= 0; i--) {
        values[i] *= factor[i * count + i];
        for (ptrdiff_t k = i + 1; k < count; k++) values[i] -= factor[k * count + i] * values[k];
    }
}

/* Replaces row t's missing deviations from component c's mean by their conditional means, and
 * leaves w->missing and w->solver describing the row. Returns det P_mm. */
static tally impute_row(worker *w, ptrdiff_t c, ptrdiff_t t) {
    ptrdiff_t width = w->job->problem.density.width, count = 0;
    if (!w->has_precisions) prepare_precisions(w);
    const double *precision = w->precisions + c * width * width;
    double *deviations = w->deviations + t, *values = w->solver + width * width;
    for (ptrdiff_t d = 0; d < width; d++) {
        w->missing[count] = d;
        count += w->present[d * PITCH + t] == 0;
    }
    tally determinant = factor_missing(w, precision, count);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double *row = precision + w->missing[i] * width;
        double pull = 0;
        for (ptrdiff_t d = 0; d < width; d++) pull -= row[d] * deviations[d * PITCH];
        values[i] = pull;
    }
    solve_missing(w->solver, count, values);
    for (ptrdiff_t i = 0; i < count; i++) deviations[w->missing[i] * PITCH] = values[i];
    return determinant;
}

/* Adds weight * inv(P_mm), for the row just imputed, to the lower triangle of `second`. */
static void add_conditional_covariance(worker *w, ptrdiff_t count, double weight, double *second) {
    ptrdiff_t width = w->job->problem.density.width;
    double *values = w->solver + width * width;
    for (ptrdiff_t i = 0; i < count; i++) {
        for (ptrdiff_t j = 0; j < count; j++) values[j] = i == j ? weight : 0;
        solve_missing(w->solver, count, values);
        for (ptrdiff_t j = 0; j <= i; j++)
            second[w->missing[i] * width + w->missing[j]] += values[j];
    }
}
