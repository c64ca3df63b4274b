/* n-best paths, sampling and smoothing against path enumeration, on every instruction set. */
#include "dispatch.h"
#include "harness.h"
#include "paths.h"
#include "status.h"

enum { DENSE, GAPS, PER_STEP, FAINT, N_KINDS, N_SEQUENCES = 3 };

typedef struct {
    ptrdiff_t n, n_rows;
    int per_step, polls_left;
    double *start, *logs, *densities; /* logs[t][i][j], with j == n for the end */
    double *block;                    /* the densities last asked for */
} example;

typedef struct {
    double *scores, *filtered, *posteriors; /* scores descend; filtered is in logarithms */
    ptrdiff_t n_scores;
} truth;

static double *log_move(const example *x, ptrdiff_t t, ptrdiff_t i, ptrdiff_t j) {
    return x->logs + ((x->per_step ? t : 0) * x->n + i) * (x->n + 1) + j;
}

/* Staying and ending in state 0 are always possible, so every sequence is. */
static example invent(int kind, ptrdiff_t n, ptrdiff_t n_rows) {
    ptrdiff_t steps = kind == PER_STEP ? n_rows : 1;
    example x = {n, n_rows, kind == PER_STEP, 1 << 30, doubles(n), NULL, NULL, NULL};
    x.logs = doubles(steps * n * (n + 1)), x.densities = doubles(n_rows * n);
    for (ptrdiff_t i = 0; i < n; i++) x.start[i] = log(uniform());
    for (ptrdiff_t t = 0; t < steps; t++)
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t j = 0; j <= n; j++) {
                int gap = kind != DENSE && i != j % n && chance(0.6);
                *log_move(&x, t, i, j) = gap ? -INFINITY : log(uniform());
            }
    for (ptrdiff_t i = 0; i < n_rows * n; i++)
        x.densities[i] = between(-3, 0) - (kind == FAINT && chance(0.5) ? 3000 : 0);
    return x;
}

static cm_moves moves_of(const example *x, int in_logs) {
    ptrdiff_t n = x->n, steps = x->per_step ? x->n_rows : 1, count = 0;
    int64_t *starts = integers(n + 2), *found = integers(n * (n + 1));
    for (ptrdiff_t j = 0; j <= n; j++) {
        starts[j] = count;
        for (ptrdiff_t i = 0; i < n; i++)
            if (j == n || x->per_step || *log_move(x, 0, i, j) > -INFINITY) found[count++] = i;
    }
    starts[n + 1] = count;
    int64_t *sources = memcpy(integers(count), found, (size_t)count * sizeof(int64_t));
    double *values = doubles(steps * count);
    for (ptrdiff_t t = 0; t < steps; t++)
        for (ptrdiff_t j = 0; j <= n; j++)
            for (ptrdiff_t e = starts[j]; e < starts[j + 1]; e++) {
                double value = *log_move(x, t, sources[e], j);
                values[t * count + e] = in_logs ? value : exp(value);
            }
    return (cm_moves){n, starts, sources, values, x->per_step ? count : 0};
}

static const double *fetch(void *context, ptrdiff_t first, ptrdiff_t count) {
    example *x = context;
    size_t bytes = (size_t)(count * x->n) * sizeof(double);
    free(x->block);
    x->block = malloc(bytes);
    return x->block ? memcpy(x->block, x->densities + first * x->n, bytes) : NULL;
}

static int interrupted(void *context) { return ((example *)context)->polls_left-- <= 0; }

static cm_trellis trellis_of(example *x, int with_matrix) {
    cm_trellis trellis = {moves_of(x, 1), x->start, NULL, x, fetch, interrupted};
    if (!with_matrix) return trellis;
    ptrdiff_t pitch = (x->n + CM_PATHS_PADDING - 1) / CM_PATHS_PADDING * CM_PATHS_PADDING;
    double *matrix = doubles(x->n * pitch);
    for (ptrdiff_t at = 0; at < x->n * pitch; at++)
        matrix[at] = at % pitch < x->n ? *log_move(x, 0, at / pitch, at % pitch) : -INFINITY;
    trellis.matrix = matrix;
    return trellis;
}

static double score_of(const example *x, const int64_t *path, ptrdiff_t first, ptrdiff_t end) {
    double score = first < end ? x->start[path[first]] : 0;
    for (ptrdiff_t t = first; t < end; t++)
        score += x->densities[t * x->n + path[t]] +
                 *log_move(x, t, path[t], t + 1 < end ? path[t + 1] : x->n);
    return score;
}

static double add_logs(double a, double b) {
    return a < b ? add_logs(b, a) : b == -INFINITY ? a : a + log1p(exp(b - a));
}

static int descending(const void *a, const void *b) {
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

static void filter_plainly(const example *x, ptrdiff_t first, ptrdiff_t end, double *out) {
    for (ptrdiff_t t = first, n = x->n; t < end; t++) {
        double *row = out + t * n, total = -INFINITY;
        for (ptrdiff_t j = 0; j < n; j++) {
            row[j] = t == first ? x->start[j] : -INFINITY;
            for (ptrdiff_t i = 0; t > first && i < n; i++)
                row[j] = add_logs(row[j], row[i - n] + *log_move(x, t - 1, i, j));
            total = add_logs(total, row[j] += x->densities[t * n + j]);
        }
        for (ptrdiff_t j = 0; j < n; j++) row[j] -= total;
    }
}

/* Replaces the scores, and fills this sequence's rows of the rest. */
static void enumerate(const example *x, ptrdiff_t first, ptrdiff_t end, truth *known) {
    ptrdiff_t n = x->n, count = 1;
    for (ptrdiff_t t = first; t < end; t++) count *= n;
    int64_t *path = integers(x->n_rows);
    double total = -INFINITY;
    known->scores = doubles(count), known->n_scores = count;
    for (int pass = 0; pass < 2; pass++)
        for (ptrdiff_t code = 0; code < count; code++) {
            for (ptrdiff_t t = first, rest = code; t < end; t++, rest /= n) path[t] = rest % n;
            if (!pass) total = add_logs(total, known->scores[code] = score_of(x, path, first, end));
            for (ptrdiff_t t = first; pass && t < end; t++)
                known->posteriors[t * n + path[t]] += exp(known->scores[code] - total);
        }
    qsort(known->scores, (size_t)count, sizeof(double), descending);
    filter_plainly(x, first, end, known->filtered);
}

/* The paths of one sequence are distinct, descend, and score what they claim. */
static void check_paths(const example *x, const cm_paths *paths, ptrdiff_t first, ptrdiff_t end,
                        const double *log_prob, ptrdiff_t stride) {
    size_t bytes = (size_t)(end - first) * sizeof(int64_t);
    for (ptrdiff_t p = 0; p < paths->n_paths; p++) {
        const int64_t *path = paths->states + p * paths->n_rows;
        if (log_prob[p * stride] == -INFINITY) {
            for (ptrdiff_t t = first; t < end; t++) EXPECT(path[t] == -1);
            continue;
        }
        double score = score_of(x, path, first, end);
        expect_close("path score", log_prob + p * stride, &score, 1, 1e-11, 1e-11);
        EXPECT(!p || log_prob[p * stride] <= log_prob[(p - 1) * stride]);
        for (ptrdiff_t q = 0; q < p; q++)
            EXPECT(memcmp(path + first, paths->states + q * paths->n_rows + first, bytes) != 0);
    }
}

static void check_n_best(example *x, const int64_t *bounds, const truth *known, ptrdiff_t wanted,
                         int with_matrix) {
    cm_trellis trellis = trellis_of(x, with_matrix);
    cm_paths paths = {integers(wanted * x->n_rows), wanted, x->n_rows};
    double *log_prob = doubles(wanted * N_SEQUENCES), none = -INFINITY;
    const cm_paths_kernels *kernels = cm_active_kernels()->paths;
    if (!EXPECT(!kernels->n_best(&trellis, bounds, N_SEQUENCES, &paths, log_prob, N_SEQUENCES)))
        return;
    for (int s = 0; s < N_SEQUENCES; s++) {
        for (ptrdiff_t p = 0; p < wanted; p++)
            expect_close("rank", log_prob + p * N_SEQUENCES + s,
                         p < known[s].n_scores ? known[s].scores + p : &none, 1, 1e-12, 1e-11);
        check_paths(x, &paths, bounds[s], bounds[s + 1], log_prob + s, N_SEQUENCES);
    }
}

static double *beliefs_of(const double *logs, ptrdiff_t size) {
    double *beliefs = doubles(size);
    for (ptrdiff_t i = 0; i < size; i++) beliefs[i] = logs[i] < -700 ? logs[i] : exp(logs[i]);
    return beliefs;
}

/* Plain probabilities first, in two blocks; then beliefs for the sequences that were lost. */
static void check_sampling(const example *x, const int64_t *bounds, const truth *known) {
    enum { DRAWS = 2000 };
    ptrdiff_t n = x->n, size = x->n_rows * n;
    cm_moves moves = moves_of(x, 0);
    cm_paths paths = {integers(DRAWS * x->n_rows), DRAWS, x->n_rows};
    double *plain = doubles(size), *shares = zeros(size);
    for (ptrdiff_t i = 0; i < size; i++) plain[i] = exp(known->filtered[i]);
    uint8_t lost[N_SEQUENCES] = {0};
    const cm_paths_kernels *kernels = cm_active_kernels()->paths;
    const cm_filtered blocks[] = {{plain + n, 1, x->n_rows - 1, 0}, {plain, 0, 1, 0}};
    const cm_filtered exact = {beliefs_of(known->filtered, size), 0, x->n_rows, 1};
    for (int b = 0; b < COUNT(blocks); b++)
        EXPECT(!kernels->sample(&moves, blocks + b, bounds, N_SEQUENCES, 7, &paths, lost));
    for (int s = 0; s < N_SEQUENCES; s++) {
        uint8_t again = 0;
        if (lost[s]) EXPECT(!kernels->sample(&moves, &exact, bounds + s, 1, 7, &paths, &again));
        if (!EXPECT(!again)) return;
        for (ptrdiff_t p = 0; p < DRAWS; p++)
            EXPECT(score_of(x, paths.states + p * x->n_rows, bounds[s], bounds[s + 1]) > -INFINITY);
    }
    for (ptrdiff_t i = 0; i < DRAWS * x->n_rows; i++)
        shares[i % x->n_rows * n + paths.states[i]] += 1.0 / DRAWS;
    for (ptrdiff_t i = 0; i < size; i++) {
        double p = known->posteriors[i], error = sqrt(fabs(p * (1 - p)) / DRAWS);
        expect_close("share of draws", shares + i, &p, 1, 0, 5 * error + 3.0 / DRAWS);
    }
}

static void check_smoothing(const example *x, ptrdiff_t end, const truth *known) {
    ptrdiff_t n = x->n, last = (end - 1) * n;
    cm_moves moves = moves_of(x, 0);
    cm_filtered filtered = {beliefs_of(known->filtered, end * n), 0, end, 1};
    double *out = doubles(end * n);
    EXPECT(!cm_active_kernels()->paths->smooth(&moves, &filtered, 1, out));
    expect_close("posteriors", out, known->posteriors, end * n, 1e-9, 1e-11);
    EXPECT(!cm_active_kernels()->paths->smooth(&moves, &filtered, 0, out));
    for (ptrdiff_t j = 0; j < n; j++)
        EXPECT(fabs(out[last + j] - exp(known->filtered[last + j])) < 1e-12);
}

static void check_small(int kind, ptrdiff_t n) {
    const int64_t length = n < 5 ? 6 : n < 18 ? 3 : 2, bounds[] = {0, length, length, length + 1};
    example x = invent(kind, n, bounds[N_SEQUENCES]);
    truth known[N_SEQUENCES] = {{NULL, doubles(x.n_rows * n), zeros(x.n_rows * n), 0}};
    for (int s = 0; s < N_SEQUENCES; s++) {
        if (s) known[s] = known[0];
        enumerate(&x, bounds[s], bounds[s + 1], known + s);
    }
    for (int index = 0, mark = n_allocations; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        SET_CONTEXT("%s, kind %d, %d states", cm_supported_isa(index), kind, (int)n);
        for (ptrdiff_t wanted = 1; wanted < 100; wanted = 3 * wanted - 1)
            for (int matrix = 0; matrix <= !x.per_step; matrix++)
                check_n_best(&x, bounds, known, wanted, matrix);
        check_sampling(&x, bounds, known);
        check_smoothing(&x, length, known);
        release_to(mark);
    }
    free(x.block), release_to(0);
}

/* A lattice too long to hold. With no moves between states, each state is one path. */
static void check_checkpoints(void) {
    enum { N = 64, WANTED = 3 };
    const int64_t bounds[] = {0, (1 << 21) / N + 77};
    example x = invent(DENSE, N, bounds[1]);
    for (ptrdiff_t at = 0; at < N * N; at++)
        if (at / N != at % N) *log_move(&x, 0, at / N, at % N) = -INFINITY;
    cm_paths paths = {integers(WANTED * x.n_rows), WANTED, x.n_rows};
    double scores[N], log_prob[WANTED];
    for (int state = 0; state < N; state++) {
        for (ptrdiff_t t = 0; t < x.n_rows; t++) paths.states[t] = state;
        scores[state] = score_of(&x, paths.states, 0, x.n_rows);
    }
    qsort(scores, N, sizeof(double), descending);
    SET_CONTEXT("checkpoints");
    cm_trellis trellis = trellis_of(&x, 0);
    const cm_paths_kernels *kernels = cm_active_kernels()->paths;
    if (EXPECT(!kernels->n_best(&trellis, bounds, 1, &paths, log_prob, 1))) {
        expect_close("rank", log_prob, scores, WANTED, 1e-11, 0);
        check_paths(&x, &paths, 0, x.n_rows, log_prob, 1);
    }
    x.polls_left = 0;
    EXPECT(kernels->n_best(&trellis, bounds, 1, &paths, log_prob, 1) == CM_INTERRUPTED);
    for (int state = 0; state < N; state++) x.densities[5 * N + state] = -INFINITY;
    EXPECT(kernels->n_best(&trellis, bounds, 1, &paths, log_prob, 1) == CM_IMPOSSIBLE);
    free(x.block), release_to(0);
}

int main(void) {
    const ptrdiff_t sizes[] = {1, 2, 3, 4, 5, 8, 9, 17, 25, 33, 41};
    for (int kind = 0; kind < N_KINDS; kind++)
        for (int size = 0; size < COUNT(sizes); size++) check_small(kind, sizes[size]);
    check_checkpoints();
    return failures != 0;
}
