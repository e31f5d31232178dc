"""The drop-in functions: `einsum` and `tensordot`."""

cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_FromKindAndData

from shapetools._einsum.arguments cimport (
    any_is_masked, are_plain_arrays, as_arrays, is_foreign, items_of, read_optimize, read_options,
    start_request,
)
from shapetools._einsum.cache cimport find_routine
from shapetools._einsum.call cimport run_forward, set_output
from shapetools._einsum.explain cimport explain_path
from shapetools._einsum.request cimport ACCUMULATES, HAS_ALPHA, HAS_BETA, Request
from shapetools._einsum.dtypes cimport is_number
from shapetools._planner.subscripts cimport MAX_RANK, split_arguments

import functools

import numpy as np
from numpy import tensordot as numpy_tensordot  # bound now, since ours may be patched over it

from shapetools._errors import ShapeError
from shapetools._einsum.foreign import foreign_einsum
from shapetools._einsum.masked import contract_masked, masked_einsum

cnp.import_array()

# The defaults, so that a plain call is recognised by identity.
cdef object KEEP = "K", SAFE = "safe", ONE = 1, ZERO = 0

cdef enum:
    FIRST_LETTER = 0x4E00  # of a long run of letters, for tensordot's labels


def einsum(subscripts=None, /, *operands, out=None, dtype=None, order="K", casting="safe", optimize=True,
           alpha=1, beta=0):
    """Evaluate an Einstein summation, as `numpy.einsum` does.

    The order of contraction is always optimised; `optimize` matters only if it gives a path or a size limit.
    With `alpha` and `beta`, `out = alpha * result + beta * out`, and `out` is not read if `beta` is 0.
    """
    cdef Request request
    cdef tuple arrays = operands
    text, names = subscripts, None
    if type(text) is not str:
        text, arrays, names = split_arguments((subscripts, *operands))
    if not are_plain_arrays(items_of(arrays), len(arrays)):
        arrays = as_arrays(arrays)
    if arrays is None or (out is not None and not cnp.PyArray_CheckExact(out) and _needs_its_own_route(out)):
        arguments = (subscripts, *operands)
        if not _foreign_types((*arguments, out)):
            return masked_einsum(einsum, arguments, out, alpha, beta, dtype=dtype, order=order,
                                 casting=casting, optimize=optimize)
        return foreign_einsum(explain_einsum, arguments, _foreign_types((*arguments, out)), out, alpha, beta,
                              optimize, dtype=dtype, order=order, casting=casting)
    start_request(&request, text, names, items_of(arrays), len(arrays))
    if dtype is not None or order is not KEEP or casting is not SAFE:
        read_options(&request.options, dtype, order, casting)
    if optimize is not True:
        positions = read_optimize(&request.options, optimize)
        request.positions = <PyObject *>positions
    if out is not None:
        set_output(&request, out)
    if alpha is ONE and beta is ZERO:
        return run_forward(find_routine(&request), &request, None, None, None)
    request.options.scaling = _scaling(alpha, beta, out)
    return run_forward(find_routine(&request), &request, alpha, beta, None)


cdef bint _needs_its_own_route(out) except -1:
    return is_foreign(out) or any_is_masked((out,))


cdef set _foreign_types(tuple arguments):
    return {type(argument) for argument in arguments if is_foreign(argument)}


cdef int _scaling(alpha, beta, out) except -1:
    for name, scale in (("alpha", alpha), ("beta", beta)):
        if not np.isscalar(scale) or isinstance(scale, (str, bytes)):
            raise TypeError(f"{name} must be a number, not {type(scale).__name__}")
    if beta != 0 and out is None:
        raise ValueError(f"beta={beta!r} scales the old values of out, so it needs an out")
    return HAS_ALPHA * bool(alpha != 1) | ACCUMULATES * bool(beta != 0) | HAS_BETA * bool(beta not in (0, 1))


def explain_einsum(str text, dict names, shapes, dtypes, optimize=True, dtype=None, casting="safe"):
    """The `Explanation`, with a path, of a call on arrays of these shapes and dtypes."""
    cdef Request request
    arrays = tuple([np.broadcast_to(np.empty((), kind), shape) for shape, kind in zip(shapes, dtypes)])
    start_request(&request, text, names, items_of(arrays), len(arrays))
    read_options(&request.options, dtype, None, casting)
    positions = read_optimize(&request.options, optimize)
    request.positions = <PyObject *>positions
    return explain_path(&request)


cdef list _read_axes(axes, int ndim, str name):
    cdef list found = []
    for axis in axes if np.iterable(axes) else [axes]:
        axis = PyNumber_Index(axis)
        if not -ndim <= axis < ndim:
            raise np.exceptions.AxisError(axis, ndim, name)
        if axis % ndim in found:
            raise ShapeError(f"tensordot is asked to sum axis {axis} of {name} twice")
        found.append(axis % ndim)
    return found


cdef int _pair_axes(int *partners, axes, cnp.ndarray a, cnp.ndarray b) except -1:
    """For each axis of `b`, the axis of `a` that it is summed with, or -1."""
    cdef int axis, count
    for axis in range(b.ndim):
        partners[axis] = -1
    if type(axes) is int or not np.iterable(axes):
        if PyNumber_Index(axes) > min(a.ndim, b.ndim):
            raise ShapeError(f"tensordot cannot sum {axes} axes of arrays that have {a.ndim} and {b.ndim}")
        count = max(axes, 0)
        for axis in range(count):
            partners[axis] = a.ndim - count + axis
    else:
        of_a, of_b = axes
        of_a, of_b = _read_axes(of_a, a.ndim, "a"), _read_axes(of_b, b.ndim, "b")
        if len(of_a) != len(of_b):
            raise ShapeError(f"tensordot is asked to sum {len(of_a)} axes of a with {len(of_b)} of b")
        for partner, axis in zip(of_a, of_b):
            partners[axis] = partner
    for axis in range(b.ndim):
        if partners[axis] >= 0 and a.shape[partners[axis]] != b.shape[axis]:
            raise ShapeError(
                f"tensordot cannot sum axis {partners[axis]} of a, of extent {a.shape[partners[axis]]}, "
                f"with axis {axis} of b, of extent {b.shape[axis]}"
            )
    return 0


def tensordot(a, b, axes=2):
    """Sum the products of `a` and `b` over pairs of axes, as `numpy.tensordot` does."""
    cdef tuple arrays = as_arrays((a, b))
    if arrays is None and _foreign_types((a, b)):
        return numpy_tensordot(a, b, axes)
    if arrays is None:
        return contract_masked(functools.partial(tensordot, axes=axes), (a, b))
    cdef cnp.ndarray left = <cnp.ndarray>arrays[0], right = <cnp.ndarray>arrays[1]
    cdef int partners[MAX_RANK]
    cdef Py_UCS4 letters[2 * MAX_RANK + 1]
    cdef int axis
    _pair_axes(partners, axes, left, right)
    # NumPy's dot starts a sum from its first term, not from 0, so it takes strings and intervals of time.
    if not (is_number(cnp.PyArray_TYPE(left)) and is_number(cnp.PyArray_TYPE(right))):
        if (left.size and right.size) or np.result_type(left, right) != object:  # its empty sum is None
            return numpy_tensordot(left, right, axes)
    # The implicit output is the unpaired labels in order, which is a's and then b's.
    for axis in range(left.ndim):
        letters[axis] = _letter(axis)
    letters[left.ndim] = ","
    for axis in range(right.ndim):
        letters[left.ndim + 1 + axis] = _letter(partners[axis] if partners[axis] >= 0 else left.ndim + axis)
    text = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, letters, left.ndim + 1 + right.ndim)
    cdef Request request
    start_request(&request, text, None, items_of(arrays), 2)
    request.options.order = cnp.NPY_CORDER
    result = run_forward(find_routine(&request), &request, None, None, None)
    return result if cnp.PyArray_CheckExact(result) else _as_rank_zero(result, left, right)


cdef inline Py_UCS4 _letter(int label) noexcept:
    return <Py_UCS4>(ord("a") + label if label < 26 else FIRST_LETTER + label)


cdef object _as_rank_zero(scalar, a, b):
    array = np.empty((), np.result_type(a, b))
    array[()] = scalar
    return array
