"""Wraps csrc/segment. cmarkov.segment checks the values of the arrays that it passes here."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_XINCREF, PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from cmarkov._native cimport segment_c as c
from cmarkov._native.status cimport CM_BAD_ARGUMENT, CM_OK, check_status

import numpy as np


cdef extern from "Python.h":
    Py_ssize_t PyUnicode_GetLength(object) except -1
    Py_UCS4 *PyUnicode_AsUCS4(object, Py_UCS4 *, Py_ssize_t, int) except NULL
    PyObject *PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t) except NULL
    list PyList_New(Py_ssize_t)
    int PyList_SetItem(object, Py_ssize_t, PyObject *) except -1
    PyObject *PyTuple_New(Py_ssize_t) except NULL
    int PyTuple_SetItem(PyObject *, Py_ssize_t, PyObject *) except -1
    PyObject *Py_NewRef(object)
    bint PyUnicode_Check(object)
    str PyUnicode_DecodeUTF32(const char *, Py_ssize_t, const char *, int *)
    const bint PY_LITTLE_ENDIAN

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define SHARED_CHARACTERS 0
    #else
    #define SHARED_CHARACTERS 0x10000
    #endif
    """
    const uint32_t SHARED_CHARACTERS

CODES = c.CM_SEG_CODES
KIND_SHIFT = c.CM_SEG_KIND_SHIFT
CLASS_CODES = c.CM_SEG_CLASS_CODES
LANE_BITS = c.CM_SEG_LANE_BITS
MAX_WEIGHT = c.CM_SEG_MAX_WEIGHT
NAT = c.CM_SEG_NAT
GROUPS = c.CM_SEG_GROUPS
KEEP = c.CM_SEG_KEEP
MAX_WORD = c.CM_SEG_MAX_WORD

# Handing the GIL over costs more than decoding a text shorter than this.
cdef enum:
    SHORT_TEXT = 512


cdef Py_ssize_t text_length(text) except -1:
    if not PyUnicode_Check(text):
        raise TypeError(f"the text must be a str, not {type(text).__name__}")
    return PyUnicode_GetLength(text)


cdef int require(bint condition) except -1:
    return check_status(CM_OK if condition else CM_BAD_ARGUMENT)


def scan(const uint32_t[::1] characters, text):
    """The units of a text and their offsets, with a boundary unit at the end."""
    cdef Py_ssize_t length = text_length(text), count
    require(characters.shape[0] == c.CM_SEG_CODES)
    units, starts = np.empty(length + 1, np.uint32), np.empty(length + 1, np.intp)
    cdef uint32_t[::1] points = np.empty(length + 1, np.uint32), unit_view = units
    cdef Py_ssize_t[::1] start_view = starts
    PyUnicode_AsUCS4(text, <Py_UCS4 *>&points[0], length, 0)
    cdef c.cm_seg_text source = c.cm_seg_text(&characters[0], &points[0], length)
    with nogil:
        count = c.cm_seg_scan(&source, &unit_view[0], <ptrdiff_t *>&start_view[0])
    return units[:count], starts[:count]


def name_units(const uint16_t[::1] symbol_of, const uint32_t[::1] units):
    """Each unit's symbol, and whether a word must end after it."""
    require(symbol_of.shape[0] == c.CM_SEG_CODES)
    symbols, forced = np.empty(units.shape[0], np.uint16), np.empty(units.shape[0], np.uint8)
    cdef uint16_t[::1] symbol_view = symbols
    cdef uint8_t[::1] forced_view = forced
    with nogil:
        c.cm_seg_name_units(
            &symbol_of[0], &units[0], units.shape[0], &symbol_view[0], &forced_view[0]
        )
    return symbols, forced


def learn(
    const int32_t[:, ::1] features,
    const float[::1] rates,
    const uint8_t[::1] states,
    const uint8_t[::1] forced,
    const float[:, ::1] sharing,
    float margin,
    const int64_t[::1] firsts,
    const int64_t[::1] ends,
    double remaining,
    double tick,
    float[:, ::1] weights,
    float[:, ::1] averages,
):
    """One perceptron pass over some sentences. See csrc/segment/perceptron.h."""
    cdef int status
    cdef c.cm_seg_examples examples = c.cm_seg_examples(
        &features[0, 0], &rates[0], &states[0], &forced[0], &sharing[0, 0],
        <int>features.shape[1], margin,
    )
    with nogil:
        status = c.cm_seg_learn(
            &examples, &firsts[0], &ends[0], firsts.shape[0], remaining, tick,
            &weights[0, 0], &averages[0, 0],
        )
    check_status(status)


@cython.final
cdef class Trie:
    """A dictionary's words. It must not change while it has readers."""

    cdef c.cm_seg_dictionary words
    cdef Py_ssize_t readers

    def __dealloc__(self):
        c.cm_seg_free_dictionary(&self.words)


def mergeable_words(const uint32_t[::1] characters, lines):
    """A trie for `Decoder.merge_with`, from one word a line."""
    cdef Py_ssize_t length = text_length(lines)
    require(characters.shape[0] == c.CM_SEG_CODES)
    cdef uint32_t[::1] points = np.empty(length + 1, np.uint32)
    PyUnicode_AsUCS4(lines, <Py_UCS4 *>&points[0], length, 0)
    cdef c.cm_seg_text source = c.cm_seg_text(&characters[0], &points[0], length)
    cdef Trie trie = Trie.__new__(Trie)
    check_status(c.cm_seg_add_mergeable(&source, &trie.words))
    return trie


@cython.final
cdef class Workspace:
    """Room to decode texts of `total` characters in all, one after another."""

    cdef c.cm_seg_lattice lattice
    cdef ptrdiff_t *ends
    cdef uint32_t *points

    cdef int reserve(self, Py_ssize_t total, Py_ssize_t longest, bint with_words) except -1:
        check_status(c.cm_seg_open_lattice(longest, with_words, &self.lattice))
        self.ends = <ptrdiff_t *>PyMem_Malloc((total + 1) * (sizeof(ptrdiff_t) + sizeof(uint32_t)))
        if self.ends == NULL:
            raise MemoryError
        self.points = <uint32_t *>(self.ends + total + 1)
        return 0

    cdef int read(
        self, text, Py_ssize_t length, const uint32_t *characters, c.cm_seg_text *source
    ) except -1:
        PyUnicode_AsUCS4(text, <Py_UCS4 *>self.points, length, 0)
        source[0] = c.cm_seg_text(characters, self.points, length)
        return 0

    def __dealloc__(self):
        c.cm_seg_close_lattice(&self.lattice)
        PyMem_Free(self.ends)


# Half of all words are one character. The GIL guards these strings, which are made once each.
cdef PyObject *single_characters[0x10000]


cdef inline PyObject *slice_word(
    text, const uint32_t *points, Py_ssize_t start, Py_ssize_t end
) except NULL:
    cdef uint32_t point = points[start]
    if end - start > 1 or point >= SHARED_CHARACTERS:
        return PyUnicode_Substring(text, start, end)
    if single_characters[point] == NULL:
        single_characters[point] = PyUnicode_Substring(text, start, end)
    Py_XINCREF(single_characters[point])
    return single_characters[point]


cdef Py_ssize_t count_kept(const ptrdiff_t *ends, Py_ssize_t count, bint punctuation) noexcept:
    cdef Py_ssize_t i, kept = count
    if not punctuation:
        for i in range(count):
            kept -= ends[i] < 0
    return kept


cdef list slice_words(text, Workspace work, Py_ssize_t first, Py_ssize_t count, bint punctuation):
    """The words of the text that starts at character `first` of the workspace."""
    cdef const ptrdiff_t *ends = work.ends + first
    cdef Py_ssize_t i, end, start = 0, kept = 0
    cdef list words = PyList_New(count_kept(ends, count, punctuation))
    for i in range(count):
        end = ~ends[i] if ends[i] < 0 else ends[i]
        if punctuation or ends[i] >= 0:
            PyList_SetItem(words, kept, slice_word(text, work.points + first, start, end))
            kept += 1
        start = end
    return words


cdef list slice_tokens(text, Workspace work, Py_ssize_t count, bint punctuation):
    cdef const ptrdiff_t *ends = work.ends
    cdef list tokens = PyList_New(count_kept(ends, count, punctuation))
    cdef Py_ssize_t i, end, start = 0, kept = 0
    cdef PyObject *token
    boxed_start = 0
    for i in range(count):
        end = ~ends[i] if ends[i] < 0 else ends[i]
        boxed_end = <object>end
        if punctuation or ends[i] >= 0:
            token = PyTuple_New(3)
            PyList_SetItem(tokens, kept, token)  # each SetItem takes over a reference
            PyTuple_SetItem(token, 0, slice_word(text, work.points, start, end))
            PyTuple_SetItem(token, 1, Py_NewRef(boxed_start))
            PyTuple_SetItem(token, 2, Py_NewRef(boxed_end))
            kept += 1
        start = end
        boxed_start = boxed_end
    return tokens


cdef object zeros_on_huge_pages(Py_ssize_t count):
    """Huge pages spare scattered reads their TLB misses. NumPy asks for them for large arrays,
    but only the aligned part of an array can have them."""
    cdef Py_ssize_t page = 1 << 18  # in words
    if count < page // 2:
        return np.zeros(count, np.uint64)
    cdef uint64_t[::1] memory = np.zeros(count + 2 * page, np.uint64)
    cdef Py_ssize_t first = page - <size_t>&memory[0] // sizeof(uint64_t) % page
    return memory[first:first + count]


cdef object build_table(const uint64_t[::1] entries, int slot_words, c.cm_seg_table *table):
    """Gives every key a slot. Returns the memory, which must outlive the table."""
    cdef Py_ssize_t keys = c.cm_seg_count_keys(&entries[0], entries.shape[0])
    cdef int status
    require(keys < 1 << 30)
    table.slot_count, table.bucket_count = keys + keys // 4 + 16, keys // 2 + 1
    table.slot_words = slot_words
    cdef uint64_t[::1] slots = zeros_on_huge_pages(table.slot_count * slot_words)
    cdef uint8_t[::1] pilots = np.zeros(table.bucket_count, np.uint8)
    table.slots, table.pilots = &slots[0], &pilots[0]
    with nogil:
        status = c.cm_seg_place_keys(&entries[0], entries.shape[0], table)
    check_status(status)
    return slots, pilots


cdef int add_weights(
    const uint64_t[::1] entries, const int16_t[::1] weights, c.cm_seg_table *table
) except -1:
    require(entries.shape[0] == weights.shape[0])
    if c.cm_seg_add_weights(&entries[0], &weights[0], entries.shape[0], table) != CM_OK:
        raise ValueError("a weight of the segmenter belongs to no n-gram")
    return 0


@cython.final
cdef class Tables:
    """A model's weights, laid out for look-up. They never change.

    `bigrams` is a list of (entries, weights) to be summed, the first of which has every key.
    """

    cdef c.cm_seg_model model
    cdef object memory

    def __cinit__(
        self,
        const uint32_t[::1] characters,
        const uint16_t[::1] symbol_of,
        const int16_t[:, :, ::1] unigrams,
        const uint8_t[::1] groups,
        const int16_t[:, :, ::1] group_pairs,
        const int16_t[:, ::1] repeats,
        list bigrams,
        tuple trigrams,
    ):
        cdef const uint64_t[::1] triples = trigrams[0]
        self.memory = (
            characters, symbol_of, unigrams, groups, group_pairs, repeats,
            build_table(bigrams[0][0], c.CM_SEG_BIGRAM_WORDS, &self.model.bigrams),
            build_table(triples, c.CM_SEG_TRIGRAM_WORDS, &self.model.trigrams),
        )
        for entries, weights in bigrams:
            add_weights(entries, weights, &self.model.bigrams)
        add_weights(triples, trigrams[1], &self.model.trigrams)
        if c.cm_seg_mark_followers(&triples[0], triples.shape[0], &self.model.bigrams) != CM_OK:
            raise ValueError("a trigram of the segmenter starts with no bigram")
        self.model.characters = &characters[0]
        self.model.symbol_of = &symbol_of[0]
        self.model.unigrams = <const c.cm_seg_unigram *>&unigrams[0, 0, 0]
        self.model.groups = &groups[0]
        self.model.group_pairs = <const c.cm_seg_row *>&group_pairs[0, 0, 0]
        self.model.repeats = <const c.cm_seg_row *>&repeats[0, 0]

    cdef Workspace load(self, text, bint with_words, c.cm_seg_text *source):
        cdef Py_ssize_t length = text_length(text)
        cdef Workspace work = Workspace.__new__(Workspace)
        work.reserve(length, length, with_words)
        work.read(text, length, self.model.characters, source)
        return work

    def forward(self, text):
        """The log probability of a text, and its number of units with the closing boundary."""
        cdef c.cm_seg_text source
        cdef Workspace work = self.load(text, False, &source)
        cdef double log_probability
        with nogil:
            c.cm_seg_fill_lattice(&self.model, &source, &work.lattice)
            log_probability = c.cm_seg_forward(&work.lattice)
        return log_probability, work.lattice.count


@cython.final
cdef class Decoder:
    """Tables and a dictionary. A change to the dictionary spares the decodings under way."""

    cdef Tables tables
    cdef Trie trie
    cdef Trie lexicon  # kept once given, since a decoding may be reading it
    cdef const c.cm_seg_dictionary *mergeable
    cdef Workspace spare  # for short texts, whose decoding costs little more than allocation

    def __cinit__(self, Tables tables not None):
        self.tables, self.trie = tables, Trie.__new__(Trie)

    def merge_with(self, Trie lexicon):
        """Merge single characters into the words of the model's lexicon, or with None stop."""
        with cython.critical_section(self):
            if self.lexicon is None:
                self.lexicon = lexicon
            self.mergeable = NULL if lexicon is None else &self.lexicon.words

    def set_word(self, word, int64_t value):
        """Give a word a value of csrc/segment/dictionary.h.

        A bonus is what each joint of the word gains once the word is level with its best split.
        Any negative value splits the word at the best place.
        """
        cdef c.cm_seg_text source
        cdef Py_ssize_t length = text_length(word)
        require(length < SHORT_TEXT)
        cdef Workspace work = self.short_workspace()
        cdef Trie trie
        work.read(word, length, self.tables.model.characters, &source)
        if value != 0 and value != c.CM_SEG_KEEP:
            c.cm_seg_fill_lattice(&self.tables.model, &source, &work.lattice)
            if value < 0:
                value = -c.cm_seg_best_split(&work.lattice)
            else:
                value = value * (work.lattice.count - 2) + c.cm_seg_shortfall(&work.lattice)
        with cython.critical_section(self):
            if self.trie.readers:
                trie = Trie.__new__(Trie)  # it holds no objects, so this runs no other code
                check_status(c.cm_seg_copy_dictionary(&self.trie.words, &trie.words))
                self.trie = trie
            check_status(c.cm_seg_set_word(&source, <int32_t>value, &self.trie.words))
            self.spare = work

    cdef Trie borrow(self):
        with cython.critical_section(self):
            self.trie.readers += 1
            return self.trie

    cdef void give_back(self, Trie trie) noexcept:
        with cython.critical_section(self):
            trie.readers -= 1

    cdef Py_ssize_t decode(
        self, const c.cm_seg_dictionary *words, const c.cm_seg_text *source,
        c.cm_seg_lattice *lattice, ptrdiff_t *ends,
    ) noexcept nogil:
        cdef const c.cm_seg_dictionary *mergeable = self.mergeable
        c.cm_seg_fill_lattice(&self.tables.model, source, lattice)
        c.cm_seg_viterbi(words, source, lattice)
        if mergeable != NULL:
            c.cm_seg_merge_singles(mergeable, words, source, lattice)
        return c.cm_seg_word_ends(lattice, ends)

    cdef Workspace short_workspace(self):
        cdef Workspace work
        with cython.critical_section(self):
            work = self.spare
            self.spare = None
        if work is None:
            work = Workspace.__new__(Workspace)
            work.reserve(SHORT_TEXT, SHORT_TEXT, True)
        return work

    cdef Workspace run(self, text, c.cm_seg_text *source, Py_ssize_t *count):
        """A workspace that holds the text and the ends of its `count` words."""
        cdef Py_ssize_t length = text_length(text)
        cdef Workspace work
        cdef Trie trie = self.borrow()
        cdef const c.cm_seg_dictionary *words = &trie.words
        try:
            if length < SHORT_TEXT:
                work = self.short_workspace()
                work.read(text, length, self.tables.model.characters, source)
                count[0] = self.decode(words, source, &work.lattice, work.ends)
            else:
                work = self.tables.load(text, words.used > 0, source)
                with nogil:
                    count[0] = self.decode(words, source, &work.lattice, work.ends)
        finally:
            self.give_back(trie)
        return work

    def cut(self, text, bint punctuation, bint offsets, /):
        """The words of a text, or with `offsets` each (word, start, end)."""
        cdef c.cm_seg_text source
        cdef Py_ssize_t count
        cdef Workspace work = self.run(text, &source, &count)
        if offsets:
            words = slice_tokens(text, work, count, punctuation)
        else:
            words = slice_words(text, work, 0, count, punctuation)
        if source.length < SHORT_TEXT:
            with cython.critical_section(self):
                self.spare = work
        return words

    def join(self, separator, bint punctuation, text, /):
        """The text's lines, with the separator between their words. See csrc/segment/join.h."""
        cdef c.cm_seg_text source
        cdef Py_ssize_t count, length, gap = text_length(separator)
        cdef Workspace work = self.run(text, &source, &count)
        size = (count + 1) * <object>gap + source.length + 1  # the separator itself comes first
        cdef uint32_t[::1] memory = np.empty(size, np.uint32)
        cdef uint32_t *output = &memory[gap]
        cdef int order = -1 if PY_LITTLE_ENDIAN else 1
        PyUnicode_AsUCS4(separator, <Py_UCS4 *>&memory[0], gap, 0)
        with nogil:
            length = c.cm_seg_join(&source, work.ends, count, &memory[0], gap, punctuation, output)
        return PyUnicode_DecodeUTF32(<char *>output, 4 * length, b"surrogatepass", &order)

    def cut_many(self, tuple texts, bint punctuation):
        """The words of each text. All are decoded in one stretch without the GIL."""
        cdef Py_ssize_t i, length, longest = 0, size = len(texts)
        cdef Py_ssize_t[::1] firsts = np.zeros(size + 1, np.intp), counts = np.empty(size, np.intp)
        for i in range(size):
            length = text_length(texts[i])
            firsts[i + 1] = firsts[i] + length
            longest = max(longest, length)
        cdef c.cm_seg_text source = c.cm_seg_text(self.tables.model.characters, NULL, 0)
        cdef Workspace work = Workspace.__new__(Workspace)
        cdef Trie trie = self.borrow()
        cdef const c.cm_seg_dictionary *words = &trie.words
        try:
            work.reserve(firsts[size], longest, words.used > 0)
            for i in range(size):
                length = firsts[i + 1] - firsts[i]
                PyUnicode_AsUCS4(texts[i], <Py_UCS4 *>work.points + firsts[i], length, 0)
            with nogil:
                for i in range(size):
                    source.points = work.points + firsts[i]
                    source.length = firsts[i + 1] - firsts[i]
                    counts[i] = self.decode(words, &source, &work.lattice, work.ends + firsts[i])
        finally:
            self.give_back(trie)
        return [slice_words(texts[i], work, firsts[i], counts[i], punctuation) for i in range(size)]
