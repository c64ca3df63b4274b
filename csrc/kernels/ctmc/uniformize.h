/* pi(t) = sum_k Poisson(k; rate * t) pi(0) R^k, carried from each time to the next. */
#ifndef CM_CTMC_UNIFORMIZE_H
#define CM_CTMC_UNIFORMIZE_H

#include "ctmc.h"
#include "simd/subnormals.h"
#include "square.h"
#include "status.h"
#include "step.h"

/* Poisson weights below e^this cannot change a double. */
#define LOG_NEGLIGIBLE (-750.0)
/* Weights are kept this many e-folds too large, so that none that matters is subnormal. */
#define LOG_WEIGHT_SCALE 300.0
#define WORK_BETWEEN_POLLS 2e7

enum { MOST_STOPS = 16, MOST_STATES_TO_SHARE = 1 << 16 };

/* One of the times that share a run of steps. */
typedef struct {
    double time, mean;
    int64_t first;          /* term that has weight */
    double weight, total;   /* of the next term, and of those so far */
    double *sum, *integral; /* Poisson mixtures of the powers, and of `visits` */
} stop;

typedef struct {
    step_matrix matrix;
    ptrdiff_t low, high; /* every vector is zero outside this range, which only grows */
    double *current, *next;
    double *visits; /* the sum of the earlier powers, or NULL */
    int (*interrupted)(void);
    double work;
    unsigned float_mode; /* the caller's */
} walk;

static int most_stops(int64_t n) { return n <= MOST_STATES_TO_SHARE ? MOST_STOPS : 1; }

static int count_vectors(int64_t n) { return 6 + 2 * most_stops(n); }

static int64_t walk_workspace(int64_t n) { return count_vectors(n) * (n + 8) + 8; }

static int64_t steps_size(int64_t n, int64_t n_rates) {
    return (int64_t)(sizeof(step_matrix) / sizeof(double)) + 9 + step_matrix_space(n, n_rates);
}

static int64_t uniformize_workspace(int64_t n, int64_t n_rates) {
    return walk_workspace(n) + steps_size(n, n_rates);
}

static int prepare_steps(int64_t n, const int64_t *indptr, const int64_t *indices,
                         const double *rates, double *steps) {
    step_matrix matrix;
    double *space = aligned(steps + sizeof(matrix) / sizeof(double) + 1);
    if (n < 1 || n > INT32_MAX || !build_step_matrix(n, indptr, indices, rates, space, &matrix))
        return CM_BAD_ARGUMENT;
    memcpy(steps, &matrix, sizeof(matrix));
    return CM_OK;
}

/* The logarithm of Chernoff's bound on P(Poisson(mean) <= k), for k <= mean. */
static double log_left_tail(double mean, double k) {
    return k > 0 ? k * log(mean / k) + k - mean : -mean;
}

static int64_t first_weighty_term(double mean) {
    int64_t low = 0, high = (int64_t)mean;
    if (-mean >= LOG_NEGLIGIBLE) return 0;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (log_left_tail(mean, (double)middle) < LOG_NEGLIGIBLE)
            low = middle;
        else
            high = middle;
    }
    return low;
}

CM_INLINE void add_scaled(const walk *w, double weight, const double *x, double *sum) {
    for (ptrdiff_t j = w->low, high = w->high; j < high; j += W)
        v_store(sum + j, v_fma(v_set(weight), v_load(x + j), v_load(sum + j)));
}

static void walk_one_step(walk *w) {
    const step_matrix *m = &w->matrix;
    ptrdiff_t low = w->low - pad_to_lanes(m->down), high = w->high + pad_to_lanes(m->up);
    if (low < 0) low = 0;
    if (high > pad_to_lanes(m->n)) high = pad_to_lanes(m->n);
    double *next = w->next;
    take_step(m, low, high, next < w->current, w->current, next);
    w->work += m->cost * (double)(high - low) + 32;
    while (low < w->low && all_zero(1, 0, next + low)) low += W;
    while (high > w->high && all_zero(1, 0, next + high - W)) high -= W;
    w->low = low, w->high = high;
    w->next = w->current, w->current = next;
}

/* The least entry of a sum among the states reached so far, the newest step included. */
static double least_reached(const walk *w, const double *sums) {
    vec least = v_set(INFINITY);
    for (ptrdiff_t j = w->low; j < w->high; j += W) {
        vec sum = v_load(sums + j);
        vmask reached = v_lt(v_zero(), v_add(sum, v_load(w->current + j)));
        least = v_min(least, v_select(reached, sum, least));
    }
    return v_hmin(least);
}

/* Writes x rescaled to sum to `total`, which also removes the drift of many roundings. */
static void rescale(const walk *w, const double *x, double total, double *out) {
    vec sum = v_zero();
    for (ptrdiff_t j = w->low; j < w->high; j += W) sum = v_add(sum, v_load(x + j));
    vec divisor = v_set(v_sum(sum));
    for (ptrdiff_t j = w->low; j < w->high; j += W)
        v_store(out + j, v_mul(v_div(v_load(x + j), divisor), v_set(total)));
}

/* The caller's function runs in the caller's floating-point mode. */
static int is_interrupted(walk *w) {
    if (w->work <= WORK_BETWEEN_POLLS || !w->interrupted) return 0;
    w->work = 0;
    restore_subnormals(w->float_mode);
    int answer = w->interrupted();
    w->float_mode = flush_subnormals();
    return answer;
}

/* Whether the terms after k cannot change any entry. */
static int is_complete(const walk *w, const stop *s, int64_t k) {
    if ((double)k <= s->mean) return 0;
    double tail = s->weight / (1 - s->mean / (double)(k + 2));
    if (tail <= s->total * 1e-300) return 1;
    /* The integral's terms come one step later, and weigh up to as many times more. */
    return tail <= s->total * TRUNCATION && tail <= least_reached(w, s->sum) * TRUNCATION &&
           (!w->visits || tail * (double)k <= least_reached(w, s->integral) * TRUNCATION);
}

/* Sums the series from w->current, which sums to 1, for each of some ascending times. */
static int advance(int count, stop *stops, walk *w) {
    size_t bytes = (size_t)(w->high - w->low) * sizeof(double);
    stop *pending = stops, *const end = stops + count;
    if (w->visits) memset(w->visits + w->low, 0, bytes);
    for (stop *s = stops; s < end; s++) {
        s->mean = w->matrix.rate * s->time;
        s->first = first_weighty_term(s->mean);
        /* The weights share an unknown factor, which the rescaling at the end removes. */
        s->weight = exp(log_left_tail(s->mean, (double)s->first) + LOG_WEIGHT_SCALE), s->total = 0;
        memset(s->sum + w->low, 0, bytes);
        if (w->visits) memset(s->integral + w->low, 0, bytes);
        if (s->mean >= 1e-290) continue;
        memcpy(s->sum + w->low, w->current + w->low, bytes);
        if (w->visits) memcpy(s->integral + w->low, w->current + w->low, bytes);
        pending++;
    }
    /* R is non-negative, so no later step changes an entry by a larger factor than the largest in
     * this one. Below `stillness`, all the remaining steps together stay within the error bound. */
    double stillness = 0x1p-52 + 1e-13 / (1 + end[-1].mean);
    const int steps_are_dear = w->matrix.layout != BY_DIAGONALS && w->matrix.n > 100;
    int still = 0, interrupted = 0;
    w->float_mode = flush_subnormals();
    for (int64_t k = 0; pending < end && !(interrupted = is_interrupted(w)); k++) {
        for (stop *s = pending; s < end && k >= s->first; s++) {
            add_scaled(w, s->weight, w->current, s->sum);
            if (w->visits) add_scaled(w, s->weight, w->visits, s->integral);
            s->total += s->weight;
            s->weight *= s->mean / (double)(k + 1);
        }
        if (w->visits) add_scaled(w, 1, w->current, w->visits);
        if (!still) {
            walk_one_step(w);
            still = k % 2 && entries_agree(w->high - w->low, w->current + w->low, w->next + w->low,
                                           stillness);
        }
        w->work += (double)(w->high - w->low);
        while ((k % 4 == 3 || steps_are_dear) && pending < end && is_complete(w, pending, k))
            pending++;
    }
    restore_subnormals(w->float_mode);
    return interrupted ? CM_INTERRUPTED : CM_OK;
}

static int follow_steps(const double *steps, const double *start, int64_t n_times,
                        const double *times, int (*interrupted)(void), double *workspace,
                        double *distributions, double *occupancies) {
    if (n_times < 0) return CM_BAD_ARGUMENT;
    walk w = {.interrupted = interrupted};
    memcpy(&w.matrix, steps, sizeof(w.matrix));
    const ptrdiff_t n = w.matrix.n, stride = pad_to_lanes(n);
    double *vectors = aligned(workspace), mass = 0;
    for (int64_t t = 0; t < n_times; t++)
        if (!(times[t] >= (t ? times[t - 1] : 0) && times[t] * w.matrix.rate <= CM_CTMC_MAX_STEPS))
            return CM_BAD_ARGUMENT;
    w.low = stride;
    for (ptrdiff_t j = 0; j < n; j++) {
        if (start[j] == 0) continue;
        if (start[j] < 0) return CM_BAD_ARGUMENT;
        if (j < w.low) w.low = j / W * W;
        w.high = pad_to_lanes(j + 1);
        mass += start[j];
    }
    if (mass == 0 || !is_finite_and_non_negative(mass)) return CM_BAD_ARGUMENT;

    /* A shifted diagonal reads past the ends of the two stepped vectors, into zeros. */
    ptrdiff_t reach = w.matrix.up > w.matrix.down ? w.matrix.up : w.matrix.down;
    ptrdiff_t margin = w.matrix.layout == BY_DIAGONALS ? pad_to_lanes(reach) : 0;
    /* Times share their steps, unless a step costs little more than adding it to their sums. */
    int group =
        (int)smaller(n_times, w.matrix.layout == BY_DIAGONALS || n < 16 ? 1 : most_stops(n));
    stop stops[MOST_STOPS];
    double *rest = vectors + 3 * margin + 2 * stride;
    w.current = vectors + margin;
    w.next = w.current + stride + margin;
    if (occupancies) w.visits = rest, rest += stride;
    for (int s = 0; s < group; s++) {
        stops[s].sum = rest, rest += stride;
        if (occupancies) stops[s].integral = rest, rest += stride;
    }
    memset(vectors, 0, (size_t)(rest - vectors) * sizeof(double));
    for (ptrdiff_t j = 0; j < n; j++) w.current[j] = start[j] / mass;

    for (int64_t t = 0; t < n_times; t += group) {
        group = (int)smaller(group, n_times - t);
        for (int s = 0; s < group; s++) stops[s].time = times[t + s] - (t ? times[t - 1] : 0);
        int status = advance(group, stops, &w);
        if (status != CM_OK) return status;
        for (int s = 0; s < group; s++) {
            double *row = distributions + (t + s) * n;
            rescale(&w, stops[s].sum, 1, w.current);
            for (ptrdiff_t j = 0; j < n; j++) row[j] = mass * w.current[j];
            if (!occupancies) continue;
            row = occupancies + (t + s) * n;
            rescale(&w, stops[s].integral, stops[s].time, stops[s].integral);
            for (ptrdiff_t j = 0; j < n; j++)
                row[j] = mass * stops[s].integral[j] + (t ? occupancies[(t - 1) * n + j] : 0);
        }
    }
    return CM_OK;
}

static int uniformize(int64_t n, const int64_t *indptr, const int64_t *indices, const double *rates,
                      const double *start, int64_t n_times, const double *times,
                      int (*interrupted)(void), double *workspace, double *distributions,
                      double *occupancies) {
    if (n < 1 || n > INT32_MAX) return CM_BAD_ARGUMENT;
    double *steps = workspace + walk_workspace(n);
    int status = prepare_steps(n, indptr, indices, rates, steps);
    if (status != CM_OK) return status;
    return follow_steps(steps, start, n_times, times, interrupted, workspace, distributions,
                        occupancies);
}

#endif
