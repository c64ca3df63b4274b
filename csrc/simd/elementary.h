/* exp and log in the vector vocabulary, each within 2 ulp. */
#ifndef CM_ELEMENTARY_H
#define CM_ELEMENTARY_H

#include <float.h>

#include "simd.h"

#define LN2 0.693147180559945309417
/* LN2_HIGH has 21 trailing zero bits, so its product with any exponent is exact. */
#define LN2_HIGH 6.93147180369123816490e-01
#define LN2_LOW 1.90821492927058770002e-10
#define EXP_CUTOFF (-708.0)

/* e^x for x <= 709; exactly 0 below EXP_CUTOFF, so never subnormal. */
CM_INLINE vec v_exp(vec x) {
    /* Adding this rounds to an integer and leaves the biased exponent in the low bits. */
    const vec rounder = v_set(0x1.8p52 + 1023);
    vec clamped = v_max(x, v_set(EXP_CUTOFF));
    vec biased = v_fma(clamped, v_set(1 / LN2), rounder);
    vec n = v_sub(biased, rounder);
    vec r = v_fma(n, v_set(-LN2_LOW), v_fma(n, v_set(-LN2_HIGH), clamped));
    /* Degree-11 Chebyshev fit on |r| <= ln(2) / 2, in two halves to shorten the chain. */
    vec r2 = v_mul(r, r);
    vec odd = v_set(2.510038549551032e-08), even = v_set(2.7620088445409746e-07);
    odd = v_fma(odd, r2, v_set(2.7557268459997064e-06));
    even = v_fma(even, r2, v_set(2.4801521295954376e-05));
    odd = v_fma(odd, r2, v_set(0.00019841269863053618));
    even = v_fma(even, r2, v_set(0.0013888888917213717));
    odd = v_fma(odd, r2, v_set(0.008333333333330062));
    even = v_fma(even, r2, v_set(0.04166666666662413));
    odd = v_fma(odd, r2, v_set(0.16666666666666669));
    even = v_fma(even, r2, v_set(0.5000000000000001));
    vec series = v_add(v_fma(v_fma(odd, r, even), r2, r), v_set(1.0));
    return v_select(v_lt(x, v_set(EXP_CUTOFF)), v_zero(), v_mul(series, v_shl52(biased)));
}

/* floor(log2 x) for a positive normal x; -1023 for zero. */
CM_INLINE vec v_exponent(vec x) {
    return v_sub(v_or(v_shr52(x), v_set(0x1p52)), v_set(0x1p52 + 1023));
}

/* x scaled into [1, 2), for a positive normal x. */
CM_INLINE vec v_mantissa(vec x) {
    return v_or(v_and(x, v_set(from_bits(0x000fffffffffffff))), v_set(1.0));
}

/* 2^n for a whole n from -1022 to 1023; 0 for -1023. */
CM_INLINE vec v_pow2(vec n) { return v_shl52(v_add(n, v_set(0x1p52 + 1023))); }

/* x * 2^1022 where x is subnormal, else x; and those powers. Multiplying would be very slow. */
CM_INLINE vec v_lift_subnormal(vec x, vec *powers) {
    vmask tiny = v_lt(x, v_set(DBL_MIN));
    *powers = v_select(tiny, v_set(1022), v_zero());
    return v_select(tiny, v_sub(v_mantissa(x), v_set(1.0)), x);
}

/* Returns f and sets n, where x = (1 + f) * 2^n and 1 + f is within a factor of sqrt(2) of 1. */
CM_INLINE vec v_reduce(vec x, vec *n) {
    vec m = v_mantissa(x), exponent = v_exponent(x);
    vmask high = v_lt(v_set(1.4142135623730951), m);
    *n = v_select(high, v_add(exponent, v_set(1.0)), exponent);
    return v_fma(m, v_select(high, v_set(0.5), v_set(1.0)), v_set(-1.0));
}

/* ln(1 + f) = 2 atanh(s) = 2 s + s * this, for s = f / (2 + f), up to the given power of s. */
CM_INLINE vec v_atanh_tail(vec s, int last_power) {
    vec s2 = v_mul(s, s), tail = v_set(2.0 / last_power);
    CM_UNROLL
    for (int power = last_power - 2; power >= 3; power -= 2)
        tail = v_fma(tail, s2, v_set(2.0 / power));
    return v_mul(tail, s2);
}

/* ln(x / 2^powers) for a positive normal x; -inf for zero. */
CM_INLINE vec v_log_lifted(vec x, vec powers) {
    vec n, f = v_reduce(x, &n), s = v_div(f, v_add(f, v_set(2.0)));
    n = v_sub(n, powers);
    vec small = v_fma(v_atanh_tail(s, 19), s, v_mul(n, v_set(LN2_LOW)));
    vec result = v_fma(n, v_set(LN2_HIGH), v_fma(s, v_set(2.0), small));
    return v_select(v_eq(x, v_zero()), v_set(-INFINITY), result);
}

CM_INLINE vec v_log(vec x) { return v_log_lifted(x, v_zero()); }

/* ln x for any finite x >= 0, subnormals included. */
CM_INLINE vec v_log_any(vec x) {
    vec powers, lifted = v_lift_subnormal(x, &powers);
    return v_log_lifted(lifted, powers);
}

/* As v_log_any, from a sum of two doubles that is within 2^-59 of the truth. That is correctly
 * rounded where `certain`, by a margin that a good C library keeps to as well. Needs a true FMA. */
CM_INLINE vec v_rounded_log(vec x, vmask *certain) {
    vec powers, n, f = v_reduce(v_lift_subnormal(x, &powers), &n);
    n = v_sub(n, powers);
    vec s = v_div(f, v_add(f, v_set(2.0))), twice = v_add(s, s);
    /* The quotient lost remainder * (1 - s) / 2, which the logarithm has 2 / (1 - s^2) times. */
    vec remainder = v_fma(v_sub(v_zero(), s), f, v_sub(f, twice));
    vec lost = v_fma(remainder, v_fma(s, s, v_sub(v_zero(), s)), remainder);
    vec whole = v_mul(n, v_set(LN2_HIGH)), high = v_add(whole, twice);
    vec low = v_add(v_add(v_sub(whole, high), twice), v_fma(n, v_set(LN2_LOW), lost));
    low = v_fma(v_atanh_tail(s, 21), s, low);
    vec margin = v_select(v_eq(x, v_set(1.0)), v_zero(), v_set(0x1p-58));
    vmask zero = v_eq(x, v_zero());
    vec above = v_select(zero, v_set(-INFINITY), v_add(high, v_add(low, margin)));
    *certain = v_eq(above, v_select(zero, above, v_add(high, v_sub(low, margin))));
    return above;
}

#endif
