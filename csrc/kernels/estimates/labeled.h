/* Sums over rows whose states are known. A state's deviations wait in a batch, with their weights
 * and number, so that its matrix is read once for several rows. */

static void add_batch(const cm_state_sums *sums, ptrdiff_t state, double *batch) {
    const ptrdiff_t padded = sums->padded;
    double *weights = batch + CM_PRODUCT_ROWS * padded;
    for (ptrdiff_t i = 0; i < sums->width; i++) {
        double *out = sums->second + (state * sums->width + i) * padded;
        vec factors[CM_PRODUCT_ROWS];
        CM_UNROLL for (int r = 0; r < CM_PRODUCT_ROWS; r++) {
            factors[r] = v_set(weights[r] * batch[r * padded + i]);
        }
        for (ptrdiff_t j = 0; j <= i; j += W) {
            vec total = v_load(out + j);
            CM_UNROLL for (int r = 0; r < CM_PRODUCT_ROWS; r++) {
                total = v_fma(factors[r], v_load(batch + r * padded + j), total);
            }
            v_store(out + j, total);
        }
    }
    fill(weights, 2 * CM_PRODUCT_ROWS, 0);
}

static ptrdiff_t sum_rows(const double *rows, const int64_t *states, const double *weights,
                          ptrdiff_t n_rows, const cm_state_sums *sums, double *work) {
    const ptrdiff_t width = sums->width, padded = sums->padded;
    const ptrdiff_t batch_size = CM_PRODUCT_ROWS * (padded + 2); /* whole cache lines */
    ptrdiff_t skipped = 0;
    for (ptrdiff_t t = 0; t < n_rows; t++) {
        if ((uint64_t)states[t] >= (uint64_t)sums->n_states) continue;
        const ptrdiff_t state = (ptrdiff_t)states[t];
        const double *restrict row = rows + t * width, weight = weights ? weights[t] : 1;
        if (!all_within(row, width, -DBL_MAX, DBL_MAX)) {
            skipped++;
            continue;
        }
        double *restrict center = sums->centers + state * width;
        double *restrict first = sums->first + state * width;
        if (sums->second && sums->occupancy[state] == 0) {
            for (ptrdiff_t i = 0; i < width; i++) center[i] = row[i];
        }
        sums->occupancy[state] += weight;
        for (ptrdiff_t i = 0; i < width; i++) first[i] += weight * (row[i] - center[i]);
        if (padded) {
            double *batch = work + state * batch_size, *count = batch + batch_size - 1;
            double *restrict deviations = batch + (ptrdiff_t)*count * padded;
            for (ptrdiff_t i = 0; i < width; i++) deviations[i] = row[i] - center[i];
            batch[CM_PRODUCT_ROWS * padded + (ptrdiff_t)*count] = weight;
            if (++*count == CM_PRODUCT_ROWS) add_batch(sums, state, batch);
        } else if (sums->second) {
            double *restrict squares = sums->second + state * width;
            for (ptrdiff_t i = 0; i < width; i++) {
                squares[i] += weight * (row[i] - center[i]) * (row[i] - center[i]);
            }
        }
    }
    for (ptrdiff_t state = 0; padded && state < sums->n_states; state++) {
        if (work[(state + 1) * batch_size - 1]) add_batch(sums, state, work + state * batch_size);
    }
    return skipped;
}
