/* A trie of the user's words over folded code points, held in one growing hash table. */
#ifndef CM_SEGMENT_DICTIONARY_H
#define CM_SEGMENT_DICTIONARY_H

#include "units.h"

/* A word's value is 0 if it is absent, CM_SEG_KEEP if it is always kept whole, another positive
 * number for a bonus, and -n if it is to be split after n units. */
enum { CM_SEG_KEEP = INT32_MAX, CM_SEG_MAX_WORD = 255, CM_SEG_OPENING_BITS = 20 };

typedef struct {
    uint64_t key;  /* the parent node and the code */
    uint32_t node; /* 0 in a free slot, and for the root */
    int32_t value;
} cm_seg_branch;

/* All zeros is an empty dictionary. */
typedef struct {
    cm_seg_branch *branches;
    size_t capacity, used;
    int splits_words;
    uint8_t openings[1 << (CM_SEG_OPENING_BITS - 3)]; /* a filter of words' first two characters */
} cm_seg_dictionary;

/* Sets the value of a word of 1 to CM_SEG_MAX_WORD characters. */
int cm_seg_set_word(const cm_seg_text *word, int32_t value, cm_seg_dictionary *dictionary);

int cm_seg_copy_dictionary(const cm_seg_dictionary *source, cm_seg_dictionary *copy);
void cm_seg_free_dictionary(cm_seg_dictionary *dictionary);

static inline uint32_t cm_seg_opening(const cm_seg_text *text, ptrdiff_t start) {
    uint32_t pair = cm_seg_code(cm_seg_character(text, start)) << 16 ^
                    cm_seg_code(cm_seg_character(text, start + 1));
    return pair * 0x9E3779B1u >> (32 - CM_SEG_OPENING_BITS);
}

/* False if no word starts with the two characters at `start`, which must both exist. */
static inline int cm_seg_may_start_word(const cm_seg_dictionary *dictionary,
                                        const cm_seg_text *text, ptrdiff_t start) {
    uint32_t bit = cm_seg_opening(text, start);
    return dictionary->openings[bit >> 3] >> (bit & 7) & 1;
}

static inline uint64_t cm_seg_branch_key(uint32_t node, uint32_t character) {
    return (uint64_t)node << 32 | cm_seg_code(character);
}

static inline size_t cm_seg_home(const cm_seg_dictionary *dictionary, uint64_t key) {
    uint64_t mixed = key * 0x9E3779B97F4A7C15u;
    return (size_t)((mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9u >> 32) & (dictionary->capacity - 1);
}

/* The slot that holds this key, or the free one where it would go. */
static inline cm_seg_branch *cm_seg_find_branch(const cm_seg_dictionary *dictionary, uint64_t key) {
    for (size_t i = cm_seg_home(dictionary, key);; i++) {
        cm_seg_branch *branch = &dictionary->branches[i & (dictionary->capacity - 1)];
        if (!branch->node || branch->key == key) return branch;
    }
}

/* Follows characters [start, end), at least one, down from a node of a dictionary that is not
 * empty. NULL if no word goes that way. */
static inline const cm_seg_branch *cm_seg_descend(const cm_seg_dictionary *dictionary,
                                                  uint32_t node, const cm_seg_text *text,
                                                  ptrdiff_t start, ptrdiff_t end) {
    const cm_seg_branch *branch;
    do {
        branch =
            cm_seg_find_branch(dictionary, cm_seg_branch_key(node, cm_seg_character(text, start)));
        node = branch->node;
    } while (node && ++start < end);
    return node ? branch : NULL;
}

#endif
