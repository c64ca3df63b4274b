/* Every instruction set's product of stochastic matrices against three plain loops. */
#include "dispatch.h"
#include "harness.h"
#include "powers.h"

/* Rows that sum to one, and reach from `down` states back to `up` states ahead. */
static double *banded(int n_rows, int n, int width, int down, int up) {
    double *matrix = zeros(n_rows * width);
    for (int i = 0; i < n_rows; i++) {
        double total = 0.0, *row = matrix + i * width;
        for (int j = i > down ? i - down : 0; j <= i + up && j < n; j++)
            total += row[j] = j != i && chance(0.2) ? 1e-100 * below(2) : uniform();
        for (int j = 0; j < n; j++) row[j] /= total;
    }
    return matrix;
}

static void check(int n_rows, int n, int down, int up) {
    const cm_powers_kernels *kernels = cm_active_kernels()->powers;
    const int width = (n + CM_POWERS_STEP - 1) / CM_POWERS_STEP * CM_POWERS_STEP;
    const int size = n_rows * width;
    const double *left = banded(n_rows, n, width, down, up), *right = banded(n, n, width, up, down);
    double *fast = doubles(size), *plain = zeros(size);
    for (int i = 0; i < n_rows; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
                plain[i * width + j] += left[i * width + k] * right[k * width + j];
    kernels->multiply(n_rows, n, left, right, fast);
    expect_close("product", fast, plain, size, 1e-13, 0);
    EXPECT(kernels->is_unchanged(size, plain, fast, 1e-13));
    plain[below(size)] = 1e-300;
    EXPECT(!kernels->is_unchanged(size, plain, fast, 1e-13));
    release_to(0);
}

static void check_agreement(int n) {
    const cm_powers_kernels *kernels = cm_active_kernels()->powers;
    const int width = (n + CM_POWERS_STEP - 1) / CM_POWERS_STEP * CM_POWERS_STEP;
    double *matrix = banded(n, n, width, n, n);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) matrix[i * width + j] = (matrix[i * width + j] + 1.0 / n) / 2;
    const double factors = kernels->factors_to_agree(n, matrix, 1e-9);
    EXPECT(factors >= 1 && factors < 50);
    double *power = matrix;
    for (int k = 1; k < factors && k < 50; k++) {
        double *next = doubles(n * width);
        kernels->multiply(n, n, matrix, power, next);
        power = next;
    }
    for (int i = 1; i < n; i++) expect_close("row", power + i * width, power, n, 1e-9, 0);
    EXPECT(n == 1 || kernels->factors_to_agree(n, banded(n, n, width, 0, n), 1e-9) == INFINITY);
    release_to(0);
}

int main(void) {
    const int sizes[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 41, 65, 100};
    for (int index = 0; cm_supported_isa(index); index++) {
        cm_use_isa(cm_supported_isa(index));
        for (int i = 0; i < COUNT(sizes); i++) {
            const int n = sizes[i];
            SET_CONTEXT("%s, %d states", cm_supported_isa(index), n);
            check(1, n, n, n);
            check(n, n, n, n);
            check(n, n, 0, n);
            check(n, n, 3, 1);
            check(n, n, 0, 0);
            if (n < 40) check_agreement(n);
        }
    }
    return failures > 0;
}
