#include <math.h>

#include "chain.h"
#include "status.h"

#define LN2 0.693147180559945309417

static inline void add_one(uint64_t cell, uint32_t *table, uint8_t *units) {
    if (!units)
        table[cell]++;
    else if (!++units[cell])
        table[cell] += UINT8_MAX + 1;
}

int cm_count_pairs(const int64_t *values, ptrdiff_t count, int64_t low, ptrdiff_t width,
                   uint32_t *table, uint8_t *units) {
    if (count < 1) return 1;
    /* Unsigned, so that one comparison checks both ends and nothing overflows. */
    const uint64_t origin = (uint64_t)low, size = (uint64_t)width;
    uint64_t previous = (uint64_t)values[0] - origin;
    if (previous >= size) return 0;
    ptrdiff_t t = 1;
    for (; t + 4 <= count; t += 4) {
        const uint64_t a = (uint64_t)values[t] - origin, b = (uint64_t)values[t + 1] - origin;
        const uint64_t c = (uint64_t)values[t + 2] - origin, d = (uint64_t)values[t + 3] - origin;
        if (a >= size || b >= size || c >= size || d >= size) return 0;
        add_one(previous * size + a, table, units);
        add_one(a * size + b, table, units);
        add_one(b * size + c, table, units);
        add_one(c * size + d, table, units);
        previous = d;
    }
    for (; t < count; t++) {
        const uint64_t next = (uint64_t)values[t] - origin;
        if (next >= size) return 0;
        add_one(previous * size + next, table, units);
        previous = next;
    }
    return 1;
}

/* Takes four steps at a time while nothing unusual happens, and returns the next step, which is
 * before the end. No factor exceeds 1, so if the whole product is in range, so were its parts. */
static inline int64_t multiply_fours(const double *matrix, uint64_t n_rows, uint64_t n_columns,
                                     const int64_t *rows, const int64_t *columns, int64_t t,
                                     int64_t end, double *product) {
    for (; t + 4 < end; t += 4) {
        double f[4];
#define FETCH(k)                                                                                   \
    if ((uint64_t)rows[t + k - 1] >= n_rows || (uint64_t)columns[t + k] >= n_columns) break;       \
    f[k] = matrix[(uint64_t)rows[t + k - 1] * n_columns + (uint64_t)columns[t + k]]
        FETCH(0);
        FETCH(1);
        FETCH(2);
        FETCH(3);
#undef FETCH
        const double next = *product * ((f[0] * f[1]) * (f[2] * f[3]));
        if (!(next > 0x1p-900 && next < 2)) break;
        *product = next;
    }
    return t;
}

int cm_score_pairs(const double *matrix, ptrdiff_t n_rows, ptrdiff_t n_columns, const int64_t *rows,
                   const int64_t *columns, const int64_t *lengths, ptrdiff_t n_sequences,
                   double *scores) {
    for (ptrdiff_t s = 0; s < n_sequences; rows += lengths[s], columns += lengths[s++]) {
        /* The probability is product * 2^exponent, so a sequence takes one logarithm. */
        double product = 1.0, exponent = 0.0;
        for (int64_t t = 1; t < lengths[s]; t++) {
            t = multiply_fours(matrix, n_rows, n_columns, rows, columns, t, lengths[s], &product);
            if (rows[t - 1] >= n_rows || columns[t] >= n_columns) return CM_BAD_ARGUMENT;
            if ((rows[t - 1] | columns[t]) < 0) continue;
            const double factor = matrix[rows[t - 1] * n_columns + columns[t]];
            const double next = product * factor;
            if (next > 0x1p-900 && next < 2) {
                product = next;
            } else {
                int old, added;
                product = frexp(product, &old) * frexp(factor, &added);
                exponent += old + added;
                if (product == 0) break;
            }
        }
        scores[s] = product > 0 ? log(product) + exponent * LN2 : -HUGE_VAL;
    }
    return CM_OK;
}
