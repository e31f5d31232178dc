"""What the feed prefetches for blocks of one size, and when the kernels pause for it."""

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate
from shapetools._kernels.block cimport GROUP, Block, Table
from shapetools._kernels.feed cimport CACHE_LINE, MAX_FED_OPERANDS, STREAMS, Footprint
from shapetools._contraction.loops cimport Nest, Operand, divide_up, has
from shapetools._contraction.packing cimport Reach, extend_table, reach, start_table
from shapetools._shape.small cimport values


cdef int _group_runs(Arena arena, Footprint *footprint, Table runs, int64_t run_bytes) except -1:
    """Deal the runs out to the feed's streams, in pieces if they are few. The last may be asked for twice."""
    cdef int64_t pieces = STREAMS if runs.count % STREAMS and runs.count < 4 * STREAMS else 1
    cdef int64_t at, piece, groups = divide_up(runs.count * pieces, STREAMS)
    cdef int64_t piece_bytes = divide_up(run_bytes, pieces)
    cdef int64_t *starts = <int64_t *>allocate(arena, groups * STREAMS * sizeof(int64_t))
    for at in range(groups * STREAMS):
        piece = min(at % STREAMS * groups + at // STREAMS, runs.count * pieces - 1)
        starts[at] = runs.entries[piece // pieces] + piece % pieces * piece_bytes
    cdef int64_t periods = groups * divide_up(piece_bytes + CACHE_LINE - 1, 2 * CACHE_LINE)
    footprint[0] = Footprint(starts, starts + groups * STREAMS, piece_bytes, periods)
    return 0


cdef int _build_footprint(Arena arena, Footprint *footprint, const Operand *operand,
                          const int64_t *box) except -1:
    cdef Reach span = reach(operand, box, operand.axes)
    cdef const int64_t *strides = values(&operand.strides)
    cdef Table starts
    cdef int64_t axis
    start_table(arena, &starts, <int64_t>span.runs, 1)
    for axis in values(&operand.order)[:operand.order.ndim]:
        if has(span.between_runs, axis):
            extend_table(&starts, 1, box[axis], &strides[axis])
        else:
            starts.entries[0] += min(strides[axis], 0) * (box[axis] - 1)
    return _group_runs(arena, footprint, starts, <int64_t>span.run_bytes)


cdef void _add_pauses(Block *block, int64_t period) noexcept:
    """Make a kernel pause in a long sum about once in each period of the feed."""
    cdef int64_t work = block.work * (1 if block.row_input else GROUP)
    block.stretch = min(max(period * block.depth // work, 2), block.depth) * block.input_count
    block.terms.pause = min(block.terms.start + block.stretch, block.terms.end)
    block.tails.pause = min(block.tails.start + block.stretch, block.tails.end)


cdef int plan_feed(Arena arena, FeedPlan *plan, Block *passes, int pass_count, const Nest *nest, int fed,
                   const int64_t *box) except -1:
    """`fed` has a bit for each operand to prefetch, and at least one."""
    cdef int64_t periods = 0
    cdef int at
    plan.footprints = <Footprint *>allocate(arena, MAX_FED_OPERANDS * sizeof(Footprint))
    for at in range(MAX_FED_OPERANDS):
        if has(fed, at):
            _build_footprint(arena, &plan.footprints[at], &nest.operands[at], box)
            periods += plan.footprints[at].periods
    plan.work = 0
    for at in range(pass_count):
        plan.work += <int64_t>passes[at].calls * passes[at].work
    for at in range(pass_count):
        _add_pauses(&passes[at], plan.work // periods)
    return 0
