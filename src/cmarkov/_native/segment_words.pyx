"""Python's side of csrc/segment: batches of texts going in, and lists of words coming out."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_XDECREF, PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint32_t, uint64_t

from cmarkov._native cimport segment_c as c


cdef extern from "Python.h":
    PyObject *PyUnicode_Substring(object, Py_ssize_t, Py_ssize_t) except NULL
    bint PyUnicode_Check(object)
    Py_ssize_t PyUnicode_GetLength(object) except -1
    list PyList_New(Py_ssize_t)
    int PyList_SetItem(object, Py_ssize_t, PyObject *) except -1
    PyObject *PyTuple_Pack(Py_ssize_t, ...)
    PyObject *PyLong_FromSsize_t(Py_ssize_t) except NULL
    void PyObject_GC_UnTrack(void *)
    void Py_INCREF(PyObject *)

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define SHARED_LENGTH 0
    #else
    #define SHARED_LENGTH 2
    #endif
    """
    const Py_ssize_t SHARED_LENGTH

cdef enum:
    BATCH_CHARACTERS = 1 << 15


def batches(texts):
    """The texts, in tuples of enough characters to be worth handing to a thread."""
    if isinstance(texts, str):
        raise TypeError("expected several texts, not one str")
    cdef list batch = []
    cdef Py_ssize_t index, size = 0
    for index, text in enumerate(texts):
        if not PyUnicode_Check(text):
            raise TypeError(f"text {index} must be a str, not {type(text).__name__}")
        batch.append(text)
        size += PyUnicode_GetLength(text) + 1
        if size >= BATCH_CHARACTERS:
            yield tuple(batch)
            batch, size = [], 0
            PyErr_CheckSignals()
    yield tuple(batch)


# Nine words in ten have one or two characters, and few of those are new. So the last string made
# with each hash is kept, which saves time and the caller's memory. The GIL guards them.
cdef enum:
    SHARED_BITS = 12

cdef struct shared_word:
    uint64_t key
    PyObject *string

cdef shared_word shared_words[1 << SHARED_BITS]


cdef inline PyObject *slice_word(
    text, const uint32_t *points, Py_ssize_t start, Py_ssize_t end
) except NULL:
    if end - start > SHARED_LENGTH:
        return PyUnicode_Substring(text, start, end)
    cdef uint64_t key = (<uint64_t>points[start] << 30 | points[end - 1]) << 2 | (end - start)
    cdef shared_word *word = &shared_words[key * 0x9E3779B97F4A7C15ULL >> (64 - SHARED_BITS)]
    cdef PyObject *string
    if word.key != key:
        string = PyUnicode_Substring(text, start, end)
        Py_XDECREF(word.string)
        word[0] = shared_word(key, string)
    Py_INCREF(word.string)
    return word.string


cdef Py_ssize_t count_kept(const ptrdiff_t *ends, Py_ssize_t count, bint punctuation) noexcept:
    cdef Py_ssize_t i, kept = count
    if not punctuation:
        for i in range(count):
            kept -= ends[i] < 0
    return kept


cdef inline bint must_stop(c.cm_seg_watch *watch, Py_ssize_t done) noexcept:
    """Now and then, lets Ctrl-C and other threads in."""
    if done & (c.CM_SEG_STRETCH - 1):
        return False
    with nogil:
        return c.cm_seg_must_stop(watch, done)


cdef list slice_words(text, decoded found, bint punctuation):
    cdef const ptrdiff_t *ends = found.ends
    cdef Py_ssize_t i, end, start = 0, kept = 0
    cdef list words = PyList_New(count_kept(ends, found.count, punctuation))
    for i in range(found.count):
        if must_stop(found.watch, i + 1):
            return None
        end = ~ends[i] if ends[i] < 0 else ends[i]
        if punctuation or ends[i] >= 0:
            PyList_SetItem(words, kept, slice_word(text, found.points, start, end))
            kept += 1
        start = end
    return words


# Most texts are shorter than this, and their offsets are made once.
cdef enum:
    SHARED_OFFSETS = 1 << 11

cdef PyObject *shared_offsets[SHARED_OFFSETS]
for offset in range(SHARED_OFFSETS):
    shared_offsets[offset] = PyLong_FromSsize_t(offset)


cdef list slice_tokens(text, decoded found, bint punctuation):
    cdef const ptrdiff_t *ends = found.ends
    cdef list tokens = PyList_New(count_kept(ends, found.count, punctuation))
    cdef Py_ssize_t i, end, start = 0, kept = 0
    cdef PyObject *token
    cdef PyObject *word
    cdef PyObject *boxed_start = shared_offsets[0]
    cdef PyObject *boxed_end
    cdef object owned = None, _owned_before
    for i in range(found.count):
        if must_stop(found.watch, i + 1):
            return None
        end = ~ends[i] if ends[i] < 0 else ends[i]
        if end < SHARED_OFFSETS:
            boxed_end = shared_offsets[end]
        else:
            _owned_before, owned = owned, end
            boxed_end = <PyObject *>owned
        if punctuation or ends[i] >= 0:
            word = slice_word(text, found.points, start, end)
            token = PyTuple_Pack(3, word, boxed_start, boxed_end)
            Py_XDECREF(word)
            if token == NULL:
                raise MemoryError
            PyObject_GC_UnTrack(token)  # it can be in no cycle, so the collector need not visit
            PyList_SetItem(tokens, kept, token)  # which takes over the reference
            kept += 1
        start, boxed_start = end, boxed_end
    return tokens
