/* Exact simulation of a continuous-time Markov chain. */
#ifndef CM_JUMPS_H
#define CM_JUMPS_H

#include <stdint.h>

/* A row of a sample, or where a simulation stands between calls: `path` then counts finished paths,
 * and `state` is -1 between paths. */
typedef struct {
    int64_t path, state;
    double time;
} cm_ctmc_position;

/* Writes the running sum of each compressed row of `rates`. */
void cm_ctmc_accumulate_rates(int64_t n, const int64_t *indptr, const double *rates,
                              double *cumulative);

/* Writes up to `capacity` rows, using one standard exponential and one uniform
 * number for each, and returns how many. A path has a row at time 0, one for each jump and, unless
 * it is absorbed, one at `duration`. The compressed rows hold positive off-diagonal rates only.
 * Path p begins in starts[p * start_stride]. */
int64_t cm_ctmc_simulate(const int64_t *indptr, const int64_t *indices, const double *cumulative,
                         int64_t n_paths, const int64_t *starts, int64_t start_stride,
                         double duration, int64_t capacity, const double *exponentials,
                         const double *uniforms, cm_ctmc_position *position,
                         cm_ctmc_position *rows);

#endif
