/* P(t) = exp(Q t) and its derivative for dense generators.
 *
 * With R = I + Q / rate and y = rate * t / 2^s at most 2, P(t) is the Poisson series
 * sum_k e^-y y^k / k! R^k, squared s times. The powers of R are shared by all times. Rescaling the
 * rows to sum to 1 keeps rounding errors from doubling with each squaring.
 */
#ifndef CM_CTMC_MATRICES_H
#define CM_CTMC_MATRICES_H

#include "rates.h"
#include "simd/subnormals.h"
#include "square.h"
#include "status.h"

enum {
    MAX_TERMS = 200, /* 2^k / k! underflows beyond this */
    MAX_POWERS = 48,
    SCRATCH_MATRICES = 4,
    PROBED_POWER = 5,
    LEAST_STATES_TO_PROBE = 12
};
#define MAX_MEAN_JUMPS 2.0

typedef struct {
    ptrdiff_t n, size;
    double rate;
    double most_jumps; /* the largest y */
    int terms, known;  /* of the series, and the highest power computed */
    int block;         /* terms summed directly; blocks are joined by Horner's rule in R^block */
    double *powers;    /* R^0 to R^block */
    double *scratch;
    double reciprocals[MAX_TERMS], coefficients[MAX_TERMS];
} series;

/* The number of terms of sum_k y^k / k! that are at least `tolerance`. */
static int count_terms(double y, double tolerance) {
    int k = 0;
    for (double term = 1; term >= tolerance && k < MAX_TERMS; term *= y / k) k++;
    return k;
}

/* Enough terms for the smallest entry. A walk is a simple path of under n jumps with loops added,
 * and the loops contribute a series no heavier than exp(y). When every jump is possible, each
 * entry is at least y times the least of R, which gives a shorter series. */
static int terms_needed(ptrdiff_t n, const double *step, double y) {
    ptrdiff_t stride = pad_to_lanes(n), terms = n - 1 + count_terms(y, TRUNCATION);
    double least = 1;
    for (ptrdiff_t i = 0; i < n && least > 0; i++)
        for (ptrdiff_t j = 0; j < n; j++)
            if (i != j && step[i * stride + j] < least) least = step[i * stride + j];
    if (least > 0) {
        int direct = 1 + count_terms(y, TRUNCATION * least);
        if (direct < terms) terms = direct;
    }
    return terms < MAX_TERMS ? (int)terms + 1 : MAX_TERMS;
}

static int64_t matrices_workspace(int64_t n) {
    int64_t terms = n + count_terms(MAX_MEAN_JUMPS, TRUNCATION);
    if (terms > MAX_TERMS) terms = MAX_TERMS;
    /* Rows are counted at the widest vector, so the answer holds for every instruction set. */
    return (SCRATCH_MATRICES + MAX_POWERS + 1 + terms) * n * ((n + 7) / 8 * 8) + 8;
}

/* Checks the input and writes R^0 and R^1. */
static int begin_series(ptrdiff_t n, const double *generator, int64_t n_times, const double *times,
                        double *workspace, series *s) {
    if (n < 1 || n_times < 0) return CM_BAD_ARGUMENT;
    double longest = 0;
    for (int64_t t = 0; t < n_times; t++) {
        if (!is_finite_and_non_negative(times[t])) return CM_BAD_ARGUMENT;
        if (times[t] > longest) longest = times[t];
    }
    s->n = n;
    s->size = n * pad_to_lanes(n);
    s->scratch = aligned(workspace);
    s->powers = s->scratch + SCRATCH_MATRICES * s->size;
    memset(s->powers, 0, (size_t)s->size * sizeof(double));
    for (ptrdiff_t i = 0; i < n; i++) s->powers[i * pad_to_lanes(n) + i] = 1;
    s->rate = dense_step_matrix(n, generator, s->powers + s->size);
    if (s->rate < 0) return CM_BAD_ARGUMENT;
    double jumps = s->rate * longest;
    s->most_jumps = jumps < MAX_MEAN_JUMPS ? jumps : MAX_MEAN_JUMPS;
    s->terms = terms_needed(n, s->powers + s->size, s->most_jumps);
    for (int k = 1; k < s->terms; k++) s->reciprocals[k] = 1.0 / k;
    s->block = 0, s->known = 1;
    return CM_OK;
}

static void add_powers(int highest, series *s) {
    for (int k = s->known + 1; k <= highest; s->known = k++)
        multiply(s->n, s->powers + k / 2 * s->size, s->powers + (k - k / 2) * s->size, 0,
                 s->powers + k * s->size);
}

/* The block length that takes the fewest products over n_times sums (Paterson and Stockmeyer). */
static void compute_powers(int64_t n_times, series *s) {
    double best = ceil(sqrt((double)(s->terms - 1) * (double)n_times));
    s->block = best < s->terms ? (int)best : s->terms - 1;
    if (s->block < s->known) s->block = s->known;
    if (s->block > MAX_POWERS) s->block = MAX_POWERS;
    add_powers(s->block, s);
}

/* Returns the number of squarings for one time, and its y. */
static int halve_time(double time, const series *s, double *mean) {
    double y = s->rate * time;
    int squarings = 0;
    if (y > 0x1p10) {
        int of_rate, of_time; /* taken apart because the product may overflow */
        y = MAX_MEAN_JUMPS * frexp(s->rate, &of_rate) * frexp(time, &of_time);
        squarings = of_rate + of_time - 1;
    }
    for (; y > MAX_MEAN_JUMPS; y *= 0.5) squarings++;
    *mean = y;
    return squarings;
}

/* The terms needed if R^5 <= growth * R^4 in every entry, which then holds for all later powers.
 * The first term left out is compared with the fifth alone, so the sum's error is far smaller. */
static int terms_by_growth(double y, double growth) {
    int k = PROBED_POWER;
    for (double share = 1; share > 0x1p-45 && k < MAX_TERMS; share *= y * growth / k) k++;
    return k;
}

/* Where a few jumps lead everywhere, the powers show that a shorter series will do. */
static void shorten_series(int64_t n_times, const double *times, series *s) {
    if (s->n < LEAST_STATES_TO_PROBE || s->terms <= 3 * PROBED_POWER || !n_times) return;
    add_powers(PROBED_POWER, s);
    const double *highest = s->powers + PROBED_POWER * s->size;
    double growth = largest_ratio(s->size, highest, highest - s->size), y = s->most_jumps;
    if (n_times == 1) halve_time(times[0], s, &y);
    int terms = terms_by_growth(y, growth);
    if (terms < s->terms) s->terms = terms;
}

/* Sets the coefficients y^k / k! for one time and returns the number of squarings. */
static int scale_time(double time, series *s) {
    double y;
    int squarings = halve_time(time, s, &y);
    double coefficient = s->coefficients[0] = 1;
    for (int k = 1; k < s->terms; k++) s->coefficients[k] = coefficient *= y * s->reciprocals[k];
    return squarings;
}

/* Leaves the series in *sum; the two buffers may change places. */
static void sum_series(const series *s, double **sum, double **spare) {
    int first = (s->terms - 2) / s->block * s->block; /* the last block may use R^block too */
    combine(s->size, s->terms - first, s->coefficients + first, s->powers, *sum);
    while ((first -= s->block) >= 0) {
        combine(s->size, s->block, s->coefficients + first, s->powers, *spare);
        multiply(s->n, *sum, s->powers + s->block * s->size, 1, *spare);
        swap_pointers(sum, spare);
    }
    normalize_rows(s->n, *sum);
}

static int transition_matrices(int64_t n, const double *generator, int64_t n_times,
                               const double *times, double *workspace, double *matrices) {
    series s;
    int status = begin_series(n, generator, n_times, times, workspace, &s);
    if (status != CM_OK) return status;
    unsigned float_mode = flush_subnormals();
    shorten_series(n_times, times, &s);
    compute_powers(n_times, &s);
    double *p = s.scratch, *spare = p + s.size;
    for (int64_t t = 0; t < n_times; t++) {
        int squarings = scale_time(times[t], &s);
        sum_series(&s, &p, &spare);
        for (int left = squarings - 1; left >= 0; left--) {
            multiply(n, p, p, 0, spare);
            swap_pointers(&p, &spare);
            if (left % 4) continue;
            normalize_rows(n, p);
            /* However slow a transition is, its entry doubles until the chain has settled. */
            if (left && entries_agree(s.size, p, spare, 0x1p-40)) break;
        }
        unpad(n, p, matrices + t * n * n);
    }
    restore_subnormals(float_mode);
    return CM_OK;
}

/* Reverse-mode differentiation, on transposed weights V. A squaring turns V into P V + V P; all
 * the P commute, so this is done on the way up and none is kept. The weights of each power of R
 * are then summed over the times, and the recursion over powers runs once. */
static int transition_gradient(int64_t n, const double *generator, int64_t n_times,
                               const double *times, const double *weights, double *workspace,
                               double *gradient) {
    series s;
    int status = begin_series(n, generator, n_times, times, workspace, &s);
    if (status != CM_OK) return status;
    ptrdiff_t stride = pad_to_lanes(n), size = s.size;
    double *p = s.scratch, *spare = p + size, *v = spare + size, *next_v = v + size;
    double *of_power = s.powers + (MAX_POWERS + 1) * size;
    unsigned float_mode = flush_subnormals();
    memset(v, 0, (size_t)size * sizeof(double));
    memset(of_power, 0, (size_t)(s.terms * size) * sizeof(double));
    for (int64_t t = 0; t < n_times; t++) {
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t j = 0; j < n; j++) v[j * stride + i] = weights[(t * n + i) * n + j];
        int squarings = scale_time(times[t], &s);
        if (squarings) {
            if (!s.block) compute_powers(n_times - t, &s);
            sum_series(&s, &p, &spare);
        }
        for (int left = squarings - 1; left >= 0; left--) {
            multiply(n, p, v, 0, next_v);
            multiply(n, v, p, 1, next_v);
            swap_pointers(&v, &next_v);
            if (!left) break;
            multiply(n, p, p, 0, spare);
            swap_pointers(&p, &spare);
            if (left % 4 == 0) normalize_rows(n, p);
        }
        vec damping = v_set(exp(-s.coefficients[1]));
        for (ptrdiff_t j = 0; j < size; j += W) {
            vec weight = v_mul(v_load(v + j), damping);
            for (int k = 1; k < s.terms; k++) {
                double *sum = of_power + k * size + j;
                v_store(sum, v_fma(v_set(s.coefficients[k]), weight, v_load(sum)));
            }
        }
    }
    /* The sum of R^a M_k R^b over a + b = k - 1, by Horner's rule from each side. */
    const double *step = s.powers + size;
    for (int k = s.terms - 2; k >= 1; k--)
        multiply(n, step, of_power + (k + 1) * size, 1, of_power + k * size);
    for (int k = s.terms - 2; k >= 1; k--)
        multiply(n, of_power + (k + 1) * size, step, 1, of_power + k * size);
    restore_subnormals(float_mode);
    const double *total = of_power + size;
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++)
            gradient[i * n + j] = (total[j * stride + i] - total[i * stride + i]) / s.rate;
    return CM_OK;
}

#endif
