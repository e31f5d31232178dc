# Small blocks: a long batch with the batch outermost, such as rotations, finite elements and point clouds.
# The kernel transposes in registers, and goes over up to three inputs once.
#
# To the search, the batch axis has the role of M, and the kept axes outside it that of BATCH. The axes of the
# small blocks have none, so they are never cut.

cdef enum:
    CHUNK_BYTES = 4096  # over which the start of a chunk costs little
    SHORTEST_BATCH = 64
    MAX_BLOCK_PRODUCTS = 512
    # A longer axis fills vectors by itself, and the other families go through it in a better order.
    LONGEST_KEPT = 12
    LONGEST_SUMMED = 36


# What one chunk of the batch comes to.
cdef struct Chunk:
    int axis  # of the batch
    uint64_t block_axes
    int64_t rows
    int64_t row_blocks
    int64_t columns  # of all inputs
    int64_t steps[MAX_UNROLLED_INPUTS + 1]  # per operand: the bytes from block to block


cdef int64_t _span(const int64_t *strides, const int64_t *extents, uint64_t axes, int64_t size) noexcept:
    """The bytes from a block's lowest element to the end of its highest."""
    while axes:
        size += llabs(strides[lowest(axes)]) * (extents[lowest(axes)] - 1)
        axes &= axes - 1
    return size


cdef inline bint _is_laid_out(const Strategy *strategy, int operand) noexcept:
    """Whether an operand's strides are the ones that the kernel will see."""
    return not (is_packed(strategy, operand) or strategy.problem.operands[operand].any_layout)


cdef inline uint64_t _block_axes(const Strategy *strategy) noexcept:
    return (only(strategy.problem.rank) - 1) ^ strategy.roles[<int>M] ^ strategy.roles[<int>BATCH]


cdef bint _has_rows(const Strategy *strategy, int operand) noexcept:
    """Whether whole blocks follow each other along the batch. Those of an input may have gaps."""
    cdef const Array *array = &strategy.problem.operands[operand]
    cdef const int64_t *extents = strategy.problem.extents
    cdef uint64_t axes = _block_axes(strategy) & array.axes
    cdef int64_t step = array.strides[lowest(strategy.roles[<int>M])], dense = array.size
    cdef int axis
    if not step or not _is_laid_out(strategy, operand):
        return True
    for axis in array.order[:array.rank]:
        if has(axes, axis):
            if array.strides[axis] % array.size if operand else array.strides[axis] != dense:
                return False
            dense *= extents[axis]
    if operand == 0:
        return step == dense
    return step % array.size == 0 and _span(array.strides, extents, axes, array.size) <= step


cdef void _find_chunk(Chunk *chunk, const Strategy *strategy) noexcept:
    """Each row has enough blocks to be whole pieces in every operand, and more while the chunk is small."""
    cdef const Problem *problem = strategy.problem
    cdef const Array *array
    cdef int64_t size = size_of(real_of(problem.operands[0].seen)), block_bytes, all_steps = PIECE_BYTES
    cdef int64_t moved = 0, repeated = 0
    cdef int index
    chunk.axis, chunk.block_axes = lowest(strategy.roles[<int>M]), _block_axes(strategy)
    chunk.rows = COLUMN_VECTORS * VECTOR_BYTES // size
    for index in range(problem.operand_count):
        array = &problem.operands[index]
        block_bytes = volume(problem.extents, chunk.block_axes & array.axes) * array.size
        chunk.steps[index] = array.strides[chunk.axis]
        if not chunk.steps[index]:
            repeated += block_bytes
        elif not _is_laid_out(strategy, index):
            chunk.steps[index] = block_bytes
        all_steps |= chunk.steps[index]
        moved += chunk.steps[index]
    chunk.row_blocks = PIECE_BYTES >> lowest(all_steps)
    while 2 * chunk.row_blocks * chunk.rows * moved <= CHUNK_BYTES:
        chunk.row_blocks *= 2
    chunk.columns = (chunk.row_blocks * (moved - chunk.steps[0]) + repeated) // size


cdef bint start_batch(Strategy *strategy, const Strategy *blank) noexcept:
    """Give the axes their roles. Returns whether the output is a long, dense batch of small blocks."""
    cdef const Problem *problem = blank.problem
    cdef const Array *output = problem.operands
    cdef uint64_t batch = 0, outer = 0
    cdef int index, axis
    if problem.iterations < 2 * SHORTEST_BATCH or problem.operand_count > MAX_UNROLLED_INPUTS + 1:
        return False
    for axis in output.order[:output.rank]:
        if not batch and problem.extents[axis] >= SHORTEST_BATCH:
            batch = only(axis)
        elif batch and (problem.extents[axis] >= SHORTEST_BATCH or not output.any_layout):
            outer |= only(axis)
    if not batch:
        return False
    strategy[0] = blank[0]
    strategy.roles[<int>BATCH], strategy.roles[<int>M], strategy.roles[<int>K] = outer, batch, 0
    cdef uint64_t unheld = _block_axes(strategy)
    if not 1 < volume(problem.extents, unheld) <= MAX_BLOCK_PRODUCTS:
        return False
    for axis in range(problem.rank):
        if has(unheld, axis):
            if problem.extents[axis] > (LONGEST_KEPT if has(output.axes, axis) else LONGEST_SUMMED):
                return False
    for index in range(problem.operand_count):
        unheld &= ~problem.operands[index].axes
    return not unheld and _has_rows(strategy, 0)  # the search would cut an axis that no operand has


cdef void _propose_small_blocks(Candidates *candidates, const Strategy *blank) noexcept:
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy
    cdef Chunk chunk
    cdef int index
    if not (problem.arithmetic and problem.arithmetic.small_blocks and start_batch(&strategy, blank)):
        return
    for index in range(1, problem.operand_count):
        if not _has_rows(&strategy, index):
            return
    _find_chunk(&chunk, &strategy)
    if chunk.columns <= MAX_COLUMNS:
        strategy.mr = chunk.rows * chunk.row_blocks
        offer(candidates, &strategy)


cdef double _count_small_blocks(Events *events, const Strategy *strategy, Sizes *sizes,
                                double blocks) noexcept:
    cdef const Problem *problem = strategy.problem
    cdef Chunk chunk
    _find_chunk(&chunk, strategy)
    cdef int inputs = problem.operand_count - 1, parts = 1 + is_complex(problem.operands[0].seen)
    cdef double batches = blocks * sizes.entries[<int>BATCH]
    cdef double chunks = batches * divide_up(sizes.box[chunk.axis], strategy.mr)
    if sizes.box[chunk.axis] % strategy.mr:  # a last chunk goes piece by piece
        chunks += 2 * batches
    elif problem.extents[chunk.axis] % strategy.mr:
        chunks += 3 * batches * sizes.box[chunk.axis] / problem.extents[chunk.axis]
    cdef double terms = chunks * COLUMN_VECTORS * chunk.row_blocks * volume(sizes.box, chunk.block_axes)
    cdef double read = chunks * COLUMN_VECTORS * chunk.columns
    cdef double pieces = chunks * strategy.mr * chunk.steps[0] / PIECE_BYTES
    # Loads and stores bind, and each takes as long as a slot of the vector unit.
    events.multiply_add += read * (VECTOR_BYTES // PIECE_BYTES + 1) + pieces
    events.multiply_add += terms * parts * max(inputs, parts * (inputs - 1))
    events.tile += chunks * (inputs + 1) / 2
    sizes.entries[<int>M], sizes.is_linear = 1, True  # the batch has no table
    return 0


cdef void _lay_out_small_blocks(Layout *layout, const Strategy *strategy, const int64_t *box,
                                int operand) noexcept:
    cdef const Array *array = &strategy.problem.operands[operand]
    layout.elements, layout.digit_count = 1, 0
    add_axes(layout, array, _block_axes(strategy), box, 0)
    add_axes(layout, array, strategy.roles[<int>M], box, 0)
    add_axes(layout, array, strategy.roles[<int>BATCH], box, 0)


cdef int64_t _list_offsets(int64_t *offsets, int64_t count, const Array *guide, uint64_t axes,
                           const int64_t *box, const int64_t *strides) noexcept:
    """Wrap loops over `axes`, in the guide's order, round `count` offsets. Returns their new number."""
    cdef int axis
    while axes:
        axis = first_in_memory(guide, axes)
        count = extend_offsets(offsets, 1, count, box[axis], strides[axis])
        axes ^= only(axis)
    return count


cdef int _build_block_operand(Arena arena, BlockOperand *block, int64_t *strides, const Chunk *chunk,
                              const Strategy *strategy, const int64_t *box, int operand) except -1:
    """`strides` are the operand's. They become those among its columns, as if these were reals in a row."""
    cdef const Array *array = &strategy.problem.operands[operand]
    cdef int64_t at, size = size_of(real_of(array.seen)), step = chunk.steps[operand], count = 1
    cdef uint64_t axes = chunk.block_axes & array.axes
    cdef int64_t *reals
    cdef int axis
    block.row_bytes, block.start, block.conjugated = chunk.row_blocks * step, 0, array.conjugated
    if step:
        block.column_count = block.row_bytes // size
        block.bytes = (box[chunk.axis] - 1) * step + _span(strides, box, axes, array.size)
        for axis in array.order[:array.rank]:
            block.start += min(strides[axis], 0) * (box[axis] - 1) * has(axes, axis)
        return 0
    block.column_count = volume(box, axes) * array.size // size
    block.reals = reals = <int64_t *>allocate(arena, block.column_count * sizeof(int64_t))
    for at in range(array.size // size):
        reals[at] = at * size
    _list_offsets(reals, array.size // size, array, axes, box, strides)
    for axis in array.order[:array.rank]:
        if has(axes, axis):
            strides[axis] = count * array.size
            count *= box[axis]
    return 0


cdef void _fill_factors(uint16_t *factors, const BlockOperand *block, const int64_t *strides,
                        const Chunk *chunk, const Problem *problem) noexcept:
    """One input's entries in the table."""
    cdef const Array *output = problem.operands
    cdef int64_t elements[MAX_BLOCK_PRODUCTS]
    cdef int64_t terms[MAX_BLOCK_PRODUCTS]
    cdef int64_t element, term, place, offset, row_block, per_piece = PIECE_BYTES // output.size
    cdef int64_t size = size_of(real_of(output.seen)), inputs = problem.operand_count - 1, index = 0
    elements[0], terms[0] = block.first_column * size - block.start, 0
    cdef int64_t element_count = _list_offsets(elements, 1, output, chunk.block_axes & output.axes,
                                               problem.extents, strides)
    cdef int64_t term_count = _list_offsets(terms, 1, &problem.operands[1], chunk.block_axes & ~output.axes,
                                            problem.extents, strides)
    for row_block in range(chunk.row_blocks):
        for element in range(element_count):
            place = (index & -per_piece) * term_count + (index & (per_piece - 1))
            offset = elements[element] + row_block * strides[chunk.axis]
            for term in range(term_count):
                factors[(place + term * per_piece) * inputs] = (offset + terms[term]) * chunk.rows
            index += 1


cdef const Call *_build_small_blocks(Arena arena, const Strategy *strategy, const Schedule *_schedule,
                                     const int64_t *box, const View *views) except NULL:
    cdef const Problem *problem = strategy.problem
    cdef BlocksCall *call = <BlocksCall *>allocate(arena, sizeof(BlocksCall))
    cdef BlockOperand *block
    cdef int64_t strides[MAX_AXES]
    cdef int index, column = 0, inputs = problem.operand_count - 1
    cdef Chunk chunk
    _find_chunk(&chunk, strategy)
    cdef int64_t entries = chunk.row_blocks * volume(box, chunk.block_axes) * inputs
    cdef uint16_t *factors = <uint16_t *>allocate(arena, entries * sizeof(uint16_t))
    call.factors, call.input_count = factors, inputs
    call.term_count = volume(box, chunk.block_axes & ~problem.operands[0].axes)
    call.items = build_items(arena, &call.item_count, strategy, box, views)
    call.chunks = call.whole_chunks = divide_up(box[chunk.axis], strategy.mr)
    for index in range(problem.operand_count):
        block = &call.operands[index]
        memcpy(strides, views[index].strides, problem.rank * sizeof(int64_t))
        strides[chunk.axis] = chunk.steps[index]
        _build_block_operand(arena, block, strides, &chunk, strategy, box, index)
        if block.row_bytes and block.bytes < call.chunks * chunk.rows * block.row_bytes:
            call.whole_chunks = call.chunks - 1
        if index:
            block.first_column, column = column, column + block.column_count
            _fill_factors(factors + index - 1, block, strides, &chunk, problem)
    call.head = Call(problem.arithmetic.small_blocks, NULL, entries + 2 * column,
                     call.item_count * call.chunks)
    return &call.head


register(Family("small blocks", _propose_small_blocks, _count_small_blocks, _lay_out_small_blocks,
                _build_small_blocks, False, False))
