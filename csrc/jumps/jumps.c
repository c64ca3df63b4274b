#include "jumps.h"
#include "search.h"

void cm_ctmc_accumulate_rates(int64_t n, const int64_t *indptr, const double *rates,
                              double *cumulative) {
    for (int64_t i = 0; i < n; i++) {
        double sum = 0;
        for (int64_t e = indptr[i]; e < indptr[i + 1]; e++) cumulative[e] = sum += rates[e];
    }
}

int64_t cm_ctmc_simulate(const int64_t *indptr, const int64_t *indices, const double *cumulative,
                         int64_t n_paths, const int64_t *starts, int64_t start_stride,
                         double duration, int64_t capacity, const double *exponentials,
                         const double *uniforms, cm_ctmc_position *position,
                         cm_ctmc_position *rows) {
    cm_ctmc_position at = *position;
    int64_t row = 0;
    for (; row < capacity && at.path < n_paths; row++) {
        if (at.state < 0) {
            at.state = starts[at.path * start_stride];
            at.time = 0;
        } else {
            int64_t first = indptr[at.state], count = indptr[at.state + 1] - first;
            double exit_rate = cumulative[first + count - 1];
            at.time += exponentials[row] / exit_rate;
            if (at.time < duration)
                at.state = indices[first + first_above(cumulative + first, count,
                                                       uniforms[row] * exit_rate)];
            else
                at.time = duration;
        }
        rows[row] = at;
        if (at.time == duration || indptr[at.state] == indptr[at.state + 1])
            at.path++, at.state = -1;
    }
    *position = at;
    return row;
}
