/* Communicating classes against Warshall's transitive closure. */
#include "graph/graph.h"
#include "harness.h"

static void *blank(size_t bytes) { return memset(allocate(bytes), 0, bytes); }

static void check(int n, double density, int has_ring) {
    uint8_t *reaches = blank((size_t)(n * n)), *closed = allocate((size_t)n);
    int32_t *indptr = blank((size_t)(n + 1) * sizeof *indptr);
    int count = 0, edges = 0;
    for (int i = 0; i < n * n; i++)
        edges += reaches[i] = chance(density) || (has_ring && i % n == (i / n + 1) % n);
    int32_t *indices = allocate((size_t)edges * sizeof *indices);
    for (int i = 0, e = 0; i < n; indptr[++i] = e) {
        for (int j = 0; j < n; j++)
            if (reaches[i * n + j]) indices[e++] = j;
        reaches[i * n + i] = 1;
    }
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n * n; i++)
            reaches[i] |= reaches[i / n * n + k] & reaches[k * n + i % n];

    int64_t *classes = integers(n);
    int32_t *work = allocate((size_t)(4 * n) * sizeof *work);
    const ptrdiff_t found = cm_find_classes(n, indptr, indices, work, classes, closed);
    for (int i = 0; i < n; i++) {
        int returns = 1;
        for (int j = 0; j < n; j++) {
            EXPECT((classes[i] == classes[j]) == (reaches[i * n + j] && reaches[j * n + i]));
            returns &= reaches[j * n + i] || !reaches[i * n + j];
        }
        if (EXPECT(classes[i] <= count)) EXPECT(closed[classes[i]] == returns);
        count += classes[i] == count;
    }
    EXPECT(found == count);
    EXPECT(cm_all_states(n, indices, edges) &&
           (!has_ring || !cm_all_states(n - 1, indices, edges)));
    int32_t *queue = allocate((size_t)(n + 1) * sizeof *queue);
    const int is_sure = cm_surely_connected(n, indptr, indices, queue, blank((size_t)n));
    EXPECT(is_sure ? count == 1 : !has_ring);
    release_to(0);
}

int main(void) {
    for (int trial = 0; trial < 600; trial++) {
        const int n = 1 + below(24);
        SET_CONTEXT("trial %d, %d states", trial, n);
        check(n, between(0, 4) / n, trial % 5 == 0);
    }
    return failures > 0;
}
