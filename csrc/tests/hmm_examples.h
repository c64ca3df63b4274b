/* Random hidden Markov models, with data that they can produce. */
#include "harness.h"
#include "hmm.h"

#define MAX_WIDTH 53 /* of a Gaussian */

typedef enum { DENSE, SPARSE, PER_STEP } storage;
typedef enum { CONNECTED, GAPPY, STICKY, LEFT_TO_RIGHT, UNNORMALISED } topology;

typedef struct {
    cm_family family;
    storage storage;
    topology topology;
    int n_states, n_sequences, longest;
    int outliers;  /* densities thousands of nats apart, which only the wide form can hold */
    int width;     /* or 0 for a random, small one */
    int collinear; /* the last feature is missing, and the others all but determine it */
} recipe;

typedef struct {
    cm_problem problem;
    ptrdiff_t n, n_rows, n_transitions;
    double *matrices;    /* dense, whatever the problem's storage */
    double *covariances; /* components x width x width */
    double *x;           /* rows x columns, whatever the problem's type and strides */
    int64_t *path;       /* the states that produced the data */
} example;

static const double *matrix_at(const example *e, ptrdiff_t row) {
    return e->matrices + row * e->problem.chain.step_stride;
}

static int is_gaussian(cm_family family) { return family == CM_DIAGONAL || family == CM_FULL; }

static double *random_values(ptrdiff_t n, double low, double high) {
    double *values = doubles(n);
    for (ptrdiff_t i = 0; i < n; i++) values[i] = between(low, high);
    return values;
}

static void normalise(double *values, ptrdiff_t n, double wanted) {
    double total = 0;
    for (ptrdiff_t i = 0; i < n; i++) total += values[i];
    for (ptrdiff_t i = 0; i < n; i++) values[i] *= wanted / total;
}

static int draw_possible(const double *weights, ptrdiff_t n) {
    int i = below(n);
    while (weights[i] == 0) i = below(n);
    return i;
}

static void fill_transition_row(topology topology, ptrdiff_t n, ptrdiff_t i, double *row) {
    for (ptrdiff_t j = 0; j < n; j++) {
        row[j] = between(0.1, 1);
        if (j == i) continue;
        if (topology == GAPPY && chance(0.7)) row[j] = 0;
        if (topology == STICKY) row[j] *= chance(0.5) ? 1e-300 : 1e-4;
        if (topology == LEFT_TO_RIGHT && j != i + 1 && !(j == i + 2 && n % 3 == 2)) row[j] = 0;
    }
    normalise(row, n, topology == UNNORMALISED ? between(0.5, 3) : 1);
}

static void compress_transitions(example *e) {
    ptrdiff_t n = e->n, count = 0;
    for (ptrdiff_t i = 0; i < n * n; i++) count += e->matrices[i] > 0;
    int64_t *starts = integers(n + 1), *columns = integers(count);
    double *values = doubles(count);
    starts[0] = 0;
    for (ptrdiff_t i = 0, k = 0; i < n; starts[++i] = k)
        for (ptrdiff_t j = 0; j < n; j++)
            if (e->matrices[i * n + j] > 0) columns[k] = j, values[k++] = e->matrices[i * n + j];
    cm_hidden_chain *chain = &e->problem.chain;
    chain->row_starts = starts, chain->columns = columns, chain->transitions = values;
    e->n_transitions = count;
}

/* Also draws the hidden path. */
static void make_chain(const recipe *r, example *e) {
    cm_problem *p = &e->problem;
    ptrdiff_t n = e->n, n_matrices = r->storage == PER_STEP ? e->n_rows - 1 : 1;
    double *start = random_values(n, 0.1, 1), *end = random_values(n, -0.5, 1);
    for (ptrdiff_t i = 0; i < n; i++) {
        if (i && r->topology == LEFT_TO_RIGHT) start[i] = 0;
        end[i] = fmax(end[i], 0);
    }
    normalise(start, n, 1);
    e->n_transitions = n_matrices * n * n;
    e->matrices = doubles(e->n_transitions);
    for (ptrdiff_t i = 0; i < n_matrices * n; i++)
        fill_transition_row(r->topology, n, i % n, e->matrices + i * n);
    p->chain = (cm_hidden_chain){.n_states = n,
                                 .start = start,
                                 .end = chance(0.4) ? end : NULL,
                                 .transitions = e->matrices,
                                 .step_stride = r->storage == PER_STEP ? n * n : 0};
    if (r->storage == SPARSE) compress_transitions(e);

    e->path = integers(e->n_rows);
    for (ptrdiff_t s = 0; s < p->n_sequences; s++) {
        for (int64_t t = p->bounds[s]; t < p->bounds[s + 1]; t++) {
            e->path[t] = draw_possible(
                t == p->bounds[s] ? start : matrix_at(e, t - 1) + e->path[t - 1] * n, n);
            if (t + 1 == p->bounds[s + 1]) end[e->path[t]] = between(0.1, 1);
        }
    }
}

/* Draws a factor as the kernels take it, and writes the covariance that it stands for. */
static void make_covariance(int full, ptrdiff_t width, double *whitening, double *covariance) {
    double factor[MAX_WIDTH][MAX_WIDTH];
    memset(factor, 0, (size_t)width * sizeof *factor);
    for (ptrdiff_t j = 0; j < width; j++) {
        double row[MAX_WIDTH] = {0};
        row[j] = between(0.7, 2);
        factor[j][j] = 1 / row[j];
        for (ptrdiff_t i = j + 1; full && i < width; i++) {
            row[i] = between(-0.4, 0.4);
            factor[i][j] = -row[i] / row[j];
        }
        if (full)
            memcpy(whitening + j * width, row, (size_t)width * sizeof(double));
        else
            whitening[j] = row[j];
    }
    for (ptrdiff_t at = 0; at < width * width; at++) {
        covariance[at] = 0;
        for (ptrdiff_t k = 0; k < width; k++)
            covariance[at] += factor[at / width][k] * factor[at % width][k];
    }
}

static void make_density(const recipe *r, example *e) {
    cm_density *d = &e->problem.density;
    *d = (cm_density){.family = r->family, .n_mix = 1, .width = e->n};
    if (r->family == CM_GIVEN) return;
    int is_small = e->n * e->n_rows < 4000;
    d->width = r->width ? r->width : 1 + below(r->family == CM_TABLE ? 100 : is_small ? 11 : 3);
    if (!is_gaussian(r->family)) {
        double *values = random_values(e->n * d->width, 0.1, 5);
        for (double *row = values; row < values + e->n * d->width; row += d->width) {
            for (ptrdiff_t i = 1; i < d->width; i++)
                row[i] *= chance(0.1) ? 0 : r->outliers && chance(0.5) ? 1e-200 : 1;
            if (r->family != CM_POISSON) normalise(row, d->width, 1);
        }
        d->parameters = values;
        return;
    }
    d->n_mix = chance(0.4) ? 2 + below(2) : 1;
    ptrdiff_t components = e->n * d->n_mix, square = d->width * d->width;
    ptrdiff_t each = r->family == CM_FULL ? square : d->width;
    double spread = r->outliers ? 25 : 1, *whitening = doubles(components * each);
    d->parameters = random_values(components * d->width, -spread, spread);
    if (d->n_mix > 1 || chance(0.2)) d->log_weights = random_values(components, -3, 0);
    if (chance(0.3)) d->centers = random_values(components * d->width, -1, 1);
    e->covariances = doubles(components * square);
    for (ptrdiff_t c = 0; c < components; c++)
        make_covariance(r->family == CM_FULL, d->width, whitening + c * each,
                        e->covariances + c * square);
    for (ptrdiff_t c = 1; r->collinear && c <= components; c++) {
        double *last = whitening + c * square - 1;
        e->covariances[c * square - 1] -= (1 - 1e-6) / (*last * *last), *last *= 1e3;
    }
    d->whitening = whitening;
}

/* A value that `state` can produce, and that a float holds exactly. */
static double draw_value(const recipe *r, const cm_density *d, int64_t state, ptrdiff_t column,
                         int largest_count) {
    if (r->family == CM_GIVEN) {
        if (column != state && chance(0.05)) return -INFINITY;
        return (float)between(r->outliers ? -1500 : -5, 1);
    }
    const double *parameters = d->parameters + state * d->n_mix * d->width;
    if (r->family == CM_TABLE) return draw_possible(parameters, d->width);
    if (is_gaussian(r->family)) return (float)(parameters[column] + between(-2, 2));
    return parameters[column] == 0 ? 0 : below(chance(0.02) ? largest_count : 4);
}

/* Stores x with the given type, by rows, by columns, or backwards and out of alignment. */
static void store_data(example *e, cm_type type, ptrdiff_t columns) {
    static const ptrdiff_t sizes[] = {8, 4, 8, 4, 2, 1, 8, 4, 2, 1};
    ptrdiff_t size = sizes[type], rows = e->n_rows;
    int order = below(4), backwards = order == 0, by_columns = order == 1;
    ptrdiff_t row_stride = by_columns ? size : backwards ? -columns * size : columns * size;
    ptrdiff_t column_stride = by_columns ? rows * size : size;
    char *base = allocate((size_t)(rows * columns * size + backwards));
    if (backwards) base += 1 + (rows - 1) * columns * size;
    for (ptrdiff_t i = 0; i < rows * columns; i++) {
        union {
            double f8;
            float f4;
            int64_t i8; /* little-endian, so its first bytes are any narrower integer */
        } value = {e->x[i]};
        if (type == CM_FLOAT32) value.f4 = (float)e->x[i];
        if (type > CM_FLOAT32) value.i8 = (int64_t)e->x[i];
        memcpy(base + i / columns * row_stride + i % columns * column_stride, &value, (size_t)size);
    }
    e->problem.data = (cm_data){base, rows, columns, row_stride, column_stride, type};
}

static void make_data(const recipe *r, example *e) {
    const cm_density *d = &e->problem.density;
    ptrdiff_t columns = r->family == CM_TABLE ? 1 : d->width;
    int missing = r->family != CM_GIVEN && (r->width || chance(0.4));
    int is_real = missing || r->family == CM_GIVEN || is_gaussian(r->family);
    cm_type type = is_real ? (chance(0.7) ? CM_FLOAT64 : CM_FLOAT32) : (cm_type)below(10);
    int largest_count = type == CM_INT8 || type == CM_UINT8 ? 127 : 400;
    e->x = doubles(e->n_rows * columns);
    for (ptrdiff_t t = 0; t < e->n_rows; t++) {
        /* Every other stretch is complete, since complete tiles take other code. */
        double gaps = !missing || t / 150 % 2 ? 0 : chance(0.1) ? 1 : chance(0.5) ? 0.3 : 0;
        if (r->width && gaps == 0.3) gaps = pow(uniform(), 3);
        for (ptrdiff_t c = 0; c < columns; c++)
            e->x[t * columns + c] =
                chance(gaps) ? NAN : draw_value(r, d, e->path[t], c, largest_count);
        if (r->collinear) e->x[(t + 1) * columns - 1] = NAN;
    }
    store_data(e, type, columns);
}

/* Some labels are the true states. Sometimes a wrong one makes its sequence impossible. */
static void make_labels(example *e) {
    int64_t *labels = integers(e->n_rows);
    for (ptrdiff_t t = 0; t < e->n_rows; t++) labels[t] = chance(0.1) ? e->path[t] : -1;
    if (chance(0.5)) labels[below(e->n_rows)] = below(e->n);
    e->problem.labels = labels;
}

static example make_example(const recipe *r) {
    example e = {.n = r->n_states, .problem = {.n_sequences = r->n_sequences, .beam = INFINITY}};
    int64_t *bounds = integers(r->n_sequences + 1);
    int longest = below(r->n_sequences);
    bounds[0] = 0;
    for (int s = 0; s < r->n_sequences; s++)
        bounds[s + 1] = bounds[s] + (s == longest ? r->longest : below(r->longest + 1));
    e.problem.bounds = bounds, e.n_rows = bounds[r->n_sequences];
    make_chain(r, &e);
    make_density(r, &e);
    make_data(r, &e);
    if (chance(0.25)) make_labels(&e);
    if (chance(0.3)) e.problem.weights = random_values(r->n_sequences, 0, 3);
    e.problem.stochastic = r->topology != UNNORMALISED && chance(0.5);
    return e;
}
