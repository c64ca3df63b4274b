/* Single entries of P(t), and the gradient of the sum of their logs.
 *
 * An entry is sum_k Poisson(k; rate * t) R^k[i, j]. Each lane steps one origin through the powers
 * of its own R, which all its waits share, so a wait costs one short sum and no matrix.
 */
#ifndef CM_CTMC_PANEL_H
#define CM_CTMC_PANEL_H

#include "ctmc.h"
#include "rates.h"
#include "simd/subnormals.h"
#include "status.h"

#define NEGLIGIBLE_WEIGHT 1e-300

typedef struct {
    const cm_ctmc_panel *panel;
    ptrdiff_t stride, capacity, known; /* of one power; and how many fit, and are computed */
    double *jumps, *by_jump, *stay;    /* R and the derivative by it, a vector for each entry */
    double *powers, *by_power;
    double *weights, *reciprocals;
    double *vectors; /* of panel_carry */
    double rates[W];
} lanes;

/* The Poisson weights beyond this many are negligible. */
static int64_t most_powers(double mean) { return (int64_t)(mean + 40 * sqrt(mean)) + 300; }

/* An odd number of vectors keeps successive powers out of one cache set. */
static int64_t power_vectors(int64_t n) { return n | 1; }

static int64_t panel_workspace(int64_t n, int64_t n_jumps, double longest) {
    return 8 * (2 * n_jumps + 2 * n + 1) + most_powers(longest) * (2 * 8 * power_vectors(n) + 2);
}

/* Writes R and R^0 for `count` origins. Returns 0 if a rate is invalid. */
static int load_origins(int64_t first, int count, const double *rates, lanes *l) {
    const cm_ctmc_panel *p = l->panel;
    int64_t n_jumps = p->indptr[p->n];
    memset(l->powers, 0, (size_t)l->stride * sizeof(double));
    memset(l->by_power, 0, (size_t)l->stride * sizeof(double));
    memset(l->by_jump, 0, (size_t)(n_jumps * W) * sizeof(double));
    l->known = 1;
    for (int lane = 0; lane < W; lane++) {
        int64_t origin = first + (lane < count ? lane : 0);
        const double *own = rates + p->patterns[origin] * n_jumps;
        for (int64_t e = 0; e < n_jumps; e++) {
            if (!is_finite_and_non_negative(own[e])) return 0;
            l->jumps[e * W + lane] = own[e];
        }
        l->powers[p->sources[origin] * W + lane] = 1;
        /* Where every rate is near 0, the derivatives still need the term of one jump. */
        double longest = 1e-300;
        for (int64_t w = p->bounds[origin]; w < p->bounds[origin + 1]; w++)
            if (p->waits[w] > longest) longest = p->waits[w];
        l->rates[lane] = 1 / longest;
    }
    vec rate = v_max(v_load(l->rates), v_set(DBL_MIN));
    for (int64_t i = 0; i < p->n; i++) {
        vec total = v_zero();
        for (int64_t e = p->indptr[i]; e < p->indptr[i + 1]; e++)
            total = v_add(total, v_load(l->jumps + e * W));
        v_store(l->stay + i * W, total);
        rate = v_max(rate, total);
    }
    v_store(l->rates, rate);
    for (int64_t e = 0; e < n_jumps; e++)
        v_store(l->jumps + e * W, v_div(v_load(l->jumps + e * W), rate));
    /* An exact state keeps nothing, so that it holds the flow into it at each step. */
    for (int64_t i = 0; i < p->n; i++)
        v_store(l->stay + i * W,
                p->is_exact[i] ? v_zero() : v_div(v_sub(rate, v_load(l->stay + i * W)), rate));
    return v_hmax(rate) <= DBL_MAX;
}

CM_NOINLINE void add_power(lanes *l) {
    const int64_t n = l->panel->n, *indptr = l->panel->indptr, *indices = l->panel->indices;
    const double *stay = l->stay, *jumps = l->jumps;
    double *next = l->powers + l->known * l->stride, *by_next = l->by_power + l->known * l->stride;
    const double *last = next - l->stride;
    for (int64_t i = 0; i < n; i++) {
        v_store(next + i * W, v_mul(v_load(last + i * W), v_load(stay + i * W)));
        v_store(by_next + i * W, v_zero());
    }
    for (int64_t i = 0, e = 0; i < n; i++) {
        vec from = v_load(last + i * W);
        for (int64_t end = indptr[i + 1]; e < end; e++) {
            double *to = next + indices[e] * W;
            v_store(to, v_fma(from, v_load(jumps + e * W), v_load(to)));
        }
    }
    l->reciprocals[l->known] = 1.0 / (double)l->known;
    l->known++;
}

/* Sums outwards from the largest weight until the rest, whose entries are at most 1, cannot matter.
 * Adds count times the derivative of the sum's log to by_power. Term k reads power k + shift. */
CM_INLINE double sum_entry(ptrdiff_t cell, ptrdiff_t shift, double mean, double count, lanes *l) {
    const ptrdiff_t stride = l->stride, mode = (ptrdiff_t)mean;
    const double *entries = l->powers + shift * stride + cell, *reciprocals = l->reciprocals;
    double *weights = l->weights, *by_entry = l->by_power + shift * stride + cell;
    const double tiny = NEGLIGIBLE_WEIGHT / TRUNCATION;
    while (l->known < mode + 3) add_power(l);
    double sum = 0, total = 0, weight = 1;
    ptrdiff_t low = mode, high = mode;
    do {
        if (high + 3 > l->known) add_power(l);
        weights[high] = weight;
        sum += weight * entries[high * stride];
        total += weight;
        weight *= mean * reciprocals[++high];
    } while (weight > TRUNCATION * (sum + tiny) && high + 3 < l->capacity);
    weight = 1;
    for (double inverse = mode ? 1 / mean : 0; low > 0 && weight > TRUNCATION * (sum + tiny);) {
        weight *= inverse * (double)low--;
        weights[low] = weight;
        sum += weight * entries[low * stride];
        total += weight;
    }
    double factor = count / (sum + 1e-290);
    for (ptrdiff_t k = low; k < high; k++) by_entry[k * stride] += factor * weights[k];
    return sum / total;
}

/* Carries the derivatives back through the powers, into by_jump. */
static void step_back(lanes *l) {
    const int64_t n = l->panel->n, *indptr = l->panel->indptr, *indices = l->panel->indices;
    const double *stay = l->stay, *jumps = l->jumps;
    double *by_jump = l->by_jump;
    for (ptrdiff_t k = l->known - 2; k >= 0; k--) {
        const double *power = l->powers + k * l->stride;
        double *by_this = l->by_power + k * l->stride;
        const double *by_next = by_this + l->stride;
        for (int64_t i = 0, e = 0; i < n; i++) {
            vec from = v_load(power + i * W), by_staying = v_load(by_next + i * W);
            vec sum = v_fma(v_load(stay + i * W), by_staying, v_load(by_this + i * W));
            for (int64_t end = indptr[i + 1]; e < end; e++) {
                vec by_target = v_load(by_next + indices[e] * W);
                sum = v_fma(v_load(jumps + e * W), by_target, sum);
                v_store(by_jump + e * W,
                        v_fma(from, v_sub(by_target, by_staying), v_load(by_jump + e * W)));
            }
            v_store(by_this + i * W, sum);
        }
    }
}

static lanes lay_out_lanes(const cm_ctmc_panel *p, double longest, double *workspace) {
    int64_t n_jumps = p->indptr[p->n];
    lanes l = {.panel = p, .stride = power_vectors(p->n) * W, .capacity = most_powers(longest)};
    l.jumps = aligned(workspace);
    l.by_jump = l.jumps + n_jumps * W;
    l.stay = l.by_jump + n_jumps * W;
    l.vectors = l.stay + p->n * W;
    l.powers = l.vectors + p->n * W;
    l.by_power = l.powers + l.capacity * l.stride;
    l.weights = l.by_power + l.capacity * l.stride;
    l.reciprocals = l.weights + l.capacity;
    return l;
}

static void add_gradient(int64_t first, int count, lanes *l, double *gradient) {
    int64_t n_jumps = l->panel->indptr[l->panel->n];
    step_back(l);
    for (int lane = 0; lane < count; lane++) {
        double *own = gradient + l->panel->patterns[first + lane] * n_jumps;
        double scale = 1 / l->rates[lane];
        for (int64_t e = 0; e < n_jumps; e++) own[e] += l->by_jump[e * W + lane] * scale;
    }
}

static int panel_entries(const cm_ctmc_panel *p, const double *rates, double longest,
                         double *workspace, double *entries, double *gradient) {
    if (p->n < 1 || !(longest >= 0 && longest <= CM_CTMC_MAX_STEPS)) return CM_BAD_ARGUMENT;
    lanes l = lay_out_lanes(p, longest, workspace);
    for (int64_t first = 0; first < p->n_origins; first += W) {
        int count = p->n_origins - first < W ? (int)(p->n_origins - first) : W;
        if (!load_origins(first, count, rates, &l)) return CM_BAD_ARGUMENT;
        unsigned float_mode = flush_subnormals();
        for (int lane = 0; lane < count; lane++) {
            for (int64_t w = p->bounds[first + lane]; w < p->bounds[first + lane + 1]; w++) {
                double rate = l.rates[lane], mean = rate * p->waits[w];
                int timed = p->is_exact[p->targets[w]] != 0;
                entries[w] = -1;
                if (!(mean >= 0 && mean <= longest)) continue;
                double entry = sum_entry(p->targets[w] * W + lane, timed, mean, p->counts[w], &l);
                entries[w] = timed ? rate * entry : entry;
            }
        }
        add_gradient(first, count, &l, gradient);
        restore_subnormals(float_mode);
    }
    return CM_OK;
}

/* Adds up the series in l->vectors or, backwards, spreads those ends over by_power. */
static void sum_vectors(vec mean, vec weight, vec tolerance, int backwards, lanes *l) {
    const int64_t n = l->panel->n;
    const uint8_t *is_exact = l->panel->is_exact;
    double *vectors = l->vectors;
    vec flow = v_zero();
    for (ptrdiff_t k = 0;; k++) {
        double *power = (backwards ? l->by_power : l->powers) + k * l->stride;
        for (int64_t i = 0; i < n; i++) {
            vec own = is_exact[i] ? flow : weight, kept = v_load(vectors + i * W);
            if (backwards)
                v_store(power + i * W, v_mul(own, kept));
            else
                v_store(vectors + i * W, v_fma(own, v_load(power + i * W), kept));
        }
        if ((double)k > v_hmax(mean) && !m_bits(v_lt(tolerance, weight))) return;
        if (l->known == l->capacity) return;
        add_power(l);
        flow = v_mul(weight, v_load(l->rates));
        weight = v_mul(weight, v_mul(mean, v_set(l->reciprocals[k + 1])));
    }
}

static int panel_carry(const cm_ctmc_panel *p, const double *rates, double longest,
                       const double *starts, const double *tolerances, double *workspace,
                       double *vectors, double *gradient) {
    if (p->n < 1 || !(longest >= 0 && longest <= CM_CTMC_LONGEST_CARRY)) return CM_BAD_ARGUMENT;
    lanes l = lay_out_lanes(p, longest, workspace);
    for (int64_t first = 0, n = p->n; first < p->n_origins; first += W) {
        int count = p->n_origins - first < W ? (int)(p->n_origins - first) : W;
        if (!load_origins(first, count, rates, &l)) return CM_BAD_ARGUMENT;
        double means[W], weights[W], enough[W];
        for (int lane = 0; lane < W; lane++) {
            int64_t origin = first + (lane < count ? lane : 0);
            means[lane] = l.rates[lane] * p->waits[origin];
            if (!(means[lane] >= 0 && means[lane] <= longest)) return CM_BAD_ARGUMENT;
            weights[lane] = exp(-means[lane]);
            enough[lane] = tolerances[origin] + NEGLIGIBLE_WEIGHT;
            for (int64_t i = 0; i < n; i++) {
                l.powers[i * W + lane] = starts[origin * n + i];
                l.vectors[i * W + lane] = gradient ? vectors[origin * n + i] : 0;
            }
        }
        unsigned float_mode = flush_subnormals();
        sum_vectors(v_load(means), v_load(weights), v_load(enough), gradient != NULL, &l);
        if (gradient) add_gradient(first, count, &l, gradient);
        restore_subnormals(float_mode);
        const double *found = gradient ? l.by_power : l.vectors;
        for (int lane = 0; lane < count; lane++)
            for (int64_t i = 0; i < n; i++) vectors[(first + lane) * n + i] = found[i * W + lane];
    }
    return CM_OK;
}

#endif
