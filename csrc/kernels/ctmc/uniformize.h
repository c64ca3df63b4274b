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

typedef struct {
    step_matrix matrix;
    ptrdiff_t low, high; /* every vector is zero outside this range, which only grows */
    double *current, *next, *sum;
    double *visits, *integral; /* sum of the earlier powers, and its Poisson mixture; or NULL */
    int (*interrupted)(void);
    double work;
    unsigned float_mode; /* the caller's */
} walk;

static int64_t uniformize_workspace(int64_t n, int64_t n_rates) {
    return step_matrix_space(n, n_rates) + 8 * (n + 8) + 8;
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
    take_step(m, low, high, w->current, next);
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

/* Moves w->current, which sums to 1, on by `time`; its integral is left in w->integral. */
static int advance(double time, walk *w) {
    double mean = w->matrix.rate * time;
    size_t bytes = (size_t)(w->high - w->low) * sizeof(double);
    if (mean < 1e-290) {
        if (w->visits) rescale(w, w->current, time, w->integral);
        return CM_OK;
    }
    memset(w->sum + w->low, 0, bytes);
    if (w->visits) memset(w->visits + w->low, 0, bytes), memset(w->integral + w->low, 0, bytes);
    int64_t first = first_weighty_term(mean);
    /* The weights share an unknown factor, which the rescaling at the end removes. */
    double weight = exp(log_left_tail(mean, (double)first) + LOG_WEIGHT_SCALE), total = 0;
    /* R is non-negative, so no later step changes an entry by a larger factor than the largest in
     * this one. Below `stillness`, all the remaining steps together stay within the error bound. */
    double stillness = 0x1p-52 + 1e-13 / (1 + mean);
    int still = 0;
    w->float_mode = flush_subnormals();
    for (int64_t k = 0;; k++) {
        if (k >= first) {
            add_scaled(w, weight, w->current, w->sum);
            if (w->visits) add_scaled(w, weight, w->visits, w->integral);
            total += weight;
            weight *= mean / (double)(k + 1);
        }
        if (w->visits) add_scaled(w, 1, w->current, w->visits);
        if (!still) {
            walk_one_step(w);
            still = k % 2 && entries_agree(w->high - w->low, w->current + w->low, w->next + w->low,
                                           stillness);
        }
        w->work += (double)(w->high - w->low);
        if (k % 4 == 3 && (double)k > mean) {
            double tail = weight / (1 - mean / (double)(k + 2));
            if (tail <= total * 1e-300) break;
            /* The integral's terms come one step later, and weigh up to as many times more. */
            if (tail <= total * TRUNCATION && tail <= least_reached(w, w->sum) * TRUNCATION &&
                (!w->visits || tail * (double)k <= least_reached(w, w->integral) * TRUNCATION))
                break;
        }
        if (is_interrupted(w)) {
            restore_subnormals(w->float_mode);
            return CM_INTERRUPTED;
        }
    }
    restore_subnormals(w->float_mode);
    rescale(w, w->sum, 1, w->current);
    if (w->visits) rescale(w, w->integral, time, w->integral);
    return CM_OK;
}

static int uniformize(int64_t n, const int64_t *indptr, const int64_t *indices, const double *rates,
                      const double *start, int64_t n_times, const double *times,
                      int (*interrupted)(void), double *workspace, double *distributions,
                      double *occupancies) {
    if (n < 1 || n > INT32_MAX || n_times < 0) return CM_BAD_ARGUMENT;
    walk w = {.interrupted = interrupted};
    ptrdiff_t stride = pad_to_lanes(n);
    double *vectors = aligned(workspace), mass = 0;
    if (!build_step_matrix(n, indptr, indices, rates, vectors + 8 * stride, &w.matrix))
        return CM_BAD_ARGUMENT;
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
    memset(vectors, 0, (size_t)(3 * margin + (occupancies ? 5 : 3) * stride) * sizeof(double));
    w.current = vectors + margin;
    w.next = w.current + stride + margin;
    w.sum = w.next + stride + margin;
    if (occupancies) w.visits = w.sum + stride, w.integral = w.visits + stride;
    for (ptrdiff_t j = 0; j < n; j++) w.current[j] = start[j] / mass;

    for (int64_t t = 0; t < n_times; t++) {
        int status = advance(times[t] - (t ? times[t - 1] : 0), &w);
        if (status != CM_OK) return status;
        for (ptrdiff_t j = 0; j < n; j++) distributions[t * n + j] = mass * w.current[j];
        if (!occupancies) continue;
        double *row = occupancies + t * n;
        for (ptrdiff_t j = 0; j < n; j++) row[j] = mass * w.integral[j] + (t ? row[j - n] : 0);
    }
    return CM_OK;
}

#endif
