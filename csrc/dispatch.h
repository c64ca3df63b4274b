/* Chooses the instruction set whose kernel tables are in use. */
#ifndef CM_DISPATCH_H
#define CM_DISPATCH_H

/* X(name, ...) for each file csrc/targets/name.c, which exports a struct cm_name_kernels. */
#define CM_TABLES(X, isa)                                                                          \
    X(hmm, isa)                                                                                    \
    X(ctmc, isa)                                                                                   \
    X(kmeans, isa) X(gth, isa) X(powers, isa) X(paths, isa) X(forecast, isa) X(estimates, isa)

/* X(isa) for each instruction set compiled on this architecture, slowest first. */
#if defined(__x86_64__) || defined(_M_X64)
#define CM_EACH_ISA(X) X(scalar) X(avx2) X(avx512)
#elif defined(__aarch64__) || defined(_M_ARM64)
#define CM_EACH_ISA(X) X(scalar) X(neon)
#else
#define CM_EACH_ISA(X) X(scalar)
#endif

#define CM_TABLE_MEMBER(name, isa) const struct cm_##name##_kernels *name;

typedef struct {
    const char *isa;
    CM_TABLES(CM_TABLE_MEMBER, )
} cm_kernels;

/* The name of the index-th instruction set this CPU and OS can run, slowest first; then NULL. */
const char *cm_supported_isa(int index);

/* Switches to a supported instruction set, or returns CM_BAD_ARGUMENT. */
int cm_use_isa(const char *isa);

/* The tables in use: the fastest supported ones, unless cm_use_isa chose others. */
const cm_kernels *cm_active_kernels(void);

#endif
