"""Compile a nest: given a strategy, lay out its loops, tables and scratch."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from shapetools._runtime.arena cimport Arena, allocate
from shapetools._contraction.blas cimport plan_matrix_product
from shapetools._kernels.block cimport COLUMN_LANES, ITEM_LANES, Block, KernelTable, cast_fn
from shapetools._kernels.feed cimport CACHE_LINE
from shapetools._contraction.feed_plan cimport plan_feed
from shapetools._kernels.elements cimport is_complex, is_inexact, same_bits, size_of
from shapetools._kernels.machine cimport this_machine
from shapetools._contraction.loops cimport (
    MAX_AXES, SCALE, WRITE, Nest, Operand, divide_up, has, innermost_axis, only, round_up,
)
from shapetools._contraction.packing cimport Packing, build_move, describe_packing
from shapetools._shape.small cimport values
from shapetools._contraction.strategy cimport CASCADE_RUN, Strategy, has_lanes, is_packed
from shapetools._contraction.tables cimport build_passes

cdef const KernelTable *kernels = this_machine().kernels

cdef enum:
    TASKS_PER_THREAD = 16  # enough for the others to make up for a thread that falls behind


cdef int _add_loops(Arena arena, Job *job, const Nest *nest, const Strategy *strategy, uint64_t axes,
                    int *edges) except -1:
    """Append loops over `axes`, in the memory order of the largest operands. `edges` gets each axis's bit."""
    cdef Loop *loop
    cdef int64_t axis, extent
    cdef int index, other
    while axes:
        axis = innermost_axis(nest, axes)
        axes ^= only(axis)
        extent = values(&nest.extents)[axis]
        loop = &job.loops[job.kept_loop_count + job.summed_loop_count]
        loop.count, loop.edge = divide_up(extent, strategy.box[axis]), 0
        if extent % strategy.box[axis]:
            loop.edge = 1
            for other in range(nest.extents.ndim):
                loop.edge += edges[other]
            edges[axis] = loop.edge
        loop.steps = <int64_t *>allocate(arena, nest.operand_count * sizeof(int64_t))
        for index in range(nest.operand_count):
            loop.steps[index] = strategy.box[axis] * values(&nest.operands[index].strides)[axis]
        if has(nest.operands[0].axes, axis):
            job.kept_loop_count += 1
            job.kept_blocks *= loop.count
        else:
            job.summed_loop_count += 1
            job.summed_blocks *= loop.count
    return 0


cdef int _build_loops(Arena arena, Job *job, const Nest *nest, const Strategy *strategy,
                      int *edges) except -1:
    cdef uint64_t split = 0, kept = nest.operands[0].axes, held = nest.operands[strategy.held_input].axes
    cdef int axis, count = 0
    for axis in range(nest.extents.ndim):
        edges[axis] = 0
        if strategy.box[axis] < values(&nest.extents)[axis]:
            split |= only(axis)
            count += 1
    job.loops = <Loop *>allocate(arena, count * sizeof(Loop))
    job.kept_blocks = job.summed_blocks = 1
    _add_loops(arena, job, nest, strategy, split & kept & ~held, edges)
    _add_loops(arena, job, nest, strategy, split & kept & held, edges)
    return _add_loops(arena, job, nest, strategy, split & ~kept, edges)


cdef Conversion _conversion(int source, int via, int target) noexcept:
    cdef cast_fn first = NULL if same_bits(source, via) else kernels.casts[source][via]
    cdef cast_fn second = NULL if same_bits(via, target) else kernels.casts[via][target]
    return Conversion(first, second) if first else Conversion(second, NULL)


cdef int _build_stages(Arena arena, Job *job, const Nest *nest, const Strategy *strategy,
                       const int *edges) except -1:
    cdef const Operand *operand
    cdef Stage *stage
    cdef uint64_t axes
    cdef int index, axis
    for index in range(nest.operand_count):
        job.stage_count += is_packed(nest, strategy, index)
    stage = job.stages = <Stage *>allocate(arena, job.stage_count * sizeof(Stage))
    job.output_is_staged = is_packed(nest, strategy, 0)
    for index in range(nest.operand_count):
        if not is_packed(nest, strategy, index):
            continue
        operand = &nest.operands[index]
        axes = operand.axes | (strategy.lane_set if has_lanes(nest, strategy, index) else 0)
        stage.operand, stage.edges, stage.offset = index, 0, 0
        for axis in range(nest.extents.ndim):
            stage.edges |= edges[axis] if has(axes, axis) else 0
        stage.swap_size = size_of(operand.kind) >> is_complex(operand.kind) if operand.swapped else 0
        stage.inward = _conversion(operand.kind, operand.via, nest.kind)
        stage.outward = _conversion(nest.kind, operand.via, operand.kind)
        stage += 1
    return 0


cdef int _build_shape(Arena arena, Job *job, BlockShape *shape, const Nest *nest, const Strategy *strategy,
                      const int64_t *box, int64_t *strides) except -1:
    cdef Packing packing
    cdef Transfer *transfer
    cdef int64_t strip_gap = 0
    cdef int at, index, axis, rank = nest.extents.ndim
    for index in range(nest.operand_count):
        memcpy(strides + index * rank, values(&nest.operands[index].strides), rank * sizeof(int64_t))
    shape.transfers = <Transfer *>allocate(arena, job.stage_count * sizeof(Transfer))
    for at in range(job.stage_count):
        index, transfer = job.stages[at].operand, &shape.transfers[at]
        describe_packing(&packing, nest, strategy, box, index)
        transfer.elements, transfer.is_verbatim = packing.elements, packing.is_verbatim
        transfer.work = <int64_t>packing.cycles
        strip_gap += packing.strip_gap
        if index or nest.update != WRITE:
            build_move(arena, &transfer.inward, &packing, False)
        if index == 0:
            build_move(arena, &transfer.outward, &packing, True)
        for axis in range(rank):
            strides[index * rank + axis] = packing.strides[axis] * job.working_size
    shape.pass_count = build_passes(arena, &shape.passes, nest, strategy, box, strides, strip_gap)
    if job.fed:
        plan_feed(arena, &shape.feed, shape.passes, shape.pass_count, nest, job.fed, box)
    return 0


cdef int _build_shapes(Arena arena, Job *job, const Nest *nest, const Strategy *strategy,
                       const int *edges) except -1:
    """One shape for each combination of loops that are at a shorter last block. Returns their number."""
    cdef int64_t box[MAX_AXES]
    cdef int axis, edge, count = 1, rank = nest.extents.ndim
    cdef int64_t *strides = <int64_t *>allocate(arena, nest.operand_count * rank * sizeof(int64_t))
    for axis in range(rank):
        count += edges[axis]
    job.shapes = <BlockShape *>allocate(arena, count * sizeof(BlockShape))
    for edge in range(count):
        for axis in range(rank):
            box[axis] = strategy.box[axis]
            if edge & edges[axis]:
                box[axis] = values(&nest.extents)[axis] % box[axis]
        _build_shape(arena, job, &job.shapes[edge], nest, strategy, box, strides)
    return count


cdef void _lay_out_scratch(Job *job, const Nest *nest, int shape_count) noexcept:
    """A worker's scratch starts with the driver's own records: seven words per operand."""
    cdef const Operand *operand
    cdef int64_t elements, widest, size, end = round_up(7 * job.operand_count * sizeof(void *), CACHE_LINE)
    cdef int at, edge
    for at in range(job.stage_count):
        operand, elements = &nest.operands[job.stages[at].operand], 0
        for edge in range(shape_count):
            elements = max(elements, job.shapes[edge].transfers[at].elements)
        size = round_up(elements * job.working_size, CACHE_LINE)
        job.stages[at].offset = end
        end += size
        if job.stages[at].operand == 0:
            job.output_bytes = size
        if operand.converts:
            widest = max(size_of(operand.kind), size_of(operand.via))
            job.conversion_bytes = max(job.conversion_bytes, round_up(elements * widest, CACHE_LINE))
    job.spare_offset = end
    job.conversion_offset = end + max(job.cascade_levels, nest.update != WRITE) * job.output_bytes
    job.worker_bytes = job.conversion_offset + 2 * job.conversion_bytes
    job.shared_bytes = job.kept_blocks * job.parts * job.output_bytes if job.parts > 1 else 0


cdef Job *build_job(Arena arena, const Nest *nest, const Strategy *strategy) except NULL:
    cdef int edges[MAX_AXES]
    cdef Job *job = <Job *>allocate(arena, sizeof(Job))
    memset(job, 0, sizeof(Job))
    job.tiled, job.lanes, job.cycles = strategy.tiled, strategy.lanes, strategy.cycles
    job.operand_count, job.parts, job.threads = nest.operand_count, strategy.parts, 1
    job.blas = plan_matrix_product(arena, nest)
    if job.blas != NULL:
        return job
    job.scales, job.working_size = nest.update == SCALE, size_of(nest.kind)
    job.fed = strategy.fed
    job.blend = kernels.arithmetic[nest.kind].blend
    _build_loops(arena, job, nest, strategy, edges)
    _build_stages(arena, job, nest, strategy, edges)
    job.task_count = 1
    if strategy.threads > 1:
        job.task_count = min(job.kept_blocks * job.parts, strategy.threads * TASKS_PER_THREAD)
        job.threads = min(strategy.threads, job.task_count)
    cdef int64_t run = job.summed_blocks
    while is_inexact(nest.kind) and run > CASCADE_RUN:
        run = divide_up(run, CASCADE_RUN)
        job.cascade_levels += 1
    _lay_out_scratch(job, nest, _build_shapes(arena, job, nest, strategy, edges))
    return job


cdef const Block *sole_block(const Job *job) noexcept:
    """The one kernel call that does the whole job on the arrays in place, if there is one."""
    if job.blas != NULL or job.stage_count or job.fed or job.kept_blocks * job.summed_blocks > 1:
        return NULL
    return job.shapes.passes if job.shapes.pass_count == 1 else NULL


cdef const char *kernel_name(const Job *job) noexcept:
    if job.blas != NULL:
        return "BLAS"
    if not job.tiled:
        return "strided loop"
    if job.lanes == COLUMN_LANES and job.stage_count:
        return "packed product"
    if job.lanes == COLUMN_LANES:
        return "direct product"
    if job.lanes == ITEM_LANES:
        return "small blocks"
    return "dot products"
