"""Where a packed block's elements go, and how they get there.

The lanes come first, and in a large product the summed axes next. The other axes keep the array's own
order, so that the copy has the longest runs; the kernels do not mind, since they go through tables.

A large product's columns are also cut into strips, each one tile wide and as deep as the sum. A tile then
reads one unbroken stream from the L2 cache, which on Zen 3 makes most such products 10-15% faster.
"""

from libc.math cimport log2
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from shapetools._runtime.arena cimport Arena, allocate
from shapetools._kernels.block cimport KernelTable, Move, Table
from shapetools._kernels.feed cimport CACHE_LINE
from shapetools._kernels.elements cimport size_of
from shapetools._kernels.machine cimport this_machine
from shapetools._contraction.loops cimport Nest, Operand, divide_up, has, only, round_up
from shapetools._contraction.prices cimport Prices, prices
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport DEPTH, Strategy, depth_guide, has_lanes

cdef const KernelTable *kernels = this_machine().kernels

cdef const Prices *price = prices()

cdef enum:
    CONFLICT_STRIDE = 512  # multiples of this would use an eighth of the L1 cache's sets, or fewer


cdef int start_table(Arena arena, Table *table, int64_t count, int width) except -1:
    """A table with room for `count` entries, which holds one of zeros."""
    table.entries = <int64_t *>allocate(arena, count * width * sizeof(int64_t))
    memset(table.entries, 0, width * sizeof(int64_t))
    table.count = 1
    return 0


cdef void extend_table(Table *table, int width, int64_t extent, const int64_t *steps) noexcept:
    """Wrap one more loop round the entries."""
    cdef int64_t *entries = table.entries
    cdef int64_t entry, length = table.count * width
    cdef int at
    for entry in range(table.count * (extent - 1)):
        for at in range(width):
            entries[length + entry * width + at] = entries[entry * width + at] + steps[at]
    table.count *= extent


cdef void skip_gaps(Table table, int width, int64_t strip_entries, int64_t gap) noexcept:
    """Add to the second field of each entry, its offset in scratch, the gaps that lie before its strip."""
    cdef int entry
    for entry in range(table.count if gap else 0):
        table.entries[entry * width + 1] += entry // strip_entries * gap


cdef inline void _pad(Packing *packing, int64_t size) noexcept:
    """Keep the next axis from crowding elements of this size into few sets of the cache."""
    if packing.elements * size % CONFLICT_STRIDE == 0:
        packing.elements += CACHE_LINE // size


cdef void _append_axis(Packing *packing, int axis, int64_t extent, int64_t array_stride) noexcept:
    cdef int last = packing.axis_count - 1
    cdef int64_t scratch_stride = packing.elements * packing.size
    packing.strides[axis] = packing.elements
    packing.elements *= extent
    if (
        last >= 0
        and array_stride == packing.array_strides[last] * packing.extents[last]
        and scratch_stride == packing.scratch_strides[last] * packing.extents[last]
    ):
        packing.extents[last] *= extent
    elif extent > 1:
        packing.extents[last + 1] = extent
        packing.array_strides[last + 1] = array_stride
        packing.scratch_strides[last + 1] = scratch_stride
        packing.axis_count += 1


cdef void _append_axes(Packing *packing, const Operand *operand, const Operand *guide, uint64_t axes,
                       const int64_t *box, int64_t padded_size) noexcept:
    """In the guide's order. Unless `padded_size` is 0, pad for elements of that size."""
    cdef int64_t axis
    for axis in values(&guide.order)[:guide.order.ndim]:
        if has(axes & operand.axes, axis) and box[axis] > 1:
            if padded_size:
                _pad(packing, padded_size)
            _append_axis(packing, axis, box[axis], values(&operand.strides)[axis])


cdef bint lies_in_strips(const Nest *nest, const Strategy *strategy, const int64_t *box, int index) noexcept:
    """Whether a packed operand holds a large product's columns, and each run of lanes starts a strip."""
    cdef const int64_t *strides = values(&nest.operands[index].strides)
    cdef int64_t run = 1, step = 0, size = size_of(nest.kind)
    cdef int axis
    if index != 3 - strategy.row_input or size_of(nest.operands[index].kind) != size:
        return False
    for axis in strategy.lane_axes[:strategy.lane_axis_count]:
        step = strides[axis] if run == 1 else step
        if box[axis] > 1 and strides[axis] != run * step:
            if run * size % kernels.strip_bytes:
                return False
            break
        run *= box[axis]
    return depth_guide(nest, strategy) != 0


cdef void _append_in_strips(Packing *packing, const Operand *operand, const Operand *guide, uint64_t axes,
                            const int64_t *box) noexcept:
    """Put these axes between each strip of the lanes, which are laid out already, and the next."""
    cdef int64_t strip = kernels.strip_bytes // packing.size, strips = divide_up(packing.elements, strip)
    cdef int axis, lane_axis_count = packing.axis_count
    packing.elements = strip
    _append_axes(packing, operand, guide, axes, box, packing.size)
    _pad(packing, packing.size)
    packing.strip_gap = (packing.elements - strip) * packing.size
    for axis in range(1, lane_axis_count):
        packing.scratch_strides[axis] = packing.scratch_strides[axis] // strip * packing.elements
    packing.elements *= strips


cdef void _lay_out(Packing *packing, const Nest *nest, const Strategy *strategy, const int64_t *box,
                   int index) noexcept:
    cdef const Operand *operand = &nest.operands[index]
    cdef int64_t size = size_of(nest.kind), lanes = max(kernels.vector_bytes // size, 1)
    cdef bint reread = strategy.tiled and index != 0
    cdef int axis, guide = depth_guide(nest, strategy) if index else 0
    cdef uint64_t guided = strategy.roles[<int>DEPTH] & nest.operands[guide].axes
    memset(packing.strides, 0, nest.extents.ndim * sizeof(int64_t))
    packing.size, packing.elements, packing.axis_count, packing.strip_gap = size_of(operand.kind), 1, 0, 0
    if has_lanes(nest, strategy, index):
        for axis in strategy.lane_axes[:strategy.lane_axis_count]:
            _append_axis(packing, axis, box[axis], values(&operand.strides)[axis])
        if reread and packing.elements > lanes:
            packing.elements = round_up(packing.elements, lanes)
    if packing.elements * size > kernels.strip_bytes and lies_in_strips(nest, strategy, box, index):
        _append_in_strips(packing, operand, &nest.operands[guide], guided, box)
    else:
        _append_axes(packing, operand, &nest.operands[guide], guided, box, size * reread)
    _append_axes(packing, operand, operand, ~strategy.lane_set & ~guided, box, size * reread)
    if packing.axis_count == 0:
        packing.axis_count = packing.extents[0] = 1
        packing.array_strides[0] = packing.scratch_strides[0] = packing.size


cdef bint _lengthen_row(const Packing *packing, const int64_t *strides, uint64_t *row, int64_t *length,
                        uint64_t taken) noexcept:
    """Add to a contiguous row the axis that continues it, if there is a free one."""
    cdef int axis
    for axis in range(packing.axis_count):
        if strides[axis] == length[0] * packing.size and not has(taken | row[0], axis):
            row[0] |= only(axis)
            length[0] *= packing.extents[axis]
            return True
    return False


cdef void _try_transposition(Packing *packing, int64_t elements) noexcept:
    cdef int64_t side = kernels.vector_bytes // packing.size, width = 1, height = 1
    cdef uint64_t along_array = 0, along_scratch = 0
    cdef bint wider = True, taller = True
    while wider or taller:
        if wider and (width <= height or not taller):
            wider = _lengthen_row(packing, packing.array_strides, &along_array, &width, along_scratch)
            wider &= width < 8 * side
        else:
            taller = _lengthen_row(packing, packing.scratch_strides, &along_scratch, &height, along_array)
            taller &= height < 8 * side and not packing.strip_gap
    cdef int64_t starts = elements // (width * height)
    cdef double square = price.square + side * log2(side) * price.square_shuffle + (
        min(width, side) + min(height, side)) * price.square_row
    cdef int64_t squares = starts * divide_up(width, side) * divide_up(height, side)
    if squares * square < packing.cycles:
        packing.kernel, packing.cycles = kernels.transpose, squares * square
        packing.is_masked = min(width, height) < side
        packing.starts, packing.pieces = starts, squares
        packing.along_array, packing.along_scratch = along_array, along_scratch


cdef void describe_packing(Packing *packing, const Nest *nest, const Strategy *strategy, const int64_t *box,
                           int operand) noexcept:
    _lay_out(packing, nest, strategy, box, operand)
    cdef int axis, run = 0
    cdef int64_t elements = 1, size = packing.size
    for axis in range(packing.axis_count):
        elements *= packing.extents[axis]
    cdef bint contiguous = packing.array_strides[0] == size == packing.scratch_strides[0]
    packing.is_verbatim = contiguous and elements == packing.extents[0] == packing.elements
    cdef int64_t vectors = divide_up(packing.extents[0] * size, kernels.vector_bytes)
    packing.is_masked = contiguous and packing.extents[0] * size < 2 * kernels.vector_bytes
    if contiguous:
        packing.kernel = kernels.copy_runs
        packing.cycles = price.run + price.run_vector * vectors
    else:
        for axis in range(1, packing.axis_count):
            if packing.extents[run] < min(packing.extents[axis], 16) or (
                packing.extents[axis] >= 16
                and llabs(packing.array_strides[axis]) < llabs(packing.array_strides[run])
            ):
                run = axis
        packing.kernel = kernels.copy_elements
        packing.cycles = price.strided_run + price.strided_element * packing.extents[run]
    packing.run_axis = run
    packing.starts = packing.pieces = elements // packing.extents[run]
    packing.cycles *= packing.starts
    if not contiguous and 4 <= size <= 16 and size < kernels.vector_bytes:
        _try_transposition(packing, elements)


cdef int _tabulate(Arena arena, Table *table, const Packing *packing, uint64_t axes, const int64_t *order_by,
                   const int64_t *first, const int64_t *second) except -1:
    """The offsets, in one layout or two, of each index along `axes`. The smallest stride varies fastest."""
    cdef int64_t steps[2]
    cdef int64_t strip_entries, count = 1
    cdef int axis, inner, width = 2 if second else 1
    for axis in range(packing.axis_count):
        count *= packing.extents[axis] if has(axes, axis) else 1
    start_table(arena, table, count, width)
    while axes:
        inner = -1
        for axis in range(packing.axis_count):
            if has(axes, axis) and (inner < 0 or llabs(order_by[axis]) < llabs(order_by[inner])):
                inner = axis
        steps[0], steps[1] = first[inner], second[inner] if second else 0
        strip_entries = table.count * kernels.strip_bytes // packing.size
        extend_table(table, width, packing.extents[inner], steps)
        if inner == 0 and second:
            skip_gaps(table[0], width, strip_entries, packing.strip_gap)
        axes ^= only(inner)
    return 0


cdef int build_move(Arena arena, Move *move, const Packing *packing, bint to_array) except -1:
    cdef const int64_t *source = packing.array_strides
    cdef const int64_t *target = packing.scratch_strides
    cdef uint64_t along_source = packing.along_array, along_target = packing.along_scratch
    cdef uint64_t inner = only(packing.run_axis)
    if to_array:
        source, target, along_source, along_target = target, source, along_target, along_source
    move.kernel, move.size, move.length = packing.kernel, packing.size, packing.extents[packing.run_axis]
    move.source_step, move.target_step = source[packing.run_axis], target[packing.run_axis]
    move.work = <int64_t>(packing.cycles / packing.pieces)
    move.strip_gap = packing.strip_gap if packing.run_axis == 0 or packing.kernel == kernels.transpose else 0
    if packing.kernel == kernels.transpose:
        inner = along_source | along_target
        _tabulate(arena, &move.source_rows, packing, along_target, target, source, NULL)
        _tabulate(arena, &move.target_rows, packing, along_source, source, target, NULL)
    return _tabulate(arena, &move.starts, packing, (only(packing.axis_count) - 1) ^ inner,
                     packing.array_strides, source, target)


cdef Reach reach(const Operand *operand, const int64_t *box, uint64_t axes) noexcept:
    """A gap of less than a cache line does not end a run."""
    cdef Reach span = Reach(1, size_of(operand.kind), 0, 0, 0)
    cdef int64_t axis, stride
    for axis in values(&operand.order)[:operand.order.ndim]:
        if has(axes, axis) and box[axis] > 1:
            stride = llabs(values(&operand.strides)[axis])
            if not span.gaps and stride <= span.run_bytes + CACHE_LINE:
                span.run_bytes += <double>stride * (box[axis] - 1)
            else:
                span.runs *= box[axis]
                span.between_runs |= only(axis)
                span.gaps |= stride
                span.least_gap = span.least_gap or stride
    return span
