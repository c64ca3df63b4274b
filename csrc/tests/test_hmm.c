/* Path enumeration checks the plain reference, which checks every instruction set. */
#include "dispatch.h"
#include "status.h"

#include "hmm_reference.h"

#define TOLERANCE 1e-9

static void expect_logs(const char *what, const double *got, const double *want, ptrdiff_t n) {
    expect_close(what, got, want, n, 1e-11, TOLERANCE);
}

static void expect_probabilities(const char *what, const double *got, const double *want,
                                 ptrdiff_t n) {
    expect_close(what, got, want, n, TOLERANCE, 1e-100);
}

/* Sums over every path of a problem with one sequence. */
static void check_by_enumeration(const example *e) {
    reference r = solve(e);
    ptrdiff_t n = e->n, rows = e->n_rows, n_paths = 1;
    for (ptrdiff_t t = 0; t < rows; t++) n_paths *= n;
    int64_t *states = integers(rows);
    double *scores = doubles(n_paths), *posteriors = zeros(rows * n), *pairs = zeros(n_pairs(e));
    double best = -INFINITY;
    for (ptrdiff_t path = 0; path < n_paths; path++) {
        for (ptrdiff_t t = 0, rest = path; t < rows; t++, rest /= n) states[t] = rest % n;
        scores[path] = path_score(e, &r, 0, states);
        best = fmax(best, scores[path]);
        double share = exp(scores[path] - r.log_prob[0]);
        for (ptrdiff_t t = 0; t < rows; t++) {
            posteriors[t * n + states[t]] += share;
            if (t + 1 < rows)
                pairs[t * e->problem.chain.step_stride + states[t] * n + states[t + 1]] +=
                    weight_of(e, 0) * share;
        }
    }
    double total = log_sum(scores, n_paths), viterbi = best_score(e, &r, 0, INFINITY, 0);
    expect_logs("log_prob", r.log_prob, &total, 1);
    expect_logs("best score", &viterbi, &best, 1);
    if (total == -INFINITY) return;
    expect_probabilities("posteriors", r.posteriors, posteriors, rows * n);
    expect_probabilities("pair counts", r.pair_counts, pairs, n_pairs(e));
    for (ptrdiff_t at = 0; at < rows * n; at++) {
        double share = exp(r.log_alpha[at] + r.log_beta[at] - total);
        expect_probabilities("alpha * beta", &share, posteriors + at, 1);
    }
}

/* Two threads may finish in either order. */
static void run_second_first(void *unused, void (*task)(void *), void *first, void *second) {
    (void)unused;
    task(second), task(first);
}

/* Out of alignment, so that the kernels use the workspace up to its last byte. */
static void *workspace_for(const cm_problem *p) {
    return (char *)allocate(cm_active_kernels()->hmm->workspace_size(p) + 1) + 1;
}

static int run(cm_problem p, cm_task task, const cm_results *out) {
    int mark = n_allocations;
    p.task = task, p.host.run_both = run_second_first;
    int status = cm_active_kernels()->hmm->run(&p, workspace_for(&p), out);
    release_to(mark);
    return status;
}

/* Runs a task, and checks its status and its log_prob. */
static void run_expecting(cm_problem p, cm_task task, const double *log_prob, cm_results out) {
    int status = CM_OK;
    char what[32];
    for (ptrdiff_t s = 0; s < p.n_sequences; s++)
        if (log_prob[s] == -INFINITY) status = CM_IMPOSSIBLE;
    out.log_prob = doubles(p.n_sequences);
    EXPECT(run(p, task, &out) == status);
    snprintf(what, sizeof what, "log_prob of task %d", (int)task);
    expect_logs(what, out.log_prob, log_prob, p.n_sequences);
}

/* Compares `width` values per row, in the sequences that are possible. */
static void expect_rows(const char *what, const example *e, const reference *r, const double *got,
                        const double *want, ptrdiff_t width, int are_logs) {
    for (ptrdiff_t s = 0; s < e->problem.n_sequences; s++) {
        ptrdiff_t at = e->problem.bounds[s] * width, n = e->problem.bounds[s + 1] * width - at;
        if (r->log_prob[s] > -INFINITY)
            (are_logs ? expect_logs : expect_probabilities)(what, got + at, want + at, n);
    }
}

static void check_recursions(const example *e, const reference *r) {
    cm_problem p = e->problem;
    ptrdiff_t cells = e->n_rows * e->n;
    p.weights = NULL;
    run_expecting(p, CM_SCORE, r->log_prob, (cm_results){0});
    cm_results out = {.rows = doubles(cells), .running = doubles(e->n_rows)};
    run_expecting(p, CM_FILTER, r->log_prob, out);
    expect_rows("filtered", e, r, out.rows, r->filtered, e->n, 0);
    expect_rows("running", e, r, out.running, r->running, 1, 1);
    out = (cm_results){.rows = doubles(cells)};
    run_expecting(p, CM_FORWARD, r->log_prob, out);
    expect_logs("log alpha", out.rows, r->log_alpha, cells);
    out.rows = doubles(cells);
    run_expecting(p, CM_BACKWARD, r->log_prob, out);
    expect_logs("log beta", out.rows, r->log_beta, cells);
    out.rows = doubles(cells);
    run_expecting(p, CM_SMOOTH, r->log_prob, out);
    expect_rows("posteriors", e, r, out.rows, r->posteriors, e->n, 0);
    out.rows = doubles(cells), p.labels = NULL;
    EXPECT(run(p, CM_DENSITIES, &out) == CM_OK);
    expect_logs("log densities", out.rows, r->log_densities, cells);
}

typedef struct {
    ptrdiff_t occupancy, observed, first, second;
} statistic_sizes;

static statistic_sizes sizes_of(const example *e) {
    const cm_density *d = &e->problem.density;
    ptrdiff_t components = d->family == CM_GIVEN ? 0 : e->n * d->n_mix;
    ptrdiff_t entries = components * d->width;
    return (statistic_sizes){components, d->family == CM_TABLE ? 0 : entries, entries,
                             entries * (d->family == CM_FULL ? d->width : is_gaussian(d->family))};
}

static cm_results new_statistics(const example *e, double *(*make)(ptrdiff_t)) {
    statistic_sizes n = sizes_of(e);
    return (cm_results){.occupancy = make(n.occupancy),
                        .observed = make(n.observed),
                        .first = make(n.first),
                        .second = make(n.second)};
}

/* Moments have terms of both signs, so their error is not relative to the sum. */
static void expect_statistics(const example *e, const cm_results *got, const cm_results *want) {
    statistic_sizes n = sizes_of(e);
    expect_probabilities("occupancy", got->occupancy, want->occupancy, n.occupancy);
    expect_probabilities("observed", got->observed, want->observed, n.observed);
    expect_close("first", got->first, want->first, n.first, TOLERANCE, TOLERANCE);
    expect_close("second", got->second, want->second, n.second, TOLERANCE, TOLERANCE);
}

/* The reference's posteriors times their sequence's weight; zero in an impossible sequence. */
static double *weighted_posteriors(const example *e, const reference *r) {
    double *weights = zeros(e->n_rows * e->n);
    const int64_t *bounds = e->problem.bounds;
    for (ptrdiff_t s = 0; s < e->problem.n_sequences; s++)
        for (int64_t at = bounds[s] * e->n; at < bounds[s + 1] * e->n; at++)
            if (r->log_prob[s] > -INFINITY) weights[at] = weight_of(e, s) * r->posteriors[at];
    return weights;
}

static void check_sums(const example *e, const reference *r, const double *posteriors,
                       const cm_results *want) {
    cm_problem p = e->problem;
    cm_results got = new_statistics(e, doubles);
    got.start_counts = doubles(e->n);
    got.transition_counts = (p.chain.step_stride ? zeros : doubles)(e->n_transitions);
    if (!p.weights) got.rows = doubles(e->n_rows * e->n);
    run_expecting(p, CM_EXPECT, r->log_prob, got);
    if (got.rows) expect_rows("posteriors with counts", e, r, got.rows, r->posteriors, e->n, 0);
    expect_statistics(e, &got, want);
    expect_probabilities("start counts", got.start_counts, r->start_counts, e->n);
    double *pairs = doubles(e->n_transitions);
    for (ptrdiff_t at = 0, k = 0; at < n_pairs(e); at++)
        if (!p.chain.row_starts || e->matrices[at] > 0) pairs[k++] = r->pair_counts[at];
    expect_probabilities("transition counts", got.transition_counts, pairs, e->n_transitions);

    got = new_statistics(e, doubles);
    p.posteriors = posteriors, p.labels = NULL, p.weights = NULL;
    EXPECT(run(p, CM_STATISTICS, &got) == CM_OK);
    expect_statistics(e, &got, want);
}

typedef struct {
    double beam;
    ptrdiff_t top_k;
    double *scores;
} decoding;

/* A sequence whose every path is pruned away is decoded again in full. */
static decoding decode(const example *e, const reference *r, double beam, ptrdiff_t top_k) {
    decoding d = {beam, top_k, zeros(e->problem.n_sequences)};
    for (ptrdiff_t s = 0; s < e->problem.n_sequences; s++) {
        if (e->problem.bounds[s] == e->problem.bounds[s + 1]) continue;
        d.scores[s] = best_score(e, r, s, beam, top_k);
        if (d.scores[s] == -INFINITY) d.scores[s] = best_score(e, r, s, INFINITY, 0);
    }
    return d;
}

static void check_viterbi(const example *e, const reference *r, const decoding *want) {
    cm_problem p = e->problem;
    cm_results got = {.states = integers(e->n_rows)};
    p.beam = want->beam, p.top_k = want->top_k, p.weights = NULL;
    run_expecting(p, CM_VITERBI, want->scores, got);
    for (ptrdiff_t s = 0; s < p.n_sequences; s++) {
        if (p.bounds[s] == p.bounds[s + 1] || want->scores[s] == -INFINITY) continue;
        double score = path_score(e, r, s, got.states);
        expect_logs("score of the path", &score, want->scores + s, 1);
    }
}

/* Filters the start of the first sequence, row by row. */
static void check_stream(const example *e, const reference *r) {
    const cm_hmm_kernels *kernels = cm_active_kernels()->hmm;
    cm_problem p = e->problem;
    int64_t rows = p.bounds[1] < 40 ? p.bounds[1] : 40;
    if (p.labels) return;
    p.task = CM_STREAM, p.n_sequences = 1, p.bounds = (const int64_t[]){0, 1}, p.data.rows = 1;
    void *workspace = workspace_for(&p);
    if (!EXPECT(kernels->run(&p, workspace, &(cm_results){0}) == CM_OK)) return;
    double *belief = doubles(e->n), *filtered = doubles(e->n), total = 0;
    for (int64_t t = 0; t < rows; t++) {
        cm_data row = p.data;
        row.base += t * row.row_stride;
        EXPECT(kernels->stream_rows(workspace, &row, t ? matrix_at(e, t - 1) : NULL,
                                    t ? belief : NULL, belief, &total) == CM_OK);
        for (int64_t k = 0; k < e->n; k++) filtered[k] = fmax(belief[k], 0);
        expect_logs("streamed log_prob", &total, r->running + t, 1);
        expect_probabilities("streamed", filtered, r->filtered + t * e->n, e->n);
    }
    if (p.density.family == CM_GIVEN && !p.chain.step_stride) {
        cm_stream stream = kernels->open_stream(workspace);
        double *logs = doubles(e->n), gain;
        total = 0;
        for (int64_t t = 0; t < rows; t++) {
            EXPECT(!stream.update_logs(stream.prepared, e->x + t * e->n, t ? logs : NULL, logs,
                                       filtered, &gain));
            total += gain;
            expect_logs("log_prob in logarithms", &total, r->running + t, 1);
            expect_probabilities("in logarithms", filtered, r->filtered + t * e->n, e->n);
        }
    }
    if (rows < 2) return;

    double *beliefs = doubles(rows * e->n);
    cm_data rest = p.data;
    rest.base += rest.row_stride, rest.rows = rows - 1, total = 0;
    EXPECT(!kernels->stream_rows(workspace, &p.data, NULL, NULL, beliefs, &total));
    EXPECT(
        !kernels->stream_rows(workspace, &rest, matrix_at(e, 0), beliefs, beliefs + e->n, &total));
    for (int64_t i = 0; i < rows * e->n; i++) beliefs[i] = fmax(beliefs[i], 0);
    expect_logs("log_prob of the beliefs", &total, r->running + rows - 1, 1);
    expect_probabilities("beliefs", beliefs, r->filtered, rows * e->n);
}

static void describe(const char *subject, const recipe *r) {
    SET_CONTEXT("%s, family %d, storage %d, topology %d, %d states, %d x %d rows, outliers %d",
                subject, (int)r->family, (int)r->storage, (int)r->topology, r->n_states,
                r->n_sequences, r->longest, r->outliers);
}

static void check_kernels(recipe recipe) {
    example e = make_example(&recipe);
    reference r = solve(&e);
    double *posteriors = weighted_posteriors(&e, &r), beam = between(0, 6);
    cm_results statistics = new_statistics(&e, zeros);
    add_statistics(&e, &r, posteriors, &statistics);
    int limits = below(3);
    decoding exact = decode(&e, &r, INFINITY, 0);
    decoding pruned = decode(&e, &r, limits ? beam : INFINITY, limits == 1 ? 0 : 1 + below(e.n));
    for (int i = 0, mark = n_allocations; cm_supported_isa(i); i++) {
        cm_use_isa(cm_supported_isa(i));
        describe(cm_supported_isa(i), &recipe);
        check_recursions(&e, &r);
        check_sums(&e, &r, posteriors, &statistics);
        check_viterbi(&e, &r, &exact);
        check_viterbi(&e, &r, &pruned);
        check_stream(&e, &r);
        release_to(mark);
    }
    release_to(0);
}

/* Every path is as good as any other: the lowest state ends it, and the highest comes before. */
static void check_ties(int n) {
    enum { ROWS = 5 };
    double *weights = doubles(n * n), log_prob;
    int64_t states[ROWS];
    for (int i = 0; i < n * n; i++) weights[i] = 0.25;
    cm_problem p = {.chain = {.n_states = n, .start = weights, .transitions = weights},
                    .density = {.family = CM_GIVEN, .n_mix = 1, .width = n},
                    .data = {(const char *)weights, ROWS, n, 0, sizeof(double), CM_FLOAT64},
                    .n_sequences = 1,
                    .bounds = (const int64_t[]){0, ROWS},
                    .beam = INFINITY};
    for (p.top_k = 0; p.top_k < 2; p.top_k++) {
        EXPECT(run(p, CM_VITERBI, &(cm_results){.log_prob = &log_prob, .states = states}) == CM_OK);
        for (int t = 0; t < ROWS; t++) EXPECT(states[t] == (t + 1 < ROWS ? n - 1 : 0));
    }
    release_to(0);
}

static void check_refusals(void) {
    double half[] = {0.5, 0.5, 0.5, 0.5}, symbols[] = {0, 1, 1}, log_prob;
    cm_results out = {.log_prob = &log_prob};
    const cm_problem good = {.chain = {.n_states = 2, .start = half, .transitions = half},
                             .density = {CM_TABLE, .n_mix = 1, .width = 2, .parameters = half},
                             .data = {(const char *)symbols, 3, 1, 8, 8, CM_FLOAT64},
                             .n_sequences = 1,
                             .bounds = (const int64_t[]){0, 3}};
    cm_problem p;
#define REFUSES(...)                                                                               \
    (p = good, __VA_ARGS__, expect(run(p, CM_SCORE, &out) == CM_BAD_ARGUMENT, #__VA_ARGS__))
    EXPECT(run(good, CM_SCORE, &out) == CM_OK);
    REFUSES(p.chain.start = (const double[]){-1, 2});
    REFUSES(p.chain.end = (const double[]){1, INFINITY});
    REFUSES(p.chain.transitions = (const double[]){1, 0, NAN, 1});
    REFUSES(p.density.parameters = (const double[]){1, 0, 1, -0.5});
    REFUSES(p.bounds = (const int64_t[]){0, 4});
    REFUSES(p.labels = (const int64_t[]){0, 2, -1});
    REFUSES(p.chain.row_starts = (const int64_t[]){0, 1, 2},
            p.chain.columns = (const int64_t[]){0, 2});
    const double not_symbols[] = {2, -1, 0.5, 1e300, INFINITY};
    for (int i = 0; i < COUNT(not_symbols); i++) REFUSES(symbols[2] = not_symbols[i]);
}

static void check_log_sum_exp(int n) {
    double *values = random_values(n, -1010, -990);
    if (n > 1) values[below(n)] = -INFINITY;
    double got = cm_active_kernels()->hmm->log_sum_exp(values, n), want = log_sum(values, n);
    expect_close("log_sum_exp", &got, &want, 1, 1e-15, 0);
    release_to(0);
}

/* Three covariances, of which the first two are tied. */
static void check_factors(ptrdiff_t n) {
    const cm_hmm_kernels *kernels = cm_active_kernels()->hmm;
    ptrdiff_t size = n * n;
    double *matrices = doubles(3 * size), *want = doubles(3 * size), *got = doubles(3 * size);
    double *inverses = doubles(3 * size), *work = doubles((n + 16) * (n + 16));
    for (int c = 0; c < 3; c += 2) make_covariance(1, n, want + c * size, matrices + c * size);
    for (ptrdiff_t i = 0; i < size; i++) want[size + i] = want[i], matrices[size + i] = matrices[i];
    EXPECT(kernels->factor_covariances(matrices, 3, n, work, got) == CM_DEFINITE);
    expect_close("factors", got, want, 3 * size, TOLERANCE, TOLERANCE);

    /* The inverse is lower triangular, and turns the covariance into the identity. */
    kernels->invert_factors(got, 3, n, work, inverses);
    double *last = matrices + 2 * size, *inverse = inverses + 2 * size, *half = zeros(size);
    for (ptrdiff_t at = 0; at < size; at++)
        for (ptrdiff_t k = 0; k < n; k++)
            half[at] += inverse[at / n * n + k] * last[k * n + at % n];
    for (ptrdiff_t at = 0; at < size; at++) {
        double error = -(at / n == at % n);
        for (ptrdiff_t k = 0; k < n; k++) error += half[at / n * n + k] * inverse[at % n * n + k];
        EXPECT(fabs(error) < TOLERANCE && (at % n <= at / n || inverse[at] == 0));
    }

    /* A fault above the diagonal is only an asymmetry. */
    const double faults[] = {NAN, INFINITY, -INFINITY, -1e3};
    for (int i = 0; i < 4 * COUNT(faults); i++) {
        ptrdiff_t at = below(size);
        double kept = last[at];
        last[at] = faults[i % COUNT(faults)];
        EXPECT(kernels->factor_covariances(matrices, 3, n, work, got) ==
               (at % n > at / n ? CM_ASYMMETRIC : CM_INDEFINITE));
        last[at] = kept;
    }
    release_to(0);
}

/* Every family meets every storage and topology as i goes up to 90. */
static recipe vary(int i, int n_states, int n_sequences, int longest) {
    return (recipe){(cm_family)(i % 6),
                    (storage)(i / 6 % 3),
                    (topology)(i % 5),
                    n_states,
                    n_sequences,
                    longest,
                    .outliers = chance(0.4)};
}

/* An argument seeds other examples. */
int main(int argc, char **argv) {
    random_state = argc > 1 ? (uint64_t)atoi(argv[1]) : 0;
    for (int i = 0; i < 90; i++) {
        recipe r = vary(i, 1 + i % 4, 1, 1 + below(5));
        example e = make_example(&r);
        describe("reference", &r);
        check_by_enumeration(&e);
        release_to(0);
    }
    for (int i = 0; i < 270; i++) {
        int n_sequences = 1 + below(3);
        check_kernels(vary(i, 1 + i % 19, n_sequences, 1 + below(i < 180 ? 20 : 140)));
    }
    const int many_states[] = {24, 31, 33, 47, 64, 65, 130};
    for (int i = 0; i < 14; i++) check_kernels(vary(7 * i, many_states[i % 7], 2, 9));
    /* Both ways at once, over the matrix where it lies. */
    for (int i = 0; i < 15; i++)
        check_kernels((recipe){(cm_family)(i % 3), DENSE, (topology)(i % 5), 48 + i, 1 + i % 3,
                               1 + 2 * i, .outliers = i % 2});
    /* Viterbi by products, and on two bands of a few states. */
    for (int i = 0; i < 15; i++) {
        check_kernels((recipe){(cm_family)(i % 3), DENSE, (topology)(i % 5), 24 + i, 1 + i % 2,
                               2 + i % 3, .outliers = i % 4 == 0});
        check_kernels(
            (recipe){CM_TABLE, DENSE, LEFT_TO_RIGHT, 3 + i % 2, 1, 33 + 9 * i, .outliers = 0});
    }
    /* Several blocks of features, with gaps of every size. */
    const int widths[] = {16, 17, 24, 25, 31, 48, MAX_WIDTH};
    for (int i = 0; i < 2 * COUNT(widths); i++)
        check_kernels((recipe){i % 2 ? CM_FULL : CM_DIAGONAL, DENSE, CONNECTED, 2, 1, 30 + 3 * i,
                               .width = widths[i / 2]});
    for (int width = 2; width < 30; width += 3)
        check_kernels(
            (recipe){CM_FULL, DENSE, CONNECTED, 2, 1, 40, .width = width, .collinear = 1});
    /* Many sequences to a block, then many blocks to a sequence. */
    for (int i = 0; i < 6; i++) check_kernels(vary(7 * i, 2 + 3 * i / 2, 500, 11));
    const int long_states[] = {2, 3, 4, 5, 8, 9, 11};
    for (int i = 0; i < 21; i++) {
        int n = long_states[i % 7];
        check_kernels(vary(13 * i, n, 1 + i % 2, (i % 4 ? 23000 : 40000) / n + below(100)));
    }
    /* Work enough for a second thread. */
    check_kernels((recipe){CM_TABLE, DENSE, GAPPY, 50, 1, 3001, .outliers = 0});

    for (int i = 0; cm_supported_isa(i); i++) {
        cm_use_isa(cm_supported_isa(i));
        for (int n = 1; n < 140; n += n < 20 ? 1 : 23) {
            SET_CONTEXT("%s, %d states", cm_supported_isa(i), n);
            check_ties(n);
            check_log_sum_exp(n);
        }
        for (int n = 1; n <= MAX_WIDTH; n++) {
            SET_CONTEXT("%s, %d features", cm_supported_isa(i), n);
            check_factors(n);
        }
        check_refusals();
    }
    return failures != 0;
}
