#include "decode.h"

#include <string.h>

#include "merge.h"
#include "viterbi.h"

static ptrdiff_t write_ends(const cm_seg_lattice *lattice, const uint8_t *path, ptrdiff_t *ends) {
    ptrdiff_t words = 0, units = lattice->count - 1;
    int first = 1;
    for (ptrdiff_t i = 0; i < units; i++) {
        int kind = cm_seg_kind(lattice->units[i]);
        /* Only a word's last unit leaves its offset, so `first` makes it the word's only one. */
        int separates = first & ((kind >= CM_SEG_PUNCTUATION) | (kind == CM_SEG_NAME_DOT));
        ends[words] = lattice->starts[i + 1] ^ -(ptrdiff_t)separates;
        first = path[i] & 1;
        words += first;
    }
    return words;
}

/* A single unit leaves the model no choice, and nor does most text in other scripts. */
static int has_choice(const cm_seg_dictionary *dictionary, const cm_seg_lattice *lattice) {
    return lattice->count > 2 && (dictionary->used || !lattice->forced[0] ||
                                  memchr(lattice->forced, 0, (size_t)lattice->count));
}

ptrdiff_t cm_seg_decode(const cm_seg_model *model, const cm_seg_dictionary *dictionary,
                        const cm_seg_dictionary *lexicon, const cm_seg_text *text,
                        cm_seg_lattice *lattice, ptrdiff_t *ends) {
    const int *stopped = &lattice->watch.stopped;
    lattice->count = cm_seg_scan(text, &lattice->watch, lattice->units, lattice->starts);
    if (*stopped) return 0;
    cm_seg_name_lattice(model, lattice);
    if (!has_choice(dictionary, lattice)) return write_ends(lattice, lattice->forced, ends);
    cm_seg_weigh_lattice(model, lattice);
    if (!*stopped) cm_seg_viterbi(dictionary, text, lattice);
    if (!*stopped && lexicon) cm_seg_merge_singles(lexicon, dictionary, text, lattice);
    return *stopped ? 0 : write_ends(lattice, lattice->path, ends);
}
