/* Using shapes from C. */
#include <shapetools.h>

/* A number for a shape that is the same in every process. */
static PyObject *key(PyObject *Py_UNUSED(module), PyObject *extents) {
    st_shape shape;
    uint64_t hash;
    st_shape_init(&shape);
    if (st_shape_from_object(&shape, extents) < 0) return NULL;
    Py_BEGIN_ALLOW_THREADS
    hash = st_shape_stable_hash(&shape);
    st_shape_clear(&shape);
    Py_END_ALLOW_THREADS
    return PyLong_FromUnsignedLongLong(hash);
}

/* Whichever of two shapes sorts last, as a Shape. */
static PyObject *later(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *first, *second, *result = NULL;
    st_shape left, right;
    if (!PyArg_ParseTuple(arguments, "OO", &first, &second)) return NULL;
    st_shape_init(&left);
    st_shape_init(&right);
    if (st_shape_from_object(&left, first) == 0 && st_shape_from_object(&right, second) == 0)
        result = st_shape_to_object(st_shape_compare(&left, &right) < 0 ? &right : &left);
    st_shape_clear(&left);
    st_shape_clear(&right);
    return result;
}

static PyMethodDef methods[] = {
    {"key", key, METH_O, NULL},
    {"later", later, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "shape_keys", .m_methods = methods};

PyMODINIT_FUNC PyInit_shape_keys(void) {
    if (st_import_shape_api() < 0) return NULL;
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
