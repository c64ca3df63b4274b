/* The lattice of all segmentations of a text.
 *
 * Let b[i] be 1 where a word starts at unit i. The tag of unit i is the pair (b[i], b[i+1]): M, E,
 * B and S are 0 to 3, so every path spells a legal tag sequence. The state after unit i is the
 * three bits (b[i-1], b[i], b[i+1]), which are two tags, and an edge into it adds b[i-2] in front.
 */
#ifndef CM_SEGMENT_LATTICE_H
#define CM_SEGMENT_LATTICE_H

#include "table.h"
#include "units.h"

/* A weight of CM_SEG_NAT is one unit of natural logarithm. */
enum { CM_SEG_STATES = 8, CM_SEG_NAT = 128, CM_SEG_GROUPS = 32 };

typedef struct {
    int16_t of[CM_SEG_STATES];
} cm_seg_row;

/* A symbol's weights for the state after it, the next state, and the state before it. */
typedef struct {
    cm_seg_row here, after, before;
} cm_seg_unigram;

typedef struct {
    const uint32_t *characters;     /* CM_SEG_CODES */
    const uint16_t *symbol_of;      /* CM_SEG_CODES */
    const cm_seg_unigram *unigrams; /* by symbol */
    const uint8_t *groups;          /* by symbol, below CM_SEG_GROUPS */
    const cm_seg_row *group_pairs;  /* by previous group, then this group */
    const cm_seg_row *repeats; /* 4: bit 0 if the symbol is the last one, bit 1 the one before */
    cm_seg_table bigrams, trigrams;
    int weighs_context; /* may be 0 if cm_seg_has_context_weights is */
} cm_seg_model;

/* What dictionary words of three and of two units gain by ending at a unit. Such a word is one edge
 * or one state of the lattice, so the recursion adds this as it goes. */
typedef struct {
    int32_t of_three, of_two;
} cm_seg_bonus;

/* Of the other dictionary words, the best that ends at a unit, in one of the two states it can end
 * in. */
typedef struct {
    int64_t score;
    uint16_t length; /* in units; 0 for none */
    uint8_t from;    /* the state before the word */
} cm_seg_arrival;

typedef struct {
    ptrdiff_t count; /* units, the closing boundary included */
    ptrdiff_t *starts;
    const int16_t **edges; /* 16 weights a unit */
    cm_seg_arrival *arrivals;
    cm_seg_bonus *bonuses;
    cm_seg_row *nodes;
    uint32_t *units;
    uint16_t *symbols; /* two boundaries precede them and one follows */
    uint8_t *forced;   /* a word must end after this unit */
    uint8_t *choices;  /* bit s: the oldest bit of the best edge into state s */
    uint8_t *path;     /* the best path's state after each unit: odd where a word ends */
    cm_seg_watch watch;
} cm_seg_lattice;

extern const int16_t cm_seg_no_weights[2 * CM_SEG_STATES];

/* Whether any weight for neighbours, groups or repeats is not 0. Counts alone give none. */
int cm_seg_has_context_weights(const cm_seg_model *model, ptrdiff_t symbols);

/* Makes room for texts of up to `length` characters. Dictionaries need `with_words`. */
int cm_seg_open_lattice(ptrdiff_t length, int with_words, cm_seg_lattice *lattice);
void cm_seg_close_lattice(cm_seg_lattice *lattice);

/* Once cm_seg_scan has put the units in place, these find their symbols and forced ends, and then
 * weigh every state and edge. */
void cm_seg_name_lattice(const cm_seg_model *model, cm_seg_lattice *lattice);
void cm_seg_weigh_lattice(const cm_seg_model *model, cm_seg_lattice *lattice);

/* All three steps. */
void cm_seg_fill_lattice(const cm_seg_model *model, const cm_seg_text *text,
                         cm_seg_lattice *lattice);

/* The logarithm of the summed weight of all paths, in nats. */
double cm_seg_forward(cm_seg_lattice *lattice);

#endif
