/* Four lanes: AVX2 with FMA. */
#include <immintrin.h>

#define CM_TARGETED(name) name##_avx2
#define W 4
#define REGISTERS 16

typedef __m256d vec;
typedef __m256d vmask;

CM_INLINE vec v_load(const double *p) { return _mm256_loadu_pd(p); }
CM_INLINE void v_store(double *p, vec a) { _mm256_storeu_pd(p, a); }
#define CM_MASKED_MEMORY
CM_INLINE vec v_load_where(vmask m, const double *p, vec others) {
    return _mm256_blendv_pd(others, _mm256_maskload_pd(p, _mm256_castpd_si256(m)), m);
}
CM_INLINE void v_store_where(vmask m, double *p, vec a) {
    _mm256_maskstore_pd(p, _mm256_castpd_si256(m), a);
}
CM_INLINE vec v_set(double x) { return _mm256_set1_pd(x); }
CM_INLINE vec v_add(vec a, vec b) { return _mm256_add_pd(a, b); }
CM_INLINE vec v_sub(vec a, vec b) { return _mm256_sub_pd(a, b); }
CM_INLINE vec v_mul(vec a, vec b) { return _mm256_mul_pd(a, b); }
CM_INLINE vec v_div(vec a, vec b) { return _mm256_div_pd(a, b); }
CM_INLINE vec v_fma(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
CM_INLINE vec v_max(vec a, vec b) { return _mm256_max_pd(a, b); }
CM_INLINE vec v_min(vec a, vec b) { return _mm256_min_pd(a, b); }

#define DEFINE_REDUCTION(name, op)                                                                 \
    CM_INLINE double name(vec a) {                                                                 \
        __m128d half = op(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));                 \
        return _mm_cvtsd_f64(op(half, _mm_unpackhi_pd(half, half)));                               \
    }
DEFINE_REDUCTION(v_sum, _mm_add_pd)
DEFINE_REDUCTION(v_hmax, _mm_max_pd)
DEFINE_REDUCTION(v_hmin, _mm_min_pd)

CM_INLINE vmask v_lt(vec a, vec b) { return _mm256_cmp_pd(a, b, _CMP_LT_OQ); }
CM_INLINE vmask v_le(vec a, vec b) { return _mm256_cmp_pd(a, b, _CMP_LE_OQ); }
CM_INLINE vmask v_eq(vec a, vec b) { return _mm256_cmp_pd(a, b, _CMP_EQ_OQ); }
CM_INLINE vec v_select(vmask m, vec a, vec b) { return _mm256_blendv_pd(b, a, m); }
CM_INLINE int m_bits(vmask m) { return _mm256_movemask_pd(m); }
CM_INLINE vec v_and(vec a, vec b) { return _mm256_and_pd(a, b); }
CM_INLINE vec v_or(vec a, vec b) { return _mm256_or_pd(a, b); }
CM_INLINE vec v_shl52(vec a) {
    return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), 52));
}
CM_INLINE vec v_shr52(vec a) {
    return _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(a), 52));
}
CM_INLINE vec v_slide_up(vec a, vec b) {
    return _mm256_shuffle_pd(_mm256_permute2f128_pd(a, b, 0x21), b, 5);
}
CM_INLINE vec v_slide_down(vec a, vec b) {
    return _mm256_shuffle_pd(a, _mm256_permute2f128_pd(a, b, 0x21), 5);
}
CM_INLINE void v_transpose(vec rows[W]) {
    vec even01 = _mm256_unpacklo_pd(rows[0], rows[1]), odd01 = _mm256_unpackhi_pd(rows[0], rows[1]);
    vec even23 = _mm256_unpacklo_pd(rows[2], rows[3]), odd23 = _mm256_unpackhi_pd(rows[2], rows[3]);
    rows[0] = _mm256_insertf128_pd(even01, _mm256_castpd256_pd128(even23), 1);
    rows[1] = _mm256_insertf128_pd(odd01, _mm256_castpd256_pd128(odd23), 1);
    rows[2] = _mm256_permute2f128_pd(even01, even23, 0x31);
    rows[3] = _mm256_permute2f128_pd(odd01, odd23, 0x31);
}
