/* A trie of the user's words over folded code points, held in one growing hash table. */
#ifndef CM_SEGMENT_DICTIONARY_H
#define CM_SEGMENT_DICTIONARY_H

#include "units.h"

/* A word's value is 0 if it is absent, CM_SEG_KEEP if it is always kept whole, another positive
 * number for a bonus, and -n if it is to be split after n units. */
enum { CM_SEG_KEEP = INT32_MAX, CM_SEG_MAX_WORD = 255, CM_SEG_OPENING_BITS = 15 };

/* A bucket is one cache line of branches, filled in order. */
enum { CM_SEG_BUCKET = 4, CM_SEG_CODE_BITS = 21, CM_SEG_FILTER_BITS = 16 };

/* A word's first character is a node without a branch, so a branch spells two or more. */
typedef struct {
    uint64_t key;  /* the parent node, the code, and a filter of the next codes; 0 if free */
    uint32_t node; /* 0 if no longer word goes this way */
    int32_t value;
} cm_seg_branch;

/* All zeros is an empty dictionary. */
typedef struct {
    cm_seg_branch *branches;
    size_t capacity, used;
    uint32_t parents; /* branches with a node */
    int splits_words;
    uint32_t openings[1 << CM_SEG_OPENING_BITS]; /* a filter of words' first keys */
} cm_seg_dictionary;

/* Sets the value of a word of 1 to CM_SEG_MAX_WORD characters. One character keeps the value 0. */
int cm_seg_set_word(const cm_seg_text *word, int32_t value, cm_seg_dictionary *dictionary);

/* Makes room for this many branches in all. Words otherwise make their own, step by step. */
int cm_seg_reserve(size_t branches, cm_seg_dictionary *dictionary);

/* Hints that a word will be set: the first well before, the second just before. */
void cm_seg_fetch_opening(const cm_seg_dictionary *dictionary, const cm_seg_text *word);
void cm_seg_fetch_branches(const cm_seg_dictionary *dictionary, const cm_seg_text *word);

/* The value of characters [start, end). */
int32_t cm_seg_word_value(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                          ptrdiff_t start, ptrdiff_t end);

int cm_seg_copy_dictionary(const cm_seg_dictionary *source, cm_seg_dictionary *copy);
void cm_seg_free_dictionary(cm_seg_dictionary *dictionary);

/* The node of the words that start with character i. */
static inline uint32_t cm_seg_first_node(const cm_seg_text *text, ptrdiff_t i) {
    return cm_seg_code(cm_seg_character(text, i)) + 1;
}

/* The way from a node through character i, with an empty filter. */
static inline uint64_t cm_seg_branch_key(uint32_t node, const cm_seg_text *text, ptrdiff_t i) {
    uint64_t code = cm_seg_code(cm_seg_character(text, i));
    return ((uint64_t)node << CM_SEG_CODE_BITS | code) << CM_SEG_FILTER_BITS;
}

static inline int cm_seg_has_key(const cm_seg_branch *branch, uint64_t key) {
    return branch->key - key < 1 << CM_SEG_FILTER_BITS;
}

/* The bit that stands for this key in its parent's filter. */
static inline int cm_seg_filter_bit(uint64_t key) {
    return (int)(key >> CM_SEG_FILTER_BITS) & (CM_SEG_FILTER_BITS - 1);
}

/* False if no word goes on from the branch by this key. */
static inline int cm_seg_may_follow(const cm_seg_branch *branch, uint64_t key) {
    return (int)(branch->key >> cm_seg_filter_bit(key)) & 1;
}

static inline uint32_t cm_seg_key_hash(uint64_t key) {
    return (uint32_t)(key * (0x9E3779B97F4A7C15u >> CM_SEG_FILTER_BITS | 1) >> 32);
}

/* A first key sets two bits of one of the openings. */
static inline uint32_t cm_seg_opening(uint64_t first_key, uint32_t *bits) {
    uint32_t hash = cm_seg_key_hash(first_key);
    *bits = 1u << (hash & 31) | 1u << (hash >> 8 & 31);
    return hash >> (32 - CM_SEG_OPENING_BITS);
}

/* False if no word starts with the two characters of this key. */
static inline int cm_seg_may_start_word(const cm_seg_dictionary *dictionary, uint64_t first_key) {
    uint32_t bits, present = dictionary->openings[cm_seg_opening(first_key, &bits)];
    return (present & bits) == bits;
}

/* The first slot of the key's bucket. */
static inline size_t cm_seg_home(const cm_seg_dictionary *dictionary, uint64_t key) {
    return (size_t)((uint64_t)cm_seg_key_hash(key) * dictionary->capacity >> 32) &
           -(size_t)CM_SEG_BUCKET;
}

/* The branch with this key, or else a free slot in the bucket where it would go. Which slot that
 * is cannot be predicted, so only an overflowing bucket makes the code jump. Its first
 * detour is the other line of a pair, which processors tend to fetch together. */
static inline cm_seg_branch *cm_seg_search_from(const cm_seg_dictionary *dictionary, size_t home,
                                                uint64_t key) {
    for (size_t detour = 0;; detour += CM_SEG_BUCKET) {
        cm_seg_branch *bucket = dictionary->branches + (home ^ detour);
        cm_seg_branch *slot =
            bucket + (3 - 3 * cm_seg_has_key(bucket, key) - 2 * cm_seg_has_key(bucket + 1, key) -
                      cm_seg_has_key(bucket + 2, key));
        if (cm_seg_has_key(slot, key) + (slot->key == 0)) return slot;
    }
}

/* The same, in a dictionary that is not empty. */
static inline cm_seg_branch *cm_seg_find_branch(const cm_seg_dictionary *dictionary, uint64_t key) {
    return cm_seg_search_from(dictionary, cm_seg_home(dictionary, key), key);
}

#endif
