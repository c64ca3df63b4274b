/* The vectorised part of dense state elimination; see elimination/elimination.h. */
#ifndef CM_GTH_H
#define CM_GTH_H

#include <stddef.h>

typedef struct cm_gth_kernels {
    /* Eliminates states first..last-1 of the n rows of `front`, whose rows and columns
     * first..last-1 already hold the effect of earlier states. Columns from n up to `width` are
     * right-hand sides. Each state is left with its pivot on the diagonal, jump probabilities to
     * the right of it and incoming weights below. Returns the first state whose pivot underflows,
     * or -1. */
    ptrdiff_t (*eliminate_panel)(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                                 double *front);
} cm_gth_kernels;

#endif
