"""The dtype that a call computes in, fixed from all of its arrays before any sum, and the casts it needs."""

cimport numpy as cnp
from cpython.object cimport PyObject

from shapetools._kernels.elements cimport (
    BOOL, TYPE_COUNT, ElementType, accumulator_of, element, is_complex, is_inexact,
)
from shapetools._contraction.job cimport cast_values
from shapetools._einsum.request cimport ACCUMULATES, NO_TYPE, PULLBACK, Request

import numbers

import numpy as np


cdef extern from "numpy/arrayobject.h":
    bint PyArray_CanCastTypeTo(cnp.dtype, cnp.dtype, cnp.NPY_CASTING)
    int PyArray_Pack(cnp.dtype, void *item, object value) except -1


cnp.import_array()

CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")  # in the order of NumPy's enum

cdef enum:
    BUILTIN_TYPES = 24  # NumPy's own have the numbers below this

cdef ElementType element_types[BUILTIN_TYPES]  # -1 for what is not a number


cdef int _match_element_types() except -1:
    names = [element(at).name.decode() for at in range(TYPE_COUNT)]
    builtin = {np.dtype(name): at for at, name in reversed(list(enumerate(names))) if name in np.sctypeDict}
    for number in range(BUILTIN_TYPES):
        element_types[number] = builtin.get(cnp.PyArray_DescrFromType(number), -1)
    return 0


_match_element_types()


cdef ElementType kind_of(int type_number) noexcept nogil:
    return element_types[type_number] if 0 <= type_number < BUILTIN_TYPES else -1


cdef bint is_number(int type_number) noexcept nogil:
    return kind_of(type_number) >= 0


cdef inline cnp.dtype _dtype(PyObject *array):
    return (<cnp.ndarray>array).descr


cdef cnp.dtype _common_dtype(const Request *request):
    cdef cnp.dtype first = _dtype(request.operands[0])
    cdef PyObject *array
    cdef list others = []
    for array in request.operands[1:request.operand_count]:
        if _dtype(array) is not first:
            others.append(_dtype(array))
    if <object>request.output is not None and _dtype(request.output) is not first:
        others.append(_dtype(request.output))
    for array in request.buffers[:request.operand_count if request.buffers else 0]:
        if cnp.PyArray_Check(<object>array):
            others.append(_dtype(array))
    return np.result_type(first, *dict.fromkeys(others)) if others else first


cdef int _check_cast(cnp.dtype source, cnp.dtype target, int casting, str what, int index) except -1:
    if source is not target and not PyArray_CanCastTypeTo(source, target, <cnp.NPY_CASTING>casting):
        raise TypeError(
            f"cannot cast {what.format(index)} from {source!r} to {target!r} "
            f"under the rule {CASTINGS[casting]!r}"
        )
    return 0


cdef int _check_buffers(const Request *request, cnp.dtype compute) except -1:
    cdef cnp.dtype gradient, buffer
    cdef int index
    for index in range(request.operand_count if request.buffers else 0):
        if cnp.PyArray_Check(<object>request.buffers[index]):
            gradient = gradient_dtype(_dtype(request.operands[index]), compute)
            buffer = _dtype(request.buffers[index])
            _check_cast(gradient, buffer, cnp.NPY_SAME_KIND_CASTING, "the gradient for out[{}]", index)
            if buffer.kind == b"c" and gradient.kind != b"c":
                raise TypeError(f"out[{index}] is {buffer}, but the gradient of operand {index} is real")
    return 0


cdef cnp.dtype compute_dtype(const Request *request):
    """Raises TypeError if it is neither a number nor object, or if a cast to or from it is refused."""
    cdef int index, type_number = request.options.type_number, casting = request.options.casting
    cdef cnp.dtype dtype = _common_dtype(request) if type_number == NO_TYPE else None
    if dtype is not None:
        type_number = dtype.type_num
        if not is_number(type_number) and type_number != cnp.NPY_OBJECT:
            raise TypeError(f"einsum cannot compute in {dtype!r}")
    dtype = cnp.PyArray_DescrFromType(type_number)  # in native byte order
    for index in range(request.operand_count):
        _check_cast(_dtype(request.operands[index]), dtype, casting, "operand {}", index)
    if request.options.purpose >= PULLBACK:
        _check_buffers(request, dtype)
    elif <object>request.output is not None:
        _check_cast(dtype, _dtype(request.output), casting, "the result to out", 0)
        if request.options.scaling & ACCUMULATES:
            _check_cast(_dtype(request.output), dtype, casting, "the old values of out", 0)
    return dtype


cdef cnp.dtype gradient_dtype(cnp.dtype operand, cnp.dtype compute):
    if operand.kind in b"fc":
        return cnp.PyArray_DescrFromType(operand.type_num)
    return compute


cdef int store_scale(char *scale, value, str name, cnp.dtype dtype) except -1:
    """Write alpha or beta in the working kind. As with NumPy's Python scalars, it must fit the dtype."""
    cdef long double complex stored
    cdef int kind = kind_of(dtype.type_num)
    if isinstance(value, (int, np.integer, np.bool_)):
        value = int(value)
        fits = kind != BOOL or value in (0, 1)
    elif isinstance(value, (float, numbers.Real)):
        fits = is_inexact(kind)
    elif isinstance(value, numbers.Complex):
        fits = is_complex(kind)
    else:
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not fits:
        raise TypeError(f"{name}={value!r} does not fit the dtype {dtype}; ask for a wider one with dtype=")
    PyArray_Pack(dtype, &stored, value)
    cast_values(kind, &stored, accumulator_of(kind), scale, 1)
    return 0
