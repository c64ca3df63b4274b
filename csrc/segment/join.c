#include "join.h"

enum { BYTE_ORDER_MARK = 0xFEFF };

static int is_blank(const cm_seg_text *text, ptrdiff_t start, ptrdiff_t marked_end) {
    return cm_seg_kind(cm_seg_character(text, start)) == CM_SEG_SPACE && marked_end < 0;
}

ptrdiff_t cm_seg_join(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                      const uint32_t *separator, ptrdiff_t separator_length, int punctuation,
                      uint32_t *output) {
    const uint32_t *points = text->points;
    uint32_t *next = output;
    ptrdiff_t start = 0, gap = 0;
    for (ptrdiff_t word = 0; word < words; word++) {
        ptrdiff_t end = ends[word] < 0 ? ~ends[word] : ends[word];
        if (is_blank(text, start, ends[word])) {
            for (ptrdiff_t i = start; i < end; i++)
                if (points[i] == '\n') *next++ = '\n', gap = 0;
        } else if (punctuation || ends[word] >= 0) {
            for (ptrdiff_t i = 0; i < gap; i++) *next++ = separator[i];
            /* Most words have one or two characters, and which is unpredictable. */
            next[0] = points[start];
            for (ptrdiff_t i = 1; i < end - start - 1; i++) next[i] = points[start + i];
            next += end - start;
            next[-1] = points[end - 1];
            gap = separator_length;
        }
        start = end;
    }
    return next - output;
}

/* Writes a number that is not negative, and a tab. Returns where they end. */
static uint32_t *write_field(int64_t number, uint32_t *output) {
    for (int64_t rest = number; rest > 9; rest /= 10) output++;
    uint32_t *digit = output;
    for (; number > 9; number /= 10) *digit-- = (uint32_t)('0' + number % 10);
    *digit = (uint32_t)('0' + number);
    output[1] = '\t';
    return output + 2;
}

ptrdiff_t cm_seg_tabulate(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                          int64_t line, int64_t offset, int punctuation, uint32_t *output) {
    const uint32_t *points = text->points;
    uint32_t *next = output;
    int64_t line_start = -offset;
    for (ptrdiff_t word = 0, start = 0, end; word < words; word++, start = end) {
        end = ends[word] < 0 ? ~ends[word] : ends[word];
        if (is_blank(text, start, ends[word])) {
            for (ptrdiff_t i = start; i < end; i++) {
                line += points[i] == '\n';
                if (points[i] == '\n' || (points[i] == BYTE_ORDER_MARK && i == line_start))
                    line_start = i + 1;
            }
        } else if (punctuation || ends[word] >= 0) {
            next = write_field(line, next);
            next = write_field(start - line_start, next);
            next = write_field(end - line_start, next);
            for (ptrdiff_t i = start; i < end; i++) *next++ = points[i];
            *next++ = '\n';
        }
    }
    return next - output;
}
