# Which axes may go along the lanes of a vector, and what must then be packed.

cdef enum:
    # The terms that a kernel adds in a row. Longer tables would also crowd the data out of the L1 cache.
    MAX_TERMS = 512
    MAX_SINGLE_TERMS = 256  # where each lane has its own sum: float32 loses a digit over a longer run
    TLB_PAGES = 64  # that the first level of the TLB holds
    WORTH_PACKING = 16  # uses of each element
    # Below this many iterations, one element at a time finishes before a better way could be found.
    TRIVIAL_ITERATIONS = 12

ctypedef void (*offer_fn)(Candidates *, Strategy *) noexcept


cdef inline bint has_vectors(const Problem *problem) noexcept:
    return (
        problem.arithmetic != NULL and problem.arithmetic.loops[<int>K_LANES][0] != NULL
        and problem.iterations > TRIVIAL_ITERATIONS
    )


cdef inline bint is_single(const Problem *problem) noexcept:
    return real_of(problem.arithmetic.accumulator) == FLOAT32


cdef void offer(Candidates *candidates, Strategy *strategy) noexcept:
    if candidates.count < MAX_CANDIDATES:
        candidates.entries[candidates.count] = strategy[0]
        candidates.count += 1


cdef inline bint is_worth_packing(const Candidates *candidates, const Strategy *strategy,
                                  int operand) noexcept:
    """Whether to try packing an input that need not be."""
    cdef const Array *array = &strategy.problem.operands[operand]
    return (candidates.is_thorough or array.constant) and not is_packed(strategy, operand) and (
        array.constant or strategy.problem.iterations * array.stored_size >= WORTH_PACKING * array.bytes)


cdef uint64_t _broken_by(const Strategy *strategy, int axis, int64_t lanes) noexcept:
    """The operands that must be packed if `axis` follows the lane axes so far, which fill `lanes`."""
    cdef const Array *array
    cdef uint64_t broken = 0, lane_set = strategy.lane_set | only(axis)
    cdef int index
    for index in range(strategy.problem.operand_count):
        array = &strategy.problem.operands[index]
        if array.axes & lane_set != 0 if strategy.lanes == BATCH_LANES else has_lanes(strategy, index):
            if array.axes & lane_set != lane_set or (
                array.strides[axis] != lanes * array.stored_size and not array.any_layout
            ):
                broken |= only(index)
    return broken


cdef bint _is_new(const Candidates *candidates, int first, const Strategy *strategy) noexcept:
    cdef int at
    for at in range(first, candidates.count):
        if candidates.entries[at].lane_set == strategy.lane_set:
            if candidates.entries[at].lane_axes[0] == strategy.lane_axes[0]:
                return False
    return True


cdef void offer_lanes(Candidates *candidates, const Strategy *blank, offer_fn finish) noexcept:
    """Fill the lanes with the eligible axes in each operand's order, until whole tiles waste little.

    Stop short too wherever one more axis would have another operand packed.
    """
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy = blank[0]
    cdef int leader, axis, role = lane_role(blank), first = candidates.count
    cdef uint64_t broken, pool = blank.roles[role]
    cdef int64_t lanes, tile = strategy.lane_count * strategy.nr
    for leader in range(problem.operand_count):
        strategy.lane_set = strategy.lane_axis_count = strategy.packed = 0
        lanes = 1
        for axis in problem.operands[leader].order[:problem.operands[leader].rank]:
            if not has(pool, axis):
                continue
            broken = _broken_by(&strategy, axis, lanes) & ~strategy.packed
            if broken and strategy.lane_set and _is_new(candidates, first, &strategy):
                finish(candidates, &strategy)
            if broken and lanes % strategy.lane_count == 0 and strategy.lane_set:
                break
            strategy.lane_axes[strategy.lane_axis_count] = axis
            strategy.lane_axis_count += 1
            strategy.lane_set |= only(axis)
            strategy.roles[role] = pool & ~strategy.lane_set
            strategy.packed |= broken
            lanes *= problem.extents[axis]
            if (
                lanes >= 8 * strategy.lane_count or lanes % tile == 0
                or strategy.lane_axis_count == MAX_LANE_AXES
            ):
                break
        if strategy.lane_set and _is_new(candidates, first, &strategy):
            finish(candidates, &strategy)


cdef int64_t granule(const Strategy *strategy, int axis) noexcept:
    """The multiples of this extent fill whole vectors and tiles."""
    if is_grouped(strategy, axis):
        return strategy.group
    if not has(strategy.lane_set, axis):
        return strategy.mr if strategy.roles[<int>M] == only(axis) else 1
    cdef int64_t inner = volume(strategy.problem.extents, strategy.lane_set ^ only(axis))
    return max(1, strategy.lane_count * strategy.nr >> lowest(inner))


cdef void lay_out_lanes_first(Layout *layout, const Strategy *strategy, const int64_t *box,
                              int operand) noexcept:
    """Then the operand's other axes, in its own order. What a tile reads again and again is aligned."""
    cdef const Array *array = &strategy.problem.operands[operand]
    cdef bint is_reread = strategy.a and operand
    layout.elements, layout.digit_count = 1, 0
    lay_out_lanes(layout, strategy, box, operand, 0)
    if is_reread and layout.elements > strategy.lane_count:
        layout.elements = round_up(layout.elements, strategy.lane_count)
    add_axes(layout, array, ~strategy.lane_set, box,
             array.size * (is_reread or has(strategy.packed, operand & 63)))


cdef void count_conflicts(Events *events, const Strategy *strategy, const Sizes *sizes, int operand,
                          double lines) noexcept:
    """For an operand in place, whose lines may be gone by the time that the kernel comes back to them."""
    cdef const Array *array = &strategy.problem.operands[operand]
    if not sizes.blocked or array.bytes < machine.l1_bytes or is_packed(strategy, operand):
        return
    cdef int64_t line = machine.cpu.line_bytes, page = machine.cpu.page_bytes
    cdef Reach span = reach(array, sizes.box, crossed_axes(strategy, operand), line)
    if crowds(span, machine.l1_bytes, page) or span.aliases * ALIASING_BYTES > machine.l1_bytes:
        events.l1_conflict += lines
    elif 2 * span.runs * line > machine.l1_bytes:
        events.spilled_line += lines
    events.tlb_miss += lines * (span.runs * min(span.least_gap, page) > TLB_PAGES * page)
    events.l2_conflict += lines * crowds(span, machine.l2_bytes, machine.l2_bytes // 16)
