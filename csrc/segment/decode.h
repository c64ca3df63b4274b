/* The whole way from a text to its words. */
#ifndef CM_SEGMENT_DECODE_H
#define CM_SEGMENT_DECODE_H

#include "dictionary.h"
#include "lattice.h"

/* Writes the offset at which each word ends, complemented (~end) for punctuation and space. Needs
 * room for one offset a character. Single characters are merged if there is a `lexicon`. Returns
 * the number of words, or 0 if the lattice's watch stops the work. */
ptrdiff_t cm_seg_decode(const cm_seg_model *model, const cm_seg_dictionary *dictionary,
                        const cm_seg_dictionary *lexicon, const cm_seg_text *text,
                        cm_seg_lattice *lattice, ptrdiff_t *ends);

#endif
