cimport numpy as cnp

from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Tensor
from shapetools._einsum.routine cimport Result
from shapetools._shape.small cimport st_shape
from shapetools._planner.subscripts cimport Equation


cdef int describe_result(Arena arena, Result *result, cnp.dtype dtype, const st_shape *shape,
                         const st_shape *axes) except -1
cdef int describe_like(Arena arena, Result *result, cnp.dtype dtype, cnp.ndarray model) except -1
cdef int describe_view(Arena arena, Result *result, cnp.ndarray base, const Equation *equation) except -1
cdef void take_strides(Result *result, const Tensor *tensor, const st_shape *term) noexcept
cdef bint is_contiguous(const Result *result, Py_ssize_t itemsize, bint fortran) noexcept
