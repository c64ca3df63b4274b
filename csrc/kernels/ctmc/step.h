/* The one-step matrix R = I + Q / rate, laid out for fast products x R. */
#ifndef CM_CTMC_STEP_H
#define CM_CTMC_STEP_H

#include "product.h"
#include "rates.h"

enum { MAX_DIAGONALS = 16, SORTED_COLUMNS = 256, LONG_COLUMN = 31, ROW_GROUP = 8 };

typedef struct {
    enum { BY_DENSE_ROWS, BY_DIAGONALS, BY_COLUMNS } layout;
    ptrdiff_t n;
    ptrdiff_t down, up; /* the longest jumps to a lower and to a higher index */
    double rate;
    double cost; /* products per state in one step */
    double *stay, *values;
    int n_diagonals;
    ptrdiff_t offsets[MAX_DIAGONALS]; /* diagonal d holds R[j - offsets[d], j] at j */
    int64_t *column_ends;
    int32_t *sources, *order;
    span *filled; /* the columns in which each group of dense rows has entries */
} step_matrix;

/* The doubles that the arrays of a step_matrix can take, on any instruction set. */
static int64_t step_matrix_space(int64_t n, int64_t n_rates) { return 2 * n_rates + 9 * (n + 8); }

/* The index of a diagonal, which is added if new; MAX_DIAGONALS when there are too many. */
CM_INLINE int find_diagonal(ptrdiff_t offset, step_matrix *m) {
    int d = 0;
    while (d < m->n_diagonals && m->offsets[d] != offset) d++;
    if (d == m->n_diagonals && d < MAX_DIAGONALS) m->offsets[m->n_diagonals++] = offset;
    return d;
}

static void store_diagonals(const int64_t *indptr, const int64_t *indices, const double *rates,
                            step_matrix *m) {
    ptrdiff_t stride = pad_to_lanes(m->n);
    m->layout = BY_DIAGONALS;
    m->cost = m->n_diagonals + 1;
    memset(m->values, 0, (size_t)(m->n_diagonals * stride) * sizeof(double));
    for (ptrdiff_t i = 0; i < m->n; i++)
        for (int64_t e = indptr[i]; e < indptr[i + 1]; e++)
            if (indices[e] != i && rates[e] > 0)
                m->values[find_diagonal(indices[e] - i, m) * stride + indices[e]] +=
                    rates[e] / m->rate;
}

/* Orders each run of columns by their lengths, so that the CPU predicts where each loop ends. */
static void sort_columns(ptrdiff_t n, const int64_t *lengths, int32_t *order) {
    for (ptrdiff_t first = 0; first < n; first += SORTED_COLUMNS) {
        ptrdiff_t places[LONG_COLUMN + 2] = {first}, end = smaller(first + SORTED_COLUMNS, n);
        for (ptrdiff_t j = first; j < end; j++) places[smaller(lengths[j], LONG_COLUMN) + 1]++;
        for (int length = 0; length < LONG_COLUMN; length++) places[length + 1] += places[length];
        for (ptrdiff_t j = first; j < end; j++)
            order[places[smaller(lengths[j], LONG_COLUMN)]++] = (int32_t)j;
    }
}

static void store_columns(const int64_t *indptr, const int64_t *indices, const double *rates,
                          step_matrix *m) {
    ptrdiff_t n = m->n;
    m->layout = BY_COLUMNS;
    m->cost = 1 + (double)indptr[n] / (double)n;
    /* These are first the lengths, then the starts, which filling moves to the ends. */
    int64_t *ends = m->column_ends = (int64_t *)(m->values + indptr[n]), total = 0;
    m->order = (int32_t *)(ends + n), m->sources = m->order + n;
    memset(ends, 0, (size_t)n * sizeof(int64_t));
    for (ptrdiff_t i = 0; i < n; i++)
        for (int64_t e = indptr[i]; e < indptr[i + 1]; e++) ends[indices[e]] += indices[e] != i;
    sort_columns(n, ends, m->order);
    for (ptrdiff_t place = 0; place < n; place++) {
        int64_t length = ends[m->order[place]];
        ends[m->order[place]] = total, total += length;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        for (int64_t e = indptr[i]; e < indptr[i + 1]; e++) {
            if (indices[e] == i) continue;
            int64_t place = ends[indices[e]]++;
            m->sources[place] = (int32_t)i;
            m->values[place] = rates[e] / m->rate;
        }
    }
}

/* Builds R in `space` from Q, sparse or (indptr NULL) dense. Returns 0 if Q is no generator. */
static int build_step_matrix(ptrdiff_t n, const int64_t *indptr, const int64_t *indices,
                             const double *rates, double *space, step_matrix *m) {
    *m = (step_matrix){.layout = BY_DENSE_ROWS, .n = n, .rate = DBL_MIN};
    m->stay = space;
    m->values = space + pad_to_lanes(n);
    if (!indptr) {
        m->down = m->up = n - 1;
        m->cost = (double)n;
        double least;
        m->rate = dense_step_matrix(n, rates, m->values, &least);
        ptrdiff_t stride = pad_to_lanes(n);
        m->filled = (span *)(m->values + n * stride);
        for (ptrdiff_t i = 0; m->rate > 0 && i + ROW_GROUP <= n; i += ROW_GROUP)
            m->filled[i / ROW_GROUP] =
                without_zeros((span){0, stride}, W, 1, ROW_GROUP, stride, m->values + i * stride);
        return m->rate > 0;
    }
    if (indptr[0] != 0) return 0;
    for (ptrdiff_t i = 0; i < n; i++)
        if (indptr[i + 1] < indptr[i]) return 0;
    int banded = 1;
    v_store(m->values - W, v_zero());
    for (ptrdiff_t i = 0; i < n; i++) {
        double exit_rate = 0;
        for (int64_t e = indptr[i]; e < indptr[i + 1]; e++) {
            if (indices[e] < 0 || indices[e] >= n) return 0;
            ptrdiff_t offset = indices[e] - i;
            if (offset == 0 || rates[e] == 0) continue;
            if (rates[e] < 0) return 0;
            exit_rate += rates[e];
            if (offset > m->up) m->up = offset;
            if (-offset > m->down) m->down = -offset;
            banded = banded && find_diagonal(offset, m) < MAX_DIAGONALS;
        }
        if (!is_finite_and_non_negative(exit_rate)) return 0;
        if (exit_rate > m->rate) m->rate = exit_rate;
        m->stay[i] = exit_rate;
    }
    for (ptrdiff_t i = 0; i < n; i++) m->stay[i] = (m->rate - m->stay[i]) / m->rate;
    if (banded && m->n_diagonals * (n + 8) <= 2 * indptr[n] + 4 * (n + 8))
        store_diagonals(indptr, indices, rates, m);
    else
        store_columns(indptr, indices, rates, m);
    return 1;
}

/* Subnormal numbers are slow, and at this size they are only rounding noise. */
CM_INLINE vec flush_tiny(vec x) { return v_select(v_lt(x, v_set(DBL_MIN)), v_zero(), x); }

CM_INLINE void step_diagonals(int count, const step_matrix *m, ptrdiff_t low, ptrdiff_t high,
                              const double *x, double *out) {
    const double *stay = m->stay, *values = m->values, *shifted[MAX_DIAGONALS];
    ptrdiff_t stride = pad_to_lanes(m->n);
    for (int d = 0; d < count; d++) shifted[d] = x - m->offsets[d];
    for (ptrdiff_t j = low; j < high; j += W) {
        vec sum = v_mul(v_load(stay + j), v_load(x + j));
        for (int d = 0; d < count; d++)
            sum = v_fma(v_load(values + d * stride + j), v_load(shifted[d] + j), sum);
        v_store(out + j, flush_tiny(sum));
    }
}

CM_INLINE void step_run(const step_matrix *m, ptrdiff_t first, const double *x, double *out) {
    const double *values = m->values;
    const int32_t *sources = m->sources;
    const int64_t *ends = m->column_ends;
    const ptrdiff_t last = smaller(first + SORTED_COLUMNS, m->n);
    for (int64_t place = first, e = first ? ends[m->order[first - 1]] : 0; place < last; place++) {
        ptrdiff_t j = m->order[place];
        double sum = m->stay[j] * x[j], other = 0;
        for (; e + 2 <= ends[j]; e += 2)
            sum += values[e] * x[sources[e]], other += values[e + 1] * x[sources[e + 1]];
        if (e < ends[j]) sum += values[e] * x[sources[e]], e++;
        out[j] = sum + other;
    }
    for (ptrdiff_t j = first; j < last; j += W) v_store(out + j, flush_tiny(v_load(out + j)));
}

/* Turning round at each step finds the end of a large matrix still in the cache. */
static void step_columns(const step_matrix *m, ptrdiff_t low, ptrdiff_t high, int reversed,
                         const double *x, double *out) {
    const ptrdiff_t first = low / SORTED_COLUMNS, last = (smaller(high, m->n) - 1) / SORTED_COLUMNS;
    for (ptrdiff_t run = first; run <= last; run++)
        step_run(m, (reversed ? first + last - run : run) * SORTED_COLUMNS, x, out);
}

CM_INLINE void add_rows(int count, span columns, ptrdiff_t stride, const double *rows,
                        const double *x, double *out) {
    vec weights[ROW_GROUP];
    CM_UNROLL
    for (int r = 0; r < count; r++) weights[r] = v_set(x[r]);
    for (ptrdiff_t j = columns.first; j < columns.end; j += W) {
        vec sum = v_load(out + j);
        CM_UNROLL
        for (int r = 0; r < count; r++) sum = v_fma(weights[r], v_load(rows + r * stride + j), sum);
        v_store(out + j, sum);
    }
}

static void step_rows(const step_matrix *m, const double *x, double *out) {
    ptrdiff_t stride = pad_to_lanes(m->n), i = 0;
    memset(out, 0, (size_t)stride * sizeof(double));
    for (; i + ROW_GROUP <= m->n; i += ROW_GROUP)
        add_rows(ROW_GROUP, m->filled[i / ROW_GROUP], stride, m->values + i * stride, x + i, out);
    for (; i < m->n; i++)
        add_rows(1, (span){0, stride}, stride, m->values + i * stride, x + i, out);
    for (ptrdiff_t j = 0; j < stride; j += W) v_store(out + j, flush_tiny(v_load(out + j)));
}

/* Writes entries low to high (whole vectors) of x R, and perhaps others.
 * x must be readable, and zero, for m->up places before it and m->down after its padding. */
static void take_step(const step_matrix *m, ptrdiff_t low, ptrdiff_t high, int reversed,
                      const double *x, double *out) {
    if (m->layout == BY_DENSE_ROWS)
        step_rows(m, x, out);
    else if (m->layout == BY_COLUMNS)
        step_columns(m, low, high, reversed, x, out);
    else if (m->n_diagonals == 2)
        step_diagonals(2, m, low, high, x, out);
    else if (m->n_diagonals == 4)
        step_diagonals(4, m, low, high, x, out);
    else
        step_diagonals(m->n_diagonals, m, low, high, x, out);
}

#endif
