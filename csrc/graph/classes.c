/* Tarjan's depth-first search, with its own stack in place of recursion. */
#include "graph.h"

#define FINISHED INT32_MAX

/* Sets each state's class to the state by which the search entered that class. */
static void find_roots(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, int32_t *work,
                       int64_t *roots) {
    /* Unfinished states wait in a stack. `lowest` is the least height in it, counted from 1, that a
     * state is known to reach. */
    int32_t *lowest = work, *waiting = work + n, *path = work + 2 * n, *next_edge = work + 3 * n;
    for (ptrdiff_t state = 0; state < n; state++) lowest[state] = 0;
    for (int32_t start = 0; start < n; start++) {
        if (lowest[start]) continue;
        int32_t depth = 0, height = 0;
        path[0] = waiting[height++] = start;
        lowest[start] = height;
        next_edge[0] = indptr[start];
        while (depth >= 0) {
            const int32_t state = path[depth], end = indptr[state + 1];
            int32_t e = next_edge[depth], least = lowest[state];
            for (; e < end && lowest[indices[e]]; e++)
                least = lowest[indices[e]] < least ? lowest[indices[e]] : least;
            lowest[state] = least;
            if (e < end) { /* the edge is looked at again on the way back */
                next_edge[depth++] = e;
                path[depth] = waiting[height++] = indices[e];
                lowest[indices[e]] = height;
                next_edge[depth] = indptr[indices[e]];
                continue;
            }
            depth--;
            if (waiting[least - 1] != state) continue;
            while (height >= least) {
                roots[waiting[--height]] = state;
                lowest[waiting[height]] = FINISHED;
            }
        }
    }
}

ptrdiff_t cm_find_classes(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, int32_t *work,
                          int64_t *classes, uint8_t *closed) {
    find_roots(n, indptr, indices, work, classes);
    int32_t *numbers = work, count = 0;
    for (ptrdiff_t state = 0; state < n; state++) {
        if (numbers[classes[state]] == FINISHED) {
            closed[count] = 1;
            numbers[classes[state]] = count++;
        }
        classes[state] = numbers[classes[state]];
    }
    for (ptrdiff_t state = 0; count > 1 && state < n; state++)
        for (int32_t e = indptr[state]; e < indptr[state + 1] && closed[classes[state]]; e++)
            closed[classes[state]] = classes[indices[e]] == classes[state];
    return count;
}
