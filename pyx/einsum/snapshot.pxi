# Private copies of arrays, for whatever must keep the values that they have now.
#
# Only distinct elements are copied. Axes that overlap in memory, as those of a sliding window do, become one
# axis of a *source*; the source is copied, and the snapshot is a view of that copy.

from libc.stdlib cimport llabs

cdef enum:
    SMALL_BYTES = 4096  # quicker to copy twice than to look for


# Innermost axis first, with positive strides.
cdef struct Source:
    int ndim
    cnp.npy_intp shape[MAX_RANK]
    cnp.npy_intp strides[MAX_RANK]
    cnp.npy_intp offset  # of its first element from the array's
    int axis_of[MAX_RANK]  # per axis of the array; -1 if that one does not move


cdef void _find_source(Source *source, cnp.ndarray array) noexcept:
    cdef cnp.npy_intp stride
    cdef int axis, inner, last
    source.ndim = source.offset = 0
    for axis in range(array.ndim):
        source.axis_of[axis] = -1
    while True:
        inner = -1
        for axis in range(array.ndim):
            if source.axis_of[axis] < 0 and array.strides[axis] and array.shape[axis] > 1:
                if inner < 0 or llabs(array.strides[axis]) < llabs(array.strides[inner]):
                    inner = axis
        if inner < 0:
            return
        stride, last = llabs(array.strides[inner]), source.ndim - 1
        if last < 0 or stride % source.strides[last] or stride > source.strides[last] * source.shape[last]:
            last, source.ndim = source.ndim, source.ndim + 1
            source.shape[last], source.strides[last] = 1, stride
        source.shape[last] += stride // source.strides[last] * (array.shape[inner] - 1)
        source.offset += min(array.strides[inner], 0) * (array.shape[inner] - 1)
        source.axis_of[inner] = last


cdef cnp.ndarray _dense_copy(cnp.ndarray array):
    """In Fortran's order. A large one is made by our own threads, on pages that are already mapped."""
    cdef Request request
    cdef Result layout
    cdef PyObject *operand = <PyObject *>array
    cdef cnp.npy_intp strides[MAX_RANK]
    cdef cnp.npy_intp size = cnp.PyArray_ITEMSIZE(array)
    cdef bint is_native = not cnp.PyArray_ISBYTESWAPPED(array) and _is_number(array.descr)
    if cnp.PyArray_NBYTES(array) < LARGE_RESULT_BYTES or not is_native:
        return cnp.PyArray_NewCopy(array, cnp.NPY_FORTRANORDER)
    for axis in range(array.ndim):
        strides[axis], size = size, size * array.shape[axis]
    layout = Result(cnp.PyArray_TYPE(array), array.ndim, array.shape, &strides[0], True)
    copy = _new_array(&layout)
    _start_request(&request, "...", None, &operand, 1)
    request.output = <PyObject *>copy
    return _run_forward(_find_compiled(&request), &request, None, None)


cdef cnp.ndarray _copy_once(source, dict earlier):
    key = <size_t>cnp.PyArray_DATA(source), source.dtype, source.shape, source.strides
    if key not in earlier:
        earlier[key] = _dense_copy(source)
    return earlier[key]


cdef cnp.ndarray _take_snapshot(cnp.ndarray array, dict earlier):
    """`earlier` collects the large copies, so that views of the same elements share one."""
    cdef Source source
    cdef cnp.npy_intp strides[MAX_RANK]
    cdef cnp.npy_intp offset = 0
    cdef int axis, at
    if cnp.PyArray_SIZE(array) == 0 or (
        cnp.PyArray_NBYTES(array) <= SMALL_BYTES and cnp.PyArray_ISONESEGMENT(array)
    ):
        return cnp.PyArray_NewCopy(array, cnp.NPY_KEEPORDER)
    _find_source(&source, array)
    cdef Result layout = Result(0, source.ndim, &source.shape[0], &source.strides[0], False)
    cdef cnp.ndarray copy = _copy_once(_new_view(&layout, array, source.offset, False), earlier)
    for axis in range(array.ndim):
        at = source.axis_of[axis]
        strides[axis] = array.strides[axis] // source.strides[at] * copy.strides[at] if at >= 0 else 0
        offset -= min(strides[axis], 0) * (array.shape[axis] - 1)
    layout = Result(0, array.ndim, array.shape, &strides[0], False)
    return _new_view(&layout, copy, offset, False)


def snapshot(cnp.ndarray array not None):
    """An array with these values that nothing else can reach. It may be read-only."""
    return _take_snapshot(array, {})
