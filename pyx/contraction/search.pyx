"""Find the strategy that the cost model likes best.

Candidates are first ranked as if the whole nest were one block. The best few then grow a block from one
vector, doubling whichever axis gains most. The search stops when it has taken about as long as a run.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from shapetools._kernels.block cimport COLUMN_LANES, DEPTH_LANES, ITEM_LANES, NO_LANES, Lanes, Tiles
from shapetools._contraction.cost cimport predict
from shapetools._kernels.elements cimport size_of
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._contraction.loops cimport MAX_AXES, Nest, Operand, divide_up, has, only, round_up
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport COLUMN, DEPTH, ITEM, MAX_LANE_AXES, ROW, Strategy, has_lanes

cdef const Machine *machine = this_machine()

cdef enum:
    SHORTLIST = 24
    # Below this, one element at a time finishes before a better way could be found.
    TRIVIAL_ITERATIONS = 200
    MAX_VECTOR_INPUTS = 8
    WORTH_PACKING = 16  # uses of each element
    BLOCKING_CYCLES = 60_000  # what it takes to grow one candidate's block
    SMALL_CYCLES = 12_000  # a nest this short is run as one block if it can be

cdef int forced_rank = -1


cdef struct Shortlist:
    int capacity
    int count
    Strategy *entries
    int order[SHORTLIST]  # best first


cdef void _shortlist(Shortlist *shortlist, const Nest *nest, Strategy *strategy) noexcept:
    cdef int slot, place = shortlist.count
    cdef double cycles = predict(nest, strategy, False)
    if place < shortlist.capacity:
        slot = place
        shortlist.count += 1
    else:
        place -= 1
        slot = shortlist.order[place]
        if cycles >= shortlist.entries[slot].cycles:
            return
    shortlist.entries[slot] = strategy[0]
    while place and cycles < shortlist.entries[shortlist.order[place - 1]].cycles:
        shortlist.order[place] = shortlist.order[place - 1]
        place -= 1
    shortlist.order[place] = slot


cdef void _begin(Strategy *strategy, const Nest *nest, Lanes lanes, int row_input) noexcept:
    """A strategy with no lane axes yet and one block. A `row_input` of 0 means the loop kernel."""
    cdef uint64_t kept = nest.operands[0].axes, rows = 0, columns = 0
    if row_input:
        columns = kept & ~nest.operands[row_input].axes
        rows = kept & ~nest.operands[3 - row_input].axes & ~columns
    strategy.tiled, strategy.lanes, strategy.row_input = row_input != 0, lanes, row_input
    strategy.roles[<int>ITEM] = kept & ~rows & ~columns
    strategy.roles[<int>ROW], strategy.roles[<int>COLUMN] = rows, columns
    strategy.roles[<int>DEPTH] = (only(nest.extents.ndim) - 1) & ~kept
    strategy.lane_set = strategy.lane_axis_count = strategy.packed = strategy.fed = strategy.looks_ahead = 0
    memcpy(strategy.box, values(&nest.extents), nest.extents.ndim * sizeof(int64_t))


cdef bint _lanes_are_contiguous(const Nest *nest, const Strategy *strategy, const Operand *operand) noexcept:
    cdef int64_t stride = size_of(operand.kind)
    cdef int axis
    for axis in strategy.lane_axes[:strategy.lane_axis_count]:
        if values(&operand.strides)[axis] != stride:
            return operand.any_layout and operand.axes & strategy.lane_set == strategy.lane_set
        stride *= values(&nest.extents)[axis]
    return True


cdef double _reuse(const Nest *nest, const Operand *operand) noexcept:
    """How many products each element is in."""
    cdef double count = 1
    cdef int axis
    for axis in range(nest.extents.ndim):
        count *= 1 if has(operand.axes, axis) else values(&nest.extents)[axis]
    return count


cdef void _offer_packings(Shortlist *shortlist, const Nest *nest, Strategy *strategy) noexcept:
    """Pack what must be packed. A tile's input that is read many times is tried both ways."""
    cdef const Operand *operand
    cdef int index
    cdef uint64_t needed = 0, optional = 0, chosen
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        if has_lanes(nest, strategy, index) and not _lanes_are_contiguous(nest, strategy, operand):
            needed |= only(index)
        elif strategy.tiled and index and not operand.converts and _reuse(nest, operand) >= WORTH_PACKING:
            optional |= only(index)
    chosen = optional
    while True:
        strategy.packed = needed | chosen
        _shortlist(shortlist, nest, strategy)
        if not chosen:
            break
        chosen = (chosen - 1) & optional


cdef bint _was_offered(const Nest *nest, const Strategy *strategy, uint64_t pool, int leader) noexcept:
    """Whether an earlier operand orders the same lane axes first."""
    cdef int earlier, matched
    cdef int64_t axis
    for earlier in range(leader):
        matched = 0
        for axis in values(&nest.operands[earlier].order)[:nest.operands[earlier].order.ndim]:
            if has(pool, axis):
                if axis != strategy.lane_axes[matched]:
                    break
                matched += 1
                if matched == strategy.lane_axis_count:
                    return True
    return False


cdef void _offer_lanes(Shortlist *shortlist, const Nest *nest, Lanes lanes, int row_input) noexcept:
    """Try along the lanes the first one, two, ... eligible axes in each operand's order."""
    cdef Strategy strategy
    cdef int leader, role = ITEM if lanes == ITEM_LANES else DEPTH if lanes == DEPTH_LANES else COLUMN
    cdef int64_t axis, width
    _begin(&strategy, nest, lanes, row_input)
    cdef uint64_t pool = strategy.roles[role]
    if row_input and lanes != COLUMN_LANES and not strategy.roles[<int>ROW] | strategy.roles[<int>COLUMN]:
        return  # a tile of one is the loop kernel's work
    if lanes == COLUMN_LANES and not pool and strategy.roles[<int>ROW]:
        _shortlist(shortlist, nest, &strategy)  # one lane: a matrix with any strides times a vector
    for leader in range(nest.operand_count):
        strategy.lane_set = strategy.lane_axis_count = 0
        width = size_of(nest.kind)
        for axis in values(&nest.operands[leader].order)[:nest.operands[leader].order.ndim]:
            if not has(pool, axis):
                continue
            strategy.lane_axes[strategy.lane_axis_count] = axis
            strategy.lane_axis_count += 1
            strategy.lane_set |= only(axis)
            strategy.roles[role] = pool & ~strategy.lane_set
            if not _was_offered(nest, &strategy, pool, leader):
                _offer_packings(shortlist, nest, &strategy)
            width *= values(&nest.extents)[axis]
            if width >= 8 * machine.kernels.vector_bytes or strategy.lane_axis_count == MAX_LANE_AXES:
                break


cdef void _rank(Shortlist *shortlist, const Nest *nest) noexcept:
    cdef Strategy plain
    cdef double iterations = 1
    cdef int64_t extent
    cdef int row_input
    _begin(&plain, nest, NO_LANES, 0)
    _shortlist(shortlist, nest, &plain)
    for extent in values(&nest.extents)[:nest.extents.ndim]:
        iterations *= extent
    if iterations <= TRIVIAL_ITERATIONS or nest.operand_count > MAX_VECTOR_INPUTS + 1:
        return
    if not machine.kernels.arithmetic[nest.kind].tiles[<int>COLUMN_LANES].height:
        return
    _offer_lanes(shortlist, nest, ITEM_LANES, 0)
    _offer_lanes(shortlist, nest, DEPTH_LANES, 0)
    if nest.operand_count == 3:
        for row_input in range(1, 3):
            _offer_lanes(shortlist, nest, COLUMN_LANES, row_input)
            _offer_lanes(shortlist, nest, ITEM_LANES, row_input)
            _offer_lanes(shortlist, nest, DEPTH_LANES, row_input)


cdef double estimate(const Nest *nest) noexcept:
    """Roughly the cycles of the best strategy, at a fraction of the cost of finding it."""
    cdef Strategy best
    cdef Shortlist shortlist
    shortlist.capacity, shortlist.count, shortlist.entries = 1, 0, &best
    _rank(&shortlist, nest)
    return best.cycles


cdef int64_t _granule(const Nest *nest, const Strategy *strategy, int axis) noexcept:
    """The multiples of this extent fill whole vectors and tiles."""
    cdef const Tiles *tiles = &machine.kernels.arithmetic[nest.kind].tiles[<int>strategy.lanes]
    cdef int64_t granule, inner = 1, extent = values(&nest.extents)[axis]
    cdef int at
    if has(strategy.roles[<int>ROW], axis):
        return divide_up(extent, divide_up(extent, tiles.height))
    if not has(strategy.lane_set, axis):
        return tiles.width if has(strategy.roles[<int>COLUMN], axis) else 1
    granule = machine.kernels.vector_bytes // size_of(nest.kind)
    granule *= tiles.width if strategy.lanes == COLUMN_LANES else 1 if strategy.tiled else 4
    for at in range(strategy.lane_axis_count - 1):
        inner *= strategy.box[strategy.lane_axes[at]]
    return max(1, granule // (inner & -inner))


cdef int64_t _near(int64_t length, int64_t extent, int64_t granule) noexcept:
    """About `length`, in equal shares of the extent as far as whole granules allow."""
    cdef int64_t shares = divide_up(extent, max(length, granule))
    return min(round_up(divide_up(extent, shares), granule), extent)


cdef inline bint _may_cut(const Strategy *strategy, int axis) noexcept:
    return not has(strategy.lane_set, axis) or axis == strategy.lane_axes[strategy.lane_axis_count - 1]


cdef double _double_best_axis(const Nest *nest, Strategy *strategy, const int64_t *granules, double cycles,
                              int other_than) noexcept:
    """Double the axis that gains most over `cycles`, if any does. Returns the cycles then.

    An axis in a few pieces is also tried whole, which can gain where halves do not.
    """
    cdef const int64_t *extents = values(&nest.extents)
    cdef int64_t length, best_length
    cdef int axis, best_axis = -1
    for axis in range(nest.extents.ndim):
        length = strategy.box[axis]
        while strategy.box[axis] < extents[axis] and axis != other_than:
            strategy.box[axis] = _near(2 * strategy.box[axis], extents[axis], granules[axis])
            if predict(nest, strategy, True) < cycles:
                cycles, best_axis, best_length = strategy.cycles, axis, strategy.box[axis]
            if extents[axis] > 4 * length:
                break
        strategy.box[axis] = length
    if best_axis >= 0:
        strategy.box[best_axis] = best_length
    return cycles


cdef double _trade_axes(const Nest *nest, Strategy *strategy, const int64_t *granules,
                        double cycles) noexcept:
    """Halve each axis in turn, and keep that if it gains, alone or with another axis doubled."""
    cdef int64_t length
    cdef double traded
    cdef int axis
    for axis in range(nest.extents.ndim):
        length = strategy.box[axis]
        if length > granules[axis] and _may_cut(strategy, axis):
            strategy.box[axis] = _near(divide_up(length, 2), values(&nest.extents)[axis], granules[axis])
            traded = min(cycles, predict(nest, strategy, True))
            traded = _double_best_axis(nest, strategy, granules, traded, axis)
            if traded < cycles:
                cycles = traded
            else:
                strategy.box[axis] = length
    return cycles


cdef void _grow_block(const Nest *nest, Strategy *strategy) noexcept:
    cdef int64_t granules[MAX_AXES]
    cdef int64_t smallest
    cdef double before = INFINITY, cycles
    cdef int axis
    if predict(nest, strategy, True) < SMALL_CYCLES and strategy.threads == 1:
        return
    for axis in range(nest.extents.ndim):
        granules[axis] = _granule(nest, strategy, axis)
        if _may_cut(strategy, axis):
            smallest = granules[axis] if has(strategy.lane_set, axis) else 1
            strategy.box[axis] = min(smallest, strategy.box[axis])
    cycles = predict(nest, strategy, True)
    while cycles < before:
        before = cycles
        cycles = _double_best_axis(nest, strategy, granules, cycles, -1)
        if cycles == before and cycles > 4 * BLOCKING_CYCLES:
            cycles = _trade_axes(nest, strategy, granules, cycles)
    predict(nest, strategy, True)


cdef void choose_strategy(const Nest *nest, Strategy *best) noexcept:
    cdef Strategy entries[SHORTLIST]
    cdef Strategy *candidate
    cdef Shortlist shortlist
    cdef int place
    shortlist.capacity, shortlist.count, shortlist.entries = SHORTLIST, 0, entries
    _rank(&shortlist, nest)
    if forced_rank >= 0:
        best[0] = entries[shortlist.order[forced_rank % shortlist.count]]
        _grow_block(nest, best)
        return
    for place in range(shortlist.count):
        candidate = &entries[shortlist.order[place]]
        if place and (candidate.cycles >= best.cycles or (place - 1) * BLOCKING_CYCLES > best.cycles):
            break
        _grow_block(nest, candidate)
        if place == 0 or candidate.cycles < best.cycles:
            best[0] = candidate[0]


def force_rank(int rank):
    """Make later plans take the candidate of this rank, or the best again if it is negative.

    Tests reach every kernel this way, and the benchmarks find where the cost model is wrong.
    """
    global forced_rank
    forced_rank = rank
