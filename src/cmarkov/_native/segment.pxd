"""The classes of segment.pyx, which describes them."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint32_t

from cmarkov._native cimport segment_c as c
from cmarkov._native.host cimport Host


# Handing the GIL over costs more than decoding a text shorter than this.
cdef enum:
    SHORT_TEXT = 512


@cython.final
cdef class Memory:
    cdef void *address


@cython.final
cdef class Trie:
    cdef c.cm_seg_dictionary words
    cdef Py_ssize_t readers


@cython.final
cdef class Workspace:
    cdef c.cm_seg_lattice lattice
    cdef ptrdiff_t *ends
    cdef uint32_t *points
    cdef Memory memory
    cdef Host host  # None for short texts

    cdef int reserve(
        self, Py_ssize_t total, Py_ssize_t longest, bint with_words, Host host
    ) except -1
    cdef int check(self) except -1
    cdef list words(self, text, Py_ssize_t first, Py_ssize_t count, bint punctuation, bint offsets)
    cdef int read(
        self, text, Py_ssize_t length, const uint32_t *characters, c.cm_seg_text *source
    ) except -1


@cython.final
cdef class Tables:
    cdef c.cm_seg_model model
    cdef object memory

    cdef Workspace load(self, text, bint with_words, Host host, c.cm_seg_text *source)


@cython.final
cdef class Decoder:
    cdef Tables tables
    cdef Trie trie
    cdef Trie lexicon  # kept once given, since a decoding may be reading it
    cdef const c.cm_seg_dictionary *mergeable
    cdef Workspace spare  # for short texts, whose decoding costs little more than allocation
    cdef readonly list changes  # in order, each lists of words, frequencies and tags
    cdef tuple recent  # the last of them, while set_word adds to it
    cdef size_t n_changed
    cdef Workspace queue  # holds the words that are not yet in the trie
    cdef c.cm_seg_entry[SHORT_TEXT] queued
    cdef Py_ssize_t n_queued, queue_length

    cpdef list cut(self, text, bint punctuation, bint offsets)
    cpdef bint set_word(self, word, frequency, tag) except -1
    cdef bint is_repeating(self) noexcept
    cdef int open_queue(self) except -1
    cdef int enqueue(self, word, frequency) except -1
    cdef int flush(self) except -1
    cdef Trie borrow(self)
    cdef void give_back(self, Trie trie) noexcept
    cdef Py_ssize_t decode(
        self, const c.cm_seg_dictionary *words, const c.cm_seg_text *source,
        c.cm_seg_lattice *lattice, ptrdiff_t *ends,
    ) noexcept nogil
    cdef Workspace short_workspace(self)
    cdef Workspace run(self, text, c.cm_seg_text *source, Py_ssize_t *count)
