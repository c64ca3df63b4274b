#include "dictionary.h"

#include <stdlib.h>

#include "status.h"

/* Moves the branches to a new table. The old one stays allocated, and on failure stays in use. */
static int rehash(size_t capacity, cm_seg_dictionary *dictionary) {
    cm_seg_branch *fresh = capacity <= INT32_MAX ? calloc(capacity, sizeof *fresh) : NULL;
    if (!fresh) return CM_NO_MEMORY;
    const cm_seg_branch *old = dictionary->branches;
    size_t old_capacity = dictionary->capacity;
    dictionary->branches = fresh;
    dictionary->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].node) *cm_seg_find_branch(dictionary, old[i].key) = old[i];
    return CM_OK;
}

int cm_seg_copy_dictionary(const cm_seg_dictionary *source, cm_seg_dictionary *copy) {
    *copy = *source;
    int status = source->capacity ? rehash(source->capacity, copy) : CM_OK;
    if (status != CM_OK) copy->branches = NULL;
    return status;
}

void cm_seg_free_dictionary(cm_seg_dictionary *dictionary) { free(dictionary->branches); }

int cm_seg_set_word(const cm_seg_text *word, int32_t value, cm_seg_dictionary *dictionary) {
    if (word->length < 1 || word->length > CM_SEG_MAX_WORD) return CM_BAD_ARGUMENT;
    if (2 * (dictionary->used + CM_SEG_MAX_WORD) > dictionary->capacity) {
        cm_seg_branch *old = dictionary->branches;
        int status = rehash(old ? 2 * dictionary->capacity : 2048, dictionary);
        if (status != CM_OK) return status;
        free(old);
    }
    uint32_t node = 0;
    for (ptrdiff_t i = 0; i < word->length; i++) {
        uint64_t key = cm_seg_branch_key(node, cm_seg_character(word, i));
        cm_seg_branch *branch = cm_seg_find_branch(dictionary, key);
        if (!branch->node) *branch = (cm_seg_branch){key, (uint32_t)++dictionary->used, 0};
        if (i == word->length - 1) branch->value = value;
        node = branch->node;
    }
    if (word->length > 1) {
        uint32_t bit = cm_seg_opening(word, 0);
        dictionary->openings[bit >> 3] |= (uint8_t)(1 << (bit & 7));
    }
    dictionary->splits_words |= value < 0;
    return CM_OK;
}
