/* Stationary weights from an eliminated front. */
#include <math.h>

#include "elimination.h"

/* Exponents are multiples of this, so most terms of a sum share one. */
#define EXPONENT_STEP 256.0

static double shrink(double value, double exponent) {
    return exponent < -2000 ? 0.0 : ldexp(value, (int)exponent);
}

cm_wide cm_balance(const double *weights, ptrdiff_t step, const int32_t *sources, ptrdiff_t count,
                   const cm_wide *mass, double pivot) {
    double sum = 0.0, exponent = -HUGE_VAL;
    for (ptrdiff_t i = 0; i < count; i++) {
        cm_wide source = mass[sources ? sources[i] : i];
        double term = weights[i * step] * source.value;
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

void cm_spread_mass(const double *front, ptrdiff_t width, ptrdiff_t count, ptrdiff_t n,
                    ptrdiff_t below, cm_wide *mass) {
    for (ptrdiff_t p = count - 1; p >= 0; p--) {
        const double *diagonal = front + p * width + p;
        const ptrdiff_t later = n - p - 1 < below ? n - p - 1 : below;
        mass[p] = cm_balance(diagonal + width, width, NULL, later, mass + p + 1, *diagonal);
    }
}

void cm_shares(cm_wide *mass, const double *totals, ptrdiff_t n, double *shares) {
    double top = -HUGE_VAL, sum = 0.0, lost = 0.0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const double ratio = mass[i].value / totals[i];
        if (ratio >= 1 && ratio < 0x1p512)
            mass[i].value = ratio;
        else
            mass[i] = cm_balance(&(double){1.0}, 1, NULL, 1, mass + i, totals[i]);
        if (mass[i].value > 0 && mass[i].exponent > top) top = mass[i].exponent;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double gap = mass[i].exponent - top;
        shares[i] = gap < 0 ? shrink(mass[i].value, gap) : mass[i].value;
        /* Kahan's sum, since there may be millions of terms. */
        const double term = shares[i] - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
    }
    for (ptrdiff_t i = 0; i < n; i++) shares[i] /= sum;
}
