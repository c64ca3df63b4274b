/* State elimination after Grassmann, Taksar and Heyman.
 *
 * Removing a state reroutes the weight that entered it along its outgoing edges. Its pivot is the
 * sum of those edges, never one minus the diagonal, so nothing is subtracted and every result
 * keeps its relative accuracy. */
#ifndef CM_ELIMINATION_H
#define CM_ELIMINATION_H

#include <stddef.h>
#include <stdint.h>

/* value * 2^exponent. Stationary weights can fall below 1e-308 and rise again further on. */
typedef struct {
    double value, exponent;
} cm_wide;

/* A state's weight: the sum of weights[i * step] * mass[sources[i]], over its pivot. With sources
 * NULL, the i-th source is i. */
cm_wide cm_balance(const double *weights, ptrdiff_t step, const int32_t *sources, ptrdiff_t count,
                   const cm_wide *mass, double pivot);

/* Fills mass[0..count) from mass[count..n), given the n rows of an eliminated front, of which
 * only `below` entries under each pivot are read. */
void cm_spread_mass(const double *front, ptrdiff_t width, ptrdiff_t count, ptrdiff_t n,
                    ptrdiff_t below, cm_wide *mass);

/* Each mass over its positive total, scaled to sum to one. Overwrites the mass. */
void cm_shares(cm_wide *mass, const double *totals, ptrdiff_t n, double *shares);

/* The states removed by cm_peel, in order. Step s removed states[s]. Its incoming weights are
 * entries bounds[2s]..bounds[2s+1], and its jump probabilities run from there to bounds[2s+2]. */
typedef struct {
    ptrdiff_t steps, capacity;
    int32_t *states, *neighbours;
    int64_t *bounds;
    double *pivots, *weights;
} cm_peeling;

/* Eliminates every state that can go without adding to the number of edges: all but one of a
 * ring, a tree or a birth-death chain. The edges are distinct and have no loops; those that
 * remain replace them, and *edges becomes their number. */
int cm_peel(int32_t n, int32_t *edges, int32_t *sources, int32_t *targets, double *weights,
            cm_peeling *record);

/* Fills in the mass of the peeled states from that of the others. */
void cm_peeled_mass(const cm_peeling *record, cm_wide *mass);

/* Moves the right-hand sides of peeled states onto the others; then, once those are solved,
 * completes the solution. `values` has `sides` columns. */
void cm_peeled_forward(const cm_peeling *record, ptrdiff_t sides, double *values);
void cm_peeled_backward(const cm_peeling *record, ptrdiff_t sides, double *values);

/* Reorders the `count` states in `order` by nested dissection of a symmetric CSR graph on n
 * states, and sets begins[i] where a group to be eliminated together starts at order[i]. It
 * stops early at a separator of more than `limit` states. */
int cm_dissect(int32_t n, const int32_t *indptr, const int32_t *indices, int32_t leaf,
               int32_t limit, int32_t count, int32_t *order, uint8_t *begins);

#endif
