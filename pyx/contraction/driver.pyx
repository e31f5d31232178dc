"""Run a job: walk its blocks, pack, call the kernels, unpack. Nothing here knows an element's type.

The summed loops are innermost, so each block of the output is finished in one visit and written once. A
task is a run of such blocks. Where they are too few to share, the sum is split into parts, which are then
added in a fixed order.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from shapetools._contraction.blas cimport run_matrix_product
from shapetools._kernels.block cimport run_fed_block
from shapetools._kernels.feed cimport MAX_FED_OPERANDS, Feed, Footprint, begin_operand, stop_feed
from shapetools._contraction.build cimport BlockShape, Conversion, Job, Loop, Stage, Transfer
from shapetools._runtime.pool cimport run_tasks, share_start, should_stop
from shapetools._contraction.strategy cimport CASCADE_RUN


cdef struct Call:
    const Job *job
    char **data
    char **next_data
    char *scratch
    bint accumulate
    Controls *controls


# Which block a stage's buffer holds, so that one that stays put is packed once.
cdef struct Packed:
    const char *source
    int64_t edge


# One worker's scratch.
cdef struct Bench:
    char *start
    char **corner  # per operand: where the current block of the output begins
    char **block  # and the current block of the sum
    char **kernel_data  # and what the kernel gets for that
    char **next_corner  # as above, for the block after this one
    char **next_block
    Packed *packed
    Feed *feed  # NULL if nothing is prefetched


cdef inline Bench _bench(const Call *call, int worker) noexcept nogil:
    cdef char *start = call.scratch + call.job.shared_bytes + worker * call.job.worker_bytes
    cdef char **words = <char **>start
    cdef int count = call.job.operand_count
    return Bench(start, words, words + count, words + 2 * count, words + 3 * count, words + 4 * count,
                 <Packed *>(words + 5 * count), NULL)


cdef inline int _locate(const Loop *loops, int loop_count, int64_t index, char **origin, char **block,
                        int operand_count) noexcept nogil:
    """Point `block` at the block with this index. Returns the loops that are at a shorter last block."""
    cdef int at, operand, edge = 0
    cdef int64_t position
    for operand in range(operand_count):
        block[operand] = origin[operand]
    for at in range(loop_count):
        position = index % loops[at].count
        index //= loops[at].count
        if position == loops[at].count - 1:
            edge |= loops[at].edge
        for operand in range(operand_count):
            block[operand] += position * loops[at].steps[operand]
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


cdef inline bint _casts_in_place(const Stage *stage, const Transfer *transfer, const char *array,
                                 int64_t size) noexcept nogil:
    return stage.inward.first and transfer.is_verbatim and not stage.swap_size and <size_t>array % size == 0


cdef void _pack(const Job *job, const Stage *stage, const Transfer *transfer, char *array, char *packed,
                const Bench *bench) noexcept nogil:
    cdef char *scratch = bench.start
    cdef char *stored = scratch + job.conversion_offset if stage.inward.first else packed
    if _casts_in_place(stage, transfer, array, transfer.inward.size):
        stored = array
    else:
        transfer.inward.kernel(&transfer.inward, array, stored, bench.feed)
    if stage.swap_size:
        _swap_bytes(stored, transfer.elements * transfer.inward.size, stage.swap_size)
    if stage.inward.first:
        _convert(stage.inward, stored, scratch + job.conversion_offset + job.conversion_bytes, packed,
                 transfer.elements)


cdef void _unpack(const Job *job, const Stage *stage, const Transfer *transfer, char *array, char *packed,
                  const Bench *bench) noexcept nogil:
    cdef char *scratch = bench.start
    cdef bint in_place = _casts_in_place(stage, transfer, array, transfer.outward.size)
    cdef char *stored = packed
    if stage.outward.first:
        stored = array if in_place else scratch + job.conversion_offset
        _convert(stage.outward, packed, scratch + job.conversion_offset + job.conversion_bytes, stored,
                 transfer.elements)
    if stage.swap_size:
        _swap_bytes(stored, transfer.elements * transfer.outward.size, stage.swap_size)
    if not in_place:
        transfer.outward.kernel(&transfer.outward, stored, array, bench.feed)


cdef inline void _add_into(const Job *job, char *total, const char *term) noexcept nogil:
    job.blend(total, NULL, term, NULL, job.output_bytes, NULL, NULL)


cdef void _deliver(const Call *call, const Bench *bench, int edge, char *sums) noexcept nogil:
    """Scale a finished block of sums, and write it to the output."""
    cdef const Job *job = call.job
    cdef const Transfer *transfer = job.shapes[edge].transfers
    cdef const char *alpha = call.controls.alpha if job.scales else NULL
    cdef const char *beta = call.controls.beta if job.scales else NULL
    cdef char *old = NULL
    if call.accumulate:
        old = bench.start + job.spare_offset
        _pack(job, job.stages, transfer, bench.corner[0], old, bench)
    if alpha or old:
        job.blend(sums, alpha, old, beta, transfer.elements * job.working_size, NULL, NULL)
    _unpack(job, job.stages, transfer, bench.corner[0], sums, bench)


cdef inline void _compute_block(const Job *job, const Bench *bench, int edge, char *sums,
                                bint accumulate) noexcept nogil:
    cdef const BlockShape *shape = &job.shapes[edge]
    cdef const Stage *stage
    cdef Packed *packed
    cdef int at
    for at in range(1, job.operand_count):
        bench.kernel_data[at] = bench.block[at]
    bench.kernel_data[0] = sums
    for at in range(job.output_is_staged, job.stage_count):
        stage, packed = &job.stages[at], &bench.packed[at]
        bench.kernel_data[stage.operand] = bench.start + stage.offset
        if packed.source != bench.block[stage.operand] or packed.edge != edge & stage.edges:
            packed[0] = Packed(bench.block[stage.operand], edge & stage.edges)
            _pack(job, stage, &shape.transfers[at], bench.block[stage.operand], bench.start + stage.offset,
                  bench)
    for at in range(shape.pass_count):
        run_fed_block(&shape.passes[at], bench.kernel_data, accumulate, bench.feed)


cdef void _carry(const Job *job, char *levels, char *sums, int64_t runs) noexcept nogil:
    """Add the `runs`-th full run of blocks to the cascade, which carries like digits in base CASCADE_RUN."""
    cdef int level = 0
    _add_into(job, levels, sums)
    while runs % CASCADE_RUN == 0 and level + 1 < job.cascade_levels:
        _add_into(job, levels + job.output_bytes, levels)
        memset(levels, 0, job.output_bytes)
        levels += job.output_bytes
        runs //= CASCADE_RUN
        level += 1


cdef void _aim_feed(const Call *call, const Bench *bench, int edge, int64_t kept,
                    int64_t summed) noexcept nogil:
    """Point the feed at the block with these indices, which is the next after the current one."""
    cdef const Job *job = call.job
    cdef const BlockShape *shape = &job.shapes[edge]
    cdef const Footprint *footprint
    cdef Feed *feed = bench.feed
    cdef char **data = call.data
    cdef int64_t periods = 0, work = shape.feed.work
    cdef int at
    stop_feed(feed)
    if kept == job.kept_blocks:
        data, kept = call.next_data, 0
        if not data:
            return
    cdef int next_edge = _locate(job.loops, job.kept_loop_count, kept, data, bench.next_corner,
                                 job.operand_count)
    next_edge |= _locate(job.loops + job.kept_loop_count, job.summed_loop_count, summed, bench.next_corner,
                         bench.next_block, job.operand_count)
    feed.operand_count = 0
    for at in range(MAX_FED_OPERANDS):
        if job.fed >> at & 1 and bench.next_block[at] != bench.block[at]:
            footprint = &job.shapes[next_edge].feed.footprints[at]
            feed.corners[feed.operand_count] = bench.next_block[at]
            feed.footprints[feed.operand_count] = footprint
            feed.operand_count += 1
            periods += footprint.periods
    for at in range(job.stage_count):
        if bench.next_block[job.stages[at].operand] != bench.block[job.stages[at].operand]:
            work += shape.transfers[at].work
    if periods:
        feed.credit, feed.period = 0, max(1, work // (periods + periods // 8))
        begin_operand(feed)


cdef bint _sum_blocks(const Call *call, const Bench *bench, int worker, int64_t kept, int kept_edge,
                      int64_t first, int64_t count, char *sums) noexcept nogil:
    """Add up `count` blocks of the sum. Returns False if the call was cancelled."""
    cdef const Job *job = call.job
    cdef char *levels = bench.start + job.spare_offset
    cdef bint accumulate = call.accumulate and not job.output_is_staged
    cdef int64_t done
    cdef int edge, level
    memset(levels, 0, job.cascade_levels * job.output_bytes)
    for done in range(count):
        if call.controls.watch.interrupted and should_stop(&call.controls.watch, worker):
            return False
        if job.cascade_levels and done and done % CASCADE_RUN == 0:
            _carry(job, levels, sums, done // CASCADE_RUN)
            accumulate = False
        edge = _locate(job.loops + job.kept_loop_count, job.summed_loop_count, first + done, bench.corner,
                       bench.block, job.operand_count)
        if bench.feed and done + 1 < count:
            _aim_feed(call, bench, kept_edge | edge, kept, first + done + 1)
        elif bench.feed:
            _aim_feed(call, bench, kept_edge | edge, kept + 1, first)
        _compute_block(job, bench, kept_edge | edge, sums, accumulate)
        accumulate = True
    for level in range(job.cascade_levels):
        _add_into(job, sums, levels + level * job.output_bytes)
    return True


cdef void _run_task(void *context, int64_t task, int worker) noexcept nogil:
    cdef const Call *call = <Call *>context
    cdef const Job *job = call.job
    cdef Bench bench = _bench(call, worker)
    cdef int64_t piece, first, last, pieces = job.kept_blocks * job.parts
    cdef char *sums
    cdef Feed feed
    cdef int edge
    if job.fed:
        bench.feed = &feed
    cdef int64_t first_piece = share_start(pieces, task, job.task_count)
    for piece in range(first_piece, share_start(pieces, task + 1, job.task_count)):
        edge = _locate(job.loops, job.kept_loop_count, piece % job.kept_blocks, call.data, bench.corner,
                       job.operand_count)
        first, last = 0, job.summed_blocks
        if job.parts > 1:
            sums = call.scratch + piece * job.output_bytes
            first = share_start(job.summed_blocks, piece // job.kept_blocks, job.parts)
            last = share_start(job.summed_blocks, piece // job.kept_blocks + 1, job.parts)
        else:
            sums = bench.start + job.stages.offset if job.output_is_staged else bench.corner[0]
        if not _sum_blocks(call, &bench, worker, piece % job.kept_blocks, edge, first, last - first, sums):
            return
        if job.output_is_staged and job.parts == 1:
            _deliver(call, &bench, edge, sums)


cdef void _join_parts(const Call *call) noexcept nogil:
    cdef const Job *job = call.job
    cdef Bench bench = _bench(call, 0)
    cdef int64_t block
    cdef char *sums
    cdef int part, edge
    for block in range(job.kept_blocks):
        sums = call.scratch + block * job.output_bytes
        for part in range(1, job.parts):
            _add_into(job, sums, sums + part * job.kept_blocks * job.output_bytes)
        edge = _locate(job.loops, job.kept_loop_count, block, call.data, bench.corner, job.operand_count)
        _deliver(call, &bench, edge, sums)


cdef void run_job(const Job *job, char **data, char **next_data, char *scratch, bint accumulate,
                  Controls *controls) noexcept nogil:
    """`data` points at the output and each input; `scratch` has `scratch_bytes(job)`, aligned to a line.

    `next_data` is what the job will run on next, or NULL.
    """
    cdef Call call = Call(job, data, next_data, scratch, accumulate, controls)
    cdef int worker
    if job.blas:
        run_matrix_product(job.blas, data, &controls.watch)
        return
    if job.stage_count > job.output_is_staged:
        for worker in range(job.threads):
            memset(_bench(&call, worker).packed, 0, job.stage_count * sizeof(Packed))
    if job.threads == 1 and job.task_count == 1:
        _run_task(&call, 0, 0)
    else:
        run_tasks(_run_task, &call, job.task_count, job.threads, job.cycles, &controls.watch)
    if job.parts > 1 and not controls.watch.cancelled:
        _join_parts(&call)
