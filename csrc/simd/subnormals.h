/* Arithmetic on subnormal numbers is very slow on many CPUs, so hot loops treat them as zero.
 * No result depends on this. Every flush_subnormals is paired with a restore_subnormals. */
#ifndef CM_SUBNORMALS_H
#define CM_SUBNORMALS_H

#include "simd.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
CM_INLINE unsigned flush_subnormals(void) {
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x0040 };
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}
CM_INLINE void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
CM_INLINE unsigned flush_subnormals(void) { return 0; }
CM_INLINE void restore_subnormals(unsigned mode) { (void)mode; }
#endif

#endif
