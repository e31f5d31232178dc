"""Choose the memory order of the tensors that we allocate."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memcpy

from shapetools._runtime.arena cimport Arena, new_list
from shapetools._planner.graph cimport Graph, Step, Tensor, estimate_step, pack_strides
from shapetools._shape.small cimport find, push, st_shape, values
from shapetools._planner.subscripts cimport Equation

cdef enum:
    MAX_RANK = 64
    MAX_CANDIDATES = 12

cdef double WORTH_CHANGING = 0.97  # ties go to the earlier layout, which for a result is NumPy's


cdef inline int64_t _stride(const Tensor *tensor, int64_t label) noexcept:
    cdef int place = find(&tensor.labels, label)
    return llabs(values(&tensor.strides)[place]) if place >= 0 else 0


cdef int _compare(Tensor **inputs, int input_count, int64_t label, int64_t other) noexcept:
    """1 if every input that has both has `label` further in, 0 if none has both, else -1."""
    cdef int index, verdict = 0
    cdef int64_t stride, other_stride
    for index in range(input_count):
        stride, other_stride = _stride(inputs[index], label), _stride(inputs[index], other)
        if stride and other_stride:
            if other_stride <= stride:
                return -1
            verdict = 1
    return verdict


cdef int order_like_inputs(Arena arena, st_shape *axes, const Equation *equation, Tensor **inputs) except -1:
    """The output's axes, outermost first, in NumPy's order "K": the inputs' where they agree, else C's."""
    cdef int64_t inward[MAX_RANK]  # the labels, innermost first
    cdef const int64_t *letters = values(&equation.letters)
    cdef int64_t label
    cdef int at, place, other, verdict, count = 0
    new_list(arena, axes, equation.output.ndim)
    if equation.output.ndim < 2 or max(equation.label_count, equation.operand_count) > MAX_RANK:
        for at in range(equation.output.ndim):
            push(axes, at)
        return 0
    for label in range(equation.label_count):
        if find(&equation.output, label) < 0:
            place = count
            while place and letters[inward[place - 1]] < letters[label]:
                inward[place] = inward[place - 1]
                place -= 1
            inward[place] = label
            count += 1
    for at in range(equation.output.ndim):
        inward[equation.label_count - 1 - at] = values(&equation.output)[at]
    for at in range(1, equation.label_count):
        label, place = inward[at], at
        for other in range(at - 1, -1, -1):
            verdict = _compare(inputs, equation.operand_count, label, inward[other])
            if verdict < 0:
                break
            if verdict > 0:
                place = other
        for other in range(at, place, -1):
            inward[other] = inward[other - 1]
        inward[place] = label
    for at in range(equation.label_count - 1, -1, -1):
        place = find(&equation.output, inward[at])
        if place >= 0:
            push(axes, place)
    return 0


cdef struct Candidates:
    int count
    int rank
    int64_t orders[MAX_CANDIDATES][MAX_RANK]  # of labels, outermost first


cdef void _move_inward(int64_t *order, int rank, int place) noexcept:
    cdef int64_t label = order[place]
    cdef int at
    for at in range(place, rank - 1):
        order[at] = order[at + 1]
    order[rank - 1] = label


cdef void _follow(int64_t *order, int rank, const Tensor *guide, const Tensor *unless) noexcept:
    """Move the labels that `guide` has, and `unless` has not, to the inside, in the guide's own order."""
    cdef int at, outermost, unmoved = rank
    cdef int64_t stride, largest
    while True:
        largest = 0
        for at in range(unmoved):
            stride = _stride(guide, order[at])
            if stride > largest and not (unless and _stride(unless, order[at])):
                largest, outermost = stride, at
        if not largest:
            return
        _move_inward(order, rank, outermost)
        unmoved -= 1


cdef int64_t *_draft(Candidates *candidates, int like) noexcept:
    cdef int64_t *order = candidates.orders[candidates.count]
    return <int64_t *>memcpy(order, candidates.orders[like], candidates.rank * sizeof(int64_t))


cdef int _keep_draft(Candidates *candidates) noexcept:
    """Returns its number, which is an earlier one's if it is the same."""
    cdef int at = 0
    cdef const int64_t *draft = candidates.orders[candidates.count]
    while memcmp(candidates.orders[at], draft, candidates.rank * sizeof(int64_t)):
        at += 1
    candidates.count += at == candidates.count
    return at


cdef void _list_candidates(Candidates *candidates, const Graph *graph, const Step *producer,
                           const Step *consumer) noexcept:
    cdef const Tensor *tensor = producer.operands[0]
    cdef const Tensor *guide
    cdef const Tensor *other
    cdef int64_t *order
    cdef int index, natural = 0, longest = 0, rank = tensor.labels.ndim
    candidates.count, candidates.rank = 1, rank
    memcpy(candidates.orders[0], values(&tensor.labels), rank * sizeof(int64_t))
    for index in range(1, min(producer.operand_count, 3)):
        guide, other = producer.operands[index], producer.operands[min(3 - index, producer.operand_count - 1)]
        order = _draft(candidates, 0)  # as a batch of matrices, with this input's own labels as the columns
        _follow(order, rank, other, NULL)
        _follow(order, rank, other, guide)
        _follow(order, rank, guide, other)
        natural = _keep_draft(candidates)
        _follow(_draft(candidates, natural), rank, guide, NULL)  # as this input is
        _keep_draft(candidates)
    for index in range(min(consumer.operand_count, 4) if consumer else 0):
        if not consumer.operands[index].any_layout:  # as what it will meet is
            _follow(_draft(candidates, natural), rank, consumer.operands[index], NULL)
            _keep_draft(candidates)
    if consumer:
        order = _draft(candidates, natural)  # with the longest axis along the lanes
        for index in range(rank):
            if values(&graph.extents)[order[index]] > values(&graph.extents)[order[longest]]:
                longest = index
        _move_inward(order, rank, longest)
        _keep_draft(candidates)


cdef int _adopt(const Graph *graph, Tensor *tensor, const int64_t *order) except -1:
    memcpy(values(&tensor.labels), order, tensor.labels.ndim * sizeof(int64_t))
    pack_strides(graph, tensor)
    return 0


cdef int _choose_layout(const Graph *graph, const Step *producer, const Step *consumer) except -1:
    cdef Tensor *tensor = producer.operands[0]
    cdef Candidates candidates
    cdef double cycles, fewest = 0
    cdef int at, best = 0
    tensor.any_layout = False
    if tensor.labels.ndim < 2:
        return 0
    _list_candidates(&candidates, graph, producer, consumer)
    for at in range(candidates.count if candidates.count > 1 else 0):
        _adopt(graph, tensor, candidates.orders[at])
        cycles = estimate_step(graph, producer) + (estimate_step(graph, consumer) if consumer else 0)
        if at == 0 or cycles < WORTH_CHANGING * fewest:
            best, fewest = at, cycles
    return _adopt(graph, tensor, candidates.orders[best])


cdef int choose_layouts(Graph *graph) except -1:
    """Lay out each tensor that is still free, to suit the step that writes it and the first to read it."""
    cdef const Step *step
    cdef Tensor *tensor
    cdef int at, index
    for at in range(graph.step_count):
        graph.steps[at].operands[0].mark = -1
    for at in range(graph.step_count - 1, -1, -1):
        for index in range(1, graph.steps[at].operand_count):
            graph.steps[at].operands[index].mark = at
    for at in range(graph.step_count):
        step = graph.steps[at]
        tensor = step.operands[0]
        if tensor.any_layout:
            _choose_layout(graph, step, graph.steps[tensor.mark] if tensor.mark >= 0 else NULL)
    return 0
