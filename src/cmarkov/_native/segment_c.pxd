"""Declarations of csrc/segment."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "segment/decode.h" nogil:
    enum:
        CM_SEG_CODES
        CM_SEG_KIND_SHIFT
        CM_SEG_STRETCH
        CM_SEG_UNKNOWN
        CM_SEG_CLASS_CODES
        CM_SEG_LANE_BITS
        CM_SEG_MAX_WEIGHT
        CM_SEG_BIGRAM_WORDS
        CM_SEG_TRIGRAM_WORDS
        CM_SEG_SHIFTS
        CM_SEG_NAT
        CM_SEG_GROUPS
        CM_SEG_MAX_WORD

    ctypedef struct cm_seg_watch:
        void *context
        int (*interrupted)(void *) noexcept nogil
        bint stopped

    ctypedef struct cm_seg_text:
        const uint32_t *characters
        const uint32_t *points
        ptrdiff_t length

    ctypedef struct cm_seg_table:
        uint64_t *slots
        uint8_t *pilots
        uint64_t slot_count, bucket_count
        int slot_words

    ctypedef struct cm_seg_row:
        pass

    ctypedef struct cm_seg_unigram:
        pass

    ctypedef struct cm_seg_model:
        const uint32_t *characters
        const uint16_t *symbol_of
        const cm_seg_unigram *unigrams
        const uint8_t *groups
        const cm_seg_row *group_pairs
        const cm_seg_row *repeats
        cm_seg_table bigrams, trigrams
        bint weighs_context

    ctypedef struct cm_seg_lattice:
        ptrdiff_t count
        cm_seg_watch watch

    ctypedef struct cm_seg_dictionary:
        size_t used

    bint cm_seg_must_stop(cm_seg_watch *, ptrdiff_t)

    uint32_t cm_seg_character(const cm_seg_text *, ptrdiff_t)
    uint32_t cm_seg_code(uint32_t)
    ptrdiff_t cm_seg_scan(const cm_seg_text *, cm_seg_watch *, uint32_t *, ptrdiff_t *)
    void cm_seg_name_units(const uint16_t *, const uint32_t *, ptrdiff_t, uint16_t *, uint8_t *)

    ptrdiff_t cm_seg_count_keys(const uint64_t *, ptrdiff_t)
    int cm_seg_fill_table(const uint64_t *, const int16_t *, ptrdiff_t, cm_seg_table *)
    int cm_seg_add_weights(const uint64_t *, const int16_t *, ptrdiff_t, cm_seg_table *)
    int cm_seg_mark_followers(const uint64_t *, ptrdiff_t, cm_seg_table *)

    bint cm_seg_has_context_weights(const cm_seg_model *, ptrdiff_t)
    int cm_seg_open_lattice(ptrdiff_t, int, cm_seg_lattice *)
    void cm_seg_close_lattice(cm_seg_lattice *)
    void cm_seg_fill_lattice(const cm_seg_model *, const cm_seg_text *, cm_seg_lattice *)
    double cm_seg_forward(cm_seg_lattice *)

    int cm_seg_reserve(size_t, cm_seg_dictionary *)
    int cm_seg_copy_dictionary(const cm_seg_dictionary *, cm_seg_dictionary *)
    void cm_seg_free_dictionary(cm_seg_dictionary *)

    ptrdiff_t cm_seg_decode(
        const cm_seg_model *, const cm_seg_dictionary *, const cm_seg_dictionary *,
        const cm_seg_text *, cm_seg_lattice *, ptrdiff_t *,
    )


cdef extern from "segment/entries.h" nogil:
    enum:
        CM_SEG_ALWAYS_WHOLE
        CM_SEG_REMOVED

    ctypedef struct cm_seg_entry:
        cm_seg_text word
        double frequency

    int cm_seg_set_entries(
        const cm_seg_model *, const cm_seg_entry *, ptrdiff_t, cm_seg_lattice *, cm_seg_dictionary *
    )


cdef extern from "segment/memory.h" nogil:
    void *cm_seg_allocate(size_t, size_t, bint)
    void cm_seg_free(void *)


cdef extern from "segment/join.h" nogil:
    enum:
        CM_SEG_ROW_ROOM

    ptrdiff_t cm_seg_tabulate(
        const cm_seg_text *, const ptrdiff_t *, ptrdiff_t, int64_t, int64_t, int, uint32_t *
    )
    ptrdiff_t cm_seg_join(
        const cm_seg_text *, const ptrdiff_t *, ptrdiff_t, const uint32_t *, ptrdiff_t, int,
        uint32_t *,
    )


cdef extern from "segment/merge.h" nogil:
    int cm_seg_add_mergeable(const cm_seg_text *, cm_seg_dictionary *)


cdef extern from "segment/perceptron.h" nogil:
    ctypedef struct cm_seg_examples:
        const int32_t *features
        const float *rates
        const uint8_t *states
        const uint8_t *forced
        const float *sharing
        int feature_count
        float margin

    int cm_seg_learn(
        const cm_seg_examples *, const int64_t *, const int64_t *, ptrdiff_t, double, double,
        float *, float *,
    )
