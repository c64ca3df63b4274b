/* Every instruction set's panel against textbook GTH, at sizes around the vector widths. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "dispatch.h"
#include "gth.h"

static int agrees(int n, int sides, int size) {
    const int width = n + sides;
    double *fast = malloc((size_t)(n * width) * sizeof *fast);
    double *plain = malloc((size_t)(n * width) * sizeof *plain);
    for (int i = 0; i < n * width; i++) fast[i] = plain[i] = 1.0 + i * 7919 % 101;
    int same = cm_active_kernels()->gth->eliminate_panel(n, width, 0, size, fast) == -1;
    for (int p = 0; p < size; p++) {
        double *row = plain + p * width;
        row[p] = 0.0;
        for (int j = p + 1; j < n; j++) row[p] += row[j];
        for (int j = p + 1; j < width; j++) {
            row[j] /= row[p];
            for (int i = p + 1; i < n; i++) plain[i * width + j] += plain[i * width + p] * row[j];
        }
    }
    for (int i = 0; i < n * width; i++)
        if (i / width < size || i % width < size)
            same &= fabs(fast[i] - plain[i]) <= 1e-13 * plain[i];
    free(fast);
    free(plain);
    return same;
}

int main(void) {
    for (int index = 0; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        for (int size = 1; size <= 96; size += 5) {
            for (int rest = 1; rest < 70; rest += 7) {
                if (!agrees(size + rest, rest % 3, size)) {
                    printf("%s: panel of %d in %d\n", cm_supported_isa(index), size, size + rest);
                    return 1;
                }
            }
        }
    }
    return 0;
}
