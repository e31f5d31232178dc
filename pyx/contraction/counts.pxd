# What the parts of the cost model know about a strategy's blocks.

from libc.stdint cimport uint64_t

from shapetools._kernels.block cimport DEPTH_LANES, ITEM_LANES
from shapetools._contraction.loops cimport MAX_AXES
from shapetools._contraction.strategy cimport COLUMN, DEPTH, ROLE_COUNT, ROW, Strategy


cdef enum:
    PAGE_BYTES = 4096
    MAX_STREAMS = 16  # that a hardware prefetcher follows


# One block, and how many there are.
cdef struct Counts:
    bint blocked  # if not, the whole nest stands for a good block that is yet to be found
    double entries[ROLE_COUNT]  # of each of its tables
    double lane_bytes
    double partial_share  # of the vectors along the lanes
    double along[MAX_AXES]  # blocks along each axis, a shorter last one as a fraction
    double blocks
    double kept_blocks  # these two in whole blocks
    double summed_blocks
    int ragged_axes


cdef inline uint64_t inner_axes(const Strategy *strategy, int index) noexcept:
    """The axes that the kernel crosses in an operand before it comes back to the same cache lines."""
    cdef uint64_t axes = strategy.roles[<int>DEPTH]
    if strategy.tiled and (strategy.lanes == ITEM_LANES or (strategy.lanes == DEPTH_LANES and index)):
        axes |= strategy.roles[<int>ROW] | strategy.roles[<int>COLUMN]
    return axes | strategy.lane_set if strategy.lanes == DEPTH_LANES else axes
