/* ln P(t) and its derivative, for entries too small for a double.
 *
 * The series and squarings of matrices.h, with every matrix held as logarithms. Rows are padded
 * with -inf.
 */
#ifndef CM_CTMC_LOGARITHMS_H
#define CM_CTMC_LOGARITHMS_H

#include "matrices.h"

enum { LOG_DEGREE = 22, LOG_MATRICES = 6 };
#define LEAST_ACCURATE 1e-280
#define LOG_TOO_SMALL_TO_ADD (-45.0)

static int64_t logarithm_workspace(int64_t n) {
    return LOG_MATRICES * n * widest_row(n) + 8 + matrices_workspace(n, 1);
}

/* The product of a and b times e^shift, added to `out`. */
static void add_log_product(ptrdiff_t n, const double *a, const double *b, double shift,
                            double *out) {
    ptrdiff_t stride = pad_to_lanes(n);
    for (const double *row = a; row < a + n * stride; row += stride, out += stride) {
        ptrdiff_t first = 0, end = n;
        while (first < end && row[first] == -INFINITY) first++;
        while (end > first && row[end - 1] == -INFINITY) end--;
        for (ptrdiff_t j = 0; j < stride; j += W) {
            vec kept = v_sub(v_load(out + j), v_set(shift)), top = v_max(kept, v_set(-DBL_MAX));
            for (ptrdiff_t k = first; k < end; k++)
                top = v_max(top, v_add(v_set(row[k]), v_load(b + k * stride + j)));
            if (!m_bits(v_lt(v_set(-DBL_MAX), top))) continue;
            vec sum = v_exp(v_sub(kept, top));
            for (ptrdiff_t k = first; k < end; k++) {
                vec term = v_sub(v_add(v_set(row[k]), v_load(b + k * stride + j)), top);
                if (m_bits(v_lt(v_set(LOG_TOO_SMALL_TO_ADD), term))) sum = v_add(sum, v_exp(term));
            }
            v_store(out + j, v_add(top, v_add(v_log(sum), v_set(shift))));
        }
    }
}

/* The logarithms of e^diagonal times the identity. */
static void set_log_diagonal(ptrdiff_t n, double diagonal, double *matrix) {
    fill(matrix, n * pad_to_lanes(n), -INFINITY);
    for (ptrdiff_t i = 0; i < n; i++) matrix[i * pad_to_lanes(n) + i] = diagonal;
}

/* For rows that already sum to about 1. */
static void normalize_log_rows(ptrdiff_t n, double *matrix) {
    ptrdiff_t stride = pad_to_lanes(n);
    for (double *row = matrix; row < matrix + n * stride; row += stride) {
        vec total = v_zero();
        for (ptrdiff_t j = 0; j < stride; j += W) total = v_add(total, v_exp(v_load(row + j)));
        total = v_log(v_set(v_sum(total)));
        for (ptrdiff_t j = 0; j < stride; j += W) v_store(row + j, v_sub(v_load(row + j), total));
    }
}

/* Whether every jump from an entry of p that is accurate leads to another. */
static int is_accurate(ptrdiff_t n, const double *generator, const double *p) {
    for (const double *row = p; row < p + n * n; row += n)
        for (ptrdiff_t j = 0; j < n; j++)
            for (ptrdiff_t k = 0; row[j] < LEAST_ACCURATE && k < n; k++)
                if (row[k] >= LEAST_ACCURATE && generator[k * n + j] > 0) return 0;
    return 1;
}

/* Writes ln P(time / 2^s) from plain doubles and returns s; or 0 if doubles do not hold it. */
static int start_from_doubles(ptrdiff_t n, const double *generator, double rate, double time,
                              double *plain, double *workspace, double *logs) {
    double y;
    int squarings = halve_time(time, rate, 500, &y); /* every state may then still be stayed in */
    time = ldexp(time, -squarings);
    if (squarings) transition_matrices(n, generator, 1, &time, NULL, workspace, plain);
    if (!squarings || !is_accurate(n, generator, plain)) return 0;
    pad(n, plain, logs);
    take_logs(logs, n * pad_to_lanes(n));
    return squarings;
}

static int log_transition_matrix(int64_t n, const double *generator, double time,
                                 const double *log_weights, double *workspace, double *out) {
    if (n < 1 || !is_finite_and_non_negative(time)) return CM_BAD_ARGUMENT;
    ptrdiff_t stride = pad_to_lanes(n), size = n * stride;
    double *step = aligned(workspace), *p = step + size, *next_p = p + size;
    double *direction = next_p + size, *slope = direction + size, *next_slope = slope + size;
    double least, rate = dense_step_matrix(n, generator, step, &least);
    if (rate < 0) return CM_BAD_ARGUMENT;

    /* However improbable its end, a path then makes about one jump at most in each piece. */
    int squarings = 1 + (int)ceil(fmax(log2(rate) + log2(time), log2((double)n)));
    double log_piece = log(time) - squarings * LN2, mean = rate * ldexp(time, -squarings);
    fill(direction, size, -INFINITY);
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j < n; j++) {
            double entry = i == j ? rate * step[i * stride + i] : generator[i * n + j];
            step[i * stride + j] = library_log(entry) + log_piece;
            if (log_weights) direction[j * stride + i] = log_weights[i * n + j] + log_piece;
        }
        fill(step + i * stride + n, stride - n, -INFINITY);
    }
    set_log_diagonal(n, -mean, p);
    fill(slope, size, -INFINITY);
    int fewer = log_weights
                    ? 0
                    : start_from_doubles(n, generator, rate, time, next_p, next_slope + size, p);
    if (fewer) squarings = fewer;
    for (int k = fewer ? 0 : LOG_DEGREE; k > 0; k--) {
        if (log_weights) {
            fill(next_slope, size, -INFINITY);
            add_log_product(n, direction, p, -log(k), next_slope);
            add_log_product(n, step, slope, -log(k), next_slope);
            swap_pointers(&slope, &next_slope);
        }
        set_log_diagonal(n, -mean, next_p);
        add_log_product(n, step, p, -log(k), next_p);
        swap_pointers(&p, &next_p);
    }
    for (; squarings > 0; squarings--) {
        if (log_weights) {
            fill(next_slope, size, -INFINITY);
            add_log_product(n, slope, p, 0, next_slope);
            add_log_product(n, p, slope, 0, next_slope);
            swap_pointers(&slope, &next_slope);
        }
        fill(next_p, size, -INFINITY);
        add_log_product(n, p, p, 0, next_p);
        swap_pointers(&p, &next_p);
        normalize_log_rows(n, p);
    }
    if (!log_weights) unpad(n, p, out);
    for (ptrdiff_t i = 0; log_weights && i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++)
            out[i * n + j] = exp(fmin(slope[j * stride + i], 650)) - exp(slope[i * stride + i]);
    return CM_OK;
}

#endif
