# Operands that keep their values from run to run. What reads only those runs once, into saved intermediates.

cdef enum:
    FREELY_KEPT_BYTES = 16 << 20  # a larger intermediate is kept only if it is no larger than its inputs


cdef list _merge_constants(Graph graph, st_shape *tensors, int *uses, list merges):
    """Merge neighbouring constants wherever the result is no larger than the two, since that costs a run
    nothing. What is left moves to the front of `tensors`. Returns their numbers."""
    cdef int index, count = graph.problem.equation.operand_count
    cdef dict live = {index: frozenset(as_tuple(&tensors[index])) for index in range(count)}
    cdef dict holder = {}  # per label, the last constant that has it
    cdef list waiting = [index for index in reversed(range(count)) if graph.inputs[index].constant]
    extents = as_tuple(&graph.extents)
    while waiting:
        tensor = waiting.pop()
        own = live[tensor]
        for other in sorted({holder[label] for label in own if holder.get(label) in live}):
            shared = own & live[other]
            labels = own ^ live[other] | {label for label in shared if uses[<int>label] > 2}
            sizes = [math.prod([extents[label] for label in term]) for term in (labels, own, live[other])]
            if sizes[0] <= sizes[1] + sizes[2]:
                for label in shared:
                    uses[<int>label] -= 1
                del live[tensor], live[other]
                waiting.append(count + len(merges))
                live[count + len(merges)] = labels
                merges.append((other, tensor))
                break
        else:
            holder.update(dict.fromkeys(own, tensor))
    for index, labels in enumerate(live.values()):
        new_list(graph, &tensors[index], len(labels))
        for label in sorted(labels):
            push(&tensors[index], label)
    return list(live)


cdef void _mark_constant_steps(Graph graph) noexcept:
    """Under the caller's own limit on memory, they may take a quarter of it."""
    cdef double read, size, room = graph.problem.memory_limit / 4
    cdef Step *step
    cdef const Tensor *tensor
    cdef bint is_constant
    for step in graph.steps.items[:graph.steps.count]:
        is_constant, read = not step.is_final, 0
        for tensor in step.operands[1:step.operand_count]:
            is_constant &= tensor.constant
            read += _tensor_bytes(graph, tensor) if is_constant else 0
        size = _aligned_bytes(graph, step.operands[0]) if is_constant else INFINITY
        if size <= max(read, FREELY_KEPT_BYTES) and (graph.problem.memory_limit < 0 or size <= room):
            if not _excess_elements(graph, step):
                step.phase, step.operands[0].constant = ONCE, True
                step.operands[0].may_stay_packed = graph.problem.memory_limit < 0
                room -= size


cdef void _save_constants(Graph graph) noexcept:
    cdef const Step *step
    for step in graph.steps.items[:graph.steps.count]:
        if step.phase == ONCE and step.operands[0].first_reader.phase != ONCE:
            _save(graph, step.operands[0])
