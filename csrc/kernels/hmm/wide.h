/* Log-sum-exp in base 2: a number is mantissa * 2^exponent, both doubles, with exponent -inf for 0.
 * Each sum factors out its largest exponent, so nothing is lost to underflow. Keeping the fraction
 * of the logarithm as a mantissa turns exp and log into shifts. */

typedef struct {
    vec mantissa, exponent;
} wide;

CM_INLINE wide wide_load(ptrdiff_t padded, const double *at) {
    return (wide){v_load(at), v_load(at + padded)};
}

CM_INLINE void wide_store(ptrdiff_t padded, double *at, wide x) {
    v_store(at, x.mantissa);
    v_store(at + padded, x.exponent);
}

CM_INLINE wide wide_times(wide a, wide b) {
    return (wide){v_mul(a.mantissa, b.mantissa), v_add(a.exponent, b.exponent)};
}

/* x / 2^top as a plain number, where top is finite and about as large as x's exponent, or larger.
 */
CM_INLINE vec wide_relative(wide x, vec top) {
    return v_mul(x.mantissa, v_pow2(v_max(v_sub(x.exponent, top), v_set(-1023))));
}

CM_INLINE vec wide_log(wide x) { return v_fma(x.exponent, v_set(LN2), v_log(x.mantissa)); }

CM_INLINE wide wide_from_weight(vec x) {
    vec powers, normal = v_lift_subnormal(x, &powers), exponent = v_sub(v_exponent(normal), powers);
    return (wide){v_mantissa(normal), v_select(v_eq(x, v_zero()), v_set(-INFINITY), exponent)};
}

/* For x <= 0. */
CM_INLINE wide wide_from_log(vec x) {
    const vec rounder = v_set(0x1.8p52);
    vec finite = v_max(x, v_set(-1e308));
    vec n = v_sub(v_fma(finite, v_set(1 / LN2), rounder), rounder);
    vec rest = v_fma(n, v_set(-LN2_LOW), v_fma(n, v_set(-LN2_HIGH), finite));
    /* Beyond 2^52 a logarithm has no fraction, and `rest` is rounding noise. */
    rest = v_min(v_max(rest, v_set(-1.0)), v_set(1.0));
    return (wide){v_exp(rest), v_select(v_lt(x, finite), v_set(-INFINITY), n)};
}

/* The largest exponent of a row. */
CM_INLINE double wide_top(ptrdiff_t padded, const double *row) {
    vec tops = v_load(row + padded);
    for (ptrdiff_t i = W; i < padded; i += W) tops = v_max(tops, v_load(row + padded + i));
    return v_hmax(tops);
}

/* out = a * b / 2^n, and returns n. That is 0 unless the exponents have grown so large, as after an
 * extreme outlier, that later sums of them might round; and -inf if every entry is 0. */
CM_INLINE double wide_weigh(ptrdiff_t padded, const double *a, const double *b, double *out) {
    vec tops = v_set(-INFINITY);
    for (ptrdiff_t i = 0; i < padded; i += W) {
        wide product = wide_times(wide_load(padded, a + i), wide_load(padded, b + i));
        wide_store(padded, out + i, product);
        tops = v_max(tops, product.exponent);
    }
    if (m_bits(v_le(v_set(-0x1p14), tops))) return 0;
    double top = v_hmax(tops);
    for (ptrdiff_t i = padded; top > -INFINITY && i < 2 * padded; i += W)
        v_store(out + i, v_sub(v_load(out + i), v_set(top)));
    return top;
}

/* Writes row / 2^top as plain numbers, which may be in place, and returns their sum. */
CM_INLINE double wide_flatten(ptrdiff_t padded, const double *row, double top, double *out) {
    vec total = v_zero(), finite_top = v_max(v_set(top), v_set(-DBL_MAX));
    for (ptrdiff_t i = 0; i < padded; i += W) {
        vec value = wide_relative(wide_load(padded, row + i), finite_top);
        v_store(out + i, value);
        total = v_add(total, value);
    }
    return v_sum(total);
}

/* The tile's weights times their source's entry of `row`. */
CM_INLINE wide wide_term(ptrdiff_t padded, const tiles *matrix, ptrdiff_t tile, const double *row) {
    const double *source = row + matrix->sources[tile];
    wide weights = {v_load(matrix->mantissas + tile * W), v_load(matrix->exponents + tile * W)};
    return wide_times(weights, (wide){v_set(source[0]), v_set(source[padded])});
}

/* One transition: out[j] = sum over i of row[i] * matrix[i, j]. Mantissas drift only slowly, and
 * exponents need not wait for them, unless `normalise` brings them back to [1, 2). */
CM_INLINE void wide_step(ptrdiff_t padded, const tiles *matrix, const double *row, int normalise,
                         double *out) {
    for (ptrdiff_t v = 0; v < padded / W; v++) {
        ptrdiff_t begin = matrix->starts[v], end = matrix->starts[v + 1];
        wide sum = {v_zero(), v_set(-INFINITY)};
        for (ptrdiff_t tile = begin; tile < end; tile++)
            sum.exponent = v_max(sum.exponent, wide_term(padded, matrix, tile, row).exponent);
        vec top = v_max(sum.exponent, v_set(-DBL_MAX));
        for (ptrdiff_t tile = begin; tile < end; tile++)
            sum.mantissa =
                v_add(sum.mantissa, wide_relative(wide_term(padded, matrix, tile, row), top));
        if (normalise)
            sum = (wide){v_mantissa(sum.mantissa), v_add(sum.exponent, v_exponent(sum.mantissa))};
        wide_store(padded, out + v * W, sum);
    }
}

static double log_sum_exp(const double *values, ptrdiff_t n) {
    if (!all_within(values, n, -INFINITY, INFINITY)) return NAN;
    double top = max_of(values, n), tail[W];
    if (isinf(top)) return top;
    ptrdiff_t whole = n / W * W;
    for (int i = 0; i < W; i++) tail[i] = whole + i < n ? values[whole + i] : -INFINITY;
    vec total = v_exp(v_sub(v_load(tail), v_set(top)));
    for (ptrdiff_t i = 0; i < whole; i += W)
        total = v_add(total, v_exp(v_sub(v_load(values + i), v_set(top))));
    return top + log(v_sum(total));
}
