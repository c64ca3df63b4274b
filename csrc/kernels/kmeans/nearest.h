/* Points lie across the lanes. No fused multiply-add, so that a seed starts alike everywhere. */

enum { VECTORS = 4 };

CM_INLINE double coordinate(const cm_points *points, ptrdiff_t index, ptrdiff_t d) {
    return (points->rows[index * points->n_features + d] - points->origin[d]) * points->factors[d];
}

static void lay_out(const cm_points *points) {
    const cm_points p = *points;
    const ptrdiff_t n_tiled = p.n_points / W * W, width = p.n_features / W * W;
    for (ptrdiff_t d = 0; d < width; d += W) {
        const vec origin = v_load(p.origin + d), factors = v_load(p.factors + d);
        for (ptrdiff_t i = 0; i < n_tiled; i += W) {
            vec tile[W];
            CM_UNROLL for (int j = 0; j < W; j++) {
                tile[j] =
                    v_mul(v_sub(v_load(p.rows + (i + j) * p.n_features + d), origin), factors);
            }
            v_transpose(tile);
            CM_UNROLL for (int j = 0; j < W; j++)
                v_store(p.columns + (d + j) * p.stride + i, tile[j]);
        }
    }
    for (ptrdiff_t d = 0; d < p.n_features; d++) {
        double *restrict column = p.columns + d * p.stride;
        for (ptrdiff_t i = d < width ? n_tiled : 0; i < p.n_points; i++) {
            column[i] = coordinate(&p, i, d);
        }
        for (ptrdiff_t i = p.n_points; i < p.stride; i++) column[i] = 0;
    }
}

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
