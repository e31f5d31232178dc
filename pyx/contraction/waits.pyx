"""How well prefetch hides the time that memory takes, given the order in which a kernel reads it."""

from libc.math cimport log2, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._kernels.block cimport COLUMN_LANES, DEPTH_LANES, GROUP, MAX_TILE_HEIGHT
from shapetools._contraction.counts cimport MAX_STREAMS, PAGE_BYTES, Counts, inner_axes
from shapetools._kernels.feed cimport CACHE_LINE, STREAMS
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._contraction.loops cimport Nest, Operand, has
from shapetools._contraction.packing cimport Reach, reach
from shapetools._contraction.prices cimport Prices, prices
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport DEPTH, ITEM, ROW, Strategy, has_lanes, is_packed

cdef const Machine *machine = this_machine()
cdef const Prices *price = prices()


cdef inline bint _takes_rows_together(const Strategy *strategy) noexcept:
    return strategy.tiled or strategy.lanes == DEPTH_LANES


cdef inline int _row_role(const Strategy *strategy) noexcept:
    """A tile's rows, or the items that the loop kernel takes in a group."""
    return ROW if strategy.tiled else ITEM


cdef inline double _row_groups(const Strategy *strategy, const Counts *counts) noexcept:
    cdef double rows = counts.entries[_row_role(strategy)]
    return rows / (MAX_TILE_HEIGHT if strategy.lanes == COLUMN_LANES else GROUP)


cdef int64_t _row_step(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """The bytes between neighbouring rows; 0 for an operand that they share or that is packed."""
    cdef const Operand *operand = &nest.operands[index]
    cdef int64_t axis
    if _takes_rows_together(strategy) and not is_packed(nest, strategy, index):
        for axis in values(&operand.order)[:operand.order.ndim]:
            if has(strategy.roles[_row_role(strategy)], axis) and strategy.box[axis] > 1:
                return llabs(values(&operand.strides)[axis])
    return 0


cdef inline bint _is_short_row(double size) noexcept:
    return 2 * CACHE_LINE <= size < PAGE_BYTES


cdef inline double _summed_run(const Nest *nest, const Strategy *strategy, const int64_t *box,
                               int index) noexcept:
    """The bytes that one sum reads of an input without a jump."""
    cdef uint64_t axes = strategy.roles[<int>DEPTH]
    axes |= strategy.lane_set if strategy.lanes == DEPTH_LANES else 0
    return reach(&nest.operands[index], box, axes).run_bytes


cdef inline bint _has_whole_rows(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """Whether each of a block's dot products starts where the one before ends."""
    cdef int64_t step = _row_step(nest, strategy, index)
    if not step or (strategy.lanes != DEPTH_LANES and strategy.lane_set):
        return False
    return step <= _summed_run(nest, strategy, strategy.box, index) + CACHE_LINE


cdef bint should_spread(const Nest *nest, const Strategy *strategy) noexcept:
    """The hardware follows one stream per page, and is slow to start each.

    On Zen 3, taking neighbouring rows together halves its rate if they are short, and costs 10% at 24 KB.
    """
    cdef int64_t step
    cdef int index
    for index in range(nest.operand_count):
        if nest.operands[index].byte_cycles > price.near_byte:
            step = _row_step(nest, strategy, index)
            if _is_short_row(step) or (step >= PAGE_BYTES and _has_whole_rows(nest, strategy, index)):
                # Rows that share their cache lines stay together.
                return not (strategy.tiled and 0 < _row_step(nest, strategy, strategy.row_input) < CACHE_LINE)
    return False


cdef inline double _start_share(double stream_bytes) noexcept:
    """On Zen 3, the time lost in starting a stream grows about as the root of its length."""
    return sqrt(PAGE_BYTES / max(stream_bytes, PAGE_BYTES / 4))


cdef double _long_row_wait(const Nest *nest, const Strategy *strategy, const Counts *counts,
                           int index) noexcept:
    """For starting the streams of an input whose sums run along rows of a page or more."""
    if strategy.lanes == COLUMN_LANES and strategy.lane_set:
        return 0
    cdef double stream = _summed_run(nest, strategy, values(&nest.extents), index)
    if stream < PAGE_BYTES:
        return 0
    cdef double groups = _row_groups(strategy, counts)
    if groups > 1:  # or else the next block goes on along the same rows
        stream = _summed_run(nest, strategy, strategy.box, index)
        stream *= groups if strategy.spreads and _has_whole_rows(nest, strategy, index) else 1
    return price.start_wait * _start_share(stream)


cdef double _short_row_share(const Nest *nest, const Strategy *strategy, const Counts *counts,
                             int index) noexcept:
    """Of an operand's rows, those on one page with others that the kernel takes at the same time."""
    cdef double step = _row_step(nest, strategy, index)
    if not _is_short_row(step):
        return (
            _takes_rows_together(strategy)
            and has_lanes(nest, strategy, index)
            and _is_short_row(counts.lane_bytes)
        )
    if strategy.spreads:
        step *= _row_groups(strategy, counts)
    return min(1, PAGE_BYTES / step)


cdef double _crossing_wait(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """The hardware follows only so many runs, and loses its way between runs on one page."""
    cdef Reach span = reach(&nest.operands[index], strategy.box, inner_axes(strategy, index))
    if span.runs == 1:
        return price.streamed_wait
    cdef bint is_scattered = span.runs > MAX_STREAMS and strategy.lanes != DEPTH_LANES
    return (
        (price.scattered_wait if is_scattered else price.streamed_wait)
        + price.stream_wait * log2(span.runs)
        + price.shared_page_wait * (span.least_gap < PAGE_BYTES)
    )


cdef double unfed_wait(const Nest *nest, const Strategy *strategy, const Counts *counts, int index,
                       bint is_masked) noexcept:
    """The share of an operand's memory time that the core waits, with only the hardware's prefetch."""
    if is_packed(nest, strategy, index):
        return price.masked_wait if is_masked else price.packed_wait
    cdef double wait = _crossing_wait(nest, strategy, index) if counts.blocked else price.streamed_wait
    cdef double rows_wait = price.short_rows_wait if index else price.written_rows_wait
    if has_lanes(nest, strategy, index):
        wait += max(price.masked_wait - wait, 0) * counts.partial_share
    if counts.blocked and index:
        wait += _long_row_wait(nest, strategy, counts, index)
    wait += rows_wait * _short_row_share(nest, strategy, counts, index)
    return wait * (price.looked_ahead_wait if strategy.looks_ahead and index != 3 - strategy.row_input else 1)


cdef double _far_streams(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """The runs on separate pages that the kernel reads side by side in an input."""
    cdef uint64_t axes = strategy.roles[<int>DEPTH] | strategy.lane_set
    if not index or is_packed(nest, strategy, index):
        return 0
    cdef Reach span = reach(&nest.operands[index], strategy.box, axes)
    if span.least_gap < PAGE_BYTES or (strategy.lanes == DEPTH_LANES and span.run_bytes >= PAGE_BYTES):
        return 0
    return span.runs * (GROUP if strategy.spreads and _row_step(nest, strategy, index) else 1)


cdef double lost_stream_cycles(const Nest *nest, const Strategy *strategy, int index) noexcept:
    """Per byte of an input, once the inputs together have more streams than the hardware keeps up with."""
    cdef double streams = 0
    cdef int other
    if not _far_streams(nest, strategy, index):
        return 0
    for other in range(nest.operand_count):
        streams += _far_streams(nest, strategy, other)
    return price.lost_stream_byte * min(max(streams / price.full_rate_streams - 1, 0), 1)


cdef double fed_wait(const Nest *nest, const Strategy *strategy) noexcept:
    """The share of its memory time that the core still waits for any operand that is fed."""
    cdef Reach span
    cdef double size = 0
    cdef int index
    for index in range(nest.operand_count):
        span = reach(&nest.operands[index], strategy.box, nest.operands[index].axes)
        size += span.runs * (span.run_bytes + 0.75 * CACHE_LINE) * (1 + is_packed(nest, strategy, index) / 2)
    return price.fed_wait + price.overfed_wait * min(2 * size / machine.l2_bytes, 4) ** 2 / 2


cdef double short_feed_wait(Reach span) noexcept:
    """And on top of that, for starting the feed's streams through one operand."""
    return price.fed_start_wait * _start_share(span.run_bytes * min(span.runs / STREAMS, 1))
