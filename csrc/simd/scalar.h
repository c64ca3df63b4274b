/* One lane, in portable C. */
#define CM_TARGETED(name) name##_scalar
#define W 1
#define REGISTERS 16

typedef double vec;
typedef int vmask;

CM_INLINE vec v_load(const double *p) { return *p; }
CM_INLINE void v_store(double *p, vec a) { *p = a; }
CM_INLINE vec v_set(double x) { return x; }
CM_INLINE vec v_add(vec a, vec b) { return a + b; }
CM_INLINE vec v_sub(vec a, vec b) { return a - b; }
CM_INLINE vec v_mul(vec a, vec b) { return a * b; }
CM_INLINE vec v_div(vec a, vec b) { return a / b; }
/* Not fused: CPUs that run this table would emulate fma() slowly. */
CM_INLINE vec v_fma(vec a, vec b, vec c) { return a * b + c; }
CM_INLINE vec v_max(vec a, vec b) { return a > b ? a : b; }
CM_INLINE vec v_min(vec a, vec b) { return a < b ? a : b; }
CM_INLINE double v_sum(vec a) { return a; }
CM_INLINE double v_hmax(vec a) { return a; }
CM_INLINE double v_hmin(vec a) { return a; }
CM_INLINE vmask v_lt(vec a, vec b) { return a < b; }
CM_INLINE vmask v_le(vec a, vec b) { return a <= b; }
CM_INLINE vmask v_eq(vec a, vec b) { return a == b; }
CM_INLINE vec v_select(vmask m, vec a, vec b) { return m ? a : b; }
CM_INLINE int m_bits(vmask m) { return m; }
CM_INLINE vec v_and(vec a, vec b) { return from_bits(bits_of(a) & bits_of(b)); }
CM_INLINE vec v_or(vec a, vec b) { return from_bits(bits_of(a) | bits_of(b)); }
CM_INLINE vec v_shl52(vec a) { return from_bits(bits_of(a) << 52); }
CM_INLINE vec v_shr52(vec a) { return from_bits(bits_of(a) >> 52); }
CM_INLINE vec v_slide_up(vec a, vec b) { return (void)b, a; }
CM_INLINE vec v_slide_down(vec a, vec b) { return (void)a, b; }
CM_INLINE void v_transpose(vec rows[W]) { (void)rows; }
