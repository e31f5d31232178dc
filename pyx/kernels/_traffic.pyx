"""The cycles that a strategy spends bringing its operands from memory, and packing them."""

from libc.math cimport INFINITY, log2
from libc.stdint cimport int64_t

from shapetools._block cimport DEPTH_LANES
from shapetools._counts cimport MAX_STREAMS, PAGE_BYTES, Counts, inner_axes
from shapetools._feed cimport CACHE_LINE, MAX_FED_OPERANDS
from shapetools._kinds cimport size_of
from shapetools._machine cimport Machine, this_machine
from shapetools._nest cimport Nest, Operand, only
from shapetools._packing cimport Packing, Reach, describe_packing, reach
from shapetools._prices cimport Prices, prices
from shapetools._small cimport values
from shapetools._strategy cimport COLUMN, ITEM, ROW, Strategy, has_lanes, is_packed

cdef const Machine *machine = this_machine()
cdef const Prices *price = prices()
cdef double VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    MAX_STARTS = 2048  # of runs in a block; a longer table would push the data out of the L1 cache


cdef double byte_cycles(double footprint) noexcept:
    """The cost of fetching a byte, for a job that cycles through this many."""
    if footprint <= machine.l2_bytes:
        return price.near_byte
    cdef double missed = min(max(log2(2.5 * footprint / machine.l3_bytes) / 2, 0), 1)
    return price.middle_byte + missed * (price.far_byte - price.middle_byte)


cdef bint _is_scattered(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """Whether the kernel crosses more runs of the operand than the hardware's prefetch follows."""
    if strategy.lanes == DEPTH_LANES or is_packed(nest, strategy, index):
        return False
    return reach(&nest.operands[index], strategy.box, inner_axes(strategy, index)).runs > MAX_STREAMS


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


cdef double _packing_cycles(const Nest *nest, const Packing *packing, const Counts *counts,
                            int index) noexcept:
    cdef double size = packing.elements * size_of(nest.kind), cycles = price.packing
    if counts.blocked and (packing.starts > MAX_STARTS or size > 0.75 * machine.l2_bytes):
        return INFINITY
    if nest.operands[index].converts:
        cycles += size / VECTOR_BYTES * price.cast_vector
    if not (packing.is_verbatim and nest.operands[index].converts):
        cycles += packing.cycles
    return cycles + (size * price.spilled_byte if counts.blocked and size > 0.4 * machine.l1_bytes else 0)


cdef Time _visit(const Nest *nest, Strategy *strategy, const Counts *counts, int index, Reach span,
                 double byte_cost, bint is_masked, double fed_wait) noexcept:
    """The time to bring in one block of an operand. Decides whether to feed it."""
    cdef double size = span.runs * (span.run_bytes + 0.75 * CACHE_LINE)
    cdef double memory = (size + span.runs * price.run_bytes) * byte_cost * (1 if index else price.written)
    if byte_cost <= price.near_byte:
        return Time(0, size * byte_cost)
    cdef bint is_scattered = counts.blocked and _is_scattered(nest, strategy, index)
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


cdef Time operand_time(const Nest *nest, Strategy *strategy, const Counts *counts, double *joining) noexcept:
    """The time to fetch and pack every block. Decides which input to hold; sets the cost of joining parts."""
    cdef Time total = Time(0, 0), saved = Time(0, 0), first, again
    cdef const Operand *operand
    cdef Packing packing
    cdef Reach span
    cdef double own, repeats, pack, size, byte_cost
    cdef double fed_wait = _fed_wait(nest, strategy, counts) if counts.blocked else price.fed_wait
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
            pack, is_masked = _packing_cycles(nest, &packing, counts, index), packing.is_masked
            if pack == INFINITY:
                return Time(INFINITY, 0)
        first = _visit(nest, strategy, counts, index, span, operand.byte_cycles, is_masked, fed_wait)
        total.work += own * (first.work + pack)
        total.memory += own * first.memory
        repeats = counts.blocks - own
        if index == 0:
            total.memory += repeats * size * byte_cycles(2 * size) * price.revisit
            if strategy.threads > 1 and span.run_bytes < 2 * CACHE_LINE:
                total.work += own * span.runs * price.shared_line * counts.blocked
            joining[0] = own * (pack + strategy.parts * size * price.joined_byte) if strategy.parts > 1 else 0
        elif repeats > 0.5:
            byte_cost = min(operand.byte_cycles, byte_cycles(2 * own * size))
            again = _visit(nest, strategy, counts, index, span, byte_cost, is_masked, fed_wait)
            again = Time(repeats * (again.work + pack), repeats * again.memory)
            total = Time(total.work + again.work, total.memory + again.memory)
            if counts.summed_blocks == 1 and size < 0.6 * machine.l2_bytes:
                if again.work + again.memory > saved.work + saved.memory:
                    size = max(0, 1 - (strategy.threads - 1) / repeats)  # each thread packs its own
                    saved, strategy.held_input = Time(again.work * size, again.memory * size), index
    return Time(total.work - saved.work, total.memory - saved.memory)
