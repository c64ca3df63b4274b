/* Nested dissection with breadth-first levels as separators (George and Liu). */
#include <stdlib.h>
#include <string.h>

#include "elimination.h"
#include "status.h"

/* Any other mark is the level at which a search reached the state. */
enum { UNSEEN = -1, OUTSIDE = -2 };

typedef struct {
    const int32_t *indptr, *indices;
    int32_t *marks, *queue;
} search;

typedef struct {
    int32_t start, size;
} part;

static void mark(const search *s, const int32_t *states, int32_t count, int32_t value) {
    for (int32_t i = 0; i < count; i++) s->marks[states[i]] = value;
}

/* Appends the unseen states connected to `root` to the queue, and returns its new length. */
static int32_t visit(const search *s, int32_t root, int32_t length) {
    s->marks[root] = 0;
    s->queue[length] = root;
    for (int32_t next = length++; next < length; next++) {
        int32_t state = s->queue[next];
        for (int32_t e = s->indptr[state]; e < s->indptr[state + 1]; e++) {
            if (s->marks[s->indices[e]] == UNSEEN) {
                s->marks[s->indices[e]] = s->marks[state] + 1;
                s->queue[length++] = s->indices[e];
            }
        }
    }
    return length;
}

/* Rearranges a connected part as near side, far side, separator, and returns the two sides. */
static void bisect(const search *s, part whole, int32_t *states, part sides[2]) {
    mark(s, states, whole.size, UNSEEN);
    visit(s, s->queue[whole.size - 1], 0);
    int32_t from = whole.size / 2, to = from, level = s->marks[s->queue[from]];
    while (from > 0 && s->marks[s->queue[from - 1]] == level) from--;
    while (to < whole.size && s->marks[s->queue[to]] == level) to++;
    const int32_t beyond = whole.size - to;
    memcpy(states, s->queue, (size_t)from * sizeof *states);
    memcpy(states + from, s->queue + to, (size_t)beyond * sizeof *states);
    memcpy(states + from + beyond, s->queue + from, (size_t)(to - from) * sizeof *states);
    sides[0] = (part){whole.start, from};
    sides[1] = (part){whole.start + from, beyond};
}

static void dissect(const search *s, int32_t leaf, int32_t limit, part *stack, int32_t *order,
                    uint8_t *begins) {
    for (int32_t pending = 1; pending;) {
        const part whole = stack[--pending];
        int32_t *states = order + whole.start;
        begins[whole.start] = 1;
        if (whole.size <= leaf) continue;
        mark(s, states, whole.size, UNSEEN);
        int32_t length = visit(s, states[0], 0);
        if (length == whole.size) {
            part sides[2];
            bisect(s, whole, states, sides);
            begins[sides[1].start + sides[1].size] = 1;
            if (whole.size - sides[0].size - sides[1].size > limit) return;
            for (int i = 0; i < 2; i++)
                if (sides[i].size) stack[pending++] = sides[i];
        } else {
            stack[pending++] = (part){whole.start, length};
            for (int32_t i = 1; i < whole.size; i++) {
                if (s->marks[states[i]] != UNSEEN) continue;
                int32_t size = visit(s, states[i], length) - length;
                if (stack[pending - 1].size + size <= leaf)
                    stack[pending - 1].size += size;
                else
                    stack[pending++] = (part){whole.start + length, size};
                length += size;
            }
            memcpy(states, s->queue, (size_t)whole.size * sizeof *states);
        }
        mark(s, states, whole.size, OUTSIDE);
    }
}

int cm_dissect(int32_t n, const int32_t *indptr, const int32_t *indices, int32_t leaf,
               int32_t limit, int32_t count, int32_t *order, uint8_t *begins) {
    if (leaf < 1 || count < 1 || count > n) return CM_BAD_ARGUMENT;
    search s = {indptr, indices, calloc((size_t)n, sizeof(int32_t)),
                calloc((size_t)n, sizeof(int32_t))};
    part *stack = calloc((size_t)n, sizeof(part));
    int status = s.marks && s.queue && stack ? CM_OK : CM_NO_MEMORY;
    if (status == CM_OK) {
        for (int32_t i = 0; i < n; i++) s.marks[i] = OUTSIDE;
        memset(begins, 0, (size_t)count);
        stack[0] = (part){0, count};
        dissect(&s, leaf, limit, stack, order, begins);
    }
    free(s.marks);
    free(s.queue);
    free(stack);
    return status;
}
