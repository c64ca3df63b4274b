/* AVX-512 through SIMDe, so that the eight-lane kernels are tested on CPUs that lack it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks these two aliases. */
#define __mmask8 simde__mmask8
#undef _mm512_shuffle_f64x2
#define _mm512_shuffle_f64x2 simde_mm512_shuffle_f64x2

/* SIMDe has no reductions before version 0.8. These halve the lanes, as compilers do. */
#define EMULATE_REDUCTION(name, combined)                                                          \
    static inline double emulated_reduce_##name(__m512d lanes) {                                   \
        double values[8];                                                                          \
        _mm512_storeu_pd(values, lanes);                                                           \
        for (int half = 4; half; half /= 2) {                                                      \
            for (int i = 0; i < half; i++) {                                                       \
                double a = values[i], b = values[i + half];                                        \
                values[i] = combined;                                                              \
            }                                                                                      \
        }                                                                                          \
        return values[0];                                                                          \
    }
EMULATE_REDUCTION(add, a + b)
EMULATE_REDUCTION(max, a > b ? a : b)
EMULATE_REDUCTION(min, a < b ? a : b)

#undef _mm512_reduce_add_pd
#undef _mm512_reduce_max_pd
#undef _mm512_reduce_min_pd
#define _mm512_reduce_add_pd emulated_reduce_add
#define _mm512_reduce_max_pd emulated_reduce_max
#define _mm512_reduce_min_pd emulated_reduce_min
