/* The vocabulary every kernel is written in. The build defines one CM_TARGET_* macro.
 *
 *   vec, vmask, W                W doubles; one truth value per lane
 *   REGISTERS                    how many vectors the CPU holds
 *   v_load v_store v_set         unaligned; v_set copies one value to every lane
 *   v_add v_sub v_mul v_div      lane by lane
 *   v_fma(a, b, c)               a * b + c, fused where the instruction set can
 *   v_max v_min                  unspecified where a lane is NaN
 *   v_sum v_hmax v_hmin          across the lanes
 *   v_lt v_le v_eq               comparisons, false for NaN
 *   v_select(m, a, b) m_bits     a where m, else b; lane i of m as bit i
 *   v_and v_or v_shl52 v_shr52   on the 64 bits of each lane
 *   v_slide_up(a, b)             a's last lane, then all but b's last
 *   v_slide_down(a, b)           all but a's first lane, then b's first
 *   v_transpose(rows)            W vectors, in place
 *   v_load_where v_store_where   only the lanes of a mask; if CM_MASKED_MEMORY is defined
 */
#ifndef CM_SIMD_H
#define CM_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef _MSC_VER
#include <intrin.h>
#define CM_INLINE static __forceinline
#define CM_NOINLINE static __declspec(noinline)
#define CM_UNROLL
#elif defined(CM_COMPILE_QUICKLY) /* for sanitizers and emulators */
#define CM_INLINE static inline
#define CM_NOINLINE static inline
#define CM_UNROLL
#else
#define CM_INLINE static inline __attribute__((always_inline))
#define CM_NOINLINE static __attribute__((noinline))
#ifdef __clang__
/* Given a count, clang would also unroll loops of unknown length, and take minutes over it. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define CM_UNROLL _Pragma("clang loop unroll(full)")
#else
#define CM_UNROLL _Pragma("GCC unroll 16")
#endif
#endif

CM_INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

CM_INLINE double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The position of the highest set bit of a non-zero number. */
CM_INLINE int highest_bit(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long position;
    _BitScanReverse64(&position, bits);
    return (int)position;
#else
    return 63 ^ __builtin_clzll(bits); /* which compilers reduce to one instruction */
#endif
}

/* Clears the lowest set bit of a non-zero number, and returns its position. */
CM_INLINE int pop_bit(uint64_t *bits) {
    uint64_t lowest = *bits & (~*bits + 1);
    *bits ^= lowest;
    return highest_bit(lowest);
}

#if defined(CM_TARGET_AVX512)
#include "avx512.h"
#elif defined(CM_TARGET_AVX2)
#include "avx2.h"
#elif defined(CM_TARGET_NEON)
#include "neon.h"
#else
#include "scalar.h"
#endif

#define ALL_LANES ((1 << W) - 1)

CM_INLINE vec v_zero(void) { return v_set(0.0); }
CM_INLINE ptrdiff_t pad_to_lanes(ptrdiff_t n) { return (n + W - 1) / W * W; }

#endif
