# Element types: a constant for each row of element_types.py, such as FLOAT32, and the facts about it.

from libc.stdint cimport int64_t

ctypedef int ElementType  # from 0 up to TYPE_COUNT


cdef struct Element:
    const char *name  # of the NumPy dtype
    char kind  # as in NumPy: b, i, u, f or c
    int size
    ElementType accumulator  # what sums are kept in
    ElementType real  # of one part of a complex number; otherwise the type itself


include "element_table.pxi"  # the constants, and `Element element(ElementType)`


cdef inline int64_t size_of(ElementType type_) noexcept nogil:
    return element(type_).size


cdef inline ElementType accumulator_of(ElementType type_) noexcept nogil:
    return element(type_).accumulator


cdef inline ElementType real_of(ElementType type_) noexcept nogil:
    return element(type_).real


cdef inline bint is_integer(ElementType type_) noexcept nogil:
    return element(type_).kind in b"iu"


cdef inline bint is_inexact(ElementType type_) noexcept nogil:
    return element(type_).kind in b"fc"


cdef inline bint is_complex(ElementType type_) noexcept nogil:
    return element(type_).kind == b"c"


cdef inline bint same_bits(ElementType one, ElementType other) noexcept nogil:
    """Whether a cast between the two changes nothing."""
    return one == other or (is_integer(one) and is_integer(other) and size_of(one) == size_of(other))
