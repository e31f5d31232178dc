# The public Cython interface: shapetools.h, declared for `cimport shapetools`. See docs/c-api.md.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef extern from "shapetools.h" nogil:
    enum: ST_SHAPE_INLINE_RANK
    const int ST_MAX_RANK
    const int ST_MAX_TEXT_LENGTH
    const int ST_UNKNOWN_EXTENT

    ctypedef struct st_shape:
        int32_t ndim
        int32_t capacity
        int64_t local[8]
        int64_t *heap

    ctypedef enum st_status:
        ST_OK
        ST_NO_MEMORY
        ST_BAD_RANK
        ST_BAD_AXIS
        ST_NOT_KNOWN
        ST_OVERFLOW
        ST_BAD_TEXT
        ST_UNKNOWN_RANK
        ST_BAD_SCALE

    ctypedef struct st_parse_error:
        size_t position
        const char *cause

    ctypedef struct st_api_version:
        uint32_t abi
        uint32_t revision

    ctypedef struct st_layout:
        int type_number
        int ndim
        const int64_t *extents
        const int64_t *strides

    ctypedef struct st_scale:
        double real
        double imag

    void st_shape_init(st_shape *shape)
    const int64_t *st_shape_values(const st_shape *shape)

    # The rest can be called once `st_import_shape_api` has been.
    st_status st_shape_assign(st_shape *shape, const int64_t *extents, Py_ssize_t ndim)
    st_status st_shape_append(st_shape *shape, int64_t extent)
    void st_shape_clear(st_shape *shape)
    int st_shape_compare(const st_shape *left, const st_shape *right)
    st_status st_shape_prod(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop, int64_t *result)
    uint64_t st_shape_stable_hash(const st_shape *shape)
    st_status st_shape_parse(st_shape *shape, const char *text, size_t length, st_parse_error *error)

    # After `st_import_plan_api`.
    st_status st_plan_run(PyObject *prepared, const void **operands, void *out)
    st_status st_plan_run_axpby(PyObject *prepared, const void **operands, void *out, st_scale alpha,
                                st_scale beta)


cdef extern from "shapetools.h":
    int st_import_shape_api() except -1
    int st_shape_from_object(st_shape *shape, object extents) except -1
    object st_shape_to_object(const st_shape *shape)

    int st_import_plan_api() except -1
    object st_plan_prepare(object plan, int type_number, const int64_t **strides)
    object st_plan_make(const char *subscripts, int operand_count, const st_layout *layouts)
