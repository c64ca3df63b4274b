/* Draws from cumulative probabilities. */
#ifndef CM_SEARCH_H
#define CM_SEARCH_H

#include <stdint.h>

/* The first of `count` ascending values above `target`, or the last. The search has no branch on
 * the values, which a random target would mispredict. */
static inline int64_t first_above(const double *values, int64_t count, double target) {
    int64_t first = 0;
    while (count > 1) {
        int64_t half = count / 2;
        first += values[first + half - 1] <= target ? half : 0;
        count -= half;
    }
    return first;
}

#endif
