/* The parts of dense elimination that are not matrix products. */
#include <float.h>
#include <math.h>

#include "elimination.h"

/* Exponents are multiples of this, so most terms of a sum share one. */
#define EXPONENT_STEP 256.0
#define TILE 8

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
    int above, below;
    double ratio = frexp(sum, &above) / frexp(pivot, &below);
    exponent += above - below;
    double rounded = floor((exponent - 1) / EXPONENT_STEP) * EXPONENT_STEP;
    return (cm_wide){ldexp(ratio, (int)(exponent - rounded)), rounded};
}

/* Sends a row's weight into states first..stop-1 onward, within the columns before `last`. */
static void reroute_inside(const double *front, ptrdiff_t width, ptrdiff_t first, ptrdiff_t stop,
                           ptrdiff_t last, double *row) {
    for (ptrdiff_t q = first; q < stop; q++) {
        const double weight = row[q], *jumps = front + q * width;
        ptrdiff_t j = q + 1;
        for (; j + 2 <= last; j += 2) {
            double a = row[j] + weight * jumps[j], b = row[j + 1] + weight * jumps[j + 1];
            row[j] = a;
            row[j + 1] = b;
        }
        if (j < last) row[j] += weight * jumps[j];
    }
}

/* target += the sum over q in first..stop-1 of weights[q] * rows[q], in columns from..width-1. */
static void add_rows(const double *weights, const double *rows, ptrdiff_t width, ptrdiff_t first,
                     ptrdiff_t stop, ptrdiff_t from, double *target) {
    ptrdiff_t j = from;
    for (; j + TILE <= width; j += TILE) {
        double *t = target + j;
        double s0 = t[0], s1 = t[1], s2 = t[2], s3 = t[3];
        double s4 = t[4], s5 = t[5], s6 = t[6], s7 = t[7];
        for (ptrdiff_t q = first; q < stop; q++) {
            const double w = weights[q], *r = rows + q * width + j;
            s0 += w * r[0], s1 += w * r[1], s2 += w * r[2], s3 += w * r[3];
            s4 += w * r[4], s5 += w * r[5], s6 += w * r[6], s7 += w * r[7];
        }
        t[0] = s0, t[1] = s1, t[2] = s2, t[3] = s3, t[4] = s4, t[5] = s5, t[6] = s6, t[7] = s7;
    }
    for (; j < width; j++) {
        double sum = target[j];
        for (ptrdiff_t q = first; q < stop; q++) sum += weights[q] * rows[q * width + j];
        target[j] = sum;
    }
}

ptrdiff_t cm_eliminate_panel(ptrdiff_t n, ptrdiff_t width, ptrdiff_t first, ptrdiff_t last,
                             double *front) {
    for (ptrdiff_t p = first; p < last; p++) {
        double *row = front + p * width, pivot = 0.0;
        reroute_inside(front, width, first, p, last, row);
        add_rows(row, front, width, first, p, last, row);
        for (ptrdiff_t j = p + 1; j < n; j++) pivot += row[j];
        if (!(pivot >= DBL_MIN)) return p;
        row[p] = pivot;
        for (ptrdiff_t j = p + 1; j < width; j++) row[j] /= pivot;
    }
    for (ptrdiff_t i = last; i < n; i++)
        reroute_inside(front, width, first, last, last, front + i * width);
    return -1;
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
        add_rows(rows + p * width, values, sides, p + 1, last, 0, values + p * sides);
}
