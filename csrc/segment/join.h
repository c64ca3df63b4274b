/* Writes decoded text as lines of words or as a table, without making an object of each word. */
#ifndef CM_SEGMENT_JOIN_H
#define CM_SEGMENT_JOIN_H

#include "units.h"

/* Writes the words that cm_seg_decode found, with the separator between those of one line. Of
 * white space only line feeds stay. Needs room for the text and a separator for each word, and
 * returns the number of characters written. */
ptrdiff_t cm_seg_join(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                      const uint32_t *separator, ptrdiff_t separator_length, int punctuation,
                      uint32_t *output);

/* The characters that a row of the table needs beside its word. */
enum { CM_SEG_ROW_ROOM = 3 * 20 + 1 };

/* Writes a row for each word but white space: its line, start, end and text, with tabs between.
 * The text starts at `offset` in line `line`. Byte order marks that open a line are not counted. */
ptrdiff_t cm_seg_tabulate(const cm_seg_text *text, const ptrdiff_t *ends, ptrdiff_t words,
                          int64_t line, int64_t offset, int punctuation, uint32_t *output);

#endif
