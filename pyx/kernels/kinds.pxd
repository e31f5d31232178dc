# Element types. A kind is NumPy's type number, with the two spellings of 64-bit integers made one.

from libc.stdint cimport int64_t


cdef enum:
    BOOL = 0
    INT8 = 1
    UINT8 = 2
    INT16 = 3
    UINT16 = 4
    INT32 = 5
    UINT32 = 6
    C_LONG = 7
    C_ULONG = 8
    INT64 = 9
    UINT64 = 10
    FLOAT32 = 11
    FLOAT64 = 12
    LONG_DOUBLE = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    COMPLEX_LONG_DOUBLE = 16
    FLOAT16 = 23
    KIND_COUNT = 24


cdef inline bint is_number(int type_number) noexcept nogil:
    return 0 <= type_number <= COMPLEX_LONG_DOUBLE or type_number == FLOAT16


cdef inline int kind_of(int type_number) noexcept nogil:
    if type_number == C_LONG or type_number == C_ULONG:
        return type_number + (2 if sizeof(long) == 8 else -2)
    return type_number


cdef inline bint is_integer(int kind) noexcept nogil:
    return INT8 <= kind <= UINT64


cdef inline bint is_complex(int kind) noexcept nogil:
    return COMPLEX64 <= kind <= COMPLEX_LONG_DOUBLE


cdef inline bint is_inexact(int kind) noexcept nogil:
    return kind >= FLOAT32


cdef inline int64_t size_of(int kind) noexcept nogil:
    if kind == FLOAT64 or kind == INT64 or kind == UINT64 or kind == COMPLEX64:
        return 8
    if kind == FLOAT32 or kind == INT32 or kind == UINT32:
        return 4
    if kind == FLOAT16 or kind == INT16 or kind == UINT16:
        return 2
    if kind == COMPLEX128:
        return 16
    if kind == LONG_DOUBLE:
        return sizeof(long double)
    return 2 * sizeof(long double) if kind == COMPLEX_LONG_DOUBLE else 1


cdef inline int working_kind(int kind) noexcept nogil:
    """The kind that the kernels compute in. Integers wrap alike at any width or sign, so two serve all."""
    if is_integer(kind):
        return INT64 if size_of(kind) == 8 else INT32
    return FLOAT32 if kind == FLOAT16 else kind


cdef inline bint same_bits(int kind, int other) noexcept nogil:
    """Whether a cast between the two changes nothing."""
    return kind == other or (is_integer(kind) and is_integer(other) and size_of(kind) == size_of(other))
