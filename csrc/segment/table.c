#include "table.h"

#include <stdlib.h>
#include <string.h>

#include "status.h"

enum { MAX_BUCKET = 24, SEEDS = 16, LOOK_AHEAD = 16 };

static uint64_t key_of(uint64_t entry) { return entry >> CM_SEG_LANE_BITS; }

static int starts_key(const uint64_t *entries, ptrdiff_t i) {
    return i == 0 || key_of(entries[i]) != key_of(entries[i - 1]);
}

ptrdiff_t cm_seg_count_keys(const uint64_t *entries, ptrdiff_t count) {
    ptrdiff_t keys = 0;
    for (ptrdiff_t i = 0; i < count; i++) keys += starts_key(entries, i);
    return keys;
}

/* Finds a pilot that sends these hashes to free slots, and takes them. Returns 0 if none does. */
static int place_bucket(const cm_seg_table *table, const uint64_t *hashes, uint32_t size,
                        uint8_t *taken, uint8_t *pilot) {
    for (uint64_t trial = 0; trial < 256; trial++) {
        uint64_t positions[MAX_BUCKET];
        uint32_t placed = 0;
        for (; placed < size; placed++) {
            positions[placed] = cm_seg_position(table, hashes[placed], trial);
            if (taken[positions[placed]]) break;
            taken[positions[placed]] = 1;
        }
        *pilot = (uint8_t)trial;
        if (placed == size) return 1;
        while (placed) taken[positions[--placed]] = 0;
    }
    return 0;
}

/* Tries the table's seed, largest buckets first. `firsts` and `taken` start as zeros. */
static int choose_pilots(const uint64_t *entries, ptrdiff_t count, uint64_t *hashes,
                         uint32_t *firsts, uint8_t *taken, cm_seg_table *table) {
    for (ptrdiff_t i = 0; i < count; i++)
        firsts[cm_seg_bucket(table, cm_seg_hash(table, key_of(entries[i])))] +=
            (uint32_t)starts_key(entries, i);
    uint32_t largest = 0, total = 0;
    for (uint64_t bucket = 0; bucket <= table->bucket_count; bucket++) {
        if (firsts[bucket] > largest) largest = firsts[bucket];
        firsts[bucket] = total += firsts[bucket];
    }
    if (largest > MAX_BUCKET) return 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t hash = cm_seg_hash(table, key_of(entries[i]));
        if (starts_key(entries, i)) hashes[--firsts[cm_seg_bucket(table, hash)]] = hash;
    }
    for (uint32_t size = largest; size > 0; size--)
        for (uint64_t bucket = 0; bucket < table->bucket_count; bucket++)
            if (firsts[bucket + 1] - firsts[bucket] == size &&
                !place_bucket(table, hashes + firsts[bucket], size, taken, table->pilots + bucket))
                return 0;
    return 1;
}

/* The slot of entry i. Starts fetching a later one, since the slots are far apart. */
static uint64_t *visit(const cm_seg_table *table, const uint64_t *entries, ptrdiff_t count,
                       ptrdiff_t i) {
    if (i + LOOK_AHEAD < count)
        CM_SEG_PREFETCH(cm_seg_slot(table, key_of(entries[i + LOOK_AHEAD])));
    return cm_seg_slot(table, key_of(entries[i]));
}

int cm_seg_place_keys(const uint64_t *entries, ptrdiff_t count, cm_seg_table *table) {
    size_t firsts_size = (size_t)(table->bucket_count + 1) * sizeof(uint32_t);
    uint64_t *hashes = malloc((size_t)(cm_seg_count_keys(entries, count) + 1) * sizeof *hashes);
    uint32_t *firsts = malloc(firsts_size);
    uint8_t *taken = malloc((size_t)table->slot_count);
    int status = hashes && firsts && taken ? CM_BAD_ARGUMENT : CM_NO_MEMORY;
    for (uint64_t attempt = 1; attempt <= SEEDS && status == CM_BAD_ARGUMENT; attempt++) {
        table->seed = attempt * 0xA0761D6478BD642Fu;
        memset(firsts, 0, firsts_size);
        memset(taken, 0, (size_t)table->slot_count);
        if (choose_pilots(entries, count, hashes, firsts, taken, table)) status = CM_OK;
    }
    free(hashes);
    free(firsts);
    free(taken);
    if (status != CM_OK) return status;
    for (ptrdiff_t i = 0; i < count; i++) *visit(table, entries, count, i) = key_of(entries[i]);
    return CM_OK;
}

int cm_seg_add_weights(const uint64_t *entries, const int16_t *weights, ptrdiff_t count,
                       cm_seg_table *table) {
    uint64_t key_mask = table->slot_words == CM_SEG_BIGRAM_WORDS ? UINT32_MAX : UINT64_MAX;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t *slot = visit(table, entries, count, i);
        int lane = (int)(entries[i] & ((1 << CM_SEG_LANE_BITS) - 1));
        if ((*slot & key_mask) != key_of(entries[i]) || lane >= 4 * (table->slot_words - 1))
            return CM_BAD_ARGUMENT;
        int16_t *weight = (int16_t *)(slot + 1) + lane;
        int sum = *weight + weights[i];
        if (abs(sum) > CM_SEG_MAX_WEIGHT) sum = sum < 0 ? -CM_SEG_MAX_WEIGHT : CM_SEG_MAX_WEIGHT;
        *weight = (int16_t)sum;
    }
    return CM_OK;
}

int cm_seg_mark_followers(const uint64_t *trigram_entries, ptrdiff_t count, cm_seg_table *bigrams) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t key = key_of(trigram_entries[i]), *slot = cm_seg_slot(bigrams, key >> 16);
        if ((uint32_t)*slot != key >> 16) return CM_BAD_ARGUMENT;
        *slot |= cm_seg_follower_bit(key);
    }
    return CM_OK;
}
