"""Plan a call that returns gradients: into fresh arrays or the caller's buffers, written or added to.

Elements that no step writes, such as those off a diagonal, are zeroed first. If the caller's buffers overlap
what is read, their gradients go to scratch, and the buffers are zeroed and written only after the last read.
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport allocate, new_list
from shapetools._planner.assemble cimport assemble
from shapetools._planner.backward cimport differentiate
from shapetools._einsum.draft cimport Draft, array_tensor, check_buffer
from shapetools._einsum.dtypes cimport gradient_dtype
from shapetools._einsum.forward_plan cimport add_forward_steps, deliver_last, fresh_output
from shapetools._planner.graph cimport (
    Graph, Step, Tensor, add_label, append_step, element_count, new_argument, zero_step,
)
from shapetools._einsum.dtypes cimport kind_of
from shapetools._planner.layout cimport choose_layouts
from shapetools._contraction.nest cimport ADD
from shapetools._einsum.request cimport ACCUMULATES, Request, buffer_for
from shapetools._einsum.results cimport describe_like
from shapetools._einsum.routine cimport Result
from shapetools._shape.small cimport find, push, st_shape, values

cnp.import_array()


cdef Tensor *_gradient_tensor(Draft draft, int index, const st_shape *term) except NULL:
    cdef int slot = draft.request.operand_count + 2 + index
    cdef const Result *result = &draft.routine.results[index]
    buffer = buffer_for(draft.request, index)
    if buffer is not None:
        return array_tensor(draft, <PyObject *>buffer, slot, term)
    return new_argument(draft, &draft.graph, slot, term, <int64_t *>result.shape, <int64_t *>result.strides,
                        kind_of(result.type_number), False)


cdef int _request_gradient(Draft draft, int index) except -1:
    cdef cnp.ndarray operand = <cnp.ndarray>draft.request.operands[index]
    buffer = buffer_for(draft.request, index)
    if buffer is None:
        dtype = gradient_dtype(operand.descr, draft.routine.dtype)
        describe_like(draft.routine, &draft.routine.results[index], dtype, operand)
    else:
        check_buffer(buffer, <int64_t *>operand.shape, operand.ndim, f"out[{index}]")
    draft.inputs[index].gradient = _gradient_tensor(draft, index, &draft.equation.terms[index])
    return 0


cdef Step *_clearing_step(Draft draft, int index) except? NULL:
    """The step that zeroes a gradient, if the others leave some of it unwritten."""
    cdef const st_shape *term = &draft.equation.terms[index]
    cdef cnp.ndarray operand = <cnp.ndarray>draft.request.operands[index]
    cdef double written = 0 if draft.is_empty else element_count(&draft.graph, &draft.inputs[index].labels)
    cdef st_shape distinct
    cdef int64_t label
    cdef int axis
    if draft.request.options.scaling & ACCUMULATES and buffer_for(draft.request, index) is not None:
        return NULL
    if written == cnp.PyArray_SIZE(operand):
        return NULL
    new_list(draft, &distinct, term.ndim)
    for axis in range(term.ndim):
        label = values(term)[axis]
        if find(term, label) != axis:
            label = add_label(draft, &draft.graph, operand.shape[axis])
        push(&distinct, label)
    return zero_step(draft, &draft.graph, _gradient_tensor(draft, index, &distinct))


cdef void _move_last_step_first(Graph *graph) noexcept:
    cdef int at
    for at in range(graph.step_count - 1, 0, -1):
        graph.steps[at], graph.steps[at - 1] = graph.steps[at - 1], graph.steps[at]


cdef int _write_to_buffers(Draft draft) except -1:
    cdef const Request *request = draft.request
    cdef Step *step
    cdef int index
    for index in range(request.operand_count):
        if cnp.PyArray_Check(buffer_for(request, index)):
            step = draft.inputs[index].gradient.producer
            if request.options.scaling & ACCUMULATES:
                step.update, step.accumulates = ADD, True
            if request.options.buffered:
                deliver_last(draft, step)
    return 0


cdef int plan_gradients(Draft draft) except -1:
    cdef const Request *request = draft.request
    cdef Graph *graph = &draft.graph
    cdef int index, count = request.operand_count
    cdef Step **clearings = <Step **>allocate(draft, count * sizeof(void *))
    if not draft.is_empty:
        add_forward_steps(draft, fresh_output(draft))
    for index in range(count):
        clearings[index] = NULL
        if buffer_for(request, index) is not False:
            _request_gradient(draft, index)
            clearings[index] = _clearing_step(draft, index)
    if not draft.is_empty:
        differentiate(draft, graph, array_tensor(draft, request.output, 0, &draft.equation.output))
    cdef int first_free = 0, free_count = graph.step_count  # the steps that may be reordered
    for index in range(count):
        if clearings[index]:
            append_step(draft, graph, clearings[index])
            if not request.options.buffered or buffer_for(request, index) is None:
                _move_last_step_first(graph)
                first_free += 1
    if not draft.is_empty:
        _write_to_buffers(draft)
    choose_layouts(graph)
    return assemble(draft.routine, draft, &draft.routine.program, graph, first_free, first_free + free_count,
                    draft.report)
