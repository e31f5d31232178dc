cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._einsum.dtypes cimport is_number
from shapetools._planner.program cimport Program


# An array to allocate, or a view to take.
cdef struct Result:
    int type_number
    int ndim
    cnp.npy_intp *shape
    cnp.npy_intp *strides  # NULL for C's order
    bint is_large


cdef enum Route:
    RUN  # the program
    VIEW  # of the one operand
    CAST  # an operand is not numbers, but can be cast to them
    OBJECTS  # NumPy's job


@cython.final
@cython.no_gc
cdef class Routine(Arena):
    cdef Route route
    cdef cnp.dtype dtype  # to compute in
    # The slots are the output or upstream gradient, the operands, the saved intermediates, the gradients.
    cdef Program program
    cdef int operand_count
    cdef Result *results
    cdef int64_t saved_bytes
    # The cache's key:
    cdef object text
    cdef object positions
    cdef int64_t *words
    cdef size_t key_hash

    cdef inline bint is_reusable(self) noexcept:
        """The key does not tell one dtype of strings or records from another."""
        return self.route == RUN or (self.route == VIEW and is_number(self.dtype.type_num))


cdef cnp.ndarray new_array(const Result *result)
cdef cnp.ndarray new_view(const Result *result, cnp.ndarray base, Py_ssize_t offset, bint writeable)
cdef int execute(Routine routine, char **slots, const char *alpha, const char *beta) except -1
