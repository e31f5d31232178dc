# Everything about a call that its routine depends on. The objects are borrowed.

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int16_t, int64_t


cdef enum Purpose:
    FORWARD
    SAVING  # forward, keeping the intermediates that gradients read
    PULLBACK  # gradients, from what SAVING kept
    BACKWARD  # gradients, from the operands alone


cdef enum:
    NO_TYPE = -1
    NO_LIMIT = -1


# Two words of the cache key, so it has no padding.
cdef struct Options:
    int64_t size_limit
    int16_t threads
    int8_t purpose
    int8_t type_number  # of `dtype`
    int8_t order
    int8_t casting
    int8_t scaling  # a sum of the flags below
    int8_t buffered  # the results overlap what is read, so they are written last


cdef enum:
    HAS_ALPHA = 1  # other than 1
    ACCUMULATES = 2  # beta is not 0
    HAS_BETA = 4  # nor 1


cdef struct Request:
    PyObject *text
    PyObject *names  # see _subscripts
    PyObject *positions  # an explicit path, or None
    PyObject *output  # `out` or None; for gradients, the upstream gradient
    PyObject **operands
    int operand_count
    PyObject **buffers  # for gradients, per operand: an array, None for a new one, False for none. Or NULL.
    Options options


cdef inline object buffer_for(const Request *request, int index):
    return <object>request.buffers[index] if request.buffers else None


cdef inline bint repeats_operand(const Request *request) noexcept:
    """Whether it has two operands that start at one address, as the factors of a Gram matrix do."""
    return request.operand_count == 2 and (
        cnp.PyArray_DATA(<cnp.ndarray>request.operands[0])
        == cnp.PyArray_DATA(<cnp.ndarray>request.operands[1])
    )
