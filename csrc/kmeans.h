/* k-means clustering, which gives EM its starting point. */
#ifndef CM_KMEANS_H
#define CM_KMEANS_H

#include <stddef.h>
#include <stdint.h>

enum { CM_KMEANS_BLOCK = 32 };

/* Finite rows, and by feature the points (row - origin) * factors, among which distances count.
 * The stride of the columns is a multiple of CM_KMEANS_BLOCK. */
typedef struct {
    const double *rows, *origin, *factors;
    double *columns;
    ptrdiff_t n_points, n_features, stride;
} cm_points;

/* Every instruction set gives the same bits, though `screen` may decline on one alone. Labels are
 * held as doubles. */
typedef struct cm_kmeans_kernels {
    /* Fills the columns. */
    void (*lay_out)(const cm_points *points);
    /* For each of stride points, the first nearest center and its squared distance. */
    void (*nearest)(const cm_points *points, const double *centers, ptrdiff_t n_centers,
                    double *labels, double *distances);
    /* The same labels by a quicker way, or false if a point is nearly tied or is not finite.
     * half_squares: half the squared length of each center, and then the largest of those. */
    int (*screen)(const cm_points *points, const double *centers, const double *half_squares,
                  ptrdiff_t n_centers, double *labels);
    /* One step of greedy k-means++. Each uniform draws a candidate in proportion to distances, or
     * evenly for the first center. The one that lowers their sum most becomes center, and distances
     * are updated. work: 5 strides and 3 rows. */
    void (*add_center)(const cm_points *points, int is_first, const double *uniforms,
                       ptrdiff_t n_candidates, double *work, double *distances, double *center);
    /* One step of Lloyd's algorithm: labels the points, then moves each center that has any to
     * their mean. Returns the number of labels that changed, and as inertia the sum of squared
     * distances before the move. totals: each center's sums and then its count. They go with the
     * labels, and start as 0 and -1. work: 2 strides. */
    ptrdiff_t (*step)(const cm_points *points, ptrdiff_t n_centers, double *work, double *centers,
                      double *labels, double *totals, double *inertia);
} cm_kmeans_kernels;

#endif
