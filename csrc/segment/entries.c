#include "entries.h"

#include <math.h>

#include "status.h"
#include "viterbi.h"

/* A preferred word is made level with its best split, and then gains something at each joint. */
static int32_t value_of(double frequency, cm_seg_lattice *word) {
    if (frequency < 0) return frequency == CM_SEG_ALWAYS_WHOLE ? CM_SEG_KEEP : 0;
    if (frequency == 0) return (int32_t)-cm_seg_best_split(word);
    int64_t gain = (int64_t)(CM_SEG_NAT * (3 + log1p(frequency) / 2) + 0.5);
    return (int32_t)(cm_seg_shortfall(word) + gain * (word->count - 2));
}

int cm_seg_set_entries(const cm_seg_model *model, const cm_seg_entry *entries, ptrdiff_t count,
                       cm_seg_lattice *lattice, cm_seg_dictionary *dictionary) {
    /* All are weighed in one lattice, so that the cache misses overlap. Each ends in a boundary. */
    lattice->count = 0;
    for (ptrdiff_t n = 0; n < count; n++) {
        cm_seg_fetch_opening(dictionary, &entries[n].word);
        lattice->count +=
            cm_seg_scan(&entries[n].word, &lattice->watch, lattice->units + lattice->count,
                        lattice->starts + lattice->count);
    }
    cm_seg_name_lattice(model, lattice);
    cm_seg_weigh_lattice(model, lattice);
    cm_seg_lattice word = *lattice;
    int status = CM_OK;
    for (ptrdiff_t n = 0; n < count && status == CM_OK; n++) {
        cm_seg_fetch_branches(dictionary, &entries[n].word);
        for (word.count = 1; word.starts[word.count - 1] < entries[n].word.length;) word.count++;
        status =
            cm_seg_set_word(&entries[n].word, value_of(entries[n].frequency, &word), dictionary);
        word.starts += word.count, word.nodes += word.count;
        word.edges += word.count, word.forced += word.count;
    }
    return status;
}
