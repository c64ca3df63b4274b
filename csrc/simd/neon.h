/* Two lanes: 64-bit Arm. */
#include <arm_neon.h>

#define CM_TARGETED(name) name##_neon
#define W 2
#define REGISTERS 32

typedef float64x2_t vec;
typedef uint64x2_t vmask;

CM_INLINE uint64x2_t as_bits(vec a) { return vreinterpretq_u64_f64(a); }
CM_INLINE vec as_vec(uint64x2_t a) { return vreinterpretq_f64_u64(a); }

CM_INLINE vec v_load(const double *p) { return vld1q_f64(p); }
CM_INLINE void v_store(double *p, vec a) { vst1q_f64(p, a); }
CM_INLINE vec v_set(double x) { return vdupq_n_f64(x); }
CM_INLINE vec v_add(vec a, vec b) { return vaddq_f64(a, b); }
CM_INLINE vec v_sub(vec a, vec b) { return vsubq_f64(a, b); }
CM_INLINE vec v_mul(vec a, vec b) { return vmulq_f64(a, b); }
CM_INLINE vec v_div(vec a, vec b) { return vdivq_f64(a, b); }
CM_INLINE vec v_fma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
CM_INLINE vec v_max(vec a, vec b) { return vmaxq_f64(a, b); }
CM_INLINE vec v_min(vec a, vec b) { return vminq_f64(a, b); }
CM_INLINE double v_sum(vec a) { return vaddvq_f64(a); }
CM_INLINE double v_hmax(vec a) { return vmaxvq_f64(a); }
CM_INLINE double v_hmin(vec a) { return vminvq_f64(a); }
CM_INLINE vmask v_lt(vec a, vec b) { return vcltq_f64(a, b); }
CM_INLINE vmask v_le(vec a, vec b) { return vcleq_f64(a, b); }
CM_INLINE vmask v_eq(vec a, vec b) { return vceqq_f64(a, b); }
CM_INLINE vec v_select(vmask m, vec a, vec b) { return vbslq_f64(m, a, b); }
CM_INLINE int m_bits(vmask m) {
    return (int)((vgetq_lane_u64(m, 0) & 1) | (vgetq_lane_u64(m, 1) & 2));
}
CM_INLINE vec v_and(vec a, vec b) { return as_vec(vandq_u64(as_bits(a), as_bits(b))); }
CM_INLINE vec v_or(vec a, vec b) { return as_vec(vorrq_u64(as_bits(a), as_bits(b))); }
CM_INLINE vec v_shl52(vec a) { return as_vec(vshlq_n_u64(as_bits(a), 52)); }
CM_INLINE vec v_shr52(vec a) { return as_vec(vshrq_n_u64(as_bits(a), 52)); }
CM_INLINE vec v_slide_up(vec a, vec b) { return vextq_f64(a, b, 1); }
CM_INLINE vec v_slide_down(vec a, vec b) { return vextq_f64(a, b, 1); }
CM_INLINE void v_transpose(vec rows[W]) {
    vec first = vzip1q_f64(rows[0], rows[1]);
    rows[1] = vzip2q_f64(rows[0], rows[1]);
    rows[0] = first;
}
