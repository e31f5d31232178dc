# The strided loop: any number of inputs, with axes of the output or of the sum along its lanes, or nothing.
# For reductions, elementwise products and tiny calls. It applies to every problem but a plain copy.

cdef enum:
    MAX_VECTOR_INPUTS = 8
    RUN_VECTORS = 16


cdef void _propose_strided_loop(Candidates *candidates, const Strategy *blank) noexcept:
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy = blank[0]
    if not problem.arithmetic:
        return
    # On Zen 3, a dot product streams a whole row 10% faster than its halves.
    strategy.max_terms = MAX_SINGLE_TERMS if is_single(problem) else 4 * MAX_TERMS
    strategy.mr = LOOP_SUMS
    offer(candidates, &strategy)
    if has_vectors(problem) and problem.operand_count <= MAX_VECTOR_INPUTS + 1:
        strategy.lane_count, strategy.nr = VECTOR_BYTES >> lowest(problem.operands[0].size), LOOP_SUMS
        strategy.lanes = K_LANES
        offer_lanes(candidates, &strategy, offer)
        strategy.lanes, strategy.max_terms = BATCH_LANES, min(strategy.max_terms, MAX_TERMS)
        offer_lanes(candidates, &strategy, offer)


cdef inline int64_t _item_vectors(const Strategy *strategy, int64_t terms) noexcept:
    """With an entry for each vector, the table of a short sum would be as large as its data."""
    cdef const Problem *problem = strategy.problem
    if strategy.lanes == BATCH_LANES and problem.semiring == PLUS_TIMES:
        return RUN_VECTORS if is_short_sum(BATCH_LANES, problem.operand_count - 1, terms) else 1
    return 1


cdef inline void _count_rereads(Events *events, const Strategy *strategy, const Sizes *sizes, int index,
                                double loads) noexcept:
    """Items share no loads, so what they read again must come from a cache that holds the operand's block."""
    cdef const Array *array = &strategy.problem.operands[index]
    cdef double size = VECTOR_BYTES if has_lanes(strategy, index) else array.size
    if sizes.blocked and volume(sizes.box, array.axes) * array.size > machine.l1_bytes / 2:
        events.l2_line += loads * size / machine.cpu.line_bytes


cdef double _count_strided_loop(Events *events, const Strategy *strategy, Sizes *sizes,
                                double blocks) noexcept:
    cdef const Problem *problem = strategy.problem
    cdef int index, inputs = problem.operand_count - 1
    cdef double stores = blocks * sizes.entries[<int>BATCH], steps = stores * sizes.entries[<int>K], uses
    cdef double factors = steps * inputs * (1 if inputs <= MAX_UNROLLED_INPUTS else 2)
    events.store += stores * (1 + sizes.accumulated_share)
    events.element += stores * (not is_short_sum(strategy.lanes, inputs, sizes.entries[<int>K]))
    if _item_vectors(strategy, sizes.entries[<int>K]) > 1:  # a factor then loads no offset from the table
        factors /= 2
        sizes.entries[<int>BATCH] = volume(sizes.box, strategy.roles[<int>BATCH]) * divide_up(
            volume(sizes.box, strategy.lane_set), RUN_VECTORS * strategy.lane_count)
        events.element += blocks * sizes.entries[<int>BATCH] * (inputs + 2)
    events.factor += factors * (strategy.lanes != NO_LANES)
    events.element += factors * (strategy.lanes == NO_LANES)
    events.multiply_add += steps * inputs * (problem.arithmetic.slots - 1)
    if is_complex(problem.arithmetic.accumulator):
        events.shuffle += steps * (inputs - 1) * 3
    if strategy.lanes == K_LANES:
        events.shuffle += stores * 3 * (3 + max(lowest(strategy.lane_count) - 1, 0)) / LOOP_SUMS
    elif strategy.lanes == BATCH_LANES:
        events.partial_store += stores * sizes.partial_share
    _count_rereads(events, strategy, sizes, 0, 2 * stores * sizes.accumulated_share)
    for index in range(1, inputs + 1):
        uses = problem.iterations * problem.operands[index].stored_size / problem.operands[index].bytes
        _count_rereads(events, strategy, sizes, index, steps * (1 - 1 / uses))
        events.split_load += steps * _split_share(strategy, index)
        if strategy.lanes == BATCH_LANES and not has_lanes(strategy, index):  # each factor then tests flags
            events.element += steps * problem.arithmetic.slots * problem.arithmetic.slots
        count_conflicts(events, strategy, sizes, index,
                        steps * (0.25 if strategy.lanes == BATCH_LANES else 1))
    return 0


cdef const Call *_build_strided_loop(Arena arena, const Strategy *strategy, const Schedule *schedule,
                                     const int64_t *box, const View *views) except NULL:
    cdef const Problem *problem = strategy.problem
    cdef int at, inputs = problem.operand_count - 1
    cdef LoopCall *call = <LoopCall *>allocate(arena, sizeof(LoopCall) + 2 * inputs)
    cdef char *flags = <char *>(call + 1)
    call.input_count, call.conjugated, call.repeated, call.plain = inputs, flags, flags + inputs, True
    for at in range(inputs):
        flags[at] = problem.operands[at + 1].conjugated
        flags[inputs + at] = strategy.lanes == BATCH_LANES and not has_lanes(strategy, at + 1)
        call.plain &= not (flags[at] or flags[inputs + at])
    call.terms = build_terms(arena, &call.sum, strategy, box, views)
    cdef int64_t run = _item_vectors(strategy, call.sum.whole)
    call.items = build_items(arena, &call.item_count, strategy, box, views, run)
    if schedule.interleaves_rows:
        call.items = <const Item *>interleave(arena, call.items, item_size(inputs), call.item_count,
                                              LOOP_SUMS)
    run = min(run, divide_up(volume(box, strategy.lane_set), strategy.lane_count))
    call.head = Call(problem.arithmetic.loops[<int>strategy.lanes][min(inputs - 1, MAX_UNROLLED_INPUTS)],
                     NULL, run * (2 + inputs * (call.sum.whole + call.sum.tails)), call.item_count)
    return &call.head


register(Family("strided loop", _propose_strided_loop, _count_strided_loop, lay_out_lanes_first,
                _build_strided_loop, False, False))
