# Transposition: a plain copy to another order of axes, by the kernels that pack. It goes straight to the
# output, or through a packed block so that the output is written in long runs.

cdef void _propose_transposition(Candidates *candidates, const Strategy *blank) noexcept:
    cdef Strategy strategy = blank[0]
    if not blank.problem.arithmetic:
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
    return build_copy(arena, &copy, 0, 0, not is_packed(strategy, 0))


register(Family("transposition", _propose_transposition, _count_transposition, _lay_out_padded,
                _build_transposition, False, False))
