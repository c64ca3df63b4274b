/* P(t) = exp(Q t), its integral and its derivative, for dense generators.
 *
 * P(t) is the series for t / 2^s, squared s times. Rescaling the rows to sum to 1 keeps rounding
 * errors from doubling with each squaring.
 */
#ifndef CM_CTMC_MATRICES_H
#define CM_CTMC_MATRICES_H

#include "series.h"

static int64_t matrices_workspace(int64_t n, int64_t n_times) {
    int64_t rows = larger(MAX_TERMS + 4, shares_passes(n, n_times) ? 2 * MOST_AT_ONCE * n : 0);
    return series_space(n, n_times) + rows * widest_row(n);
}

static int64_t gradient_workspace(int64_t n, int64_t n_times) {
    int64_t terms = smaller(n + count_terms(MAX_MEAN_JUMPS, TRUNCATION), MAX_TERMS);
    return series_space(n, n_times) + terms * n * widest_row(n);
}

/* Squares *p, and returns whether the `left` squarings to come would change nothing. However slow a
 * transition is, its entry doubles until the chain has settled. */
CM_INLINE int square(series *s, int left, double **p, double **spare) {
    multiply(&s->products, *p, *p, 0, *spare);
    swap_pointers(p, spare);
    int is_due = left % 4 == 0, may_settle = left && (is_due || s->n >= LEAST_STATES_TO_PLAN);
    int settled = may_settle && entries_agree(s->size, *p, *spare, 0x1p-40);
    if (is_due || settled) normalize_rows(s->n, 0, *p);
    return settled || s->products.interrupted;
}

CM_INLINE void square_into(series *s, int left, double **p, double **spare, double *out) {
    while (left && !square(s, --left, p, spare)) continue;
    unpad(s->n, *p, out);
}

/* P(t) for TILE_ROWS times, by blocks. */
static void tile_of_matrices(series *s, const double *times, double *matrices) {
    double coefficients[TILE_ROWS * MAX_TERMS], *sums = s->rest,
                                                *spares = sums + TILE_ROWS * s->size;
    int left[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) {
        left[r] = scale_time(times[r], s);
        memcpy(coefficients + r * MAX_TERMS, s->coefficients, (size_t)s->terms * sizeof(double));
    }
    sum_by_blocks(s, TILE_ROWS, coefficients, &sums, &spares);
    for (int r = 0; r < TILE_ROWS; r++) {
        double *p = sums + r * s->size, *spare = s->scratch;
        normalize_rows(s->n, 1, p);
        square_into(s, left[r], &p, &spare, matrices + r * s->n * s->n);
    }
}

static int transition_matrices(int64_t n, const double *generator, int64_t n_times,
                               const double *times, const cm_ctmc_host *host, double *workspace,
                               double *matrices) {
    series s;
    int status = begin_series(n, generator, n_times, times, host, workspace, &s);
    if (status != CM_OK) return status;
    const int is_shared = shares_passes(n, n_times);
    if (!plan_sparse(n_times, times, &s)) plan_series(n_times, times, is_shared, &s);
    double *p = s.scratch, *spare = p + s.size;
    int64_t t = 0;
    for (; is_shared && s.scheme == BY_BLOCKS && t + TILE_ROWS <= n_times; t += TILE_ROWS)
        tile_of_matrices(&s, times + t, matrices + t * n * n);
    for (; t < n_times && !s.products.interrupted; t++) {
        int left = scale_time(times[t], &s);
        sum_series(&s, &p, &spare);
        square_into(&s, left, &p, &spare, matrices + t * n * n);
    }
    return end_series(&s);
}

CM_INLINE void rescale_row(ptrdiff_t n, const double *row, double total, double *out) {
    double sum = sum_of(row, pad_to_lanes(n));
    for (ptrdiff_t j = 0; j < n; j++) out[j] = row[j] / sum * total;
}

/* The occupancy doubles its time by L(2t) = L(t) + L(t) P(t). The last few squarings are left to
 * the vectors, for which a whole matrix product costs as much as dozens of steps. */
static int follow_by_squaring(int64_t n, const double *generator, const double *start,
                              int64_t n_times, const double *times, const cm_ctmc_host *host,
                              double *workspace, double *distributions, double *occupancies) {
    series s;
    int status = begin_series(n, generator, n_times, times, host, workspace, &s);
    if (status != CM_OK) return status;
    plan_series(n_times, times, 0, &s);
    const ptrdiff_t stride = pad_to_lanes(n);
    const int by_vectors = (int)larger(highest_bit((uint64_t)n) - 3, 0);
    double *p = s.scratch, *spare = p + s.size, tails[MAX_TERMS];
    double *x = s.rest, *next = x + stride, *integral = next + stride, *walk = integral + stride;
    fill(walk + stride - W, W, 0);
    memcpy(walk, start, (size_t)n * sizeof(double));
    int walked = 1;
    for (int64_t t = 0; t < n_times && !s.products.interrupted; t++) {
        int left = scale_time(times[t], &s), settled = 0;
        for (; walked < s.terms && (occupancies || !left); walked++)
            times_matrix(n, walk + (walked - 1) * stride, s.powers, walk + walked * stride);
        if (occupancies) {
            double tail = 0;
            for (int k = s.terms - 1; k >= 0; k--) tails[k] = tail += s.coefficients[k] / (k + 1);
            combine(stride, s.terms, tails, walk, integral);
            rescale_row(n, integral, ldexp(times[t], -left), integral);
        }
        if (!left) {
            combine(stride, s.terms, s.coefficients, walk, x);
        } else {
            sum_series(&s, &p, &spare);
            while (left > by_vectors && !settled) {
                if (occupancies) times_matrix(n, integral, p, next);
                for (ptrdiff_t j = 0; occupancies && j < n; j++) integral[j] += next[j];
                settled = square(&s, --left, &p, &spare);
            }
            int steps = settled ? 1 : 1 << left;
            memcpy(x, integral, occupancies ? (size_t)n * sizeof(double) : 0);
            for (int k = 1; occupancies && k < steps; k++) {
                times_matrix(n, x, p, next);
                swap_pointers(&x, &next);
                for (ptrdiff_t j = 0; j < n; j++) integral[j] += x[j];
            }
            for (int k = 0; k < steps; k++) {
                times_matrix(n, k ? x : start, p, next);
                swap_pointers(&x, &next);
            }
        }
        double *row = distributions + t * n;
        rescale_row(n, x, 1, row);
        double at_rest = settled ? times[t] - ldexp(times[t], -left) : 0;
        for (ptrdiff_t j = 0; occupancies && j < n; j++)
            occupancies[t * n + j] = integral[j] + at_rest * row[j];
    }
    return end_series(&s);
}

/* Reverse-mode differentiation, on transposed weights V. A squaring turns V into P V + V P; all
 * the P commute, so this is done on the way up and none is kept. The weights of each power of R
 * are then summed over the times, and the recursion over powers runs once. */
static int transition_gradient(int64_t n, const double *generator, int64_t n_times,
                               const double *times, const double *weights, double *workspace,
                               double *gradient) {
    series s;
    int status = begin_series(n, generator, n_times, times, NULL, workspace, &s);
    if (status != CM_OK) return status;
    ptrdiff_t stride = pad_to_lanes(n), size = s.size;
    double *p = s.scratch, *spare = p + size, *v = spare + size, *next_v = v + size;
    double *of_power = s.rest;
    memset(v, 0, (size_t)size * sizeof(double));
    memset(of_power, 0, (size_t)(s.terms * size) * sizeof(double));
    for (int64_t t = 0; t < n_times; t++) {
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t j = 0; j < n; j++) v[j * stride + i] = weights[(t * n + i) * n + j];
        int squarings = scale_time(times[t], &s);
        if (squarings) {
            if (!s.block) add_powers(s.block = best_block(n_times - t, s.terms, &s), &s);
            sum_series(&s, &p, &spare);
        }
        for (int left = squarings - 1; left >= 0; left--) {
            multiply(&s.products, p, v, 0, next_v);
            multiply(&s.products, v, p, 1, next_v);
            swap_pointers(&v, &next_v);
            if (!left) break;
            multiply(&s.products, p, p, 0, spare);
            swap_pointers(&p, &spare);
            if (left % 4 == 0) normalize_rows(n, 0, p);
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
    const double *step = s.powers;
    for (int k = s.terms - 2; k >= 1; k--)
        multiply(&s.products, step, of_power + (k + 1) * size, 1, of_power + k * size);
    for (int k = s.terms - 2; k >= 1; k--)
        multiply(&s.products, of_power + (k + 1) * size, step, 1, of_power + k * size);
    end_series(&s);
    const double *total = of_power + size;
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++)
            gradient[i * n + j] = (total[j * stride + i] - total[i * stride + i]) / s.rate;
    return CM_OK;
}

#endif
