/* Passes over parameters and samples: what a fit does before and between its E-steps. */
#ifndef CM_ESTIMATES_H
#define CM_ESTIMATES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double variance;
    double within; /* the pooled variance of the groups left by cutting at the widest gaps */
    double finest; /* the least extent of a run of distinct values; infinite if there is none */
} cm_column;

enum { CM_PRODUCT_ROWS = 8 };

/* Sums over the rows of each state. Without second, they are about the given centers. With it, each
 * state's first row becomes its center, so that an offset in the data costs no digits. */
typedef struct {
    ptrdiff_t n_states, width;
    ptrdiff_t padded; /* 0 for squares; for matrices, width rounded up to a multiple of 8 */
    double *occupancy, *centers, *first;
    double *second; /* width for each state, or the lower triangle of width rows of padded */
} cm_state_sums;

typedef struct cm_estimates_kernels {
    /* Whether low <= x <= high for every value; false if one is NaN. */
    int (*all_within)(const double *values, ptrdiff_t n, double low, double high);
    /* The largest value other than NaN, or -1; NaN unless all those are whole and not negative. */
    double (*largest_count)(const double *values, ptrdiff_t n);
    /* Each row of weights over its sum; the fallback's row where that is at most least.
     * With keep_zeros, a weight counts only where the fallback is not zero, and out may be that. */
    void (*normalize_rows)(const double *weights, const double *fallback, ptrdiff_t n_rows,
                           ptrdiff_t width, int keep_zeros, double least, double *out);
    /* The largest value, and the number of those that are not zero. */
    void (*outline_row)(const double *values, ptrdiff_t n, double out[2]);
    /* 1 / sqrt(x) for finite positive x, within 1 ulp. */
    void (*inverse_roots)(const double *x, ptrdiff_t n, double *out);
    /* e^x for any x. out may be x. */
    void (*exps)(const double *x, ptrdiff_t n, double *out);
    /* Describes n >= 1 ascending values, which it overwrites. work: n_groups. */
    cm_column (*describe_column)(double *ascending, ptrdiff_t n, ptrdiff_t n_groups,
                                 ptrdiff_t run_length, double *work);
    /* -inf where x is not positive. out may be x. */
    void (*digammas)(const double *x, ptrdiff_t n, double *out);
    /* The sum of lgamma(p) - lgamma(q) + (q - p) digamma(q), for positive p and q. */
    double (*gamma_divergence)(const double *q, const double *p, ptrdiff_t n);
    /* Adds the finite rows whose state is in range, and returns how many of those in range are not
     * finite. weights may be NULL. work: n_states * CM_PRODUCT_ROWS * (padded + 2) zeros. */
    ptrdiff_t (*sum_rows)(const double *rows, const int64_t *states, const double *weights,
                          ptrdiff_t n_rows, const cm_state_sums *sums, double *work);
} cm_estimates_kernels;

#endif
