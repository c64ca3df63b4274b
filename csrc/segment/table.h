/* A perfect hash table from n-grams to rows of weights: a look-up reads one slot and never
 * probes, so many look-ups can be in flight at once. */
#ifndef CM_SEGMENT_TABLE_H
#define CM_SEGMENT_TABLE_H

#include <stddef.h>
#include <stdint.h>

#include "memory.h"

/* A key is 16 bits a symbol, oldest first. An entry is (key << CM_SEG_LANE_BITS) | lane.
 * Any few weights within CM_SEG_MAX_WEIGHT can be summed in 16 bits. */
enum { CM_SEG_LANE_BITS = 4, CM_SEG_MAX_WEIGHT = 4095 };

/* A slot is one 64-bit header and then its weights. The header of a trigram is its key. That of a
 * bigram holds the key in its low half, and in its high half a filter of the symbols that follow
 * it in some trigram. An unused slot is all zeros, which is also a valid answer for key 0. */
enum { CM_SEG_BIGRAM_WORDS = 3, CM_SEG_TRIGRAM_WORDS = 5 };

/* A pilot chooses one of a few variants of the hash, and a shift below CM_SEG_SHIFTS to add to it.
 * All shifts can be tried at once, which makes the table quick to build. */
enum { CM_SEG_SHIFTS = 32 };

typedef struct {
    uint64_t *slots;
    uint8_t *pilots; /* for each bucket, what gives its keys free slots */
    uint64_t slot_count, bucket_count, seed;
    int slot_words;
} cm_seg_table;

static inline uint64_t cm_seg_hash(const cm_seg_table *table, uint64_t key) {
    uint64_t mixed = (key + table->seed) * 0x9E3779B97F4A7C15u;
    return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9u;
}

static inline uint64_t cm_seg_bucket(const cm_seg_table *table, uint64_t hash) {
    return (hash >> 32) * table->bucket_count >> 32;
}

static inline uint64_t cm_seg_position(const cm_seg_table *table, uint64_t hash, uint64_t pilot) {
    uint64_t mixed = (hash + (pilot / CM_SEG_SHIFTS) * (hash << 8)) * 0xD6E8FEB86659FD93u;
    return ((mixed >> 32) * (table->slot_count - CM_SEG_SHIFTS) >> 32) + pilot % CM_SEG_SHIFTS;
}

/* The only slot that can hold this key. */
static inline uint64_t *cm_seg_slot(const cm_seg_table *table, uint64_t key) {
    uint64_t hash = cm_seg_hash(table, key);
    uint64_t position = cm_seg_position(table, hash, table->pilots[cm_seg_bucket(table, hash)]);
    return table->slots + position * (uint64_t)table->slot_words;
}

static inline uint64_t cm_seg_follower_bit(uint64_t symbol) {
    return (uint64_t)1 << (32 + (symbol & 31));
}

/* The number of runs of equal keys among the entries. */
ptrdiff_t cm_seg_count_keys(const uint64_t *entries, ptrdiff_t count);

/* Gives each key among the sorted entries a slot, and each entry its weight. The caller provides
 * zeroed slots and pilots, fewer than 2^31 of each. Half a bucket and 1.25 slots for each key are
 * enough, with 2 * CM_SEG_SHIFTS slots more. CM_BAD_ARGUMENT if a lane lies outside the slot. */
int cm_seg_fill_table(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                      cm_seg_table *table);

/* Adds weights to their entries, saturating. CM_BAD_ARGUMENT if one has no place in the table. */
int cm_seg_add_weights(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                       cm_seg_table *table);

/* Records each trigram in its first bigram's filter. CM_BAD_ARGUMENT if that bigram is absent. */
int cm_seg_mark_followers(const uint64_t *trigram_entries, ptrdiff_t count, cm_seg_table *bigrams);

#endif
