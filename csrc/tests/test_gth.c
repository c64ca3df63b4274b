/* Every instruction set's elimination against textbook GTH, at sizes around the tiles'. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "dispatch.h"
#include "gth.h"

enum { BLOCK = 2 * CM_GTH_STEP, STRIDE = 32 };

static int near(double fast, double plain) { return fabs(fast - plain) <= 1e-13 * plain; }

static void eliminate_plainly(const cm_factor *f, double *front, double *values) {
    for (ptrdiff_t p = 0; p < f->count; p++) {
        double *row = front + p * f->width;
        row[p] = 0.0;
        for (ptrdiff_t j = p + 1; j < f->n; j++) row[p] += row[j];
        for (ptrdiff_t j = p + 1; j < f->width; j++) {
            row[j] /= row[p];
            for (ptrdiff_t i = p + 1; i < f->n; i++)
                front[i * f->width + j] += front[i * f->width + p] * row[j];
        }
    }
    for (ptrdiff_t p = f->count - 1; p >= 0; p--)
        for (ptrdiff_t c = 0; c < f->sides; c++) {
            values[p * STRIDE + c] = front[p * f->width + f->n + c];
            for (ptrdiff_t j = p + 1; j < f->n; j++)
                values[p * STRIDE + c] += front[p * f->width + j] * values[j * STRIDE + c];
        }
}

static int agrees(int n, int sides, int count, int band) {
    const cm_gth_kernels *kernels = cm_active_kernels()->gth;
    const int width = (n + sides + CM_GTH_STEP - 1) / CM_GTH_STEP * CM_GTH_STEP;
    cm_factor f = {n, sides, count, width, NULL, malloc((size_t)width * sizeof(int32_t))};
    f.jumps = malloc((size_t)kernels->factor_size(&f) * sizeof(double));
    for (ptrdiff_t i = 0; i < kernels->factor_size(&f); i++) f.jumps[i] = NAN;
    for (int j = 0; j < width; j++) f.tops[j] = count;
    double *fast = calloc((size_t)(2 * n * (width + STRIDE)), sizeof *fast);
    double *plain = fast + n * width, *found = plain + n * width, *values = found + n * STRIDE;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n + sides; j++) {
            if (j >= n || abs(i - j) <= band)
                fast[i * width + j] = plain[i * width + j] = 1.0 + (i * width + j) * 7919 % 101;
            if (j >= n && i >= count) found[i * STRIDE + j - n] = values[i * STRIDE + j - n] = j;
        }
    int same = 1;
    for (int first = 0; first < n; first += BLOCK) {
        const int rows = n - first < BLOCK ? n - first : BLOCK;
        kernels->reroute(&f, 0, first < count ? first : count, rows, fast + first * width);
        same &= kernels->eliminate(&f, first, rows, fast + first * width) == -1;
    }
    kernels->collect(&f, STRIDE, found);
    eliminate_plainly(&f, plain, values);
    for (int i = 0; i < n * width; i++)
        if (i / width >= count || i % width <= i / width) same &= near(fast[i], plain[i]);
    for (int i = 0; i < n * STRIDE; i++) same &= near(found[i], values[i]);
    free(fast);
    free(f.jumps);
    free(f.tops);
    return same;
}

/* A band whose last state is the only exit, so the mean times satisfy the first-step equations. */
static int band_agrees(int size, int below, int above) {
    const cm_gth_kernels *kernels = cm_active_kernels()->gth;
    const size_t n = (size_t)size + 1, most = n * (size_t)(below + above + 2);
    int32_t *indptr = calloc(3 * n + 1 + most, sizeof *indptr), *places = indptr + n + 1;
    int32_t *members = places + n, *indices = members + n, e = 0;
    double *weights = malloc(most * sizeof *weights),
           *values = malloc(2 * (n - 1) * sizeof *values);
    for (int i = 0; i < size; indptr[++i] = e) {
        places[i] = members[i] = i;
        for (int j = 0; j <= size; j++)
            if (j == size || (i - j <= below && j - i <= above)) {
                weights[e] = 1.0 + (i * size + j) * 7919 % 101;
                indices[e++] = j;
            }
    }
    places[size] = -1;
    double *jumps = malloc((size_t)(size * (above + 3) + 24) * sizeof *jumps);
    double *work = malloc((size_t)(CM_BAND_ROWS * (below + above + 3 + 32)) * sizeof *work);
    const cm_band b = {indptr, indices, weights, places, members,  size,
                       below,  above,   3,       -1,     jumps + 8};
    int same = kernels->eliminate_band(&b, size, work, NULL, NULL);
    kernels->collect_band(&b, values);
    for (int i = 0; i < size; i++) {
        double total = 0.0, onward = 1.0;
        for (e = indptr[i]; e < indptr[i + 1]; e++) {
            total += weights[e];
            onward += indices[e] < size ? weights[e] * values[indices[e]] : 0.0;
        }
        same &= near(total * values[i], onward) && near(values[size + i], 1.0);
    }
    free(indptr);
    free(weights);
    free(values);
    free(jumps);
    free(work);
    return same;
}

int main(void) {
    for (int index = 0; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        int same = agrees(270, 1, 269, 270) && agrees(270, 1, 260, 30);
        for (int count = 1; same && count <= 96; count += 5)
            for (int rest = 1; same && rest < 70; rest += 13)
                same = agrees(count + rest, (count + rest) % 4 * 9, count, rest % 3 ? 200 : 5);
        for (int below = 0; below < 20; below++)
            for (int above = 0; same && above < 20; above++)
                same = band_agrees(1 + (below * 20 + above) % 47, below, above);
        if (!same) {
            printf("%s differs from plain elimination\n", cm_supported_isa(index));
            return 1;
        }
    }
    return 0;
}
