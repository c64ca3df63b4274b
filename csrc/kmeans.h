/* k-means clustering, which gives EM its starting point. */
#ifndef CM_KMEANS_H
#define CM_KMEANS_H

#include <stddef.h>
#include <stdint.h>

enum { CM_KMEANS_BLOCK = 32 };

/* Finite points, by feature and again by point. The stride of the columns is a multiple of
 * CM_KMEANS_BLOCK. The kernels read only the columns. */
typedef struct {
    const double *columns, *rows;
    ptrdiff_t n_points, n_features, stride;
} cm_points;

typedef struct cm_kmeans_kernels {
    /* For each of stride points, the first nearest center (as a double) and its squared distance.
     * Every instruction set gives the same bits. */
    void (*nearest)(const cm_points *points, const double *centers, ptrdiff_t n_centers,
                    double *labels, double *distances);
} cm_kmeans_kernels;

/* One step of greedy k-means++. Each uniform draws a candidate in proportion to distances; the one
 * that lowers their sum most becomes center, and distances are updated. work: 3 strides. */
void cm_kmeans_add_center(const cm_kmeans_kernels *kernels, const cm_points *points,
                          const double *uniforms, ptrdiff_t n_candidates, double *work,
                          double *distances, double *center);

/* One step of Lloyd's algorithm: labels the points, then moves each center that has any to their
 * mean. Returns the sum of squared distances before the move.
 * work: stride + n_centers * (n_features + 1). */
double cm_kmeans_step(const cm_kmeans_kernels *kernels, const cm_points *points,
                      ptrdiff_t n_centers, double *work, double *centers, double *labels);

#endif
