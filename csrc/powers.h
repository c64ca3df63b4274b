/* Powers of a dense transition matrix that fits in the cache. */
#ifndef CM_POWERS_H
#define CM_POWERS_H

#include <stddef.h>

/* Rows are padded with zeros to a multiple of this. */
#define CM_POWERS_STEP 8

typedef struct cm_powers_kernels {
    /* out = left * right, where left has n_rows rows and right is n x n. Each row is brought back
     * to a sum of one, or its error would double with each squaring. */
    void (*multiply)(ptrdiff_t n_rows, ptrdiff_t n, const double *left, const double *right,
                     double *out);

    /* Whether each of `count` entries is within `tolerance` of the old one, relative to itself. */
    int (*is_unchanged)(ptrdiff_t count, const double *old, const double *values, double tolerance);

    /* How many factors of an n x n matrix it takes for the rows of their product to agree within
     * `tolerance`, relative to each entry; infinity if that cannot be shown. */
    double (*factors_to_agree)(ptrdiff_t n, const double *matrix, double tolerance);
} cm_powers_kernels;

#endif
