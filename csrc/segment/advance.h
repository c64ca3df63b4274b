/* The Viterbi recursion over a run of units.
 *
 * Its eight states fill two vectors of SSE2, which every x86-64 processor has, so it is not
 * dispatched. */
#ifndef CM_SEGMENT_ADVANCE_H
#define CM_SEGMENT_ADVANCE_H

#include "lattice.h"

/* Bonuses stay below 2^21 a unit, so no path drifts by 2^30 within a run. CM_SEG_IMPOSSIBLE
 * outweighs any few of them, and a path collects it only a few times before a legal one wins. */
enum { CM_SEG_RUN = 256, CM_SEG_IMPOSSIBLE = -(1 << 26) };

/* States, by their two tags. */
enum { MM = 0, ME = 1, BM = 4, BE = 5, SS = 7 };

/* What the even states pay after a free unit and after one that must end a word. */
static const int32_t cm_seg_penalties[2][4] = {
    {0}, {CM_SEG_IMPOSSIBLE, CM_SEG_IMPOSSIBLE, CM_SEG_IMPOSSIBLE, CM_SEG_IMPOSSIBLE}};

#if (defined(__SSE2__) || defined(_M_X64)) && !defined(CM_SEG_PORTABLE)
#include <emmintrin.h>

static inline __m128i load(const void *address) { return _mm_loadu_si128(address); }

/* Four of eight weights, widened. */
static inline __m128i even_of(__m128i weights) {
    return _mm_madd_epi16(weights, _mm_set1_epi32(1));
}
static inline __m128i odd_of(__m128i weights) { return _mm_srai_epi32(weights, 16); }

/* Four states, from their two edges each. Returns a mask of those that came by the high edge. */
static inline __m128i relax(__m128i by_low, __m128i by_high, __m128i gain, __m128i *states) {
    __m128i is_high = _mm_cmpgt_epi32(by_high, by_low);
    __m128i lead = _mm_and_si128(is_high, _mm_sub_epi32(by_high, by_low));
    *states = _mm_add_epi32(_mm_add_epi32(by_low, gain), lead);
    return is_high;
}

/* Carries `best` through units [first, end), at most CM_SEG_RUN, and records the choices. The even
 * and the odd states have a vector each, since both come from the same predecessors. */
static inline void advance_run(const cm_seg_lattice *shared, const cm_seg_bonus *bonuses,
                               ptrdiff_t first, ptrdiff_t end, int32_t *best) {
    const cm_seg_lattice lattice = *shared; /* a copy that the stores cannot alias */
    __m128i from_low = load(best), from_high = load(best + 4);
    for (ptrdiff_t i = first; i < end; i++) {
        __m128i node = load(lattice.nodes[i].of), even, odd;
        __m128i low = _mm_add_epi16(node, load(lattice.edges[i]));
        __m128i high = _mm_add_epi16(node, load(lattice.edges[i] + CM_SEG_STATES));
        __m128i bonus =
            bonuses ? _mm_loadl_epi64((const __m128i *)(bonuses + i)) : _mm_setzero_si128();
        __m128i into_me = _mm_shuffle_epi32(bonus, _MM_SHUFFLE(3, 3, 3, 0));
        __m128i into_be = _mm_shuffle_epi32(bonus, _MM_SHUFFLE(3, 1, 3, 3));
        __m128i even_choices =
            relax(_mm_add_epi32(from_low, even_of(low)), _mm_add_epi32(from_high, even_of(high)),
                  load(cm_seg_penalties[lattice.forced[i]]), &even);
        __m128i odd_choices =
            relax(_mm_add_epi32(from_low, odd_of(low)),
                  _mm_add_epi32(from_high, _mm_add_epi32(odd_of(high), into_me)), into_be, &odd);
        __m128i choices =
            _mm_or_si128(_mm_srli_epi32(even_choices, 16), _mm_slli_epi32(odd_choices, 16));
        lattice.choices[i] = (uint8_t)_mm_movemask_epi8(_mm_packs_epi16(choices, choices));
        from_low = _mm_unpacklo_epi32(even, odd);
        from_high = _mm_unpackhi_epi32(even, odd);
    }
    _mm_storeu_si128((__m128i *)best, from_low);
    _mm_storeu_si128((__m128i *)(best + 4), from_high);
}

#else

static inline void advance_run(const cm_seg_lattice *shared, const cm_seg_bonus *bonuses,
                               ptrdiff_t first, ptrdiff_t end, int32_t *best) {
    const cm_seg_lattice lattice = *shared; /* a copy that the stores cannot alias */
    for (ptrdiff_t i = first; i < end; i++) {
        const int16_t *node = lattice.nodes[i].of, *edges = lattice.edges[i];
        cm_seg_bonus bonus = bonuses ? bonuses[i] : (cm_seg_bonus){0, 0};
        int32_t next[CM_SEG_STATES];
        int choices = 0;
        for (int s = 0; s < CM_SEG_STATES; s++) {
            int32_t by_low = best[s >> 1] + edges[s];
            int32_t by_high = best[4 + (s >> 1)] + edges[CM_SEG_STATES + s];
            by_high += s == ME ? bonus.of_three : 0;
            next[s] = (by_high > by_low ? by_high : by_low) + node[s] +
                      cm_seg_penalties[lattice.forced[i] & ~s][0];
            choices |= (by_high > by_low) << s;
        }
        next[BE] += bonus.of_two;
        for (int s = 0; s < CM_SEG_STATES; s++) best[s] = next[s];
        lattice.choices[i] = (uint8_t)choices;
    }
}

#endif
#endif
