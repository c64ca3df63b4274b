/* Exact simulation of a continuous-time Markov chain. */
#ifndef CM_CTMC_PATHS_H
#define CM_CTMC_PATHS_H

#include <stdint.h>

/* Where a simulation stands between calls. `path` counts finished paths; `state` is -1 between
 * paths. */
typedef struct {
    int64_t path, state;
    double time;
} cm_ctmc_position;

/* Writes the running sum of each compressed row of `rates`. */
void cm_ctmc_accumulate_rates(int64_t n, const int64_t *indptr, const double *rates,
                              double *cumulative);

/* Writes up to `capacity` rows (path, time, state), using one standard exponential and one uniform
 * number for each, and returns how many. A path has a row at time 0, one for each jump and, unless
 * it is absorbed, one at `duration`. The compressed rows hold positive off-diagonal rates only. */
int64_t cm_ctmc_simulate(const int64_t *indptr, const int64_t *indices, const double *cumulative,
                         int64_t n_paths, const int64_t *starts, double duration, int64_t capacity,
                         const double *exponentials, const double *uniforms,
                         cm_ctmc_position *position, int64_t *paths, double *times,
                         int64_t *states);

#endif
