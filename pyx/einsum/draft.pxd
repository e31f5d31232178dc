cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph, Tensor
from shapetools._einsum.request cimport NO_LIMIT, Request
from shapetools._einsum.routine cimport Routine
from shapetools._shape.small cimport st_shape
from shapetools._planner.subscripts cimport Equation


@cython.final
@cython.no_gc
cdef class Draft(Arena):
    cdef const Request *request
    cdef Routine routine
    cdef Equation equation
    cdef st_shape shape  # of the result
    cdef bint is_empty  # some extent is 0, so every result is empty or zero
    cdef list report  # of the steps, or None if nobody asked
    # After `start_graph`:
    cdef Graph graph
    cdef Tensor **inputs

    cdef inline double size_limit(self) noexcept:
        return INFINITY if self.request.options.size_limit == NO_LIMIT else self.request.options.size_limit


cdef Draft new_draft(const Request *request)
cdef int start_graph(Draft draft, int compute_kind) except -1
cdef Tensor *array_tensor(Draft draft, PyObject *array, int slot, const st_shape *term) except NULL
cdef int check_buffer(cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1
cdef int resolved_order(const Request *request) noexcept
