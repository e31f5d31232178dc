"""Run a plan: walk its blocks, pack, call the kernels, unpack. Nothing here knows an element's type.

    for each pass over the output (one, unless the summed loops are outermost):
        in parallel, pack the inputs that all threads share
        in parallel, for each block of the output, and each part of a split sum:
            for each block of the sum: pack what has changed, and call the kernels
        in parallel, add up the parts of a split sum, in a fixed order

No task waits for another, so a worker may come late or not at all.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from shapetools._contraction.nest cimport CASCADE_RUN, SCRATCH_ALIGNMENT, divide_up, round_up
from shapetools._kernels.calls cimport Call, run_calls
from shapetools._kernels.machine cimport this_machine
from shapetools._kernels.prefetch cimport MAX_PREFETCHED, Footprint, Prefetcher, begin_operand, stop_prefetch
from shapetools._runtime.pool cimport Watch, run_tasks, share_start, should_stop

cdef enum:
    JOIN_BYTES = 32 << 10  # of partial sums, that are worth a task


# One pass.
cdef struct Run:
    const Plan *plan
    char **data
    char **next_data
    char *scratch
    int edge
    bint accumulate
    const char *alpha
    const char *beta
    Watch *watch
    const Stage *stage  # that is being packed ahead
    int64_t tasks  # of that, or the slices of each block that is being joined


# Which block a stage's buffer holds, so that one that stays put is packed once.
cdef struct Held:
    const char *source
    int64_t edge


# One worker's scratch.
cdef struct Workspace:
    char *start
    char **corner  # per operand: where the current block of the output begins
    char **block  # and the current block of the sum
    char **kernel_data  # and what the kernel gets for that, and then its scratch
    char **next_corner  # as above, for the block after this one
    char **next_block
    Held *held
    Prefetcher *prefetcher  # NULL if nothing is prefetched


cdef inline Workspace _workspace(const Run *run, int worker) noexcept nogil:
    cdef char *start = run.scratch + run.plan.shared_bytes + worker * run.plan.worker_bytes
    cdef char **words = <char **>start
    cdef int count = run.plan.operand_count
    return Workspace(start, words, words + count, words + 6 * count, words + 2 * count, words + 3 * count,
                     <Held *>(words + 4 * count), NULL)


cdef inline int _locate(const Loops *loops, int64_t index, char **origin, char **block,
                        int operand_count) noexcept nogil:
    """Point `block` at the block with this index. Returns the loops that are at a shorter last block."""
    cdef const Loop *loop
    cdef int at, operand, edge = 0
    cdef int64_t position
    for operand in range(operand_count):
        block[operand] = origin[operand]
    for at in range(loops.count):
        loop, position = &loops.loops[at], index
        if at + 1 < loops.count:
            position, index = index % loop.count, index // loop.count
        if position == loop.count - 1:
            edge |= loop.edge
        for operand in range(operand_count):
            block[operand] += position * loop.steps[operand]
    return edge


cdef void _swap_bytes(char *numbers, int64_t total_bytes, int size) noexcept nogil:
    cdef char *end = numbers + total_bytes
    cdef int at
    while numbers < end:
        for at in range(size // 2):
            numbers[at], numbers[size - 1 - at] = numbers[size - 1 - at], numbers[at]
        numbers += size


cdef inline void _convert(Conversion conversion, char *source, char *between, char *target,
                          int64_t count) noexcept nogil:
    conversion.first(source, between if conversion.second else target, count)
    if conversion.second:
        conversion.second(between, target, count)


cdef inline void _copy(const Call *calls, char *source, char *target, Prefetcher *prefetcher) noexcept nogil:
    cdef char *data[2]
    data[0], data[1] = target, source
    run_calls(calls, data, False, prefetcher)


cdef inline bint _casts_in_place(const Stage *stage, const Packing *packing,
                                 const char *array) noexcept nogil:
    return (
        stage.inward.first and packing.is_verbatim and not stage.swap_size
        and <size_t>array % stage.stored_size == 0
    )


cdef void _pack(const Plan *plan, const Stage *stage, const Packing *packing, char *array, char *packed,
                const Workspace *space) noexcept nogil:
    cdef char *buffers = space.start + plan.conversion_offset
    cdef char *stored = buffers if stage.inward.first else packed
    if _casts_in_place(stage, packing, array):
        stored = array
    else:
        if packing.has_gaps:
            memset(stored, 0, packing.elements * stage.stored_size)
        _copy(packing.inward, array, stored, space.prefetcher)
    if stage.swap_size:
        _swap_bytes(stored, packing.elements * stage.stored_size, stage.swap_size)
    if stage.inward.first:
        _convert(stage.inward, stored, buffers + plan.conversion_bytes, packed, packing.elements)


cdef void _deliver(const Run *run, const Workspace *space, int edge, char *sums) noexcept nogil:
    """Scale a finished block of sums, and write it to the output."""
    cdef const Plan *plan = run.plan
    cdef const Stage *stage = plan.stages
    cdef const Packing *packing = plan.shapes[edge].packings
    cdef char *buffers = space.start + plan.conversion_offset
    cdef char *array = space.corner[0]
    cdef char *old = space.start + plan.spare_offset if run.accumulate else NULL
    if old:
        _pack(plan, stage, packing, array, old, space)
    if run.alpha or old:
        plan.axpby(sums, run.alpha, old, run.beta, packing.elements * plan.output_size)
    if _casts_in_place(stage, packing, array):
        _convert(stage.outward, sums, buffers + plan.conversion_bytes, array, packing.elements)
        return
    if stage.outward.first:
        _convert(stage.outward, sums, buffers + plan.conversion_bytes, buffers, packing.elements)
        sums = buffers
    if stage.swap_size:
        _swap_bytes(sums, packing.elements * stage.stored_size, stage.swap_size)
    _copy(packing.outward, sums, array, space.prefetcher)


cdef inline void _compute_block(const Plan *plan, const Workspace *space, int edge, char *sums,
                                bint accumulate) noexcept nogil:
    cdef const Shape *shape = &plan.shapes[edge]
    cdef const Stage *stage
    cdef char *source
    cdef int at
    for at in range(1, plan.operand_count):
        space.kernel_data[at] = space.block[at]
    space.kernel_data[0], space.kernel_data[plan.operand_count] = sums, space.start + plan.kernel_offset
    for at in range(plan.stages_output, plan.private_stages):
        stage = &plan.stages[at]
        source, space.kernel_data[stage.operand] = space.block[stage.operand], space.start + stage.offset
        if space.held[at].source != source or space.held[at].edge != edge & stage.edges:
            space.held[at] = Held(source, edge & stage.edges)
            _pack(plan, stage, &shape.packings[at], source, space.start + stage.offset, space)
    run_calls(shape.calls, space.kernel_data, accumulate, space.prefetcher)


cdef inline int64_t _work(const Call *call) noexcept nogil:
    cdef int64_t total = 0
    while call:
        total += call.work * call.reports
        call = call.next
    return total


cdef void _aim_prefetcher(const Run *run, const Workspace *space, int edge, int64_t kept,
                          int64_t summed) noexcept nogil:
    """At the block with these indices, which is the next after the current one."""
    cdef const Plan *plan = run.plan
    cdef const Shape *shape = &plan.shapes[edge]
    cdef const Footprint *footprint
    cdef const Packing *packing
    cdef Prefetcher *prefetcher = space.prefetcher
    cdef char **data = run.data
    cdef int64_t periods = 0, work = _work(shape.calls)
    cdef int at
    stop_prefetch(prefetcher)
    prefetcher.period = work
    if kept == plan.kept.blocks:
        data, kept = run.next_data, 0
        if not data:
            return
    cdef int next_edge = run.edge | _locate(&plan.kept, kept, data, space.next_corner, plan.operand_count)
    next_edge |= _locate(&plan.summed, summed, space.next_corner, space.next_block, plan.operand_count)
    prefetcher.operand_count = 0
    for at in range(MAX_PREFETCHED):
        if plan.prefetched >> at & 1 and space.next_block[at] != space.block[at]:
            footprint = &plan.shapes[next_edge].footprints[at]
            prefetcher.corners[prefetcher.operand_count] = space.next_block[at]
            prefetcher.footprints[prefetcher.operand_count] = footprint
            prefetcher.operand_count += 1
            periods += footprint.periods
    for at in range(plan.private_stages):
        if space.next_block[plan.stages[at].operand] != space.block[plan.stages[at].operand]:
            packing = &shape.packings[at]
            work += _work(packing.inward if plan.stages[at].operand else packing.outward)
    if periods:
        prefetcher.credit, prefetcher.period = 0, max(1, work // (periods + periods // 8))
        begin_operand(prefetcher)


cdef inline int64_t _runs_held(const Plan *plan, int level, int64_t runs) noexcept nogil:
    """The cascade counts its runs like digits in base CASCADE_RUN, but the last level never carries."""
    return runs % CASCADE_RUN if level + 1 < plan.cascade_levels else runs


cdef void _carry(const Plan *plan, char *levels, char *sums, int64_t size, int64_t runs) noexcept nogil:
    """Add the `runs`-th full run of blocks to the cascade."""
    cdef int level
    for level in range(plan.cascade_levels):
        if _runs_held(plan, level, runs) == 1:
            memcpy(levels, sums, size)
        else:
            plan.axpby(levels, NULL, sums, NULL, size)
        if _runs_held(plan, level, runs):
            return
        sums, levels, runs = levels, levels + plan.stages.bytes, runs // CASCADE_RUN


cdef bint _sum_blocks(const Run *run, const Workspace *space, int worker, int64_t kept, int kept_edge,
                      int64_t first, int64_t count, char *sums) noexcept nogil:
    """Add up `count` blocks of the sum. Returns False if the call was cancelled."""
    cdef const Plan *plan = run.plan
    cdef char *levels = space.start + plan.spare_offset
    cdef bint accumulate = run.accumulate and not plan.stages_output
    cdef int64_t done, size = 0, runs = (count - 1) // CASCADE_RUN
    cdef int edge, level
    if plan.stages_output:
        size = plan.shapes[kept_edge].packings.elements * plan.output_size
        memset(sums, 0, size * plan.shapes[kept_edge].packings.has_gaps)
    for done in range(count):
        if run.watch.interrupted and should_stop(run.watch, worker):
            return False
        if plan.cascade_levels and done and done % CASCADE_RUN == 0:
            _carry(plan, levels, sums, size, done // CASCADE_RUN)
            accumulate = False
        edge = kept_edge | _locate(&plan.summed, first + done, space.corner, space.block, plan.operand_count)
        if space.prefetcher and done + 1 < count:
            _aim_prefetcher(run, space, edge, kept, first + done + 1)
        elif space.prefetcher:
            _aim_prefetcher(run, space, edge, kept + 1, first)
        _compute_block(plan, space, edge, sums, accumulate)
        accumulate = True
    for level in range(plan.cascade_levels):
        if _runs_held(plan, level, runs):
            plan.axpby(sums, NULL, levels + level * plan.stages.bytes, NULL, size)
        runs //= CASCADE_RUN
    return True


cdef void _compute_task(void *context, int64_t task, int worker) noexcept nogil:
    cdef const Run *run = <Run *>context
    cdef const Plan *plan = run.plan
    cdef Workspace space = _workspace(run, worker)
    cdef int64_t piece, kept, part, first, last, pieces = plan.kept.blocks * plan.split_k
    cdef Prefetcher prefetcher
    cdef char *sums
    cdef int edge
    if plan.prefetched:
        space.prefetcher, prefetcher.line_bytes = &prefetcher, this_machine().cpu.line_bytes
    for piece in range(share_start(pieces, task, plan.task_count),
                       share_start(pieces, task + 1, plan.task_count)):
        kept, first, last = piece, 0, plan.summed.blocks
        if plan.split_k > 1:
            kept, part = piece % plan.kept.blocks, piece // plan.kept.blocks
            first, last = share_start(last, part, plan.split_k), share_start(last, part + 1, plan.split_k)
        edge = run.edge | _locate(&plan.kept, kept, run.data, space.corner, plan.operand_count)
        if plan.split_k > 1:
            sums = run.scratch + piece * plan.stages.bytes
        else:
            sums = space.start + plan.stages.offset if plan.stages_output else space.corner[0]
        if not _sum_blocks(run, &space, worker, kept, edge, first, last - first, sums):
            return
        if plan.stages_output and plan.split_k == 1:
            _deliver(run, &space, edge, sums)


cdef void _add_parts_task(void *context, int64_t task, int worker) noexcept nogil:
    """One slice of one block of a split sum. With one slice, deliver the block too."""
    cdef const Run *run = <Run *>context
    cdef const Plan *plan = run.plan
    cdef Workspace space = _workspace(run, worker)
    cdef int64_t block = task // run.tasks
    cdef int part, edge = _locate(&plan.kept, block, run.data, space.corner, plan.operand_count)
    cdef int64_t size = plan.shapes[edge].packings.elements * plan.output_size
    cdef int64_t length = round_up(divide_up(size, run.tasks), SCRATCH_ALIGNMENT)
    cdef int64_t start = task % run.tasks * length
    cdef char *sums = run.scratch + block * plan.stages.bytes + start
    for part in range(1, plan.split_k if start < size else 0):
        plan.axpby(sums, NULL, sums + part * plan.kept.blocks * plan.stages.bytes, NULL,
                   min(length, size - start))
    if run.tasks == 1:
        _deliver(run, &space, edge, sums)


cdef void _deliver_task(void *context, int64_t block, int worker) noexcept nogil:
    cdef const Run *run = <Run *>context
    cdef Workspace space = _workspace(run, worker)
    cdef int edge = _locate(&run.plan.kept, block, run.data, space.corner, run.plan.operand_count)
    _deliver(run, &space, edge, run.scratch + block * run.plan.stages.bytes)


cdef inline double _copying_cycles(int64_t size, int threads) noexcept nogil:
    """Roughly, so that the pool knows whether to wake its workers."""
    return size / (8.0 * threads)


cdef void _join_parts(Run *run) noexcept nogil:
    cdef const Plan *plan = run.plan
    cdef int64_t blocks = plan.kept.blocks
    cdef int threads = max(1, min(plan.threads, blocks * plan.split_k * plan.stages.bytes // JOIN_BYTES))
    run.tasks = divide_up(threads, blocks)
    cdef double cycles = _copying_cycles(blocks * plan.split_k * plan.stages.bytes, threads)
    run_tasks(_add_parts_task, run, blocks * run.tasks, threads, cycles, run.watch)
    if run.tasks > 1:
        run_tasks(_deliver_task, run, blocks, threads, cycles / plan.split_k, run.watch)


cdef void _pack_ahead_task(void *context, int64_t task, int worker) noexcept nogil:
    """`run.data` points at the packed copy and at the array."""
    cdef const Run *run = <Run *>context
    cdef const Stage *stage = run.stage
    cdef Workspace space = _workspace(run, worker)
    cdef int64_t block, blocks = stage.ahead.blocks
    cdef int edge
    for block in range(share_start(blocks, task, run.tasks), share_start(blocks, task + 1, run.tasks)):
        edge = run.edge | _locate(&stage.ahead, block, run.data, space.block, 2)
        _pack(run.plan, stage, &run.plan.shapes[edge].packings[stage - run.plan.stages], space.block[1],
              space.block[0], &space)


cdef void _pack_ahead(Run run, const Stage *stage, char *array, char *packed) noexcept nogil:
    cdef char *data[2]
    data[0], data[1] = packed, array
    run.data, run.stage, run.tasks = &data[0], stage, min(stage.ahead.blocks, run.plan.task_count)
    cdef double cycles = _copying_cycles(stage.ahead.blocks * stage.bytes, run.plan.threads)
    run_tasks(_pack_ahead_task, &run, run.tasks, run.plan.threads, cycles, run.watch)


cdef void pack_whole(const Plan *plan, const Stage *stage, char *array, char *packed,
                     char *scratch) noexcept nogil:
    """Pack a constant."""
    cdef Watch watch
    memset(&watch, 0, sizeof(Watch))
    _pack_ahead(Run(plan, NULL, NULL, scratch, 0, False, NULL, NULL, &watch, NULL, 0), stage, array, packed)


cdef void _run_pass(Run *run) noexcept nogil:
    cdef const Plan *plan = run.plan
    cdef const Stage *stage
    cdef int at
    for at in range(plan.private_stages, plan.private_stages + plan.shared_stages):
        stage = &plan.stages[at]
        _pack_ahead(run[0], stage, run.data[stage.operand], run.scratch + stage.offset)
        run.data[stage.operand] = run.scratch + stage.offset
    for at in range(plan.threads if plan.private_stages > plan.stages_output else 0):
        memset(_workspace(run, at).held, 0, plan.private_stages * sizeof(Held))
    if plan.task_count == 1:
        _compute_task(run, 0, 0)
    else:
        run_tasks(_compute_task, run, plan.task_count, plan.threads, plan.cycles / plan.passes.blocks,
                  run.watch)
    if plan.split_k > 1 and not run.watch.cancelled:
        _join_parts(run)


cdef void run_plan(const Plan *plan, char **data, char **next_data, char *scratch, bint accumulate,
                   Watch *watch, const char *alpha, const char *beta) noexcept nogil:
    cdef int64_t pass_
    if plan.unaligned and (<size_t>data[0] | <size_t>data[1] | <size_t>data[2]) % plan.alignment:
        plan = plan.unaligned
    if not plan.scales:
        alpha = beta = NULL
    cdef Run run = Run(plan, data, next_data, scratch, 0, accumulate, alpha, beta, watch, NULL, 0)
    if plan.passes.blocks == 1 and not plan.shared_stages:
        _run_pass(&run)
        return
    run.data, run.next_data = <char **>(scratch + plan.shared_bytes) - plan.operand_count, NULL
    for pass_ in range(plan.passes.blocks):
        if watch.cancelled:
            return
        run.edge = _locate(&plan.passes, pass_, data, run.data, plan.operand_count)
        _run_pass(&run)
        run.accumulate, run.beta = True, NULL
