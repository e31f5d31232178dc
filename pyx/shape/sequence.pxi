# The operations of a tuple that give a `Shape` back. Each has the value that a plain tuple would give.

from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack


cdef Shape slice_shape(Shape shape, slice key):
    cdef Py_ssize_t start, stop, step = 1, axis
    if key.step is None:  # the usual case, without three calls into Python
        start = 0 if key.start is None else clamped_index(key.start)
        stop = rank_of(shape) if key.stop is None else clamped_index(key.stop)
    else:
        PySlice_Unpack(key, &start, &stop, &step)
    cdef Shape part = allocate(PySlice_AdjustIndices(rank_of(shape), &start, &stop, step))
    for axis in range(rank_of(part)):
        copy_extent(part, axis, shape, start + axis * step)
    return part


cdef object concatenate(left, right):
    """A Shape only if every item is an integer: in `x[(None,) + shape]`, None must not become -1."""
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return NotImplemented
    joined = PyTuple_Type.tp_as_sequence.sq_concat(left, right)
    for item in <tuple>joined:
        if not (is_small_int(item) or _is_int64(item)):
            return joined
    return as_shape(joined)


cdef bint _is_int64(item) except -1:
    return (type(item) is int or isinstance(item, numpy.integer)) and INT64_MIN <= item <= INT64_MAX


cdef object repeat(shape, Py_ssize_t count):
    cdef Py_ssize_t ndim = rank_of(shape), axis
    # Any higher count has the same outcome, and could overflow.
    cdef Shape repeated = allocate(min(max(count, 0), ST_MAX_RANK + 1) * ndim)
    for axis in range(rank_of(repeated)):
        copy_extent(repeated, axis, <Shape>shape, axis % ndim)
    return repeated


cdef object without_shapes(value):
    """A function's argument, with a plain tuple for each Shape in it."""
    if type(value) is Shape:
        return as_tuple(extents_of(<Shape>value))
    return type(value)([without_shapes(item) for item in value]) if type(value) in (list, tuple) else value
