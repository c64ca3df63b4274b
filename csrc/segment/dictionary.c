#include "dictionary.h"

#include "memory.h"
#include "status.h"

/* With this much room few buckets overflow. */
enum { SLOTS_A_BRANCH = 3 };
/* The nodes of a table of MAX_CAPACITY, after the first ones, still fit in a key. */
enum { FIRST_CAPACITY = 2048, MAX_CAPACITY = 1 << 27, FIRST_NODES = CM_SEG_CODE_MASK + 2 };

/* The branch with this key, which is new if its key is still 0. */
static cm_seg_branch *slot_for(const cm_seg_dictionary *dictionary, uint64_t key) {
    cm_seg_branch *slot = cm_seg_find_branch(dictionary, key);
    return slot->key ? slot : slot - !slot[-1].key - !slot[-2].key - !slot[-3].key;
}

/* Moves the branches to a new table. The old one stays allocated, and on failure stays in use. */
static int rehash(size_t capacity, cm_seg_dictionary *dictionary) {
    cm_seg_branch *fresh =
        capacity <= MAX_CAPACITY ? cm_seg_allocate(capacity, sizeof *fresh, 1) : NULL;
    if (!fresh) return CM_NO_MEMORY;
    const cm_seg_branch *old = dictionary->branches;
    size_t old_capacity = dictionary->capacity;
    dictionary->branches = fresh;
    dictionary->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key)
            *slot_for(dictionary, old[i].key >> CM_SEG_FILTER_BITS << CM_SEG_FILTER_BITS) = old[i];
    return CM_OK;
}

int cm_seg_copy_dictionary(const cm_seg_dictionary *source, cm_seg_dictionary *copy) {
    *copy = *source;
    int status = source->capacity ? rehash(source->capacity, copy) : CM_OK;
    if (status != CM_OK) copy->branches = NULL;
    return status;
}

void cm_seg_free_dictionary(cm_seg_dictionary *dictionary) { cm_seg_free(dictionary->branches); }

int cm_seg_reserve(size_t branches, cm_seg_dictionary *dictionary) {
    if (branches > MAX_CAPACITY) return CM_NO_MEMORY;
    if (SLOTS_A_BRANCH * branches <= dictionary->capacity) return CM_OK;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < SLOTS_A_BRANCH * branches) capacity *= 2;
    cm_seg_branch *old = dictionary->branches;
    int status = rehash(capacity, dictionary);
    if (status == CM_OK) cm_seg_free(old);
    return status;
}

int cm_seg_set_word(const cm_seg_text *word, int32_t value, cm_seg_dictionary *dictionary) {
    if (word->length < 1 || word->length > CM_SEG_MAX_WORD) return CM_BAD_ARGUMENT;
    if (word->length == 1) return CM_OK;
    int status = cm_seg_reserve(dictionary->used + CM_SEG_MAX_WORD, dictionary);
    if (status != CM_OK) return status;
    uint64_t key = cm_seg_branch_key(cm_seg_first_node(word, 0), word, 1);
    uint32_t bits, opening = cm_seg_opening(key, &bits);
    dictionary->openings[opening] |= bits;
    for (ptrdiff_t next = 2;; next++) {
        cm_seg_branch *branch = slot_for(dictionary, key);
        dictionary->used += !branch->key;
        branch->key |= key;
        if (next == word->length) {
            branch->value = value;
            break;
        }
        if (!branch->node) branch->node = FIRST_NODES + dictionary->parents++;
        key = cm_seg_branch_key(branch->node, word, next);
        branch->key |= (uint64_t)1 << cm_seg_filter_bit(key);
    }
    dictionary->splits_words |= value < 0;
    return CM_OK;
}

void cm_seg_fetch_opening(const cm_seg_dictionary *dictionary, const cm_seg_text *word) {
    if (!dictionary->used || word->length < 2) return;
    uint64_t key = cm_seg_branch_key(cm_seg_first_node(word, 0), word, 1);
    CM_PREFETCH(dictionary->branches + cm_seg_home(dictionary, key));
}

void cm_seg_fetch_branches(const cm_seg_dictionary *dictionary, const cm_seg_text *word) {
    if (!dictionary->used || word->length < 3) return;
    uint64_t key = cm_seg_branch_key(cm_seg_first_node(word, 0), word, 1);
    uint32_t node = cm_seg_find_branch(dictionary, key)->node;
    uint32_t fresh = FIRST_NODES + dictionary->parents; /* most later nodes are new */
    for (ptrdiff_t next = 2; next < word->length; next++, node = 0) {
        key = cm_seg_branch_key(node ? node : fresh++, word, next);
        CM_PREFETCH(dictionary->branches + cm_seg_home(dictionary, key));
    }
}

int32_t cm_seg_word_value(const cm_seg_dictionary *dictionary, const cm_seg_text *text,
                          ptrdiff_t start, ptrdiff_t end) {
    if (end - start < 2) return 0;
    uint64_t key = cm_seg_branch_key(cm_seg_first_node(text, start), text, start + 1);
    if (!cm_seg_may_start_word(dictionary, key)) return 0;
    for (ptrdiff_t next = start + 2;; next++) {
        const cm_seg_branch *branch = cm_seg_find_branch(dictionary, key);
        if (next == end) return branch->value;
        key = cm_seg_branch_key(branch->node, text, next);
        if (!cm_seg_may_follow(branch, key)) return 0;
    }
}
