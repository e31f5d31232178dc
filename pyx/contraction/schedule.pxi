# The choices that follow from a strategy and its blocks: the order of the loops, what is prefetched or packed
# ahead, and how threads share the work. Each is a pure function of the problem and the machine.

cdef enum:
    PASS_CYCLES = 100_000  # for each thread, over which the wait for the slowest at its end costs little
    LONG_TILE = 48  # from this many terms on, a tile outlasts a fetch from memory


cdef inline uint64_t row_axes(const Strategy *strategy) noexcept:
    """In dot products, B's columns are rows too."""
    if not strategy.a:
        return strategy.roles[<int>BATCH]
    return strategy.roles[<int>M] | (strategy.roles[<int>N] if strategy.lanes == K_LANES else 0)


cdef int64_t row_step(const Strategy *strategy, const int64_t *box, int index) noexcept:
    """The bytes between the rows that a kernel takes together; 0 if it is shared by them, or packed."""
    cdef const Array *array = &strategy.problem.operands[index]
    cdef uint64_t rows = row_axes(strategy)
    cdef int axis
    cdef bint takes_rows = strategy.a or strategy.lanes == K_LANES or (
        volume(box, strategy.lane_set) <= strategy.lane_count
        and volume(box, strategy.roles[<int>K]) > MAX_SHORT_SUM
    )
    if takes_rows and not is_packed(strategy, index):
        for axis in array.order[:array.rank]:
            if has(rows, axis) and box[axis] > 1:
                return llabs(array.strides[axis])
    return 0


cdef inline bint _is_elementwise_pass(const Strategy *strategy, const int64_t *box) noexcept:
    return (
        not strategy.a and strategy.lanes == BATCH_LANES and strategy.problem.semiring == PLUS_TIMES
        and volume(box, strategy.roles[<int>K]) * (strategy.problem.operand_count - 1) <= 2
    )


cdef bint _should_interleave_rows(const Strategy *strategy, const int64_t *box) noexcept:
    """The hardware follows one stream per page, and is slow to start each.

    On Zen 3, taking neighbouring rows together halves its rate if they are short, and costs 10% at 24 KB.
    """
    cdef uint64_t summed = strategy.roles[<int>K] | strategy.lane_set
    cdef bint has_dots = strategy.lanes == K_LANES or not strategy.lane_set
    cdef const Array *array
    cdef int64_t step, line = cpu.line_bytes
    cdef int index
    if _is_elementwise_pass(strategy, box):  # four streams in each of its few arrays are a tenth faster
        return strategy.problem.operands[0].reuse_distance > machine.l2_bytes
    for index in range(strategy.problem.operand_count):
        array = &strategy.problem.operands[index]
        step = row_step(strategy, box, index) if array.reuse_distance > machine.l2_bytes else 0
        if step >= 2 * line and (
            step < cpu.page_bytes or has_dots and step <= reach(array, box, summed, line).run_bytes + line
        ):
            # Rows that share their cache lines stay together.
            return not (strategy.a and 0 < row_step(strategy, box, strategy.a) < line)
    return False


cdef void order_loops(Trial *trial, double kernel_cycles) noexcept:
    """The summed loops are innermost, so that one visit finishes a block of the output, or else outermost.

    Either way, one input's block may stay in the cache, and packed, while the innermost loops run.
    """
    cdef const Strategy *strategy = trial.strategy
    cdef const Problem *problem = trial.problem
    cdef const Array *array = problem.operands
    cdef const int64_t *entries = trial.sizes.entries
    cdef Schedule *schedule = trial.schedule
    cdef double bytes, saving, most = 0
    cdef int index
    schedule.stages_output = trial.summed > CASCADE_RUN and is_inexact(array.seen)
    schedule.k_outermost = (
        trial.summed > 1 and strategy.family.may_put_k_outermost and not schedule.stages_output
        and same_bits(array.stored, array.seen) and same_bits(array.via, array.seen)
        and trial.kept >= 4 * problem.threads and kernel_cycles > PASS_CYCLES * trial.summed * problem.threads
        and trial.cut & strategy.roles[<int>M] != 0
    )
    trial.passes = trial.summed if schedule.k_outermost else 1
    schedule.held = schedule.shared = schedule.prefetched = 0
    schedule.footprint = 0
    for index in range(problem.operand_count if trial.sizes.blocked else 0):
        array = &problem.operands[index]
        bytes = <double>volume(schedule.box, array.axes) * array.size
        schedule.footprint += bytes * (1 + is_packed(strategy, index))
        if (
            index and trial.summed == trial.passes and trial.cut & array.axes
            and bytes <= 0.75 * machine.l2_bytes
        ):
            saving = (
                bytes * (1 - 1 / _blocks_along(trial, ~array.axes, True))
                * (1 + 2 * is_packed(strategy, index))
            )
            if saving > most:
                schedule.held, most = index, saving
    schedule.prefetches_panels = (
        strategy.lanes == N_LANES and cpu.prefetches_panels and entries[<int>K] >= LONG_TILE
        and entries[<int>M] > 4 * strategy.mr and entries[<int>N] >= 2 * strategy.nr
        and problem.operands[strategy.a].reuse_distance > machine.l2_bytes
    )
    schedule.interleaves_rows = trial.sizes.blocked and _should_interleave_rows(strategy, schedule.box)


cdef bint packs_ahead(Trial *trial, int index, double block_bytes, double visits) noexcept:
    """Whether all of an input's blocks are packed before they are used, rather than at each visit."""
    cdef const Problem *problem = trial.problem
    cdef const Array *array = &problem.operands[index]
    if index >= 64 or not (array.constant or visits >= 3):
        return False
    cdef double bytes = block_bytes * _blocks_along(trial, array.axes, True) / trial.passes
    cdef double room = min(max(machine.l3_bytes / 2, problem.operands[0].bytes / 8),
                           problem.scratch_limit / 2)
    if not array.constant:
        if trial.shared_bytes + bytes > room or bytes * visits < 4 * machine.l2_bytes:
            return False
        trial.shared_bytes += bytes
    trial.schedule.shared |= only(index)
    return True


cdef inline double _saturating_threads(const Trial *trial) noexcept:
    return 1 + cpu.saturating_share * (trial.problem.cores - 1)


cdef inline bint _is_read_by_kernel(const Trial *trial, int index) noexcept:
    """If not, it is fetched in a burst of packing, which the kernel's work cannot hide."""
    return not is_packed(trial.strategy, index) or has(trial.schedule.shared, index)


cdef inline bint _is_prefetched_by_kernel(const Trial *trial, int index) noexcept:
    if not _is_read_by_kernel(trial, index):
        return False
    if trial.sizes.is_linear:  # it looks a page ahead, in vain if the runs are no longer
        return trial.fetches[index].lines * cpu.line_bytes > 2 * cpu.page_bytes * trial.fetches[index].runs
    return trial.schedule.prefetches_panels and index != 3 - trial.strategy.a


cdef void choose_prefetch(Trial *trial, Workload *workload) noexcept:
    """Prefetch an operand's next block if there is room for it, and that costs less than it hides."""
    cdef const Strategy *strategy = trial.strategy
    cdef Schedule *schedule = trial.schedule
    if not trial.events.l3_line + trial.events.memory_line:
        return
    cdef Totals totals = _totals(workload, &cpu.prices)
    cdef double slowing = max(trial.problem.threads / _saturating_threads(trial), 1)
    cdef double transfers = totals.l3 + slowing * totals.memory, share, gain
    cdef double hidden = cpu.prices.exposed_unprefetched * min(totals.work, transfers)
    cdef double room = machine.l2_bytes * (1 if is_tiled(strategy) else 1 / 3.0)  # its output needs none
    cdef const Fetch *fetch
    cdef int index
    for index in range(min(trial.problem.operand_count, MAX_PREFETCHED)):
        fetch = &trial.fetches[index]
        if not fetch.lines:
            continue
        share = (
            fetch.lines * (fetch.far.l3 * price.l3_line + slowing * fetch.far.memory * price.memory_line)
            / transfers
        )
        if (
            not cpu.prefetches_streams and _is_read_by_kernel(trial, index)
            and fetch.unforeseen * cpu.page_bytes < fetch.lines * RAMP_LINES * cpu.line_bytes
        ):
            workload.unprefetched -= share  # by the hardware, in streams of more than a page
            continue
        gain = share * hidden + fetch.unforeseen * (
            fetch.far.l3 * price.l3_wait + fetch.far.memory * price.memory_wait
        )
        if not _is_prefetched_by_kernel(trial, index):
            if not fetch.may_prefetch or schedule.footprint > room:
                continue
            if gain <= (fetch.lines + fetch.runs) * price.prefetch:
                continue
            schedule.prefetched |= only(index)
            trial.events.prefetch += fetch.lines + fetch.runs
        count_waits(trial.events, fetch, -1)
        workload.unprefetched -= share


cdef double _borders(const Trial *trial, int threads) noexcept:
    """Threads share out the outermost loop. The shorter its stride in the output, the more they meet."""
    cdef const Problem *problem = trial.problem
    cdef const Array *output = problem.operands
    cdef uint64_t axes = trial.cut & output.axes
    if not axes:
        return 0
    axes = axes & problem.operands[trial.schedule.held].axes or axes
    cdef int axis = last_in_memory(largest_with(problem, axes), axes)
    cdef double share = <double>llabs(output.strides[axis]) * problem.extents[axis] / threads
    return trial.passes * output.bytes / max(share, cpu.line_bytes) / threads


cdef inline double _busiest_share(const Trial *trial, int split_k, int threads) noexcept:
    """Threads never run at quite the same speed, so the last task is often waited for."""
    if not trial.sizes.blocked:
        return 1.0 / threads
    cdef double rounds = divide_up(<int64_t>trial.kept * split_k, threads)
    cdef double share = (rounds + 0.1) * divide_up(<int64_t>trial.summed, split_k) / trial.full
    # Shorter last blocks are spread among the threads, if each has several.
    return min(share, (1 + 0.5 / rounds) / threads if rounds > 4 else 1)


cdef void share_work(const Trial *trial, Workload *workload) noexcept:
    """Take the threads that repay their start. If the output has too few blocks, try splitting the sum."""
    cdef Schedule *schedule = trial.schedule
    schedule.threads = schedule.split_k = 1
    workload.work_share = workload.memory_share = 1
    if trial.problem.threads == 1:
        return
    cdef Totals totals = _totals(workload, &cpu.prices), joined = totals
    cdef double best = _shared_out(totals, 1, 1), saturating = _saturating_threads(trial)
    if best < 2 * cpu.thread_cycles:
        return
    cdef double room = trial.problem.scratch_limit - trial.shared_bytes
    cdef int threads = <int>min(
        trial.problem.threads, best / cpu.thread_cycles, room / max(trial.private_bytes, 1),
        max(sqrt(best / (trial.passes * price.worker)), 2),  # where one more would cost what it saves
        2 * saturating * (1 + (totals.work + totals.l3) / max(totals.memory, 1)),  # memory gives no more
    )
    if threads < 2:
        return
    cdef double kept = trial.kept if trial.sizes.blocked else 8 * threads
    cdef double block_bytes = (
        SCRATCH_ALIGNMENT
        + <double>volume(schedule.box, trial.problem.operands[0].axes) * trial.problem.operands[0].size
    )
    cdef double parts, lines, share, joins, borders, cycles, best_lines = 0, best_joins = 0
    cdef int used, split_k
    block_bytes = max(block_bytes, trial.output_bytes)
    for parts in (1, threads // kept, 2 * threads / kept + 0.999):
        split_k = <int>max(min(parts, trial.summed / trial.passes), 1)
        used = <int>min(threads, kept * split_k)
        lines = kept * split_k * block_bytes / cpu.line_bytes if split_k > 1 else 0
        if used < 2 or (parts != 1 and (split_k == 1 or kept >= 4 * threads)) or (
            lines * cpu.line_bytes > min(used * machine.l2_bytes,
                                         room - used * (trial.private_bytes + 2 * block_bytes))
            and lines
        ):
            continue
        share, joins = _busiest_share(trial, split_k, used), trial.passes + (split_k > 1)
        borders = _borders(trial, used) if split_k == 1 else 0
        joined.work = totals.work + lines * (price.memory_wait / 4 + 2 * price.vector)
        cycles = _shared_out(joined, share, max(share, 1 / saturating))
        cycles += joins * (price.fork_join + used * price.worker) + borders * price.shared_line
        if cycles < best:
            best, best_lines, best_joins, trial.events.shared_line = cycles, lines, joins, borders
            schedule.threads, schedule.split_k = used, split_k
            workload.work_share, workload.memory_share = share, max(share, 1 / saturating)
    trial.events.memory_wait += best_lines / 4  # another core's cache is about that far
    trial.events.vector += 2 * best_lines
    trial.events.fork_join += best_joins
    trial.events.worker = best_joins * schedule.threads
    schedule.stages_output |= schedule.split_k > 1
