"""The shapes and strides of the arrays that a routine returns."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from shapetools._runtime.buffers cimport LARGE_RESULT_BYTES
from shapetools._runtime.arena cimport Arena, allocate
from shapetools._planner.graph cimport Tensor
from shapetools._einsum.routine cimport Result
from shapetools._shape.small cimport find, st_shape, values
from shapetools._planner.subscripts cimport MAX_RANK, Equation

cnp.import_array()


cdef int _start(Arena arena, Result *result, int type_number, int ndim) except -1:
    cdef cnp.npy_intp *numbers = <cnp.npy_intp *>allocate(arena, 2 * ndim * sizeof(cnp.npy_intp))
    result[0] = Result(type_number, ndim, numbers, numbers + ndim, False)
    return 0


cdef void _fill_strides(Result *result, int64_t stride, const int64_t *axes) noexcept:
    cdef int at
    for at in range(result.ndim - 1, -1, -1):
        result.strides[axes[at]] = stride
        stride *= max(result.shape[axes[at]], 1)
    result.is_large = stride >= LARGE_RESULT_BYTES


cdef int describe_result(Arena arena, Result *result, cnp.dtype dtype, const st_shape *shape,
                         const st_shape *axes) except -1:
    """A dense array, whose `axes` go from outermost to innermost."""
    cdef int axis
    _start(arena, result, dtype.type_num, shape.ndim)
    for axis in range(shape.ndim):
        result.shape[axis] = values(shape)[axis]
    _fill_strides(result, dtype.itemsize, values(axes))
    if is_contiguous(result, dtype.itemsize, False):
        result.strides = NULL
    return 0


cdef int describe_like(Arena arena, Result *result, cnp.dtype dtype, cnp.ndarray model) except -1:
    """A dense array with the model's shape and order of axes; C's order if the model is broadcast."""
    cdef int64_t axes[MAX_RANK]
    cdef int64_t stride
    cdef int axis, place
    cdef bint is_broadcast = False
    _start(arena, result, dtype.type_num, model.ndim)
    for axis in range(model.ndim):
        result.shape[axis] = model.shape[axis]
        is_broadcast |= model.strides[axis] == 0 and model.shape[axis] > 1
    for axis in range(model.ndim):
        place, stride = axis, llabs(model.strides[axis])
        while place and not is_broadcast and llabs(model.strides[axes[place - 1]]) < stride:
            axes[place] = axes[place - 1]
            place -= 1
        axes[place] = axis
    _fill_strides(result, dtype.itemsize, axes)
    return 0


cdef int describe_view(Arena arena, Result *result, cnp.ndarray base, const Equation *equation) except -1:
    cdef int axis, place
    _start(arena, result, cnp.PyArray_TYPE(base), equation.output.ndim)
    for place in range(result.ndim):
        result.strides[place] = 0
    for axis in range(base.ndim):
        place = find(&equation.output, values(equation.terms)[axis])
        result.shape[place] = base.shape[axis]
        result.strides[place] += base.strides[axis]
    return 0


cdef void take_strides(Result *result, const Tensor *tensor, const st_shape *term) noexcept:
    cdef int axis, place
    for axis in range(result.ndim):
        place = find(&tensor.labels, values(term)[axis])
        if place >= 0:
            result.strides[axis] = values(&tensor.strides)[place]


cdef bint is_contiguous(const Result *result, Py_ssize_t itemsize, bint fortran) noexcept:
    cdef int at, axis
    for at in range(result.ndim):
        axis = at if fortran else result.ndim - 1 - at
        if result.shape[axis] != 1 and result.strides[axis] != itemsize:
            return False
        itemsize *= max(result.shape[axis], 1)
    return True
