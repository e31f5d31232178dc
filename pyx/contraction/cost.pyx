"""Predict how many cycles a strategy takes: kernels, packing, memory traffic and threads.

The model counts events, and _prices.pyx says what each costs. On the way it settles the choices that follow
from the rest of a strategy: what to prefetch, which input to hold, and how to share the work.
"""

from libc.math cimport INFINITY, ceil, floor
from libc.stdint cimport int64_t

from shapetools._kernels.block cimport COLUMN_LANES, DEPTH_LANES, NO_LANES
from shapetools._contraction.counts cimport Counts
from shapetools._contraction.kernel_cost cimport kernel_cycles
from shapetools._kernels.elements cimport COMPLEX64, FLOAT32, is_inexact, size_of
from shapetools._kernels.machine cimport this_machine
from shapetools._contraction.loops cimport Nest, has
from shapetools._contraction.prices cimport Prices, prices
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport (
    CASCADE_RUN, COLUMN, DEPTH, ITEM, MAX_RAGGED_AXES, ROLE_COUNT, ROW, Strategy, lane_role,
)
from shapetools._contraction.traffic cimport Time, operand_time

cdef const Prices *price = prices()
cdef double VECTOR_BYTES = this_machine().kernels.vector_bytes

cdef enum:
    # Limits on a block's tables, which must leave the L1 cache to the data.
    MAX_TABLE = 1024
    MAX_DEPTH = 512
    MAX_DOT_DEPTH = 2048  # more for dot products, which stream whole rows 10% faster than halves on Zen 3
    MAX_SINGLE_DEPTH = 256  # float32 loses a digit over a longer run of additions
    LONGEST_BLOCK = 100_000_000  # in cycles: Ctrl-C is heard between blocks
    THREAD_CYCLES = 8000  # the least work that is worth a thread


cdef void _count(Counts *counts, const Nest *nest, const Strategy *strategy) noexcept:
    cdef const int64_t *extents = values(&nest.extents)
    cdef double along, vectors = size_of(nest.kind) / VECTOR_BYTES
    cdef int axis, role
    counts.blocks = counts.kept_blocks = counts.summed_blocks = 1
    counts.ragged_axes, counts.partial_share = 0, 0
    for role in range(<int>ROLE_COUNT):
        counts.entries[role] = 1
    for axis in range(nest.extents.ndim):
        counts.along[axis] = 1
        if strategy.box[axis] < extents[axis]:
            counts.along[axis] = <double>extents[axis] / strategy.box[axis]
            counts.blocks *= counts.along[axis]
            counts.ragged_axes += extents[axis] % strategy.box[axis] != 0
            if has(nest.operands[0].axes, axis):
                counts.kept_blocks *= ceil(counts.along[axis])
            else:
                counts.summed_blocks *= ceil(counts.along[axis])
        if has(strategy.lane_set, axis):
            vectors *= strategy.box[axis]
        for role in range(<int>ROLE_COUNT):
            if has(strategy.roles[role], axis):
                counts.entries[role] *= strategy.box[axis]
    counts.lane_bytes = vectors * VECTOR_BYTES
    if strategy.lanes != NO_LANES:
        counts.entries[<int>lane_role(strategy)] *= ceil(vectors)
        counts.partial_share = (ceil(vectors) != vectors) / ceil(vectors)
    if strategy.lane_axis_count:
        # A shorter last block along the lanes still works on whole vectors.
        along = counts.along[strategy.lane_axes[strategy.lane_axis_count - 1]]
        counts.blocks *= (floor(along) + ceil((along - floor(along)) * vectors) / ceil(vectors)) / along


cdef int _longest_sum(const Nest *nest, const Strategy *strategy) noexcept:
    if nest.kind == FLOAT32 or nest.kind == COMPLEX64:
        return MAX_DEPTH if strategy.lanes == COLUMN_LANES else MAX_SINGLE_DEPTH
    if not strategy.lane_set or (strategy.lanes == DEPTH_LANES and not strategy.tiled):
        return MAX_DOT_DEPTH
    return MAX_DEPTH


cdef bint _fits_tables(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    return (
        counts.ragged_axes <= MAX_RAGGED_AXES
        and max(counts.entries[<int>ITEM], counts.entries[<int>ROW], counts.entries[<int>COLUMN]) <= MAX_TABLE
        and counts.entries[<int>DEPTH] <= _longest_sum(nest, strategy)
    )


cdef bint _should_look_ahead(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    """It pays where a tile outlasts a fetch from memory, and several tiles share each fetch of rows."""
    return (
        price.looked_ahead_wait < 1
        and strategy.lanes == COLUMN_LANES
        and counts.entries[<int>DEPTH] >= 48
        and counts.entries[<int>ROW] > 24
        and counts.entries[<int>COLUMN] >= 8
        and nest.operands[strategy.row_input].byte_cycles > price.near_byte
    )


cdef void _share_work(const Nest *nest, Strategy *strategy, const Counts *counts, double cycles) noexcept:
    """`cycles` are the kernels' alone."""
    cdef int index
    for index in range(nest.operand_count):
        cycles += nest.operands[index].size * nest.operands[index].byte_cycles
    strategy.threads = <int>max(1, min(nest.threads, cycles / THREAD_CYCLES))
    strategy.parts = 1
    if counts.kept_blocks < 4 * strategy.threads and <int>counts.kept_blocks % strategy.threads:
        strategy.parts = <int>min(counts.summed_blocks, strategy.threads)
    strategy.totals_in_scratch = strategy.parts > 1 or (
        is_inexact(nest.kind) and counts.summed_blocks > CASCADE_RUN
    )


cdef double predict(const Nest *nest, Strategy *strategy, bint blocked) noexcept:
    """Infinite for a block that breaks a limit. Unless `blocked`, assume that a good block will be found."""
    cdef Counts counts
    cdef double joining = 0, tasks, rounds
    strategy.cycles = INFINITY
    counts.blocked = blocked
    _count(&counts, nest, strategy)
    if blocked and not _fits_tables(nest, strategy, &counts):
        return INFINITY
    strategy.totals_in_scratch = False
    strategy.looks_ahead = _should_look_ahead(nest, strategy, &counts)
    cdef double work = kernel_cycles(nest, strategy, &counts)
    if blocked and work > LONGEST_BLOCK:
        return INFINITY
    work = work * counts.blocks + price.block * counts.kept_blocks * counts.summed_blocks
    _share_work(nest, strategy, &counts, work)
    cdef Time operands = operand_time(nest, strategy, &counts, &joining)
    work += operands.work
    strategy.cycles = max(work, operands.memory) + price.unhidden * min(work, operands.memory)
    if strategy.threads > 1:
        tasks = counts.kept_blocks * strategy.parts if blocked else 8 * strategy.threads
        rounds = ceil(tasks / strategy.threads)
        if tasks > 1:
            strategy.cycles *= rounds / tasks * (1 + price.imbalance / rounds)
            strategy.cycles += joining + price.meeting
    return strategy.cycles
