"""Where a packed block's elements go, and how they get there.

The lanes come first. The other axes keep an array's own order where they can, so that the copy has the
longest runs; the kernels do not mind, since they go through tables. A shorter last block keeps the strides of
a whole one.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._contraction.nest cimport divide_up
from shapetools._contraction.problem cimport Array, has, lowest, only
from shapetools._contraction.strategy cimport Digit, Layout, Strategy, View, has_lanes
from shapetools._kernels.calls cimport Call, CopyCall, Offsets
from shapetools._kernels.machine cimport Events, Machine, this_machine
from shapetools._runtime.arena cimport Arena, allocate

cdef const Machine *machine = this_machine()
cdef int64_t VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    CONFLICT_STRIDE = 512  # multiples of this would use an eighth of the L1 cache's sets, or fewer
    SHORTEST_STREAM = 256  # in bytes; a shorter run has few whole cache lines
    LONG_LOOP = 8  # runs, over which the start of a loop costs little


cdef void add_digit(Layout *layout, int axis, int64_t unit, int64_t radix, int64_t extent) noexcept:
    layout.digits[layout.digit_count] = Digit(axis, unit, radix, layout.elements)
    layout.digit_count += 1
    layout.elements *= extent


cdef void pad(Layout *layout, int size) noexcept:
    """Keep the next digit from crowding elements of this size into few sets of the cache."""
    if size and layout.elements * size % CONFLICT_STRIDE == 0:
        layout.elements += machine.cpu.line_bytes // size


cdef void add_axes(Layout *layout, const Array *guide, uint64_t axes, const int64_t *box,
                   int padded_size) noexcept:
    """Those that the guide has, in its order. Unless `padded_size` is 0, pad for elements of that size."""
    cdef int axis
    for axis in guide.order[:guide.rank]:
        if has(axes, axis) and box[axis] > 1:
            pad(layout, padded_size)
            add_digit(layout, axis, 1, 0, box[axis])


cdef void lay_out_lanes(Layout *layout, const Strategy *strategy, const int64_t *box, int operand,
                        int64_t panel) noexcept:
    """Unless `panel` is 0, take only so many indices of the last lane axis."""
    cdef int axis
    for axis in strategy.lane_axes[:strategy.lane_axis_count if has_lanes(strategy, operand) else 0]:
        if panel and axis == strategy.lane_axes[strategy.lane_axis_count - 1]:
            add_digit(layout, axis, 1, panel, panel)
        else:
            add_digit(layout, axis, 1, 0, box[axis])


cdef void view_in_place(View *view, const Strategy *strategy, int operand) noexcept:
    cdef int axis
    view.panel_vectors = 0
    for axis in range(strategy.problem.rank):
        view.strides[axis] = strategy.problem.operands[operand].strides[axis]


cdef void view_packed(View *view, const Strategy *strategy, int operand, const Layout *layout) noexcept:
    cdef int64_t size = strategy.problem.operands[operand].size, panel_lanes = 1
    cdef const Digit *digit
    cdef int at
    view.panel_vectors = 0
    for at in range(strategy.problem.rank):
        view.strides[at] = 0
    for at in range(layout.digit_count):
        digit = &layout.digits[at]
        if not has(strategy.lane_set, digit.axis):
            view.strides[digit.axis] = digit.stride * size // digit.unit
        elif digit.unit == 1:
            panel_lanes *= digit.radix or strategy.problem.extents[digit.axis]
        else:
            view.panel_vectors, view.panel_bytes = panel_lanes // strategy.lane_count, digit.stride * size


cdef void start_copy(Copy *copy, int64_t size) noexcept:
    copy.run_bytes, copy.rank = size, 0


cdef void add_copy_axis(Copy *copy, int64_t extent, int64_t source, int64_t target) noexcept:
    """Axes come innermost first, by the order of either side. One that continues the last joins it."""
    cdef CopyAxis *last = &copy.axes[max(copy.rank - 1, 0)]
    if extent == 1:
        return
    if source == target == copy.run_bytes:
        copy.run_bytes *= extent
    elif copy.rank and source == last.source * last.extent and target == last.target * last.extent:
        last.extent *= extent
    else:
        copy.axes[copy.rank] = CopyAxis(extent, source, target)
        copy.rank += 1


cdef bint _lengthen_row(const Copy *copy, bint in_target, uint64_t *row, int64_t *length,
                        uint64_t taken) noexcept:
    """Add to a contiguous row the axis that continues it, if there is a free one."""
    cdef int axis
    for axis in range(copy.rank):
        if (copy.axes[axis].target if in_target else copy.axes[axis].source) == length[0] * copy.run_bytes:
            if not has(taken, axis):
                row[0] |= only(axis)
                length[0] *= copy.axes[axis].extent
                return True
    return False


cdef inline double _cycles(double runs, double vectors, double shuffles) noexcept:
    cdef const Events *price = &machine.cpu.prices.events
    return runs * price.run + vectors * price.vector + shuffles * price.shuffle


cdef void _try_transposition(Copy *copy, int64_t runs) noexcept:
    cdef int64_t side = VECTOR_BYTES // copy.run_bytes, width = 1, height = 1
    cdef uint64_t along_source = 0, along_target = 0
    cdef bint wider = True, taller = True
    while wider or taller:
        if wider and (width <= height or not taller):
            wider = _lengthen_row(copy, False, &along_source, &width, along_target) and width < 8 * side
        else:
            taller = _lengthen_row(copy, True, &along_target, &height, along_source) and height < 8 * side
    cdef int64_t starts = runs // (width * height), bands = starts * divide_up(height, side)
    cdef double squares = bands * divide_up(width, side), steps = 2 * squares + bands * side // 2
    cdef double vectors = (squares * side + bands * width) / 2, shuffles = squares * side * lowest(side)
    if _cycles(steps, vectors, shuffles) < _cycles(copy.runs, copy.vectors, 0):
        copy.runs, copy.vectors, copy.shuffles, copy.starts = steps, vectors, shuffles, starts
        copy.along_source, copy.along_target = along_source, along_target
        copy.is_streamed = False


include "interleaving.pxi"


cdef void choose_copy_kernel(Copy *copy) noexcept:
    cdef int64_t runs = 1, length = 1, size = copy.run_bytes
    cdef const CopyAxis *axis
    cdef int at
    copy.inner, copy.along_source, copy.along_target, copy.interleaves = -1, 0, 0, False
    for at in range(copy.rank):
        axis = &copy.axes[at]
        runs *= axis.extent
        if length < min(axis.extent, LONG_LOOP) or (
            axis.extent >= LONG_LOOP and llabs(axis.source) < llabs(copy.axes[copy.inner].source)
        ):
            copy.inner, length = at, axis.extent
    cdef bint is_one_move = size <= 32 and size & (size - 1) == 0
    copy.starts = runs // length
    copy.runs, copy.shuffles = 3.0 * copy.starts + runs * (1 if is_one_move else 2), 0
    copy.vectors = 0 if is_one_move else <double>runs * divide_up(size, VECTOR_BYTES)
    copy.is_streamed = size >= 2 * VECTOR_BYTES or is_one_move and (
        copy.inner < 0 or llabs(copy.axes[copy.inner].source) <= machine.cpu.line_bytes)
    if is_one_move and 4 <= size <= 16 and size < VECTOR_BYTES and copy.rank > 1:
        _try_transposition(copy, runs)
    elif size <= 2:
        try_interleaving(copy, runs)


cdef void count_copy(Events *events, const Copy *copy, double times) noexcept:
    events.run += times * copy.runs
    events.vector += times * copy.vectors
    events.shuffle += times * copy.shuffles


cdef int _tabulate(int64_t *field, int words, const Copy *copy, uint64_t axes, bint of_target,
                   bint follows_target, int64_t first) noexcept:
    """The offsets on one side of each index along `axes`, in one side's order. Returns their number."""
    cdef const CopyAxis *axis
    cdef int64_t stride, least, count = 1
    cdef int at, inner
    field[0] = first
    while axes:
        inner = least = -1
        for at in range(copy.rank):
            stride = llabs(copy.axes[at].target if follows_target else copy.axes[at].source)
            if has(axes, at) and (inner < 0 or stride < least):
                inner, least = at, stride
        axis = &copy.axes[inner]
        count = extend_offsets(field, words, count, axis.extent, axis.target if of_target else axis.source)
        axes ^= only(inner)
    return count


cdef int64_t *_room_for(Arena arena, const Copy *copy, uint64_t axes) except NULL:
    cdef int64_t count = 1
    cdef int at
    for at in range(copy.rank):
        count *= copy.axes[at].extent if has(axes, at) else 1
    return <int64_t *>allocate(arena, count * sizeof(int64_t))


cdef Call *build_copy(Arena arena, const Copy *copy, int64_t source, int64_t target,
                      bint follows_target, bint streams) except NULL:
    """A call that begins at these offsets, and goes through one side in the order of its memory."""
    cdef CopyCall *call = <CopyCall *>allocate(arena, sizeof(CopyCall))
    cdef Offsets *starts = <Offsets *>allocate(arena, copy.starts * sizeof(Offsets))
    cdef uint64_t inner = copy.along_source | copy.along_target
    cdef int64_t side = max(VECTOR_BYTES // copy.run_bytes, 1)
    call.head = Call(machine.kernels.copy, NULL, 0, copy.starts)
    if streams and copy.run_bytes >= SHORTEST_STREAM:
        call.head.kernel = machine.kernels.stream
    call.starts, call.run_bytes, call.run_count, call.step = starts, copy.run_bytes, 1, Offsets(0, 0)
    if copy.interleaves:
        inner |= describe_interleaving(arena, call, copy)
    elif inner:
        call.head.kernel = machine.kernels.transpose
        call.source_rows = _room_for(arena, copy, copy.along_target)
        call.target_rows = _room_for(arena, copy, copy.along_source)
        call.source_row_count = _tabulate(<int64_t *>call.source_rows, 1, copy, copy.along_target, False,
                                          True, 0)
        call.target_row_count = _tabulate(<int64_t *>call.target_rows, 1, copy, copy.along_source, True,
                                          False, 0)
        call.head.reports *= divide_up(call.source_row_count, side) * divide_up(call.target_row_count, side)
    elif copy.inner >= 0:
        inner, call.run_count = only(copy.inner), copy.axes[copy.inner].extent
        call.step = Offsets(copy.axes[copy.inner].source, copy.axes[copy.inner].target)
        call.head.reports *= call.run_count
    call.head.work = 1 + <int64_t>(_cycles(copy.runs, copy.vectors, copy.shuffles) / call.head.reports)
    cdef uint64_t outer = (only(copy.rank) - 1) ^ inner
    _tabulate(&starts.source, 2, copy, outer, False, follows_target, source)
    call.start_count = _tabulate(&starts.target, 2, copy, outer, True, follows_target, target)
    return &call.head


cdef void describe_packing(Copy *copy, const Array *array, const Layout *layout, const int64_t *box) noexcept:
    """Roughly, since a split axis is taken to fill its last micro-panel."""
    cdef const Digit *digit
    cdef int at
    start_copy(copy, array.stored_size)
    for at in range(layout.digit_count):
        digit = &layout.digits[at]
        add_copy_axis(copy, digit.radix or divide_up(box[digit.axis], digit.unit),
                      array.strides[digit.axis] * digit.unit, digit.stride * array.stored_size)
    choose_copy_kernel(copy)


cdef Call *_build_part(Arena arena, const Array *array, const Layout *layout, const int64_t *box,
                       uint64_t remainders, bint to_array, bint streams) except? NULL:
    """Along each split axis, its whole units or, if it is in `remainders`, the rest. NULL for none."""
    cdef int64_t extent, in_array, in_scratch, array_start = 0, scratch_start = 0
    cdef const Digit *digit
    cdef Copy copy
    cdef int at
    start_copy(&copy, array.stored_size)
    for at in range(layout.digit_count):
        digit = &layout.digits[at]
        in_array, in_scratch = array.strides[digit.axis] * digit.unit, digit.stride * array.stored_size
        extent = digit.radix or box[digit.axis] // digit.unit
        if has(remainders, digit.axis) and digit.radix:
            extent = box[digit.axis] % digit.radix
        elif has(remainders, digit.axis):
            array_start, scratch_start = array_start + extent * in_array, scratch_start + extent * in_scratch
            extent = 1
        if not extent:
            return NULL
        if to_array:
            in_array, in_scratch = in_scratch, in_array
        add_copy_axis(&copy, extent, in_array, in_scratch)
    choose_copy_kernel(&copy)
    if to_array:
        return build_copy(arena, &copy, scratch_start, array_start, True, streams)
    return build_copy(arena, &copy, array_start, scratch_start, False, False)


cdef const Call *build_packing(Arena arena, const Array *array, const Layout *layout, const int64_t *box,
                               bint to_array, bint streams) except NULL:
    """The calls that copy a block, as it is stored, to its packed layout or back."""
    cdef const Call *calls = NULL
    cdef Call *part
    cdef uint64_t remainders, split = 0
    cdef int at
    for at in range(layout.digit_count):
        split |= only(layout.digits[at].axis) if layout.digits[at].radix else 0
    remainders = split
    while True:
        part = _build_part(arena, array, layout, box, remainders, to_array, streams)
        if part:
            part.next, calls = calls, part
        if not remainders:
            return calls
        remainders = (remainders - 1) & split
