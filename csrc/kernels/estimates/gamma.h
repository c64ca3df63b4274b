/* The logarithm of the gamma function and its derivative: the recurrence up to 12, and from there
 * the asymptotic series. */

typedef struct {
    vec log_gamma, digamma;
} gamma_values;

CM_INLINE gamma_values gamma_at(vec given) {
    const vec one = v_set(1.0);
    /* The product of the steps, and its derivative, which over it is the sum of their inverses. */
    vec x = given, product = one, slope = v_zero();
    for (int step = 0; step < 12; step++) {
        vmask low = v_lt(x, v_set(12.0));
        if (!m_bits(low)) break;
        slope = v_select(low, v_fma(slope, x, product), slope);
        product = v_select(low, v_mul(product, x), product);
        x = v_select(low, v_add(x, one), x);
    }
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
    const vec inverse = v_div(one, x), square = v_mul(inverse, inverse), log_x = v_log(x);
    vec of_log = v_zero(), of_digamma = v_zero();
    CM_UNROLL for (int k = 6; k > 0; k--) {
        of_log = v_fma(of_log, square, v_set(bernoulli[k - 1] / (2 * k * (2 * k - 1))));
        of_digamma = v_fma(of_digamma, square, v_set(bernoulli[k - 1] / (2 * k)));
    }
    const vec half = v_set(0.5), half_log_two_pi = v_set(0.91893853320467274178);
    vec stirling = v_fma(v_sub(x, half), log_x, v_sub(v_fma(of_log, inverse, half_log_two_pi), x));
    vec digamma = v_sub(log_x, v_fma(of_digamma, square, v_mul(half, inverse)));
    digamma = v_sub(digamma, v_div(slope, product));
    return (gamma_values){v_sub(stirling, v_log_any(product)),
                          v_select(v_lt(v_zero(), given), digamma, v_set(-INFINITY))};
}

static void digammas(const double *x, ptrdiff_t n, double *out) {
    for (ptrdiff_t i = 0; i < n; i += W) {
        store_first(out + i, n - i, gamma_at(load_first(x + i, n - i, 12)).digamma);
    }
}

static double gamma_divergence(const double *q, const double *p, ptrdiff_t n) {
    vec total = v_zero(), prior = v_set(NAN), of_prior = v_zero();
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec ours = load_first(q + i, n - i, 12), theirs = load_first(p + i, n - i, 12);
        if (m_bits(v_eq(theirs, prior)) != ALL_LANES) { /* most priors repeat one value */
            prior = theirs;
            of_prior = gamma_at(prior).log_gamma;
        }
        const gamma_values at = gamma_at(ours);
        total = v_add(total, v_fma(v_sub(ours, prior), at.digamma, v_sub(of_prior, at.log_gamma)));
    }
    return v_sum(total);
}
