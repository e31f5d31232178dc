"""The cycles that a strategy spends bringing its operands from memory, and packing them."""

from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._contraction.counts cimport Counts
from shapetools._kernels.feed cimport CACHE_LINE, MAX_FED_OPERANDS
from shapetools._kernels.elements cimport size_of
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._contraction.loops cimport Nest, Operand, innermost_axis, only
from shapetools._contraction.packing cimport Packing, Reach, describe_packing, reach
from shapetools._contraction.prices cimport Prices, prices
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport Strategy, is_packed
from shapetools._contraction.waits cimport (
    fed_wait, lost_stream_cycles, short_feed_wait, should_spread, unfed_wait,
)

cdef const Machine *machine = this_machine()
cdef const Prices *price = prices()
cdef double VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    MAX_STARTS = 2048  # of runs in a block; a longer table would push the data out of the L1 cache


cdef double byte_cycles(double footprint) noexcept nogil:
    """The cost of fetching a byte, for a job that cycles through this many."""
    if footprint <= machine.l2_bytes:
        return price.near_byte
    cdef double doublings = log2(footprint / (price.third_level_share * machine.l3_bytes))
    cdef double missed = min(max(doublings / price.third_level_doublings, 0), 1)
    return price.middle_byte + missed * (price.far_byte - price.middle_byte)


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
                 double byte_cost, bint is_masked, double wait_if_fed) noexcept:
    """The time to bring in one block of an operand. Decides whether to feed it."""
    cdef double size = span.runs * (span.run_bytes + 0.75 * CACHE_LINE)
    cdef double memory = (size + span.runs * price.run_bytes) * byte_cost * (1 if index else price.written)
    if byte_cost <= price.near_byte:
        return Time(0, size * byte_cost)
    cdef double unfed = size * unfed_wait(nest, strategy, counts, index, is_masked)
    unfed = (unfed + span.runs * price.run_wait_bytes) * byte_cost * (1 if index else price.written_wait)
    if counts.blocked:
        unfed += size * lost_stream_cycles(nest, strategy, index)
    cdef double fed = price.fed_block + span.runs * price.fed_run + size / CACHE_LINE * price.fed_line
    fed += memory * (wait_if_fed + short_feed_wait(span))
    if index < MAX_FED_OPERANDS and span.runs <= MAX_STARTS and fed < unfed:
        strategy.fed |= only(index)
        return Time(fed, memory)
    return Time(unfed, memory)


cdef double _border_cycles(const Nest *nest, const Strategy *strategy, int held_input) noexcept:
    """Threads share out the outermost loop. The shorter its stride in the output, the more they meet."""
    cdef const Operand *output = nest.operands
    cdef uint64_t split = 0
    cdef int64_t axis
    if strategy.threads == 1 or strategy.parts > 1:
        return 0
    for axis in values(&output.order)[:output.order.ndim]:
        split |= only(axis) if strategy.box[axis] < values(&nest.extents)[axis] else 0
    if not split:
        return 0
    split = split & nest.operands[held_input].axes or split
    while split:
        axis = innermost_axis(nest, split)
        split ^= only(axis)
    cdef double share = llabs(values(&output.strides)[axis]) * values(&nest.extents)[axis] / strategy.threads
    return output.size / max(share, CACHE_LINE) * price.border


cdef Time operand_time(const Nest *nest, Strategy *strategy, const Counts *counts, double *joining) noexcept:
    """The time to fetch and pack every block. Decides which input to hold; sets the cost of joining parts."""
    cdef Time total = Time(0, 0), saved = Time(0, 0), first, again
    cdef const Operand *operand
    cdef Packing packing
    cdef Reach span
    cdef double own, own_whole, repeats, pack, size, byte_cost
    cdef double wait_if_fed = fed_wait(nest, strategy) if counts.blocked else price.fed_wait
    cdef int64_t axis
    cdef int index
    cdef bint is_masked
    strategy.held_input = strategy.fed = 0
    strategy.spreads = should_spread(nest, strategy)
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        span, own, pack, is_masked = reach(operand, strategy.box, operand.axes), 1, 0, False
        size, own_whole = span.runs * span.run_bytes, 1
        for axis in values(&operand.order)[:operand.order.ndim]:
            own *= counts.along[axis]
            own_whole *= ceil(counts.along[axis])
        if is_packed(nest, strategy, index):
            describe_packing(&packing, nest, strategy, strategy.box, index)
            pack, is_masked = _packing_cycles(nest, &packing, counts, index), packing.is_masked
            if pack == INFINITY:
                return Time(INFINITY, 0)
        first = _visit(nest, strategy, counts, index, span, operand.byte_cycles, is_masked, wait_if_fed)
        total.work += own * (first.work + pack)
        total.memory += own * first.memory
        repeats = own * (counts.kept_blocks * counts.summed_blocks / own_whole - 1)
        if index == 0:
            total.memory += repeats * size * byte_cycles(2 * size) * price.revisit
            if strategy.threads > 1 and span.run_bytes < 2 * CACHE_LINE:
                total.work += own * span.runs * price.shared_line * counts.blocked
            joining[0] = own * (pack + strategy.parts * size * price.joined_byte) if strategy.parts > 1 else 0
        elif repeats > 0.5:
            byte_cost = min(operand.byte_cycles, byte_cycles(2 * own * size))
            again = _visit(nest, strategy, counts, index, span, byte_cost, is_masked, wait_if_fed)
            again = Time(repeats * (again.work + pack), repeats * again.memory)
            total = Time(total.work + again.work, total.memory + again.memory)
            if counts.summed_blocks == 1 and size < 0.6 * machine.l2_bytes:
                if again.work + again.memory > saved.work + saved.memory:
                    size = max(0, 1 - (strategy.threads - 1) / repeats)  # each thread packs its own
                    saved, strategy.held_input = Time(again.work * size, again.memory * size), index
    cdef double borders = _border_cycles(nest, strategy, 0)
    if strategy.held_input:
        saved.work -= _border_cycles(nest, strategy, strategy.held_input) - borders
        if saved.work + saved.memory < 0:
            saved, strategy.held_input = Time(0, 0), 0
    return Time(total.work + borders - saved.work, total.memory - saved.memory)
