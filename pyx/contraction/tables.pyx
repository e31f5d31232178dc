"""Build the offset tables of one block, and pick its kernels."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memmove, memset

from shapetools._runtime.arena cimport Arena, allocate
from shapetools._kernels.block cimport (
    DEPTH_LANES, GROUP, ITEM_LANES, MAX_UNROLLED_INPUTS, NO_LANES, Block, KernelTable, Table, Terms, Tiles,
    kernel_fn, widest_tile,
)
from shapetools._kernels.feed cimport CACHE_LINE
from shapetools._kernels.elements cimport is_complex, size_of
from shapetools._kernels.machine cimport this_machine
from shapetools._contraction.loops cimport Nest, divide_up, first_in_memory, has, only, round_up
from shapetools._contraction.packing cimport extend_table, skip_gaps, start_table
from shapetools._contraction.strategy cimport (
    COLUMN, DEPTH, ITEM, ROW, Role, Strategy, depth_guide, has_lanes, is_packed, lane_role,
)

cdef const KernelTable *kernels = this_machine().kernels


cdef struct Builder:
    const Nest *nest
    const Strategy *strategy
    const int64_t *box
    const int64_t *strides  # per operand and axis, as the kernel sees them
    int64_t strip_gap  # of the columns' packing
    int64_t lane_bytes
    int64_t *steps  # room for one entry


cdef double _say(const Builder *builder, int index, Role role) noexcept:
    """How much an operand's memory order counts in the order of a table."""
    cdef double size = builder.nest.operands[index].size * (1 if index else 2)
    if role == DEPTH and index and index == depth_guide(builder.nest, builder.strategy):
        return INFINITY
    return size / (size + 1) if is_packed(builder.nest, builder.strategy, index) else size


cdef int _innermost(const Builder *builder, Role role, uint64_t axes) noexcept:
    """Of these axes, the first in memory in the operand that has one and most say."""
    cdef bint has_choice = axes & (axes - 1) != 0
    cdef double most = 0
    cdef int index, guide = 0
    for index in range(builder.nest.operand_count if has_choice else 0):
        if builder.nest.operands[index].axes & axes and _say(builder, index, role) > most:
            guide, most = index, _say(builder, index, role)
    return first_in_memory(&builder.nest.operands[guide], axes)


cdef int _build_table(Arena arena, Table *table, const Builder *builder, Role role, const int *operands,
                      int operand_count, bint counts_bytes) except -1:
    """The offsets in `operands` of every index that a role's axes take, vector by vector along the lanes."""
    cdef const Strategy *strategy = builder.strategy
    cdef uint64_t axes = strategy.roles[<int>role]
    cdef int axis, at, rank = builder.nest.extents.ndim, width = operand_count + counts_bytes
    cdef int64_t remaining, count = 1, vectors = 1, vector_bytes = kernels.vector_bytes
    if strategy.lanes != NO_LANES and role == lane_role(strategy):
        vectors = divide_up(builder.lane_bytes, vector_bytes)
    for axis in range(rank):
        if has(axes, axis):
            count *= builder.box[axis]
    start_table(arena, table, count * vectors, width)
    builder.steps[operand_count] = 0
    if vectors > 1:
        for at in range(operand_count):
            builder.steps[at] = vector_bytes * has_lanes(builder.nest, strategy, operands[at])
        extend_table(table, width, vectors, builder.steps)
        skip_gaps(table[0], width, kernels.strip_bytes // vector_bytes, builder.strip_gap)
    if counts_bytes:
        for at in range(vectors):
            remaining = builder.lane_bytes - at * vector_bytes
            table.entries[at * width + operand_count] = min(remaining, vector_bytes)
    while axes:
        axis = _innermost(builder, role, axes)
        for at in range(operand_count):
            builder.steps[at] = builder.strides[operands[at] * rank + axis]
        extend_table(table, width, builder.box[axis], builder.steps)
        axes ^= only(axis)
    return 0


cdef int _put_tails_last(Arena arena, Table *depth, int width, int64_t vectors) except -1:
    """Sort the last vector of each run to the end of a sum, where the kernel masks its loads."""
    cdef int entry, runs = depth.count // vectors
    cdef size_t entry_bytes = width * sizeof(int64_t)
    if vectors == 1 or runs == 1:
        return 0
    cdef char *old = <char *>depth.entries
    cdef char *new = <char *>allocate(arena, depth.count * entry_bytes)
    for entry in range(runs):
        memmove(new + entry * (vectors - 1) * entry_bytes, old, (vectors - 1) * entry_bytes)
        old += vectors * entry_bytes
        memmove(new + (depth.count - runs + entry) * entry_bytes, old - entry_bytes, entry_bytes)
    depth.entries = <int64_t *>new
    return 0


cdef int _build_terms(Arena arena, Block *block, const Builder *builder, const int *inputs) except -1:
    cdef int64_t tail_count = 0, vectors = divide_up(builder.lane_bytes, kernels.vector_bytes)
    cdef Table depth
    _build_table(arena, &depth, builder, DEPTH, inputs, block.input_count, False)
    if builder.strategy.lanes == DEPTH_LANES and builder.lane_bytes % kernels.vector_bytes:
        block.tail_bytes, tail_count = builder.lane_bytes % kernels.vector_bytes, depth.count // vectors
        _put_tails_last(arena, &depth, block.input_count, vectors)
    cdef const int64_t *tails = depth.entries + (depth.count - tail_count) * block.input_count
    cdef const int64_t *end = depth.entries + depth.count * block.input_count
    block.terms, block.tails = Terms(depth.entries, tails, tails), Terms(tails, end, end)
    block.depth = depth.count
    return 0


cdef int _spread_groups(Arena arena, Table *table, int width, int group) except -1:
    """Reorder a table so that each member of a group walks through its own part of it.

    A part has an odd length, or the members would often compete for the same sets of the cache.
    """
    cdef int entry, source, part = (table.count // group - 1) | 1
    cdef size_t entry_bytes = width * sizeof(int64_t)
    cdef const int64_t *old = table.entries
    table.entries = <int64_t *>allocate(arena, table.count * entry_bytes)
    memmove(table.entries, old, table.count * entry_bytes)
    for entry in range(part * group):
        source = entry % group * part + entry // group
        memmove(table.entries + entry * width, old + source * width, entry_bytes)
    return 0


cdef int _split(Table *pieces, int *sizes, Table table, int width, int largest) noexcept:
    """Cover a table with tiles of at most two sizes, as large and as equal as they can be."""
    cdef int tiles = divide_up(table.count, largest), size = divide_up(table.count, tiles)
    cdef int covered = (table.count - tiles * (size - 1)) * size
    pieces[0], sizes[0] = Table(table.entries, covered), size
    pieces[1], sizes[1] = Table(table.entries + covered * width, table.count - covered), size - 1
    return 2 if covered < table.count else 1


cdef int _entries_per_line(const int64_t *offsets, int count) noexcept:
    """Of a table with two fields, judging by the first step of one."""
    cdef int64_t step = llabs(offsets[2] - offsets[0]) if count > 1 else 0
    return max(1, CACHE_LINE // max(step, 1))


cdef void _plan_look_ahead(Block *block, int width) noexcept:
    """One prefetch per cache line, whether the rows or the sum run along the lines."""
    cdef int rows_per_line = _entries_per_line(block.rows.entries + 1, block.rows.count)
    block.ahead_step = _entries_per_line(block.terms.start, block.depth)
    block.ahead_row_step = max(1, min(rows_per_line, block.tile_height - 1))
    block.ahead_count = round_up(divide_up(block.depth, block.columns.count // width), block.ahead_step)


cdef int _build_tile_passes(Arena arena, Block **passes, Block *block, const Builder *builder) except -1:
    cdef const Tiles *tiles = &kernels.arithmetic[builder.nest.kind].tiles[<int>builder.strategy.lanes]
    cdef Table rows[2]
    cdef Table columns[2]
    cdef int heights[2]
    cdef int widths[2]
    cdef int operands[2]
    cdef int row, column, parts = 1 + is_complex(builder.nest.kind)
    block.row_input = builder.strategy.row_input
    operands[0], operands[1] = 0, block.row_input
    _build_table(arena, &block.rows, builder, ROW, operands, 2, False)
    operands[1] = 3 - block.row_input
    _build_table(arena, &block.columns, builder, COLUMN, operands, 2, True)
    cdef int row_pieces = _split(rows, heights, block.rows, 2, tiles.height)
    cdef int column_pieces = _split(columns, widths, block.columns, 3, widest_tile(tiles, block.rows.count))
    for row in range(row_pieces if builder.strategy.spreads else 0):
        _spread_groups(arena, &rows[row], 2, heights[row])
    passes[0] = <Block *>allocate(arena, row_pieces * column_pieces * sizeof(Block))
    for row in range(row_pieces):
        for column in range(column_pieces):
            block.rows, block.tile_height = rows[row], heights[row]
            block.columns, block.kernel = columns[column], tiles.kernels[widths[column] - 1]
            block.calls = block.items.count * block.rows.count // heights[row] * (
                block.columns.count // widths[column])
            block.work = 8 + heights[row] * widths[column] * (block.depth + 2) * parts // 2
            if builder.strategy.looks_ahead:
                _plan_look_ahead(block, widths[column])
            passes[0][row * column_pieces + column] = block[0]
    return row_pieces * column_pieces


cdef int build_passes(Arena arena, Block **passes, const Nest *nest, const Strategy *strategy,
                      const int64_t *box, const int64_t *strides, int64_t strip_gap) except -1:
    """The kernel calls that cover a block of extents `box`; returns their number."""
    cdef Builder builder = Builder(nest, strategy, box, strides, strip_gap, size_of(nest.kind), NULL)
    cdef Block block
    cdef int at, inputs = nest.operand_count - 1
    cdef int *operands = <int *>allocate(arena, nest.operand_count * sizeof(int))
    cdef char *flags = <char *>allocate(arena, 2 * inputs)
    builder.steps = <int64_t *>allocate(arena, (nest.operand_count + 1) * sizeof(int64_t))
    for at in range(strategy.lane_axis_count):
        builder.lane_bytes *= box[strategy.lane_axes[at]]
    for at in range(nest.operand_count):
        operands[at] = at
    if strategy.row_input == 2:
        operands[1], operands[2] = 2, 1

    memset(&block, 0, sizeof(Block))
    block.input_count, block.conjugated, block.repeated, block.plain = inputs, flags, flags + inputs, True
    for at in range(inputs):
        flags[at] = nest.operands[operands[at + 1]].conjugated
        flags[inputs + at] = strategy.lanes == ITEM_LANES and not has_lanes(nest, strategy, operands[at + 1])
        block.plain &= not (flags[at] or flags[inputs + at])
    _build_table(arena, &block.items, &builder, ITEM, operands, inputs + 1, True)
    _build_terms(arena, &block, &builder, operands + 1)
    if strategy.tiled:
        return _build_tile_passes(arena, passes, &block, &builder)
    cdef const kernel_fn *loops = kernels.arithmetic[nest.kind].loops[<int>strategy.lanes]
    block.kernel = loops[min(inputs - 1, MAX_UNROLLED_INPUTS)]
    if strategy.spreads:
        _spread_groups(arena, &block.items, inputs + 2, GROUP)
    block.calls = block.items.count
    block.work = 2 + inputs * block.depth
    passes[0] = <Block *>allocate(arena, sizeof(Block))
    passes[0][0] = block
    return 1
