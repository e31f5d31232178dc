"""Read the arguments that the einsum functions share."""

cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject

from shapetools._einsum.dtypes cimport is_number
from shapetools._einsum.request cimport Options

import numbers
import sys

import numpy as np

from shapetools._einsum.dtypes import CASTINGS

cnp.import_array()

cdef dict ORDERS = {
    "K": cnp.NPY_KEEPORDER, "C": cnp.NPY_CORDER, "F": cnp.NPY_FORTRANORDER, "A": cnp.NPY_ANYORDER,
}
cdef tuple SEARCHES = ("greedy", "optimal")
cdef object NUMPY_DISPATCH = np.ndarray.__array_function__
cdef object asarray = np.asarray


cdef bint is_foreign(operand) except -1:
    """Whether it belongs to a library that handles NumPy's functions itself."""
    return getattr(type(operand), "__array_function__", NUMPY_DISPATCH) is not NUMPY_DISPATCH


cdef bint _is_masked(operand) except -1:
    # NumPy imports that module only when asked, and until then there are no masked arrays.
    return "numpy.ma" in sys.modules and isinstance(operand, np.ma.MaskedArray)


cdef bint any_is_masked(tuple arguments) except -1:
    return any([_is_masked(argument) for argument in arguments])


cdef tuple as_arrays(tuple operands):
    """The operands as plain ndarrays, or None if one is foreign or masked."""
    if are_plain_arrays(items_of(operands), len(operands)):
        return operands
    for operand in operands:
        if is_foreign(operand) or _is_masked(operand):
            return None
    return tuple([asarray(operand) for operand in operands])


cdef tuple as_own_arrays(tuple operands, str function):
    """As `as_arrays`, for a function that can neither hand its call to another library nor return a mask."""
    if are_plain_arrays(items_of(operands), len(operands)):
        return operands
    for operand in operands:
        if is_foreign(operand):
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


cdef int read_options(Options *options, dtype, order, casting) except -1:
    cdef cnp.dtype wanted
    if dtype is not None:
        wanted = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
        if not is_number(wanted.type_num) and wanted.type_num != cnp.NPY_OBJECT:
            raise TypeError(f"einsum cannot compute in {wanted!r}")
        options.type_number = wanted.type_num
    if order is not None:
        if not isinstance(order, str) or order.upper() not in ORDERS:
            raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
        options.order = ORDERS[order.upper()]
    if casting not in CASTINGS:
        raise ValueError(f"casting must be one of {CASTINGS}, not {casting!r}")
    options.casting = CASTINGS.index(casting)
    return 0


cdef tuple read_optimize(Options *options, optimize):
    """Returns the explicit path, or None. Every search that NumPy can name means our own."""
    if optimize is None or isinstance(optimize, (bool, np.bool_)):
        return None
    if isinstance(optimize, (list, tuple)) and optimize and isinstance(optimize[0], str):
        if optimize[0] == "einsum_path":
            steps = tuple([tuple([PyNumber_Index(position) for position in step]) for step in optimize[1:]])
            return steps or ((0,),)  # a lone operand needs a step too, for its sums and its transposition
        if len(optimize) == 2 and isinstance(optimize[1], numbers.Real):
            options.size_limit = int(max(0, min(optimize[1], 2.0 ** 62)))
            optimize = optimize[0]
    if not isinstance(optimize, str):
        raise TypeError(
            "optimize must be a bool, a search's name, (name, size limit) or ['einsum_path', ...], "
            f"not {optimize!r}"
        )
    if optimize not in SEARCHES:
        raise ValueError(f"optimize must name one of the searches {SEARCHES}, not {optimize!r}")
    return None


cdef int check_writeable(array, str name) except -1:
    if not cnp.PyArray_CheckExact(array):
        if not cnp.PyArray_Check(array) or is_foreign(array):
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


cdef bint overlaps_any(cnp.ndarray array, PyObject **others, int count) noexcept:
    """Whether its bounds in memory meet those of one of the others that is an array."""
    cdef Span other, span = _span(array)
    cdef int index
    for index in range(count):
        if cnp.PyArray_Check(<object>others[index]):
            other = _span(<cnp.ndarray>others[index])
            if span.start < other.end and other.start < span.end:
                return True
    return False
