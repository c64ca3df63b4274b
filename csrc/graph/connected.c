/* Most chains are irreducible, which is far quicker to confirm than to find by depth-first search:
 * here no load waits for the one before it. */
#include "graph.h"

#define SWEEPS 8

static int first_reaches_all(ptrdiff_t n, const int32_t *indptr, const int32_t *indices,
                             int32_t *queue, uint8_t *reached) {
    ptrdiff_t tail = 1;
    queue[0] = 0;
    reached[0] = 1;
    for (ptrdiff_t head = 0; head < tail && tail < n; head++)
        for (int32_t e = indptr[queue[head]], end = indptr[queue[head] + 1]; e < end; e++) {
            const int32_t state = queue[tail] = indices[e];
            tail += !reached[state];
            reached[state] = 1;
        }
    return tail == n;
}

/* Sweeps down and up the states in turn, which needs no transposed graph. */
static int all_reach_first(ptrdiff_t n, const int32_t *indptr, const int32_t *indices,
                           uint8_t *waiting) {
    ptrdiff_t left = n - 1;
    waiting[0] = 0;
    for (int sweep = 0; sweep < SWEEPS && left; sweep++) {
        const ptrdiff_t before = left;
        for (ptrdiff_t i = 0; i < n; i++) {
            const ptrdiff_t state = sweep % 2 ? i : n - 1 - i;
            if (!waiting[state]) continue;
            uint8_t still = 1;
            for (int32_t e = indptr[state]; e < indptr[state + 1]; e++)
                still &= waiting[indices[e]];
            waiting[state] = still;
            left -= !still;
        }
        if (left == before) break;
    }
    return !left;
}

int cm_surely_connected(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, int32_t *queue,
                        uint8_t *marks) {
    return first_reaches_all(n, indptr, indices, queue, marks) &&
           all_reach_first(n, indptr, indices, marks);
}
