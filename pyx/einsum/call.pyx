"""Run a routine on a request's arrays: allocate the results, gather the pointers, execute."""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from shapetools._einsum.arguments cimport check_writeable, items_of, overlaps_any
from shapetools._contraction.job cimport run_one_call
from shapetools._einsum.cache cimport find_routine
from shapetools._einsum.draft cimport resolved_order
from shapetools._einsum.dtypes cimport store_scale
from shapetools._einsum.explain cimport explain_path
from shapetools._einsum.dtypes cimport is_number
from shapetools._einsum.request cimport ACCUMULATES, HAS_ALPHA, HAS_BETA, Request, buffer_for
from shapetools._einsum.routine cimport CAST, RUN, VIEW, Routine, execute, new_array, new_view

import numpy as np

from shapetools._einsum.objects import contract_objects


cdef extern from "numpy/arrayobject.h":
    object steal_to_scalar "PyArray_Return"(cnp.ndarray)


cnp.import_array()

cdef enum:
    STACK_SLOTS = 32


cdef int set_output(Request *request, out) except -1:
    check_writeable(out, "out")
    request.output = <PyObject *>out
    request.options.buffered = overlaps_any(<cnp.ndarray>out, request.operands, request.operand_count)
    return 0


cdef inline char *_data(PyObject *array) noexcept:
    return <char *>cnp.PyArray_DATA(<cnp.ndarray>array) if <object>array is not None else NULL


cdef inline int _execute(Routine routine, const Request *request, PyObject *output, PyObject *saved,
                         tuple gradients, const char *alpha, const char *beta) except -1:
    cdef char *few[STACK_SLOTS]
    cdef int index, count = request.operand_count
    cdef char **slots = few
    if 2 * count + 2 > STACK_SLOTS:
        slots = <char **>PyMem_Malloc((2 * count + 2) * sizeof(void *))
        if not slots:
            raise MemoryError
    slots[0], slots[count + 1] = _data(output), _data(saved)
    for index in range(count):
        slots[index + 1] = _data(request.operands[index])
        if gradients is not None:
            slots[count + 2 + index] = _data(items_of(gradients)[index])
    try:
        if routine.program.sole_job:
            run_one_call(routine.program.sole_job, slots, False)
        else:
            execute(routine, slots, alpha, beta)
    finally:
        if slots != few:
            PyMem_Free(slots)
    return 0


cdef inline object _unwrap(cnp.ndarray result):
    """A scalar in place of a 0-d array, as NumPy returns."""
    if result.ndim:
        return result
    Py_INCREF(result)
    return steal_to_scalar(result)


cdef object run_forward(Routine routine, const Request *request, alpha, beta, cnp.ndarray saved):
    """`alpha` and `beta` are None if both were left at their defaults."""
    cdef long double complex scales[2]
    cdef cnp.ndarray result
    if routine.route == VIEW:
        result = <cnp.ndarray>request.operands[0]
        return _unwrap(new_view(routine.results, result, 0, cnp.PyArray_ISWRITEABLE(result)))
    if routine.route == CAST:
        return _run_on_numbers(routine, request[0], alpha, beta)
    if routine.route != RUN:
        return _run_on_objects(request, alpha, beta)
    if alpha is not None:
        store_scale(<char *>&scales[0], alpha, "alpha", routine.dtype)
        store_scale(<char *>&scales[1], beta, "beta", routine.dtype)
    result = new_array(routine.results) if <object>request.output is None else <cnp.ndarray>request.output
    _execute(routine, request, <PyObject *>result, <PyObject *>saved, None,
             <char *>&scales[0] if request.options.scaling & HAS_ALPHA else NULL,
             <char *>&scales[1] if request.options.scaling & HAS_BETA else NULL)
    return _unwrap(result) if <object>request.output is None else result


cdef tuple _operands(const Request *request):
    return tuple([<object>request.operands[index] for index in range(request.operand_count)])


cdef object _as_numbers(cnp.ndarray array, cnp.dtype dtype):
    return array if is_number(cnp.PyArray_TYPE(array)) else array.astype(dtype)


cdef object _run_on_numbers(Routine routine, Request request, alpha, beta):
    """Arrays of objects or strings, with a numeric `dtype`: NumPy casts them."""
    arrays = tuple([_as_numbers(array, routine.dtype) for array in _operands(&request)])
    out = numeric = <object>request.output
    if request.options.scaling & ACCUMULATES:
        numeric = _as_numbers(out, routine.dtype)
    elif out is not None and not is_number(cnp.PyArray_TYPE(out)):
        numeric = np.empty(out.shape, routine.dtype)
    request.operands, request.output = items_of(arrays), <PyObject *>numeric
    request.options.type_number = routine.dtype.type_num
    result = run_forward(find_routine(&request), &request, alpha, beta, None)
    if numeric is out:
        return result
    out[...] = numeric
    return out


cdef object _run_on_objects(const Request *request, alpha, beta):
    return contract_objects(
        explain_path(request), _operands(request), <object>request.output, "CFK"[resolved_order(request)],
        alpha if request.options.scaling & HAS_ALPHA else None,
        beta if request.options.scaling & ACCUMULATES else None,
    )


cdef tuple run_gradients(Routine routine, const Request *request, cnp.ndarray saved):
    cdef list gradients = []
    cdef int index
    for index in range(request.operand_count):
        buffer = buffer_for(request, index)
        if buffer is None:
            buffer = new_array(&routine.results[index])
        gradients.append(None if buffer is False else buffer)
    results = tuple(gradients)
    _execute(routine, request, request.output, <PyObject *>saved, results, NULL, NULL)
    return results
