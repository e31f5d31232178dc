# A problem's whole graph: the passes that come before its steps are grouped into loops.

cdef enum:
    # A result that NumPy would leave in neither C nor Fortran order gets the fastest layout, from this size.
    FREE_LAYOUT_FROM = 1024


cdef Graph _start_graph(const Problem *problem, double *stack, size_t stack_bytes):
    cdef Graph graph = Graph.__new__(Graph)
    cdef const Equation *equation = problem.equation
    cdef int index
    lend(graph, <char *>stack, stack_bytes)
    graph.problem, graph.threads = problem, problem.threads
    graph.accumulator = accumulator_of(problem.compute)
    graph.multiply_cycles = OBJECT_CYCLES if problem.holds_objects else multiply_add_cycles(graph.accumulator)
    graph.element_cycles = size_of(graph.accumulator) * byte_cycles(hardware().l3_bytes / 4)
    copy_list(graph, &graph.extents, &equation.extents)
    graph.inputs = <Tensor **>allocate(graph, equation.operand_count * sizeof(void *))
    for index in range(equation.operand_count):
        graph.inputs[index] = _new_input(graph, index + 1, &equation.terms[index], &problem.operands[index])
        if problem.range != CHECKED:
            graph.inputs[index].via = problem.compute  # every intermediate is rescaled as the one type
    return graph


cdef Limits _find_limits(Graph graph, double peak_bytes) noexcept:
    """`peak_bytes` is that of the intermediates, or infinite if it is not known yet."""
    cdef const Problem *problem = graph.problem
    cdef const Equation *equation = problem.equation
    if problem.memory_limit >= 0:
        return Limits(problem.memory_limit, problem.memory_limit)
    cdef double products = equation.operand_count, largest = 0, hard = INFINITY
    cdef double result = size_of(problem.compute) * _element_count(graph, &equation.output)
    cdef int index
    for index in range(equation.label_count):
        products *= _extent(graph, index)[0]
    if min(products, peak_bytes + graph.footprint + result) > SMALL_SIZE:
        # A power of two, so that the plan does not change with every page that the process takes.
        hard = exp2(floor(log2(max(memory_room() / 2.0, SCRATCH_BYTES))))
        # The largest operand stands for all, since they may be views of the same memory.
        for index in range(equation.operand_count):
            largest = max(largest, _occupied_bytes(&problem.operands[index], equation.terms[index].ndim))
    return Limits(hard, min(max(DEFAULT_GOAL_BYTES, largest + result), hard))


cdef bint _is_empty(Graph graph) noexcept:
    return find(&graph.problem.equation.extents, 0) >= 0


cdef int _add_new_result(Graph graph, Array *array, int64_t *shape, int64_t *strides) except -1:
    """Lay out the array that the caller will allocate, and make it the graph's result."""
    cdef const Problem *problem = graph.problem
    cdef const st_shape *output = &problem.equation.output
    cdef int64_t axes[MAX_RANK]  # outermost first
    cdef ElementType stored = graph.accumulator if problem.range == MANTISSA else problem.compute
    cdef int64_t stride = size_of(stored)
    cdef int at, rank = output.ndim
    cdef bint ascends = True, descends = True
    if stride * _element_count(graph, output) > MAX_BYTES:
        raise MemoryError(f"einsum needs an array of {_element_count(graph, output):.3g} elements")
    for at in range(rank):
        shape[at] = _extent(graph, values(output)[at])[0]
        axes[at] = rank - 1 - at if problem.layout == FORTRAN_ORDER else at
    if problem.layout == LIKE_OPERANDS and not problem.equation.repeats_output:
        _order_like_operands(graph, axes)
    cdef int64_t previous = -1
    for at in range(rank - 1, -1, -1):
        strides[axes[at]] = stride
        stride *= max(shape[axes[at]], 1)
        if shape[axes[at]] > 1:
            ascends &= previous < 0 or axes[at] < previous
            descends &= previous < 0 or axes[at] > previous
            previous = axes[at]
    array[0] = Array(shape, strides, stored, False, False, False, False, False)
    cdef Tensor *result = _new_argument(graph, 0, output, array)
    result.via, graph.result = stored, result
    cdef double footprint = graph.footprint
    if not ascends and not descends and _element_count(graph, output) >= FREE_LAYOUT_FROM:
        _follow(values(&result.labels), result.labels.ndim, _new_argument(graph, 0, output, array), NULL)
        graph.footprint = footprint  # the guide is the same array
        result.is_dense = result.any_layout = True
        _pack_strides(graph, result)
    return 0


cdef Figures _count_figures(Graph graph, Slicing *slicing) noexcept:
    """Roughly."""
    cdef const Step *step
    cdef double multiplications = 0
    _count_readers(graph)
    cdef Demand demand = _find_demand(graph, graph.steps, slicing, INFINITY)
    for step in graph.steps.items[:graph.steps.count]:
        multiplications += _products(graph, step) * _repeat_count(graph, step, slicing)
    return Figures(multiplications, demand.peak, _all_slices(graph, slicing), demand.cycles / graph.threads)


class TooLongError(ValueError):
    """A contraction that would never end."""


cdef int _check_length(Figures figures) except -1:
    if figures.multiplications > MAX_MULTIPLICATIONS:
        raise TooLongError(
            f"einsum would need more than 2**62 multiplications: "
            f"about {2 * figures.multiplications:.2g} flops, "
            f"in {figures.slices:.3g} slice(s) and {figures.peak_bytes:.2g} bytes of working memory, "
            f"for {figures.cycles / hardware().cycles_per_second:.2g} seconds"
        )
    return 0


cdef int _refuse_if_endless(Graph graph) except -1:
    """Before any pass that takes a step's counts to fit an int64."""
    cdef const Step *step
    cdef Slicing whole
    whole.count = 0
    for step in graph.steps.items[:graph.steps.count]:
        if _products(graph, step) > MAX_MULTIPLICATIONS / graph.steps.count:
            return _check_length(_count_figures(graph, &whole))
    return 0


cdef int _add_steps(Graph graph, Order order, Slicing *slicing, Attempt *attempt) except -1:
    """Fusion and layouts are chosen for one of the order's slices."""
    cdef const Problem *problem = graph.problem
    cdef const Equation *equation = problem.equation
    cdef int64_t shape[MAX_RANK]
    cdef Array result
    cdef int index, count = equation.operand_count
    if problem.output and problem.purpose < PULLBACK:
        result = problem.output[0]
        graph.result = _new_argument(graph, 0, &equation.output, &result)
    else:
        _add_new_result(graph, &result, shape, attempt.result_strides)
    if not _is_empty(graph):
        _add_forward_steps(graph, order)
        _refuse_if_endless(graph)
        _mark_constant_steps(graph)
    _swap_extents(graph, slicing)
    if problem.range == CHECKED and (order is None or not order.is_given) and not problem.holds_objects:
        _fuse_steps(graph)
    _choose_layouts(graph)
    _swap_extents(graph, slicing)
    if graph.result.is_dense:
        _pack_strides(graph, graph.result)
        for index in range(equation.output.ndim):
            if shape[index] > 1:
                attempt.result_strides[index] = _stride(graph.result, values(&equation.output)[index])
    if problem.purpose == PULLBACK or (
        problem.purpose == SAVING and problem.range == CHECKED and not attempt.for_memory
        and _save_intermediates(graph, False) <= _tensor_share(graph, attempt.limits.goal) / 2
    ):
        _save_intermediates(graph, True)
    _save_constants(graph)

    if problem.purpose < PULLBACK:
        graph.checks_range = _needs_range_checks(graph)
        _write_to_caller(graph, graph.result, &equation.output, &result)
    else:
        for index in range(count):
            if problem.gradients[index]:
                graph.inputs[index].gradient = _new_argument(graph, count + 2 + index, &equation.terms[index],
                                                             problem.gradients[index])
        _differentiate(graph, _new_input(graph, 0, &equation.output, problem.output))
        graph.checks_range = _needs_range_checks(graph)
        for index in range(count):
            if problem.gradients[index]:
                _write_to_caller(graph, graph.inputs[index].gradient, &equation.terms[index],
                                 problem.gradients[index])
    if problem.range != CHECKED:
        _scale_steps(graph)
    elif problem.repeats_operand and problem.purpose < PULLBACK and not attempt.for_memory:
        _halve_symmetric_step(graph)
    _swap_extents(graph, slicing)
    _choose_layouts(graph)
    _swap_extents(graph, slicing)
    return 0
