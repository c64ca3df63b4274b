/* Which states lead to which, in a CSR graph on n states. */
#ifndef CM_GRAPH_H
#define CM_GRAPH_H

#include <stddef.h>
#include <stdint.h>

/* Whether every index is from 0 to n - 1. */
int cm_all_states(ptrdiff_t n, const int32_t *indices, ptrdiff_t count);

/* Whether the graph is shown to be strongly connected within a few passes over its edges.
 * `queue` has room for n + 1 states, and `marks` is n zeros. */
int cm_surely_connected(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, int32_t *queue,
                        uint8_t *marks);

/* Numbers the strongly connected classes in the order of their first states, marks those that no
 * edge leaves, and returns how many there are. `work` has room for 4 n states. */
ptrdiff_t cm_find_classes(ptrdiff_t n, const int32_t *indptr, const int32_t *indices, int32_t *work,
                          int64_t *classes, uint8_t *closed);

#endif
