/* Simulation by the alias method: constant time a step, however many successors there are. */
#include <math.h>
#include <stdlib.h>

#include "chain.h"
#include "status.h"

#define ONE 9007199254740992.0 /* 2^53 */
#define LANES 8
#define MIN_STRETCH 64
#define TRIAL 48
#define FIRST_ROWS 6

/* A slot, and how far its state's probability is above a full share; negative if it is short. */
typedef struct {
    int64_t excess, slot;
} share;

/* Vose's construction, in integers and with masks, since its branches cannot be predicted. The poor
 * wait at the bottom of `waiting` and the rich above them; it has room for count + 1. */
static void build_row(const int32_t *indices, const double *probabilities, int32_t stored,
                      int32_t count, share *waiting, cm_slot *slots) {
    double total = 0.0;
    for (int32_t j = 0; j < stored; j++) total += probabilities[j];
    int coarse = 0; /* bits given up, so that all shares together fit in an integer */
    while (count >> coarse >= 1024) coarse++;
    const int64_t full = (int64_t)ONE >> coarse;
    const double scale = (double)(count * full) / total;
    int64_t poor = 0, rich = count;
    for (int32_t j = 0; j < count; j++) {
        const int64_t excess = (j < stored ? (int64_t)(probabilities[j] * scale) : 0) - full;
        const int64_t is_poor = excess < 0;
        rich -= !is_poor;
        waiting[is_poor ? poor : rich] = (share){excess, j};
        poor += is_poor;
        const int32_t state = j >= stored ? 0 : indices ? indices[j] : j;
        slots[j] = (cm_slot){(int64_t)ONE, {state, state}};
    }
    /* Rounding can use up the rich a little early, and then the last of them serves again. */
    waiting[count] = (share){INT64_MAX / 2, waiting[count - 1].slot};
    /* Each turn fills a poor slot from the donor, or a spent donor's from the next. */
    for (int64_t left = waiting[rich].excess; (poor > 0) | (left < 0);) {
        const int64_t spent = -(int64_t)(left < 0);
        const int64_t next = ((rich + 1) & spent) | ((poor - 1) & ~spent);
        const int64_t added = waiting[next].excess;
        cm_slot *slot = slots + waiting[next + spent].slot;
        rich -= spent;
        poor -= 1 + spent;
        slot->threshold = (full + ((left & spent) | (added & ~spent))) << coarse;
        slot->choice[0] = slots[waiting[rich].slot].choice[1];
        left += added;
    }
}

int cm_build_slots(ptrdiff_t n, const int64_t *indptr, const int32_t *indices,
                   const double *probabilities, ptrdiff_t degree, cm_slot *slots) {
    for (ptrdiff_t i = 0; i < n; i++)
        if (indptr[i + 1] <= indptr[i] || indptr[i + 1] - indptr[i] > (degree ? degree : n) ||
            degree > n)
            return CM_BAD_ARGUMENT;
    share *waiting = calloc((size_t)n + 1, sizeof *waiting);
    if (!waiting) return CM_NO_MEMORY;
    for (ptrdiff_t i = 0; i < n; i++) {
        const int32_t stored = (int32_t)(indptr[i + 1] - indptr[i]);
        build_row(indices ? indices + indptr[i] : NULL, probabilities + indptr[i], stored,
                  degree ? (int32_t)degree : stored, waiting,
                  slots + (degree ? i * degree : indptr[i]));
    }
    free(waiting);
    return CM_OK;
}

/* The whole part of uniform * count picks the slot, and the fraction picks within it. */
static inline int64_t draw(const cm_slot *row, int64_t count, double uniform) {
    int64_t column, fraction;
    if (count < 1024) { /* then both fit in one integer, which saves two conversions */
        const int64_t scaled = (int64_t)(uniform * (double)(count << 53));
        column = scaled >> 53;
        fraction = scaled & ((int64_t)ONE - 1);
    } else {
        const double scaled = uniform * (double)count;
        column = (int64_t)scaled;
        fraction = (int64_t)((scaled - (double)column) * ONE);
    }
    const cm_slot *slot = row + column;
    /* A mask, because a branch would be mispredicted and an indexed load would wait. */
    const int64_t kept = -(int64_t)(fraction < slot->threshold);
    return slot->choice[0] ^ ((slot->choice[0] ^ slot->choice[1]) & kept);
}

/* Walks from step t until the state changes, and returns the next step. Till then, none has to wait
 * for the one before it. */
static ptrdiff_t stay(const cm_slot *row, int64_t count, const double *uniforms, ptrdiff_t t,
                      ptrdiff_t steps, int64_t *path) {
    const int64_t state = path[t];
    do path[t + 1] = draw(row, count, uniforms[t]);
    while (++t < steps && path[t] == state);
    return t;
}

ptrdiff_t cm_walk_unprepared(ptrdiff_t n, const double *matrix, const double *uniforms,
                             ptrdiff_t steps, ptrdiff_t *budget, int64_t *path) {
    cm_slot *slots = calloc((size_t)n + 1, sizeof *slots + sizeof(share));
    if (!slots) return 0;
    ptrdiff_t t = 0, built = 0;
    for (; t < steps && built < *budget; built++) {
        if ((int64_t)(built - FIRST_ROWS) * steps > (int64_t)*budget * t) break;
        const int64_t state = path[t];
        build_row(NULL, matrix + state * n, (int32_t)n, (int32_t)n, (share *)(slots + n), slots);
        t = stay(slots, n, uniforms, t, steps, path);
    }
    *budget -= built;
    free(slots);
    return t;
}

typedef struct {
    const int64_t *indptr;
    const cm_slot *slots;
    ptrdiff_t degree;
} tables;

static inline int64_t step(tables chain, int64_t state, double uniform) {
    /* With one degree, the arithmetic on each number need not wait for the previous step. */
    if (chain.degree) return draw(chain.slots + state * chain.degree, chain.degree, uniform);
    const int64_t first = chain.indptr[state];
    return draw(chain.slots + first, chain.indptr[state + 1] - first, uniform);
}

static void walk_sticky(tables chain, const double *uniforms, ptrdiff_t steps, int64_t *path) {
    for (ptrdiff_t t = 0; t < steps;) {
        const int64_t first = chain.degree ? path[t] * chain.degree : chain.indptr[path[t]];
        const int64_t count = chain.degree ? chain.degree : chain.indptr[path[t] + 1] - first;
        t = stay(chain.slots + first, count, uniforms, t, steps, path);
    }
}

/* Each step waits for a load from the last. So LANES stretches of the path are walked side by
 * side, all but the first from a guessed state. Two walks that use the same numbers stay together
 * once they meet, so mending a stretch stops there, and the path is that of a plain walk. */
static inline void walk(tables chain, const double *uniforms, ptrdiff_t steps, int64_t *path) {
    if (steps >= LANES * MIN_STRETCH) {
        int moves = 0;
        walk_sticky(chain, uniforms, TRIAL, path);
        for (int t = 0; t < TRIAL; t++) moves += path[t + 1] != path[t];
        if (moves <= TRIAL / 16) { /* guessed walks would seldom meet */
            walk_sticky(chain, uniforms + TRIAL, steps - TRIAL, path + TRIAL);
            return;
        }
    }
    /* An odd length keeps the stretches in different cache sets. */
    const ptrdiff_t stretch = steps < LANES * MIN_STRETCH ? 0 : (steps / LANES - 9) | 9;
    int64_t states[LANES];
    for (int lane = 0; lane < LANES; lane++) states[lane] = path[0];
    for (ptrdiff_t t = 0; t < stretch; t++)
        for (ptrdiff_t lane = 0, at = t; lane < LANES; lane++, at += stretch)
            path[at + 1] = states[lane] = step(chain, states[lane], uniforms[at]);
    for (ptrdiff_t lane = 1; lane < LANES; lane++) {
        int64_t state = path[lane * stretch];
        for (ptrdiff_t t = lane * stretch; t < (lane + 1) * stretch; t++) {
            state = step(chain, state, uniforms[t]);
            if (state == path[t + 1]) break;
            path[t + 1] = state;
        }
    }
    int64_t state = path[LANES * stretch];
    for (ptrdiff_t t = LANES * stretch; t < steps; t++)
        path[t + 1] = state = step(chain, state, uniforms[t]);
}

/* Whole groups of paths fill the lanes without guessing. */
static inline void walk_all(tables chain, const double *uniforms, ptrdiff_t n_paths,
                            ptrdiff_t steps, int64_t *paths) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n_paths; i += LANES)
        for (ptrdiff_t t = 0; t < steps; t++)
            for (ptrdiff_t lane = i; lane < i + LANES; lane++) {
                int64_t *at = paths + lane * (steps + 1) + t;
                at[1] = step(chain, at[0], uniforms[lane * steps + t]);
            }
    for (; i < n_paths; i++) walk(chain, uniforms + i * steps, steps, paths + i * (steps + 1));
}

void cm_walk(const int64_t *indptr, const cm_slot *slots, ptrdiff_t degree, const double *uniforms,
             ptrdiff_t n_paths, ptrdiff_t steps, int64_t *paths) {
    if (degree)
        walk_all((tables){NULL, slots, degree}, uniforms, n_paths, steps, paths);
    else
        walk_all((tables){indptr, slots, 0}, uniforms, n_paths, steps, paths);
}
