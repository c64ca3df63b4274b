/* The textbook formulas, in logarithms and plain loops. They share no code with the kernels. */
#include "hmm_examples.h"

typedef struct {
    double *log_densities; /* without the labels */
    double *emissions;     /* with them */
    double *log_prob, *log_alpha, *log_beta, *filtered, *running, *posteriors;
    double *start_counts, *pair_counts; /* weighted; the pairs are laid out like e->matrices */
} reference;

static double log_sum(const double *values, ptrdiff_t n) {
    double top = -INFINITY, total = 0;
    for (ptrdiff_t i = 0; i < n; i++) top = values[i] > top ? values[i] : top;
    for (ptrdiff_t i = 0; i < n; i++)
        if (values[i] > top - 50) total += exp(values[i] - top);
    return top + log(total);
}

/* Subtracts the log of the sum, unless the sum is zero, and returns it. */
static double log_normalise(double *values, ptrdiff_t n) {
    double total = log_sum(values, n);
    for (ptrdiff_t i = 0; total > -INFINITY && i < n; i++) values[i] -= total;
    return total;
}

typedef struct {
    double log_density, mean[MAX_WIDTH], covariance[MAX_WIDTH * MAX_WIDTH];
    int n_observed;
} conditional;

/* Conditions a Gaussian component on the observed features, one at a time. */
static const conditional *condition(const example *e, ptrdiff_t c, const double *x) {
    const cm_density *d = &e->problem.density;
    ptrdiff_t width = d->width;
    static conditional g; /* too large to clear and copy for every row */
    g.log_density = d->log_weights ? d->log_weights[c] : 0, g.n_observed = 0;
    memcpy(g.mean, d->parameters + c * width, (size_t)width * sizeof(double));
    memcpy(g.covariance, e->covariances + c * width * width,
           (size_t)(width * width) * sizeof(double));
    for (ptrdiff_t k = 0; k < width; k++) {
        if (isnan(x[k])) continue;
        double column[MAX_WIDTH], error = x[k] - g.mean[k];
        memcpy(column, g.covariance + k * width, (size_t)width * sizeof(double));
        g.log_density -= (log(6.283185307179586 * column[k]) + error * error / column[k]) / 2;
        g.n_observed++;
        for (ptrdiff_t i = 0; i < width; i++) {
            double slope = column[i] / column[k];
            if (slope == 0) continue;
            g.mean[i] += slope * error;
            for (ptrdiff_t j = 0; j < width; j++) g.covariance[i * width + j] -= slope * column[j];
        }
    }
    return &g;
}

static int any_missing(const double *x, ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < width; i++)
        if (isnan(x[i])) return 1;
    return 0;
}

static double log_density(const example *e, ptrdiff_t state, const double *x) {
    const cm_density *d = &e->problem.density;
    if (d->family == CM_GIVEN) return x[state];
    if (is_gaussian(d->family)) {
        double parts[3];
        for (ptrdiff_t m = 0; m < d->n_mix; m++)
            parts[m] = condition(e, state * d->n_mix + m, x)->log_density;
        return log_sum(parts, d->n_mix);
    }
    const double *parameters = d->parameters + state * d->width;
    if (d->family == CM_TABLE) return isnan(*x) ? 0 : log(parameters[(int)*x]);
    if (d->family == CM_MULTINOMIAL && any_missing(x, d->width)) return 0;
    double total = 0, trials = 0;
    for (ptrdiff_t i = 0; i < d->width; i++) {
        if (isnan(x[i])) continue;
        if (x[i] > 0) total += x[i] * log(parameters[i]) - lgamma(x[i] + 1);
        if (d->family == CM_POISSON) total -= parameters[i];
        trials += x[i];
    }
    return d->family == CM_POISSON ? total : total + lgamma(trials + 1);
}

static double log_end(const example *e, ptrdiff_t state) {
    return e->problem.chain.end ? log(e->problem.chain.end[state]) : 0;
}

static double weight_of(const example *e, ptrdiff_t sequence) {
    return e->problem.weights ? e->problem.weights[sequence] : 1;
}

/* The logarithms of the matrix that leads on from `row`, kept in `logs` while it is constant. */
static void update_logs(const example *e, int64_t row, int is_first, double *logs) {
    if (!is_first && !e->problem.chain.step_stride) return;
    for (ptrdiff_t i = 0; i < e->n * e->n; i++) logs[i] = log(matrix_at(e, row)[i]);
}

/* Rows are normalised as they are made, so that long sequences lose no digits. */
static void solve_sequence(const example *e, ptrdiff_t s, reference *r) {
    ptrdiff_t n = e->n;
    int64_t first = e->problem.bounds[s], last = e->problem.bounds[s + 1] - 1;
    double *logs = doubles(n * n), *terms = doubles(n * n), *beta = doubles(n), scale = 0;
    for (int64_t t = first; t <= last; t++) {
        double *alpha = r->log_alpha + t * n;
        if (t > first) update_logs(e, t - 1, t == first + 1, logs);
        for (ptrdiff_t j = 0; j < n; j++) {
            for (ptrdiff_t i = 0; t > first && i < n; i++)
                terms[i] = alpha[i - n] + logs[i * n + j];
            alpha[j] = (t > first ? log_sum(terms, n) : log(e->problem.chain.start[j])) +
                       r->emissions[t * n + j];
        }
        r->running[t] = scale += log_normalise(alpha, n);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        beta[i] = log_end(e, i);
        terms[i] = r->log_alpha[last * n + i] + beta[i];
    }
    r->log_prob[s] = scale + log_sum(terms, n);
    double weight = r->log_prob[s] > -INFINITY ? weight_of(e, s) : 0;

    scale = 0;
    for (int64_t t = last; t >= first; t--) {
        double *alpha = r->log_alpha + t * n, *posterior = r->posteriors + t * n;
        if (t < last) {
            update_logs(e, t, 0, logs);
            for (ptrdiff_t at = 0; at < n * n; at++)
                terms[at] = logs[at] + r->emissions[(t + 1) * n + at % n] + beta[at % n];
            for (ptrdiff_t i = 0; i < n; i++) beta[i] = log_sum(terms + i * n, n);
        }
        for (ptrdiff_t i = 0; i < n; i++) posterior[i] = alpha[i] + beta[i];
        double total = log_normalise(posterior, n);
        double *pairs = r->pair_counts + t * e->problem.chain.step_stride;
        for (ptrdiff_t at = 0; weight > 0 && t < last && at < n * n; at++)
            pairs[at] += weight * exp(alpha[at / n] + terms[at] - total);
        scale += log_normalise(beta, n);
        for (ptrdiff_t i = 0; i < n; i++) {
            posterior[i] = exp(posterior[i]);
            if (t == first) r->start_counts[i] += weight * posterior[i];
            r->filtered[t * n + i] = exp(alpha[i]);
            r->log_beta[t * n + i] = beta[i] + scale;
            alpha[i] += r->running[t];
        }
    }
}

static ptrdiff_t n_pairs(const example *e) {
    return (e->problem.chain.step_stride ? e->n_rows - 1 : 1) * e->n * e->n;
}

static reference solve(const example *e) {
    const cm_problem *p = &e->problem;
    ptrdiff_t n = e->n, cells = e->n_rows * n;
    reference r = {doubles(cells), doubles(cells),   zeros(p->n_sequences), doubles(cells),
                   doubles(cells), doubles(cells),   doubles(e->n_rows),    doubles(cells),
                   zeros(n),       zeros(n_pairs(e))};
    for (ptrdiff_t at = 0; at < cells; at++) {
        int64_t label = p->labels ? p->labels[at / n] : -1;
        r.log_densities[at] = log_density(e, at % n, e->x + at / n * p->data.columns);
        r.emissions[at] = label < 0 || label == at % n ? r.log_densities[at] : -INFINITY;
    }
    for (ptrdiff_t s = 0, mark = n_allocations; s < p->n_sequences; s++) {
        if (p->bounds[s] < p->bounds[s + 1]) solve_sequence(e, s, &r);
        release_to((int)mark);
    }
    return r;
}

/* Rules out the scores that are outside the beam, or that top_k others beat. */
static void prune(const double *scores, ptrdiff_t n, double beam, ptrdiff_t top_k, double *kept) {
    for (ptrdiff_t i = 0; i < n; i++) {
        ptrdiff_t better = 0, outside = 0;
        for (ptrdiff_t j = 0; j < n; j++)
            better += scores[j] > scores[i], outside |= scores[j] - beam > scores[i];
        kept[i] = outside || (top_k && better >= top_k) ? -INFINITY : scores[i];
    }
}

/* The Viterbi score of a sequence that is not empty. */
static double best_score(const example *e, const reference *r, ptrdiff_t s, double beam,
                         ptrdiff_t top_k) {
    ptrdiff_t n = e->n;
    int mark = n_allocations;
    int64_t first = e->problem.bounds[s];
    double *logs = doubles(n * n), *scores = doubles(n), *kept = doubles(n), best = -INFINITY;
    for (ptrdiff_t j = 0; j < n; j++)
        scores[j] = log(e->problem.chain.start[j]) + r->emissions[first * n + j];
    for (int64_t t = first + 1; t < e->problem.bounds[s + 1]; t++) {
        update_logs(e, t - 1, t == first + 1, logs);
        prune(scores, n, beam, top_k, kept);
        for (ptrdiff_t j = 0; j < n; j++) {
            double top = -INFINITY;
            for (ptrdiff_t i = 0; i < n; i++)
                if (kept[i] + logs[i * n + j] > top) top = kept[i] + logs[i * n + j];
            scores[j] = top + r->emissions[t * n + j];
        }
    }
    for (ptrdiff_t j = 0; j < n; j++) best = fmax(best, scores[j] + log_end(e, j));
    release_to(mark);
    return best;
}

/* The log probability of sequence s together with the given states of its rows. */
static double path_score(const example *e, const reference *r, ptrdiff_t s, const int64_t *states) {
    int64_t first = e->problem.bounds[s], last = e->problem.bounds[s + 1] - 1;
    double total = 0;
    for (int64_t t = first; t <= last; t++) {
        if (states[t] < 0 || states[t] >= e->n) return NAN;
        const double *weights =
            t == first ? e->problem.chain.start : matrix_at(e, t - 1) + states[t - 1] * e->n;
        total += log(weights[states[t]]) + r->emissions[t * e->n + states[t]];
    }
    return total + log_end(e, states[last]);
}

static void add_gaussian_row(const example *e, ptrdiff_t c, const double *x, double state_weight,
                             double state_log_density, const cm_results *sums) {
    const cm_density *d = &e->problem.density;
    ptrdiff_t width = d->width;
    const double *center = (d->centers ? d->centers : d->parameters) + c * width;
    const conditional *g = condition(e, c, x);
    double weight = state_weight * exp(g->log_density - state_log_density);
    sums->occupancy[c] += weight;
    for (ptrdiff_t i = 0, at = c * width; i < width; i++, at++) {
        if (d->family == CM_FULL ? !g->n_observed : isnan(x[i])) continue;
        double deviation = g->mean[i] - center[i];
        sums->observed[at] += weight;
        sums->first[at] += weight * deviation;
        if (d->family == CM_DIAGONAL) sums->second[at] += weight * deviation * deviation;
        for (ptrdiff_t j = 0; d->family == CM_FULL && j < width; j++)
            sums->second[at * width + j] +=
                weight * (deviation * (g->mean[j] - center[j]) + g->covariance[i * width + j]);
    }
}

/* Adds the statistics of a weight per row and state. */
static void add_statistics(const example *e, const reference *r, const double *weights,
                           const cm_results *sums) {
    const cm_density *d = &e->problem.density;
    for (ptrdiff_t at = 0; d->family != CM_GIVEN && at < e->n_rows * e->n; at++) {
        const double *x = e->x + at / e->n * e->problem.data.columns;
        ptrdiff_t state = at % e->n;
        if (is_gaussian(d->family)) {
            for (ptrdiff_t c = state * d->n_mix; c < (state + 1) * d->n_mix; c++)
                add_gaussian_row(e, c, x, weights[at], r->log_densities[at], sums);
            continue;
        }
        sums->occupancy[state] += weights[at];
        if (d->family != CM_POISSON && any_missing(x, e->problem.data.columns)) continue;
        if (d->family == CM_TABLE) sums->first[state * d->width + (int)*x] += weights[at];
        for (ptrdiff_t i = 0; d->family != CM_TABLE && i < d->width; i++) {
            if (isnan(x[i])) continue;
            sums->observed[state * d->width + i] += weights[at];
            sums->first[state * d->width + i] += weights[at] * x[i];
        }
    }
}
