# How results reach the caller's arrays: zeros off a diagonal, alpha and beta, and arrays that overlap.

from shapetools._contraction.nest cimport ADD, PLUS_TIMES, SCALE
from shapetools._kernels.elements cimport is_inexact
from shapetools._planner.program cimport NORMALISE_COPY, NORMALISE_PRODUCT, RESTORE


cdef Step *_clearing_step(Graph graph, int slot, const st_shape *term, const Array *array,
                          const Tensor *written) except? NULL:
    """The step that zeroes an array, if the others leave some of it unwritten."""
    cdef double size = 1
    cdef st_shape distinct
    cdef int64_t label
    cdef int axis
    for axis in range(term.ndim):
        size *= array.shape[axis]
    if size == (_element_count(graph, &written.labels) if written.producer else 0):
        return NULL
    new_list(graph, &distinct, term.ndim)
    for axis in range(term.ndim):
        label = values(term)[axis]
        push(&distinct, label if find(term, label) == axis else _add_label(graph, array.shape[axis]))
    return _zero_step(graph, _new_argument(graph, slot, &distinct, array))


cdef int _write_to_caller(Graph graph, Tensor *tensor, const st_shape *term, const Array *array) except -1:
    """Finish the steps for one of the caller's arrays, which no step writes if the einsum is empty."""
    cdef Step *step = tensor.producer
    cdef Step *clearing = _clearing_step(graph, tensor.slot, term, array, tensor)
    cdef Update update = SCALE if graph.problem.scales else ADD if array.accumulates else WRITE
    # Old values must outlast the steps that read them, and a run that leaves the range and starts again.
    cdef Phase phase = LATE if array.overlaps or (array.accumulates and graph.checks_range) else EARLY
    if clearing and update != ADD:
        clearing.phase = phase
        if array.accumulates:
            clearing.update, clearing.accumulates, clearing.spends_beta = update, True, True
        _append(graph, clearing)
    if step:
        step.update, step.accumulates = update, array.accumulates
        if phase == LATE:
            step = _divert(graph, step, _new_intermediate(graph, &tensor.labels, graph.accumulator))
            _append(graph, step).phase = LATE
            graph.late_bytes += _aligned_bytes(graph, step.operands[1])
    return 0


cdef bint _needs_range_checks(Graph graph) noexcept:
    """Whether the steps multiply anything that they have computed."""
    cdef const Step *step
    if not is_inexact(graph.accumulator) or graph.problem.semiring != PLUS_TIMES:
        return False
    for step in graph.steps.items[:graph.steps.count]:
        if step.operand_count > 3 or not step.is_final:
            return graph.problem.range == CHECKED
    return False


cdef int _scale_steps(Graph graph) except -1:
    """Make every main step multiply normalised copies, into an intermediate that is then normalised."""
    cdef Steps old = graph.steps
    cdef Step *step
    cdef Step *delivery
    cdef Tensor *copy
    cdef int index
    graph.steps, graph.step_capacity = Steps(NULL, 0), 0
    for step in old.items[:old.count]:
        if step.phase != MAIN:
            _append(graph, step)
            continue
        for index in range(1, step.operand_count):
            if step.operands[index].slot != SHARED:
                copy = _new_intermediate(graph, &step.operands[index].labels, graph.accumulator)
                _append(graph, _new_step(graph, copy, &step.operands[index], 1)).rescaling = NORMALISE_COPY
                step.operands[index] = copy
        delivery = NULL
        if step.is_final:
            copy = _new_intermediate(graph, &step.operands[0].labels, graph.accumulator)
            delivery = _divert(graph, step, copy)
        _append(graph, step).rescaling = NORMALISE_PRODUCT
        if delivery:
            _append(graph, delivery).rescaling = RESTORE
    return 0
