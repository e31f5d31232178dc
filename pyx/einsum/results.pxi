# The arrays that a call returns: their shapes and strides, and how they are made.

from cpython.ref cimport Py_INCREF
from libc.stdlib cimport llabs

from shapetools._planner.subscripts cimport Equation
from shapetools._runtime.buffers cimport LARGE_RESULT_BYTES, restore_allocator, use_buffers
from shapetools._shape.small cimport find, st_shape, values


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    void *descr_from_type "(void *)PyArray_DescrFromType"(int type_number)
    # These two steal the reference to `descr` and to the array.
    object new_from_descr "PyArray_NewFromDescr"(PyTypeObject *, void *descr, int ndim, cnp.npy_intp *shape,
                                                 cnp.npy_intp *strides, void *data, int flags, void *owner)
    object steal_to_scalar "PyArray_Return"(cnp.ndarray)


# An array to allocate, or a view to take.
cdef struct Result:
    int type_number
    int ndim
    cnp.npy_intp *shape
    cnp.npy_intp *strides  # NULL for C's order
    bint is_large


cdef int _start_result(Arena arena, Result *result, int type_number, int ndim) except -1:
    cdef cnp.npy_intp *numbers = <cnp.npy_intp *>allocate(arena, 2 * ndim * sizeof(cnp.npy_intp))
    result[0] = Result(type_number, ndim, numbers, numbers + ndim, False)
    return 0


cdef int _describe_result(Arena arena, Result *result, cnp.dtype dtype, const Equation *equation,
                          const int64_t *strides) except -1:
    cdef int64_t size = dtype.itemsize
    cdef int axis
    _start_result(arena, result, dtype.type_num, equation.output.ndim)
    for axis in range(result.ndim):
        result.shape[axis] = values(&equation.extents)[values(&equation.output)[axis]]
        result.strides[axis] = strides[axis]
        size *= result.shape[axis]
    result.is_large = size >= LARGE_RESULT_BYTES
    if _is_contiguous(result, dtype.itemsize, False):
        result.strides = NULL
    return 0


cdef int _describe_like(Arena arena, Result *result, cnp.dtype dtype, cnp.ndarray model) except -1:
    """A dense array with the model's shape and order of axes; C's order if the model is broadcast."""
    cdef int axes[MAX_RANK]  # outermost first
    cdef int64_t stride
    cdef int axis, place
    cdef bint is_broadcast = False
    _start_result(arena, result, dtype.type_num, model.ndim)
    for axis in range(model.ndim):
        result.shape[axis] = model.shape[axis]
        is_broadcast |= model.strides[axis] == 0 and model.shape[axis] > 1
    for axis in range(model.ndim):
        place, stride = axis, llabs(model.strides[axis])
        while place and not is_broadcast and llabs(model.strides[axes[place - 1]]) < stride:
            axes[place] = axes[place - 1]
            place -= 1
        axes[place] = axis
    stride = dtype.itemsize
    for place in range(model.ndim - 1, -1, -1):
        result.strides[axes[place]] = stride
        stride *= max(result.shape[axes[place]], 1)
    result.is_large = stride >= LARGE_RESULT_BYTES
    return 0


cdef int _describe_view(Arena arena, Result *result, cnp.ndarray base, const Equation *equation) except -1:
    cdef int axis, place
    _start_result(arena, result, cnp.PyArray_TYPE(base), equation.output.ndim)
    for place in range(result.ndim):
        result.strides[place] = 0
    for axis in range(base.ndim):
        place = find(&equation.output, values(equation.terms)[axis])
        result.shape[place] = base.shape[axis]
        result.strides[place] += base.strides[axis]
    return 0


cdef bint _is_contiguous(const Result *result, Py_ssize_t itemsize, bint fortran) noexcept:
    cdef int at, axis
    for at in range(result.ndim):
        axis = at if fortran else result.ndim - 1 - at
        if result.shape[axis] != 1 and result.strides[axis] != itemsize:
            return False
        itemsize *= max(result.shape[axis], 1)
    return True


cdef inline cnp.ndarray _allocate_array(const Result *result):
    return <cnp.ndarray>new_from_descr(&PyArray_Type, descr_from_type(result.type_number), result.ndim,
                                       result.shape, result.strides, NULL, 0, NULL)


cdef inline cnp.ndarray _new_array(const Result *result):
    if not result.is_large:
        return _allocate_array(result)
    previous = use_buffers()
    try:
        return _allocate_array(result)
    finally:
        restore_allocator(previous)


cdef cnp.ndarray _new_bytes(cnp.npy_intp size):
    cdef Result buffer = Result(cnp.NPY_UINT8, 1, &size, NULL, size >= LARGE_RESULT_BYTES)
    return _new_array(&buffer)


cdef cnp.ndarray _new_view(const Result *result, cnp.ndarray base, Py_ssize_t offset, bint writeable):
    dtype = base.descr
    Py_INCREF(dtype)
    cdef cnp.ndarray view = <cnp.ndarray>new_from_descr(
        &PyArray_Type, <void *>dtype, result.ndim, result.shape, result.strides,
        cnp.PyArray_BYTES(base) + offset, cnp.NPY_ARRAY_WRITEABLE if writeable else 0, NULL,
    )
    cnp.set_array_base(view, base)
    return view


cdef inline object _unwrap(cnp.ndarray result):
    """A scalar in place of a 0-d array, as NumPy returns."""
    if result.ndim:
        return result
    Py_INCREF(result)
    return steal_to_scalar(result)
