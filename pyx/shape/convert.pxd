# Between Python's integers and an st_shape. Inline, since making a `Shape` is little else.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from shapetools cimport ST_MAX_RANK, ST_NO_MEMORY, ST_OK, ST_UNKNOWN_EXTENT, st_shape, st_status
from shapetools._shape.extents cimport append, reserve
from shapetools._shape.small cimport values


cdef extern from "Python.h":
    """
    /* An int of one digit is read in place. Cython does so too, but only in a cast that may raise. */
    #if PY_VERSION_HEX >= 0x030C0000
    #define st_is_small_int(o) (PyLong_CheckExact(o) && PyUnstable_Long_IsCompact((PyLongObject *)(o)))
    #define st_small_int(o) PyUnstable_Long_CompactValue((PyLongObject *)(o))
    #else
    #define st_is_small_int(o) (PyLong_CheckExact(o) && (size_t)(Py_SIZE(o) + 1) < 3)
    #define st_small_int(o) (Py_SIZE(o) * (Py_ssize_t)((PyLongObject *)(o))->ob_digit[0])
    #endif
    """
    bint is_small_int "st_is_small_int"(object number)
    Py_ssize_t small_int "st_small_int"(object number)
    Py_ssize_t PyNumber_AsSsize_t(object number, void *overflow_error) except? -1


cdef inline Py_ssize_t clamped_index(number) except? -1:
    """`operator.index(number)`, saturating, so that a huge one fails a range check like any other."""
    return small_int(number) if is_small_int(number) else PyNumber_AsSsize_t(number, NULL)


cdef inline object shape_error(str message):
    # A pxd has no module body to hold an import.
    from shapetools._errors import ShapeError
    return ShapeError(message)


cdef inline object _growth_error(st_status status):
    if status == ST_NO_MEMORY:
        return MemoryError()
    return shape_error(f"a shape's rank is limited to {ST_MAX_RANK}")


cdef inline int check_growth(st_status status) except -1:
    """Raise if `reserve`, `append` or `assign` failed."""
    if status != ST_OK:
        raise _growth_error(status)
    return 0


cdef inline int64_t as_extent(item) except? -1:
    return small_int(item) if is_small_int(item) else _as_other_extent(item)


cdef inline int64_t _as_other_extent(item) except? -1:
    cdef int overflow
    if item is None:
        return ST_UNKNOWN_EXTENT
    if type(item) is bool or not PyIndex_Check(item):
        raise TypeError(f"an extent is an integer or None, not {type(item).__name__}")
    cdef int64_t extent = PyLong_AsLongLongAndOverflow(item, &overflow)
    if overflow:
        raise shape_error("an extent does not fit in int64")
    return extent


cdef inline int extend(st_shape *shape, items) except -1:
    for item in items:
        check_growth(append(shape, as_extent(item)))
    return 0


cdef inline int fill_from_array(st_shape *shape, PyObject *const *items, Py_ssize_t count) except -1:
    """`extend` for an empty shape, from a tuple's items or a call's arguments, whose number is known."""
    cdef Py_ssize_t at
    check_growth(reserve(shape, count))
    cdef int64_t *extents = values(shape)
    for at in range(count):
        extents[at] = as_extent(<object>items[at])
    shape.ndim = <int>count
    return 0


cdef inline int fill(st_shape *shape, source) except -1:
    """Give an empty shape what `Shape(source)` holds: the items of an iterable, or one extent."""
    if type(source) is tuple:
        return fill_from_array(shape, PySequence_Fast_ITEMS(source), len(<tuple>source))
    return _fill_from_other(shape, source)


cdef inline int _fill_from_other(st_shape *shape, source) except -1:
    if type(source) is list:
        return extend(shape, source)
    if type(source) is int:
        return check_growth(append(shape, as_extent(source)))
    if isinstance(source, (str, bytes, bytearray)):
        raise TypeError(
            f"a shape is made of integers, not {type(source).__name__}; see Shape.parse and Shape.from_bytes"
        )
    if isinstance(source, (set, frozenset, dict)):
        raise TypeError(f"a shape is made from a sequence of extents, not a {type(source).__name__}")
    try:
        items = iter(source)
    except TypeError:
        items = (source,)
    return extend(shape, items)


cdef inline tuple as_tuple(const st_shape *shape):
    cdef tuple items = PyTuple_New(shape.ndim)
    cdef object item
    cdef int axis
    for axis in range(shape.ndim):
        item = values(shape)[axis]
        Py_INCREF(item)
        PyTuple_SET_ITEM(items, axis, item)
    return items
