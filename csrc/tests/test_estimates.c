/* Every instruction set's passes over parameters and samples against plain loops and libm. */
#include "harness.h"

#include "dispatch.h"
#include "estimates.h"

static const cm_estimates_kernels *kernels;

static void check_bounds(ptrdiff_t n) {
    static const double wrong[] = {-1, 0.5, 0x1p51 + 0.5, -INFINITY};
    double *x = doubles(n), largest = -1, count = 0, outline[2];
    EXPECT(kernels->largest_count(x, n) == -1);
    for (ptrdiff_t i = 0; i < n; i++) {
        x[i] = chance(0.02) ? 0x1p60 : below(4);
        largest = fmax(largest, x[i]), count += x[i] != 0;
    }
    kernels->outline_row(x, n, outline);
    EXPECT(outline[0] == largest && outline[1] == count);
    EXPECT(kernels->largest_count(x, n) == largest);
    EXPECT(kernels->all_within(x, n, 0, largest));
    EXPECT(!kernels->all_within(x, n, 0, nextafter(largest, -1)));
    for (ptrdiff_t i = 0; i < n; i++) {
        const double kept = x[i];
        x[i] = wrong[below(COUNT(wrong))];
        EXPECT(isnan(kernels->largest_count(x, n)));
        x[i] = NAN;
        EXPECT(!kernels->all_within(x, n, -INFINITY, INFINITY));
        x[i] = kept;
    }
}

static void check_normalize(ptrdiff_t width, int keep_zeros) {
    enum { ROWS = 3 }; /* of which the middle one has no evidence */
    double *weights = doubles(ROWS * width), *old = doubles(ROWS * width);
    double *want = doubles(ROWS * width), totals[ROWS] = {0};
    for (ptrdiff_t at = 0; at < ROWS * width; at++) {
        weights[at] = uniform() * (at / width == 1 ? 1e-200 : 1);
        old[at] = chance(0.3) ? 0 : uniform();
        totals[at / width] += want[at] = keep_zeros && !old[at] ? 0 : weights[at];
    }
    for (ptrdiff_t at = 0; at < ROWS * width; at++)
        want[at] = totals[at / width] > 1e-100 ? want[at] / totals[at / width] : old[at];
    kernels->normalize_rows(weights, old, ROWS, width, keep_zeros, 1e-100, old);
    expect_close("rows", old, want, ROWS * width, 1e-14, 0);
}

/* By the recurrence, up to where three terms of the series are exact. */
static double digamma(double x) {
    double steps = 0;
    for (int i = 499; i >= 0; i--) steps += 1 / (x + i);
    x += 500;
    return log(x) - 0.5 / x - (1 - 0.1 / (x * x)) / (12 * x * x) - steps;
}

static void check_functions(ptrdiff_t n) {
    static const double extremes[] = {-INFINITY, -1e4, -740, 709.5, 1e4, INFINITY};
    double *x = doubles(n), *p = doubles(n), *got = doubles(n), *want = doubles(n), sum = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        x[i] = ldexp(between(1, 2), below(2098) - 1074), want[i] = 1 / sqrt(x[i]);
    }
    kernels->inverse_roots(x, n, got);
    expect_close("inverse roots", got, want, n, 5e-16, 0);
    for (ptrdiff_t i = 0; i < n; i++) {
        x[i] = chance(0.1) ? extremes[below(COUNT(extremes))] : between(-700, 700);
        want[i] = exp(x[i]);
    }
    kernels->exps(x, n, x);
    expect_close("exps", x, want, n, 1e-15, 0);
    for (ptrdiff_t i = 0; i < n; i++) {
        x[i] = exp(between(-8, 8)), p[i] = chance(0.8) ? 0.5 : between(0.01, 30);
        want[i] = digamma(x[i]);
        sum += lgamma(p[i]) - lgamma(x[i]) + (x[i] - p[i]) * want[i];
    }
    double divergence = kernels->gamma_divergence(x, p, n);
    expect_close("divergence", &divergence, &sum, 1, 1e-12, 1e-12);
    x[n / 2] = -below(2), want[n / 2] = -INFINITY;
    kernels->digammas(x, n, x);
    expect_close("digammas", x, want, n, 1e-14, 1e-13);
}

static double squares_about_mean(const double *x, ptrdiff_t n) {
    double mean = 0, squares = 0;
    for (ptrdiff_t i = 0; i < n; i++) mean += (x[i] - x[0]) / (double)n;
    for (ptrdiff_t i = 0; i < n; i++) squares += pow(x[i] - x[0] - mean, 2);
    return squares;
}

/* Whole steps give repeated values and equal gaps. */
static void check_column(ptrdiff_t n, int whole) {
    const ptrdiff_t n_groups = 1 + below(6), run = 1 + below(10);
    double *x = doubles(n), *cuts = zeros(n), *distinct = doubles(n);
    double want[3] = {0, 0, INFINITY};
    ptrdiff_t n_distinct = 0, n_cuts = (n_groups < n / 3 ? n_groups : n / 3) - 1;
    for (ptrdiff_t i = 0; i < n; i++) {
        x[i] = i ? x[i - 1] + (whole ? below(3) : uniform()) : 1e9;
        if (!i || x[i] > x[i - 1]) distinct[n_distinct++] = x[i];
    }
    for (ptrdiff_t i = run - 1; i < n_distinct; i++)
        want[2] = fmin(want[2], distinct[i] - distinct[i - run + 1]);
    for (ptrdiff_t cut = 0; cut < n_cuts; cut++) {
        ptrdiff_t widest = 0;
        for (ptrdiff_t i = 1; i < n; i++) {
            if (!cuts[i] && (!widest || x[i] - x[i - 1] > x[widest] - x[widest - 1])) widest = i;
        }
        cuts[widest] = 1;
    }
    for (ptrdiff_t first = 0, i = 1; n_cuts > 0 && i <= n; i++) {
        if (i < n && !cuts[i]) continue;
        want[1] += squares_about_mean(x + first, i - first) / (double)n;
        first = i;
    }
    want[0] = squares_about_mean(x, n) / (double)n;
    cm_column got = kernels->describe_column(x, n, n_groups, run, doubles(n_groups));
    expect_close("column", (double[]){got.variance, got.within, got.finest}, want, 3, 1e-12, 0);
}

/* order: 0 for sums, 1 for squares too, 2 for matrices. */
static void check_sums(ptrdiff_t width, int order) {
    enum { STATES = 3, ROWS = 45 };
    const ptrdiff_t padded = order == 2 ? (width + 7) / 8 * 8 : 0, size = STATES * width;
    double *rows = doubles(ROWS * width), *weights = chance(0.5) ? doubles(ROWS) : NULL;
    int64_t *states = integers(ROWS);
    ptrdiff_t broken = below(ROWS);
    for (ptrdiff_t t = 0; t < ROWS; t++) {
        states[t] = t == broken ? 0 : below(STATES + 2) - 1;
        if (weights) weights[t] = uniform();
        for (ptrdiff_t i = 0; i < width; i++) rows[t * width + i] = between(100, 101);
    }
    rows[broken * width + below(width)] = chance(0.5) ? NAN : INFINITY;
    cm_state_sums sums = {STATES, width, padded, zeros(STATES), zeros(size), zeros(size), NULL};
    if (order) sums.second = zeros(size * (padded ? padded : 1));
    double *work = zeros(STATES * CM_PRODUCT_ROWS * (padded + 2));
    EXPECT(kernels->sum_rows(rows, states, weights, ROWS, &sums, work) == 1);
    for (ptrdiff_t at = 0; at < size; at++) {
        const ptrdiff_t state = at / width, i = at % width;
        for (ptrdiff_t j = padded ? 0 : i; j <= i; j++) {
            double want[3] = {0}, got[3] = {sums.occupancy[state], sums.first[at], 0};
            for (ptrdiff_t t = 0; t < ROWS; t++) {
                if (states[t] != state || t == broken) continue;
                double weight = weights ? weights[t] : 1;
                double term = weight * (rows[t * width + i] - sums.centers[at]);
                want[0] += weight, want[1] += term;
                if (order) want[2] += term * (rows[t * width + j] - sums.centers[at - i + j]);
            }
            if (order) got[2] = sums.second[padded ? at * padded + j : at];
            EXPECT(!order || !got[0] || sums.centers[at] >= 100);
            expect_close("sums", got, want, 3, 1e-13, 1e-13);
        }
    }
}

int main(void) {
    static const int sizes[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 70};
    for (int index = 0; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        kernels = cm_active_kernels()->estimates;
        for (int i = 0; i < 6 * COUNT(sizes); i++) {
            int size = sizes[i / 6];
            SET_CONTEXT("%s, %d values, variant %d", cm_supported_isa(index), size, i % 6);
            check_bounds(size);
            check_normalize(size, i % 2);
            check_functions(size);
            check_column(size, i % 2);
            check_sums(size, i % 3);
            release_to(0);
        }
    }
    return failures > 0;
}
