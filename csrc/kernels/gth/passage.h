/* Reads the rows of a first-passage problem straight from the chain's matrix. */
#include "gth.h"
#include "simd/arrays.h"

static double passage_row(const double *restrict weights, ptrdiff_t n, ptrdiff_t state,
                          const cm_stretch *stretches, ptrdiff_t n_inside, ptrdiff_t width,
                          double *restrict row) {
    const double sum = sum_of(weights, state) + sum_of(weights + state + 1, n - state - 1);
    const double total = sum > 0 ? sum : 1.0, scale = 1.0 / total;
    double *rewards = row + n_inside + 1, outside = 0.0;
    fill(rewards, width - n_inside - 1, 0.0);
    for (ptrdiff_t j = 0; j < n; j = stretches++->end) {
        const ptrdiff_t size = stretches->end - j;
        if (stretches->exit == CM_NO_EXIT) {
            for (ptrdiff_t k = 0; k < size; k++) row[k] = weights[j + k] * scale;
            if (j <= state && state < j + size) row[state - j] = 0.0;
            row += size;
        } else {
            const double share = (size == 1 ? weights[j] : sum_of(weights + j, size)) * scale;
            outside += share;
            rewards[1 + stretches->exit] += share;
        }
    }
    rewards[-1] = outside;
    rewards[0] = scale;
    return total;
}
