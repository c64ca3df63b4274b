/* The entries of panel.h for waits that each span very many jumps.
 *
 * A wait is a short rest plus some of h, 2h, 4h, ..., whose matrices all the waits of a pattern
 * share. Each pair then takes only products of a vector and a matrix, done a block at a time.
 */
#ifndef CM_CTMC_STIFF_H
#define CM_CTMC_STIFF_H

#include "matrices.h"
#include "panel.h"
#include "simd/products.h"

enum { BLOCK_PAIRS = 96 };
#define JUMPS_IN_REST 1.0
#define LONGEST_REST 2.0 /* with room for rounding */

typedef struct {
    const cm_ctmc_panel *panel;
    ptrdiff_t n, stride, size;
    int levels;
    double shortest;                           /* h */
    double *generator, *unpadded;              /* n x n */
    double *matrices, *transposes, *by_matrix; /* for each level */
    double *ends;                              /* for each level, a block of backward vectors */
    int32_t *taken;                            /* and their number, then their pairs */
    double *forward, *backward, *gathered, *product, *starts, *carried;
    double *inner; /* the workspace of other kernels */
} ladder;

static int64_t stiff_workspace(int64_t n, int64_t n_jumps, int64_t levels) {
    int64_t matrix = n * widest_row(n), block = BLOCK_PAIRS * widest_row(n);
    int64_t inner = larger(matrices_workspace(n, 1), gradient_workspace(n, 1));
    inner = larger(inner, panel_workspace(n, n_jumps, LONGEST_REST));
    return 2 * matrix + 6 * block + levels * (3 * matrix + block + BLOCK_PAIRS) + inner + 8;
}

static ladder lay_out_ladder(const cm_ctmc_panel *p, int64_t levels, double *workspace) {
    ladder l = {.panel = p, .n = p->n, .stride = pad_to_lanes(p->n)};
    ptrdiff_t block = BLOCK_PAIRS * l.stride;
    l.size = l.n * l.stride;
    l.generator = aligned(workspace), l.unpadded = l.generator + l.size;
    l.forward = l.unpadded + l.size, l.backward = l.forward + block;
    l.gathered = l.backward + block, l.product = l.gathered + block;
    l.starts = l.product + block, l.carried = l.starts + block;
    l.matrices = l.carried + block;
    l.transposes = l.matrices + levels * l.size;
    l.by_matrix = l.transposes + levels * l.size;
    l.ends = l.by_matrix + levels * l.size;
    l.taken = (int32_t *)(l.ends + levels * block);
    l.inner = l.ends + levels * (block + BLOCK_PAIRS);
    return l;
}

/* The matrices of one pattern. The last level is its longest wait. */
static int build_ladder(const double *rates, double longest, int64_t most_levels, ladder *l) {
    const cm_ctmc_panel *p = l->panel;
    const ptrdiff_t n = l->n, stride = l->stride, size = l->size;
    double rate = DBL_MIN, y;
    fill(l->generator, n * n, 0);
    for (ptrdiff_t i = 0; i < n; i++) {
        for (int64_t e = p->indptr[i]; e < p->indptr[i + 1]; e++)
            l->generator[i * n + p->indices[e]] = rates[e];
        rate = fmax(rate, sum_of(l->generator + i * n, n));
    }
    if (!(rate <= DBL_MAX && longest <= DBL_MAX)) return CM_BAD_ARGUMENT;
    l->levels = 1 + halve_time(longest, rate, JUMPS_IN_REST, &y);
    l->shortest = ldexp(longest, 1 - l->levels);
    if (l->levels > most_levels) return CM_BAD_ARGUMENT;
    int status = transition_matrices(n, l->generator, 1, &l->shortest, NULL, l->inner, l->unpadded);
    if (status != CM_OK) return status;
    pad(n, l->unpadded, l->matrices);
    fill(l->transposes, l->levels * size, 0), fill(l->by_matrix, l->levels * size, 0);
    multiplier products = {.n = n, .packed = l->inner};
    for (int level = 0; level < l->levels; level++) {
        double *matrix = l->matrices + level * size, *transpose = l->transposes + level * size;
        if (level) multiply(&products, matrix - size, matrix - size, 0, matrix);
        if (level % 4 == 3) normalize_rows(n, 0, matrix);
        for (ptrdiff_t i = 0; i < n; i++)
            for (ptrdiff_t j = 0; j < n; j++) transpose[j * stride + i] = matrix[i * stride + j];
    }
    return CM_OK;
}

/* Multiplies the chosen rows of `vectors` by the matrix, and leaves in `before` what they were. */
CM_NOINLINE void multiply_rows(const ladder *l, ptrdiff_t count, const int32_t *rows,
                               const double *matrix, double *vectors, double *before) {
    const ptrdiff_t stride = l->stride;
    double *product = l->product;
    for (ptrdiff_t j = 0; j < stride; j += W)
        for (ptrdiff_t r = 0; r < count; r++)
            v_store(before + r * stride + j, v_load(vectors + rows[r] * stride + j));
    for (ptrdiff_t j = 0, width; j < stride; j += width) {
        width = strip_width(stride - j);
        multiply_by_width(count, width, l->n, stride, before, matrix + j, stride, 0, product + j);
    }
    for (ptrdiff_t j = 0; j < stride; j += W)
        for (ptrdiff_t r = 0; r < count; r++)
            v_store(vectors + rows[r] * stride + j, v_load(product + r * stride + j));
}

/* Pairs from `first`, which begin in the states `sources`. */
static void evaluate_block(const ladder *l, int64_t first, ptrdiff_t count, const int64_t *sources,
                           const double *rates, double *entries, double *gradient) {
    static const int64_t first_pattern[BLOCK_PAIRS] = {0};
    const cm_ctmc_panel *p = l->panel;
    const ptrdiff_t n = l->n, stride = l->stride, block = BLOCK_PAIRS * stride;
    const int64_t *targets = p->targets + first;
    double rests[BLOCK_PAIRS], tolerances[BLOCK_PAIRS];
    int64_t bounds[BLOCK_PAIRS + 1] = {0};
    fill(l->backward, count * stride, 0);
    for (ptrdiff_t w = 0; w < count; w++) {
        rests[w] = p->waits[first + w], bounds[w + 1] = w + 1;
        l->backward[w * stride + targets[w]] = 1;
        for (ptrdiff_t i = 0; p->is_exact[targets[w]] && i < n; i++)
            l->backward[w * stride + i] = l->generator[i * n + targets[w]];
    }
    double piece = ldexp(l->shortest, l->levels - 1);
    for (int level = l->levels - 1; level >= 0; level--, piece /= 2) {
        int32_t *taken = l->taken + 2 * level * BLOCK_PAIRS, used = 0;
        for (int32_t w = 0; w < count; w++) {
            int takes = rests[w] >= piece;
            taken[1 + used] = w, used += takes, rests[w] -= takes * piece;
        }
        if ((taken[0] = used))
            multiply_rows(l, used, taken + 1, l->transposes + level * l->size, l->backward,
                          l->ends + level * block);
    }

    cm_ctmc_panel of_rests = *p;
    of_rests.n_origins = count, of_rests.patterns = first_pattern, of_rests.sources = sources;
    of_rests.bounds = bounds, of_rests.waits = rests;
    const int has_rests = max_of(rests, count) > 0;
    fill(l->starts, count * n, 0);
    for (ptrdiff_t w = 0; w < count; w++) {
        /* Staying put through the rest bounds an entry from below. */
        const double *end = l->backward + w * stride;
        tolerances[w] = 0.1 * TRUNCATION * end[sources[w]] / (max_of(end, stride) + 1e-290);
        l->starts[w * n + sources[w]] = 1;
    }
    if (has_rests)
        panel_carry(&of_rests, rates, LONGEST_REST, l->starts, tolerances, l->inner, l->carried,
                    NULL);
    fill(l->forward, count * stride, 0);
    for (ptrdiff_t w = 0; w < count; w++) {
        const double *reached = (has_rests ? l->carried : l->starts) + w * n;
        const double *end = l->backward + w * stride;
        double entry = 0;
        for (ptrdiff_t i = 0; i < n; i++) entry += reached[i] * end[i];
        double weight = p->counts[first + w] / (entry + 1e-290);
        entries[first + w] = entry;
        for (ptrdiff_t i = 0; i < n; i++) {
            l->forward[w * stride + i] = p->is_exact[i] ? 0 : weight * reached[i];
            l->carried[w * n + i] = weight * end[i];
        }
    }
    if (has_rests)
        panel_carry(&of_rests, rates, LONGEST_REST, l->starts, tolerances, l->inner, l->carried,
                    gradient);

    for (int level = 0; level < l->levels; level++) {
        const int32_t *taken = l->taken + 2 * level * BLOCK_PAIRS;
        if (!taken[0]) continue;
        multiply_rows(l, taken[0], taken + 1, l->matrices + level * l->size, l->forward,
                      l->gathered);
        add_product(n, stride / W, taken[0], (strided){l->gathered, 1, stride},
                    (strided){l->ends + level * block, stride, W}, l->by_matrix + level * l->size,
                    stride, W);
    }
    for (ptrdiff_t w = 0; w < count; w++)
        for (ptrdiff_t i = 0; p->is_exact[targets[w]] && i < n; i++)
            for (int64_t e = p->indptr[i]; e < p->indptr[i + 1]; e++)
                if (p->indices[e] == targets[w]) gradient[e] += l->forward[w * stride + i];
}

/* Takes from each row of weights its mean under that row of p. Rows of P(t) sum to 1, so no
 * derivative changes; but that part would double at each level, and drown a fast rate's. */
static void center_weights(ptrdiff_t n, const double *p, double *weights) {
    for (ptrdiff_t i = 0; i < n; i++, p += pad_to_lanes(n), weights += pad_to_lanes(n)) {
        double mean = 0;
        for (ptrdiff_t j = 0; j < n; j++) mean += p[j] * weights[j];
        for (ptrdiff_t j = 0; j < n; j++) weights[j] -= mean;
    }
}

/* Carries the derivatives by each level's matrix down to the rates. */
static void descend_ladder(const ladder *l, double *gradient) {
    const cm_ctmc_panel *p = l->panel;
    const ptrdiff_t n = l->n, size = l->size;
    multiplier products = {.n = n, .packed = l->inner};
    for (int level = l->levels - 2; level >= 0; level--) {
        double *own = l->by_matrix + level * size;
        multiply(&products, own + size, l->transposes + level * size, 1, own);
        multiply(&products, l->transposes + level * size, own + size, 1, own);
        if (level % 4 == 2) center_weights(n, l->matrices + level * size, own);
    }
    unpad(n, l->by_matrix, l->unpadded);
    transition_gradient(n, l->generator, 1, &l->shortest, l->unpadded, l->inner, l->by_matrix);
    for (ptrdiff_t i = 0; i < n; i++)
        for (int64_t e = p->indptr[i]; e < p->indptr[i + 1]; e++)
            gradient[e] += l->by_matrix[i * n + p->indices[e]];
}

static int stiff_entries(const cm_ctmc_panel *p, const double *rates, int64_t levels,
                         double *workspace, double *entries, double *gradient) {
    if (p->n < 1 || levels < 1) return CM_BAD_ARGUMENT;
    ladder l = lay_out_ladder(p, levels, workspace);
    int status = CM_OK;
    unsigned float_mode = flush_subnormals();
    for (int64_t origin = 0, next; origin < p->n_origins; origin = next) {
        for (next = origin; next < p->n_origins && p->patterns[next] == p->patterns[origin];)
            next++;
        const int64_t offset = p->patterns[origin] * p->indptr[p->n], end = p->bounds[next];
        int64_t first = p->bounds[origin], sources[BLOCK_PAIRS];
        status = build_ladder(rates + offset, max_of(p->waits + first, end - first), levels, &l);
        if (status != CM_OK) break;
        for (ptrdiff_t count; (count = smaller(end - first, BLOCK_PAIRS)); first += count) {
            for (ptrdiff_t w = 0; w < count; w++) {
                while (p->bounds[origin + 1] <= first + w) origin++;
                sources[w] = p->sources[origin];
            }
            evaluate_block(&l, first, count, sources, rates + offset, entries, gradient + offset);
        }
        descend_ladder(&l, gradient + offset);
    }
    restore_subnormals(float_mode);
    return status;
}

#endif
