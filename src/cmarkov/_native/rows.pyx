"""Wraps csrc/rows, which finds the rows and cells of CSV text."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy

from cmarkov._native.status cimport require

import numpy as np


cdef extern from "Python.h":
    bytes PyBytes_FromStringAndSize(const char *, Py_ssize_t)

cdef extern from "rows/split.h" nogil:
    ctypedef struct cm_span:
        int32_t start, end

    ctypedef struct cm_name:
        const uint8_t *lower
        const uint8_t *upper
        int32_t size

    ctypedef struct cm_layout:
        uint8_t separator
        const cm_name *names
        int32_t n_names, width, widest, longest
        const int32_t *chosen
        int32_t n_chosen

    ctypedef struct cm_progress:
        int32_t offset, n_rows
        int64_t line, n_blank, n_inner, joined_line

    enum:
        CM_ROWS_TOO_FEW
        CM_ROWS_TOO_MANY
        CM_ROWS_OPEN_QUOTE
        CM_ROWS_TOO_LONG
        CM_ROWS_HEADER_AGAIN

    int cm_split_rows(
        const cm_layout *, const uint8_t *, int32_t, cm_span *, cm_progress *, int64_t *, cm_span *
    )

TOO_FEW, TOO_MANY, OPEN_QUOTE = CM_ROWS_TOO_FEW, CM_ROWS_TOO_MANY, CM_ROWS_OPEN_QUOTE
TOO_LONG, HEADER_AGAIN = CM_ROWS_TOO_LONG, CM_ROWS_HEADER_AGAIN


cdef class Splitter:
    """Takes a file's text block by block. See csrc/rows/split.h.

    ``names`` holds each column's name in lower and in upper case, as bytes of one length.
    """

    cdef cm_layout layout
    cdef readonly cm_progress progress
    cdef readonly int fault  # what is wrong with the row at which the last call stopped, or 0
    cdef object held
    cdef int32_t[:, ::1] cells
    cdef object lines, spans

    def __cinit__(
        self, uint8_t separator, names, int32_t width, int32_t widest, int32_t longest, chosen,
        int64_t line,
    ):
        names, chosen = tuple(names), np.array(chosen, np.int32)
        require(0 < len(chosen) <= len(names) <= widest < INT32_MAX)
        require(0 <= chosen.min() and chosen.max() < len(names))
        cdef int32_t[::1] columns = chosen
        cdef int64_t[::1] room = np.empty(len(names) * sizeof(cm_name) // 8 + 1, np.int64)
        cdef cm_name *spelled = <cm_name *>&room[0]
        cdef bytes lower, upper
        for at, (lower, upper) in enumerate(names):
            require(len(lower) == len(upper))
            spelled[at] = cm_name(lower, upper, len(lower))
        self.held = names, columns, room
        self.layout = cm_layout(
            separator, spelled, len(names), width, widest, longest, &columns[0], len(chosen)
        )
        self.cells = np.empty((widest + 1, 2), np.int32)
        self.progress.line, self.lines = line, ()

    def split(self, bytes text not None):
        """The whole rows that start the text: content, the spans of their cells in it, and lines.

        The next call overwrites the spans.
        """
        require(len(text) < INT32_MAX)
        cdef int32_t size = len(text), most = size // self.layout.n_names + 1
        if len(self.lines) < most:
            self.lines = np.empty(most, np.int64)
            self.spans = np.empty((most, self.layout.n_chosen, 2), np.int32)
        cdef int64_t[::1] lines = self.lines
        cdef int32_t[:, :, ::1] bounds = self.spans
        cdef cm_span *spans = <cm_span *>&bounds[0, 0, 0]
        self.fault = cm_split_rows(
            &self.layout, text, size, <cm_span *>&self.cells[0, 0], &self.progress, &lines[0], spans
        )
        cdef int32_t n_rows = self.progress.n_rows
        content = with_single_quotes(text, spans, <int64_t>n_rows * self.layout.n_chosen)
        if n_rows and lines[n_rows - 1] - lines[0] < n_rows:
            return content, self.spans[:n_rows], range(lines[0], lines[0] + n_rows)
        return content, self.spans[:n_rows], self.lines[:n_rows].copy()


cdef bytes with_single_quotes(bytes text, cm_span *spans, int64_t count):
    """The text, or a copy in which the cells with doubled quotation marks are shortened."""
    cdef int32_t at, end, signs = 0
    cdef int64_t cell
    for cell in range(count):
        signs |= spans[cell].end
    if signs >= 0:
        return text
    cdef bytes copy = PyBytes_FromStringAndSize(text, len(text))
    cdef char *codes = copy
    for cell in range(count):
        if spans[cell].end < 0:
            at = end = spans[cell].start
            while at < ~spans[cell].end:
                codes[end] = codes[at]
                at += 1 + (codes[at] == c'"')
                end += 1
            spans[cell].end = end
    return copy


def with_line_feeds(bytes text not None):
    """``text.replace(b"\\r\\n", b"\\n").replace(b"\\r", b"\\n")``, several times as fast."""
    cdef const char *start = text
    cdef const char *end = start + len(text)
    cdef const char *found = <const char *>memchr(start, c'\r', end - start)
    if found == NULL:
        return text
    cdef bytes room = PyBytes_FromStringAndSize(NULL, len(text))
    cdef char *output = room
    cdef Py_ssize_t size = 0
    while found != NULL:
        memcpy(output + size, start, found - start)
        size += found - start + 1
        output[size - 1] = c'\n'
        start = found + 1 + (found[1] == c'\n')  # bytes end in a NUL
        found = <const char *>memchr(start, c'\r', end - start)
    memcpy(output + size, start, end - start)
    return room[: size + (end - start)]
