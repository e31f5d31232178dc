# One way to run a nest: which kernel, what goes along its lanes, what is packed, and the size of a block.

from libc.stdint cimport int64_t, uint64_t

from shapetools._kernels.block cimport COLUMN_LANES, DEPTH_LANES, ITEM_LANES, MAX_TILE_HEIGHT, Lanes
from shapetools._contraction.loops cimport MAX_AXES, Nest, has
from shapetools._shape.small cimport values


cdef enum:
    MAX_LANE_AXES = 6
    MAX_RAGGED_AXES = 3  # each doubles the number of block shapes
    # No more than this many block sums are added one after another: rounding error grows with the run.
    CASCADE_RUN = 64


# What an axis is to the kernel. Each role has its table in a `Block`.
cdef enum Role:
    ITEM
    ROW
    COLUMN
    DEPTH
    ROLE_COUNT


cdef struct Strategy:
    bint tiled  # the tile kernel, or the loop kernel
    Lanes lanes
    int row_input
    uint64_t roles[ROLE_COUNT]  # the axes in each, those of the lanes apart
    uint64_t lane_set
    int lane_axis_count
    int lane_axes[MAX_LANE_AXES]  # innermost first; a block holds all but the last of them whole
    uint64_t packed  # the operands that are packed although they need no conversion
    uint64_t fed  # the operands whose next block is prefetched
    bint looks_ahead  # within a block, for one too large to feed
    int64_t box[MAX_AXES]  # the extents of a block
    # Set by `predict`:
    bint spreads  # the rows or items that the kernel takes together lie far apart in the block
    int held_input  # the one whose block stays put while the innermost loops run; 0 for none
    int threads
    int parts  # into which the sum is split between threads
    bint totals_in_scratch  # the sum is split or cascaded, so the output is packed
    double cycles


cdef inline bint is_packed(const Nest *nest, const Strategy *strategy, int operand) noexcept nogil:
    if nest.operands[operand].converts or (operand == 0 and strategy.totals_in_scratch):
        return True
    return operand < 64 and has(strategy.packed, operand)


cdef inline bint has_lanes(const Nest *nest, const Strategy *strategy, int operand) noexcept nogil:
    """Whether the kernel reads or writes the operand by vectors."""
    if strategy.lanes == DEPTH_LANES:
        return operand != 0
    return nest.operands[operand].axes & strategy.lane_set != 0 or (
        strategy.lanes == COLUMN_LANES and operand != strategy.row_input
    )


cdef inline Role lane_role(const Strategy *strategy) noexcept nogil:
    if strategy.lanes == COLUMN_LANES:
        return COLUMN
    return ITEM if strategy.lanes == ITEM_LANES else DEPTH


cdef inline int depth_guide(const Nest *nest, const Strategy *strategy) noexcept nogil:
    """For a product whose columns are read by many tiles of rows, the input whose order the sum follows.

    Both inputs then come from the L2 cache, which keeps up only if the steps of the sum are short and even.
    So one that is read in place sets the order, and the packed ones take it. For other nests, 0.
    """
    cdef int64_t rows = 1
    cdef int axis, column_input = 3 - strategy.row_input
    if strategy.lanes != COLUMN_LANES:
        return 0
    for axis in range(nest.extents.ndim):
        rows *= values(&nest.extents)[axis] if has(strategy.roles[<int>ROW], axis) else 1
    if rows <= 2 * MAX_TILE_HEIGHT:
        return 0
    if is_packed(nest, strategy, column_input) and not is_packed(nest, strategy, strategy.row_input):
        return strategy.row_input
    return column_input
