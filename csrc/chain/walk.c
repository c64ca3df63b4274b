/* Simulation by the alias method: constant time a step, however many successors there are. */
#include <stdlib.h>

#include "chain.h"
#include "status.h"

#define ONE 9007199254740992.0 /* 2^53 */

/* Vose's construction. Slots short of a full share wait at the bottom of `waiting`, and those
 * with some to spare at the top. */
static void build_row(const int32_t *indices, const double *probabilities, int32_t count,
                      double *shares, int32_t *waiting, cm_slot *slots) {
    double total = 0.0;
    int32_t largest = 0, poor = 0, rich = count;
    for (int32_t j = 0; j < count; j++) {
        total += probabilities[j];
        largest = probabilities[j] > probabilities[largest] ? j : largest;
    }
    const double scale = count / total;
    for (int32_t j = 0; j < count; j++) {
        shares[j] = probabilities[j] * scale;
        const int is_poor = shares[j] < 1.0;
        waiting[is_poor ? poor : rich - 1] = j;
        poor += is_poor;
        rich -= !is_poor;
        const int32_t state = indices ? indices[j] : j;
        slots[j] = (cm_slot){(int64_t)ONE, {state, state}};
    }
    while (poor) {
        const int32_t j = waiting[--poor];
        /* Rounding can use up the donors a little early. */
        const int32_t donor = rich < count ? waiting[rich] : largest;
        slots[j].threshold = (int64_t)(shares[j] * ONE);
        slots[j].choice[0] = slots[donor].choice[1];
        if (rich < count && (shares[donor] = (shares[donor] + shares[j]) - 1.0) < 1.0) {
            waiting[poor++] = donor;
            rich++;
        }
    }
}

int cm_build_slots(ptrdiff_t n, const int64_t *indptr, const int32_t *indices,
                   const double *probabilities, cm_slot *slots) {
    for (ptrdiff_t i = 0; i < n; i++)
        if (indptr[i + 1] <= indptr[i] || indptr[i + 1] - indptr[i] > n) return CM_BAD_ARGUMENT;
    double *shares = calloc((size_t)n + 1, sizeof *shares);
    int32_t *waiting = calloc((size_t)n + 1, sizeof *waiting);
    const int status = shares && waiting ? CM_OK : CM_NO_MEMORY;
    for (ptrdiff_t i = 0; status == CM_OK && i < n; i++)
        build_row(indices ? indices + indptr[i] : NULL, probabilities + indptr[i],
                  (int32_t)(indptr[i + 1] - indptr[i]), shares, waiting, slots + indptr[i]);
    free(shares);
    free(waiting);
    return status;
}

/* The whole part of uniform * count picks the slot, and the fraction picks within it. */
static inline int64_t draw(const cm_slot *row, int64_t count, double uniform) {
    const double scaled = uniform * (double)count;
    const int64_t column = (int64_t)scaled, fraction = (int64_t)((scaled - (double)column) * ONE);
    const cm_slot *slot = row + column;
    /* A mask, because a branch would be mispredicted and an indexed load would wait. */
    const int64_t kept = -(int64_t)(fraction < slot->threshold);
    return slot->choice[0] ^ ((slot->choice[0] ^ slot->choice[1]) & kept);
}

void cm_walk(const int64_t *indptr, const cm_slot *slots, ptrdiff_t degree, const double *uniforms,
             ptrdiff_t steps, int64_t *path) {
    int64_t state = path[0];
    if (degree) {
        /* Here the arithmetic on each number need not wait for the previous step. */
        for (ptrdiff_t t = 0; t < steps; t++)
            path[t + 1] = state = draw(slots + state * degree, degree, uniforms[t]);
    } else {
        for (ptrdiff_t t = 0; t < steps; t++)
            path[t + 1] = state =
                draw(slots + indptr[state], indptr[state + 1] - indptr[state], uniforms[t]);
    }
}
