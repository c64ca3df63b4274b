/* Groups code points into units, the pieces of text that are never split. */
#ifndef CM_SEGMENT_UNITS_H
#define CM_SEGMENT_UNITS_H

#include <stddef.h>
#include <stdint.h>

#include "watch.h"

/* A character and a unit are both described by (kind << CM_SEG_KIND_SHIFT) | code. A character's
 * code is its folded code point. The character table has CM_SEG_CODES such entries. */
enum { CM_SEG_CODES = 0x40000, CM_SEG_KIND_SHIFT = 24, CM_SEG_CODE_MASK = 0x1FFFFF };

/* Kinds from CM_SEG_SIGN on always stand alone. These values are saved in the character table. */
enum {
    CM_SEG_HAN,
    CM_SEG_HAN_DIGIT,
    CM_SEG_DIGIT,
    CM_SEG_LETTER,
    CM_SEG_MARK,
    CM_SEG_NAME_DOT = CM_SEG_MARK, /* a unit's kind; marks never make a unit of their own kind */
    CM_SEG_SIGN,
    CM_SEG_PUNCTUATION,
    CM_SEG_SPACE
};

/* Codes of units that the model sees as a class. They take the place of control characters, and
 * are saved in models. The first two are also the numbers of their symbols. */
enum {
    CM_SEG_BOUNDARY,
    CM_SEG_UNKNOWN,
    CM_SEG_ONE_DIGIT, /* followed by two, three, four and more digits */
    CM_SEG_DECIMAL = CM_SEG_ONE_DIGIT + 5,
    CM_SEG_PERCENTAGE,
    CM_SEG_HAN_NUMBER,
    CM_SEG_ONE_LETTER,
    CM_SEG_LETTERS,
    CM_SEG_URL,
    CM_SEG_CLASS_CODES
};

typedef struct {
    const uint32_t *characters; /* the character table */
    const uint32_t *points;
    ptrdiff_t length;
} cm_seg_text;

static inline int cm_seg_kind(uint32_t entry) { return (int)(entry >> CM_SEG_KIND_SHIFT); }
static inline uint32_t cm_seg_code(uint32_t entry) { return entry & CM_SEG_CODE_MASK; }

/* The description of character i, which must exist. */
static inline uint32_t cm_seg_character(const cm_seg_text *text, ptrdiff_t i) {
    uint32_t point = text->points[i];
    if (point < CM_SEG_CODES) return text->characters[point];
    uint32_t kind = point >> 12 == 0xE0 ? CM_SEG_MARK : CM_SEG_SIGN; /* tags and selectors */
    return kind << CM_SEG_KIND_SHIFT | cm_seg_code(point);
}

/* Describes each unit and gives its offset, then adds a boundary unit at the text's length.
 * Both outputs need room for length + 1 values. Returns the count, that boundary included. */
ptrdiff_t cm_seg_scan(const cm_seg_text *text, cm_seg_watch *watch, uint32_t *units,
                      ptrdiff_t *starts);

/* Looks up each unit's symbol in symbol_of[CM_SEG_CODES], and sets forced[i] where a word must
 * end after unit i. */
void cm_seg_name_units(const uint16_t *symbol_of, const uint32_t *units, ptrdiff_t count,
                       uint16_t *symbols, uint8_t *forced);

#endif
