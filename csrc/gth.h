/* The vectorised part of dense state elimination; see elimination/elimination.h.
 *
 * A front has a row for each state: its weights to the n states, then `sides` rewards, then zeros
 * up to a multiple of CM_GTH_STEP. Rows pass through in order, a block at a time. Each first sends
 * onward the weight it has in earlier states, and is then itself eliminated into the factor. So a
 * caller who wants only the factor never holds the whole front. */
#ifndef CM_GTH_H
#define CM_GTH_H

#include <stddef.h>
#include <stdint.h>

/* A multiple of every instruction set's tile, in both directions. */
#define CM_GTH_STEP 24

/* Where the first `count` of n states jump once they are eliminated. */
typedef struct {
    ptrdiff_t n, sides, count;
    ptrdiff_t width; /* of a row of the front, with its padding */
    double *jumps;   /* factor_size() entries, best aligned to 64 bytes */
    int32_t *tops;   /* `width` entries, at first all equal to `count` */
} cm_factor;

/* Consecutive states that belong to one numbered exit, or to none. */
#define CM_NO_EXIT (-1)
typedef struct {
    int32_t end, exit;
} cm_stretch;

/* Rows of a band that are rerouted together. */
#define CM_BAND_ROWS 4

/* The `size` states of a CSR matrix that are in no exit, whose edges among themselves reach at most
 * `below` places back and `above` ahead. */
typedef struct {
    const int32_t *indptr, *indices;
    const double *weights;
    const int32_t *places;  /* of each state among these, or -1 minus the number of its exit */
    const int32_t *members; /* the state at each place */
    ptrdiff_t size, below, above;
    ptrdiff_t ends; /* 2 more than there are exits */
    ptrdiff_t ring; /* -1 keeps all jumps; 2^k - 1 keeps the latest 2^k */
    /* For each state, `above` probabilities, that of all exits, the time and that of each exit. Up
     * to 8 entries before and 16 after are read, but not used. */
    double *jumps;
} cm_band;

typedef struct cm_gth_kernels {
    ptrdiff_t (*factor_size)(const cm_factor *factor);

    /* Sends onward the weight that these rows have in states from..to-1, having done so for the
     * states before. `to` is a multiple of CM_GTH_STEP, or the number eliminated so far. Those
     * columns are left with the weight that passed through each state. */
    void (*reroute)(const cm_factor *factor, ptrdiff_t from, ptrdiff_t to, ptrdiff_t n_rows,
                    double *rows);

    /* Takes in the rows from `first`, a multiple of CM_GTH_STEP, already rerouted up to there. An
     * eliminated row gets its pivot on the diagonal, and any other is rerouted up to `count`.
     * Returns the first state whose pivot underflows, or -1. */
    ptrdiff_t (*eliminate)(const cm_factor *factor, ptrdiff_t first, ptrdiff_t n_rows,
                           double *rows);

    /* Fills the first `count` of the n rows of `values`, which are zeros, with the rewards gathered
     * on the way to the others plus the values there. `stride` is a multiple of 8. */
    void (*collect)(const cm_factor *factor, ptrdiff_t stride, double *values);

    /* Makes a row of a front from the n weights out of `state`: those to the other states in no
     * exit, then to all exits as one, then as rewards 1 and the weight to each exit. The row is
     * divided by its total weight, which is returned, unless that is zero. */
    double (*passage_row)(const double *weights, ptrdiff_t n, ptrdiff_t state,
                          const cm_stretch *stretches, ptrdiff_t n_inside, ptrdiff_t width,
                          double *row);

    /* Eliminates the first `count` states, at least all but one, or returns 0 if a pivot
     * underflows. `work` has CM_BAND_ROWS * (below + above + ends + 32) entries. Unless NULL,
     * `incoming` gets the below + 1 entries of each row that end at its pivot, and `totals` each
     * row's weight. */
    int (*eliminate_band)(const cm_band *band, ptrdiff_t count, double *work, double *incoming,
                          double *totals);

    /* From all the jumps: a row of the mean times, then a row of chances for each exit. */
    void (*collect_band)(const cm_band *band, double *values);
} cm_gth_kernels;

#endif
