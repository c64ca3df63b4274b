#include "sample.h"
#include "search.h"

#include <math.h>

static double uniform(cm_source *source) { return source->uniform(source->state); }

/* The first position whose cumulative probability exceeds u. When rounding leaves the total
 * at or below u, the last position of positive probability. */
static ptrdiff_t choose(const double *chances, double *cumulative, ptrdiff_t n, double u) {
    if (cumulative[n - 1] == 0) {
        double total = 0;
        for (ptrdiff_t i = 0; i < n; i++) cumulative[i] = total += chances[i];
    }
    if (!(u < cumulative[n - 1])) u = nextafter(cumulative[n - 1], 0);
    return (ptrdiff_t)first_above(cumulative, n, u);
}

/* Marsaglia's polar method. */
static double normal(cm_source *source) {
    if (source->normal) return source->normal(source->state);
    if (source->has_spare) {
        source->has_spare = 0;
        return source->spare;
    }
    double x, y, radius;
    do {
        x = 2 * uniform(source) - 1;
        y = 2 * uniform(source) - 1;
        radius = x * x + y * y;
    } while (radius >= 1 || radius == 0);
    double stretch = sqrt(-2 * log(radius) / radius);
    source->has_spare = 1;
    source->spare = stretch * x;
    return stretch * y;
}

/* Stirling's series. lgamma would write to a global. */
static double log_factorial(double k) {
    double x = k + 1, skipped = 1;
    for (; x < 16; x += 1) skipped *= x;
    double r = 1 / (x * x);
    double series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / x;
    return (x - 0.5) * log(x) - x + 0.91893853320467274 + series - log(skipped);
}

/* Hormann's transformed rejection with squeeze (PTRS), for rates of 10 and more. */
static int64_t large_poisson(cm_source *source, double rate) {
    const double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
    const double always_below = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        double u = uniform(source) - 0.5, v = uniform(source), margin = 0.5 - fabs(u);
        double k = floor((2 * a / margin + b) * u + rate + 0.43);
        if (margin >= 0.07 && v <= always_below) return (int64_t)k;
        if (k < 0 || (margin < 0.013 && v > margin)) continue;
        double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
        if (log(height) <= k * log(rate) - rate - log_factorial(k)) return (int64_t)k;
    }
}

static int64_t poisson(cm_source *source, double rate) {
    if (rate >= 10) return large_poisson(source, rate);
    if (!(rate > 0)) return 0;
    const double limit = exp(-rate);
    int64_t count = 0;
    for (double product = uniform(source); product > limit; product *= uniform(source)) count++;
    return count;
}

/* Inversion from the rarer outcome, restarted beyond ten standard deviations. */
static int64_t binomial(cm_source *source, int64_t n, double p) {
    if (p == 0) return 0;
    const double rare = p <= 0.5 ? p : fmax(1 - p, 0), common = 1 - rare, trials = (double)n;
    const double none = exp(trials * log(common));
    const double limit = fmin(trials, trials * rare + 10 * sqrt(trials * rare * common + 1));
    for (;;) {
        double u = uniform(source), mass = none;
        for (int64_t k = 0; k <= limit; k++) {
            if (u <= mass) return p <= 0.5 ? k : n - k;
            u -= mass;
            mass = (double)(n - k) * rare * mass / ((double)(k + 1) * common);
        }
    }
}

static void multinomial(cm_source *source, int64_t n_trials, const double *p, ptrdiff_t n,
                        int64_t *counts) {
    double unspent = 1;
    for (ptrdiff_t d = 0; d < n - 1; d++) {
        counts[d] = n_trials > 0 ? binomial(source, n_trials, p[d] / unspent) : 0;
        n_trials -= counts[d];
        unspent -= p[d];
    }
    counts[n - 1] = n_trials;
}

static void gaussian(cm_source *source, const double *mean, const double *factor, ptrdiff_t n,
                     double *row) {
    for (ptrdiff_t d = 0; d < n; d++) row[d] = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        double deviate = normal(source);
        for (ptrdiff_t d = 0; d < n; d++) row[d] += deviate * factor[i * n + d];
    }
    for (ptrdiff_t d = 0; d < n; d++) row[d] += mean[d];
}

static void emit(const cm_emitter *emitter, ptrdiff_t state, ptrdiff_t row, cm_source *source,
                 void *out) {
    const ptrdiff_t n = emitter->n_features, n_choices = emitter->n_choices;
    int64_t *counts = (int64_t *)out + row * n;
    ptrdiff_t component = state;
    if (n_choices) {
        ptrdiff_t choice =
            choose(emitter->chances + state * n_choices, emitter->cumulative + state * n_choices,
                   n_choices, uniform(source));
        if (emitter->kind == CM_DRAW_SYMBOL) {
            *counts = choice;
            return;
        }
        component = state * n_choices + choice;
    }
    if (emitter->components) emitter->components[row] = component;
    const double *parameters = emitter->parameters + component * n;
    if (emitter->kind == CM_DRAW_NORMAL) {
        const double *factor = emitter->factors + component * n * n;
        gaussian(source, parameters, factor, n, (double *)out + row * n);
    } else if (emitter->kind == CM_DRAW_DIAGONAL) {
        const double *deviations = emitter->factors + component * n;
        double *values = (double *)out + row * n;
        for (ptrdiff_t i = 0; i < n; i++) {
            const ptrdiff_t d = emitter->order ? (ptrdiff_t)emitter->order[component * n + i] : i;
            values[d] = parameters[d] + normal(source) * deviations[d];
        }
    } else if (emitter->kind == CM_DRAW_POISSON) {
        for (ptrdiff_t d = 0; d < n; d++) counts[d] = poisson(source, parameters[d]);
    } else {
        multinomial(source, emitter->n_trials, parameters, n, counts);
    }
}

void cm_sample(const cm_choices *chain, const cm_emitter *emitter, ptrdiff_t first, ptrdiff_t end,
               cm_source *source, int64_t *states, void *out) {
    for (ptrdiff_t row = first; row < end; row++) {
        if (chain && row > 0) {
            const int64_t *span = chain->starts + states[row - 1];
            ptrdiff_t position = choose(chain->probabilities + span[0], chain->cumulative + span[0],
                                        (ptrdiff_t)(span[1] - span[0]), uniform(source));
            states[row] = chain->outcomes ? chain->outcomes[span[0] + position] : position;
        }
        emit(emitter, (ptrdiff_t)states[row], row, source, out);
    }
}
