#include "chain.h"

int cm_count_pairs(const int64_t *values, ptrdiff_t count, int64_t low, ptrdiff_t width,
                   int64_t *table) {
    if (count < 1) return 1;
    /* Unsigned, so that one comparison checks both ends and nothing overflows. */
    const uint64_t origin = (uint64_t)low, size = (uint64_t)width;
    uint64_t previous = (uint64_t)values[0] - origin;
    if (previous >= size) return 0;
    ptrdiff_t t = 1;
    for (; t + 4 <= count; t += 4) {
        const uint64_t a = (uint64_t)values[t] - origin, b = (uint64_t)values[t + 1] - origin;
        const uint64_t c = (uint64_t)values[t + 2] - origin, d = (uint64_t)values[t + 3] - origin;
        if (a >= size || b >= size || c >= size || d >= size) return 0;
        table[previous * size + a]++;
        table[a * size + b]++;
        table[b * size + c]++;
        table[c * size + d]++;
        previous = d;
    }
    for (; t < count; t++) {
        const uint64_t next = (uint64_t)values[t] - origin;
        if (next >= size) return 0;
        table[previous * size + next]++;
        previous = next;
    }
    return 1;
}
