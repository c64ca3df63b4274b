"""The calls of a segmenter that take less time than entering a Python function does."""

cimport cython
from cpython.ref cimport PyObject

from cmarkov._native cimport segment_c as c
from cmarkov._native.segment cimport Decoder
from cmarkov._native.status cimport require


cdef extern from "Python.h":
    ctypedef struct PyTypeObject:
        pass

    ctypedef object (*PyCFunction)(object, object)

    ctypedef struct PyMethodDef:
        const char *ml_name
        PyCFunction ml_meth
        int ml_flags
        const char *ml_doc

    const int METH_FASTCALL, METH_KEYWORDS
    object PyDescr_NewMethod(PyTypeObject *, PyMethodDef *)
    Py_ssize_t PyTuple_Size(PyObject *)
    PyObject *PyTuple_GetItem(PyObject *, Py_ssize_t)
    Py_ssize_t PyUnicode_GetLength(object) except -1
    Py_UCS4 PyUnicode_ReadChar(object, Py_ssize_t)
    bint PyUnicode_Check(object)
    long PyLong_AsLongAndOverflow(object, int *)

cdef enum:
    MAX_CACHED_LENGTH = 1000
    CUT = 0
    TOKENIZE = 1
    ADD_WORD = 2

ctypedef PyObject *const *Arguments

cdef tuple TEXT_NAMES = ("text", "punctuation"), WORD_NAMES = ("word", "frequency", "tag")
cdef list originals = [None] * 3, documents = []
cdef PyMethodDef[3] definitions


@cython.auto_pickle(False)
cdef class Calls:
    """A base class. `_remembered`, unless it is None, is `Decoder.cut` with a cache."""

    cdef public Decoder _decoder
    cdef public object _remembered

    def _cut(self, text, bint punctuation, bint offsets):
        return words_of(self, text, punctuation, offsets)


cdef inline words_of(Calls self, text, bint punctuation, bint offsets):
    if self._decoder is None:
        raise TypeError("the segmenter has not been initialised")
    if (
        self._remembered is not None
        and PyUnicode_Check(text)
        and PyUnicode_GetLength(text) <= MAX_CACHED_LENGTH
    ):
        return self._remembered(text, punctuation, offsets).copy()  # the caller may change it
    return self._decoder.cut(text, punctuation, offsets)


cdef inline bint bind(
    Arguments given, Py_ssize_t count, PyObject *keywords, tuple names, PyObject **values
) noexcept:
    """Puts the arguments, at most one for each name, over their defaults. False if in doubt."""
    cdef Py_ssize_t at, place
    for at in range(count):
        values[at] = given[at]
    for at in range(PyTuple_Size(keywords) if keywords else 0):
        for place in range(count, len(names)):
            if PyTuple_GetItem(keywords, at) == PyTuple_GetItem(<PyObject *>names, place):
                values[place] = given[count + at]
                break
        else:
            return False
    return values[0] != NULL


cdef call_original(int method, self, Arguments given, Py_ssize_t count, PyObject *keywords):
    names = <tuple>keywords if keywords else ()
    values = [<object>given[at] for at in range(count + len(names))]
    return originals[method](self, *values[:count], **dict(zip(names, values[count:])))


cdef inline split(int method, Calls self, Arguments given, Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[2]
    if count == 1 and not keywords:
        return words_of(self, <object>given[0], True, method == TOKENIZE)
    values[0], values[1] = NULL, <PyObject *>True
    if count <= 1 and bind(given, count, keywords, TEXT_NAMES, values):
        return words_of(self, <object>values[0], <object>values[1], method == TOKENIZE)
    return call_original(method, self, given, count, keywords)


cdef cut(Calls self, Arguments given, Py_ssize_t count, PyObject *keywords):
    return split(CUT, self, given, count, keywords)


cdef tokenize(Calls self, Arguments given, Py_ssize_t count, PyObject *keywords):
    return split(TOKENIZE, self, given, count, keywords)


cdef inline bint is_usual_entry(word, frequency, tag) except -1:
    """Whether `checked_entry` would clearly pass it as it is: nothing in it is a space."""
    cdef Py_ssize_t at, length = PyUnicode_GetLength(word) if type(word) is str else 0
    cdef Py_UCS4 point
    cdef int overflow
    if not 0 < length <= c.CM_SEG_MAX_WORD or not (tag is None or type(tag) is str):
        return False
    for at in range(length):
        point = PyUnicode_ReadChar(word, at)
        if point <= 0x20 or 0x85 <= point <= 0xA0 or point in "\u1680\u3000\ufeff":
            return False
        if 0x2000 <= point <= 0x200F or 0x2028 <= point <= 0x202F or 0x205F <= point <= 0x2060:
            return False
    if type(frequency) is int:
        return PyLong_AsLongAndOverflow(frequency, &overflow) >= 0  # or else -1
    return frequency is None or type(frequency) is float and 0 <= <double>frequency < 1e300


cdef add_word(Calls self, Arguments given, Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[3]
    values[0], values[1], values[2] = NULL, <PyObject *>None, <PyObject *>None
    if (
        count <= 3
        and self._decoder is not None
        and bind(given, count, keywords, WORD_NAMES, values)
        and is_usual_entry(<object>values[0], <object>values[1], <object>values[2])
    ):
        repeats = self._decoder.set_word(<object>values[0], <object>values[1], <object>values[2])
        if repeats or self._remembered is not None:
            self._changed(repeats)
        return None
    return call_original(ADD_WORD, self, given, count, keywords)


class compiled:
    """A built-in method in place of a subclass's `cut`, `tokenize` or `add_word`.

    The function keeps the calls that are unusual or wrong. Cython would make such a method only
    outside the limited API.
    """

    def __init__(self, function):
        self.function = function

    def __set_name__(self, type owner, name):
        """The method must know its class, through which pickle finds it."""
        require(issubclass(owner, Calls))
        setattr(owner, name, built_in(owner, self.function))


cdef built_in(type owner, function):
    cdef int method = ("cut", "tokenize", "add_word").index(function.__name__)
    cdef PyCFunction[3] bodies = [<PyCFunction>cut, <PyCFunction>tokenize, <PyCFunction>add_word]
    takes = "word, frequency=None, tag=None" if method == ADD_WORD else "text, *, punctuation=True"
    cdef bytes name = function.__name__.encode()
    cdef bytes document = name + f"($self, {takes})\n--\n\n{function.__doc__ or ''}".encode()
    originals[method] = function
    documents.append((name, document))
    definitions[method] = PyMethodDef(name, bodies[method], METH_FASTCALL | METH_KEYWORDS, document)
    return PyDescr_NewMethod(<PyTypeObject *><PyObject *>owner, &definitions[method])
