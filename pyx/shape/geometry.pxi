# Products, strides and merging, with the checks and messages behind the methods of `Shape`.


cdef str _show(const st_shape *shape):
    text = str(as_tuple(shape))
    return text if len(text) <= 200 else f"{text[:200]}..."


cdef object _not_known(const st_shape *shape, int axis):
    cdef int64_t extent = values(shape)[axis]
    fault = "is unknown" if extent == ST_UNKNOWN_EXTENT else f"is {extent}, which is not an extent"
    return ShapeError(f"axis {axis} of shape {_show(shape)} {fault}")


cdef Py_ssize_t _position(const st_shape *shape, axis, Py_ssize_t highest) except -1:
    """`axis` counted from the front. Unlike a slice's bound, it is never clamped."""
    cdef Py_ssize_t position = clamped_index(axis)
    if position < 0:
        position += shape.ndim
    if not 0 <= position <= highest:
        raise ShapeError(f"axis {axis} is out of range for shape {_show(shape)}")
    return position


cdef inline int64_t checked_product(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop) except -1:
    """For 0 <= start <= stop <= ndim."""
    cdef int64_t total = 0
    cdef st_status status = product(shape, start, stop, &total)
    if status == ST_OVERFLOW:
        raise ShapeError(f"the product of axes {start} to {stop - 1} of {_show(shape)} overflows int64")
    if status != ST_OK:
        raise _not_known(shape, first_negative(shape, start))
    return total


cdef int64_t product_between(const st_shape *shape, start, stop) except -1:
    cdef Py_ssize_t begin = _position(shape, start, shape.ndim)
    cdef Py_ssize_t end = shape.ndim if stop is None else _position(shape, stop, shape.ndim)
    if begin > end:
        raise ShapeError(f"start {start} comes after stop {stop} in shape {_show(shape)}")
    return checked_product(shape, begin, end)


cdef Shape flatten_2d(const st_shape *shape):
    cdef int last = max(shape.ndim - 1, 0)
    cdef int64_t[2] flat = [checked_product(shape, 0, last), checked_product(shape, last, shape.ndim)]
    return shape_from_values(flat, 2)


cdef Shape flatten_3d(const st_shape *shape, first, last):
    cdef Py_ssize_t begin = _position(shape, first, shape.ndim - 1)
    cdef Py_ssize_t end = 1 + (begin if last is None else _position(shape, last, shape.ndim - 1))
    if begin >= end:
        raise ShapeError(f"axis {first} comes after axis {last} in shape {_show(shape)}")
    cdef int64_t[3] flat = [
        checked_product(shape, 0, begin),
        checked_product(shape, begin, end),
        checked_product(shape, end, shape.ndim),
    ]
    return shape_from_values(flat, 3)


cdef Shape row_major_strides(const st_shape *shape, itemsize):
    """No stride depends on the first extent, so that one may be unknown."""
    itemsize = PyNumber_Index(itemsize)
    if not 0 < itemsize <= INT64_MAX:
        raise ShapeError(f"itemsize must be positive and fit in int64; got {itemsize}")
    cdef int64_t stride = itemsize
    cdef int axis = first_negative(shape, 1)
    if axis >= 0:
        raise _not_known(shape, axis)
    cdef Shape strides = allocate(shape.ndim)
    for axis in reversed(range(shape.ndim)):
        set_extent(strides, axis, stride)
        if axis and multiply_overflows(stride, values(shape)[axis], &stride):
            raise ShapeError(f"the stride of axis {axis - 1} of shape {_show(shape)} overflows int64")
    return strides


cdef Shape merge_extents(const st_shape *left, const st_shape *right):
    cdef int64_t ours, theirs
    cdef int axis
    if left.ndim != right.ndim:
        raise _cannot_merge(left, right, f"their ranks are {left.ndim} and {right.ndim}")
    cdef Shape merged = allocate(left.ndim)
    for axis in range(left.ndim):
        ours, theirs = values(left)[axis], values(right)[axis]
        if min(ours, theirs) < ST_UNKNOWN_EXTENT:
            raise _not_known(left if ours < theirs else right, axis)
        if ours != theirs and min(ours, theirs) != ST_UNKNOWN_EXTENT:
            raise _cannot_merge(left, right, f"axis {axis} has extents {ours} and {theirs}")
        set_extent(merged, axis, max(ours, theirs))
    return merged


cdef object _cannot_merge(const st_shape *left, const st_shape *right, str cause):
    return ShapeError(f"cannot merge shapes {_show(left)} and {_show(right)}: {cause}")
