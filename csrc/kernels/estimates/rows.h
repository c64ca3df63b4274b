/* Checks and normalises arrays that are not padded. */

static int values_within(const double *values, ptrdiff_t n, double low, double high) {
    return all_within(values, n, low, high);
}

static double largest_count(const double *values, ptrdiff_t n) {
    const vec rounder = v_set(0x1p52); /* beyond which every number is whole */
    vec largest = v_set(-1.0);
    int wrong = 0;
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = load_first(values + i, n - i, NAN);
        vec small = v_select(v_lt(x, rounder), x, v_zero());
        wrong |= m_bits(v_lt(x, v_zero()));
        wrong |= ALL_LANES ^ m_bits(v_eq(v_sub(v_add(small, rounder), rounder), small));
        largest = v_select(v_lt(largest, x), x, largest);
    }
    return wrong ? NAN : v_hmax(largest);
}

static void normalize_rows(const double *weights, const double *fallback, ptrdiff_t n_rows,
                           ptrdiff_t width, int keep_zeros, double least, double *out) {
    const ptrdiff_t whole = width / W * W;
    for (; n_rows--; weights += width, fallback += width, out += width) {
        const double *support = keep_zeros ? fallback : weights;
        vec lanes = v_zero();
        for (ptrdiff_t i = 0; i < whole; i += W) {
            vmask skipped = v_eq(v_load(support + i), v_zero());
            lanes = v_add(lanes, v_select(skipped, v_zero(), v_load(weights + i)));
        }
        double total = whole ? v_sum(lanes) : 0;
        for (ptrdiff_t i = whole; i < width; i++) total += support[i] == 0 ? 0 : weights[i];
        if (!(total > least)) {
            memmove(out, fallback, (size_t)width * sizeof *out);
            continue;
        }
        for (ptrdiff_t i = 0; i < whole; i += W) {
            vmask skipped = v_eq(v_load(support + i), v_zero());
            vec shares = v_zero();
            if (m_bits(skipped) != ALL_LANES) { /* most of a large alphabet may be unseen */
                shares = v_select(skipped, shares, v_div(v_load(weights + i), v_set(total)));
            }
            v_store(out + i, shares);
        }
        for (ptrdiff_t i = whole; i < width; i++) out[i] = support[i] == 0 ? 0 : weights[i] / total;
    }
}

static void outline_row(const double *values, ptrdiff_t n, double out[2]) {
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < n; i++) count += values[i] != 0;
    out[0] = max_of(values, n);
    out[1] = (double)count;
}

/* Four steps of Newton's method, from a parabola that is within 2.5% between 1 and 4. */
static void inverse_roots(const double *x, ptrdiff_t n, double *out) {
    const vec rounder = v_set(0x1.8p52);
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec powers, lifted = v_lift_subnormal(load_first(x + i, n - i, 1), &powers);
        vec exponent = v_sub(v_exponent(lifted), powers);
        vec minus_half = v_sub(v_add(v_fma(exponent, v_set(-0.5), v_set(0.25)), rounder), rounder);
        vec odd = v_fma(minus_half, v_set(2.0), exponent), m = v_mantissa(lifted);
        m = v_fma(m, odd, m);
        vec root = v_fma(v_fma(m, v_set(0.0512), v_set(-0.4107)), m, v_set(1.3354));
        m = v_mul(m, v_set(-0.5));
        CM_UNROLL
        for (int step = 0; step < 4; step++)
            root = v_fma(root, v_fma(v_mul(m, root), root, v_set(0.5)), root);
        store_first(out + i, n - i, v_mul(root, v_pow2(minus_half)));
    }
}

static void exps(const double *x, ptrdiff_t n, double *out) {
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec given = load_first(x + i, n - i, 0);
        const int normal = m_bits(v_le(v_set(EXP_CUTOFF), given)) & m_bits(v_le(given, v_set(709)));
        if ((normal | m_bits(v_lt(given, v_set(-746)))) == ALL_LANES) {
            store_first(out + i, n - i, v_exp(given));
        } else {
            for (ptrdiff_t j = i; j < smaller(i + W, n); j++) out[j] = exp(x[j]);
        }
    }
}
