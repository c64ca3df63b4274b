/* The best path through a lattice, with dictionary words as extra edges. */
#ifndef CM_SEGMENT_VITERBI_H
#define CM_SEGMENT_VITERBI_H

#include "dictionary.h"
#include "lattice.h"

/* Fills lattice->path and returns its weight. Without a dictionary, `text` may be NULL too. */
int64_t cm_seg_viterbi(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                       cm_seg_lattice *lattice);

/* For the lattice of one word: how far the whole word falls short of the best path, or 0. */
int64_t cm_seg_shortfall(cm_seg_lattice *lattice);

/* For the lattice of one word: after how many units it splits best, or 0 if it is one unit. */
ptrdiff_t cm_seg_best_split(cm_seg_lattice *lattice);

#endif
