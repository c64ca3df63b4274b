/* The distributions of future states, and the moments of what they emit. */
#ifndef CM_FORECAST_H
#define CM_FORECAST_H

#include <stddef.h>

/* Row r starts at values + r * stride. */
typedef struct {
    double *values;
    ptrdiff_t stride;
} cm_spaced_rows;

typedef struct cm_forecast_kernels {
    /* For each of `count` distributions over n states, writes the next `steps`, one after another
     * from its row of `out`. After a row of zeros comes `start`. Every result sums to 1. */
    int (*propagate)(ptrdiff_t n, const double *start, const double *transmat, ptrdiff_t count,
                     cm_spaced_rows latest, ptrdiff_t steps, cm_spaced_rows out);

    /* The count x width moments of mixtures with count x n weights, from the n x width moments of
     * their parts. No large squares are subtracted. */
    int (*mix)(ptrdiff_t count, ptrdiff_t n, ptrdiff_t width, const double *weights,
               const double *means, const double *variances, double *out_means,
               double *out_variances);
} cm_forecast_kernels;

#endif
