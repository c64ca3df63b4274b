/* Most chains are irreducible, which is far quicker to confirm than to find by depth-first search:
 * here no load waits for the one before it. */
#include <string.h>

#include "graph.h"

#define SWEEPS 8
#define GROUP 16

int cm_all_states(ptrdiff_t n, const int32_t *indices, ptrdiff_t count) {
    const uint32_t last = (uint32_t)n - 1;
    uint32_t signs = 0;
    ptrdiff_t e = 0;
    for (; e + GROUP <= count; e += GROUP) /* a fixed length is vectorised at any -O */
        for (int k = 0; k < GROUP; k++)
            signs |= (uint32_t)indices[e + k] | (last - (uint32_t)indices[e + k]);
    for (; e < count; e++) signs |= (uint32_t)indices[e] | (last - (uint32_t)indices[e]);
    return !(signs >> 31);
}

/* A queue or a grid shows it in one pass: every state but the first has an edge to an earlier one,
 * and an edge from one. Each row's ends are taken for its extremes, which can only miss some. */
static int is_ladder(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, uint8_t *entered) {
    for (int32_t state = 0; state < n; state++) {
        const int32_t start = indptr[state];
        int32_t e = indptr[state + 1] - 1;
        if (e < start || (state && (!entered[state] || indices[start] >= state))) return 0;
        for (; e >= start && indices[e] > state; e--) entered[indices[e]] = 1;
    }
    return 1;
}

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
    if (is_ladder(n, indptr, indices, marks)) return 1;
    memset(marks, 0, (size_t)n);
    return first_reaches_all(n, indptr, indices, queue, marks) &&
           all_reach_first(n, indptr, indices, marks);
}
