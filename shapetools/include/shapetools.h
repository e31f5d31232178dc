/* The C interface of shapetools; docs/c-api.md describes it.

   Nothing is linked. Each layer of the library offers a table of functions in a capsule, and a source
   file fetches the tables it needs once, with the GIL, before its first call. */
#ifndef SHAPETOOLS_H
#define SHAPETOOLS_H

#include <Python.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ST_SHAPE_INLINE_RANK 8
#define ST_MAX_RANK 65536
#define ST_MAX_TEXT_LENGTH 2097152 /* bytes; room for any shape's repr */
#define ST_UNKNOWN_EXTENT (-1)

/* A short list of int64. It holds no pointer into itself, so it can be moved with memcpy.
   All zeros is the empty shape. */
typedef struct {
    int32_t ndim;
    int32_t capacity; /* of `heap`; 0 while the values are in `local` */
    union {
        int64_t local[ST_SHAPE_INLINE_RANK];
        int64_t *heap;
    };
} st_shape;

static inline void st_shape_init(st_shape *shape) { shape->ndim = shape->capacity = 0; }

static inline const int64_t *st_shape_values(const st_shape *shape) {
    return shape->capacity ? shape->heap : shape->local;
}

/* A function that returns anything but ST_OK has left its result as it was. */
typedef enum {
    ST_OK = 0,
    ST_NO_MEMORY = 1,
    ST_BAD_RANK = 2,     /* negative, or past ST_MAX_RANK */
    ST_BAD_AXIS = 3,
    ST_NOT_KNOWN = 4,    /* an extent that was needed is negative */
    ST_OVERFLOW = 5,
    ST_BAD_TEXT = 6,
    ST_UNKNOWN_RANK = 7, /* the text is sound, and says that the rank is not known */
    ST_BAD_SCALE = 8
} st_status;

typedef struct {
    size_t position;   /* in bytes */
    const char *cause; /* static text */
} st_parse_error;

/* ---- Function tables ---- */

/* The first member of every table. */
typedef struct {
    uint32_t abi;      /* changes if a struct's layout or a function's meaning ever has to */
    uint32_t revision; /* grows when functions are added at the table's end */
} st_api_version;

/* The table in the capsule `_C_API` of `module_name`, or NULL with an exception set. */
static inline const void *st_import_table(const char *module_name, uint32_t abi, uint32_t revision) {
    PyObject *module = PyImport_ImportModule(module_name);
    if (!module) return NULL;
    PyObject *capsule = PyObject_GetAttrString(module, "_C_API");
    Py_DECREF(module);
    if (!capsule) return NULL;
    const st_api_version *found = (const st_api_version *)PyCapsule_GetPointer(capsule, module_name);
    Py_DECREF(capsule);
    if (found && (found->abi != abi || found->revision < revision)) {
        PyErr_Format(PyExc_ImportError,
                     "this extension was built for version %u.%u of %s, but the installed shapetools has "
                     "%u.%u: rebuild the extension, or install the shapetools that it was built with",
                     abi, revision, module_name, found->abi, found->revision);
        return NULL;
    }
    return found;
}

/* ---- The table for shapes ---- */

#define ST_SHAPE_API_MODULE "shapetools._shape_api"
#define ST_SHAPE_API_ABI 1
#define ST_SHAPE_API_REVISION 0

typedef struct {
    st_api_version version;
    /* These need no GIL. */
    st_status (*assign)(st_shape *shape, const int64_t *extents, Py_ssize_t ndim);
    st_status (*append)(st_shape *shape, int64_t extent);
    void (*clear)(st_shape *shape);
    int (*compare)(const st_shape *left, const st_shape *right);
    st_status (*prod)(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop, int64_t *result);
    uint64_t (*stable_hash)(const st_shape *shape);
    st_status (*parse)(st_shape *shape, const char *text, size_t length, st_parse_error *error);
    /* These need it, and fail as Python's own functions do: -1 or NULL, with an exception set. */
    int (*from_object)(st_shape *shape, PyObject *extents);
    PyObject *(*to_object)(const st_shape *shape);
} st_shape_api;

static inline const st_shape_api **st_shape_table(void) {
    static const st_shape_api *table;
    return &table;
}

/* Returns 0, or -1 with an exception set. */
static inline int st_import_shape_api(void) {
    const void *table = st_import_table(ST_SHAPE_API_MODULE, ST_SHAPE_API_ABI, ST_SHAPE_API_REVISION);
    if (!table) return -1;
    *st_shape_table() = (const st_shape_api *)table;
    return 0;
}

#define st_shape_assign ((*st_shape_table())->assign)
#define st_shape_append ((*st_shape_table())->append)
#define st_shape_clear ((*st_shape_table())->clear)
#define st_shape_compare ((*st_shape_table())->compare)
#define st_shape_prod ((*st_shape_table())->prod)
#define st_shape_stable_hash ((*st_shape_table())->stable_hash)
#define st_shape_parse ((*st_shape_table())->parse)
#define st_shape_from_object ((*st_shape_table())->from_object)
#define st_shape_to_object ((*st_shape_table())->to_object)

/* ---- The table for einsum plans ---- */

#define ST_PLAN_API_MODULE "shapetools._plan_api"
#define ST_PLAN_API_ABI 1
#define ST_PLAN_API_REVISION 1

/* What a plan needs to know of one array. */
typedef struct {
    int type_number; /* NumPy's, for a numeric type or bool in native byte order */
    int ndim;
    const int64_t *extents;
    const int64_t *strides; /* in bytes; NULL for C's order */
} st_layout;

typedef struct {
    double real, imag;
} st_scale;

typedef struct {
    st_api_version version;
    /* Needs the GIL. Compiles `plan` for arrays of one NumPy type. `strides` has each operand's byte strides
       and then the output's; NULL, for one array or for all, means C's order. Returns a new reference. */
    PyObject *(*prepare)(PyObject *plan, int type_number, const int64_t **strides);
    /* Needs no GIL, and may run in many threads at once. `out` must not overlap an operand. */
    st_status (*run)(PyObject *prepared, const void **operands, void *out);
    /* Revision 1 */
    /* Needs the GIL. Plans and prepares an einsum from UTF-8 subscripts. `layouts` has each operand's and then
       the output's. Returns a new reference. */
    PyObject *(*make)(const char *subscripts, int operand_count, const st_layout *layouts);
    /* As `run`, for what `make` returned: out = alpha * result + beta * out. */
    st_status (*run_axpby)(PyObject *prepared, const void **operands, void *out, st_scale alpha, st_scale beta);
} st_plan_api;

static inline const st_plan_api **st_plan_table(void) {
    static const st_plan_api *table;
    return &table;
}

/* Returns 0, or -1 with an exception set. */
static inline int st_import_plan_api(void) {
    const void *table = st_import_table(ST_PLAN_API_MODULE, ST_PLAN_API_ABI, ST_PLAN_API_REVISION);
    if (!table) return -1;
    *st_plan_table() = (const st_plan_api *)table;
    return 0;
}

#define st_plan_prepare ((*st_plan_table())->prepare)
#define st_plan_run ((*st_plan_table())->run)
#define st_plan_make ((*st_plan_table())->make)
#define st_plan_run_axpby ((*st_plan_table())->run_axpby)

#ifdef __cplusplus
}
#endif

#endif
