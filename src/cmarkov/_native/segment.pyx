"""Wraps csrc/segment. cmarkov.segment checks the values of the arrays that it passes here."""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from cmarkov._native cimport segment_c as c
from cmarkov._native.host cimport Host
from cmarkov._native.segment_words cimport decoded, slice_tokens, slice_words
from cmarkov._native.status cimport CM_BAD_ARGUMENT, CM_OK, check_status, require


cdef extern from "Python.h":
    Py_ssize_t PyUnicode_GetLength(object) except -1
    Py_UCS4 *PyUnicode_AsUCS4(object, Py_UCS4 *, Py_ssize_t, int) except NULL
    bint PyUnicode_Check(object)
    str PyUnicode_DecodeUTF32(const char *, Py_ssize_t, const char *, int *)
    const bint PY_LITTLE_ENDIAN

CODES = c.CM_SEG_CODES
KIND_SHIFT = c.CM_SEG_KIND_SHIFT
CLASS_CODES = c.CM_SEG_CLASS_CODES
LANE_BITS = c.CM_SEG_LANE_BITS
MAX_WEIGHT = c.CM_SEG_MAX_WEIGHT
NAT = c.CM_SEG_NAT
GROUPS = c.CM_SEG_GROUPS
REMOVED = c.CM_SEG_REMOVED
MAX_WORD = c.CM_SEG_MAX_WORD

STRAY_WEIGHT = "a weight of the segmenter belongs to no n-gram"


cdef Py_ssize_t text_length(text) except -1:
    if not PyUnicode_Check(text):
        raise TypeError(f"the text must be a str, not {type(text).__name__}")
    return PyUnicode_GetLength(text)


@cython.final
cdef class Memory:
    """Frees what `allocate` gave."""

    def __dealloc__(self):
        c.cm_seg_free(self.address)


cdef Memory allocate(Py_ssize_t count, size_t size, bint zeroed=False):
    cdef Memory memory = Memory.__new__(Memory)
    memory.address = c.cm_seg_allocate(count, size, zeroed)
    if memory.address == NULL:
        raise MemoryError
    return memory


cdef Memory read_text(const uint32_t[::1] characters, text, c.cm_seg_text *source):
    """Describes a text to C. Returns the memory, which must outlive `source`."""
    cdef Py_ssize_t length = text_length(text)
    require(characters.shape[0] == c.CM_SEG_CODES)
    cdef Memory points = allocate(length, sizeof(uint32_t))
    PyUnicode_AsUCS4(text, <Py_UCS4 *>points.address, length, 0)
    source[0] = c.cm_seg_text(&characters[0], <uint32_t *>points.address, length)
    return points


cdef str make_text(const uint32_t *points, Py_ssize_t length):
    cdef int order = -1 if PY_LITTLE_ENDIAN else 1
    return PyUnicode_DecodeUTF32(<const char *>points, 4 * length, b"surrogatepass", &order)


def fold(const uint32_t[::1] characters, text):
    """The text with each character's folded code in its place."""
    cdef c.cm_seg_text source
    cdef Memory memory = read_text(characters, text, &source)
    cdef uint32_t *points = <uint32_t *>memory.address
    cdef Py_ssize_t i
    for i in range(source.length):
        points[i] = c.cm_seg_code(c.cm_seg_character(&source, i))
    return make_text(points, source.length)


def scan(const uint32_t[::1] characters, text):
    """The units of a text and their offsets, with a boundary unit at the end."""
    import numpy as np

    cdef c.cm_seg_text source
    cdef c.cm_seg_watch never = c.cm_seg_watch(NULL, NULL, False)
    _points = read_text(characters, text, &source)
    units, starts = np.empty(source.length + 1, np.uint32), np.empty(source.length + 1, np.intp)
    cdef uint32_t[::1] unit_view = units
    cdef Py_ssize_t[::1] start_view = starts
    with nogil:
        count = c.cm_seg_scan(&source, &never, &unit_view[0], <ptrdiff_t *>&start_view[0])
    return units[:count], starts[:count]


def name_units(const uint16_t[::1] symbol_of, const uint32_t[::1] units):
    """Each unit's symbol, and whether a word must end after it."""
    import numpy as np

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

    def __dealloc__(self):
        c.cm_seg_free_dictionary(&self.words)


def mergeable_words(const uint32_t[::1] characters, lines):
    """A trie for `Decoder.merge_with`, from one word a line."""
    cdef c.cm_seg_text source
    _points = read_text(characters, lines, &source)
    cdef Trie trie = Trie.__new__(Trie)
    check_status(c.cm_seg_add_mergeable(&source, &trie.words))
    return trie


@cython.final
cdef class Workspace:
    """Room to decode texts of `total` characters in all, one after another."""

    cdef int reserve(
        self, Py_ssize_t total, Py_ssize_t longest, bint with_words, Host host
    ) except -1:
        check_status(c.cm_seg_open_lattice(longest, with_words, &self.lattice))
        self.memory = allocate(total + 1, sizeof(ptrdiff_t) + sizeof(uint32_t))
        self.ends = <ptrdiff_t *>self.memory.address
        self.points = <uint32_t *>(self.ends + total + 1)
        self.host = host
        if host is not None:
            lent = host.lend(False)
            self.lattice.watch = c.cm_seg_watch(lent.context, lent.interrupted, False)
        return 0

    cdef int check(self) except -1:
        """Raise what stopped the work, if anything did."""
        if self.lattice.watch.stopped:
            self.host.reraise()
            raise KeyboardInterrupt  # on a helper thread, whose result nobody waits for
        return 0

    cdef list words(
        self, text, Py_ssize_t first, Py_ssize_t count, bint punctuation, bint offsets
    ):
        """The `count` words of the text that starts at character `first` of the workspace."""
        cdef decoded found = decoded(
            self.points + first, self.ends + first, count, &self.lattice.watch
        )
        if offsets:
            words = slice_tokens(text, found, punctuation)
        else:
            words = slice_words(text, found, punctuation)
        self.check()
        return words

    cdef int read(
        self, text, Py_ssize_t length, const uint32_t *characters, c.cm_seg_text *source
    ) except -1:
        PyUnicode_AsUCS4(text, <Py_UCS4 *>self.points, length, 0)
        source[0] = c.cm_seg_text(characters, self.points, length)
        return 0

    def __dealloc__(self):
        c.cm_seg_close_lattice(&self.lattice)


cdef object build_table(
    const uint64_t[::1] entries, const int16_t[::1] weights, int slot_words, c.cm_seg_table *table
):
    """Gives every key a slot with its weights. Returns the memory, which must outlive the table."""
    cdef Py_ssize_t keys = c.cm_seg_count_keys(&entries[0], entries.shape[0])
    cdef int status
    require(keys < 1 << 30 and entries.shape[0] == weights.shape[0])
    table.slot_count, table.bucket_count = keys + keys // 4 + 2 * c.CM_SEG_SHIFTS, keys // 2 + 1
    table.slot_words = slot_words
    cdef Memory slots = allocate(table.slot_count, slot_words * sizeof(uint64_t), True)
    cdef Memory pilots = allocate(table.bucket_count, 1, True)
    table.slots, table.pilots = <uint64_t *>slots.address, <uint8_t *>pilots.address
    with nogil:
        status = c.cm_seg_fill_table(&entries[0], &weights[0], entries.shape[0], table)
    if status == CM_BAD_ARGUMENT:
        raise ValueError(STRAY_WEIGHT)
    check_status(status)
    return slots, pilots


cdef int add_weights(
    const uint64_t[::1] entries, const int16_t[::1] weights, c.cm_seg_table *table
) except -1:
    require(entries.shape[0] == weights.shape[0])
    if c.cm_seg_add_weights(&entries[0], &weights[0], entries.shape[0], table) != CM_OK:
        raise ValueError(STRAY_WEIGHT)
    return 0


@cython.final
cdef class Tables:
    """A model's weights, laid out for look-up. They never change.

    `bigrams` is a list of (entries, weights) to be summed, the first of which has every key.
    """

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
            build_table(bigrams[0][0], bigrams[0][1], c.CM_SEG_BIGRAM_WORDS, &self.model.bigrams),
            build_table(triples, trigrams[1], c.CM_SEG_TRIGRAM_WORDS, &self.model.trigrams),
        )
        for entries, weights in bigrams[1:]:
            add_weights(entries, weights, &self.model.bigrams)
        if c.cm_seg_mark_followers(&triples[0], triples.shape[0], &self.model.bigrams) != CM_OK:
            raise ValueError("a trigram of the segmenter starts with no bigram")
        self.model.characters = &characters[0]
        self.model.symbol_of = &symbol_of[0]
        self.model.unigrams = <const c.cm_seg_unigram *>&unigrams[0, 0, 0]
        self.model.groups = &groups[0]
        self.model.group_pairs = <const c.cm_seg_row *>&group_pairs[0, 0, 0]
        self.model.repeats = <const c.cm_seg_row *>&repeats[0, 0]
        self.model.weighs_context = c.cm_seg_has_context_weights(&self.model, unigrams.shape[0])

    cdef Workspace load(self, text, bint with_words, Host host, c.cm_seg_text *source):
        cdef Py_ssize_t length = text_length(text)
        cdef Workspace work = Workspace.__new__(Workspace)
        work.reserve(length, length, with_words, host)
        work.read(text, length, self.model.characters, source)
        return work

    def forward(self, text):
        """The log probability of a text, and its number of units with the closing boundary."""
        cdef c.cm_seg_text source
        cdef Workspace work = self.load(text, False, Host(), &source)
        cdef double log_probability = 0
        with nogil:
            c.cm_seg_fill_lattice(&self.model, &source, &work.lattice)
            if not work.lattice.watch.stopped:
                log_probability = c.cm_seg_forward(&work.lattice)
        work.check()
        return log_probability, work.lattice.count


@cython.final
cdef class Decoder:
    """Tables and a dictionary. A change to the dictionary spares the decodings under way."""

    def __cinit__(self, Tables tables not None):
        self.tables, self.trie = tables, Trie.__new__(Trie)
        self.changes = []

    def merge_with(self, Trie lexicon):
        """Merge single characters into the words of the model's lexicon, or with None stop."""
        with cython.critical_section(self):
            if self.lexicon is None:
                self.lexicon = lexicon
            self.mergeable = NULL if lexicon is None else &self.lexicon.words

    cpdef bint set_word(self, word, frequency, tag) except -1:
        """The frequency may be None or `REMOVED`. Tells whether `changes` should now be used."""
        self.open_queue()
        with cython.critical_section(self):
            if self.recent is None:
                recent = [], [], []  # making them may let other threads in, so it comes first
                self.changes.append(recent)
                self.recent = recent
            self.enqueue(word, frequency)
            (<list>self.recent[0]).append(word)
            (<list>self.recent[1]).append(frequency)
            (<list>self.recent[2]).append(tag)
            return self.is_repeating()

    def set_words(self, tuple columns not None):
        """As `set_word`, for lists of words, frequencies and tags."""
        cdef list words = columns[0], frequencies = columns[1]
        cdef Py_ssize_t i
        require(len(words) == len(frequencies))
        self.open_queue()
        with cython.critical_section(self):
            self.changes.append(columns)
            self.recent = None
            for i in range(len(words)):
                self.enqueue(words[i], frequencies[i])
            self.flush()
            return self.is_repeating()

    def settled_changes(self):
        """A copy of `changes`, none of which will grow. The caller deletes those it has used."""
        with cython.critical_section(self):
            self.recent, self.n_changed = None, 0
            count = len(self.changes)
        return self.changes[:count]

    cdef bint is_repeating(self) noexcept:
        """Words that are added again and again must not fill the memory."""
        return self.n_changed > 4 * self.trie.words.used + (1 << 16)

    def expect_words(self, size_t count):
        """Spare the dictionary growing step by step. Words have about 1.4 branches each."""
        with cython.critical_section(self):
            if not self.trie.readers:
                c.cm_seg_reserve(count + count // 4, &self.trie.words)  # failing changes nothing

    cdef int open_queue(self) except -1:
        cdef Workspace work = self.short_workspace() if self.queue is None else None
        with cython.critical_section(self):
            if self.queue is None:
                self.queue = work
        return 0

    # The next two run in the critical section, and let no other thread in.
    cdef int enqueue(self, word, frequency) except -1:
        """Words are weighed a hundred at a time, so that their cache misses overlap."""
        cdef Py_ssize_t length = text_length(word)
        require(0 < length <= c.CM_SEG_MAX_WORD)
        if self.queue_length + length >= SHORT_TEXT:
            self.flush()
        cdef uint32_t *points = self.queue.points + self.queue_length
        PyUnicode_AsUCS4(word, <Py_UCS4 *>points, length, 0)
        self.queued[self.n_queued] = c.cm_seg_entry(
            c.cm_seg_text(self.tables.model.characters, points, length),
            c.CM_SEG_ALWAYS_WHOLE if frequency is None else <double>frequency,
        )
        self.queue_length += length + 1
        self.n_queued += 1
        self.n_changed += 1
        return 0

    cdef int flush(self) except -1:
        cdef Py_ssize_t count = self.n_queued
        cdef Trie trie = self.trie
        if trie.readers:
            trie = Trie.__new__(Trie)  # it holds no objects, so this runs no other code
            check_status(c.cm_seg_copy_dictionary(&self.trie.words, &trie.words))
            self.trie = trie
        cdef const c.cm_seg_model *model = &self.tables.model
        status = c.cm_seg_set_entries(model, self.queued, count, &self.queue.lattice, &trie.words)
        check_status(status)
        self.n_queued = self.queue_length = 0  # only now, so that a lack of memory loses no word
        return 0

    cdef Trie borrow(self):
        with cython.critical_section(self):
            if self.n_queued:
                self.flush()
            self.trie.readers += 1
            return self.trie

    cdef void give_back(self, Trie trie) noexcept:
        with cython.critical_section(self):
            trie.readers -= 1

    cdef Py_ssize_t decode(
        self, const c.cm_seg_dictionary *words, const c.cm_seg_text *source,
        c.cm_seg_lattice *lattice, ptrdiff_t *ends,
    ) noexcept nogil:
        return c.cm_seg_decode(&self.tables.model, words, self.mergeable, source, lattice, ends)

    cdef Workspace short_workspace(self):
        cdef Workspace work
        with cython.critical_section(self):
            work = self.spare
            self.spare = None
        if work is None:
            work = Workspace.__new__(Workspace)
            work.reserve(SHORT_TEXT, SHORT_TEXT, True, None)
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
                work = self.tables.load(text, words.used > 0, Host(), source)
                with nogil:
                    count[0] = self.decode(words, source, &work.lattice, work.ends)
        finally:
            self.give_back(trie)
        work.check()
        return work

    cpdef list cut(self, text, bint punctuation, bint offsets):
        """The words of a text, or with `offsets` each (word, start, end)."""
        cdef c.cm_seg_text source
        cdef Py_ssize_t count
        cdef Workspace work = self.run(text, &source, &count)
        words = work.words(text, 0, count, punctuation, offsets)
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
        cdef Memory memory = allocate(size, sizeof(uint32_t))
        cdef uint32_t *between = <uint32_t *>memory.address
        cdef uint32_t *output = between + gap
        PyUnicode_AsUCS4(separator, <Py_UCS4 *>between, gap, 0)
        with nogil:
            length = c.cm_seg_join(&source, work.ends, count, between, gap, punctuation, output)
        return make_text(output, length)

    def tabulate(self, text, int64_t line, int64_t offset, bint punctuation):
        """A row for each word of the text, which starts at this place. See csrc/segment/join.h."""
        cdef c.cm_seg_text source
        cdef Py_ssize_t count, length
        cdef Workspace work = self.run(text, &source, &count)
        size = <object>count * c.CM_SEG_ROW_ROOM + source.length
        cdef Memory memory = allocate(size, sizeof(uint32_t))
        cdef uint32_t *rows = <uint32_t *>memory.address
        with nogil:
            length = c.cm_seg_tabulate(&source, work.ends, count, line, offset, punctuation, rows)
        return make_text(rows, length)

    def cut_many(self, tuple texts, bint punctuation, Host host not None):
        """The words of each text. All are decoded in one stretch without the GIL."""
        cdef Py_ssize_t i, length, longest = 0, size = len(texts)
        cdef Memory memory = allocate(2 * size + 1, sizeof(Py_ssize_t), True)
        cdef Py_ssize_t *counts = <Py_ssize_t *>memory.address
        cdef Py_ssize_t *firsts = counts + size
        for i in range(size):
            length = text_length(texts[i])
            firsts[i + 1] = firsts[i] + length
            longest = max(longest, length)
        cdef c.cm_seg_text source = c.cm_seg_text(self.tables.model.characters, NULL, 0)
        cdef Workspace work = Workspace.__new__(Workspace)
        cdef Trie trie = self.borrow()
        cdef const c.cm_seg_dictionary *words = &trie.words
        try:
            work.reserve(firsts[size], longest, words.used > 0, host)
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
        work.check()
        return [work.words(texts[i], firsts[i], counts[i], punctuation, False) for i in range(size)]
