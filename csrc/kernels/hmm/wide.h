/* Log-sum-exp in base 2: a number is mantissa * 2^exponent, both doubles, with exponent -inf for 0.
 * Each sum factors out its largest exponent, so nothing is lost to underflow. Keeping the fraction
 * of the logarithm as a mantissa turns exp and log into shifts. */

typedef struct {
    vec mantissa, exponent;
} wide;

CM_INLINE wide wide_load(const job *job, const double *at) {
    return (wide){v_load(at), v_load(at + job->padded)};
}

CM_INLINE void wide_store(const job *job, double *at, wide x) {
    v_store(at, x.mantissa);
    v_store(at + job->padded, x.exponent);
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
    vmask tiny = v_lt(x, v_set(DBL_MIN));
    vec normal = v_mul(x, v_select(tiny, v_set(0x1p64), v_set(1.0)));
    vec exponent = v_sub(v_exponent(normal), v_select(tiny, v_set(64), v_zero()));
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

/* out = a * b / 2^top, for the top that makes the largest exponent 0. Returns it; -inf if all is 0.
 */
CM_INLINE double wide_weigh(const job *job, const double *a, const double *b, double *out) {
    ptrdiff_t padded = job->padded;
    vec tops = v_set(-INFINITY);
    for (ptrdiff_t i = padded; i < 2 * padded; i += W)
        tops = v_max(tops, v_add(v_load(a + i), v_load(b + i)));
    double top = v_hmax(tops);
    vec finite_top = v_max(v_set(top), v_set(-DBL_MAX));
    for (ptrdiff_t i = 0; i < padded; i += W) {
        wide product = wide_times(wide_load(job, a + i), wide_load(job, b + i));
        product.exponent = v_sub(product.exponent, finite_top);
        wide_store(job, out + i, product);
    }
    return top;
}

/* Writes a weighed row as plain numbers, which may be in place, and returns their sum. */
CM_INLINE double wide_flatten(const job *job, const double *row, double *out) {
    vec total = v_zero();
    for (ptrdiff_t i = 0; i < job->padded; i += W) {
        vec value = wide_relative(wide_load(job, row + i), v_zero());
        v_store(out + i, value);
        total = v_add(total, value);
    }
    return v_sum(total);
}

/* The tile's weights times their source's entry of `row`. */
CM_INLINE wide wide_term(const job *job, const tiles *matrix, ptrdiff_t tile, const double *row) {
    const double *source = row + matrix->sources[tile];
    wide weights = {v_load(matrix->mantissas + tile * W), v_load(matrix->exponents + tile * W)};
    return wide_times(weights, (wide){v_set(source[0]), v_set(source[job->padded])});
}

/* One transition: out[j] = sum over i of row[i] * matrix[i, j]. */
CM_INLINE void wide_step(const job *job, const tiles *matrix, const double *row, double *out) {
    for (ptrdiff_t v = 0; v < job->vectors; v++) {
        ptrdiff_t begin = matrix->starts[v], end = matrix->starts[v + 1];
        vec top = v_set(-INFINITY), total = v_zero();
        for (ptrdiff_t tile = begin; tile < end; tile++)
            top = v_max(top, wide_term(job, matrix, tile, row).exponent);
        vec finite_top = v_max(top, v_set(-DBL_MAX));
        for (ptrdiff_t tile = begin; tile < end; tile++)
            total = v_add(total, wide_relative(wide_term(job, matrix, tile, row), finite_top));
        wide_store(job, out + v * W, (wide){v_mantissa(total), v_add(top, v_exponent(total))});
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
