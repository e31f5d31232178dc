"""Plan a call that returns an einsum's result: as a view, into a fresh array, or into `out`."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport new_list
from shapetools._planner.assemble cimport assemble
from shapetools._planner.backward cimport save_intermediates
from shapetools._einsum.draft cimport Draft, array_tensor, resolved_order
from shapetools._planner.forward cimport contract
from shapetools._planner.graph cimport (
    Step, Tensor, append_step, divert_output, element_count, new_intermediate, pack_strides, zero_step,
)
from shapetools._planner.layout cimport choose_layouts, order_like_inputs
from shapetools._contraction.nest cimport ADD, SCALE
from shapetools._einsum.request cimport (
    ACCUMULATES, HAS_ALPHA, HAS_BETA, NO_TYPE, PULLBACK, SAVING, Request, repeats_operand,
)
from shapetools._einsum.results cimport describe_result, describe_view, is_contiguous, take_strides
from shapetools._einsum.routine cimport VIEW, Result
from shapetools._shape.small cimport push, st_shape, values
from shapetools._planner.symmetry cimport halve_symmetric_step

cnp.import_array()

cdef enum:
    # A result that NumPy would leave in neither C nor Fortran order gets the fastest layout, from this size.
    FREE_LAYOUT_FROM = 1024


cdef bint plan_view(Draft draft) except -1:
    """Whether a view of the operand is all that was asked for. If so, the routine is finished."""
    cdef const Request *request = draft.request
    if request.operand_count != 1 or draft.equation.output.ndim != draft.equation.label_count:
        return False
    if <object>request.output is not None or request.options.scaling:
        return False
    cdef cnp.ndarray array = <cnp.ndarray>request.operands[0]
    if request.options.type_number != NO_TYPE:
        if array.descr != cnp.PyArray_DescrFromType(request.options.type_number):
            return False
    cdef Result *view = draft.routine.results
    cdef int order = resolved_order(request)
    describe_view(draft.routine, view, array, &draft.equation)
    if order != cnp.NPY_KEEPORDER:
        if not is_contiguous(view, cnp.PyArray_ITEMSIZE(array), order == cnp.NPY_FORTRANORDER):
            return False
    draft.routine.route, draft.routine.dtype = VIEW, array.descr
    return True


cdef Tensor *fresh_output(Draft draft) except NULL:
    """Describe the array that each call will allocate, and return its tensor."""
    cdef Result *result = draft.routine.results
    cdef st_shape axes, labels  # outermost first
    cdef int64_t axis
    cdef int at, order = resolved_order(draft.request), rank = draft.shape.ndim
    if order == cnp.NPY_KEEPORDER:
        order_like_inputs(draft, &axes, &draft.equation, draft.inputs)
    else:
        new_list(draft, &axes, rank)
        for at in range(rank):
            push(&axes, at if order == cnp.NPY_CORDER else rank - 1 - at)
    describe_result(draft.routine, result, draft.routine.dtype, &draft.shape, &axes)
    new_list(draft, &labels, rank)
    for axis in values(&axes)[:rank]:
        if values(&draft.shape)[axis] != 1:
            push(&labels, values(&draft.equation.output)[axis])
    cdef Tensor *output = new_intermediate(draft, &draft.graph, &labels)
    output.slot = 0
    output.kind = output.via = draft.graph.compute_kind
    draft.graph.footprint += pack_strides(&draft.graph, output)
    output.any_layout = (
        order == cnp.NPY_KEEPORDER
        and result.strides != NULL
        and element_count(&draft.graph, &labels) >= FREE_LAYOUT_FROM
        and not is_contiguous(result, draft.routine.dtype.itemsize, True)
    )
    return output


cdef int add_forward_steps(Draft draft, Tensor *output) except -1:
    cdef const Request *request = draft.request
    cdef bint layout_is_free = output.any_layout
    contract(draft, &draft.graph, draft.inputs, request.operand_count, output, <tuple>request.positions,
             draft.size_limit())
    choose_layouts(&draft.graph)
    if layout_is_free:
        take_strides(draft.routine.results, output, &draft.equation.output)
    if request.options.purpose == SAVING or request.options.purpose == PULLBACK:
        draft.routine.saved_bytes = save_intermediates(&draft.graph, request.operand_count + 1)
    return 0


cdef int deliver_last(Draft draft, Step *step) except -1:
    """Have the step write to scratch, and copy from there in a step that is appended now."""
    cdef Tensor *buffer = new_intermediate(draft, &draft.graph, &step.operands[0].labels)
    return append_step(draft, &draft.graph, divert_output(draft, step, buffer))


cdef int plan_forward(Draft draft) except -1:
    cdef const Request *request = draft.request
    cdef Tensor *output
    if <object>request.output is None:
        output = fresh_output(draft)
    else:
        output = array_tensor(draft, request.output, 0, &draft.equation.output)
    if not draft.is_empty:
        add_forward_steps(draft, output)
    elif element_count(&draft.graph, &output.labels):
        append_step(draft, &draft.graph, zero_step(draft, &draft.graph, output))
    else:
        return 0
    cdef int count = draft.graph.step_count  # of the steps that may be reordered
    cdef Step *last = draft.graph.steps[count - 1]
    last.accumulates = request.options.scaling & ACCUMULATES
    if request.options.scaling:
        last.update = SCALE if request.options.scaling & (HAS_ALPHA | HAS_BETA) else ADD
    if repeats_operand(request) and not request.options.scaling and not request.options.buffered:
        if halve_symmetric_step(draft, &draft.graph):
            count = 0
    if request.options.buffered:
        deliver_last(draft, last)
        choose_layouts(&draft.graph)
    return assemble(draft.routine, draft, &draft.routine.program, &draft.graph, 0, count, draft.report)
