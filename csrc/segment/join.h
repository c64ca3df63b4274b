/* Writes decoded text as lines of words, without making an object of each word. */
#ifndef CM_SEGMENT_JOIN_H
#define CM_SEGMENT_JOIN_H

#include "units.h"

/* Writes the words that cm_seg_word_ends found, with the separator between those of one line. Of
 * white space only line feeds stay. Needs room for the text and a separator for each word, and
 * returns the number of characters written. */
ptrdiff_t cm_seg_join(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                      const uint32_t *separator, ptrdiff_t separator_length, int punctuation,
                      uint32_t *output);

#endif
