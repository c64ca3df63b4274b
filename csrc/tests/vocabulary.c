/* Checks one instruction set's vocabulary, lane by lane. Compiled like a file of csrc/targets. */
#include "simd/arrays.h"

#include "harness.h"

#define EXPECT_LANES(vector, expected)                                                             \
    do {                                                                                           \
        double lanes[W];                                                                           \
        v_store(lanes, vector);                                                                    \
        for (int i = 0; i < W; i++) expect(bits_of(lanes[i]) == bits_of(expected), #vector);       \
    } while (0)

static void check_arithmetic(const double *a, const double *b) {
    vec x = v_load(a), y = v_load(b);
    EXPECT_LANES(v_set(*a), *a);
    EXPECT_LANES(v_add(x, y), a[i] + b[i]);
    EXPECT_LANES(v_sub(x, y), a[i] - b[i]);
    EXPECT_LANES(v_mul(x, y), a[i] * b[i]);
    EXPECT_LANES(v_div(x, y), a[i] / b[i]);
    EXPECT_LANES(v_fma(x, y, v_set(0.1)), W > 1 ? fma(a[i], b[i], 0.1) : a[i] * b[i] + 0.1);
    EXPECT_LANES(v_max(x, y), fmax(a[i], b[i]));
    EXPECT_LANES(v_min(x, y), fmin(a[i], b[i]));
    EXPECT_LANES(v_and(x, y), from_bits(bits_of(a[i]) & bits_of(b[i])));
    EXPECT_LANES(v_or(x, y), from_bits(bits_of(a[i]) | bits_of(b[i])));
    EXPECT_LANES(v_slide_up(x, y), i ? b[i - 1] : a[W - 1]);
    EXPECT_LANES(v_slide_down(x, y), i + 1 < W ? a[i + 1] : b[0]);
    EXPECT_LANES(v_shl52(x), from_bits(bits_of(a[i]) << 52));
    EXPECT_LANES(v_shr52(x), from_bits(bits_of(a[i]) >> 52));
    for (int n = 0; n <= W; n++) {
        double stored[W] = {0};
        store_first(stored, n, x);
        EXPECT_LANES(load_first(a, n, 7), i < n ? a[i] : 7);
        EXPECT_LANES(v_load(stored), i < n ? a[i] : 0);
    }
    double sum = 0, top = -INFINITY, least = INFINITY;
    for (int i = 0; i < W; i++) sum += a[i], top = fmax(top, a[i]), least = fmin(least, a[i]);
    EXPECT(fabs(v_sum(x) - sum) < 1e-13);
    EXPECT(v_hmax(x) == top && v_hmin(x) == least);
}

static void check_comparisons(const double *a, const double *b) {
    vec x = v_load(a), y = v_load(b);
    int less = 0, equal = 0;
    for (int i = 0; i < W; i++) less |= (a[i] < b[i]) << i, equal |= (a[i] == b[i]) << i;
    EXPECT(m_bits(v_lt(x, y)) == less);
    EXPECT(m_bits(v_eq(x, y)) == equal);
    EXPECT(m_bits(v_le(x, y)) == (less | equal));
    EXPECT_LANES(v_select(v_lt(x, y), x, y), a[i] < b[i] ? a[i] : b[i]);
}

static void check_transpose(void) {
    double square[W * W];
    vec rows[W];
    for (int i = 0; i < W * W; i++) square[i] = i;
    for (int row = 0; row < W; row++) rows[row] = v_load(square + row * W);
    v_transpose(rows);
    for (int row = 0; row < W; row++) EXPECT_LANES(rows[row], square[i * W + row]);
}

/* The largest error over the lanes, in units of the last place. */
static double worst_error(vec results, const double *x, long double (*exact)(long double)) {
    double got[W], worst = 0;
    v_store(got, results);
    for (int i = 0; i < W; i++) {
        long double want = exact(x[i]);
        double unit = ldexp(1, ilogb((double)want) - 52);
        double error = (double)(fabsl(got[i] - want) / unit);
        worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
    return worst;
}

static void check_accuracy(int samples) {
    double x[W], exp_error = 0, log_error = 0;
    for (int done = 0; done < samples; done += W) {
        for (int i = 0; i < W; i++) x[i] = chance(0.5) ? between(-2, 2) : between(EXP_CUTOFF, 709);
        exp_error = fmax(exp_error, worst_error(v_exp(v_load(x)), x, expl));
        for (int i = 0; i < W; i++) {
            x[i] = between(0.5, 2);
            if (chance(0.3)) x[i] = 1 + ldexp(x[i] - 1, -below(30));
            if (chance(0.3)) x[i] = ldexp(x[i], below(2040) - 1020);
        }
        log_error = fmax(log_error, worst_error(v_log(v_load(x)), x, logl));
    }
    printf("%s: exp within %.2f ulp, log within %.2f ulp\n", context, exp_error, log_error);
    /* Where long double is double, the oracle has an error of its own. */
    double allowed = LDBL_MANT_DIG > DBL_MANT_DIG ? 2 : 3;
    EXPECT(exp_error <= allowed && log_error <= allowed);
}

static void check_library_logs(int samples) {
    enum { COUNT = 200 };
    double x[COUNT], logs[COUNT], worst = 0;
    int different = 0;
    for (int done = 0; done < samples; done += COUNT) {
        for (int i = 0; i < COUNT; i++) {
            x[i] = chance(0.1) ? below(101) / 100.0 : between(0, 2);
            if (chance(0.1)) x[i] = 1 + ldexp(x[i] - 1, -below(53));
            if (chance(0.5)) x[i] = ldexp(x[i], chance(0.8) ? -below(12) : below(2090) - 1070);
            logs[i] = x[i];
        }
        take_library_logs(logs, COUNT);
        for (int i = 0; i < COUNT; i++) {
            if (logs[i] == log(x[i])) continue;
            different++, worst = fmax(worst, fabs(logs[i] / log(x[i]) - 1));
        }
    }
    EXPECT(worst <= DBL_EPSILON);
#ifdef __GLIBC__ /* whose logarithm is known to be within the margin */
    EXPECT(different == 0);
#endif
}

static void check_special_values(void) {
    EXPECT_LANES(v_exp(v_zero()), 1.0);
    EXPECT_LANES(v_exp(v_set(-INFINITY)), 0.0);
    EXPECT_LANES(v_exp(v_set(EXP_CUTOFF - 0.01)), 0.0);
    EXPECT_LANES(v_log(v_set(1)), 0.0);
    EXPECT_LANES(v_log(v_zero()), -INFINITY);
    EXPECT_LANES(v_log_any(v_zero()), -INFINITY);
    EXPECT(fabs(v_hmax(v_log_any(v_set(0x1p-1074))) + 1074 * LN2) < 1e-12);
    EXPECT_LANES(v_pow2(v_set(-1023)), 0.0);
    for (int n = -1022; n <= 1023; n++) {
        EXPECT_LANES(v_pow2(v_set(n)), ldexp(1, n));
        EXPECT_LANES(v_exponent(v_set(ldexp(1.75, n))), (double)n);
        EXPECT_LANES(v_mantissa(v_set(ldexp(1.75, n))), 1.75);
    }
    for (int bit = 0; bit < 64; bit++) EXPECT(highest_bit((uint64_t)1 << bit | 1) == bit);
}

int CM_TARGETED(check_vocabulary)(const char *isa, int samples) {
    const double awkward[] = {NAN, -INFINITY, -1, -0.0, 0, 1, INFINITY};
    double *a = doubles(W + 1) + 1, *b = doubles(W);
    SET_CONTEXT("%s", isa);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < W; i++) a[i] = between(-9, 9), b[i] = between(-9, 9);
        check_arithmetic(a, b);
        for (int i = 0; i < W; i++) a[i] = awkward[below(7)], b[i] = awkward[below(7)];
        check_comparisons(a, b);
    }
    check_transpose();
    check_special_values();
    check_accuracy(samples);
    check_library_logs(10 * samples);
    release_to(0);
    return failures;
}
