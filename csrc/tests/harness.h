/* What the standalone tests share: checks, seeded random numbers and exactly sized memory. */
#ifndef CM_HARNESS_H
#define CM_HARNESS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static int failures;
static char context[200]; /* printed with each failure */

#define SET_CONTEXT(...) snprintf(context, sizeof context, __VA_ARGS__)
#define EXPECT(condition) expect(condition, #condition)

static inline int expect(int passed, const char *what) {
    if (!passed && failures++ < 30) printf("%s: %s\n", context, what);
    return passed;
}

/* An infinity must be met exactly, and NaN never passes. */
static inline void expect_close(const char *what, const double *got, const double *want,
                                ptrdiff_t n, double relative, double absolute) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double allowed = isinf(want[i]) ? 0 : relative * fabs(want[i]) + absolute;
        if (got[i] == want[i] || fabs(got[i] - want[i]) <= allowed) continue;
        char message[160];
        snprintf(message, sizeof message, "%s[%d] is %.17g, not %.17g", what, (int)i, got[i],
                 want[i]);
        expect(0, message);
        return;
    }
}

static uint64_t random_state;

/* In (0, 1), from the high bits of Knuth's 64-bit linear congruential generator. */
static inline double uniform(void) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return ((double)(random_state >> 12) + 0.5) * 0x1p-52;
}

static inline double between(double low, double high) { return low + (high - low) * uniform(); }
static inline int below(ptrdiff_t n) { return (int)(uniform() * (double)n); }
static inline int chance(double probability) { return uniform() < probability; }

static void *allocations[256];
static int n_allocations;

/* Exactly as large as asked, so that a sanitizer sees overruns. Every bit is set, so that a double
 * read before it is written is NaN. */
static inline void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory || n_allocations == COUNT(allocations)) exit(2);
    return allocations[n_allocations++] = memset(memory, 0xff, bytes);
}

/* Frees what was allocated since n_allocations was `mark`. */
static inline void release_to(int mark) {
    while (n_allocations > mark) free(allocations[--n_allocations]);
}

static inline double *doubles(ptrdiff_t n) { return allocate((size_t)n * sizeof(double)); }
static inline int64_t *integers(ptrdiff_t n) { return allocate((size_t)n * sizeof(int64_t)); }
static inline double *zeros(ptrdiff_t n) {
    return memset(doubles(n), 0, (size_t)n * sizeof(double));
}

#endif
