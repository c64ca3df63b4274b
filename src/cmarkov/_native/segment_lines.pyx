"""Reads the lines that make up nearly all of a dictionary file."""

from cpython.mem cimport PyMem_Free

from cmarkov._native cimport segment_c as c


cdef extern from "Python.h":
    Py_UCS4 *PyUnicode_AsUCS4Copy(object) except NULL
    str PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t)

cdef enum:
    MAX_DIGITS = 15  # which a float holds exactly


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


def split_usual_lines(str text, list words, list frequencies, list tags):
    """Appends an item to each list for every line that ends in a line feed.

    A usual line is common ideographs, then perhaps digits, then perhaps lower-case letters, with
    one space or tab between. Any other line goes whole into `words`. Returns their places there.
    """
    cdef Py_UCS4 *points = PyUnicode_AsUCS4Copy(text)  # it ends in a zero
    cdef Py_ssize_t i, word_end, number_end, end, start = 0, length = text.rfind("\n") + 1
    cdef double frequency
    cdef list unusual = []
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
            frequency = 0
            for i in range(word_end + 1, number_end):
                frequency = 10 * frequency + (<int>points[i] - ord("0"))
            words.append(PyUnicode_Substring(text, start, word_end))
            frequencies.append(frequency if number_end > word_end else None)
            tag = PyUnicode_Substring(text, number_end + 1, end) if end > number_end else None
            tags.append(tag)
            start = end + 1
    finally:
        PyMem_Free(points)
    return unusual
