"""Numbers the labels of many sequences through a dict, without joining the sequences first."""

from libc.stdint cimport int64_t

from cmarkov._native.status cimport require

import numpy as np


def lengths_of_lists(list sequences):
    """None unless every item is a list."""
    result = np.empty(len(sequences), np.int64)
    cdef int64_t[::1] lengths = result
    cdef Py_ssize_t index
    for index in range(min(len(sequences), lengths.shape[0])):
        sequence = sequences[index]
        if type(sequence) is not list:
            return None
        lengths[index] = len(<list>sequence)
    return result


def look_up(list sequences, dict numbers, dict others, int64_t other_text, int64_t[::1] found):
    """Write the number of each label.

    One that is not in ``numbers`` gets ``other_text``, if it is a string and that is not negative.
    Otherwise it gets the next number beyond them, which ``others`` keeps.
    """
    cdef Py_ssize_t at = 0, size = found.shape[0], n_listed = len(numbers)
    cdef list sequence
    for sequence in sequences:
        for label in sequence:
            if at == size:
                require(False)
            number = numbers.get(label) if n_listed else None
            if number is None:
                if other_text >= 0 and type(label) is str:
                    found[at] = other_text
                    at += 1
                    continue
                number = others.get(label)
                if number is None:
                    number = others[label] = n_listed + len(others)
            found[at] = number
            at += 1
    require(at == size)
