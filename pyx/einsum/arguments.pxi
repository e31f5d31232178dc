# Read the arguments that the einsum functions share.

from cpython.number cimport PyNumber_Index

import sys

from shapetools._einsum import orders

cdef dict ORDERS = {
    "K": cnp.NPY_KEEPORDER, "C": cnp.NPY_CORDER, "F": cnp.NPY_FORTRANORDER, "A": cnp.NPY_ANYORDER,
}
cdef dict SEMIRINGS = {"max-plus": MAX_PLUS, "min-plus": MIN_PLUS, "log": LOG}
cdef object NUMPY_DISPATCH = np.ndarray.__array_function__
cdef object asarray = np.asarray


cdef inline bint _are_plain_arrays(PyObject **operands, Py_ssize_t count) noexcept:
    cdef Py_ssize_t index
    for index in range(count):
        if not cnp.PyArray_CheckExact(<object>operands[index]):
            return False
    return True


cdef bint _is_foreign(operand) except -1:
    """Whether it belongs to a library that handles NumPy's functions itself. A `Shape` is just a tuple."""
    dispatch = getattr(type(operand), "__array_function__", NUMPY_DISPATCH)
    return dispatch is not NUMPY_DISPATCH and not isinstance(operand, tuple)


cdef bint _is_masked(operand) except -1:
    # NumPy imports that module only when asked, and until then there are no masked arrays.
    return "numpy.ma" in sys.modules and isinstance(operand, np.ma.MaskedArray)


cdef tuple _as_arrays(tuple operands):
    """The operands as plain ndarrays, or None if one is foreign or masked."""
    if _are_plain_arrays(items_of(operands), len(operands)):
        return operands
    for operand in operands:
        if _is_foreign(operand) or _is_masked(operand):
            return None
    return tuple([asarray(operand) for operand in operands])


cdef tuple _as_own_arrays(tuple operands, str function):
    """As `_as_arrays`, for a function that can neither hand its call to another library nor return a mask."""
    if _are_plain_arrays(items_of(operands), len(operands)):
        return operands
    for operand in operands:
        if _is_foreign(operand):
            raise TypeError(
                f"{function} takes NumPy arrays, not {type(operand).__module__}.{type(operand).__name__}; "
                "convert it with np.asarray if that is what you want"
            )
        _refuse_masked_entries(operand, function)
    return tuple([asarray(operand) for operand in operands])


cdef int _refuse_masked_entries(array, str name) except -1:
    if _is_masked(array) and np.ma.is_masked(array):
        raise TypeError(f"{name} cannot leave masked entries out; use filled(0) if they should count as 0")
    return 0


cdef int _read_options(Options *options, dtype, order, casting) except -1:
    cdef cnp.dtype wanted
    if dtype is not None:
        wanted = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
        _check_computable(wanted)
        options.type_number = wanted.type_num
    if order is not None:
        if not isinstance(order, str) or order.upper() not in ORDERS:
            raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
        options.order = ORDERS[order.upper()]
    if casting not in CASTINGS:
        raise ValueError(f"casting must be one of {CASTINGS}, not {casting!r}")
    options.casting = CASTINGS.index(casting)
    return 0


cdef int _read_semiring(Options *options, semiring) except -1:
    if semiring is not None:
        if not isinstance(semiring, str) or semiring not in SEMIRINGS:
            raise ValueError(f"semiring must be None or one of {tuple(SEMIRINGS)}, not {semiring!r}")
        options.semiring = SEMIRINGS[semiring]
    return 0


cdef double _read_amount(amount, str name) except -1:
    if not isinstance(amount, numbers.Real) or isinstance(amount, bool):
        raise TypeError(f"{name} must be a number, not {amount!r}")
    if not amount >= 0:
        raise ValueError(f"{name} must not be negative, but is {amount!r}")
    return min(amount, INFINITY) if amount < sys.float_info.max else INFINITY


cdef int _read_limits(Options *options, memory_limit, effort) except -1:
    if memory_limit is not None:
        options.memory_limit = _read_amount(memory_limit, "memory_limit")
    options.effort = _read_amount(effort, "effort")
    if options.effort == INFINITY:
        raise ValueError("effort must be finite")
    return 0


cdef tuple _read_optimize(Request *request, optimize):
    """Returns what `request.order` now borrows. The request must have its operands."""
    if optimize is None or optimize is True or optimize is False:
        return None
    order, request.options.size_limit = orders.read_optimize(
        optimize, <object>request.subscripts, <object>request.names, _operands(request))
    request.order = <PyObject *>order
    return order


cdef frozenset _read_positions(positions, Py_ssize_t count, str name):
    """Of operands, from the end if negative. None if there are none."""
    cdef set found = set()
    if isinstance(positions, (bool, np.bool_)):
        raise TypeError(f"{name} lists positions of operands, so it cannot be {positions}")
    for position in positions if np.iterable(positions) else (positions,):
        if isinstance(position, (bool, np.bool_)):
            raise TypeError(f"{name} lists positions of operands, not a bool for each")
        position = PyNumber_Index(position)
        if not -count <= position < count:
            raise ValueError(f"{name} lists operand {position}, but there are {count} operands")
        found.add(position % count)
    return frozenset(found) or None


cdef int _read_progress(Request *request, progress) except -1:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (done, total), not {progress!r}")
    request.progress = <PyObject *>progress
    return 0


cdef int _set_output(Request *request, out) except -1:
    _check_writeable(out, "out")
    request.output = <PyObject *>out
    if _overlaps_any(<cnp.ndarray>out, request.operands, request.operand_count):
        request.options.flags |= OVERLAPS
    return 0


cdef int _check_writeable(array, str name) except -1:
    if not cnp.PyArray_CheckExact(array):
        if not cnp.PyArray_Check(array) or _is_foreign(array):
            raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
        _refuse_masked_entries(array, name)
    if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array):
        raise ValueError(f"{name} is read-only")
    return 0


cdef struct Span:
    size_t start
    size_t end


cdef Span _span(cnp.ndarray array) noexcept:
    cdef size_t data = <size_t>cnp.PyArray_DATA(array)
    cdef Span span = Span(data, data + cnp.PyArray_ITEMSIZE(array))
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(array.ndim):
        if array.shape[axis] == 0:
            return Span(0, 0)
        reach = (array.shape[axis] - 1) * array.strides[axis]
        span.start += min(reach, 0)
        span.end += max(reach, 0)
    return span


cdef bint _overlaps_any(cnp.ndarray array, PyObject **others, int count) noexcept:
    """Whether its bounds in memory meet those of one of the others that is an array."""
    cdef Span other, span = _span(array)
    cdef int index
    for index in range(count):
        if cnp.PyArray_Check(<object>others[index]):
            other = _span(<cnp.ndarray>others[index])
            if span.start < other.end and other.start < span.end:
                return True
    return False
