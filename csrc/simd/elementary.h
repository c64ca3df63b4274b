/* exp and log in the vector vocabulary, each within 2 ulp. */
#ifndef CM_ELEMENTARY_H
#define CM_ELEMENTARY_H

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

/* ln x for a positive normal x; -inf for zero. */
CM_INLINE vec v_log(vec x) {
    vec m = v_mantissa(x), n = v_exponent(x);
    vmask high = v_lt(v_set(1.4142135623730951), m);
    m = v_select(high, v_mul(m, v_set(0.5)), m);
    n = v_select(high, v_add(n, v_set(1.0)), n);
    /* ln m = 2 atanh(s) with |s| <= 0.172, where ten terms of the series suffice. */
    vec s = v_div(v_sub(m, v_set(1.0)), v_add(m, v_set(1.0))), s2 = v_mul(s, s);
    vec tail = v_set(2.0 / 19);
    CM_UNROLL
    for (int power = 17; power >= 3; power -= 2) tail = v_fma(tail, s2, v_set(2.0 / power));
    vec small = v_fma(v_mul(tail, s2), s, v_mul(n, v_set(LN2_LOW)));
    vec result = v_fma(n, v_set(LN2_HIGH), v_fma(s, v_set(2.0), small));
    return v_select(v_eq(x, v_zero()), v_set(-INFINITY), result);
}

#endif
