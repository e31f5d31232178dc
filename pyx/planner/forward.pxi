# From the operands and an order to the steps that contract them.

cdef enum:
    # One loop over this many multiplications is done before a second step could start.
    TRIVIAL_PRODUCTS = 400
    MAX_TRIVIAL_OPERANDS = 8
    # Estimating whether to fuse two steps takes about a tenth of this.
    WEIGH_FUSION_FROM = 20_000


cdef bint _is_trivial(Graph graph) noexcept:
    cdef int count = graph.problem.equation.operand_count
    cdef double products = count
    cdef int64_t extent
    for extent in values(&graph.extents)[:graph.extents.ndim]:
        products *= extent
    return products <= TRIVIAL_PRODUCTS and count <= MAX_TRIVIAL_OPERANDS and graph.problem.range == CHECKED


cdef Tensor *_merge(Graph graph, Tensor **members, int count, Tensor *output, int *uses) except NULL:
    """Add a step. Without an `output`, it makes an intermediate with the labels that are still needed."""
    cdef st_shape labels
    cdef int64_t label
    cdef Tensor *member
    cdef int capacity = 0
    cdef ElementType stored = real_of(graph.accumulator)
    for member in members[:count]:
        _add_uses(uses, &member.labels, -1)
        capacity += member.labels.ndim
        stored = graph.accumulator if is_complex(member.via) else stored
    if not output:
        new_list(graph, &labels, min(capacity, MAX_AXES))
        for member in members[:count]:
            for label in values(&member.labels)[:member.labels.ndim]:
                if uses[label] and labels.ndim < MAX_AXES and find(&labels, label) < 0:
                    push(&labels, label)
        output = _new_intermediate(graph, &labels, stored)
        _add_uses(uses, &labels, 1)
    _append(graph, _new_step(graph, output, members, count))
    return output


cdef bint _has_own_label(const Tensor *tensor, const int *uses) noexcept:
    cdef int64_t label
    for label in values(&tensor.labels)[:tensor.labels.ndim]:
        if uses[label] == 1:
            return True
    return False


cdef int _add_forward_steps(Graph graph, Order order) except -1:
    """Without an order, all operands meet in one step."""
    cdef int at, index, count, operand_count = graph.problem.equation.operand_count
    if (order is None or not order.is_given) and (operand_count == 1 or _is_trivial(graph)):
        _append(graph, _new_step(graph, graph.result, graph.inputs, operand_count))
        return 0
    cdef tuple members_of, merges = ((0, 1),) if order is None else order.merges
    cdef int *uses = _count_uses(graph, &graph.result.labels)
    cdef Tensor **tensors = <Tensor **>allocate(graph, (2 * operand_count + len(merges)) * sizeof(void *))
    cdef Tensor **members = tensors + operand_count + len(merges)
    memcpy(tensors, graph.inputs, operand_count * sizeof(void *))
    for at in range(len(merges)):
        members_of = <tuple>merges[at]
        count = len(members_of)
        for index in range(count):
            members[index] = tensors[<int>members_of[index]]
            if count > 1 and _has_own_label(members[index], uses):  # which is summed first
                members[index] = _merge(graph, &members[index], 1, NULL, uses)
        # A scaled program leaves room for the product of two mantissas, and no more.
        while count > 2 and graph.problem.range != CHECKED:
            members[count - 2] = _merge(graph, &members[count - 2], 2, NULL, uses)
            count -= 1
        tensors[operand_count + at] = _merge(graph, members, count,
                                             graph.result if at == len(merges) - 1 else NULL, uses)
    return 0


cdef bint _gains_from_fusion(Graph graph, Step *fused, Step *producer, Step *consumer) except -1:
    cdef double products = _products(graph, fused), consumed = _products(graph, consumer)
    if products > 8 * consumed:
        return False
    if _rough_cycles(graph, producer) + _rough_cycles(graph, consumer) < WEIGH_FUSION_FROM:
        return products <= TRIVIAL_PRODUCTS / 2
    producer.operands[0].in_cache = True  # slices would see to that
    cdef double apart = _estimate_step(graph, producer) + _estimate_step(graph, consumer)
    producer.operands[0].in_cache = False
    return _estimate_step(graph, fused) < apart


cdef bint _fuse(Graph graph, Step *step, int index) except -1:
    """Let the step compute its input `index` on the fly, if one pass beats two."""
    cdef Step *producer = step.operands[index].producer
    cdef Tensor *operands[FEW_OPERANDS]
    cdef Step fused = step[0]
    cdef int at
    if step.operands[index].slot != SHARED or step.operand_count + producer.operand_count - 2 > FEW_OPERANDS:
        return False
    if producer.phase != step.phase:
        return False
    fused.operands, fused.operand_count = operands, 0
    for at in range(step.operand_count):
        if at != index:
            operands[fused.operand_count] = step.operands[at]
            fused.operand_count += 1
    for at in range(1, producer.operand_count):
        operands[fused.operand_count] = producer.operands[at]
        fused.operand_count += 1
    if not _gains_from_fusion(graph, &fused, producer, step):
        return False
    step.operands = <Tensor **>memcpy(allocate(graph, sizeof(operands)), operands, sizeof(operands))
    step.operand_count, producer.is_used = fused.operand_count, False
    return True


cdef int _fuse_steps(Graph graph) except -1:
    cdef Step *step
    cdef int index
    for step in graph.steps.items[:graph.steps.count]:
        index = 1
        while index < step.operand_count:
            index = 1 if _fuse(graph, step, index) else index + 1
    _drop_unused_steps(graph)
    return 0
