/* Eight lanes: AVX-512 F and DQ. CM_EMULATE_AVX512 runs them through SIMDe, for tests. */
#ifdef CM_EMULATE_AVX512
#include "../tests/emulated_avx512.h"
#else
#include <immintrin.h>
#define CM_HALF_WIDTH(name) name##_avx2
#endif

#define CM_TARGETED(name) name##_avx512
#define W 8
#define REGISTERS 32

typedef __m512d vec;
typedef __mmask8 vmask;

CM_INLINE vec v_load(const double *p) { return _mm512_loadu_pd(p); }
CM_INLINE void v_store(double *p, vec a) { _mm512_storeu_pd(p, a); }
#ifndef CM_EMULATE_AVX512
#define CM_MASKED_MEMORY
CM_INLINE vec v_load_where(vmask m, const double *p, vec others) {
    return _mm512_mask_loadu_pd(others, m, p);
}
CM_INLINE void v_store_where(vmask m, double *p, vec a) { _mm512_mask_storeu_pd(p, m, a); }
#endif
CM_INLINE vec v_set(double x) { return _mm512_set1_pd(x); }
CM_INLINE vec v_add(vec a, vec b) { return _mm512_add_pd(a, b); }
CM_INLINE vec v_sub(vec a, vec b) { return _mm512_sub_pd(a, b); }
CM_INLINE vec v_mul(vec a, vec b) { return _mm512_mul_pd(a, b); }
CM_INLINE vec v_div(vec a, vec b) { return _mm512_div_pd(a, b); }
CM_INLINE vec v_fma(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
CM_INLINE vec v_max(vec a, vec b) { return _mm512_max_pd(a, b); }
CM_INLINE vec v_min(vec a, vec b) { return _mm512_min_pd(a, b); }
CM_INLINE double v_sum(vec a) { return _mm512_reduce_add_pd(a); }
CM_INLINE double v_hmax(vec a) { return _mm512_reduce_max_pd(a); }
CM_INLINE double v_hmin(vec a) { return _mm512_reduce_min_pd(a); }
CM_INLINE vmask v_lt(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
CM_INLINE vmask v_le(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
CM_INLINE vmask v_eq(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
CM_INLINE vec v_select(vmask m, vec a, vec b) { return _mm512_mask_blend_pd(m, b, a); }
CM_INLINE int m_bits(vmask m) { return m; }
CM_INLINE vec v_and(vec a, vec b) { return _mm512_and_pd(a, b); }
CM_INLINE vec v_or(vec a, vec b) { return _mm512_or_pd(a, b); }
CM_INLINE vec v_shl52(vec a) {
    return _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), 52));
}
CM_INLINE vec v_shr52(vec a) {
    return _mm512_castsi512_pd(_mm512_srli_epi64(_mm512_castpd_si512(a), 52));
}
CM_INLINE vec v_slide_up(vec a, vec b) {
    return _mm512_permutex2var_pd(a, _mm512_set_epi64(14, 13, 12, 11, 10, 9, 8, 7), b);
}
CM_INLINE vec v_slide_down(vec a, vec b) {
    return _mm512_permutex2var_pd(a, _mm512_set_epi64(8, 7, 6, 5, 4, 3, 2, 1), b);
}
/* Interleaves neighbouring rows, then their 128-bit pairs twice. */
CM_INLINE void v_transpose(vec rows[W]) {
    vec pairs[W], quads[W];
    CM_UNROLL
    for (int i = 0; i < W; i += 2) {
        pairs[i] = _mm512_unpacklo_pd(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_pd(rows[i], rows[i + 1]);
    }
    CM_UNROLL
    for (int i = 0; i < 4; i++) {
        int at = i / 2 * 4 + i % 2;
        quads[at] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0x88);
        quads[at + 2] = _mm512_shuffle_f64x2(pairs[at], pairs[at + 2], 0xdd);
    }
    CM_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm512_shuffle_f64x2(quads[i], quads[i + 4], 0x88);
        rows[i + 4] = _mm512_shuffle_f64x2(quads[i], quads[i + 4], 0xdd);
    }
}
