# The table of shape functions that shapetools.h fetches.
#
# Compiled extensions outlive releases: add entries at the end of the table, raising its revision, and never
# change one. A higher layer offers its functions the same way, in a table of its own.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint32_t

from shapetools cimport st_api_version, st_parse_error
from shapetools._shape.extents cimport append, assign, compare
from shapetools._shape.reader cimport parse


cdef extern from "shapetools.h":
    const char *ST_SHAPE_API_MODULE
    const uint32_t ST_SHAPE_API_ABI
    const uint32_t ST_SHAPE_API_REVISION

    ctypedef struct st_shape_api:
        st_api_version version
        st_status (*assign)(st_shape *, const int64_t *, Py_ssize_t) noexcept nogil
        st_status (*append)(st_shape *, int64_t) noexcept nogil
        void (*clear)(st_shape *) noexcept nogil
        int (*compare)(const st_shape *, const st_shape *) noexcept nogil
        st_status (*prod)(const st_shape *, Py_ssize_t, Py_ssize_t, int64_t *) noexcept nogil
        uint64_t (*stable_hash)(const st_shape *) noexcept nogil
        st_status (*parse)(st_shape *, const char *, size_t, st_parse_error *) noexcept nogil
        int (*from_object)(st_shape *, object) except -1
        object (*to_object)(const st_shape *)


cdef int from_object(st_shape *shape, extents) except -1:
    cdef Shape source = as_shape(extents)
    if assign(shape, values(extents_of(source)), len(source)) != ST_OK:
        raise MemoryError
    return 0


cdef object to_object(const st_shape *shape):
    return shape_from_values(values(shape), shape.ndim)


cdef st_shape_api table
table.version = st_api_version(ST_SHAPE_API_ABI, ST_SHAPE_API_REVISION)
table.assign = assign
table.append = append
table.clear = clear
table.compare = compare
table.prod = product
table.stable_hash = stable_hash
table.parse = parse
table.from_object = from_object
table.to_object = to_object

_C_API = PyCapsule_New(&table, ST_SHAPE_API_MODULE, NULL)
