/* exp(Q t) for short times, and how short they must be.
 *
 * With R = I + Q / rate and y = rate * t, it is the Poisson series sum_k e^-y y^k / k! R^k. The
 * powers of R are shared by all times.
 */
#ifndef CM_CTMC_SERIES_H
#define CM_CTMC_SERIES_H

#include "product.h"
#include "rates.h"
#include "sparse_series.h"
#include "status.h"

enum {
    MAX_TERMS = 200, /* 2^k / k! underflows beyond this */
    MAX_POWERS = 48,
    SCRATCH_MATRICES = 4,
    LEAST_STATES_TO_PLAN = 12,
    LAST_PROBE = 7,
    MOST_AT_ONCE = 8, /* TILE_ROWS on any instruction set */
    MOST_STATES_TO_SHARE_PASSES = 256,
    CACHED_DOUBLES = 1 << 17,
    NESTED_TERMS = 22, /* that sum_nested matches */
    BRIEF_TERMS = 13   /* likewise, in one product less */
};
#define MAX_MEAN_JUMPS 2.0
#define SPARSE_SLOWDOWN 3.0 /* of each multiplication, beside one in a dense product */
/* The first term left out may be this share of one early term, so is far less of the sum. */
#define SHARE_LEFT_OUT 0x1p-45

typedef struct {
    ptrdiff_t n, size;
    int64_t n_waits; /* times above 0 */
    multiplier products;
    double rate;
    double most_jumps; /* the largest y; for NESTED, the largest that suits every time */
    double most_brief; /* for NESTED, the largest y that BRIEF_TERMS suit */
    enum { BY_BLOCKS, NESTED, SPARSE } scheme;
    sparse_series sparse;
    int terms;
    int known, room; /* the highest power computed, and the highest that fits */
    int block;       /* terms summed directly; blocks are joined by Horner's rule in R^block */
    double *powers;  /* from R^1 */
    double *scratch, *rest;
    double reciprocals[MAX_TERMS], coefficients[MAX_TERMS];
} series;

CM_INLINE double *power(const series *s, int k) { return s->powers + (k - 1) * s->size; }

/* The number of terms of sum_k y^k / k! that are at least `tolerance`. */
static int count_terms(double y, double tolerance) {
    int k = 0;
    for (double term = 1; term >= tolerance && k < MAX_TERMS; term *= y / k) k++;
    return k;
}

/* Enough terms for the smallest entry. A walk is a simple path of under n jumps with loops added,
 * and the loops contribute a series no heavier than exp(y). When every jump is possible, each
 * entry is at least y times the least of R, which gives a shorter series. */
static int terms_needed(ptrdiff_t n, double least, double y) {
    ptrdiff_t terms = n - 1 + count_terms(y, TRUNCATION);
    if (terms > 32) terms = smaller(terms, count_terms(y, 1e-305) + 1);
    if (least > 0) terms = smaller(terms, 1 + count_terms(y, TRUNCATION * least));
    return terms < MAX_TERMS ? (int)terms + 1 : MAX_TERMS;
}

/* More powers spare products at each time, while they take no more than about 256 MB. */
static int room_for_powers(int64_t n, int64_t n_times) {
    ptrdiff_t useful = n > 64 && n_times < MAX_POWERS ? 6 * n_times : MAX_POWERS;
    return (int)larger(smaller(smaller(useful, MAX_POWERS), (1 << 25) / n / n), LAST_PROBE);
}

static int64_t series_space(int64_t n, int64_t n_times) {
    int64_t matrices = SCRATCH_MATRICES + room_for_powers(n, n_times);
    return matrices * n * widest_row(n) + packing_space(n) + 8;
}

/* Checks the input and writes R. If all is well, subnormals are flushed until end_series. */
static int begin_series(ptrdiff_t n, const double *generator, int64_t n_times, const double *times,
                        const cm_ctmc_host *host, double *workspace, series *s) {
    if (n < 1 || n_times < 0) return CM_BAD_ARGUMENT;
    double longest = 0, least;
    s->n_waits = 0;
    for (int64_t t = 0; t < n_times; t++) {
        if (!is_finite_and_non_negative(times[t])) return CM_BAD_ARGUMENT;
        if (times[t] > longest) longest = times[t];
        s->n_waits += times[t] > 0;
    }
    s->n = n;
    s->size = n * pad_to_lanes(n);
    s->room = room_for_powers(n, n_times);
    s->products = (multiplier){.n = n, .packed = aligned(workspace), .host = host};
    s->scratch = s->products.packed + packing_space(n);
    s->powers = s->scratch + SCRATCH_MATRICES * s->size;
    s->rest = s->powers + s->room * s->size;
    s->rate = dense_step_matrix(n, generator, s->powers, &least);
    if (s->rate < 0) return CM_BAD_ARGUMENT;
    s->most_jumps = fmin(s->rate * longest, MAX_MEAN_JUMPS);
    s->terms = terms_needed(n, least, s->most_jumps);
    for (int k = 1; k < s->terms || k < NESTED_TERMS; k++) s->reciprocals[k] = 1.0 / k;
    s->scheme = BY_BLOCKS, s->block = 0, s->known = 1;
    s->products.float_mode = flush_subnormals();
    return CM_OK;
}

static int end_series(const series *s) {
    restore_subnormals(s->products.float_mode);
    return s->products.interrupted ? CM_INTERRUPTED : CM_OK;
}

static void add_powers(int highest, series *s) {
    for (int k = s->known + 1; k <= highest; s->known = k++)
        multiply(&s->products, power(s, 1), power(s, k - 1), 0, power(s, k));
}

/* The block length that takes the fewest products over n_times sums (Paterson and Stockmeyer). */
static int best_block(int64_t n_times, int terms, const series *s) {
    double best = fmin(ceil(sqrt((double)(terms - 1) * (double)n_times)), terms - 1);
    return (int)fmin(fmax(best, s->known), s->room);
}

/* The squarings that bring a time within `most` jumps, and the y that remains. */
static int halve_time(double time, double rate, double most, double *mean) {
    double y = rate * time;
    int squarings = 0;
    if (y > 0x1p10) {
        int of_rate, of_time; /* taken apart because the product may overflow */
        y = 0x1p11 * frexp(rate, &of_rate) * frexp(time, &of_time);
        squarings = of_rate + of_time - 11;
    }
    for (; y > most; y *= 0.5) squarings++;
    *mean = y;
    return squarings;
}

/* What is known of the powers: R^(k + 1) <= growth * R^k in every entry, for all k from `first`. */
typedef struct {
    int first;
    double growth;
} growth_bound;

static int terms_by_growth(double y, growth_bound bound) {
    int k = bound.first;
    for (double share = 1; share > SHARE_LEFT_OUT && k < MAX_TERMS; share *= y * bound.growth / k)
        k++;
    return (int)larger(k, 2);
}

/* The largest y that a bound on growth allows, if this share of the next term is left out. */
static double longest_by_growth(growth_bound bound, int terms, double share) {
    double room = SHARE_LEFT_OUT / share;
    for (int k = bound.first + 1; k <= terms; k++) room *= k;
    return pow(room, 1.0 / (terms - bound.first)) / bound.growth;
}

/* The largest y for sum_nested at one time. Without a bound on growth, a path must hardly ever have
 * more jumps in one piece than there are terms, and the least likely may make n - 1 beyond the
 * Poisson number. So the pieces shrink in proportion. */
static double longest_nested(double time, double by_growth, const series *s) {
    double jumps = s->rate * time;
    return fmax(by_growth, jumps > 1e-290 ? 1.75 / (1 + (double)s->n / jumps) : 1);
}

/* Whether times are summed TILE_ROWS at once, so that each pass over the powers serves them all. */
static int shares_passes(int64_t n, int64_t n_times) {
    return n >= LEAST_STATES_TO_PLAN && n <= MOST_STATES_TO_SHARE_PASSES && n_times >= MOST_AT_ONCE;
}

/* Chooses the scheme that takes the fewest products, with the times' mean standing for them all.
 * Where a few jumps lead everywhere, the first powers show that a short series will do. */
static void plan_series(int64_t n_times, const double *times, int is_shared, series *s) {
    if (s->n >= LEAST_STATES_TO_PLAN && s->terms > 7 && s->n_waits) {
        double mean = 0, y;
        for (int64_t t = 0; t < n_times; t++) mean += times[t] / (double)s->n_waits;
        growth_bound bound = {0, INFINITY};
        for (int k = 3; k <= LAST_PROBE && bound.growth > 4; k += 2) {
            add_powers(k, s);
            bound = (growth_bound){k - 1, largest_ratio(s->size, power(s, k), power(s, k - 1))};
            if (bound.growth > 1e100 && is_narrow(s->n, power(s, k))) break;
        }
        int squarings = halve_time(mean, s->rate, MAX_MEAN_JUMPS, &y);
        s->terms =
            (int)smaller(s->terms, terms_by_growth(s->n_waits > 1 ? s->most_jumps : y, bound));
        int block = best_block(s->n_waits, s->terms, s);
        int is_cached = s->n <= 100 && block * s->size <= CACHED_DOUBLES;
        double alone = is_shared ? (double)(n_times % MOST_AT_ONCE) / (double)n_times : 1;
        double slowdown = alone * (is_cached ? 4 : 25) + (1 - alone) * 3;
        double passes = s->terms * slowdown / (double)s->n; /* in products */
        double by_blocks = (double)(block - s->known) / (double)s->n_waits + (s->terms - 2) / block;
        double by_growth = longest_by_growth(bound, NESTED_TERMS, 0.5);
        s->most_brief = longest_by_growth(bound, BRIEF_TERMS, 1);
        double nested = halve_time(mean, s->rate, longest_nested(mean, by_growth, s), &y);
        if (nested + (y <= s->most_brief ? 2.3 : 3.5) < by_blocks + passes + squarings) {
            s->scheme = NESTED, s->terms = NESTED_TERMS, s->most_jumps = by_growth;
            return;
        }
    }
    add_powers(s->block = best_block(s->n_waits, s->terms, s), s);
}

/* Chooses the sparse scheme if it is the cheapest, and returns whether it is. */
static int plan_sparse(int64_t n_times, const double *times, series *s) {
    if (s->n <= LARGEST_UNBLOCKED || !s->n_waits) return 0;
    double entries = (double)compress_rows(s->n, s->powers, power(s, 2), &s->sparse), y;
    if (!entries) return 0;
    double distance = fmin(longest_distance(&s->sparse, (int32_t *)power(s, 3)), MAX_TERMS);
    double per_term = SPARSE_SLOWDOWN * (entries + 3.0 * (double)s->n) / (double)s->size;
    double most = fmin(fmax(1 / per_term, MAX_MEAN_JUMPS), 64), time = times[n_times / 2];
    int spared = halve_time(time, s->rate, MAX_MEAN_JUMPS, &y);
    spared -= halve_time(time, s->rate, most, &y);
    distance = fmin(distance, count_terms(y, 1e-300));
    double terms = y + 8 * sqrt(y) + 10 + distance;
    double rows = STRIP + terms * (double)(s->sparse.up + s->sparse.down) / 2;
    double products = per_term * terms * fmin(rows / (double)s->n, 1) - spared;
    /* Products of banded matrices are cheap too. */
    if (products > fmin(distance > 50 ? 3 : 10, 2 + 30 / (double)s->n_waits)) return 0;
    s->scheme = SPARSE, s->terms = 2, s->most_jumps = most;
    s->sparse.strips = s->scratch + 2 * s->size;
    return 1;
}

/* Sets the coefficients y^k / k! for one time and returns the number of squarings. */
static int scale_time(double time, series *s) {
    double y, most = s->scheme == BY_BLOCKS ? MAX_MEAN_JUMPS : s->most_jumps;
    if (s->scheme == NESTED) most = longest_nested(time, most, s);
    int squarings = halve_time(time, s->rate, most, &y);
    double coefficient = s->coefficients[0] = 1;
    for (int k = 1; k < s->terms; k++) s->coefficients[k] = coefficient *= y * s->reciprocals[k];
    return squarings;
}

/* The series in three products beyond R^3, by the scheme "21+" of Sastre, Ibanez and Defez (2019).
 * It matches the terms up to degree 21, and comes near the next three. It subtracts, but within
 * each power of R the parts add up to at most 2.3 times their sum in absolute value, so every
 * entry keeps its relative accuracy. Two such products match degree 12, with no subtraction. */
static void sum_nested(series *s, double *sum) {
    /* Weights of X = y R, X^2, X^3 and the two sums so far: in two factors, and added to their
     * product. */
    static const double brief[3][3][5] = {
        {{0.0021931723165325634, 0.0002741465395665704, 4.569108992776174e-05}},
        {{1.3093238729699403, 0.1955094205410351, 0.016261583454203993, 1},
         {0, 0.038063431169682894, 0.017732587452050738, 1},
         {1, 0.5, 0.11682930754905271, 5.018851975928506}}};
    static const double full[3][3][5] = {
        {{5.374708803114821e-5, 4.500852739573010e-6, 1.161658834444880e-6}},
        {{9.418613214806352e-1, 6.974348269544424e-2, 2.005403977292901e-3, 1},
         {0, -7.544837153586671e-3, 2.852960512714315e-3, 1},
         {0, 1.392249143769798e-1, 3.151382711608315e-2, 1.829773504500424}},
        {{3.112216227982407e-1, -5.394098846866402e-2, -2.269101241269351e-3, 0, 1},
         {6.865706355662834e-1, 0, 0, 9.343851261938047, 1},
         {1, -1.638413114712016e-1, -1.413550099309667e-2, -5.726379787260966, 3.233370163085380}}};
    const ptrdiff_t size = s->size;
    double *other = sum == s->scratch ? s->scratch + size : s->scratch;
    double *left = s->scratch + 2 * size, *right = left + size;
    const double y = s->coefficients[1], scales[] = {y, y * y, y * y * y, 1, 1};
    const double *parts[] = {power(s, 1), power(s, 2), power(s, 3), sum, other};
    const int is_brief = y <= s->most_brief;
    const double (*stages)[3][5] = is_brief ? brief : full;
    double weights[3][3][5];
    for (int i = 0; i < 45; i++)
        weights[i / 15][i / 5 % 3][i % 5] =
            stages[i / 15][i / 5 % 3][i % 5] * scales[i % 5] * (i < 15 ? scales[2] : 1);
    mix(size, 3, parts, 1, weights[0], (double *[]){left});
    multiply(&s->products, power(s, 3), left, 0, sum);
    double *second = is_brief ? sum : other;
    mix(size, 4, parts, 3, weights[1], (double *[]){left, right, second});
    multiply(&s->products, left, right, 1, second);
    if (is_brief) return;
    mix(size, 5, parts, 3, weights[2], (double *[]){left, right, sum});
    multiply(&s->products, left, right, 1, sum);
}

/* Combines the first powers for 1 or TILE_ROWS times, whose weights are MAX_TERMS apart. */
static void combine_powers(const series *s, int n_times, int count, const double *weights,
                           double *out) {
    if (n_times == 1) {
        combine(s->size, count, weights, s->powers, out);
        return;
    }
    /* Smallest terms first. */
    const strided left = {weights + count - 1, MAX_TERMS, -1},
                  right = {power(s, count), -s->size, W};
    ptrdiff_t j = 0;
    for (; j + STRIP <= s->size; j += STRIP)
        multiply_tile(TILE_ROWS, 3, count, left, offset_by(right, 0, j / W), 0, out + j, s->size);
    for (; j < s->size; j += W)
        multiply_tile(TILE_ROWS, 1, count, left, offset_by(right, 0, j / W), 0, out + j, s->size);
}

/* The series less the identity, for as many times. *sums and *spares have a matrix for each. */
static void sum_by_blocks(series *s, int n_times, const double *coefficients, double **sums,
                          double **spares) {
    int first = (s->terms - 2) / s->block * s->block;
    combine_powers(s, n_times, s->terms - 1 - first, coefficients + first + 1, *sums);
    while ((first -= s->block) >= 0) {
        combine_powers(s, n_times, s->block, coefficients + first + 1, *spares);
        for (ptrdiff_t at = 0; at < n_times * s->size; at += s->size)
            multiply(&s->products, *sums + at, power(s, s->block), 1, *spares + at);
        swap_pointers(sums, spares);
    }
}

/* Leaves the series in *sum. It and *spare are the first two scratch matrices, in either order. */
static void sum_series(series *s, double **sum, double **spare) {
    if (s->coefficients[1] == 0) {
        fill(*sum, s->size, 0);
    } else if (s->scheme == NESTED) {
        sum_nested(s, *sum);
    } else if (s->scheme == SPARSE) {
        s->sparse.y = s->coefficients[1], s->sparse.sum = *sum;
        run_parts(&s->products, sum_sparse_part, &s->sparse);
    } else {
        sum_by_blocks(s, 1, s->coefficients, sum, spare);
    }
    normalize_rows(s->n, 1, *sum);
}

#endif
