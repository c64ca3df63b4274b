/* Counting and simulating discrete-time chains. */
#ifndef CM_CHAIN_H
#define CM_CHAIN_H

#include <stddef.h>
#include <stdint.h>

/* Adds each pair of neighbours to a width x width table whose first row and column stand for
 * `low`. Returns 0, with the table spoilt, if a value falls outside it. If `units` is not NULL,
 * counts go there and only their carries to the table, so four times as many stay in the cache. */
int cm_count_pairs(const int64_t *values, ptrdiff_t count, int64_t low, ptrdiff_t width,
                   uint32_t *table, uint8_t *units);

/* For each sequence, the logarithm of the product over its steps of matrix[rows[t - 1],
 * columns[t]], whose entries are probabilities. A step with a negative index is left out. */
int cm_score_pairs(const double *matrix, ptrdiff_t n_rows, ptrdiff_t n_columns, const int64_t *rows,
                   const int64_t *columns, const int64_t *lengths, ptrdiff_t n_sequences,
                   double *scores);

/* One slot of Walker's alias table: choice[1] if a 53-bit fraction is below the threshold. */
typedef struct {
    int64_t threshold;
    int32_t choice[2];
} cm_slot;

/* One slot for each entry of a CSR matrix whose rows have positive sums. With indices NULL the
 * rows are dense. Unless `degree` is 0, each row is padded to so many slots. Entries of probability
 * zero are never drawn. */
int cm_build_slots(ptrdiff_t n, const int64_t *indptr, const int32_t *indices,
                   const double *probabilities, ptrdiff_t degree, cm_slot *slots);

/* Continues each path of steps + 1 states from its first, using one number in [0, 1) a step.
 * `degree` is the length of every row, or 0 if they differ. */
void cm_walk(const int64_t *indptr, const cm_slot *slots, ptrdiff_t degree, const double *uniforms,
             ptrdiff_t n_paths, ptrdiff_t steps, int64_t *paths);

/* As cm_walk for one path through a dense matrix, making the slots of each row as it is entered.
 * Each takes one from the budget. Stops once that looks too small, and returns the steps taken. */
ptrdiff_t cm_walk_unprepared(ptrdiff_t n, const double *matrix, const double *uniforms,
                             ptrdiff_t steps, ptrdiff_t *budget, int64_t *path);

/* Draws `replicates` tables with the given margins and adds the sum of x log x over the cells of
 * each to `sums`. The margins are positive and have the same total. */
int cm_shuffle_table(const int64_t *rows, ptrdiff_t n_rows, const int64_t *columns,
                     ptrdiff_t n_columns, ptrdiff_t replicates, uint64_t *seed, double *sums);

#endif
