"""Gradients are more steps of the same kind: the forward steps, walked backwards.

The gradient of a step's input is the gradient of its output times the conjugates of the other inputs, summed
over every label that the input lacks. Each tensor feeds one step, so nothing has to be added up.
"""

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._contraction.job cimport SCRATCH_ALIGNMENT
from shapetools._planner.graph cimport (
    SHARED, Graph, Step, Tensor, append_step, new_intermediate, new_step, tensor_bytes,
)
from shapetools._kernels.elements cimport is_complex
from shapetools._contraction.nest cimport round_up


cdef int64_t save_intermediates(const Graph *graph, int slot) except -1:
    """Move the intermediates that gradients read to one buffer in `slot`. Returns its size."""
    cdef const Step *step
    cdef Tensor *tensor
    cdef int64_t size = 0
    for step in graph.steps[:graph.step_count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.slot == SHARED and step.operand_count > 2:
                tensor.slot, tensor.offset = slot, size
                size += round_up(<int64_t>tensor_bytes(graph, tensor), SCRATCH_ALIGNMENT)
    return size


cdef int _add_gradient_steps(Arena arena, Graph *graph, const Step *step) except -1:
    cdef Step *backward
    cdef int index, at
    for index in range(1, step.operand_count):
        if step.operands[index].gradient:
            # The output's gradient, then the inputs but this one.
            backward = new_step(arena, step.operands[index].gradient, step.operands, step.operand_count - 1)
            backward.operands[1] = step.operands[0].gradient
            for at in range(index + 1, step.operand_count):
                backward.operands[at] = step.operands[at]
            backward.conjugates = is_complex(graph.kind)
            append_step(arena, graph, backward)
    return 0


cdef void _drop_unused(Graph *graph, int forward_count) noexcept:
    """Keep the forward steps that write an unsaved intermediate that some gradient needs."""
    cdef Step *step
    cdef Tensor *tensor
    cdef int at, kept = 0
    for at in range(graph.step_count):
        graph.steps[at].mark = at >= forward_count
    for at in range(graph.step_count - 1, -1, -1):
        step = graph.steps[at]
        for tensor in step.operands[1:step.operand_count]:
            if step.mark and tensor.slot == SHARED:
                tensor.producer.mark = True
    for at in range(graph.step_count):
        if graph.steps[at].mark:
            graph.steps[kept] = graph.steps[at]
            kept += 1
        else:
            graph.steps[at].operands[0].producer = NULL
    graph.step_count = kept


cdef int differentiate(Arena arena, Graph *graph, Tensor *upstream) except -1:
    """Turn a forward graph into one that writes the `gradient` of each operand that has been given one."""
    cdef const Step *step
    cdef Tensor *tensor
    cdef Tensor *output
    cdef int at, forward_count = graph.step_count
    graph.steps[forward_count - 1].operands[0].gradient = upstream
    for step in graph.steps[:forward_count]:
        output = step.operands[0]
        for tensor in step.operands[1:step.operand_count]:
            if tensor.gradient and not output.gradient:
                output.gradient = new_intermediate(arena, graph, &output.labels)
    for at in range(forward_count - 1, -1, -1):
        _add_gradient_steps(arena, graph, graph.steps[at])
    _drop_unused(graph, forward_count)
    return 0
