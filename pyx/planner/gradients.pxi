# Gradients are more steps of the same kind: the forward steps, walked backwards.
#
# The gradient of a step's input is the gradient of its output times the conjugates of the other inputs,
# summed over every label that the input lacks. Each tensor feeds one step, so nothing has to be added up.

from shapetools._contraction.job cimport SCRATCH_ALIGNMENT
from shapetools._contraction.nest cimport round_up


cdef void _save(Graph graph, Tensor *tensor) noexcept:
    """Move an intermediate to the slot for those that outlive a run."""
    _pack_strides(graph, tensor)
    tensor.slot, tensor.offset = graph.problem.equation.operand_count + 1, graph.saved_bytes
    graph.saved_bytes += <int64_t>_aligned_bytes(graph, tensor)


cdef double _save_intermediates(Graph graph, bint moves) noexcept:
    """The bytes of the intermediates that gradients read. If `moves`, they are saved."""
    cdef const Step *step
    cdef Tensor *tensor
    cdef double size = 0
    for step in graph.steps.items[:graph.steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.slot == SHARED and step.operand_count > 2:
                if moves:
                    _save(graph, tensor)
                size += _aligned_bytes(graph, tensor)
    return size


cdef inline double _aligned_bytes(Graph graph, const Tensor *tensor) noexcept:
    cdef double size = _tensor_bytes(graph, tensor)
    return round_up(<int64_t>size, SCRATCH_ALIGNMENT) if size < MAX_BYTES else size


cdef int _add_gradient_steps(Graph graph, const Step *step) except -1:
    cdef Step *backward
    cdef int index, at
    for index in range(1, step.operand_count):
        if step.operands[index].gradient:
            # The output's gradient, then the inputs but this one.
            backward = _new_step(graph, step.operands[index].gradient, step.operands, step.operand_count - 1)
            backward.operands[1] = step.operands[0].gradient
            for at in range(index + 1, step.operand_count):
                backward.operands[at] = step.operands[at]
            backward.conjugates = True
            _append(graph, backward)
    return 0


cdef int _differentiate(Graph graph, Tensor *upstream) except -1:
    """Turn a forward graph into one that writes the `gradient` of each operand that has been given one.

    Of the forward steps, it keeps those that write an unsaved intermediate that some gradient needs.
    """
    cdef Step *step
    cdef Tensor *tensor
    cdef Tensor *output
    cdef int at, forward_count = graph.steps.count
    graph.result.gradient = upstream
    for step in graph.steps.items[:forward_count]:
        output, step.is_used = step.operands[0], False
        for tensor in step.operands[1:step.operand_count]:
            if tensor.gradient and not output.gradient:
                output.gradient = _new_intermediate(graph, &output.labels, graph.accumulator)
    for at in range(forward_count - 1, -1, -1):
        _add_gradient_steps(graph, graph.steps.items[at])
    for at in range(graph.steps.count - 1, -1, -1):
        step = graph.steps.items[at]
        for tensor in step.operands[1:step.operand_count]:
            if step.is_used and tensor.slot == SHARED:
                tensor.producer.is_used = True
    _drop_unused_steps(graph)
    return 0
