"""The cycles that a kernel takes over one block, once its data is in the L2 cache."""

from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from shapetools._kernels.block cimport (
    COLUMN_LANES, DEPTH_LANES, ITEM_LANES, MAX_UNROLLED_INPUTS, NO_LANES, Tiles, is_short_sum, widest_tile,
)
from shapetools._contraction.counts cimport MAX_STREAMS, PAGE_BYTES, Counts, inner_axes
from shapetools._kernels.feed cimport CACHE_LINE
from shapetools._kernels.elements cimport INT64, is_complex
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._contraction.loops cimport Nest, Operand, has
from shapetools._contraction.packing cimport Reach, lies_in_strips, reach
from shapetools._contraction.prices cimport Prices, prices
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport COLUMN, DEPTH, ITEM, ROW, Strategy, depth_guide, is_packed

cdef const Machine *machine = this_machine()
cdef const Prices *price = prices()
cdef double VECTOR_BYTES = machine.kernels.vector_bytes


cdef inline double _load_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts,
                                int index) noexcept:
    """The caller's arrays are seldom aligned to a vector."""
    cdef bint is_aligned = is_packed(nest, strategy, index) and counts.partial_share < 1
    cdef double whole = price.aligned_load if is_aligned else price.unaligned_load
    return whole + counts.partial_share * price.partial_load


cdef bint _has_aligned_rows(const Operand *operand, const Strategy *strategy) noexcept:
    cdef int64_t axis
    for axis in values(&operand.order)[:operand.order.ndim]:
        if not has(strategy.lane_set, axis):
            return values(&operand.strides)[axis] % machine.kernels.vector_bytes == 0
    return True


cdef double _scatter_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts,
                            int index) noexcept:
    """What each access to an operand in place loses to its strides."""
    if not counts.blocked or is_packed(nest, strategy, index):
        return 0
    cdef Reach span = reach(&nest.operands[index], strategy.box, inner_axes(strategy, index))
    # Runs that are a multiple of a power of two apart take this much of a cache each.
    cdef double alignment = span.gaps & -span.gaps
    return (
        price.scattered_access * (span.runs > MAX_STREAMS and strategy.lanes != DEPTH_LANES)
        + price.crowded_first_level * (span.runs * min(alignment, PAGE_BYTES) > machine.l1_bytes)
        + price.crowded_second_level * (span.runs * min(alignment, 65536) > 0.75 * machine.l2_bytes)
    )


cdef double _jump_slowing(const Nest *nest, const Strategy *strategy) noexcept:
    """Of a large product's sum, if it reads its rows in place and across their cache lines."""
    cdef int guide = depth_guide(nest, strategy)
    cdef int64_t axis, jump
    if not guide or is_packed(nest, strategy, strategy.row_input):
        return 0
    for axis in values(&nest.operands[guide].order)[:nest.operands[guide].order.ndim]:
        if has(strategy.roles[<int>DEPTH], axis) and strategy.box[axis] > 1:
            jump = llabs(values(&nest.operands[strategy.row_input].strides)[axis])
            return price.jumping_rows * (jump >= CACHE_LINE) + price.far_jumping_rows * (
                jump > 4 * PAGE_BYTES or (jump and jump % (PAGE_BYTES // 2) == 0))
    return 0


cdef bint _has_unbroken_columns(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    """Whether one tile's columns follow each other in memory from step to step of the sum."""
    cdef int index = 3 - strategy.row_input
    cdef bint is_one_strip = counts.lane_bytes <= machine.kernels.strip_bytes
    return is_packed(nest, strategy, index) and (
        is_one_strip or lies_in_strips(nest, strategy, strategy.box, index))


cdef double _tile_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    cdef const Tiles *tiles = &machine.kernels.arithmetic[nest.kind].tiles[<int>strategy.lanes]
    cdef double row_tiles = ceil(counts.entries[<int>ROW] / tiles.height)
    cdef int widest = widest_tile(tiles, counts.entries[<int>ROW])
    cdef double column_tiles = ceil(counts.entries[<int>COLUMN] / widest)
    cdef double height = counts.entries[<int>ROW] / row_tiles
    cdef double width = counts.entries[<int>COLUMN] / column_tiles
    cdef double depth = counts.entries[<int>DEPTH], parts = 1 + is_complex(nest.kind)
    cdef int row_input = strategy.row_input, column_input = 3 - row_input

    cdef double arithmetic = height * width * parts * price.multiply_add * (3 if nest.kind == INT64 else 1)
    cdef double loads = width * _load_cycles(nest, strategy, counts, column_input)
    if strategy.lanes == COLUMN_LANES:
        loads += height * parts * price.splat_load
    else:
        loads += height * _load_cycles(nest, strategy, counts, row_input)
        arithmetic += height * (parts - 1) * price.part_shuffle
    cdef double step = max(arithmetic, loads, price.latency * depth / (depth + 8)) + price.step
    cdef double panel = counts.entries[<int>COLUMN] * depth * VECTOR_BYTES, reread = 0
    if row_tiles > 1 and panel > 0.7 * machine.l1_bytes:
        if counts.blocked and panel > 0.55 * machine.l2_bytes:
            return INFINITY
        reread = width
    if counts.blocked and strategy.lanes != COLUMN_LANES and column_tiles > 1:
        reread += height * (height * depth * VECTOR_BYTES > 0.6 * machine.l1_bytes)
    step = max(step, reread * VECTOR_BYTES * price.second_level_byte)
    if reread and counts.blocked:
        step *= 1 + panel / machine.l2_bytes * (
            price.large_panel + (0 if is_packed(nest, strategy, column_input) else price.unpacked_panel))
    if reread and strategy.lanes == COLUMN_LANES and not _has_unbroken_columns(nest, strategy, counts):
        step *= 1 + price.broken_columns
    if reread:
        step *= 1 + _jump_slowing(nest, strategy)
    step += width * _scatter_cycles(nest, strategy, counts, column_input)
    step += height * _scatter_cycles(nest, strategy, counts, row_input) * (
        price.strided_rows if strategy.lanes == COLUMN_LANES else 1)

    cdef double finish = (parts - 1) * price.complex_join + _scatter_cycles(nest, strategy, counts, 0)
    if strategy.lanes == DEPTH_LANES:
        finish += price.lane_total
    else:
        finish += price.unaligned_store if counts.partial_share else price.aligned_store
        finish += price.partial_store * counts.partial_share
        finish += price.added_store * (1 - 1 / counts.summed_blocks)
        if not is_packed(nest, strategy, 0) and not _has_aligned_rows(&nest.operands[0], strategy):
            finish += price.unaligned_row_store
    cdef double tile = price.tile + width * price.tile_column + height * width * finish + depth * step
    return counts.entries[<int>ITEM] * row_tiles * (height * price.tile_row + column_tiles * tile)


cdef double _loop_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    cdef int index, inputs = nest.operand_count - 1
    cdef double step = inputs * (price.element_load if strategy.lanes == NO_LANES else price.vector_load)
    cdef double item = price.item + inputs * price.item_input, entry_bytes = (inputs + 2) * sizeof(int64_t)
    if is_complex(nest.kind):
        step += (inputs - 1) * price.complex_multiply
    if inputs > MAX_UNROLLED_INPUTS:
        step *= 2
    for index in range(1, nest.operand_count):
        step += _scatter_cycles(nest, strategy, counts, index) * price.loop_scatter
    if strategy.lanes != NO_LANES:
        item += price.item_store if strategy.lanes == ITEM_LANES else price.item_total
        item += price.partial_store * counts.partial_share * (strategy.lanes == ITEM_LANES)
    if is_short_sum(strategy.lanes, inputs, counts.entries[<int>DEPTH]):
        item, step = item * price.short_item, step * price.short_step
    if counts.blocked:
        item += entry_bytes * price.table_byte * counts.entries[<int>ITEM] * entry_bytes / machine.l1_bytes
    return counts.entries[<int>ITEM] * (item + counts.entries[<int>DEPTH] * step)


cdef double kernel_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    """Infinite if the block does not fit the cache."""
    return _tile_cycles(nest, strategy, counts) if strategy.tiled else _loop_cycles(nest, strategy, counts)
