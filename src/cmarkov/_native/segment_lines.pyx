"""Reads the lines that make up nearly all of a dictionary file."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t

from cmarkov._native cimport segment_c as c


cdef extern from "Python.h":
    Py_UCS4 *PyUnicode_AsUCS4Copy(object) except NULL
    str PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t)

cdef enum:
    MAX_DIGITS = 15  # which a float holds exactly
    SHARED = 256


cdef inline Py_ssize_t skip(const Py_UCS4 *points, Py_ssize_t i, int low, int high) noexcept:
    while low <= <int>points[i] <= high:
        i += 1
    return i


cdef inline Py_ssize_t field_end(
    const Py_UCS4 *points, Py_ssize_t i, int low, int high
) noexcept:
    """The end of a space or tab at `i` and of the characters in this range after it, or else i."""
    cdef Py_ssize_t end = skip(points, i + 1, low, high) if points[i] in " \t" else i
    return end if end > i + 1 else i


cdef inline tag_at(str text, const Py_UCS4 *points, Py_ssize_t start, Py_ssize_t end, list known):
    if not 0 < end - start <= 2:
        return PyUnicode_Substring(text, start, end) if end > start else None
    cdef int key = 27 * (<int>points[start] & 31) + (end - start - 1) * (<int>points[end - 1] & 31)
    if known[key] is None:
        known[key] = PyUnicode_Substring(text, start, end)
    return known[key]


def split_usual_lines(str text, list words, list frequencies, list tags):
    """Appends an item to each list for every line that ends in a line feed.

    A usual line is common ideographs, then perhaps digits, then perhaps lower-case letters, with
    one space or tab between. Any other line goes whole into `words`. Returns their places there.
    """
    cdef Py_UCS4 *points = PyUnicode_AsUCS4Copy(text)  # it ends in a zero
    cdef Py_ssize_t i, word_end, number_end, end, start = 0, length = text.rfind("\n") + 1
    cdef int64_t number
    cdef list unusual = []
    # Most frequencies are small and tags are few, so their objects are made once.
    cdef list numbers = [None] * SHARED, short_tags = [None] * (27 * 27)
    try:
        while start < length:
            word_end = skip(points, start, 0x4E00, 0x9FFF)
            number_end = field_end(points, word_end, ord("0"), ord("9"))
            end = field_end(points, number_end, ord("a"), ord("z"))
            if (
                points[end] != "\n"
                or not 0 < word_end - start <= c.CM_SEG_MAX_WORD
                or number_end - word_end > MAX_DIGITS + 1
            ):
                while points[end] != "\n":
                    end += 1
                word_end = number_end = end
                unusual.append(len(words))
            number = 0
            for i in range(word_end + 1, number_end):
                number = 10 * number + (<int>points[i] - ord("0"))
            words.append(PyUnicode_Substring(text, start, word_end))
            frequency = numbers[number] if number < SHARED and number_end > word_end else None
            if frequency is None and number_end > word_end:
                frequency = <double>number
                if number < SHARED:
                    numbers[number] = frequency
            frequencies.append(frequency)
            tags.append(tag_at(text, points, number_end + 1, end, short_tags))
            start = end + 1
    finally:
        PyMem_Free(points)
    return unusual
