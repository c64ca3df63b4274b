#include "join.h"

ptrdiff_t cm_seg_join(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                      const uint32_t *separator, ptrdiff_t separator_length, int punctuation,
                      uint32_t *output) {
    const uint32_t *points = text->points;
    uint32_t *next = output;
    ptrdiff_t start = 0, gap = 0;
    for (ptrdiff_t word = 0; word < words; word++) {
        ptrdiff_t end = ends[word] < 0 ? ~ends[word] : ends[word];
        if (cm_seg_kind(cm_seg_character(text, start)) == CM_SEG_SPACE && ends[word] < 0) {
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
