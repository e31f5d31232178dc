cimport numpy as cnp
from cpython.object cimport PyObject

from shapetools._runtime.pool cimport thread_count
from shapetools._einsum.request cimport FORWARD, NO_LIMIT, NO_TYPE, Options, Request


cdef extern from "Python.h":
    PyObject **items_of "PySequence_Fast_ITEMS"(tuple)


cdef tuple as_arrays(tuple operands)
cdef tuple as_own_arrays(tuple operands, str function)
cdef bint is_foreign(operand) except -1
cdef bint any_is_masked(tuple arguments) except -1
cdef int read_options(Options *options, dtype, order, casting) except -1
cdef tuple read_optimize(Options *options, optimize)
cdef int check_writeable(array, str name) except -1
cdef bint overlaps_any(cnp.ndarray array, PyObject **others, int count) noexcept


cdef inline void start_request(Request *request, text, names, PyObject **operands, int count) noexcept:
    """A forward call with every option at its default."""
    request.text, request.names, request.positions = <PyObject *>text, <PyObject *>names, <PyObject *>None
    request.operands, request.operand_count = operands, count
    request.output, request.buffers = <PyObject *>None, NULL
    request.options = Options(
        size_limit=NO_LIMIT, threads=thread_count(), purpose=FORWARD, type_number=NO_TYPE,
        order=cnp.NPY_KEEPORDER, casting=cnp.NPY_SAFE_CASTING, scaling=0, buffered=False,
    )


cdef inline bint are_plain_arrays(PyObject **operands, Py_ssize_t count) noexcept:
    cdef Py_ssize_t index
    for index in range(count):
        if not cnp.PyArray_CheckExact(<object>operands[index]):
            return False
    return True
