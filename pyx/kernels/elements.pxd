# The table of element types.

from libc.stdint cimport int64_t


cdef enum:
    BOOL
    INT8
    UINT8
    INT16
    UINT16
    INT32
    UINT32
    INT64
    UINT64
    FLOAT16
    BFLOAT16
    FLOAT32
    FLOAT64
    LONG_DOUBLE
    COMPLEX64
    COMPLEX128
    COMPLEX_LONG_DOUBLE
    TYPE_COUNT

ctypedef int ElementType  # one of the above


cdef struct Element:
    const char *name  # of the NumPy dtype
    char kind  # as in NumPy: b, i, u, f or c
    int size
    ElementType accumulator  # what sums are kept in. Integers wrap alike at any width, so two serve all
    ElementType real  # of one part of a complex number; otherwise the type itself


cdef inline Element element(ElementType type_) noexcept nogil:
    if type_ == BOOL:
        return Element("bool", b"b", 1, BOOL, BOOL)
    elif type_ == INT8:
        return Element("int8", b"i", 1, INT32, INT8)
    elif type_ == UINT8:
        return Element("uint8", b"u", 1, INT32, UINT8)
    elif type_ == INT16:
        return Element("int16", b"i", 2, INT32, INT16)
    elif type_ == UINT16:
        return Element("uint16", b"u", 2, INT32, UINT16)
    elif type_ == INT32:
        return Element("int32", b"i", 4, INT32, INT32)
    elif type_ == UINT32:
        return Element("uint32", b"u", 4, INT32, UINT32)
    elif type_ == INT64:
        return Element("int64", b"i", 8, INT64, INT64)
    elif type_ == UINT64:
        return Element("uint64", b"u", 8, INT64, UINT64)
    elif type_ == FLOAT16:
        return Element("float16", b"f", 2, FLOAT32, FLOAT16)
    elif type_ == BFLOAT16:
        return Element("bfloat16", b"f", 2, FLOAT32, BFLOAT16)
    elif type_ == FLOAT32:
        return Element("float32", b"f", 4, FLOAT32, FLOAT32)
    elif type_ == FLOAT64:
        return Element("float64", b"f", 8, FLOAT64, FLOAT64)
    elif type_ == LONG_DOUBLE:
        return Element("longdouble", b"f", sizeof(long double), LONG_DOUBLE, LONG_DOUBLE)
    elif type_ == COMPLEX64:
        return Element("complex64", b"c", 8, COMPLEX64, FLOAT32)
    elif type_ == COMPLEX128:
        return Element("complex128", b"c", 16, COMPLEX128, FLOAT64)
    return Element("clongdouble", b"c", 2 * sizeof(long double), COMPLEX_LONG_DOUBLE, LONG_DOUBLE)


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
