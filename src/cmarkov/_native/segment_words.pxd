from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint32_t

from cmarkov._native cimport segment_c as c


# A text's code points and what cm_seg_decode made of them.
cdef struct decoded:
    const uint32_t *points
    const ptrdiff_t *ends
    Py_ssize_t count
    c.cm_seg_watch *watch


# Both return None if the watch stops them.
cdef list slice_words(text, decoded found, bint punctuation)
cdef list slice_tokens(text, decoded found, bint punctuation)
