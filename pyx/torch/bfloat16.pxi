# A NumPy dtype for views of bfloat16 tensors, so that they are read in place without ml_dtypes.
#
# einsum knows it by the name of its scalar type, as it does that of ml_dtypes. NumPy learns only enough of it
# to promote it as it would float16. No array of it reaches a caller.

from cpython.object cimport PyObject, PyTypeObject
from libc.string cimport memcpy

from shapetools._contraction.job cimport cast_values
from shapetools._kernels.elements cimport BFLOAT16, FLOAT32, TYPE_COUNT, element

import numpy as np


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void *getitem
        void *setitem
        void *copyswap
        void *copyswapn

    ctypedef struct PyArray_DescrProto:
        PyObject ob_base
        PyTypeObject *typeobj
        char kind, type, byteorder, flags
        int elsize, alignment
        PyArray_ArrFuncs *f

    enum:
        NPY_NEEDS_PYAPI, NPY_USE_GETITEM, NPY_USE_SETITEM

    void PyArray_InitArrFuncs(PyArray_ArrFuncs *)
    int register_dtype "PyArray_RegisterDataType"(PyArray_DescrProto *) except -1
    int register_cast "PyArray_RegisterCastFunc"(cnp.dtype, int type_number, void *function) except -1
    int register_safe_cast "PyArray_RegisterCanCast"(cnp.dtype, int type_number, int scalar_kind) except -1


cdef dict ELEMENT_TYPES = {element(at).name.decode(): at for at in range(TYPE_COUNT)}
cdef object SCALAR_TYPE = type("bfloat16", (np.generic,), {"__module__": __name__})
cdef PyArray_ArrFuncs functions
cdef PyArray_DescrProto prototype


cdef object _get_item(const void *item, void *_array):
    cdef float value
    cast_values(BFLOAT16, item, FLOAT32, &value, 1)
    return value


cdef int _set_item(given, void *item, void *_array) except -1:
    cdef float value = given
    cast_values(FLOAT32, &value, BFLOAT16, item, 1)
    return 0


cdef void _copy_items(char *target, cnp.npy_intp target_step, const char *source, cnp.npy_intp source_step,
                      cnp.npy_intp count, int _swaps, void *_array) noexcept nogil:
    """A tensor's bytes are never swapped."""
    cdef cnp.npy_intp at
    for at in range(count if source else 0):
        memcpy(target + at * target_step, source + at * source_step, 2)


cdef void _copy_item(char *target, const char *source, int swaps, void *array) noexcept nogil:
    _copy_items(target, 0, source, 0, 1, swaps, array)


cdef void _cast_items(const void *source, void *target, cnp.npy_intp count, PyObject *source_array,
                      PyObject *target_array) noexcept:
    cast_values(ELEMENT_TYPES[(<object>(<cnp.ndarray>source_array).descr).type.__name__], source,
                ELEMENT_TYPES[(<object>(<cnp.ndarray>target_array).descr).type.__name__], target, count)


cdef int _allow_cast(cnp.dtype source, cnp.dtype target) except -1:
    register_cast(source, target.type_num, <void *>_cast_items)
    return register_safe_cast(source, target.type_num, cnp.NPY_NOSCALAR)


cdef cnp.dtype register_bfloat16():
    PyArray_InitArrFuncs(&functions)
    functions.getitem, functions.setitem = <void *>_get_item, <void *>_set_item
    functions.copyswap, functions.copyswapn = <void *>_copy_item, <void *>_copy_items
    prototype.ob_base.ob_type, prototype.typeobj = <PyTypeObject *>np.dtype, <PyTypeObject *>SCALAR_TYPE
    prototype.kind, prototype.type, prototype.byteorder = b"f", b"E", b"="
    prototype.flags = NPY_NEEDS_PYAPI | NPY_USE_GETITEM | NPY_USE_SETITEM
    prototype.elsize, prototype.alignment, prototype.f = 2, 2, &functions
    cdef cnp.dtype dtype = cnp.PyArray_DescrFromType(register_dtype(&prototype))
    for name in ("bool", "int8", "uint8"):
        _allow_cast(np.dtype(name), dtype)
    for name in ("float32", "float64", "complex64", "complex128"):
        _allow_cast(dtype, np.dtype(name))
    return dtype
