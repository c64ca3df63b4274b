/* Measures a sorted column of data. */

/* About the mean, which is found about the first value so that an offset costs no digits. */
static double sum_of_squares(const double *values, ptrdiff_t n) {
    const double origin = values[0];
    const ptrdiff_t whole = n / W * W;
    vec lanes = v_zero();
    for (ptrdiff_t i = 0; i < whole; i += W) {
        lanes = v_add(lanes, v_sub(v_load(values + i), v_set(origin)));
    }
    double mean = v_sum(lanes);
    for (ptrdiff_t i = whole; i < n; i++) mean += values[i] - origin;
    mean /= (double)n;
    lanes = v_zero();
    for (ptrdiff_t i = 0; i < whole; i += W) {
        vec deviation = v_sub(v_sub(v_load(values + i), v_set(origin)), v_set(mean));
        lanes = v_fma(deviation, deviation, lanes);
    }
    double squares = v_sum(lanes);
    for (ptrdiff_t i = whole; i < n; i++) {
        double deviation = (values[i] - origin) - mean;
        squares += deviation * deviation;
    }
    return squares;
}

/* The first position from i on whose value exceeds the one before by at least gap; or n. */
CM_INLINE ptrdiff_t next_gap(const double *values, ptrdiff_t i, ptrdiff_t n, double gap) {
    while (i + W <= n &&
           !m_bits(v_le(v_set(gap), v_sub(v_load(values + i), v_load(values + i - 1))))) {
        i += W;
    }
    while (i < n && values[i] - values[i - 1] < gap) i++;
    return i;
}

/* Replaces the top of a heap whose least value is on top. */
CM_INLINE void replace_least(double *heap, ptrdiff_t size, double value) {
    ptrdiff_t at = 0;
    for (ptrdiff_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= value) break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

/* The sums of squares of the groups between the n_cuts widest gaps; of equal gaps, the first. */
static double squares_within(const double *values, ptrdiff_t n, ptrdiff_t n_cuts, double *widest) {
    fill(widest, n_cuts, 0);
    for (ptrdiff_t i = 1;; i++) {
        i = next_gap(values, i, n, from_bits(bits_of(widest[0]) + 1));
        if (i == n) break;
        replace_least(widest, n_cuts, values[i] - values[i - 1]);
    }
    const double least = widest[0];
    if (least == 0) return 0; /* every distinct value is a group */
    ptrdiff_t ties = 0, first = 0;
    for (ptrdiff_t i = 0; i < n_cuts; i++) ties += widest[i] == least;
    double squares = 0;
    for (ptrdiff_t i = 1; (i = next_gap(values, i, n, least)) < n; i++) {
        if (values[i] - values[i - 1] == least && ties-- <= 0) continue;
        squares += sum_of_squares(values + first, i - first);
        first = i;
    }
    return squares + sum_of_squares(values + first, n - first);
}

static double least_extent(const double *values, ptrdiff_t n, ptrdiff_t run_length) {
    const double *last = values + smaller(run_length - 1, n);
    const ptrdiff_t n_runs = n - run_length + 1;
    vec lanes = v_set(INFINITY);
    ptrdiff_t i = 0;
    for (; i + W <= n_runs; i += W) {
        lanes = v_min(lanes, v_sub(v_load(last + i), v_load(values + i)));
    }
    double least = v_hmin(lanes);
    for (; i < n_runs; i++) least = last[i] - values[i] < least ? last[i] - values[i] : least;
    return least;
}

static ptrdiff_t remove_repeats(double *values, ptrdiff_t n) {
    ptrdiff_t count = 1;
    for (ptrdiff_t i = 1; i < n; i++) {
        const int is_new = values[i] > values[i - 1]; /* which only its equal has overwritten */
        values[count] = values[i];
        count += is_new;
    }
    return count;
}

static cm_column describe_column(double *ascending, ptrdiff_t n, ptrdiff_t n_groups,
                                 ptrdiff_t run_length, double *work) {
    const ptrdiff_t n_cuts = smaller(n_groups, n / 3) - 1;
    cm_column column = {sum_of_squares(ascending, n) / (double)n, 0, 0};
    if (n_cuts > 0) column.within = squares_within(ascending, n, n_cuts, work) / (double)n;
    if (least_extent(ascending, n, 2) == 0) n = remove_repeats(ascending, n);
    column.finest = least_extent(ascending, n, run_length);
    return column;
}
