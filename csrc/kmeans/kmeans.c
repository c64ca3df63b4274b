#include "kmeans.h"

#include <math.h>
#include <string.h>

static double lesser(double a, double b) { return a < b ? a : b; }

/* Four partial sums hide the latency of addition. */
static double sum_of_lesser(const double *a, const double *b, ptrdiff_t n) {
    double sums[4] = {0, 0, 0, 0};
    ptrdiff_t i = 0;
    for (; i + 4 <= n; i += 4) {
        for (int j = 0; j < 4; j++) sums[j] += lesser(a[i + j], b[i + j]);
    }
    for (; i < n; i++) sums[0] += lesser(a[i], b[i]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void copy_point(const cm_points *points, ptrdiff_t index, double *out) {
    memcpy(out, points->rows + index * points->n_features,
           (size_t)points->n_features * sizeof *out);
}

static ptrdiff_t first_above(const double *ascending, ptrdiff_t n, double value) {
    ptrdiff_t low = 0, high = n - 1;
    while (low < high) {
        ptrdiff_t middle = low + (high - low) / 2;
        if (ascending[middle] > value) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

void cm_kmeans_add_center(const cm_kmeans_kernels *kernels, const cm_points *points,
                          const double *uniforms, ptrdiff_t n_candidates, double *work,
                          double *distances, double *center) {
    const ptrdiff_t n = points->n_points;
    double *cumulative = work, *labels = work + points->stride, *trial = labels + points->stride;
    double total = 0, least = INFINITY;
    for (ptrdiff_t i = 0; i < n; i++) cumulative[i] = total += distances[i];
    ptrdiff_t best = 0;
    for (ptrdiff_t c = 0; c < n_candidates; c++) {
        ptrdiff_t candidate = first_above(cumulative, n, uniforms[c] * total);
        copy_point(points, candidate, center);
        kernels->nearest(points, center, 1, labels, trial);
        double sum = sum_of_lesser(trial, distances, n);
        /* Candidates that tie up to rounding must rank alike in any units. */
        if (sum < least * (1 - 1e-9)) {
            least = sum;
            best = candidate;
        }
    }
    copy_point(points, best, center);
    kernels->nearest(points, center, 1, labels, trial);
    for (ptrdiff_t i = 0; i < n; i++) distances[i] = lesser(trial[i], distances[i]);
}

double cm_kmeans_step(const cm_kmeans_kernels *kernels, const cm_points *points,
                      ptrdiff_t n_centers, double *work, double *centers, double *labels) {
    const ptrdiff_t n_features = points->n_features, stride = points->stride;
    double *distances = work, *counts = work + stride, *sums = counts + n_centers;
    kernels->nearest(points, centers, n_centers, labels, distances);
    memset(counts, 0, (size_t)(n_centers * (n_features + 1)) * sizeof *counts);
    for (ptrdiff_t i = 0; i < points->n_points; i++) {
        ptrdiff_t label = (ptrdiff_t)labels[i];
        double *sum = sums + label * n_features;
        const double *row = points->rows + i * n_features;
        counts[label] += 1;
        for (ptrdiff_t d = 0; d < n_features; d++) sum[d] += row[d];
    }
    for (ptrdiff_t c = 0; c < n_centers; c++) {
        if (counts[c] == 0) continue;
        for (ptrdiff_t d = 0; d < n_features; d++) {
            centers[c * n_features + d] = sums[c * n_features + d] / counts[c];
        }
    }
    return sum_of_lesser(distances, distances, points->n_points);
}
