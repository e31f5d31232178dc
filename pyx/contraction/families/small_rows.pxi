# Small rows: the commonest batches of small blocks in double precision, all in registers. Either each block
# is a product of matrices, perhaps scaled, or it is summed to one number. The axes' roles are as for small
# blocks.

cdef inline int64_t _extent_of(const Problem *problem, uint64_t axis) noexcept:
    """Of the one axis in a set; 1 if it is empty."""
    return volume(problem.extents, axis)


cdef inline int64_t _stride_of(const Array *array, uint64_t axis) noexcept:
    return array.strides[lowest(axis)] if axis else 0


cdef bint _describe_products(RowsCall *call, const Problem *problem, uint64_t block_axes) noexcept:
    """B is the one input with the output's innermost axis. A third input scales a single row."""
    cdef const Array *operands = problem.operands
    cdef uint64_t column = only(first_in_memory(operands, block_axes))
    cdef uint64_t row = block_axes & operands[0].axes & ~column, term = block_axes & ~operands[0].axes
    cdef int index, a = 0, b = 0, inputs = problem.operand_count - 1
    for index in range(1, inputs + 1):
        if operands[index].axes & column:
            b = -1 if b else index
        elif not a or operands[index].axes & term:
            a = index
    if b <= 0 or not a or row & (row - 1) or term & (term - 1) or operands[b].axes & row:
        return False
    call.operands[:] = [0, a, b, 6 - a - b if inputs == 3 else a]
    if inputs == 3 and (row or operands[6 - a - b].axes & term):
        return False
    call.transposes = _stride_of(&operands[b], column) != operands[b].size
    call.term_count, call.row_count = _extent_of(problem, term), _extent_of(problem, row)
    call.a_term = _stride_of(&operands[a], term)
    call.b_step = _stride_of(&operands[b], column if call.transposes else term)
    call.a_row = _stride_of(&operands[a], row)
    call.output_row = _extent_of(problem, column) * operands[0].size
    return call.term_count <= MAX_ROW_TERMS and (
        not call.transposes or _stride_of(&operands[b], term) == operands[b].size)


cdef inline int _row_axis(const Problem *problem, uint64_t block_axes) noexcept:
    return first_in_memory(largest_with(problem, block_axes), block_axes)


cdef bint _describe_dots(RowsCall *call, const Problem *problem, uint64_t block_axes) noexcept:
    """The inputs that are contiguous along the rows come first. The others must lack that axis."""
    cdef int index, axis = _row_axis(problem, block_axes), last = problem.operand_count - 1
    cdef const Array *array
    call.operands[0] = 0
    for index in range(1, problem.operand_count):
        array = &problem.operands[index]
        if array.strides[axis] == array.size:
            call.vector_inputs += 1
            call.operands[call.vector_inputs] = index
        elif array.strides[axis]:
            return False
        else:
            call.operands[last] = index
            last -= 1
    call.term_count = (
        divide_up(problem.extents[axis] * problem.operands[0].size, QUAD_BYTES)
        * volume(problem.extents, block_axes ^ only(axis))
    )
    return True


cdef bint _describe_rows(RowsCall *call, const Strategy *strategy) noexcept:
    """All that does not depend on the length of the batch. Returns whether the kernel applies."""
    cdef const Problem *problem = strategy.problem
    cdef const Array *array
    cdef uint64_t block_axes = _block_axes(strategy)
    cdef int place, axis
    call.input_count, call.is_complex = problem.operand_count - 1, is_complex(problem.operands[0].seen)
    call.vector_inputs = 0
    if problem.operands[0].axes & block_axes:
        if not _describe_products(call, problem, block_axes):
            return False
    elif not _describe_dots(call, problem, block_axes):
        return False
    for place in range(problem.operand_count):
        array = &problem.operands[call.operands[place]]
        call.steps[place] = _stride_of(array, strategy.roles[<int>M])
        call.spans[place] = _span(array.strides, problem.extents, block_axes & array.axes, array.size)
        if place == 0:
            call.steps[0] = call.spans[0] = volume(problem.extents, block_axes & array.axes) * array.size
        elif array.converts or array.conjugated:
            return False
        for axis in array.order[:array.rank if place else 0]:
            if array.strides[axis] < 0:
                return False
        if max(call.steps[place], call.spans[place]) > MAX_ROWS_BYTES:
            return False
        if 0 < call.steps[place] < call.spans[place]:  # a load may reach past a block, but not past the next
            return False
    return True


cdef void _propose_small_rows(Candidates *candidates, const Strategy *blank) noexcept:
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy
    cdef RowsCall call
    if (
        problem.arithmetic and problem.arithmetic.small_rows and problem.update != ADD
        and start_batch(&strategy, blank) and _describe_rows(&call, &strategy)
    ):
        strategy.mr = 2 * DOT_BLOCKS
        offer(candidates, &strategy)


cdef double _count_small_rows(Events *events, const Strategy *strategy, Sizes *sizes,
                              double blocks) noexcept:
    cdef RowsCall call
    _describe_rows(&call, strategy)
    cdef double batches = blocks * sizes.entries[<int>BATCH], count = batches * sizes.entries[<int>M]
    cdef double parts = 1 + call.is_complex, slots
    if call.vector_inputs:
        slots = call.term_count * (call.input_count * parts + 0.5) + 1.5
    else:
        slots = call.row_count * (call.term_count * parts + 1.5 + (call.input_count - 2) * parts)
        slots += call.term_count * (1 + 0.25 * call.transposes) * (call.steps[2] != 0 or call.row_count > 1)
        slots *= divide_up(call.output_row, QUAD_BYTES)
    events.multiply_add += count * slots
    events.tile += 12 * batches
    sizes.entries[<int>M], sizes.is_linear = 1, True
    return 0


cdef const RowTerm *_build_row_terms(Arena arena, const RowsCall *call, const Problem *problem,
                                     uint64_t block_axes) except NULL:
    cdef RowTerm *terms = <RowTerm *>allocate(arena, call.term_count * sizeof(RowTerm))
    cdef int index, axis = _row_axis(problem, block_axes)
    cdef int64_t at, row_bytes = problem.extents[axis] * problem.operands[0].size
    cdef int64_t vectors = divide_up(row_bytes, QUAD_BYTES)
    cdef int64_t offsets[MAX_BLOCK_PRODUCTS]
    for index in range(call.input_count):
        offsets[0] = 0
        extend_offsets(offsets, 1, 1, vectors, QUAD_BYTES * (index < call.vector_inputs))
        _list_offsets(offsets, vectors, problem.operands, block_axes ^ only(axis), problem.extents,
                      problem.operands[call.operands[index + 1]].strides)
        for at in range(call.term_count):
            terms[at].offsets[index] = offsets[at]
            terms[at].ahead[index] = BLOCKS_AHEAD + at * DOT_BLOCKS * call.steps[index + 1] // call.term_count
            terms[at].unused_bytes = max((at % vectors + 1) * QUAD_BYTES - row_bytes, 0)
    return terms


cdef const Call *_build_small_rows(Arena arena, const Strategy *strategy, const Schedule *_schedule,
                                   const int64_t *box, const View *views) except NULL:
    cdef const Problem *problem = strategy.problem
    cdef RowsCall *call = <RowsCall *>allocate(arena, sizeof(RowsCall))
    cdef uint64_t block_axes = _block_axes(strategy)
    _describe_rows(call, strategy)
    call.items = build_items(arena, &call.item_count, strategy, box, views)
    call.count = box[lowest(strategy.roles[<int>M])]
    call.stretch = call.count
    if call.vector_inputs:
        call.terms = _build_row_terms(arena, call, problem, block_axes)
        # On Zen 3, that gains a sixth from memory, and loses a tenth from the L3 cache.
        call.prefetches = largest_with(problem, block_axes).reuse_distance > machine.l3_bytes
    elif call.output_row > QUAD_BYTES:  # the blocks stay in the L1 cache while each vector of a row is done
        call.stretch = machine.l1_bytes // 4 // (call.steps[0] + call.steps[1] + call.steps[2])
    call.head = Call(problem.arithmetic.small_rows, NULL, call.count * volume(box, block_axes) // 2,
                     call.item_count)
    return &call.head


register(Family("small rows", _propose_small_rows, _count_small_rows, _lay_out_small_blocks,
                _build_small_rows, False, False))
