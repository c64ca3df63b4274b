"""The passes that the command line makes over every row of a table."""

from libc.stdint cimport INT32_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

import numpy as np

cdef uint64_t MIXER = 0x9E3779B97F4A7C15ULL
cdef const char *MASKS = b"\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0"

cdef struct Text:
    # The first and the last 8 bytes, which with the size settle most comparisons.
    uint64_t head
    uint64_t tail
    const uint8_t *start
    int64_t size


cdef inline uint64_t word_at(const void *place) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, place, 8)
    return word


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * MIXER
    return state ^ (state >> 32)


cdef inline Text text_at(const uint8_t *start, int64_t size, int64_t room) noexcept nogil:
    cdef Text text = Text(0, 0, start, size)
    cdef int64_t short_by = (8 - size) & ((size - 8) >> 63)  # at least 0, without a branch
    cdef uint64_t mask = word_at(MASKS + short_by), last = 0
    if room >= 8:
        text.head = word_at(start) & mask
        text.tail = word_at(start + size + short_by - 8) & mask
    else:
        memcpy(&last, start, size)
        text.head = text.tail = last
    return text


cdef inline uint64_t hash_of(const Text *text) noexcept nogil:
    cdef uint64_t state = mix(text.size * MIXER, text.head)
    cdef int64_t at = 8
    while at < text.size - 8:
        state = mix(state, word_at(text.start + at))
        at += 8
    return mix(state, text.tail) * MIXER >> 32


cdef inline bint are_equal(const Text *a, const Text *b) noexcept nogil:
    cdef uint64_t differ = (a.head ^ b.head) | (a.tail ^ b.tail)
    cdef int64_t at = 8
    if a.size != b.size:
        return False
    while at < a.size - 8:
        differ |= word_at(a.start + at) ^ word_at(b.start + at)
        at += 8
    return not differ


cdef class TextNumbering:
    """Numbers distinct texts as they first appear, several times as fast as PyArrow does."""

    cdef Text *known
    cdef int32_t *slots  # a text's number plus 1, or 0
    cdef readonly int64_t n_known
    cdef int64_t n_slots
    cdef list sizes, contents  # of the texts that each call added

    def __cinit__(self):
        self.sizes, self.contents = [], []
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
            slot = hash_of(known + code) & (n_slots - 1)
            while slots[slot]:
                slot = (slot + 1) & (n_slots - 1)
            slots[slot] = <int32_t>code + 1
        free(self.slots)
        self.slots, self.n_slots = slots, n_slots
        return 0

    def add(self, const int32_t[::1] offsets, const uint8_t[::1] content, int32_t[::1] codes):
        """Put in ``codes[i]`` the number of ``content[offsets[i]:offsets[i + 1]]``."""
        cdef const uint8_t *base = &content[0] if content.shape[0] else <const uint8_t *>MASKS
        if not self.n_slots:
            raise ValueError("an earlier call failed")
        if offsets.shape[0] != codes.shape[0] + 1:
            raise ValueError("each text needs a code")
        first = self.n_known
        try:
            self.number(offsets, base, content.shape[0], codes)
            self.keep(first)
        except BaseException:
            self.n_slots = 0  # some texts may point into the caller's memory
            raise

    cdef int number(
        self, const int32_t[::1] offsets, const uint8_t *base, int64_t size, int32_t[::1] codes
    ) except -1:
        cdef int64_t row, start, end
        cdef uint64_t slot
        cdef int32_t found = 0
        cdef Text text
        for row in range(codes.shape[0]):
            start, end = offsets[row], offsets[row + 1]
            if not 0 <= start <= end <= size:
                raise ValueError("the offsets must ascend within the content")
            text = text_at(base + start, end - start, size - start)
            # Times are long, and in a log many rows in a run have the same.
            if text.size > 16 and found and are_equal(&text, self.known + found - 1):
                codes[row] = found - 1
                continue
            slot = hash_of(&text) & (self.n_slots - 1)
            found = self.slots[slot]
            while found and not are_equal(&text, self.known + found - 1):
                slot = (slot + 1) & (self.n_slots - 1)
                found = self.slots[slot]
            if not found:
                self.known[self.n_known] = text
                self.n_known += 1
                found = self.slots[slot] = <int32_t>self.n_known
                if 2 * self.n_known == self.n_slots:
                    self.grow()
            codes[row] = found - 1
        return 0

    cdef int keep(self, int64_t first) except -1:
        """Copy the new texts, so that the caller's memory can be used again."""
        cdef int64_t code, at = 0
        cdef int64_t[::1] sizes = np.empty(self.n_known - first, np.int64)
        for code in range(first, self.n_known):
            sizes[code - first] = self.known[code].size
        self.sizes.append(np.asarray(sizes))
        self.contents.append(np.empty(np.sum(sizes) + 1, np.uint8))
        cdef uint8_t[::1] copy = self.contents[len(self.contents) - 1]
        for code in range(first, self.n_known):
            memcpy(&copy[at], self.known[code].start, self.known[code].size)
            self.known[code].start = &copy[at]
            at += self.known[code].size
        return 0

    def texts(self):
        """The offsets and the content of the distinct texts."""
        offsets = np.concatenate([[0], *self.sizes]).cumsum()
        return offsets, b"".join([content[: len(content) - 1] for content in self.contents])


def survey(const uint8_t[::1] text):
    """The number of line feeds, and whether any byte is a carriage return, a quote or NUL."""
    cdef int64_t start, n_feeds = 0, size = text.shape[0]
    cdef uint8_t last[128]
    cdef uint8_t feeds, returns = 0, quotes = 0, nuls = 0
    cdef const uint8_t *run
    cdef int at
    # Runs of a fixed length, summed in bytes, are what compilers vectorise.
    for start in range(0, size, 128):
        run, feeds = &text[start], 0
        if size - start < 128:
            memset(last, 32, 128)
            run = <const uint8_t *>memcpy(last, run, size - start)
        for at in range(128):
            feeds += run[at] == 10
            returns |= run[at] == 13
            quotes |= run[at] == 34
            nuls |= run[at] == 0
        n_feeds += feeds
    return n_feeds, returns != 0, quotes != 0, nuls != 0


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
