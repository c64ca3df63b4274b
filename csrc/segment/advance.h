/* The Viterbi recursion over a run of units.
 *
 * Its eight states fill two vectors of SSE2, which every x86-64 processor has, so it is not
 * dispatched. Weights are whole numbers, which floats add exactly below 2^24. */
#ifndef CM_SEGMENT_ADVANCE_H
#define CM_SEGMENT_ADVANCE_H

#include "lattice.h"

/* No path drifts by 2^24 within this many units. */
enum { CM_SEG_RUN = 256 };

/* A path can collect this penalty only a few times before a legal one overtakes it. */
#define CM_SEG_IMPOSSIBLE (-0x1p50f)

/* What the states pay after a free unit and after one that must end a word. */
static const float cm_seg_penalties[2][4] = {{0}, {CM_SEG_IMPOSSIBLE, 0, CM_SEG_IMPOSSIBLE, 0}};

#if (defined(__SSE2__) || defined(_M_X64)) && !defined(CM_SEG_PORTABLE)
#include <emmintrin.h>

/* Four states, from their two predecessors each. Each 32-bit lane of `low` and `high` has an edge's
 * weight in its upper half. Returns which of the states came by the high edge. */
static inline int relax(__m128 from_low, __m128 from_high, __m128i low, __m128i high,
                        __m128 penalty, __m128 *states) {
    __m128 by_low = _mm_add_ps(from_low, _mm_cvtepi32_ps(_mm_srai_epi32(low, 16)));
    __m128 by_high = _mm_add_ps(from_high, _mm_cvtepi32_ps(_mm_srai_epi32(high, 16)));
    *states = _mm_add_ps(_mm_max_ps(by_low, by_high), penalty);
    return _mm_movemask_ps(_mm_cmpgt_ps(by_high, by_low));
}

/* Carries `best` through units [first, end), at most CM_SEG_RUN, and records the choices. */
static inline void advance_run(cm_seg_lattice lattice, ptrdiff_t first, ptrdiff_t end,
                               float *best) {
    __m128 lower = _mm_loadu_ps(best), upper = _mm_loadu_ps(best + 4);
    for (ptrdiff_t i = first; i < end; i++) {
        const __m128i *edges = (const __m128i *)lattice.edges[i];
        __m128i node = _mm_loadu_si128((const __m128i *)lattice.nodes[i].of);
        __m128i low = _mm_add_epi16(node, _mm_loadu_si128(edges));
        __m128i high = _mm_add_epi16(node, _mm_loadu_si128(edges + 1));
        __m128 penalty = _mm_loadu_ps(cm_seg_penalties[lattice.forced[i]]);
        __m128 old_lower = lower, old_upper = upper;
        int choices =
            relax(_mm_unpacklo_ps(old_lower, old_lower), _mm_unpacklo_ps(old_upper, old_upper),
                  _mm_unpacklo_epi16(low, low), _mm_unpacklo_epi16(high, high), penalty, &lower);
        choices += 16 * relax(_mm_unpackhi_ps(old_lower, old_lower),
                              _mm_unpackhi_ps(old_upper, old_upper), _mm_unpackhi_epi16(low, low),
                              _mm_unpackhi_epi16(high, high), penalty, &upper);
        lattice.choices[i] = (uint8_t)choices;
    }
    _mm_storeu_ps(best, lower);
    _mm_storeu_ps(best + 4, upper);
}

#else

static inline void advance_run(cm_seg_lattice lattice, ptrdiff_t first, ptrdiff_t end,
                               float *best) {
    for (ptrdiff_t i = first; i < end; i++) {
        const int16_t *node = lattice.nodes[i].of, *edges = lattice.edges[i];
        const float *penalty = cm_seg_penalties[lattice.forced[i]];
        float next[CM_SEG_STATES];
        int choices = 0;
        for (int s = 0; s < CM_SEG_STATES; s++) {
            float by_low = best[s >> 1] + (float)(node[s] + edges[s]);
            float by_high = best[4 + (s >> 1)] + (float)(node[s] + edges[CM_SEG_STATES + s]);
            next[s] = (by_high > by_low ? by_high : by_low) + penalty[s & 3];
            choices |= (by_high > by_low) << s;
        }
        for (int s = 0; s < CM_SEG_STATES; s++) best[s] = next[s];
        lattice.choices[i] = (uint8_t)choices;
    }
}

#endif
#endif
