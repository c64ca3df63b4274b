/* Products of stochastic matrices, which skip the zeros outside a band or a triangle. */
#include "powers.h"
#include "simd/products.h"

/* Rows, and columns, whose zeros are skipped together. */
#define GROUP_ROWS 16
#define GROUP_COLUMNS 32

typedef struct {
    ptrdiff_t from, to;
} span;

static ptrdiff_t row_width(ptrdiff_t n) {
    return (n + CM_POWERS_STEP - 1) / CM_POWERS_STEP * CM_POWERS_STEP;
}

static int is_blank(const double *block, ptrdiff_t n_rows, ptrdiff_t columns, ptrdiff_t width) {
    vec total = v_zero();
    for (ptrdiff_t r = 0; r < n_rows; r++)
        for (ptrdiff_t j = 0; j < columns; j += W)
            total = v_add(total, v_load(block + r * width + j));
    return m_bits(v_eq(total, v_zero())) == ALL_LANES;
}

static span filled_columns(const double *rows, ptrdiff_t n_rows, ptrdiff_t width) {
    span filled = {0, width};
    while (filled.from < filled.to && is_blank(rows + filled.from, n_rows, W, width))
        filled.from += W;
    while (filled.from < filled.to && is_blank(rows + filled.to - W, n_rows, W, width))
        filled.to -= W;
    return filled;
}

static span filled_rows(const double *columns, span rows, ptrdiff_t count, ptrdiff_t width) {
    while (rows.from < rows.to && is_blank(columns + rows.from * width, 1, count, width))
        rows.from++;
    while (rows.from < rows.to && is_blank(columns + (rows.to - 1) * width, 1, count, width))
        rows.to--;
    return rows;
}

static void multiply(ptrdiff_t n_rows, ptrdiff_t n, const double *left, const double *right,
                     double *out) {
    const ptrdiff_t width = row_width(n), used = pad_to_lanes(n);
    for (ptrdiff_t j = 0; j < n_rows * width; j += W) v_store(out + j, v_zero());
    for (ptrdiff_t j = 0; j < used; j += GROUP_COLUMNS) {
        const ptrdiff_t columns = smaller(GROUP_COLUMNS, used - j);
        const span sources = filled_rows(right + j, (span){0, n}, columns, width);
        for (ptrdiff_t i = 0; i < n_rows; i += GROUP_ROWS) {
            const ptrdiff_t rows = smaller(GROUP_ROWS, n_rows - i);
            const span reached = filled_columns(left + i * width, rows, width);
            const ptrdiff_t from = larger(sources.from, reached.from);
            const ptrdiff_t depth = smaller(sources.to, reached.to) - from;
            if (depth > 0)
                add_product(rows, columns / W, depth, (strided){left + i * width + from, width, 1},
                            (strided){right + from * width + j, width, W}, out + i * width + j,
                            width, W);
        }
    }
    for (double *row = out; row < out + n_rows * width; row += width) {
        vec total = v_zero();
        for (ptrdiff_t j = 0; j < used; j += W) total = v_add(total, v_load(row + j));
        const double sum = v_sum(total);
        /* Division is slow, and a few roundings short of one is as near as it would come. */
        if (sum <= 1 && sum >= 1 - 4 * DBL_EPSILON) continue;
        for (ptrdiff_t j = 0; j < used; j += W)
            v_store(row + j, v_div(v_load(row + j), v_set(sum)));
    }
}

static int is_unchanged(ptrdiff_t count, const double *old, const double *values,
                        double tolerance) {
    for (ptrdiff_t j = 0; j < count; j += W) {
        const vec before = v_load(old + j), now = v_load(values + j);
        const vec change = v_max(v_sub(now, before), v_sub(before, now));
        if (m_bits(v_le(change, v_mul(v_set(tolerance), now))) != ALL_LANES) return 0;
    }
    return 1;
}

/* All rows share the least entry of each column. So each further factor shrinks the range of every
 * column by the share that is left (Doeblin), and never lowers its least entry. */
static double factors_to_agree(ptrdiff_t n, const double *matrix, double tolerance) {
    const ptrdiff_t width = row_width(n);
    vec shared = v_zero(), widest = v_zero();
    for (ptrdiff_t j = 0; j < n; j += W) {
        vec least = v_load(matrix + j), most = least;
        for (ptrdiff_t i = 1; i < n; i++) {
            least = v_min(least, v_load(matrix + i * width + j));
            most = v_max(most, v_load(matrix + i * width + j));
        }
        const vmask unused = v_eq(most, v_zero());
        least = v_select(unused, v_set(1.0), least);
        if (v_hmin(least) < 1e-280) return INFINITY;
        shared = v_add(shared, v_select(unused, v_zero(), least));
        widest = v_max(widest, v_div(v_sub(most, least), least));
    }
    const double range = v_hmax(widest), left = 1 - v_sum(shared) + (double)n * DBL_EPSILON;
    if (range <= tolerance) return 1;
    return left > 0 && left < 0.9 ? 1 + ceil(log(tolerance / range) / log(left)) : INFINITY;
}
