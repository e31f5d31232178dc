# The dtype that a call computes in, fixed from all of its arrays before any sum, and the casts it needs.

from shapetools._contraction.job cimport cast_values
from shapetools._kernels.elements cimport (
    BOOL, TYPE_COUNT, ElementType, accumulator_of, element, is_complex, is_inexact, size_of,
)
from shapetools._planner.planning cimport MANTISSA, PULLBACK

import numbers


cdef extern from "numpy/arrayobject.h":
    bint PyArray_CanCastTypeTo(cnp.dtype, cnp.dtype, cnp.NPY_CASTING)
    int PyArray_Pack(cnp.dtype, void *item, object value) except -1


cdef tuple CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")  # in the order of NumPy's enum

cdef enum:
    BUILTIN_TYPES = 24  # NumPy's own have the numbers below this
    NO_ELEMENT = -1

cdef dict ELEMENT_TYPES = {element(at).name.decode(): at for at in reversed(range(TYPE_COUNT))}
cdef ElementType builtin_types[BUILTIN_TYPES]


cdef int _match_builtin_types() except -1:
    types = {np.dtype(name): at for name, at in ELEMENT_TYPES.items() if name in np.sctypeDict}
    for number in range(BUILTIN_TYPES):
        builtin_types[number] = types.get(cnp.PyArray_DescrFromType(number), NO_ELEMENT)
    return 0


_match_builtin_types()


cdef inline ElementType _element_type(cnp.dtype dtype) except? NO_ELEMENT:
    """A dtype from another package, as bfloat16 is, is known by the name of its scalars."""
    if 0 <= dtype.type_num < BUILTIN_TYPES:
        return builtin_types[dtype.type_num]
    cdef ElementType found = ELEMENT_TYPES.get((<object>dtype).type.__name__, NO_ELEMENT)
    is_registered = (<object>dtype).isbuiltin == 2 or not (<object>dtype).isnative
    return found if found != NO_ELEMENT and is_registered and size_of(found) == dtype.itemsize else NO_ELEMENT


cdef inline bint _is_number(cnp.dtype dtype) except -1:
    return _element_type(dtype) != NO_ELEMENT


cdef int _check_computable(cnp.dtype dtype) except -1:
    if not _is_number(dtype) and dtype.type_num != cnp.NPY_OBJECT:
        raise TypeError(f"einsum cannot compute in {dtype!r}")
    return 0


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
    cdef cnp.dtype common = np.result_type(first, *dict.fromkeys(others)) if others else first
    if request.options.range == MANTISSA and _is_number(common) and not is_inexact(_element_type(common)):
        return np.dtype(np.float64)
    return common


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
            gradient = _gradient_dtype(_dtype(request.operands[index]), compute)
            buffer = _dtype(request.buffers[index])
            _check_cast(gradient, buffer, cnp.NPY_SAME_KIND_CASTING, "the gradient for out[{}]", index)
            if is_complex(_element_type(buffer)) and not is_complex(_element_type(gradient)):
                raise TypeError(f"out[{index}] is {buffer}, but the gradient of operand {index} is real")
    return 0


cdef cnp.dtype _compute_dtype(const Request *request):
    """Raises TypeError if it is neither a number nor object, or if a cast to or from it is refused."""
    cdef int index, type_number = request.options.type_number, casting = request.options.casting
    cdef cnp.dtype dtype
    if type_number == NO_TYPE:
        dtype = _common_dtype(request)
        _check_computable(dtype)
        type_number = dtype.type_num
    dtype = cnp.PyArray_DescrFromType(type_number)  # in native byte order
    if request.options.semiring != PLUS_TIMES:
        if not _is_number(dtype) or element(_element_type(dtype)).kind != b"f":
            raise TypeError(f"a semiring needs real floating numbers, not {dtype}; cast them with dtype=")
    for index in range(request.operand_count):
        _check_cast(_dtype(request.operands[index]), dtype, casting, "operand {}", index)
    if request.options.purpose >= PULLBACK:
        _check_buffers(request, dtype)
    elif <object>request.output is not None:
        _check_cast(dtype, _dtype(request.output), casting, "the result to out", 0)
        if request.options.flags & ACCUMULATES:
            _check_cast(_dtype(request.output), dtype, casting, "the old values of out", 0)
    return dtype


cdef cnp.dtype _gradient_dtype(cnp.dtype operand, cnp.dtype compute):
    return cnp.PyArray_DescrFromType(operand.type_num) if is_inexact(_element_type(operand)) else compute


cdef cnp.dtype _accumulator_dtype(cnp.dtype dtype):
    """Wider than a narrow float. Any other dtype can hold its own sums."""
    if not _is_number(dtype) or not is_inexact(_element_type(dtype)):
        return dtype
    return np.dtype(element(accumulator_of(_element_type(dtype))).name.decode())


cdef int _store_scale(char *scale, value, str name, cnp.dtype dtype) except -1:
    """Write alpha or beta in the accumulator's type. It must fit the dtype, as in NumPy."""
    cdef long double complex stored
    cdef ElementType type_ = _element_type(dtype)
    if isinstance(value, (int, np.integer, np.bool_)):
        value = int(value)
        fits = type_ != BOOL or value in (0, 1)
    elif isinstance(value, (float, numbers.Real)):
        fits = is_inexact(type_)
    elif isinstance(value, numbers.Complex):
        fits = is_complex(type_)
    elif isinstance(value, np.generic) and _is_number(value.dtype):  # of a dtype from another package
        value, fits = float(value), is_inexact(type_)
    else:
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not fits:
        raise TypeError(f"{name}={value!r} does not fit the dtype {dtype}; ask for a wider one with dtype=")
    PyArray_Pack(dtype, &stored, value)
    cast_values(type_, &stored, accumulator_of(type_), scale, 1)
    return 0
