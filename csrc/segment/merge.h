/* Joins adjacent one-character words that spell a known word. */
#ifndef CM_SEGMENT_MERGE_H
#define CM_SEGMENT_MERGE_H

#include "dictionary.h"
#include "lattice.h"

enum { CM_SEG_MAX_MERGED = 8 };

/* Adds each line of the text that is short enough to be the result of merging. */
int cm_seg_add_mergeable(const cm_seg_text *lines, cm_seg_dictionary *lexicon);

/* Changes lattice->path, taking the longest word from the left. A word is known if the user's
 * dictionary favours it, or has no view of it and the lexicon holds it. */
void cm_seg_merge_singles(const cm_seg_dictionary *lexicon, const cm_seg_dictionary *dictionary,
                          const cm_seg_text *text, cm_seg_lattice *lattice);

#endif
