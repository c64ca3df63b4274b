/* Checks and normalises arrays that are not padded. */

/* A vector of the first n values, and then of padding. */
CM_INLINE vec load_first(const double *values, ptrdiff_t n, double padding) {
    if (n >= W) return v_load(values);
    double lanes[W];
    for (int i = 0; i < W; i++) lanes[i] = i < n ? values[i] : padding;
    return v_load(lanes);
}

CM_INLINE void store_first(double *out, ptrdiff_t n, vec values) {
    double lanes[W];
    v_store(n >= W ? out : lanes, values);
    for (int i = 0; n < W && i < n; i++) out[i] = lanes[i];
}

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
    for (; n_rows--; weights += width, fallback += width, out += width) {
        const double *kept = weights;
        if (keep_zeros) {
            ptrdiff_t i = 0;
            for (; i + W <= width; i += W) {
                vmask forbidden = v_eq(v_load(fallback + i), v_zero());
                v_store(out + i, v_select(forbidden, v_zero(), v_load(weights + i)));
            }
            for (; i < width; i++) out[i] = fallback[i] == 0 ? 0 : weights[i];
            kept = out;
        }
        const double total = sum_of(kept, width);
        if (total > least) {
            for (ptrdiff_t i = 0; i < width; i++) out[i] = kept[i] / total;
        } else {
            memcpy(out, fallback, (size_t)width * sizeof *out);
        }
    }
}

static void outline_row(const double *values, ptrdiff_t n, double out[2]) {
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < n; i++) count += values[i] != 0;
    out[0] = max_of(values, n);
    out[1] = (double)count;
}
