/* Every instruction set's k-means against plain loops, and against the bits of the scalar one. */
#include "harness.h"

#include "dispatch.h"
#include "kmeans.h"

enum { CANDIDATES = 5, STEPS = 4 };

static double coordinate(const cm_points *p, ptrdiff_t i, ptrdiff_t d) {
    return (p->rows[i * p->n_features + d] - p->origin[d]) * p->factors[d];
}

/* The least squared distance from a point to the centers, and the first center at it. */
static double least_distance(const cm_points *p, ptrdiff_t i, const double *centers, int n_centers,
                             int *label) {
    double least = INFINITY;
    for (int c = 0; c < n_centers; c++) {
        double sum = 0;
        for (ptrdiff_t d = 0; d < p->n_features; d++) {
            double gap = coordinate(p, i, d) - centers[c * p->n_features + d];
            sum += gap * gap;
        }
        if (sum < least) least = sum, *label = c;
    }
    return least;
}

/* With few levels, points coincide and distances tie. */
static cm_points make_points(ptrdiff_t n, ptrdiff_t width, int levels) {
    double *rows = doubles(n * width), *origin = doubles(width), *factors = doubles(width);
    for (ptrdiff_t i = 0; i < n * width; i++) rows[i] = 1e6 + (levels ? below(levels) : uniform());
    for (ptrdiff_t d = 0; d < width; d++) origin[d] = rows[d], factors[d] = between(0.5, 2);
    ptrdiff_t stride = (n + CM_KMEANS_BLOCK - 1) / CM_KMEANS_BLOCK * CM_KMEANS_BLOCK;
    stride += below(2) * CM_KMEANS_BLOCK;
    return (cm_points){rows, origin, factors, doubles(width * stride), n, width, stride};
}

static double *check_seeding(const cm_kmeans_kernels *kernels, const cm_points *p, int n_centers) {
    double *centers = doubles(n_centers * p->n_features),
           *work = doubles(5 * p->stride + 3 * p->n_features);
    double *distances = doubles(p->stride);
    for (int c = 0, label; c < n_centers; c++) {
        double uniforms[CANDIDATES] = {uniform(), chance(0.2) ? 0 : uniform(), 1 - 0x1p-53,
                                       uniform(), uniform()};
        double *center = centers + c * p->n_features, before = 0, after = 0, to_center = INFINITY;
        for (ptrdiff_t i = 0; c && i < p->n_points; i++) before += distances[i];
        kernels->add_center(p, c == 0, uniforms, CANDIDATES, work, distances, center);
        for (ptrdiff_t i = 0; i < p->n_points; i++) {
            EXPECT(distances[i] == least_distance(p, i, centers, c + 1, &label));
            to_center = fmin(to_center, least_distance(p, i, center, 1, &label));
            after += distances[i];
        }
        EXPECT(to_center == 0);
        EXPECT(before == 0 || after < before);
    }
    return centers;
}

/* Returns whether it gave labels. */
static int check_screen(const cm_kmeans_kernels *kernels, const cm_points *p, int n_centers,
                        const double *centers) {
    double *halves = zeros(n_centers + 1), *labels = doubles(p->stride);
    for (ptrdiff_t at = 0; at < n_centers * p->n_features; at++) {
        halves[at / p->n_features] += centers[at] * centers[at] / 2;
        halves[n_centers] = fmax(halves[n_centers], halves[at / p->n_features]);
    }
    if (!kernels->screen(p, centers, halves, n_centers, labels)) return 0;
    for (int i = 0, label = 0; i < p->n_points; i++) {
        least_distance(p, i, centers, n_centers, &label);
        EXPECT(labels[i] == label);
    }
    return 1;
}

static void check_steps(const cm_kmeans_kernels *kernels, const cm_points *p, int n_centers,
                        double *centers) {
    const ptrdiff_t width = p->n_features, size = n_centers * width;
    double *work = doubles(2 * p->stride), *labels = doubles(p->stride),
           *found = doubles(p->stride);
    double *totals = zeros(size + n_centers);
    for (ptrdiff_t i = 0; i < p->stride; i++) labels[i] = -1;
    for (int step = 0; step < STEPS; step++) {
        double *means = zeros(size), *counts = zeros(n_centers), inertia = 0, got_inertia;
        ptrdiff_t changed = 0;
        for (ptrdiff_t i = 0; i < p->n_points; i++) {
            int label = 0;
            inertia += least_distance(p, i, centers, n_centers, &label);
            changed += label != labels[i];
            found[i] = label, counts[label]++;
            for (ptrdiff_t d = 0; d < width; d++) means[label * width + d] += coordinate(p, i, d);
        }
        for (ptrdiff_t at = 0; at < size; at++)
            means[at] = counts[at / width] ? means[at] / counts[at / width] : centers[at];
        EXPECT(kernels->step(p, n_centers, work, centers, labels, totals, &got_inertia) == changed);
        expect_close("labels", labels, found, p->n_points, 0, 0);
        expect_close("centers", centers, means, size, 0, 1e-12);
        expect_close("inertia", &got_inertia, &inertia, 1, 1e-13, 0);
    }
}

int main(void) {
    static const int counts[] = {1, 2, 7, 31, 32, 33, 150}, widths[] = {1, 2, 3, 4, 5, 8, 19};
    for (int i = 0; i < 3 * COUNT(counts) * COUNT(widths); i++) {
        int n = counts[i % COUNT(counts)], width = widths[i / COUNT(counts) % COUNT(widths)];
        int levels = i / COUNT(counts) / COUNT(widths), n_centers = 1 + i % 5;
        const double *scalar = NULL;
        for (int index = 0; cm_supported_isa(index); index++) {
            cm_use_isa(cm_supported_isa(index));
            SET_CONTEXT("%s, %d rows of %d, %d levels", cm_supported_isa(index), n, width, levels);
            const cm_kmeans_kernels *kernels = cm_active_kernels()->kmeans;
            random_state = (uint64_t)i;
            cm_points points = make_points(n, width, levels);
            kernels->lay_out(&points);
            double *centers = check_seeding(kernels, &points, n_centers);
            EXPECT(check_screen(kernels, &points, n_centers, centers) || levels || n < n_centers);
            check_steps(kernels, &points, n_centers, centers);
            scalar = scalar ? scalar : centers;
            expect_close("bits", centers, scalar, n_centers * width, 0, 0);
        }
        release_to(0);
    }
    return failures > 0;
}
