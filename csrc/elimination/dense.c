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

void cm_passage_front(const double *matrix, ptrdiff_t n, const uint8_t *members, ptrdiff_t m,
                      const uint8_t *goals, double *front) {
    for (ptrdiff_t i = 0; i < n; i++) {
        if (!members[i]) continue;
        const double *row = matrix + i * n;
        double inside = 0.0, outside = 0.0;
        for (ptrdiff_t j = 0, filled = 0; j < n; j++) {
            const double weight = j == i ? 0.0 : row[j];
            if (members[j])
                inside += front[filled++] = weight;
            else
                outside += weight;
        }
        const double scale = 1.0 / (inside + outside);
        front[m] = outside;
        front[m + 1] = goals ? 0.0 : 1.0;
        for (ptrdiff_t j = 0; goals && j < n; j++)
            if (goals[j]) front[m + 1] += row[j];
        for (ptrdiff_t j = 0; j < m + 2; j++) *front++ *= scale;
    }
    for (ptrdiff_t j = 0; j < m + 2; j++) front[j] = 0.0;
}

void cm_spread_mass(const double *columns, ptrdiff_t count, ptrdiff_t n, cm_wide *mass) {
    for (ptrdiff_t p = count - 1; p >= 0; p--) {
        const double *diagonal = columns + p * n + p;
        mass[p] = cm_balance(diagonal + 1, NULL, n - p - 1, mass + p + 1, *diagonal);
    }
}

void cm_collect_panel(const double *rows, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                      ptrdiff_t sides, double *values) {
    for (ptrdiff_t p = last - 1; p >= first; p--)
        for (ptrdiff_t q = p + 1; q < last; q++)
            for (ptrdiff_t c = 0; c < sides; c++)
                values[p * sides + c] += rows[p * width + q] * values[q * sides + c];
}
