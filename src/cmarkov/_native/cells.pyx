"""The passes that the command line makes over every row of a table."""

cimport cython
from libc.stdint cimport INT32_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from cmarkov._native.status cimport require

import numpy as np


cdef extern from "Python.h":
    int PyByteArray_Resize(object, Py_ssize_t) except -1
    char *PyByteArray_AsString(object)

cdef extern from "prefetch.h" nogil:
    void CM_PREFETCH(const void *)

cdef enum:
    ROWS_AHEAD = 16
    SHORT_CELL = 16

OUT_OF_RANGE = "a cell or a row is out of range"
cdef uint64_t MIXER = 0x9E3779B97F4A7C15ULL
cdef const char *MASKS = b"\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0"

cdef struct Text:
    # The first and the last 8 bytes, which with the size settle most comparisons.
    uint64_t head
    uint64_t tail
    int32_t start  # from a base, which is given with it
    int32_t size


cdef inline uint64_t word_at(const void *place) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, place, 8)
    return word


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * MIXER
    return state ^ (state >> 32)


cdef inline Text text_at(const uint8_t *base, int64_t at, int64_t end, int64_t last) noexcept nogil:
    cdef const uint8_t *start = base + at
    cdef int64_t size = end - at
    cdef Text text = Text(0, 0, <int32_t>at, <int32_t>size)
    cdef int64_t short_by = (8 - size) & ((size - 8) >> 63)  # at least 0, without a branch
    cdef uint64_t mask = word_at(MASKS + short_by), few = 0
    if last - at >= 8:
        text.head = word_at(start) & mask
        text.tail = word_at(start + size + short_by - 8) & mask
    else:
        memcpy(&few, start, size)
        text.head = text.tail = few
    return text


cdef inline uint64_t hash_of(const Text *text, const uint8_t *base) noexcept nogil:
    cdef uint64_t state = mix(text.size * MIXER, text.head)
    cdef int64_t at = 8
    while at < text.size - 8:
        state = mix(state, word_at(base + text.start + at))
        at += 8
    return mix(state, text.tail) * MIXER >> 32


cdef inline bint are_equal(
    const Text *a, const uint8_t *a_base, const Text *b, const uint8_t *b_base
) noexcept nogil:
    cdef uint64_t differ = (a.head ^ b.head) | (a.tail ^ b.tail)
    cdef int64_t at = 8
    if a.size != b.size:
        return False
    while at < a.size - 8:
        differ |= word_at(a_base + a.start + at) ^ word_at(b_base + b.start + at)
        at += 8
    return not differ


cdef inline void copy_cell(uint8_t *to, const uint8_t *cell, int64_t size, int64_t room) noexcept:
    """May write SHORT_CELL bytes, since a fixed size needs no call. `room` bytes can be read."""
    if size <= SHORT_CELL <= room:
        memcpy(to, cell, SHORT_CELL)
    else:
        memcpy(to, cell, size)


@cython.final
cdef class Growing:
    """Bytes that are added to at the end."""

    cdef bytearray array
    cdef uint8_t *start
    cdef int64_t size, room

    def __cinit__(self):
        self.array = bytearray()

    cdef inline uint8_t *reserve(self, int64_t more) except NULL:
        """Where that many more bytes can go. `start` may move."""
        cdef int64_t room
        if self.size + more >= self.room:
            # Moving costs a copy and fresh pages, but room that is never touched costs nothing.
            room = self.size + more + 1
            room += max(room, min(15 * room, 1 << 20))
            PyByteArray_Resize(self.array, room)
            self.start, self.room = <uint8_t *>PyByteArray_AsString(self.array), room
        return self.start + self.size


@cython.final
cdef class TextNumbering:
    """Numbers distinct texts as they first appear, several times as fast as PyArrow does."""

    cdef Text *known
    cdef int32_t *slots  # a text's number plus 1, or 0
    cdef readonly int64_t n_known
    cdef int64_t n_slots
    cdef Growing content

    def __cinit__(self):
        self.content = Growing()
        self.grow()

    def __dealloc__(self):
        free(self.known)
        free(self.slots)

    cdef int grow(self) except -1:
        cdef int64_t code, n_slots = max(4 * self.n_slots, 1 << 14)
        cdef uint64_t slot
        if n_slots > INT32_MAX:
            raise MemoryError
        cdef Text *known = <Text *>realloc(self.known, n_slots // 2 * sizeof(Text))
        if known == NULL:
            raise MemoryError
        self.known = known
        cdef int32_t *slots = <int32_t *>calloc(n_slots, sizeof(int32_t))
        if slots == NULL:
            raise MemoryError
        for code in range(self.n_known):
            slot = hash_of(known + code, self.content.start) & (n_slots - 1)
            while slots[slot]:
                slot = (slot + 1) & (n_slots - 1)
            slots[slot] = <int32_t>code + 1
        free(self.slots)
        self.slots, self.n_slots = slots, n_slots
        return 0

    def add(self, const int32_t[::1] offsets, const uint8_t[::1] content, int32_t[::1] codes):
        """Put in ``codes[i]`` the number of ``content[offsets[i]:offsets[i + 1]]``."""
        cdef const uint8_t *base = &content[0] if content.shape[0] else <const uint8_t *>MASKS
        require(offsets.shape[0] == codes.shape[0] + 1)
        cdef int64_t row, start, end, size = content.shape[0]
        cdef uint64_t slot
        cdef int32_t found = 0
        cdef Text text
        for row in range(codes.shape[0]):
            start, end = offsets[row], offsets[row + 1]
            if not 0 <= start <= end <= size:
                raise ValueError(OUT_OF_RANGE)
            text = text_at(base, start, end, size)
            # Times are long, and in a log many rows in a run have the same.
            if not (text.size > 16 and found and self.is_known_as(&text, base, found)):
                slot = hash_of(&text, base) & (self.n_slots - 1)
                found = self.slots[slot]
                while found and not self.is_known_as(&text, base, found):
                    slot = (slot + 1) & (self.n_slots - 1)
                    found = self.slots[slot]
                if not found:
                    found = self.keep(text, base, slot)
            codes[row] = found - 1

    cdef inline bint is_known_as(self, const Text *text, const uint8_t *base, int32_t n) noexcept:
        return are_equal(text, base, self.known + n - 1, self.content.start)

    cdef int32_t keep(self, Text text, const uint8_t *base, uint64_t slot) except -1:
        if 2 * self.n_known == self.n_slots:  # growing has failed before
            raise MemoryError
        if self.content.size + text.size > INT32_MAX:
            raise ValueError("the distinct values of a column may have at most 2 GB")
        memcpy(self.content.reserve(text.size), base + text.start, text.size)
        text.start = <int32_t>self.content.size
        self.content.size += text.size
        self.known[self.n_known] = text
        self.n_known += 1
        self.slots[slot] = <int32_t>self.n_known
        if 2 * self.n_known == self.n_slots:
            self.grow()
        return <int32_t>self.n_known

    def texts(self):
        """The offsets and the content of the distinct texts."""
        offsets = np.full(self.n_known + 1, self.content.size, np.int32)
        cdef int32_t[::1] starts = offsets
        for code in range(self.n_known):
            starts[code] = self.known[code].start
        return offsets, self.content.array[: self.content.size]


def survey(const uint8_t[::1] text):
    """The number of line feeds, and whether there is a NUL, or a carriage return without one."""
    cdef int64_t start, n_feeds = 0, size = text.shape[0]
    cdef uint8_t last[129]
    cdef uint8_t feeds, returns = 0, nuls = 0
    cdef const uint8_t *run
    cdef int at
    # Runs of a fixed length, summed in bytes, are what compilers vectorise.
    for start in range(0, size, 128):
        run, feeds = &text[start], 0
        if size - start <= 128:
            memset(last, 32, 129)
            run = <const uint8_t *>memcpy(last, run, size - start)
        for at in range(128):
            feeds += run[at] == 10
            returns |= (run[at] == 13) & (run[at + 1] != 10)
            nuls |= run[at] == 0
        n_feeds += feeds
    return n_feeds, nuls != 0, returns != 0


def place_columns(list columns, const int64_t[::1] rows, double[:, ::1] X, int64_t first):
    """``X[:, first + k] = columns[k][rows]``, for up to 8 columns."""
    cdef const double *sources[8]
    cdef const double[::1] column
    cdef int64_t row, at, count = len(columns), size = rows.shape[0]
    require(0 < count <= 8 and 0 <= first <= X.shape[1] - count and X.shape[0] == size)
    for at in range(count):
        column = columns[at]
        require(column.shape[0] == size)
        sources[at] = &column[0]
    for row in range(size):
        if not 0 <= rows[row] < size:
            raise ValueError(OUT_OF_RANGE)
        if row + ROWS_AHEAD < size:
            CM_PREFETCH(&X[row + ROWS_AHEAD, first])
            CM_PREFETCH(&X[row + ROWS_AHEAD, first + count - 1])
        for at in range(count):
            X[row, first + at] = sources[at][rows[row]]


def json_array(
    const int32_t[::1] offsets, const uint8_t[::1] content, const int32_t[::1] codes, shape
):
    """Nested lists of this shape, whose items in turn are the texts with these codes."""
    cdef const int64_t[::1] sizes = np.array(shape[::-1], np.int64)
    cdef int64_t[::1] done = np.zeros(sizes.shape[0], np.int64)
    cdef int64_t row, start, end, depth = sizes.shape[0]
    cdef Growing text = Growing()
    cdef uint8_t *place
    require(depth > 0 and np.prod(shape) == codes.shape[0] > 0)
    text.reserve(codes.shape[0] * (content.shape[0] // offsets.shape[0] + 3))
    for row in range(codes.shape[0]):
        if not 0 <= codes[row] < offsets.shape[0] - 1:
            raise ValueError(OUT_OF_RANGE)
        start, end = offsets[codes[row]], offsets[codes[row] + 1]
        if not 0 <= start <= end <= content.shape[0]:
            raise ValueError(OUT_OF_RANGE)
        place = text.reserve(end - start + 2 * sizes.shape[0] + SHORT_CELL)
        if depth:
            memset(place, c'[', depth)
        copy_cell(place + depth, &content[start], end - start, content.shape[0] - start)
        place += depth + end - start
        depth = 0
        while depth < sizes.shape[0]:
            done[depth] += 1
            if done[depth] < sizes[depth]:
                break
            done[depth], place[depth] = 0, c']'
            depth += 1
        memcpy(place + depth, b", ", 2)
        text.size = place + depth + 2 - text.start
    return (<char *>text.start)[: text.size - 2].decode("ascii")


def count_rows(const int32_t[::1] owners, const int64_t[::1] times, int64_t[::1] lengths):
    """Add each owner's rows to ``lengths``, and say whether its times, if given, all rise."""
    cdef int64_t[::1] latest = np.full(lengths.shape[0], INT64_MIN, np.int64)
    cdef bint is_timed = times is not None, rises = True
    cdef int64_t row, owner
    if is_timed and times.shape[0] != owners.shape[0]:
        raise ValueError("each row needs a time")
    for row in range(owners.shape[0]):
        owner = owners[row]
        if not 0 <= owner < lengths.shape[0]:
            raise ValueError("an owner is out of range")
        lengths[owner] += 1
        if is_timed:
            rises &= times[row] > latest[owner]
            latest[owner] = times[row]
    return rises


def group_rows(const int32_t[::1] owners, lengths):
    """The rows of each owner in turn, in the table's order. `count_rows` gives ``lengths``."""
    cdef int64_t[::1] places = np.cumsum(lengths, dtype=np.int64) - lengths
    result = np.empty(owners.shape[0], np.int64)
    cdef int64_t[::1] rows = result
    cdef int64_t row, owner
    for row in range(owners.shape[0]):
        owner = owners[row]
        if not (0 <= owner < places.shape[0] and 0 <= places[owner] < rows.shape[0]):
            raise ValueError("the lengths are not those of the owners")
        rows[places[owner]] = row
        places[owner] += 1
    return result
