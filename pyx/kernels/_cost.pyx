"""Predict how many cycles a strategy takes: kernels, packing, memory traffic and threads.

The model counts events, and _prices.pyx says what each costs. On the way it settles the choices that follow
from the rest of a strategy: what to prefetch, which input to hold, and how to share the work.
"""

from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._block cimport COLUMN_LANES, DEPTH_LANES, ITEM_LANES, MAX_UNROLLED_INPUTS, NO_LANES, Tiles
from shapetools._feed cimport CACHE_LINE, MAX_FED_OPERANDS
from shapetools._kinds cimport COMPLEX64, FLOAT32, INT64, is_complex, is_inexact, size_of
from shapetools._machine cimport Machine, this_machine
from shapetools._nest cimport MAX_AXES, Nest, Operand, has, only
from shapetools._packing cimport Packing, Reach, describe_packing, reach
from shapetools._prices cimport Prices, prices
from shapetools._small cimport values
from shapetools._strategy cimport (
    CASCADE_RUN, COLUMN, DEPTH, ITEM, MAX_RAGGED_AXES, ROLE_COUNT, ROW, Strategy, depth_guide, has_lanes,
    is_packed, lane_role,
)

cdef const Machine *machine = this_machine()
cdef const Prices *price = prices()
cdef double VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    # Limits on a block's tables, which must leave the L1 cache to the data.
    MAX_TABLE = 1024
    MAX_STARTS = 2048
    MAX_DEPTH = 512
    MAX_SINGLE_DEPTH = 256  # float32 loses a digit over a longer run of additions
    PAGE_BYTES = 4096
    MAX_STREAMS = 16  # that a hardware prefetcher follows
    LONG_DEPTH = 48  # a tile this deep lasts longer than a fetch from memory
    THREAD_CYCLES = 8000  # the least work that is worth a thread


# One block, and how many there are.
cdef struct Counts:
    double entries[ROLE_COUNT]  # of each of its tables
    double lane_bytes
    double partial_share  # of the vectors along the lanes
    double along[MAX_AXES]  # blocks along each axis, a shorter last one as a fraction
    double blocks
    double kept_blocks  # these two in whole blocks
    double summed_blocks
    int ragged_axes


# Cycles, on one thread.
cdef struct Time:
    double work  # including waits for memory
    double memory


cdef double byte_cycles(double footprint) noexcept:
    """The cost of fetching a byte, for a job that cycles through this many."""
    if footprint <= machine.l2_bytes:
        return price.near_byte
    cdef double missed = min(max(log2(2.5 * footprint / machine.l3_bytes) / 2, 0), 1)
    return price.middle_byte + missed * (price.far_byte - price.middle_byte)


cdef void _count(Counts *counts, const Nest *nest, const Strategy *strategy) noexcept:
    cdef const int64_t *extents = values(&nest.extents)
    cdef double vectors = size_of(nest.kind) / VECTOR_BYTES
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


cdef bint _fits_tables(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    cdef bint is_single = (nest.kind == FLOAT32 or nest.kind == COMPLEX64) and strategy.lanes != COLUMN_LANES
    return (
        counts.ragged_axes <= MAX_RAGGED_AXES
        and max(counts.entries[<int>ITEM], counts.entries[<int>ROW], counts.entries[<int>COLUMN]) <= MAX_TABLE
        and counts.entries[<int>DEPTH] <= (MAX_SINGLE_DEPTH if is_single else MAX_DEPTH)
    )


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


cdef uint64_t _inner_axes(const Strategy *strategy, int index) noexcept:
    """The axes that the kernel crosses in an operand before it comes back to the same cache lines."""
    cdef uint64_t axes = strategy.roles[<int>DEPTH]
    if strategy.tiled and (strategy.lanes == ITEM_LANES or (strategy.lanes == DEPTH_LANES and index)):
        axes |= strategy.roles[<int>ROW] | strategy.roles[<int>COLUMN]
    return axes | strategy.lane_set if strategy.lanes == DEPTH_LANES else axes


cdef double _scatter_cycles(const Nest *nest, const Strategy *strategy, int index, bint blocked) noexcept:
    """What each access to an operand in place loses to its strides."""
    if not blocked or is_packed(nest, strategy, index):
        return 0
    cdef Reach span = reach(&nest.operands[index], strategy.box, _inner_axes(strategy, index))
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


cdef double _tile_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts,
                         bint blocked) noexcept:
    cdef const Tiles *tiles = &machine.kernels.arithmetic[nest.kind].tiles[<int>strategy.lanes]
    cdef double row_tiles = ceil(counts.entries[<int>ROW] / tiles.height)
    cdef double column_tiles = ceil(counts.entries[<int>COLUMN] / tiles.width)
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
        if blocked and panel > 0.55 * machine.l2_bytes:
            return INFINITY
        reread = width
    if blocked and strategy.lanes != COLUMN_LANES and height * depth * VECTOR_BYTES > 0.6 * machine.l1_bytes:
        reread += height * (column_tiles > 1)
    step = max(step, reread * VECTOR_BYTES * price.second_level_byte)
    if reread and blocked:
        step *= 1 + panel / machine.l2_bytes * (
            price.large_panel + (0 if is_packed(nest, strategy, column_input) else price.unpacked_panel))
    if reread:
        step *= 1 + _jump_slowing(nest, strategy)
    step += width * _scatter_cycles(nest, strategy, column_input, blocked)
    step += height * _scatter_cycles(nest, strategy, row_input, blocked) * (
        price.strided_rows if strategy.lanes == COLUMN_LANES else 1)

    cdef double finish = (parts - 1) * price.complex_join + _scatter_cycles(nest, strategy, 0, blocked)
    if strategy.lanes == DEPTH_LANES:
        finish += price.lane_total
    else:
        finish += price.unaligned_store if counts.partial_share else price.aligned_store
        finish += price.added_store * (1 - 1 / counts.summed_blocks)
        if not is_packed(nest, strategy, 0) and not _has_aligned_rows(&nest.operands[0], strategy):
            finish += price.unaligned_row_store
    cdef double tile = price.tile + width * price.tile_column + height * width * finish + depth * step
    return counts.entries[<int>ITEM] * row_tiles * (height * price.tile_row + column_tiles * tile)


cdef double _loop_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts,
                         bint blocked) noexcept:
    cdef int index, inputs = nest.operand_count - 1
    cdef double step = inputs * (price.element_load if strategy.lanes == NO_LANES else price.vector_load)
    cdef double item = price.item + inputs * price.item_input
    if is_complex(nest.kind):
        step += (inputs - 1) * price.complex_multiply
    if inputs > MAX_UNROLLED_INPUTS:
        step *= 2
    for index in range(1, nest.operand_count):
        step += _scatter_cycles(nest, strategy, index, blocked) * price.loop_scatter
    if strategy.lanes != NO_LANES:
        item += price.item_store if strategy.lanes == ITEM_LANES else price.item_total
    return counts.entries[<int>ITEM] * (item + counts.entries[<int>DEPTH] * step)


cdef bint _is_scattered(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """Whether the kernel crosses more runs of the operand than the hardware's prefetch follows."""
    if strategy.lanes == DEPTH_LANES or is_packed(nest, strategy, index):
        return False
    return reach(&nest.operands[index], strategy.box, _inner_axes(strategy, index)).runs > MAX_STREAMS


cdef double _unfed_wait(const Nest *nest, const Strategy *strategy, const Counts *counts, int index,
                        bint is_masked, bint is_scattered) noexcept:
    """The share of an operand's memory time that the core waits, with only the hardware's prefetch."""
    if is_packed(nest, strategy, index):
        return price.masked_wait if is_masked else price.packed_wait
    cdef bint takes_rows_together = strategy.tiled or strategy.lanes == DEPTH_LANES
    cdef double wait = price.scattered_wait if is_scattered else price.streamed_wait
    if has_lanes(nest, strategy, index):
        wait += max(price.masked_wait - wait, 0) * counts.partial_share
        if takes_rows_together and 2 * CACHE_LINE <= counts.lane_bytes < PAGE_BYTES:
            wait += price.short_rows_wait if index else price.written_rows_wait
    return wait * (price.looked_ahead_wait if strategy.looks_ahead and index != 3 - strategy.row_input else 1)


cdef double _packing_cycles(const Nest *nest, const Packing *packing, int index, bint blocked) noexcept:
    cdef double size = packing.elements * size_of(nest.kind), cycles = price.packing
    if blocked and (packing.starts > MAX_STARTS or size > 0.75 * machine.l2_bytes):
        return INFINITY
    if nest.operands[index].converts:
        cycles += size / VECTOR_BYTES * price.cast_vector
    if not (packing.is_verbatim and nest.operands[index].converts):
        cycles += packing.cycles
    return cycles + (size * price.spilled_byte if blocked and size > 0.4 * machine.l1_bytes else 0)


cdef Time _visit(const Nest *nest, Strategy *strategy, const Counts *counts, int index, Reach span,
                 double byte_cost, bint is_masked, double fed_wait, bint blocked) noexcept:
    """The time to bring in one block of an operand. Decides whether to feed it."""
    cdef double size = span.runs * (span.run_bytes + 0.75 * CACHE_LINE)
    cdef double memory = (size + span.runs * price.run_bytes) * byte_cost * (1 if index else price.written)
    if byte_cost <= price.near_byte:
        return Time(0, size * byte_cost)
    cdef bint is_scattered = blocked and _is_scattered(nest, strategy, index)
    cdef double unfed = size * _unfed_wait(nest, strategy, counts, index, is_masked, is_scattered)
    unfed = (unfed + span.runs * price.run_wait_bytes) * byte_cost * (1 if index else price.written_wait)
    cdef double fed = price.fed_block + span.runs * price.fed_run + size / CACHE_LINE * price.fed_line
    fed += memory * fed_wait
    if index < MAX_FED_OPERANDS and span.runs <= MAX_STARTS and fed < unfed:
        strategy.fed |= only(index)
        return Time(fed, memory)
    return Time(unfed, memory)


cdef double _fed_wait(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    cdef Reach span
    cdef double size = 0
    cdef double calls = counts.entries[<int>ITEM] * counts.entries[<int>ROW] * counts.entries[<int>COLUMN]
    cdef int index
    for index in range(nest.operand_count):
        span = reach(&nest.operands[index], strategy.box, nest.operands[index].axes)
        size += span.runs * (span.run_bytes + 0.75 * CACHE_LINE) * (1 + is_packed(nest, strategy, index) / 2)
    return (
        price.fed_wait
        + price.overfed_wait * min(2 * size / machine.l2_bytes, 4) ** 2 / 2
        + price.burst_wait * min(size / calls / 4096, 1)
    )


cdef Time _operand_time(const Nest *nest, Strategy *strategy, const Counts *counts, bint blocked,
                        double *joining) noexcept:
    """The time to fetch and pack every block. Decides which input to hold; sets the cost of joining parts."""
    cdef Time total = Time(0, 0), saved = Time(0, 0), first, again
    cdef const Operand *operand
    cdef Packing packing
    cdef Reach span
    cdef double own, repeats, pack, size, byte_cost
    cdef double fed_wait = _fed_wait(nest, strategy, counts) if blocked else price.fed_wait
    cdef int64_t axis
    cdef int index
    cdef bint is_masked
    strategy.held_input = strategy.fed = 0
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        span, own, pack, is_masked = reach(operand, strategy.box, operand.axes), 1, 0, False
        size = span.runs * span.run_bytes
        for axis in values(&operand.order)[:operand.order.ndim]:
            own *= counts.along[axis]
        if is_packed(nest, strategy, index):
            describe_packing(&packing, nest, strategy, strategy.box, index)
            pack, is_masked = _packing_cycles(nest, &packing, index, blocked), packing.is_masked
            if pack == INFINITY:
                return Time(INFINITY, 0)
        first = _visit(nest, strategy, counts, index, span, operand.byte_cycles, is_masked, fed_wait, blocked)
        total.work += own * (first.work + pack)
        total.memory += own * first.memory
        repeats = counts.blocks - own
        if index == 0:
            total.memory += repeats * size * byte_cycles(2 * size) * price.revisit
            if strategy.threads > 1 and span.run_bytes < 2 * CACHE_LINE:
                total.work += own * span.runs * price.shared_line * blocked
            joining[0] = own * (pack + strategy.parts * size * price.joined_byte) if strategy.parts > 1 else 0
        elif repeats > 0.5:
            byte_cost = min(operand.byte_cycles, byte_cycles(2 * own * size))
            again = _visit(nest, strategy, counts, index, span, byte_cost, is_masked, fed_wait, blocked)
            again = Time(repeats * (again.work + pack), repeats * again.memory)
            total = Time(total.work + again.work, total.memory + again.memory)
            if counts.summed_blocks == 1 and size < 0.6 * machine.l2_bytes:
                if again.work + again.memory > saved.work + saved.memory:
                    size = max(0, 1 - (strategy.threads - 1) / repeats)  # each thread packs its own
                    saved, strategy.held_input = Time(again.work * size, again.memory * size), index
    return Time(total.work - saved.work, total.memory - saved.memory)


cdef void _share_work(const Nest *nest, Strategy *strategy, const Counts *counts,
                      double kernel_cycles) noexcept:
    cdef double cycles = kernel_cycles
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
    _count(&counts, nest, strategy)
    if blocked and not _fits_tables(nest, strategy, &counts):
        return INFINITY
    strategy.totals_in_scratch = False
    strategy.looks_ahead = (
        strategy.lanes == COLUMN_LANES and counts.entries[<int>DEPTH] >= LONG_DEPTH
        and counts.entries[<int>ROW] > 24 and counts.entries[<int>COLUMN] >= 8
        and nest.operands[strategy.row_input].byte_cycles > price.near_byte
    )
    cdef double work = counts.blocks * (
        _tile_cycles(nest, strategy, &counts, blocked) if strategy.tiled
        else _loop_cycles(nest, strategy, &counts, blocked)
    ) + price.block * counts.kept_blocks * counts.summed_blocks
    if work == INFINITY:
        return INFINITY
    _share_work(nest, strategy, &counts, work)
    cdef Time operands = _operand_time(nest, strategy, &counts, blocked, &joining)
    work += operands.work
    strategy.cycles = max(work, operands.memory) + price.unhidden * min(work, operands.memory)
    if strategy.threads > 1:
        tasks = counts.kept_blocks * strategy.parts if blocked else 8 * strategy.threads
        rounds = ceil(tasks / strategy.threads)
        if tasks > 1:
            strategy.cycles *= rounds / tasks * price.shared_core * (1 + price.imbalance / rounds)
            strategy.cycles += joining + price.meeting
    return strategy.cycles
