"""Predict how many cycles a strategy takes: arithmetic, packing, memory traffic and threads."""

from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._block cimport (
    COLUMN_LANES, DEPTH_LANES, ITEM_LANES, MAX_UNROLLED_INPUTS, NO_LANES, Tiles,
)
from shapetools._feed cimport CACHE_LINE
from shapetools._kinds cimport FLOAT32, COMPLEX64, INT64, is_complex, is_inexact, size_of
from shapetools._machine cimport Machine, this_machine
from shapetools._nest cimport Nest, Operand, divide_up, has
from shapetools._packing cimport Packing, Reach, describe_packing, reach
from shapetools._small cimport values
from shapetools._strategy cimport (
    CASCADE_RUN, COLUMN, DEPTH, ITEM, MAX_RAGGED_AXES, ROLE_COUNT, ROW, Strategy, has_lanes, is_packed,
    lane_role,
)

cdef const Machine *machine = this_machine()

cdef enum:
    MAX_TABLE = 1024
    MAX_DEPTH = 512
    MAX_SINGLE_DEPTH = 256
    MAX_STARTS = 2048
    THREAD_CYCLES = 10_000

cdef double NEAR = 0.02, MIDDLE = 0.05, FAR = 0.16


cdef struct Counts:
    double entries[ROLE_COUNT]  # of each table of a block
    double lanes  # elements along the lanes
    double blocks  # counting those at the edges as fractions
    double kept_blocks
    double summed_blocks
    int ragged_axes
    double along[62]


cdef double byte_cycles(double footprint) noexcept:
    if footprint <= machine.l2_bytes:
        return NEAR
    return MIDDLE if footprint <= 0.7 * machine.l3_bytes else FAR


cdef void _count(Counts *counts, const Nest *nest, const Strategy *strategy) noexcept:
    cdef const int64_t *extents = values(&nest.extents)
    cdef double share
    cdef int axis, role
    counts.lanes = counts.blocks = counts.kept_blocks = counts.summed_blocks = 1
    counts.ragged_axes = 0
    for role in range(<int>ROLE_COUNT):
        counts.entries[role] = 1
    for axis in range(nest.extents.ndim):
        counts.along[axis] = 1
        if strategy.box[axis] < extents[axis]:
            share = <double>extents[axis] / strategy.box[axis]
            counts.along[axis] = share
            counts.blocks *= share
            counts.ragged_axes += extents[axis] % strategy.box[axis] != 0
            if has(nest.operands[0].axes, axis):
                counts.kept_blocks *= ceil(share)
            else:
                counts.summed_blocks *= ceil(share)
        if has(strategy.lane_set, axis):
            counts.lanes *= strategy.box[axis]
        for role in range(<int>ROLE_COUNT):
            if has(strategy.roles[role], axis):
                counts.entries[role] *= strategy.box[axis]
    if strategy.lanes != NO_LANES:
        counts.entries[<int>lane_role(strategy)] *= ceil(
            counts.lanes * size_of(nest.kind) / machine.kernels.vector_bytes)


cdef double _tile_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts,
                         bint blocked) noexcept:
    cdef const Tiles *tiles = &machine.kernels.arithmetic[nest.kind].tiles[<int>strategy.lanes]
    cdef double row_tiles = ceil(counts.entries[<int>ROW] / tiles.height)
    cdef double column_tiles = ceil(counts.entries[<int>COLUMN] / tiles.width)
    cdef double height = counts.entries[<int>ROW] / row_tiles, width = counts.entries[<int>COLUMN] / column_tiles
    cdef double depth = counts.entries[<int>DEPTH], parts = 1 + is_complex(nest.kind)
    cdef double vector = machine.kernels.vector_bytes
    cdef int columns = 3 - strategy.row_input
    cdef double row_load = parts * 0.5 if strategy.lanes == COLUMN_LANES else (
        0.5 if is_packed(nest, strategy, strategy.row_input) else 0.9)
    cdef double column_load = 0.5 if is_packed(nest, strategy, columns) else 0.9
    cdef double arithmetic = height * width * parts * (1.5 if nest.kind == INT64 else 0.5)
    cdef double step = max(arithmetic, height * row_load + width * column_load, min(4, 1 + depth / 8)) + 0.3
    cdef double finish = (3 if strategy.lanes == DEPTH_LANES else 1.3) + (parts - 1)
    cdef double panel = counts.entries[<int>COLUMN] * depth * vector
    cdef Reach span
    if row_tiles > 1 and panel > 0.6 * machine.l1_bytes:
        if blocked and panel > 0.55 * machine.l2_bytes:
            return INFINITY
        step = max(step, width * vector / 32) * 1.02
        if not is_packed(nest, strategy, columns):
            step *= 1.12
    if column_tiles > 1 and not is_packed(nest, strategy, strategy.row_input):
        span = reach(&nest.operands[strategy.row_input], strategy.box, strategy.roles[<int>DEPTH])
        if span.runs > 32 and span.gap >= 1024:
            step *= 1.3 if span.gap % 1024 == 0 else 1.06
    if blocked and column_tiles > 1 and strategy.lanes != COLUMN_LANES:
        if height * depth * vector > 0.6 * machine.l1_bytes:
            step = max(step, (height + width) * vector / 32)
    return counts.entries[<int>ITEM] * row_tiles * (
        3 + height + column_tiles * (4 + 2 * width + height * width * finish + depth * step))


cdef double _loop_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept:
    cdef int inputs = nest.operand_count - 1
    cdef double step = inputs * (0.55 if strategy.lanes == NO_LANES else 0.9)
    if is_complex(nest.kind):
        step += 1.3 * (inputs - 1)
    if inputs > MAX_UNROLLED_INPUTS:
        step *= 2
    cdef double finish = 1 + 0.5 * inputs + (2.5 if strategy.lanes == DEPTH_LANES else 0.5)
    return counts.entries[<int>ITEM] * (finish + counts.entries[<int>DEPTH] * step)


cdef double _fetch_bytes(const Nest *nest, const Strategy *strategy, int index, bint blocked) noexcept:
    """The cost of touching an operand's block, in bytes read in sequence."""
    cdef const Operand *operand = &nest.operands[index]
    cdef Reach span = reach(operand, strategy.box, operand.axes), pass_
    cdef double total = span.runs * span.run_bytes, run = span.run_bytes
    if operand.any_layout or operand.byte_cycles <= NEAR:
        return total + span.runs * 48
    if blocked and index and not is_packed(nest, strategy, index):
        pass_ = reach(operand, strategy.box, strategy.roles[<int>DEPTH] | strategy.lane_set)
        if pass_.runs > 16 and strategy.lanes != DEPTH_LANES:
            run = min(run, 256 if has_lanes(nest, strategy, index) else max(pass_.run_bytes, CACHE_LINE))
    return total + span.runs * 48 + total / run * 256


cdef void _share_work(const Nest *nest, Strategy *strategy, const Counts *counts, double cycles) noexcept:
    strategy.threads = <int>max(1, min(nest.threads, cycles / THREAD_CYCLES))
    strategy.parts = 1
    if counts.kept_blocks < 4 * strategy.threads and <int>counts.kept_blocks % strategy.threads:
        strategy.parts = <int>min(counts.summed_blocks, strategy.threads)
    strategy.totals_in_scratch = strategy.parts > 1 or (
        is_inexact(nest.kind) and counts.summed_blocks > CASCADE_RUN)


cdef double predict(const Nest *nest, Strategy *strategy, bint blocked) noexcept:
    cdef Counts counts
    cdef Packing packing
    cdef const Operand *operand
    cdef int index, axis
    cdef double own, first, again, pack, saving, best_saving = 0, saved_memory = 0, saved_packing = 0
    cdef double memory = 0, packing_cycles = 0, scratch = 0, fetch, visits, size, combine = 0
    _count(&counts, nest, strategy)
    cdef bint single = nest.kind == FLOAT32 or nest.kind == COMPLEX64
    if blocked and (
        counts.ragged_axes > MAX_RAGGED_AXES
        or max(counts.entries[<int>ITEM], counts.entries[<int>ROW], counts.entries[<int>COLUMN]) > MAX_TABLE
        or counts.entries[<int>DEPTH] > (MAX_SINGLE_DEPTH if single and strategy.lanes != COLUMN_LANES else MAX_DEPTH)
    ):
        strategy.cycles = INFINITY
        return INFINITY
    cdef double kernel = (
        _tile_cycles(nest, strategy, &counts, blocked) if strategy.tiled else _loop_cycles(nest, strategy, &counts))
    kernel = kernel * counts.blocks + 60 * counts.kept_blocks * counts.summed_blocks
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        size = size_of(operand.kind)
        for axis in values(&operand.order)[:operand.order.ndim]:
            size *= values(&nest.extents)[axis]
        memory += size * operand.byte_cycles
    _share_work(nest, strategy, &counts, max(kernel, memory))
    memory = 0
    strategy.held_input = 0
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        own = 1
        for axis in values(&operand.order)[:operand.order.ndim]:
            own *= counts.along[axis]
        fetch = _fetch_bytes(nest, strategy, index, blocked)
        pack = 0
        if is_packed(nest, strategy, index):
            describe_packing(&packing, nest, strategy, strategy.box, index)
            pack = 25 + (0 if packing.is_verbatim and operand.converts else packing.cycles)
            if operand.converts:
                pack += packing.elements * size_of(nest.kind) * 1.5 / machine.kernels.vector_bytes
            size = packing.elements * size_of(nest.kind)
            scratch += size
            if blocked and size > 0.5 * machine.l1_bytes:
                pack += size * NEAR
            if blocked and packing.starts > MAX_STARTS:
                pack = INFINITY
        visits = own if index == 0 else counts.blocks
        again = min(operand.byte_cycles, byte_cycles(2 * own * fetch))
        memory += fetch * (own * operand.byte_cycles + (visits - own) * again) * (1.5 if index == 0 else 1)
        packing_cycles += pack * visits
        if index == 0:
            memory += fetch * (counts.blocks - own) * byte_cycles(2 * fetch)
            if strategy.parts > 1:
                combine = own * (pack + strategy.parts * size * MIDDLE)
        elif counts.summed_blocks == 1 and fetch < 0.6 * machine.l2_bytes:
            visits -= min(visits, own + strategy.threads - 1)
            saving = visits * (pack + fetch * again)
            if saving > best_saving:
                best_saving, strategy.held_input = saving, index
                saved_memory, saved_packing = visits * fetch * again, visits * pack
    if blocked and (scratch > 1.5 * machine.l2_bytes or packing_cycles == INFINITY or kernel == INFINITY):
        strategy.cycles = INFINITY
        return INFINITY
    memory -= saved_memory
    packing_cycles -= saved_packing
    cdef double busy = kernel + packing_cycles
    cdef double cycles = max(busy, memory) + 0.5 * min(busy, memory)
    cdef double tasks = counts.kept_blocks * strategy.parts, rounds
    if not blocked:
        cycles /= strategy.threads
    elif strategy.threads > 1:
        rounds = ceil(tasks / strategy.threads)
        cycles = cycles * min(1, rounds / tasks * (1 + 0.1 / rounds)) + combine + 2000
    strategy.cycles = cycles
    return cycles
