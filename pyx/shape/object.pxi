# The memory of a `Shape`, and making one from Python's objects.
#
# A shape is one allocation: a tuple of ints, then an st_shape of the same extents, then those extents if they
# do not fit in the struct. It refers to nothing but ints, so the garbage collector never sees it.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject_Free, PyObject_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF

from shapetools cimport ST_SHAPE_INLINE_RANK

from itertools import islice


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

    #if PY_VERSION_HEX >= 0x030E0000
    #define st_reset_hash(o) (((PyTupleObject *)(o))->ob_hash = -1)
    #else
    #define st_reset_hash(o)
    #endif

    #define st_items(o) (((PyTupleObject *)(o))->ob_item)
    """
    bint is_small_int "st_is_small_int"(object number)
    Py_ssize_t small_int "st_small_int"(object number)
    void reset_hash "st_reset_hash"(void *new_tuple)
    PyObject **items_of "st_items"(object any_tuple)
    Py_ssize_t rank_of "Py_SIZE"(object any_tuple)
    object init_object "(PyObject *)PyObject_InitVar"(void *memory, PyTypeObject *cls, Py_ssize_t count)
    Py_ssize_t PyNumber_AsSsize_t(object number, void *overflow_error) except? -1


cdef inline st_shape *extents_of(Shape shape) noexcept:
    return <st_shape *>(items_of(shape) + rank_of(shape))


cdef inline size_t bytes_for(Py_ssize_t ndim) noexcept:
    cdef size_t spill = ndim * sizeof(int64_t) if ndim > ST_SHAPE_INLINE_RANK else 0
    return PyTuple_Type.tp_basicsize + ndim * sizeof(PyObject *) + sizeof(st_shape) + spill


cdef inline Shape allocate(Py_ssize_t ndim):
    """The caller sets every extent before Python sees the shape."""
    if ndim > ST_MAX_RANK:
        raise ShapeError(f"a shape's rank is limited to {ST_MAX_RANK}")
    cdef void *memory = PyObject_Malloc(bytes_for(ndim))
    if not memory:
        raise MemoryError
    reset_hash(memory)
    cdef Shape shape = <Shape>init_object(memory, <PyTypeObject *>Shape, ndim)
    cdef Py_ssize_t axis
    for axis in range(ndim):
        items_of(shape)[axis] = NULL
    cdef st_shape *extents = extents_of(shape)
    extents.ndim, extents.capacity = <int>ndim, 0
    if ndim > ST_SHAPE_INLINE_RANK:
        extents.capacity, extents.heap = <int>ndim, <int64_t *>(extents + 1)
    return shape


cdef void destroy(PyObject *shape) noexcept:
    cdef Py_ssize_t axis
    for axis in range(rank_of(<object>shape)):
        Py_XDECREF(items_of(<object>shape)[axis])
    PyObject_Free(shape)


cdef inline void _set(Shape shape, Py_ssize_t axis, item, int64_t extent) noexcept:
    Py_INCREF(item)
    items_of(shape)[axis] = <PyObject *>item
    values(extents_of(shape))[axis] = extent


cdef inline int set_extent(Shape shape, Py_ssize_t axis, int64_t extent) except -1:
    _set(shape, axis, extent, extent)
    return 0


cdef inline void copy_extent(Shape shape, Py_ssize_t axis, Shape source, Py_ssize_t source_axis) noexcept:
    _set(shape, axis, <object>items_of(source)[source_axis], values(extents_of(source))[source_axis])


cdef object shape_from_values(const int64_t *extents, Py_ssize_t ndim):
    cdef Shape shape = allocate(ndim)
    cdef Py_ssize_t axis
    for axis in range(ndim):
        set_extent(shape, axis, extents[axis])
    return shape


cdef inline Shape shape_from_items(PyObject *const *items, Py_ssize_t ndim):
    """From a tuple's items or a call's arguments, which cannot change meanwhile."""
    cdef Shape shape = allocate(ndim)
    cdef Py_ssize_t axis
    for axis in range(ndim):
        if is_small_int(<object>items[axis]):
            _set(shape, axis, <object>items[axis], small_int(<object>items[axis]))
        else:
            set_extent(shape, axis, _as_extent(<object>items[axis]))
    return shape


cdef inline Shape as_shape(source):
    """`Shape(source)`: the items of an iterable, or one extent."""
    if type(source) is Shape:
        return <Shape>source
    if type(source) is not tuple:
        source = _as_items(source)
    return shape_from_items(items_of(source), rank_of(source))


cdef tuple _as_items(source):
    if type(source) is list:
        return tuple(source)
    if type(source) is int:
        return (source,)
    if isinstance(source, (str, bytes, bytearray)):
        raise TypeError(
            f"a shape is made of integers, not {type(source).__name__}; see Shape.parse and Shape.from_bytes"
        )
    if isinstance(source, (set, frozenset, dict)):
        raise TypeError(f"a shape is made from a sequence of extents, not a {type(source).__name__}")
    try:
        items = iter(source)
    except TypeError:
        return (source,)
    return tuple(islice(items, ST_MAX_RANK + 1))  # it may never end


cdef int64_t _as_extent(item) except? -1:
    cdef int overflow
    if item is None:
        return ST_UNKNOWN_EXTENT
    if type(item) is bool or not PyIndex_Check(item):
        raise TypeError(f"an extent is an integer or None, not {type(item).__name__}")
    cdef int64_t extent = PyLong_AsLongLongAndOverflow(item, &overflow)
    if overflow:
        raise ShapeError("an extent does not fit in int64")
    return extent


cdef inline Py_ssize_t clamped_index(number) except? -1:
    """`operator.index(number)`, saturating, so that a huge one fails a range check like any other."""
    return small_int(number) if is_small_int(number) else PyNumber_AsSsize_t(number, NULL)
