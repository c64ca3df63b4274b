/* Points lie across the lanes. No fused multiply-add, so that a seed starts alike everywhere. */

enum { VECTORS = 4 };

static void nearest(const cm_points *points, const double *centers, ptrdiff_t n_centers,
                    double *labels, double *distances) {
    const ptrdiff_t n_features = points->n_features, stride = points->stride;
    for (ptrdiff_t first = 0; first < stride; first += VECTORS * W) {
        vec least[VECTORS], label[VECTORS];
        CM_UNROLL for (int v = 0; v < VECTORS; v++) {
            least[v] = v_set(INFINITY);
            label[v] = v_zero();
        }
        for (ptrdiff_t c = 0; c < n_centers; c++) {
            vec sum[VECTORS];
            CM_UNROLL for (int v = 0; v < VECTORS; v++) sum[v] = v_zero();
            for (ptrdiff_t d = 0; d < n_features; d++) {
                const double *column = points->columns + d * stride + first;
                vec center = v_set(centers[c * n_features + d]);
                CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                    vec gap = v_sub(v_load(column + v * W), center);
                    sum[v] = v_add(sum[v], v_mul(gap, gap));
                }
            }
            CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                label[v] = v_select(v_lt(sum[v], least[v]), v_set((double)c), label[v]);
                least[v] = v_min(sum[v], least[v]);
            }
        }
        CM_UNROLL for (int v = 0; v < VECTORS; v++) {
            v_store(labels + first + v * W, label[v]);
            v_store(distances + first + v * W, least[v]);
        }
    }
}
