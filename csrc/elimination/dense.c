/* The parts of dense elimination that are not matrix products. */
#include <math.h>

#include "elimination.h"

/* Exponents are multiples of this, so most terms of a sum share one. */
#define EXPONENT_STEP 256.0

static double shrink(double value, double exponent) {
    return exponent < -2000 ? 0.0 : ldexp(value, (int)exponent);
}

cm_wide cm_balance(const double *weights, const int32_t *sources, ptrdiff_t count,
                   const cm_wide *mass, double pivot) {
    double sum = 0.0, exponent = -HUGE_VAL;
    for (ptrdiff_t i = 0; i < count; i++) {
        cm_wide source = mass[sources ? sources[i] : i];
        double term = weights[i] * source.value;
        if (source.exponent == exponent) {
            sum += term;
        } else if (term > 0 && source.exponent > exponent) {
            sum = shrink(sum, exponent - source.exponent) + term;
            exponent = source.exponent;
        } else if (term > 0) {
            sum += shrink(term, source.exponent - exponent);
        }
    }
    if (sum == 0) return (cm_wide){0.0, 0.0};
    /* Most results are already in the range that the rest would bring them to. */
    if (sum / pivot >= 2 && sum / pivot < 0x1p255) return (cm_wide){sum / pivot, exponent};
    int above, below;
    double ratio = frexp(sum, &above) / frexp(pivot, &below);
    exponent += above - below;
    double rounded = floor((exponent - 1) / EXPONENT_STEP) * EXPONENT_STEP;
    return (cm_wide){ldexp(ratio, (int)(exponent - rounded)), rounded};
}

/* Independent sums hide the latency of an addition. */
static double sum_of(const double *values, ptrdiff_t count) {
    double sums[4] = {0.0};
    ptrdiff_t j = 0;
    for (; j + 4 <= count; j += 4)
        for (int k = 0; k < 4; k++) sums[k] += values[j + k];
    double sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; j < count; j++) sum += values[j];
    return sum;
}

static double dot(const double *left, const double *right, ptrdiff_t count) {
    double sums[4] = {0.0};
    ptrdiff_t j = 0;
    for (; j + 4 <= count; j += 4)
        for (int k = 0; k < 4; k++) sums[k] += left[j + k] * right[j + k];
    double sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; j < count; j++) sum += left[j] * right[j];
    return sum;
}

void cm_passage_front(const double *matrix, ptrdiff_t n, const int32_t *order, ptrdiff_t m,
                      const uint8_t *goals, ptrdiff_t width, double *front) {
    for (ptrdiff_t k = 0; k < m; k++, front += width) {
        const ptrdiff_t i = order[k];
        const double *row = matrix + i * n;
        const double scale = 1.0 / (sum_of(row, i) + sum_of(row + i + 1, n - i - 1));
        double outside = 0.0, reward = goals ? 0.0 : 1.0;
        for (ptrdiff_t j = 0; j < m; j++) front[j] = row[order[j]] * scale;
        for (ptrdiff_t j = m; j < n; j++) {
            outside += row[order[j]];
            if (goals && goals[order[j]]) reward += row[order[j]];
        }
        front[k] = 0.0;
        front[m] = outside * scale;
        front[m + 1] = reward * scale;
        for (ptrdiff_t j = m + 2; j < width; j++) front[j] = 0.0;
    }
    for (ptrdiff_t j = 0; j < width; j++) front[j] = 0.0;
}

void cm_spread_mass(const double *columns, ptrdiff_t count, ptrdiff_t n, cm_wide *mass) {
    for (ptrdiff_t p = count - 1; p >= 0; p--) {
        const double *diagonal = columns + p * n + p;
        mass[p] = cm_balance(diagonal + 1, NULL, n - p - 1, mass + p + 1, *diagonal);
    }
}

void cm_collect_panel(const double *rows, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                      ptrdiff_t sides, double *values) {
    for (ptrdiff_t p = last - 1; p >= first; p--) {
        const double *row = rows + p * width;
        if (sides == 1) {
            values[p] += dot(row + p + 1, values + p + 1, last - p - 1);
            continue;
        }
        for (ptrdiff_t q = p + 1; q < last; q++)
            for (ptrdiff_t c = 0; c < sides; c++)
                values[p * sides + c] += row[q] * values[q * sides + c];
    }
}
