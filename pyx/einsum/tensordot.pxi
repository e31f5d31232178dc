# `tensordot`.

from cpython.bytes cimport PyBytes_FromStringAndSize

from shapetools._planner.subscripts cimport COMMA

import functools

from numpy import tensordot as numpy_tensordot  # bound now, since ours may be patched over it

from shapetools._einsum.masked import contract_masked
from shapetools._einsum.messages import operand_hint

cdef object LABEL_NUMBERS = range(2 * MAX_RANK)


cdef inline bint _is_iterable(axes) except -1:
    return type(axes) is tuple or type(axes) is list or (type(axes) is not int and np.iterable(axes))


cdef list _read_axes(axes, int ndim, str name):
    cdef list found = []
    for axis in axes if _is_iterable(axes) else [axes]:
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
    if not _is_iterable(axes):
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
    """Sum the products of two arrays over pairs of axes, as `numpy.tensordot` does.

    Parameters
    ----------
    a, b : array_like
    axes : int or pair of sequences of int
        How many of the last axes of `a` meet the first of `b`; or the axes of each.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> st.tensordot([[1, 2]], [[3], [4]], 1)
    array([[11]])
    """
    cdef tuple arrays = _as_arrays((a, b))
    if arrays is None and _foreign_types((a, b)):
        return numpy_tensordot(a, b, axes)
    if arrays is None:
        return contract_masked(functools.partial(tensordot, axes=axes), (a, b))
    cdef cnp.ndarray left = <cnp.ndarray>arrays[0], right = <cnp.ndarray>arrays[1]
    cdef int tokens[2 * MAX_RANK + 1]
    cdef int *partners = &tokens[left.ndim + 1]
    cdef int axis, label_count = left.ndim
    try:
        _pair_axes(partners, axes, left, right)
    except (ShapeError, np.exceptions.AxisError) as error:
        if hint := operand_hint(arrays):
            raise ShapeError(f"{error}; {hint}") from None
        raise
    # NumPy's dot starts a sum from its first term, not from 0, so it takes strings and intervals of time.
    if not (_is_number(left.descr) and _is_number(right.descr)):
        if (left.size and right.size) or np.result_type(left, right) != object:  # its empty sum is None
            return numpy_tensordot(left, right, axes)
    # The implicit output is the unpaired labels in order, which is a's and then b's.
    for axis in range(left.ndim):
        tokens[axis] = axis
    tokens[left.ndim] = COMMA
    for axis in range(right.ndim):
        if partners[axis] < 0:
            partners[axis], label_count = label_count, label_count + 1
    subscripts = PyBytes_FromStringAndSize(<char *>tokens, (left.ndim + 1 + right.ndim) * sizeof(int))
    cdef Request request
    _start_request(&request, subscripts, LABEL_NUMBERS, items_of(arrays), 2)
    request.options.order = cnp.NPY_CORDER
    result = _run_forward(_find_compiled(&request), &request, None, None)
    return result if cnp.PyArray_CheckExact(result) else np.array(result, np.result_type(left, right))
