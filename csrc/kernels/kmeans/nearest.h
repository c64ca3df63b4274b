/* Points lie across the lanes. No distance is fused, so that a seed starts alike everywhere. */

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

/* A third of the arithmetic of `nearest`, but rounding is in proportion to the points' size, not to
 * their distances. So the labels count only if each leads by more than both ways could err. */
static int screen(const cm_points *points, const double *centers, const double *half_squares,
                  ptrdiff_t n_centers, double *labels) {
    enum { GROUP = REGISTERS / 8 };
    const ptrdiff_t n_features = points->n_features, stride = points->stride;
    const vec rounding = v_set((double)(n_features + 3) * 0x1p-49);
    for (ptrdiff_t first = 0; first < stride; first += VECTORS * W) {
        vec best[VECTORS], second[VECTORS], label[VECTORS], size[VECTORS];
        CM_UNROLL for (int v = 0; v < VECTORS; v++) {
            best[v] = second[v] = v_set(-INFINITY);
            label[v] = v_zero();
            size[v] = v_set(1e-290 + 2 * half_squares[n_centers]); /* underflow errs too */
        }
        for (ptrdiff_t d = 0; d < n_features; d++) {
            CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                vec x = v_load(points->columns + d * stride + first + v * W);
                size[v] = v_fma(x, x, size[v]);
            }
        }
        for (ptrdiff_t c = 0; c < n_centers; c += GROUP) {
            vec sum[GROUP][VECTORS];
            const double *center[GROUP];
            CM_UNROLL for (int g = 0; g < GROUP; g++) {
                const int exists = c + g < n_centers;
                center[g] = centers + (exists ? c + g : c) * n_features;
                CM_UNROLL for (int v = 0; v < VECTORS; v++) sum[g][v] =
                    v_set(exists ? -half_squares[c + g] : -INFINITY);
            }
            for (ptrdiff_t d = 0; d < n_features; d++) {
                CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                    vec x = v_load(points->columns + d * stride + first + v * W);
                    CM_UNROLL for (int g = 0; g < GROUP; g++) sum[g][v] =
                        v_fma(x, v_set(center[g][d]), sum[g][v]);
                }
            }
            CM_UNROLL for (int g = 0; g < GROUP; g++) {
                const vec index = v_set((double)(c + g));
                CM_UNROLL for (int v = 0; v < VECTORS; v++) {
                    label[v] = v_select(v_lt(best[v], sum[g][v]), index, label[v]);
                    second[v] = v_max(second[v], v_min(best[v], sum[g][v]));
                    best[v] = v_max(best[v], sum[g][v]);
                }
            }
        }
        CM_UNROLL for (int v = 0; v < VECTORS; v++) {
            const int leads = m_bits(v_lt(v_mul(size[v], rounding), v_sub(best[v], second[v])));
            if ((leads & m_bits(v_lt(size[v], v_set(1e300)))) != ALL_LANES) return 0;
            v_store(labels + first + v * W, label[v]);
        }
    }
    return 1;
}
