/* Reads the rows of a first-passage problem straight from the chain's matrix. */
#include "gth.h"
#include "simd/arrays.h"

static void passage_row(const double *restrict weights, ptrdiff_t n, ptrdiff_t state,
                        const cm_stretch *stretches, int timed, ptrdiff_t width,
                        double *restrict row) {
    const double scale =
        1.0 / (sum_of(weights, state) + sum_of(weights + state + 1, n - state - 1));
    double outside = 0.0, reward = timed;
    ptrdiff_t filled = 0;
    for (ptrdiff_t j = 0; j < n; j = stretches++->end) {
        const ptrdiff_t size = stretches->end - j;
        if (stretches->role == CM_INSIDE) {
            for (ptrdiff_t k = 0; k < size; k++) row[filled + k] = weights[j + k] * scale;
            if (j <= state && state < j + size) row[filled + state - j] = 0.0;
            filled += size;
        } else {
            const double total = size == 1 ? weights[j] : sum_of(weights + j, size);
            outside += total;
            if (stretches->role == CM_GOAL) reward += total;
        }
    }
    row[filled] = outside * scale;
    row[filled + 1] = reward * scale;
    fill(row + filled + 2, width - filled - 2, 0.0);
}
