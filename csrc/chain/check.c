#include <math.h>

#include "chain.h"

#define SUMS 4

int cm_is_stochastic(const double *matrix, ptrdiff_t rows, ptrdiff_t columns, double tolerance) {
    for (ptrdiff_t i = 0; i < rows; i++, matrix += columns) {
        double sums[SUMS] = {0.0}, least[SUMS] = {0.0}, total = 0.0;
        ptrdiff_t j = 0;
        for (; j + SUMS <= columns; j += SUMS)
            for (int k = 0; k < SUMS; k++) {
                sums[k] += matrix[j + k];
                least[k] = least[k] < matrix[j + k] ? least[k] : matrix[j + k];
            }
        for (; j < columns; j++) {
            if (matrix[j] < 0) return 0;
            total += matrix[j];
        }
        for (int k = 0; k < SUMS; k++) {
            if (least[k] < 0) return 0;
            total += sums[k];
        }
        if (!(fabs(total - 1) <= tolerance)) return 0;
    }
    return 1;
}
