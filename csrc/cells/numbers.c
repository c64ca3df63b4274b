#include "numbers.h"

#include <math.h>
#include <string.h>

#include "prefetch.h"

#define EACH_BYTE(value) ((value) * 0x0101010101010101u)

enum { LONGEST = 15, ROWS_AHEAD = 16 };

static const double tens[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                              1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

/* The first byte is the lowest, on any machine. */
static inline uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

typedef struct {
    uint64_t whole, is_wrong;
    int has_point, n_decimals;
} digits;

/* The 1 to 8 bytes before `end`, all at once: no jump could predict their length or their point. */
static inline digits read_digits(const uint8_t *end, int size) {
    uint64_t word = (word_at(end - 8) ^ EACH_BYTE('0')) & UINT64_MAX << (64 - 8 * size);
    uint64_t point = ((word + EACH_BYTE(0x76)) | word) >> 7 & EACH_BYTE(1); /* bytes above 9 */
    digits found = {0, point & (point - 1), point != 0, 0};
    found.is_wrong |= (word & point * 0xFF) ^ point * ('.' ^ '0');
    found.n_decimals = (int)(point * 0x0706050403020100u >> 56 & 7);
    uint64_t before = point - (uint64_t)found.has_point;
    word = (word & before) << 8 | (word & ~(before | point * 0xFF));
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFu;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFu;
    found.whole = (word * 10000 + (word >> 32)) & 0xFFFFFFFFu;
    return found;
}

/* The digits and their power of ten are exact, so one division rounds correctly. */
static inline double read_decimal(const uint8_t *end, int size) {
    static const double signs[] = {1, -1};
    int is_negative = end[-size] == '-';
    size -= is_negative;
    if (size < 1 || size > LONGEST) return INFINITY;
    digits low = read_digits(end, size < 8 ? size : 8);
    if (size > 8) {
        digits high = read_digits(end - 8, size - 8);
        low.is_wrong |= high.is_wrong | (uint64_t)(high.has_point & low.has_point);
        low.whole += high.whole * (low.has_point ? 10000000 : 100000000);
        low.n_decimals += high.has_point * (high.n_decimals + 8);
    }
    if (low.is_wrong || size == low.has_point) return INFINITY;
    return (double)(int64_t)low.whole / tens[low.n_decimals] * signs[is_negative];
}

void cm_short_decimals(const uint8_t *content, int64_t size, const int32_t *offsets, int64_t count,
                       double *values) {
    uint8_t first[32] = {0}; /* the first cells, with room to read before them */
    memcpy(first + 16, content, (size_t)(size < 16 ? size : 16));
    for (int64_t i = 0; i < count; i++) {
        int32_t start = offsets[i], end = offsets[i + 1];
        if (0 <= start && start < end && end <= size)
            values[i] = read_decimal((end < 16 ? first + 16 : content) + end, end - start);
        else
            values[i] = start == end ? NAN : INFINITY;
    }
}

void cm_place_columns(const double *const *columns, int64_t n_columns, const int64_t *rows,
                      int64_t n_rows, int64_t stride, double *matrix) {
    for (int64_t i = 0; i < n_rows; i++, matrix += stride) {
        if (i + ROWS_AHEAD < n_rows) {
            CM_PREFETCH(matrix + ROWS_AHEAD * stride);
            CM_PREFETCH(matrix + ROWS_AHEAD * stride + n_columns - 1);
        }
        for (int64_t k = 0; k < n_columns; k++) matrix[k] = columns[k][rows[i]];
    }
}
