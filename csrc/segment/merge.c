#include "merge.h"

#include "status.h"

int cm_seg_add_mergeable(const cm_seg_text *lines, cm_seg_dictionary *lexicon) {
    int status = CM_OK;
    for (ptrdiff_t start = 0, end = 0; end <= lines->length && status == CM_OK; end++) {
        if (end < lines->length && lines->points[end] != '\n') continue;
        cm_seg_text word = {lines->characters, lines->points + start, end - start};
        if (word.length > 1 && word.length <= CM_SEG_MAX_MERGED)
            status = cm_seg_set_word(&word, 1, lexicon);
        start = end + 1;
    }
    return status;
}

/* Whether unit i is one Han character that ends a word. */
static int closes_word(const cm_seg_lattice *lattice, ptrdiff_t i) {
    return (lattice->path[i] & 1) & (cm_seg_kind(lattice->units[i]) == CM_SEG_HAN) &
           (lattice->starts[i + 1] - lattice->starts[i] == 1);
}

void cm_seg_merge_singles(const cm_seg_dictionary *lexicon, const cm_seg_dictionary *dictionary,
                          const cm_seg_text *text, cm_seg_lattice *lattice) {
    ptrdiff_t units = lattice->count - 1;
    for (ptrdiff_t first = 0; first < units - 1; first++) {
        if (cm_seg_must_stop(&lattice->watch, first)) return;
        int opens = first == 0 || lattice->path[first - 1] & 1;
        if (!(opens & closes_word(lattice, first) & closes_word(lattice, first + 1))) continue;
        ptrdiff_t length = 2, start = lattice->starts[first];
        while (length < CM_SEG_MAX_MERGED && first + length < units &&
               closes_word(lattice, first + length))
            length++;
        for (; length > 1; length--) {
            int32_t value = cm_seg_word_value(dictionary, text, start, start + length);
            if ((value ? value : cm_seg_word_value(lexicon, text, start, start + length)) > 0)
                break;
        }
        for (; length > 1; length--) lattice->path[first++] = 0;
    }
}
