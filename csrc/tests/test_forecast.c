/* Every instruction set's forecasts against plain loops, at sizes around the vectors'. */
#include "harness.h"

#include "dispatch.h"
#include "forecast.h"

enum { STEPS = 3 };

static double *distributions(ptrdiff_t count, ptrdiff_t n) {
    double *rows = doubles(count * n);
    for (double *row = rows; row < rows + count * n; row += n) {
        double total = 0;
        for (ptrdiff_t j = 0; j < n; j++) total += row[j] = uniform();
        for (ptrdiff_t j = 0; j < n; j++) row[j] /= total;
    }
    return rows;
}

static void check_propagate(const cm_forecast_kernels *kernels, ptrdiff_t count, ptrdiff_t n) {
    double *start = distributions(1, n), *transmat = distributions(n, n);
    double *latest = distributions(count, n), *want = zeros(count * STEPS * n);
    memset(latest, 0, (size_t)n * sizeof(double));
    memcpy(want, start, (size_t)n * sizeof(double));
    for (ptrdiff_t row = 1; row < count * STEPS; row++) {
        const double *previous = row % STEPS ? want + (row - 1) * n : latest + row / STEPS * n;
        for (ptrdiff_t at = 0; at < n * n; at++)
            want[row * n + at % n] += previous[at / n] * transmat[at];
    }
    cm_spaced_rows out = {doubles(count * STEPS * n), STEPS * n};
    EXPECT(!kernels->propagate(n, start, transmat, count, (cm_spaced_rows){latest, n}, STEPS, out));
    expect_close("states", out.values, want, count * STEPS * n, 1e-13, 0);
}

static void check_mix(const cm_forecast_kernels *kernels, ptrdiff_t count, ptrdiff_t width) {
    ptrdiff_t n = 1 + below(6), size = count * width;
    double *weights = distributions(count, n), *means = distributions(n, width);
    double *variances = distributions(n, width), *first = zeros(size), *second = zeros(size);
    for (ptrdiff_t at = 0; at < size; at++) {
        for (ptrdiff_t k = 0, part = at % width; k < n; k++, part += width) {
            double weight = weights[at / width * n + k];
            first[at] += weight * means[part];
            second[at] += weight * (variances[part] + means[part] * means[part]);
        }
        second[at] -= first[at] * first[at];
    }
    double *got_means = doubles(size), *got_variances = doubles(size);
    EXPECT(!kernels->mix(count, n, width, weights, means, variances, got_means, got_variances));
    expect_close("means", got_means, first, size, 1e-13, 0);
    expect_close("variances", got_variances, second, size, 1e-12, 0);
}

int main(void) {
    static const int counts[] = {1, 2, 7, 33}, sizes[] = {1, 3, 4, 8, 9, 17, 32, 59};
    for (int index = 0; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        for (int i = 0; i < COUNT(counts) * COUNT(sizes); i++) {
            int count = counts[i % COUNT(counts)], size = sizes[i / COUNT(counts)];
            SET_CONTEXT("%s, %d rows of %d", cm_supported_isa(index), count, size);
            check_propagate(cm_active_kernels()->forecast, count, size);
            check_mix(cm_active_kernels()->forecast, count, size);
            release_to(0);
        }
    }
    return failures > 0;
}
