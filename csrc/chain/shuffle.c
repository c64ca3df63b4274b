/* Random contingency tables with fixed margins, for the test of order. */
#include <math.h>
#include <stdlib.h>

#include "chain.h"
#include "status.h"

#define TABULATED 256

/* A position below `count`, from the SplitMix64 generator. */
static int64_t random_below(int64_t count, uint64_t *seed) {
    uint64_t z = *seed += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    z ^= z >> 31;
    return (int64_t)((double)(int64_t)(z >> 11) * 0x1p-53 * (double)count);
}

static double x_log_x(int64_t x, const double *known) {
    return x < TABULATED ? known[x] : (double)x * log((double)x);
}

int cm_shuffle_table(const int64_t *rows, ptrdiff_t n_rows, const int64_t *columns,
                     ptrdiff_t n_columns, ptrdiff_t replicates, uint64_t *seed, double *sums) {
    int64_t total = 0;
    ptrdiff_t largest = 0;
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        total += rows[i];
        largest = rows[i] > rows[largest] ? i : largest;
    }
    int32_t *urn = calloc((size_t)(total + n_columns + 1), sizeof *urn);
    int64_t *cells = calloc(2 * (size_t)n_columns, sizeof *cells);
    if (!urn || !cells) {
        free(urn);
        free(cells);
        return CM_NO_MEMORY;
    }
    int32_t *touched = urn + total;
    int64_t *taken = cells + n_columns;
    double known[TABULATED] = {0.0};
    for (int x = 2; x < TABULATED && x <= total; x++) known[x] = x * log(x);
    for (int64_t j = 0, filled = 0; j < n_columns; j++)
        for (int64_t copy = 0; copy < columns[j]; copy++) urn[filled++] = (int32_t)j;

    uint64_t random = *seed;
    for (ptrdiff_t replicate = 0; replicate < replicates; replicate++) {
        double sum = 0.0;
        int64_t left = total;
        for (ptrdiff_t i = 0; i < n_rows; i++) {
            ptrdiff_t distinct = 0;
            /* The largest row is not drawn: it gets what the others leave. */
            for (int64_t wanted = i == largest ? 0 : rows[i]; wanted; wanted--) {
                const int64_t pick = random_below(left--, &random);
                const int32_t column = urn[pick];
                urn[pick] = urn[left];
                urn[left] = touched[distinct] = column;
                distinct += cells[column]++ == 0;
            }
            while (distinct--) {
                const int32_t column = touched[distinct];
                sum += x_log_x(cells[column], known);
                taken[column] += cells[column];
                cells[column] = 0;
            }
        }
        for (ptrdiff_t j = 0; j < n_columns; j++) {
            sum += x_log_x(columns[j] - taken[j], known);
            taken[j] = 0;
        }
        sums[replicate] += sum;
    }
    *seed = random;
    free(urn);
    free(cells);
    return CM_OK;
}
