#include "table.h"

#include <stdlib.h>
#include <string.h>

#include "status.h"

enum { MAX_BUCKET = 24, SEEDS = 16, BATCH = 64 };

static uint64_t key_of(uint64_t entry) { return entry >> CM_SEG_LANE_BITS; }

static int starts_key(const uint64_t *entries, ptrdiff_t i) {
    return i == 0 || key_of(entries[i]) != key_of(entries[i - 1]);
}

ptrdiff_t cm_seg_count_keys(const uint64_t *entries, ptrdiff_t count) {
    ptrdiff_t keys = 0;
    for (ptrdiff_t i = 0; i < count; i++) keys += starts_key(entries, i);
    return keys;
}

/* What choosing the pilots needs. */
typedef struct {
    uint64_t *hashes;  /* of the keys, in order */
    uint64_t *grouped; /* the same, by bucket */
    uint32_t *firsts;  /* where each bucket starts in `grouped`, and where the last one ends */
    uint32_t *order;   /* the buckets, largest first */
    uint32_t *taken;   /* a bit for each slot */
} plan;

/* The bits of CM_SEG_SHIFTS slots from this one on. */
static uint32_t taken_from(const uint32_t *taken, uint64_t slot) {
    return (uint32_t)(((uint64_t)taken[slot / 32 + 1] << 32 | taken[slot / 32]) >> slot % 32);
}

/* The place of the lowest bit that is not set: the exponent of that bit as a float. */
static uint32_t lowest_zero(uint32_t bits) {
    union {
        float number;
        uint32_t pattern;
    } bit = {(float)(~bits & (bits + 1))};
    return (bit.pattern >> 23) - 127;
}

static uint32_t flip(uint32_t *taken, uint64_t slot) {
    return (taken[slot / 32] ^= 1u << slot % 32) >> slot % 32 & 1;
}

/* Finds a pilot that sends these hashes to free slots, and takes them. Returns 0 if none does. */
static int place_bucket(const cm_seg_table *table, const uint64_t *hashes, uint32_t size,
                        uint32_t *taken, uint8_t *pilot) {
    for (uint64_t variant = 0; variant <= UINT8_MAX; variant += CM_SEG_SHIFTS) {
        uint64_t slots[MAX_BUCKET];
        uint32_t blocked = 0, distinct = 1;
        for (uint32_t k = 0; k < size; k++) {
            slots[k] = cm_seg_position(table, hashes[k], variant);
            blocked |= taken_from(taken, slots[k]);
        }
        if (blocked == UINT32_MAX) continue;
        uint64_t shift = lowest_zero(blocked);
        *pilot = (uint8_t)(variant + shift);
        for (uint32_t k = 0; k < size; k++) distinct &= flip(taken, slots[k] + shift);
        if (distinct) return 1;
        for (uint32_t k = 0; k < size; k++) flip(taken, slots[k] + shift);
    }
    return 0;
}

/* Sorts the keys by bucket and the buckets by size. Returns 0 if one is too large. */
static int group_keys(const cm_seg_table *table, ptrdiff_t keys, plan work) {
    uint32_t ranks[MAX_BUCKET + 1] = {0}, total = 0;
    memset(work.firsts, 0, (size_t)(table->bucket_count + 1) * sizeof *work.firsts);
    for (ptrdiff_t k = 0; k < keys; k++) work.firsts[cm_seg_bucket(table, work.hashes[k])]++;
    for (uint64_t bucket = 0; bucket < table->bucket_count; bucket++) {
        if (work.firsts[bucket] > MAX_BUCKET) return 0;
        ranks[work.firsts[bucket]]++;
    }
    for (int size = MAX_BUCKET; size > 0; size--) ranks[size - 1] += ranks[size];
    for (uint32_t bucket = 0; bucket < table->bucket_count; bucket++) {
        work.order[--ranks[work.firsts[bucket]]] = bucket;
        work.firsts[bucket] = total += work.firsts[bucket];
    }
    work.firsts[table->bucket_count] = total;
    for (ptrdiff_t k = 0; k < keys; k++)
        work.grouped[--work.firsts[cm_seg_bucket(table, work.hashes[k])]] = work.hashes[k];
    return 1;
}

/* Tries the table's seed. */
static int choose_pilots(const uint64_t *entries, ptrdiff_t count, plan work, cm_seg_table table) {
    ptrdiff_t keys = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        work.hashes[keys] = cm_seg_hash(&table, key_of(entries[i]));
        keys += starts_key(entries, i);
    }
    if (!group_keys(&table, keys, work)) return 0;
    memset(work.taken, 0, (size_t)(table.slot_count / 32 + 1) * sizeof *work.taken);
    for (uint64_t rank = 0; rank < table.bucket_count; rank++) {
        uint32_t bucket = work.order[rank], first = work.firsts[bucket];
        uint32_t size = work.firsts[bucket + 1] - first;
        if (!size) break;
        if (!place_bucket(&table, work.grouped + first, size, work.taken, table.pilots + bucket))
            return 0;
    }
    return 1;
}

/* The slots of up to BATCH entries, all fetched together. `dropped` is how many of each key's
 * last bits to leave out. Returns the number of slots. */
static int fetch_slots(const cm_seg_table table, const uint64_t *entries, ptrdiff_t count,
                       int dropped, uint64_t **slots) {
    int size = count < BATCH ? (int)count : BATCH;
    for (int i = 0; i < size; i++) {
        slots[i] = cm_seg_slot(&table, key_of(entries[i]) >> dropped);
        CM_PREFETCH(slots[i]);
    }
    return size;
}

/* With `is_new`, the slots take the entries' keys. Otherwise they must have them. */
static int store_weights(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                         int is_new, const cm_seg_table table) {
    uint64_t key_mask = table.slot_words == CM_SEG_BIGRAM_WORDS ? UINT32_MAX : UINT64_MAX;
    for (; count > 0; count -= BATCH) {
        uint64_t *slots[BATCH];
        int size = fetch_slots(table, entries, count, 0, slots);
        for (int i = 0; i < size; i++, entries++, weights++) {
            int lane = (int)(*entries & ((1 << CM_SEG_LANE_BITS) - 1));
            if (is_new) *slots[i] = key_of(*entries);
            if ((*slots[i] & key_mask) != key_of(*entries) || lane >= 4 * (table.slot_words - 1))
                return CM_BAD_ARGUMENT;
            int16_t *weight = (int16_t *)(slots[i] + 1) + lane;
            int sum = is_new ? *weights : *weight + *weights;
            if (abs(sum) > CM_SEG_MAX_WEIGHT)
                sum = sum < 0 ? -CM_SEG_MAX_WEIGHT : CM_SEG_MAX_WEIGHT;
            *weight = (int16_t)sum;
        }
    }
    return CM_OK;
}

int cm_seg_fill_table(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                      cm_seg_table *table) {
    size_t buckets = (size_t)table->bucket_count, slots = (size_t)table->slot_count;
    size_t keys = (size_t)cm_seg_count_keys(entries, count);
    uint32_t *numbers = malloc((2 * buckets + slots / 32 + 2) * sizeof *numbers);
    if (!numbers) return CM_NO_MEMORY;
    /* The hashes borrow the slots, which spares a new process many page faults. */
    plan work = {table->slots + keys, table->slots, numbers, numbers + buckets + 1,
                 numbers + 2 * buckets + 1};
    int placed = 0;
    for (uint64_t attempt = 1; attempt <= SEEDS && !placed; attempt++) {
        table->seed = attempt * 0xA0761D6478BD642Fu;
        placed = choose_pilots(entries, count, work, *table);
    }
    free(numbers);
    memset(table->slots, 0, (2 * keys + 1) * sizeof *table->slots);
    return placed ? store_weights(entries, weights, count, 1, *table) : CM_BAD_ARGUMENT;
}

int cm_seg_add_weights(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                       cm_seg_table *table) {
    return store_weights(entries, weights, count, 0, *table);
}

int cm_seg_mark_followers(const uint64_t *trigram_entries, ptrdiff_t count, cm_seg_table *bigrams) {
    for (; count > 0; count -= BATCH) {
        uint64_t *slots[BATCH];
        int size = fetch_slots(*bigrams, trigram_entries, count, 16, slots);
        for (int i = 0; i < size; i++) {
            uint64_t key = key_of(*trigram_entries++);
            if ((uint32_t)*slots[i] != key >> 16) return CM_BAD_ARGUMENT;
            *slots[i] |= cm_seg_follower_bit(key);
        }
    }
    return CM_OK;
}
