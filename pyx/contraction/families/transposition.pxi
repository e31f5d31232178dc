# Transposition: a plain copy to another order of axes, by the kernels that pack. It goes straight to the
# output, or through a packed block so that the output is written in long runs. Past the last cache, long runs
# are written with non-temporal stores.

cdef enum:
    STREAMED_RUN = 1024  # in bytes, of which the partial cache lines at the ends are a small share


cdef int _end_of_run(const Problem *problem, const Array *array, const int64_t *box, int64_t *run) noexcept:
    """The array's innermost axis that the block cuts, or -1. `run` gets the elements up to that cut."""
    cdef int axis
    run[0] = 1
    for axis in array.order[:array.rank]:
        run[0] *= box[axis]
        if box[axis] < problem.extents[axis]:
            return axis
    return -1


cdef void tile_transposition(const Problem *problem, int64_t *box) noexcept:
    """A block of about a quarter of the L2 cache, whose runs are about twice as long in the output.

    The search cannot find it: coming from the whole, each halving that gains room also shortens the runs.
    """
    cdef int64_t target_run, source_run, shares, length
    cdef int64_t room = 3 * machine.l2_bytes // 8 // problem.operands[0].size
    cdef int axis, source_axis
    for axis in range(problem.rank):
        box[axis] = 1
    while True:
        axis = _end_of_run(problem, &problem.operands[0], box, &target_run)
        source_axis = _end_of_run(problem, &problem.operands[1], box, &source_run)
        axis = source_axis if target_run > 2 * source_run else axis
        if axis < 0:
            return
        length = 2 * box[axis]
        shares = divide_up(problem.extents[axis], length)
        if shares < 8:  # the last would be much shorter than the others
            length = divide_up(problem.extents[axis], shares)
        if length * volume(box, problem.operands[0].axes ^ only(axis)) > room:
            return
        box[axis] = length


cdef bint _should_stream(const Problem *problem) noexcept:
    """Whether the output would leave the cache before its next use.

    Only copies are streamed. Results of arithmetic would have to go through a packed block, and on Zen 3
    that loses more than it gains.
    """
    cdef const Array *output = problem.operands
    return (
        min(output.reuse_distance, 3 * output.bytes) > machine.cpu.streams_from * machine.l3_bytes
        and machine.kernels.stream != NULL and output.rank and output.strides[output.order[0]] == output.size
    )


cdef inline int64_t _row_bytes(const Problem *problem, int operand) noexcept:
    return problem.extents[problem.operands[operand].order[0]] * problem.operands[operand].size


cdef bint _offer_streamed(Candidates *candidates, Strategy strategy) noexcept:
    """Returns False if the runs are too short."""
    cdef const Array *output = strategy.problem.operands
    cdef int64_t box[MAX_AXES]
    cdef View target
    cdef Copy copy
    view_in_place(&target, &strategy, 0)
    _describe_transposition(&copy, strategy.problem, strategy.problem.extents, &target)
    if copy.run_bytes < STREAMED_RUN:
        if min(_row_bytes(strategy.problem, 0), _row_bytes(strategy.problem, 1)) < 32:
            return False  # the shuffles bind, not memory
        tile_transposition(strategy.problem, box)
        if 2 * reach(output, box, output.axes, 0).run_bytes < STREAMED_RUN:
            return False
        strategy.packed = only(0)
    strategy.streams_output = True
    offer(candidates, &strategy)
    return True


cdef void _propose_transposition(Candidates *candidates, const Strategy *blank) noexcept:
    cdef Strategy strategy = blank[0]
    if blank.problem.arithmetic or (_should_stream(blank.problem) and _offer_streamed(candidates, strategy)):
        return
    offer(candidates, &strategy)
    if candidates.is_thorough:
        strategy.packed = only(0)
        offer(candidates, &strategy)


cdef void _lay_out_padded(Layout *layout, const Strategy *strategy, const int64_t *box, int operand) noexcept:
    cdef const Array *array = &strategy.problem.operands[operand]
    layout.elements, layout.digit_count = 1, 0
    add_axes(layout, array, array.axes, box, array.size)


cdef void _describe_transposition(Copy *copy, const Problem *problem, const int64_t *box,
                                  const View *target) noexcept:
    cdef int axis
    start_copy(copy, problem.operands[0].size)
    for axis in problem.operands[0].order[:problem.rank]:
        add_copy_axis(copy, box[axis], problem.operands[1].strides[axis], target.strides[axis])
    choose_copy_kernel(copy)


cdef double _count_transposition(Events *events, const Strategy *strategy, Sizes *sizes,
                                 double blocks) noexcept:
    cdef Layout layout
    cdef View target
    cdef Copy copy
    view_in_place(&target, strategy, 0)
    if is_packed(strategy, 0):
        _lay_out_padded(&layout, strategy, sizes.box, 0)
        view_packed(&target, strategy, 0, &layout)
    _describe_transposition(&copy, strategy.problem, sizes.box, &target)
    count_copy(events, &copy, blocks)
    sizes.entries[<int>BATCH], sizes.is_streamed = copy.starts, copy.is_streamed
    return 0


cdef const Call *_build_transposition(Arena arena, const Strategy *strategy, const Schedule *_schedule,
                                      const int64_t *box, const View *views) except NULL:
    cdef Copy copy
    _describe_transposition(&copy, strategy.problem, box, &views[0])
    cdef bint is_direct = not is_packed(strategy, 0)
    return build_copy(arena, &copy, 0, 0, is_direct, is_direct and strategy.streams_output)


register(Family("transposition", _propose_transposition, _count_transposition, _lay_out_padded,
                _build_transposition, False, False))
