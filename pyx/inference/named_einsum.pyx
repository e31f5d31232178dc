"""`contract`: split the operands, run one einsum or transposition, then repeat and merge.

`recipes` works the steps out once for a pattern and its ranks, so new extents cost nothing more. Arrays are
handled through their own methods, so masked arrays, other libraries' and `eval_shape`'s stand-ins all pass.
"""

cimport cython
cimport numpy as cnp

from shapetools._inference.integer_patterns cimport compile_pattern, match_compiled

import numpy as np

from shapetools._einsum.functions import einsum
from shapetools._einsum.messages import add_hint
from shapetools._errors import ShapeError
from shapetools._inference import extents
from shapetools._inference.matching import match_generally
from shapetools._inference.recipes import make_recipe

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    tuple PyArray_IntTupleFromIntp(int count, const cnp.npy_intp *entries)


cdef enum:
    MAX_RANK = 64  # NumPy's
    MAX_PATTERNS = 1024
    MAX_VARIANTS = 16  # of one pattern: other ranks, or other keywords

cdef dict cached_steps = {}  # by pattern, a tuple of its variants


@cython.final
cdef class _Steps:
    """A recipe, with the fields that every call reads at hand."""

    cdef object recipe
    cdef tuple ranks, keywords, patterns, splits, permutation, output
    cdef dict literals, places
    cdef str subscripts
    cdef bint is_regrouped

    def __init__(self, pattern, list operands, dict sizes):
        self.ranks, self.keywords = tuple([operand.ndim for operand in operands]), tuple(sizes)
        try:
            recipe = make_recipe(pattern, self.ranks, sizes)
        except ShapeError as error:
            add_hint(error, "", operands)
            raise
        self.recipe, self.literals, self.splits = recipe, recipe.literals, recipe.splits
        self.subscripts, self.permutation = recipe.subscripts, recipe.permutation
        self.output, self.places, self.is_regrouped = recipe.output, recipe.places, recipe.is_regrouped
        if recipe.patterns is not None:
            self.patterns = tuple([compile_pattern(items) for items in recipe.patterns])

    cdef bint suits(self, list operands, dict sizes) except -1:
        cdef Py_ssize_t at, rank
        if len(operands) != len(self.ranks) or len(sizes) != len(self.keywords):
            return False
        for at in range(len(operands)):
            operand = operands[at]
            rank = cnp.PyArray_NDIM(<cnp.ndarray>operand) if cnp.PyArray_CheckExact(operand) else operand.ndim
            if self.ranks[at] != rank:
                return False
        for name in self.keywords:
            if name not in sizes:
                return False
        return True


def contract(pattern, /, *arrays, out=None, dtype=None, **sizes):
    """Rearrange, repeat, multiply and sum arrays by an einops pattern.

    Parameters
    ----------
    pattern : str
        A term for each array, then ``->`` and the output's. A term has words, ``...``, integers, and groups
        such as ``(head d)``, which are one axis. A label that the output lacks is summed, and one that only
        the output has repeats the result.
    *arrays : array_like
    out : ndarray, optional
        The array to write and return.
    dtype : dtype, optional
        As for `einsum`.
    **sizes : int
        The extents that the shapes do not decide.

    Returns
    -------
    ndarray or scalar
        A pure rearrangement is a view wherever NumPy's `reshape` and `transpose` would give one.

    Examples
    --------
    >>> x = np.arange(6)
    >>> st.contract("(row col) -> col row", x, row=2)
    array([[0, 3],
           [1, 4],
           [2, 5]])
    >>> st.contract("(row col), col -> (row 2)", x, [1, 1, 1])
    array([ 3,  3, 12, 12])
    """
    if not isinstance(pattern, str):
        raise TypeError(f"contract takes a pattern and then the arrays, not {pattern!r:.60} first")
    cdef list operands = [_as_array(array) for array in arrays]
    cdef _Steps steps = _find_steps(pattern, operands, sizes)
    cdef dict values = steps.literals
    cdef list shapes
    cdef Py_ssize_t at
    if steps.patterns is not None:
        shapes = [_shape(operand) for operand in operands]
        values = _match(steps, shapes, sizes)
        for at in range(len(operands)):
            if steps.splits[at] is not None:
                operands[at] = _split(operands[at], shapes[at], <tuple>steps.splits[at], values)
    try:
        if steps.is_regrouped or out is not None:
            return _compute_and_regroup(steps, operands, values, out, dtype)
        return _compute(steps, operands, None, dtype)
    except ShapeError as error:
        mismatch = error
    # The einsum knows neither the words nor the axes as they were before the split.
    shapes = [_shape(_as_array(array)) for array in arrays]
    _match_generally(steps, steps.recipe.full_patterns, shapes, sizes)
    raise mismatch


cdef inline object _as_array(array):
    if cnp.PyArray_CheckExact(array):
        return array
    # A matrix has two axes however it is reshaped.
    reshapes = hasattr(array, "reshape") and not isinstance(array, np.matrix)
    return array if reshapes and hasattr(array, "__array_function__") else np.asarray(array)


cdef inline tuple _shape(array):
    if not cnp.PyArray_CheckExact(array):
        return tuple(array.shape)
    cdef cnp.ndarray plain = <cnp.ndarray>array
    return PyArray_IntTupleFromIntp(plain.ndim, plain.shape)


cdef object _reshape(array, list shape):
    cdef cnp.npy_intp[MAX_RANK] entries
    cdef cnp.PyArray_Dims dims = cnp.PyArray_Dims(&entries[0], len(shape))
    cdef int axis
    if not cnp.PyArray_CheckExact(array) or len(shape) > MAX_RANK:
        return array.reshape(tuple(shape))
    for axis in range(dims.len):
        entries[axis] = shape[axis]
    return cnp.PyArray_Newshape(<cnp.ndarray>array, &dims, cnp.NPY_CORDER)


cdef object _transpose(array, tuple order):
    cdef cnp.npy_intp[MAX_RANK] entries
    cdef cnp.PyArray_Dims dims = cnp.PyArray_Dims(&entries[0], len(order))
    cdef int axis
    if not cnp.PyArray_CheckExact(array):
        return array.transpose(order)
    for axis in range(dims.len):
        entries[axis] = order[axis]
    return cnp.PyArray_Transpose(<cnp.ndarray>array, &dims)


cdef _Steps _find_steps(pattern, list operands, dict sizes):
    cdef tuple variants = cached_steps.get(pattern, ())
    for steps in variants:
        if (<_Steps>steps).suits(operands, sizes):
            return <_Steps>steps
    if len(cached_steps) >= MAX_PATTERNS:
        cached_steps.clear()  # one step, so safe under threads
    steps = _Steps(pattern, operands, sizes)
    cached_steps[pattern] = (steps, *variants)[:MAX_VARIANTS]
    return <_Steps>steps


cdef dict _match(_Steps steps, list shapes, dict sizes):
    """The extent of each label that is matched. They may be added to `sizes`."""
    if not match_compiled(steps.patterns, shapes, sizes):
        sizes = _match_generally(steps, steps.recipe.patterns, shapes, sizes)
    if steps.literals:
        sizes.update(steps.literals)
    return sizes


cdef dict _match_generally(_Steps steps, tuple patterns, list shapes, dict sizes):
    given = {name: extents.read_count("contract", name, sizes[name], least=0) for name in steps.keywords}
    return match_generally("contract", list(zip(patterns, shapes)), given)


cdef object _split(operand, tuple shape, tuple axes, dict values):
    return _reshape(operand, [values[axis] if type(axis) is str else shape[axis] for axis in axes])


cdef object _compute(_Steps steps, list operands, out, dtype):
    if steps.subscripts is None:
        result = operands[0] if steps.permutation is None else _transpose(operands[0], steps.permutation)
        if dtype is not None:
            result = result.astype(dtype, casting="safe", copy=False)
        return result if out is None else _write(out, result)
    if out is None and dtype is None and not steps.is_regrouped:
        if len(operands) == 2:  # the usual call, which then builds no list of its arguments
            return einsum(steps.subscripts, operands[0], operands[1])
        return einsum(steps.subscripts, *operands)
    # In C's order, merging axes is a view. Other libraries' arrays have no order.
    is_merged = steps.is_regrouped and all([cnp.PyArray_Check(operand) for operand in operands])
    return einsum(steps.subscripts, *operands, out=out, dtype=dtype, order="C" if is_merged else "K")


cdef object _write(out, result):
    if np.ma.is_masked(result) and not np.ma.isMaskedArray(out):
        raise TypeError("contract cannot write masked entries to an out that is not a masked array")
    if cnp.PyArray_Check(result) and not np.can_cast(result.dtype, out.dtype):
        raise TypeError(f"contract cannot safely write {result.dtype} to an out of {out.dtype}")
    out[...] = result
    return out


cdef object _compute_and_regroup(_Steps steps, list operands, dict values, out, dtype):
    cdef list shapes = [_shape(operand) for operand in operands]
    cdef list merged = [], computed = [], copies = [], whole = []
    cdef list places
    cdef bint repeats = False
    for group in steps.output:
        total = 1
        for label in <tuple>group:
            places = steps.places[label]
            if places:
                extent, count = _broadcast_extent(places, shapes), 1
            else:
                extent, count = 1, values[label]
                repeats |= count != 1
            computed.append(extent)
            copies.append(count)
            whole.append(extent * count)
            total *= extent * count
        merged.append(total)
    if out is None:
        result = _as_array(_compute(steps, operands, None, dtype))
        if repeats:
            result = np.tile(_reshape(result, computed), tuple(copies))
        return _reshape(result, merged)
    if not hasattr(out, "reshape"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if out.shape != tuple(merged):
        raise ShapeError(f"contract: out has the shape {out.shape}, but the result has {tuple(merged)}")
    if not steps.is_regrouped:
        _compute(steps, operands, out, dtype)
    elif cnp.PyArray_CheckExact(out) and not steps.recipe.new_labels:
        _compute(steps, operands, _reshape(out, whole), dtype)  # splitting axes is always a view
    else:
        _write(out, _compute_and_regroup(steps, operands, values, None, dtype))
    return out


cdef object _broadcast_extent(list places, list shapes):
    for operand, axis in places:
        extent = shapes[operand][axis]
        if extent != 1:
            return extent
    return 1
