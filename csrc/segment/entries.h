/* Turns the user's words and frequencies into the values of a dictionary. */
#ifndef CM_SEGMENT_ENTRIES_H
#define CM_SEGMENT_ENTRIES_H

#include "dictionary.h"
#include "lattice.h"

/* Frequency 0 splits a word at the best place. These two stand for no frequency and no entry. */
enum { CM_SEG_ALWAYS_WHOLE = -1, CM_SEG_REMOVED = -2 };

typedef struct {
    cm_seg_text word;
    double frequency; /* finite */
} cm_seg_entry;

/* Sets the words in order. The lattice needs room for them all, each with one more character. */
int cm_seg_set_entries(const cm_seg_model *model, const cm_seg_entry *entries, ptrdiff_t count,
                       cm_seg_lattice *lattice, cm_seg_dictionary *dictionary);

#endif
