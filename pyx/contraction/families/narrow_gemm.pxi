# GEMM of narrow inputs. Either it is packed GEMM with a group of terms in each lane, or it is direct GEMM
# that widens B as it loads it.

cdef enum:
    FEW_ROWS = 2  # so few do not repay the packing of B


cdef void _offer_grouped_gemm(Candidates *candidates, Strategy *strategy) noexcept:
    """A stays in place only if its groups are contiguous and whole. Packing fills a last group with zeros."""
    cdef const Array *a = &strategy.problem.operands[strategy.a]
    cdef Strategy packed = strategy[0]
    if (
        volume(strategy.problem.extents, strategy.roles[<int>M]) <= FEW_ROWS
        and not has(strategy.packed, 3 - strategy.a)
    ):
        return  # B can be widened where it lies
    packed.packed |= only(3 - strategy.a)
    if (
        (a.strides[strategy.group_axis] != a.size and not a.any_layout)
        or strategy.problem.extents[strategy.group_axis] % strategy.group
    ):
        packed.packed |= only(strategy.a)
    offer(candidates, &packed)
    if is_worth_packing(candidates, &packed, strategy.a):
        packed.packed |= only(strategy.a)
        offer(candidates, &packed)


cdef void _offer_narrow_gemm(Candidates *candidates, Strategy *strategy) noexcept:
    cdef const Problem *problem = strategy.problem
    cdef const Array *a = &problem.operands[strategy.a]
    cdef uint64_t summed = strategy.roles[<int>K] & a.axes & problem.operands[3 - strategy.a].axes
    if widens(problem.arithmetic):
        strategy.k_guide = 3 - strategy.a
        offer_lanes(candidates, strategy, _offer_direct_gemm)
    elif summed:
        strategy.k_guide = strategy.a
        strategy.group, strategy.group_axis = 4 // a.size, first_in_memory(a, summed)
        strategy.max_terms = min(MAX_TERMS, machine.cpu.kc_bytes // 4) * strategy.group
        offer_lanes(candidates, strategy, _offer_grouped_gemm)


cdef void _propose_narrow_gemm(Candidates *candidates, const Strategy *blank) noexcept:
    propose_narrow(candidates, blank, N_LANES, _offer_narrow_gemm)


cdef void _add_grouped_axes(Layout *layout, const Strategy *strategy, const Array *guide, uint64_t axes,
                            const int64_t *box, int padded_size) noexcept:
    """As `add_axes`, but a step along the group's axis passes a whole group."""
    cdef int axis
    for axis in guide.order[:guide.rank]:
        if is_grouped(strategy, axis):
            pad(layout, padded_size)
            add_digit(layout, axis, strategy.group, 0, divide_up(box[axis], strategy.group))
        else:
            add_axes(layout, guide, axes & only(axis), box, padded_size)


cdef void _lay_out_groups(Layout *layout, const Strategy *strategy, const int64_t *box, int operand) noexcept:
    """The terms of a group come first. After them, A keeps its own order and B is in micro-panels."""
    if operand == 0 or strategy.group == 1:
        lay_out_lanes_first(layout, strategy, box, operand)
        return
    cdef const Array *array = &strategy.problem.operands[operand]
    cdef const Array *a = &strategy.problem.operands[strategy.a]
    layout.elements, layout.digit_count = 1, 0
    add_digit(layout, strategy.group_axis, 1, strategy.group, strategy.group)
    if array == a:
        _add_grouped_axes(layout, strategy, a, a.axes, box, a.size)
        return
    cdef int last = strategy.lane_axes[strategy.lane_axis_count - 1]
    cdef int64_t panel = granule(strategy, last) if granule(strategy, last) < box[last] else 0
    cdef uint64_t summed = strategy.roles[<int>K] & array.axes & a.axes
    lay_out_lanes(layout, strategy, box, operand, panel)
    if layout.elements > strategy.lane_count * strategy.group:
        layout.elements = round_up(layout.elements, strategy.lane_count * strategy.group)
    _add_grouped_axes(layout, strategy, a, summed, box, 0)
    if panel:
        pad(layout, array.size)
        add_digit(layout, last, panel, 0, divide_up(box[last], panel))
    add_axes(layout, array, ~strategy.lane_set & ~summed, box, array.size)


register(Family("narrow GEMM", _propose_narrow_gemm, count_tiles, _lay_out_groups, build_tiles, True, False))
