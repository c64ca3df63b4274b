/* Seeding and Lloyd's algorithm. Sums run in one lane for each place in a block, whatever W is. */

enum { LANES = CM_KMEANS_BLOCK, TOGETHER = 3 };

static double sum_of_lanes(const double *lanes) {
    double sums[4] = {0, 0, 0, 0};
    CM_UNROLL for (int i = 0; i < LANES; i += 4) {
        CM_UNROLL for (int j = 0; j < 4; j++) sums[j] += lanes[i + j];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static double sum_in_lanes(const double *values, ptrdiff_t stride) {
    vec sums[LANES / W];
    double lanes[LANES];
    for (int v = 0; v < LANES / W; v++) sums[v] = v_zero();
    for (const double *block = values; block < values + stride; block += LANES) {
        for (int v = 0; v < LANES / W; v++) sums[v] = v_add(sums[v], v_load(block + v * W));
    }
    for (int v = 0; v < LANES / W; v++) v_store(lanes + v * W, sums[v]);
    return sum_of_lanes(lanes);
}

/* The point at which the weights pass the target, given their sum before each block. */
static ptrdiff_t draw(const double *weights, ptrdiff_t n, const double *before, double target) {
    ptrdiff_t block = 0;
    while ((block + 1) * LANES < n && before[block + 1] <= target) block++;
    ptrdiff_t index = block * LANES;
    for (double sum = before[block] + weights[index]; index + 1 < n && sum <= target;) {
        sum += weights[++index];
    }
    return index;
}

/* For each of count candidates, the distances if it were a center too. One pass serves them all. */
CM_INLINE void try_candidates(const cm_points *points, const double *candidates, int count,
                              const double *distances, double *const *trials) {
    const ptrdiff_t n_features = points->n_features, stride = points->stride;
    for (ptrdiff_t first = 0; first < stride; first += VECTORS * W) {
        vec sum[TOGETHER][VECTORS];
        CM_UNROLL for (int g = 0; g < count; g++) {
            CM_UNROLL for (int v = 0; v < VECTORS; v++) sum[g][v] = v_zero();
        }
        for (ptrdiff_t d = 0; d < n_features; d++) {
            CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                const vec x = v_load(points->columns + d * stride + first + v * W);
                CM_UNROLL for (int g = 0; g < count; g++) {
                    const vec gap = v_sub(x, v_set(candidates[g * n_features + d]));
                    sum[g][v] = v_add(sum[g][v], v_mul(gap, gap));
                }
            }
        }
        CM_UNROLL for (int g = 0; g < count; g++) {
            CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                const ptrdiff_t at = first + v * W;
                v_store(trials[g] + at, v_min(sum[g][v], v_load(distances + at)));
            }
        }
    }
}

static void add_center(const cm_points *points, int is_first, const double *uniforms,
                       ptrdiff_t n_candidates, double *work, double *distances, double *center) {
    const ptrdiff_t n = points->n_points, stride = points->stride;
    double *trials[TOGETHER] = {work, work + stride, work + 2 * stride}, *best = work + 3 * stride;
    double *before = best + stride, *candidates = before + stride;
    double least = INFINITY, total = 0;
    for (ptrdiff_t i = 0; is_first && i < stride; i++) distances[i] = i < n ? INFINITY : 0;
    for (ptrdiff_t block = 0; !is_first && block < stride / LANES; block++) {
        before[block] = total;
        total += sum_of_lanes(distances + block * LANES);
    }
    ptrdiff_t chosen = 0;
    n_candidates = is_first ? 1 : n_candidates;
    for (ptrdiff_t c = 0; c < n_candidates; c += TOGETHER) {
        const ptrdiff_t count = n_candidates - c < TOGETHER ? n_candidates - c : TOGETHER;
        ptrdiff_t index[TOGETHER];
        for (int g = 0; g < count; g++) {
            index[g] = is_first ? (ptrdiff_t)(uniforms[0] * (double)n) % n
                                : draw(distances, n, before, uniforms[c + g] * total);
            for (ptrdiff_t d = 0; d < points->n_features; d++) {
                candidates[g * points->n_features + d] = coordinate(points, index[g], d);
            }
        }
        if (count == 1) try_candidates(points, candidates, 1, distances, trials);
        if (count == 2) try_candidates(points, candidates, 2, distances, trials);
        if (count == 3) try_candidates(points, candidates, 3, distances, trials);
        for (int g = 0; g < count; g++) {
            const double sum = sum_in_lanes(trials[g], stride);
            /* Candidates that tie up to rounding must rank alike in any units. */
            if (c + g == 0 || sum < least * (1 - 1e-9)) {
                double *spare = best;
                least = sum, chosen = index[g], best = trials[g], trials[g] = spare;
            }
        }
    }
    for (ptrdiff_t d = 0; d < points->n_features; d++) center[d] = coordinate(points, chosen, d);
    memcpy(distances, best, (size_t)stride * sizeof *best);
}

CM_INLINE void count_point(const cm_points *points, ptrdiff_t width, ptrdiff_t index, double sign,
                           double *restrict total) {
    const double *row = points->rows + index * width;
    for (ptrdiff_t d = 0; d < width; d++) {
        total[d] += sign * ((row[d] - points->origin[d]) * points->factors[d]);
    }
    total[width] += sign;
}

/* After the first step few points change their label, so only those are moved between totals. */
CM_INLINE ptrdiff_t relabel(const cm_points *points, ptrdiff_t width, const double *found,
                            double *labels, double *totals) {
    const cm_points p = *points;
    ptrdiff_t changed = 0;
    for (ptrdiff_t first = 0; first < p.n_points; first += W) {
        const int same = m_bits(v_eq(v_load(found + first), v_load(labels + first)));
        if (same == ALL_LANES) continue;
        for (ptrdiff_t i = first; i < first + W && i < p.n_points; i++) {
            if (same >> (i - first) & 1) continue;
            const ptrdiff_t before = (ptrdiff_t)labels[i], after = (ptrdiff_t)found[i];
            if (before >= 0) count_point(&p, width, i, -1, totals + before * (width + 1));
            count_point(&p, width, i, 1, totals + after * (width + 1));
            changed++;
        }
        v_store(labels + first, v_load(found + first));
    }
    return changed;
}

static ptrdiff_t step(const cm_points *points, ptrdiff_t n_centers, double *work, double *centers,
                      double *labels, double *totals, double *inertia) {
    const ptrdiff_t width = points->n_features, stride = points->stride;
    double *distances = work + stride;
    nearest(points, centers, n_centers, work, distances);
    for (ptrdiff_t i = points->n_points; i < stride; i++) distances[i] = 0;
    *inertia = sum_in_lanes(distances, stride);
    const ptrdiff_t changed = width == 1   ? relabel(points, 1, work, labels, totals)
                              : width == 2 ? relabel(points, 2, work, labels, totals)
                              : width == 3 ? relabel(points, 3, work, labels, totals)
                              : width == 4 ? relabel(points, 4, work, labels, totals)
                                           : relabel(points, width, work, labels, totals);
    for (ptrdiff_t c = 0; c < n_centers; c++, centers += width, totals += width + 1) {
        const double count = totals[width];
        for (ptrdiff_t d = 0; d < width; d++) {
            if (count)
                centers[d] = totals[d] / count;
            else
                totals[d] = 0; /* not what rounding left of the points that were there */
        }
    }
    return changed;
}
