"""Choose a request's route, and finish its routine."""

cimport numpy as cnp
from cpython.object cimport PyObject

from shapetools._einsum.draft cimport Draft, start_graph
from shapetools._einsum.dtypes cimport compute_dtype
from shapetools._einsum.forward_plan cimport plan_forward, plan_view
from shapetools._einsum.gradient_plan cimport plan_gradients
from shapetools._einsum.dtypes cimport is_number, kind_of
from shapetools._einsum.request cimport FORWARD, PULLBACK, Request
from shapetools._einsum.routine cimport CAST, OBJECTS, Routine

cnp.import_array()


cdef inline bint _is_unreadable(PyObject *array) noexcept:
    return cnp.PyArray_Check(<object>array) and not is_number(cnp.PyArray_TYPE(<cnp.ndarray>array))


cdef cnp.dtype _unreadable_dtype(const Request *request):
    """That of any of the request's arrays that the kernels cannot take, or None."""
    cdef int index
    for index in range(request.operand_count):
        if _is_unreadable(request.operands[index]):
            return (<cnp.ndarray>request.operands[index]).descr
        if request.buffers and _is_unreadable(request.buffers[index]):
            return (<cnp.ndarray>request.buffers[index]).descr
    return (<cnp.ndarray>request.output).descr if _is_unreadable(request.output) else None


cdef Routine plan_routine(Draft draft):
    cdef const Request *request = draft.request
    cdef Routine routine = draft.routine
    unreadable = _unreadable_dtype(request)
    if unreadable is not None and request.options.purpose != FORWARD:
        raise TypeError(f"gradients need arrays of NumPy's own numeric dtypes, not {unreadable!r}")
    if request.options.purpose < PULLBACK and plan_view(draft):
        return routine
    routine.dtype = compute_dtype(request)
    if routine.dtype.type_num == cnp.NPY_OBJECT:
        routine.route = OBJECTS
    elif unreadable is not None:
        routine.route = CAST
    else:
        start_graph(draft, kind_of(routine.dtype.type_num))
        if request.options.purpose < PULLBACK:
            plan_forward(draft)
        else:
            plan_gradients(draft)
    return routine
