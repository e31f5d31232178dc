# Choose the memory order of the tensors that we allocate.

from libc.string cimport memcmp

from shapetools._planner.subscripts cimport MAX_RANK

cdef enum:
    MAX_CANDIDATES = 12
    # Comparing the candidates takes about a tenth of this many cycles. A shorter step follows a rule.
    COMPARE_LAYOUTS_FROM = 600_000

cdef double WORTH_CHANGING = 0.97  # ties go to the earlier layout, which for a result is NumPy's


cdef int _compare_strides(Graph graph, int64_t label, int64_t other) noexcept:
    """1 if every input that has both has `label` further in, 0 if none has both, else -1."""
    cdef const Tensor *tensor
    cdef int verdict = 0
    cdef int64_t stride, other_stride
    for tensor in graph.inputs[:graph.problem.equation.operand_count]:
        stride, other_stride = llabs(_stride(tensor, label)), llabs(_stride(tensor, other))
        if stride and other_stride:
            if other_stride <= stride:
                return -1
            verdict = 1
    return verdict


cdef void _order_like_operands(Graph graph, int64_t *axes) noexcept:
    """Sort the output's axes, outermost first, into NumPy's order "K": the inputs' where they agree."""
    cdef const Equation *equation = graph.problem.equation
    cdef int64_t inward[MAX_RANK]  # the labels, innermost first
    cdef const int64_t *keys = values(&equation.keys)
    cdef int64_t label
    cdef int at, place, other, verdict, count = 0
    if equation.output.ndim < 2 or max(equation.label_count, equation.operand_count) > MAX_RANK:
        return
    for label in range(equation.label_count):
        if find(&equation.output, label) < 0:
            place = count
            while place and keys[inward[place - 1]] < keys[label]:
                inward[place] = inward[place - 1]
                place -= 1
            inward[place] = label
            count += 1
    for at in range(equation.output.ndim):
        inward[equation.label_count - 1 - at] = values(&equation.output)[at]
    for at in range(1, equation.label_count):
        label, place = inward[at], at
        for other in range(at - 1, -1, -1):
            verdict = _compare_strides(graph, label, inward[other])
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
            axes[0] = place
            axes += 1


cdef struct Candidates:
    int count
    int rank
    int64_t orders[MAX_CANDIDATES][MAX_AXES]  # of labels, outermost first


cdef void _move_inward(int64_t *order, int rank, int place) noexcept:
    cdef int64_t label = order[place]
    cdef int at
    for at in range(place, rank - 1):
        order[at] = order[at + 1]
    order[rank - 1] = label


cdef void _follow(int64_t *order, int rank, const Tensor *guide, const Tensor *unless) noexcept:
    """Move the labels that `guide` has, and `unless` has not, to the inside, in the guide's own order."""
    cdef int64_t strides[MAX_AXES]
    cdef int64_t label, stride
    cdef int at, place
    for at in range(rank):
        label = order[at]
        stride = 0 if unless and _stride(unless, label) else llabs(_stride(guide, label))
        place = at
        while place and strides[place - 1] and (not stride or strides[place - 1] < stride):
            order[place], strides[place] = order[place - 1], strides[place - 1]
            place -= 1
        order[place], strides[place] = label, stride


cdef void _as_matrices(int64_t *order, int rank, const Tensor *columns, const Tensor *rows) noexcept:
    """As a batch of matrices, with one input's own labels as the columns."""
    _follow(order, rank, rows, NULL)
    _follow(order, rank, rows, columns)
    _follow(order, rank, columns, rows)


cdef int64_t *_copy_candidate(Candidates *candidates, int original) noexcept:
    cdef int64_t *order = candidates.orders[candidates.count]
    return <int64_t *>memcpy(order, candidates.orders[original], candidates.rank * sizeof(int64_t))


cdef int _keep_candidate(Candidates *candidates) noexcept:
    """Returns its number, which is an earlier one's if it is the same."""
    cdef int at = 0
    cdef const int64_t *order = candidates.orders[candidates.count]
    while memcmp(candidates.orders[at], order, candidates.rank * sizeof(int64_t)):
        at += 1
    candidates.count += at == candidates.count
    return at


cdef void _list_candidates(Graph graph, Candidates *candidates, const Tensor *tensor) noexcept:
    cdef const Step *producer = tensor.producer
    cdef const Step *consumer = tensor.first_reader
    cdef const Tensor *guide
    cdef int64_t *order
    cdef int index, natural = 0, longest = 0, rank = tensor.labels.ndim
    candidates.count, candidates.rank = 1, rank
    memcpy(candidates.orders[0], values(&tensor.labels), rank * sizeof(int64_t))
    for index in range(1, min(producer.operand_count, 3)):
        guide = producer.operands[index]
        _as_matrices(_copy_candidate(candidates, 0), rank, guide,
                     producer.operands[min(3 - index, producer.operand_count - 1)])
        natural = _keep_candidate(candidates)
        _follow(_copy_candidate(candidates, natural), rank, guide, NULL)  # as this input is
        _keep_candidate(candidates)
    for index in range(min(consumer.operand_count, 4) if consumer else 0):
        if not consumer.operands[index].any_layout:  # as what it will meet is
            _follow(_copy_candidate(candidates, natural), rank, consumer.operands[index], NULL)
            _keep_candidate(candidates)
    if consumer:
        order = _copy_candidate(candidates, natural)  # with the longest axis along the lanes
        for index in range(rank):
            if _extent(graph, order[index])[0] > _extent(graph, order[longest])[0]:
                longest = index
        _move_inward(order, rank, longest)
        _keep_candidate(candidates)


cdef int _compare_layouts(Graph graph, Tensor *tensor) except -1:
    cdef Candidates candidates
    cdef double cycles, fewest = 0
    cdef int at, best = 0
    _list_candidates(graph, &candidates, tensor)
    for at in range(candidates.count if candidates.count > 1 else 0):
        memcpy(values(&tensor.labels), candidates.orders[at], candidates.rank * sizeof(int64_t))
        _pack_strides(graph, tensor)
        cycles = _estimate_step(graph, tensor.producer)
        cycles += _estimate_step(graph, tensor.first_reader) if tensor.first_reader else 0
        if at == 0 or cycles < WORTH_CHANGING * fewest:
            best, fewest = at, cycles
    memcpy(values(&tensor.labels), candidates.orders[best], candidates.rank * sizeof(int64_t))
    return 0


cdef double _contiguous_run(Graph graph, const Tensor *tensor, const Tensor *output) noexcept:
    """The elements that lie side by side in a tensor along labels that the output keeps."""
    cdef int64_t stride = size_of(tensor.stored), label
    cdef int place = find(&tensor.strides, stride)
    while place >= 0:
        label = values(&tensor.labels)[place]
        if not _has(output, label) or _extent(graph, label)[0] == 1:
            break
        stride *= _extent(graph, label)[0]
        place = find(&tensor.strides, stride)
    return stride // size_of(tensor.stored)


cdef void _follow_the_longest_run(Graph graph, Tensor *tensor) noexcept:
    """Lay a result out so that vectors go straight from one input into it."""
    cdef const Step *step = tensor.producer
    cdef const Tensor *guide = step.operands[1]
    cdef const Tensor *other = step.operands[step.operand_count - 1]
    cdef double run = _contiguous_run(graph, guide, tensor), other_run = _contiguous_run(graph, other, tensor)
    if max(run, other_run) == 1:  # one input must be transposed, and that is cheaper for the smaller
        run, other_run = _element_count(graph, &other.labels), _element_count(graph, &guide.labels)
    if other_run >= run:
        guide, other = other, guide
    _follow(values(&tensor.labels), tensor.labels.ndim, other, NULL)
    _follow(values(&tensor.labels), tensor.labels.ndim, guide, NULL)


cdef int _choose_layouts(Graph graph) except -1:
    """Lay out each tensor that is still free, to suit the step that writes it and the first to read it."""
    cdef const Step *step
    cdef Tensor *tensor
    cdef double cycles
    _count_readers(graph)
    for step in graph.steps.items[:graph.steps.count]:
        tensor = step.operands[0]
        if not tensor.any_layout:
            continue
        tensor.any_layout = False
        if tensor.labels.ndim < 2:
            continue
        cycles = _rough_cycles(graph, step)
        cycles += _rough_cycles(graph, tensor.first_reader) if tensor.first_reader else 0
        if cycles >= COMPARE_LAYOUTS_FROM:
            _compare_layouts(graph, tensor)
        else:
            _follow_the_longest_run(graph, tensor)
        _pack_strides(graph, tensor)
    return 0
