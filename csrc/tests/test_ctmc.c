/* Checks the continuous-time kernels of every supported instruction set against closed forms. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctmc.h"
#include "dispatch.h"
#include "status.h"

static int failures;

static void expect(int passed, const char *what, int n) {
    if (passed) return;
    printf("%s, %d states: %s\n", cm_active_kernels()->isa, n, what);
    failures++;
}

static int close_to(double got, double want) { return fabs(got - want) <= 1e-11 * fabs(want); }

static double poisson(int k, double mean) { return exp(k * log(mean) - mean - lgamma(k + 1.0)); }

/* Exactly as large as asked, and full of NaN: a sanitizer sees overruns, the result stale reads. */
static double *doubles(int64_t count) {
    double *values = malloc((size_t)count * sizeof *values);
    if (!values) exit(2);
    for (int64_t i = 0; i < count; i++) values[i] = NAN;
    return values;
}

/* A pure birth chain at rate 1 that visits the states 0, stride, 2 stride, ... modulo n, or with
 * stride 0 zigzags between the ends, so that every jump lies on a diagonal of its own. */
static int visited(int k, int n, int stride) {
    return stride ? k * stride % n : k % 2 ? n - 1 - k / 2 : k / 2;
}

static void check_birth_chain(const cm_ctmc_kernels *kernels, int n, int stride) {
    const double times[] = {0.01, 3, 40};
    double *generator = doubles(n * n), *start = doubles(n), *rates = doubles(n);
    int64_t indptr[65] = {0}, indices[64];
    for (int i = 0; i < n * n; i++) generator[i] = 0;
    for (int k = 0; k + 1 < n; k++)
        generator[visited(k, n, stride) * n + visited(k + 1, n, stride)] = 1;
    for (int i = 0, e = 0; i < n; indptr[++i] = e) {
        start[i] = i == 0;
        for (int j = 0; j < n; j++)
            if (generator[i * n + j] > 0) indices[e] = j, rates[e++] = 1;
    }

    double *rows = doubles(3 * n), *integrals = doubles(3 * n);
    for (int dense = 0; dense < 2; dense++) {
        double *workspace = doubles(kernels->uniformize_workspace(n, dense ? n * n : n - 1));
        int status =
            kernels->uniformize(n, dense ? NULL : indptr, indices, dense ? generator : rates, start,
                                3, times, NULL, workspace, rows, integrals);
        expect(status == CM_OK, "uniformize status", n);
        for (int t = 0; t < 3; t++) {
            for (int k = 0; k + 1 < n; k++)
                expect(close_to(rows[t * n + visited(k, n, stride)], poisson(k, times[t])),
                       "distribution", n);
            expect(close_to(integrals[t * n], -expm1(-times[t])), "occupancy", n);
        }
        free(workspace);
    }

    double *workspace = doubles(kernels->matrices_workspace(n, 3));
    double *matrices = doubles(3 * n * n), *gradient = doubles(n * n);
    expect(kernels->transition_matrices(n, generator, 3, times, NULL, workspace, matrices) == CM_OK,
           "matrices status", n);
    for (int t = 0; t < 3; t++)
        for (int k = 0; k + 1 < n; k++)
            expect(close_to(matrices[t * n * n + visited(k, n, stride)], poisson(k, times[t])),
                   "matrix", n);

    kernels->follow_by_squaring(n, generator, start, 3, times, NULL, workspace, rows, integrals);
    for (int t = 0; t < 3; t++) {
        for (int j = 0; j < n; j++)
            expect(close_to(rows[t * n + j], matrices[t * n * n + j]), "row", n);
        expect(close_to(integrals[t * n], -expm1(-times[t])), "occupancy by squaring", n);
    }
    free(workspace);
    workspace = doubles(kernels->gradient_workspace(n, 3));

    /* P[0, 0] = exp(-q t), whose derivative is -t exp(-q t). */
    double slope = 0;
    for (int i = 0; i < 3 * n * n; i++) matrices[i] = i % (n * n) == 0;
    for (int t = 0; t < 3; t++) slope -= times[t] * exp(-times[t]);
    kernels->transition_gradient(n, generator, 3, times, matrices, workspace, gradient);
    expect(close_to(gradient[visited(1, n, stride)], slope), "gradient", n);

    double *log_workspace = doubles(kernels->logarithm_workspace(n));
    kernels->log_transition_matrix(n, generator, 2000, NULL, log_workspace, matrices);
    for (int k = 0; k + 1 < n; k++)
        expect(close_to(matrices[visited(k, n, stride)], k * log(2000) - 2000 - lgamma(k + 1.0)),
               "logarithm", n);
    free(log_workspace);

    generator[1] = -1;
    expect(kernels->transition_matrices(n, generator, 3, times, NULL, workspace, matrices) ==
               CM_BAD_ARGUMENT,
           "negative rate", n);
    free(generator), free(start), free(rates), free(rows), free(integrals);
    free(workspace), free(matrices), free(gradient);
}

/* A birth chain whose last state is exact, from each state to the last but one and to the last. */
static void check_panel(const cm_ctmc_kernels *kernels) {
    enum { N = 12, JUMPS = N - 1, PAIRS = 2 * JUMPS };
    int64_t indptr[N + 1], indices[JUMPS], patterns[JUMPS] = {0}, bounds[N], targets[PAIRS];
    uint8_t is_exact[N] = {0};
    double rates[JUMPS], gradient[JUMPS] = {0}, waits[PAIRS], counts[PAIRS], entries[PAIRS];
    for (int i = 0; i < N; i++) indptr[i] = i, bounds[i] = 2 * i;
    for (int i = 0; i < JUMPS; i++) indices[i] = i + 1, rates[i] = 1;
    for (int w = 0; w < PAIRS; w++) targets[w] = N - 2 + w % 2, waits[w] = w + 1, counts[w] = 1;
    indptr[N] = JUMPS, is_exact[N - 1] = 1;
    cm_ctmc_panel panel = {N,      indptr, indices, is_exact, JUMPS, patterns,
                           indptr, bounds, targets, waits,    counts};
    double *workspace = doubles(kernels->panel_workspace(N, JUMPS, PAIRS - 1)), slope = 0;
    expect(kernels->panel_entries(&panel, rates, PAIRS - 1, workspace, entries, gradient) == CM_OK,
           "panel status", N);
    expect(entries[PAIRS - 1] == -1, "a wait beyond the longest", N);
    for (int w = 0; w < PAIRS - 1; w++) {
        expect(close_to(entries[w], poisson(N - 2 - w / 2, waits[w])), "panel entry", N);
        slope += N - 2 - w / 2 + w % 2 - waits[w];
    }
    for (int i = 1; i < JUMPS; i++) gradient[0] += gradient[i];
    expect(close_to(gradient[0], slope), "panel gradient", N);
    free(workspace);

    workspace = doubles(kernels->stiff_workspace(N, JUMPS, 6));
    for (int i = 0; i < JUMPS; i++) gradient[i] = 0;
    expect(kernels->stiff_entries(&panel, rates, 6, workspace, entries, gradient) == CM_OK,
           "stiff status", N);
    for (int w = 0; w < PAIRS; w++)
        expect(close_to(entries[w], poisson(N - 2 - w / 2, waits[w])), "stiff entry", N);
    for (int i = 1; i < JUMPS; i++) gradient[0] += gradient[i];
    expect(close_to(gradient[0], slope + 1 - PAIRS), "stiff gradient", N);
    free(workspace);

    double starts[JUMPS * N] = {0}, tolerances[JUMPS] = {0}, out[JUMPS * N];
    for (int i = 0; i < JUMPS * N; i++) starts[i] = i % N == 0;
    panel.bounds = indptr;
    workspace = doubles(kernels->panel_workspace(N, JUMPS, N));
    kernels->panel_carry(&panel, rates, N, starts, tolerances, workspace, out, NULL);
    for (int i = 0; i < JUMPS * N; i++)
        expect(close_to(out[i], poisson(i % N - is_exact[i % N], waits[i / N])), "carry", N);
    for (int i = 0; i < JUMPS * N; i++) out[i] = i % N == 3;
    kernels->panel_carry(&panel, rates, N, starts, tolerances, workspace, out, gradient);
    for (int w = 0; w < JUMPS; w++)
        expect(close_to(out[w * N], poisson(3, waits[w])), "carry back", N);
    free(workspace);
}

/* Enough times to be summed in tiles, and some left over. */
static void check_many_times(const cm_ctmc_kernels *kernels, int n) {
    enum { TIMES = 19 };
    double times[TIMES], *generator = doubles(n * n), *matrices = doubles(TIMES * n * n);
    double *workspace = doubles(kernels->matrices_workspace(n, TIMES));
    for (int i = 0; i < n * n; i++) generator[i] = i % n == i / n + 1;
    for (int t = 0; t < TIMES; t++) times[t] = 0.01 * (1 + t * t);
    int status =
        kernels->transition_matrices(n, generator, TIMES, times, NULL, workspace, matrices);
    expect(status == CM_OK, "many times status", n);
    for (int t = 0; t < TIMES; t++)
        for (int k = 0; k + 1 < n; k++)
            expect(close_to(matrices[t * n * n + k], poisson(k, times[t])), "many times", n);
    free(generator), free(matrices), free(workspace);
}

static int always(void) { return 1; }

static void check_refusals(const cm_ctmc_kernels *kernels) {
    const int64_t indptr[] = {0, 1, 2}, inside[] = {1, 0}, outside[] = {1, 2};
    const double rates[] = {1, 2}, start[] = {1, 0}, descending[] = {2, 1}, far[] = {1e9, 1e18};
    double *workspace = doubles(kernels->uniformize_workspace(2, 2)), rows[4];
#define STATUS(indices, n_times, times)                                                            \
    kernels->uniformize(2, indptr, indices, rates, start, n_times, times, always, workspace, rows, \
                        NULL)
    expect(STATUS(outside, 1, descending) == CM_BAD_ARGUMENT, "index out of range", 2);
    expect(STATUS(inside, 2, descending) == CM_BAD_ARGUMENT, "descending times", 2);
    expect(STATUS(inside, 2, far) == CM_BAD_ARGUMENT, "too many steps", 2);
    expect(STATUS(inside, 1, far) == CM_INTERRUPTED, "interruption", 2);
    free(workspace);
}

int main(void) {
    for (int i = 0; cm_supported_isa(i); i++) {
        cm_use_isa(cm_supported_isa(i));
        const cm_ctmc_kernels *kernels = cm_active_kernels()->ctmc;
        for (int n = 2; n <= 64; n += n < 18 ? 1 : 23) {
            check_birth_chain(kernels, n, 1);
            check_many_times(kernels, n);
            check_birth_chain(kernels, n, n - 1);
            check_birth_chain(kernels, n, 0);
        }
        check_panel(kernels);
        check_refusals(kernels);
    }
    return failures != 0;
}
