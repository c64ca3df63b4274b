#include "dispatch.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "status.h"

#if defined(__x86_64__) || defined(_M_X64)
#ifdef _MSC_VER
#include <intrin.h>
static void read_cpuid(int leaf, uint32_t out[4]) { __cpuidex((int *)out, leaf, 0); }
static uint64_t read_xcr0(void) { return _xgetbv(0); }
#else
#include <cpuid.h>
static void read_cpuid(int leaf, uint32_t out[4]) {
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
}
static uint64_t read_xcr0(void) {
    uint32_t low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}
#endif

static int has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

/* The CPU must have the instructions, and the OS must save their registers (XCR0). */
static int count_supported(void) {
    enum { FMA = 1 << 12, OSXSAVE = 1 << 27, AVX = 1 << 28 };
    enum { AVX2 = 1 << 5, AVX512F = 1 << 16, AVX512DQ = 1 << 17 };
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
    uint32_t limits[4], basic[4], extended[4];
    read_cpuid(0, limits);
    if (limits[0] < 7) return 1;
    read_cpuid(1, basic);
    read_cpuid(7, extended);
    if (!has_all(basic[2], FMA | OSXSAVE | AVX) || !has_all(extended[1], AVX2)) return 1;
    uint64_t saved = read_xcr0();
    if (!has_all(saved, YMM_STATE)) return 1;
#ifdef CM_EMULATE_AVX512
    return 3;
#endif
    return has_all(extended[1], AVX512F | AVX512DQ) && has_all(saved, ZMM_STATE) ? 3 : 2;
}
#elif defined(__aarch64__) || defined(_M_ARM64)
static int count_supported(void) { return 2; }
#else
static int count_supported(void) { return 1; }
#endif

#define DECLARE_TABLE(name, isa) extern const struct cm_##name##_kernels cm_##name##_##isa;
#define DECLARE_TABLES(isa) CM_TABLES(DECLARE_TABLE, isa)
#define TABLE_ADDRESS(name, isa) &cm_##name##_##isa,
#define TABLE_ROW(isa) {#isa, CM_TABLES(TABLE_ADDRESS, isa)},

CM_EACH_ISA(DECLARE_TABLES)
static const cm_kernels compiled[] = {CM_EACH_ISA(TABLE_ROW)};
static const cm_kernels *active;

const char *cm_supported_isa(int index) {
    return index >= 0 && index < count_supported() ? compiled[index].isa : NULL;
}

int cm_use_isa(const char *isa) {
    for (int i = 0; cm_supported_isa(i); i++) {
        if (strcmp(compiled[i].isa, isa) == 0) {
            active = &compiled[i];
            return CM_OK;
        }
    }
    return CM_BAD_ARGUMENT;
}

const cm_kernels *cm_active_kernels(void) {
    if (!active) active = &compiled[count_supported() - 1];
    return active;
}
