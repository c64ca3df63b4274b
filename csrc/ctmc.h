/* Uniformization of continuous-time Markov chains.
 *
 * A generator is given by its off-diagonal rates, which must be finite and non-negative; its
 * diagonal is never read. No sum loses more than a few bits to cancellation, so no probability
 * is negative and those above 1e-280 keep their relative accuracy. Workspaces belong to the
 * caller, are counted in doubles and need no initial value.
 */
#ifndef CM_CTMC_H
#define CM_CTMC_H

#include <stdint.h>

/* The most that (largest exit rate) x (time) may be in uniformize, which takes as many steps. */
#define CM_CTMC_MAX_STEPS 1e10
/* The same in panel_carry, whose first Poisson weight must not underflow. */
#define CM_CTMC_LONGEST_CARRY 600.0

/* Pairs of consecutive observations. The kernel trusts every index to be in range. */
typedef struct {
    int64_t n;                       /* states */
    const int64_t *indptr, *indices; /* the possible jumps, in compressed rows with no diagonal */
    const uint8_t *is_exact;         /* absorbing states whose time of entry is seen */
    /* Origin o is the state sources[o] under row patterns[o] of the rates. Its pairs, bounds[o] to
     * bounds[o + 1], were each seen counts[w] times in the state targets[w] after waits[w]. */
    int64_t n_origins;
    const int64_t *patterns, *sources, *bounds, *targets;
    const double *waits, *counts;
} cm_ctmc_panel;

typedef void (*cm_ctmc_task)(void *work, int64_t part);

/* What the caller lends to the products of large matrices. `spread` runs task(work, part) for each
 * part below `parts`, on any threads, and ends the work by returning non-zero. */
typedef struct {
    void *context;
    int (*spread)(void *context, cm_ctmc_task task, void *work, int64_t parts);
} cm_ctmc_host;

typedef struct cm_ctmc_kernels {
    /* The workspace of uniformize for n states and n_rates stored entries (n * n when dense). */
    int64_t (*uniformize_workspace)(int64_t n, int64_t n_rates);

    /* Solves d pi / dt = pi Q from pi(0) = start, at times in ascending order.
     *
     * Q is in compressed sparse rows, or is n x n in `rates` when indptr is NULL. Row i of
     * `distributions` (n_times x n) receives pi(times[i]), and row i of `occupancies`, unless
     * that is NULL, its integral from 0. `interrupted`, unless NULL, is called every few
     * milliseconds and ends the work by returning non-zero.
     * Returns CM_OK, CM_BAD_ARGUMENT or CM_INTERRUPTED. */
    int (*uniformize)(int64_t n, const int64_t *indptr, const int64_t *indices, const double *rates,
                      const double *start, int64_t n_times, const double *times,
                      int (*interrupted)(void), double *workspace, double *distributions,
                      double *occupancies);

    /* The two halves of uniformize, so that many calls can share the first. `steps` has steps_size
     * doubles, must not move, and suits only the instruction set that prepared it. */
    int64_t (*steps_size)(int64_t n, int64_t n_rates);
    int (*prepare_steps)(int64_t n, const int64_t *indptr, const int64_t *indices,
                         const double *rates, double *steps);
    int64_t (*walk_workspace)(int64_t n);
    int (*follow_steps)(const double *steps, const double *start, int64_t n_times,
                        const double *times, int (*interrupted)(void), double *workspace,
                        double *distributions, double *occupancies);

    /* The workspace of transition_matrices and follow_by_squaring, for up to n_times times. */
    int64_t (*matrices_workspace)(int64_t n, int64_t n_times);

    /* Writes exp(Q t) (n x n) for each of the times, which may be in any order and of any size.
     * `host` may be NULL. Returns CM_OK, CM_BAD_ARGUMENT or CM_INTERRUPTED. */
    int (*transition_matrices)(int64_t n, const double *generator, int64_t n_times,
                               const double *times, const cm_ctmc_host *host, double *workspace,
                               double *matrices);

    /* The results of uniformize by way of transition_matrices, for a start that sums to 1. */
    int (*follow_by_squaring)(int64_t n, const double *generator, const double *start,
                              int64_t n_times, const double *times, const cm_ctmc_host *host,
                              double *workspace, double *distributions, double *occupancies);

    int64_t (*gradient_workspace)(int64_t n, int64_t n_times);

    /* Writes the derivative of sum_t <weights[t], exp(Q times[t])> with respect to each rate
     * Q[i, j], where Q[i, i] moves so that the row still sums to zero. The diagonal of `gradient`
     * (n x n) is set to zero. Returns CM_OK or CM_BAD_ARGUMENT. */
    int (*transition_gradient)(int64_t n, const double *generator, int64_t n_times,
                               const double *times, const double *weights, double *workspace,
                               double *gradient);

    int64_t (*logarithm_workspace)(int64_t n);

    /* Writes ln exp(Q time) (n x n), which stays accurate far below 1e-280. Given log_weights, it
     * writes instead what transition_gradient would for their exponentials.
     * Returns CM_OK or CM_BAD_ARGUMENT. */
    int (*log_transition_matrix)(int64_t n, const double *generator, double time,
                                 const double *log_weights, double *workspace, double *out);

    int64_t (*panel_workspace)(int64_t n, int64_t n_jumps, double longest);

    /* Writes each pair's probability, or its density if the target is exact, and adds to `gradient`
     * the derivative of sum(counts * log(entries)) by `rates`; both have a column for each jump.
     * A pair whose wait times the largest exit rate exceeds `longest`, which should be above 1, is
     * left out, with an entry of -1. Returns CM_OK or CM_BAD_ARGUMENT. */
    int (*panel_entries)(const cm_ctmc_panel *panel, const double *rates, double longest,
                         double *workspace, double *entries, double *gradient);

    /* For a panel with one pair an origin, each beginning at a row of `starts` (n_origins x n) that
     * sums to at most 1. If `gradient` is NULL, `vectors` receives start P(t), with densities at
     * the exact states. Otherwise each of its rows, end, becomes P(t) end, and the derivative of
     * start P(t) end is added to `gradient`. A series stops at a weight below its tolerance.
     * Returns CM_OK, or CM_BAD_ARGUMENT, also if a pair exceeds `longest`. */
    int (*panel_carry)(const cm_ctmc_panel *panel, const double *rates, double longest,
                       const double *starts, const double *tolerances, double *workspace,
                       double *vectors, double *gradient);

    int64_t (*stiff_workspace)(int64_t n, int64_t n_jumps, int64_t levels);

    /* As panel_entries, by squaring, for waits that times the largest exit rate are below
     * 2^(levels - 1). Neighbouring origins of one pattern share their matrices. */
    int (*stiff_entries)(const cm_ctmc_panel *panel, const double *rates, int64_t levels,
                         double *workspace, double *entries, double *gradient);
} cm_ctmc_kernels;

#endif
