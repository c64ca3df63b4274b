/* Measures columns without sorting them, a column in each lane. That is enough where a histogram
 * shows that no values crowd together, and that they do not fall into groups far apart. */

/* A histogram spans this many standard deviations. Its end bins take what lies beyond. */
static const double SPAN = 8;

typedef struct {
    vec origin, mean, variance, count; /* the mean is relative to the origin */
} lane_moments;

CM_INLINE vmask is_finite(vec x) { return v_eq(v_sub(x, x), v_zero()); }

CM_INLINE vec sampled(const cm_sample *sample, ptrdiff_t t, ptrdiff_t first) {
    const ptrdiff_t row = sample->index ? (ptrdiff_t)sample->index[t] : t;
    return load_first(sample->rows + row * sample->width + first, sample->width - first, 0);
}

/* Sums about one of n values lose no more digits than n has. */
static lane_moments moments_of(const cm_sample *sample, ptrdiff_t first) {
    vec origin = v_set(NAN), count = v_zero(), sum = v_zero(), squares = v_zero();
    for (ptrdiff_t t = 0; t < sample->n && m_bits(is_finite(origin)) != ALL_LANES; t++) {
        origin = v_select(is_finite(origin), origin, sampled(sample, t, first));
    }
    for (ptrdiff_t t = 0; t < sample->n; t++) {
        const vec x = sampled(sample, t, first);
        const vmask known = is_finite(x);
        const vec deviation = v_select(known, v_sub(x, origin), v_zero());
        count = v_add(count, v_select(known, v_set(1), v_zero()));
        sum = v_add(sum, deviation);
        squares = v_fma(deviation, deviation, squares);
    }
    const vec mean = v_div(sum, count);
    return (lane_moments){origin, mean, v_sub(v_div(squares, count), v_mul(mean, mean)), count};
}

/* Each lane has n_bins counts, which may overflow, and then one for what is missing. */
static void count_bins(const cm_sample *sample, ptrdiff_t first, lane_moments moments, vec factor,
                       ptrdiff_t n_bins, ptrdiff_t stride, uint8_t *restrict bins) {
    const vec shift = v_sub(v_set(0.5 * (double)n_bins), v_mul(moments.mean, factor));
    const vec last = v_set((double)(n_bins - 1)), missing = v_set((double)n_bins);
    const vec offsets = v_fma(lane_numbers(), v_set((double)stride), v_set(0x1p52));
    enum { BATCH = 32 };
    for (ptrdiff_t done = 0; done < sample->n; done += BATCH) {
        const ptrdiff_t n = smaller(BATCH, sample->n - done);
        double places[BATCH * W];
        for (ptrdiff_t t = 0; t < n; t++) {
            const vec place =
                v_fma(v_sub(sampled(sample, done + t, first), moments.origin), factor, shift);
            const vec within = v_min(v_max(place, v_zero()), last);
            v_store(places + t * W, v_add(v_select(is_finite(place), within, missing), offsets));
        }
        for (ptrdiff_t t = 0; t < n; t++) {
            CM_UNROLL for (int j = 0; j < W; j++) bins[(uint32_t)bits_of(places[t * W + j])]++;
        }
    }
}

/* Whether any two neighbouring bins hold run_length values. If none do, no such run is narrower
 * than a bin. */
static int is_crowded(const uint8_t *bins, ptrdiff_t n_bins, ptrdiff_t run_length) {
    uint8_t most = 0, every_bit = bins[0];
    for (ptrdiff_t i = 1; i < n_bins; i++) {
        const uint8_t pair = (uint8_t)(bins[i - 1] + bins[i]);
        most = pair > most ? pair : most;
        every_bit |= bins[i];
    }
    return most >= run_length || every_bit >= 128;
}

/* The share of the variance that lies within stretches which no empty cell divides. It is 0 unless
 * the bins hold so many values, as when one has overflowed. */
static double share_within(const uint8_t *bins, ptrdiff_t per_cell, double count) {
    int64_t n = 0, sum = 0, squares = 0, all = 0;
    double within = 0;
    for (int64_t cell = 0; cell <= CM_SPREAD_CELLS; cell++, bins += per_cell) {
        int held = 0;
        for (ptrdiff_t i = 0; cell < CM_SPREAD_CELLS && i < per_cell; i += 8) {
            uint64_t eight; /* of bins that are not crowded, so that their sum fits in a byte */
            memcpy(&eight, bins + i, sizeof eight);
            held += (int)(eight * 0x0101010101010101u >> 56);
        }
        n += held, sum += held * cell, squares += held * cell * cell;
        if (!held && n) {
            within += (double)squares - (double)sum * (double)sum / (double)n;
            all += n, n = sum = squares = 0;
        }
    }
    const double cell = SPAN / CM_SPREAD_CELLS;
    return (double)all == count ? within * cell * cell / count : 0;
}

static void measure_spread(const cm_sample *sample, ptrdiff_t run_length, double least_share,
                           uint8_t *work, double *variances, double *extents) {
    const ptrdiff_t n_bins = cm_spread_bins(sample->n), stride = n_bins + 64;
    for (ptrdiff_t first = 0; first < sample->width; first += W) {
        const lane_moments moments = moments_of(sample, first);
        double variance[W], count[W], factor[W];
        v_store(variance, moments.variance);
        v_store(count, moments.count);
        for (int j = 0; j < W; j++) {
            const int usable = variance[j] > 1e-260 && variance[j] < 1e260;
            factor[j] = usable ? (double)n_bins / (SPAN * sqrt(variance[j])) : NAN;
        }
        memset(work, 0, (size_t)(W * stride));
        count_bins(sample, first, moments, v_load(factor), n_bins, stride, work);
        for (int j = 0; j < smaller(W, sample->width - first); j++) {
            const uint8_t *bins = work + j * stride;
            const int settled =
                2 * count[j] >= (double)sample->n && !is_crowded(bins, n_bins, run_length) &&
                share_within(bins, n_bins / CM_SPREAD_CELLS, count[j]) > least_share;
            variances[first + j] = settled ? variance[j] : 0;
            extents[first + j] = 1 / factor[j];
        }
    }
}
