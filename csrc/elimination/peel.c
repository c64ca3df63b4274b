/* Eliminates the states of a sparse graph that cost no fill. */
#include <float.h>
#include <stdlib.h>

#include "elimination.h"
#include "status.h"

/* Without a cap, a hub's edges could be copied along a path once per state. */
#define MAX_DEGREE 24
/* Finding an edge between two hubs is slow; give up after this many steps per edge. */
#define SEARCH_BUDGET 256
#define NONE (-1)

enum { OUT, IN };

/* An edge is in two lists: OUT of its source end[OUT], and IN of its target end[IN]. */
typedef struct {
    double weight;
    int32_t end[2], next[2], previous[2];
} edge;

typedef struct {
    int32_t head[2], degree[2];
    uint8_t waiting, removed;
} node;

typedef struct {
    edge *edges;
    node *nodes;
    int32_t *stack, pending, unused;
    int64_t budget;
} graph;

static void attach(graph *g, int32_t e) {
    edge *it = g->edges + e;
    for (int side = OUT; side <= IN; side++) {
        node *owner = g->nodes + it->end[side];
        it->previous[side] = NONE;
        it->next[side] = owner->head[side];
        if (owner->head[side] != NONE) g->edges[owner->head[side]].previous[side] = e;
        owner->head[side] = e;
        owner->degree[side]++;
    }
}

static void detach(graph *g, int32_t e) {
    const edge *it = g->edges + e;
    for (int side = OUT; side <= IN; side++) {
        node *owner = g->nodes + it->end[side];
        if (it->previous[side] == NONE)
            owner->head[side] = it->next[side];
        else
            g->edges[it->previous[side]].next[side] = it->next[side];
        if (it->next[side] != NONE) g->edges[it->next[side]].previous[side] = it->previous[side];
        owner->degree[side]--;
    }
}

/* Searches the shorter list. The edge moves to the front, where a busy one is soon found again. */
static void add_weight(graph *g, int32_t source, int32_t target, double weight) {
    const int32_t ends[2] = {source, target};
    int side = g->nodes[source].degree[OUT] <= g->nodes[target].degree[IN] ? OUT : IN;
    int32_t e = g->nodes[ends[side]].head[side];
    for (; e != NONE && g->edges[e].end[!side] != ends[!side]; g->budget--)
        e = g->edges[e].next[side];
    if (e == NONE) {
        e = g->unused;
        g->unused = g->edges[e].next[OUT];
        g->edges[e] = (edge){weight, {source, target}, {NONE, NONE}, {NONE, NONE}};
    } else {
        detach(g, e);
        g->edges[e].weight += weight;
    }
    attach(g, e);
}

static int is_cheap(const node *it) {
    int64_t in = it->degree[IN], out = it->degree[OUT];
    return in == 0 || (in * out <= in + out && in + out <= MAX_DEGREE);
}

static void schedule(graph *g, int32_t state) {
    node *it = g->nodes + state;
    if (!it->removed && !it->waiting && is_cheap(it)) {
        it->waiting = 1;
        g->stack[g->pending++] = state;
    }
}

/* Moves one list of a state into the record, and returns the record's new length. */
static int64_t take_edges(graph *g, int32_t state, int side, double divisor, int64_t length,
                          cm_peeling *record) {
    for (int32_t e; (e = g->nodes[state].head[side]) != NONE; length++) {
        record->neighbours[length] = g->edges[e].end[!side];
        record->weights[length] = g->edges[e].weight / divisor;
        detach(g, e);
        g->edges[e].end[OUT] = NONE;
        g->edges[e].next[OUT] = g->unused;
        g->unused = e;
    }
    return length;
}

static void try_to_remove(graph *g, int32_t state, cm_peeling *record) {
    node *it = g->nodes + state;
    int64_t *bounds = record->bounds + 2 * record->steps;
    if (!is_cheap(it) || bounds[0] + it->degree[IN] + it->degree[OUT] > record->capacity) return;
    double pivot = 0.0;
    for (int32_t e = it->head[OUT]; e != NONE; e = g->edges[e].next[OUT])
        pivot += g->edges[e].weight;
    if (!(pivot >= DBL_MIN)) return;
    it->removed = 1;
    record->states[record->steps] = state;
    record->pivots[record->steps++] = pivot;
    bounds[1] = take_edges(g, state, IN, 1.0, bounds[0], record);
    bounds[2] = take_edges(g, state, OUT, pivot, bounds[1], record);
    const int32_t *neighbours = record->neighbours;
    const double *weights = record->weights;
    for (int64_t i = bounds[0]; i < bounds[1]; i++)
        for (int64_t j = bounds[1]; j < bounds[2]; j++)
            if (neighbours[i] != neighbours[j])
                add_weight(g, neighbours[i], neighbours[j], weights[i] * weights[j]);
    for (int64_t i = bounds[0]; i < bounds[2]; i++) schedule(g, neighbours[i]);
}

static void peel(graph *g, int32_t n, cm_peeling *record) {
    /* Working inward from loose ends makes no long, ever weaker edges, so they go first. */
    for (int ends_only = 1; ends_only >= 0; ends_only--) {
        for (int32_t seed = 0; seed < n; seed++) {
            const node *it = g->nodes + seed;
            if (!ends_only || it->degree[IN] <= 1) schedule(g, seed);
            while (g->pending) {
                if (g->budget < 0) return;
                int32_t state = g->stack[--g->pending];
                g->nodes[state].waiting = 0;
                try_to_remove(g, state, record);
            }
        }
    }
}

int cm_peel(int32_t n, int32_t *edges, int32_t *sources, int32_t *targets, double *weights,
            cm_peeling *record) {
    const int32_t count = *edges;
    for (int32_t e = 0; e < count; e++)
        if (sources[e] < 0 || sources[e] >= n || targets[e] < 0 || targets[e] >= n ||
            sources[e] == targets[e])
            return CM_BAD_ARGUMENT;
    graph g = {calloc((size_t)count + 1, sizeof(edge)),
               calloc((size_t)n + 1, sizeof(node)),
               calloc((size_t)n + 1, sizeof(int32_t)),
               0,
               NONE,
               (int64_t)SEARCH_BUDGET * count};
    int status = g.edges && g.nodes && g.stack ? CM_OK : CM_NO_MEMORY;
    if (status == CM_OK) {
        for (int32_t i = 0; i < n; i++) g.nodes[i].head[OUT] = g.nodes[i].head[IN] = NONE;
        for (int32_t e = 0; e < count; e++) {
            g.edges[e] = (edge){weights[e], {sources[e], targets[e]}, {NONE, NONE}, {NONE, NONE}};
            attach(&g, e);
        }
        record->steps = 0;
        record->bounds[0] = 0;
        peel(&g, n, record);
        *edges = 0;
        for (int32_t e = 0; e < count; e++) {
            if (g.edges[e].end[OUT] != NONE) {
                sources[*edges] = g.edges[e].end[OUT];
                targets[*edges] = g.edges[e].end[IN];
                weights[(*edges)++] = g.edges[e].weight;
            }
        }
    }
    free(g.edges);
    free(g.nodes);
    free(g.stack);
    return status;
}

void cm_peeled_mass(const cm_peeling *record, cm_wide *mass) {
    for (ptrdiff_t s = record->steps - 1; s >= 0; s--) {
        const int64_t *bounds = record->bounds + 2 * s;
        mass[record->states[s]] =
            cm_balance(record->weights + bounds[0], 1, record->neighbours + bounds[0],
                       (ptrdiff_t)(bounds[1] - bounds[0]), mass, record->pivots[s]);
    }
}

void cm_peeled_forward(const cm_peeling *record, ptrdiff_t sides, double *values) {
    for (ptrdiff_t s = 0; s < record->steps; s++) {
        double *own = values + record->states[s] * sides;
        for (ptrdiff_t c = 0; c < sides; c++) own[c] /= record->pivots[s];
        for (int64_t i = record->bounds[2 * s]; i < record->bounds[2 * s + 1]; i++)
            for (ptrdiff_t c = 0; c < sides; c++)
                values[record->neighbours[i] * sides + c] += record->weights[i] * own[c];
    }
}

void cm_peeled_backward(const cm_peeling *record, ptrdiff_t sides, double *values) {
    for (ptrdiff_t s = record->steps - 1; s >= 0; s--) {
        double *own = values + record->states[s] * sides;
        for (int64_t j = record->bounds[2 * s + 1]; j < record->bounds[2 * s + 2]; j++)
            for (ptrdiff_t c = 0; c < sides; c++)
                own[c] += record->weights[j] * values[record->neighbours[j] * sides + c];
    }
}
