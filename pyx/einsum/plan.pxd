cimport cython
from cpython.object cimport PyObject

from shapetools._einsum.request cimport Options, Request
from shapetools._einsum.routine cimport Routine


cdef enum:
    REMEMBERED = 8


@cython.final
cdef class Plan:
    cdef void *vectorcall
    cdef str text
    cdef dict names
    cdef tuple positions
    cdef Options options
    cdef dict keywords  # as the caller gave them
    cdef tuple stand_ins  # arrays without data, laid out as the first operands were
    cdef list routines  # the most recent first
    cdef readonly tuple shapes
    cdef readonly object shape

    cdef void start(self, Request *request, PyObject **operands) noexcept
    cdef Routine routine_for(self, const Request *request)
    cdef object run(self, PyObject **operands, out)
    cdef object call(self, tuple operands, out)


cdef object stand_in(shape, dtype, strides)
