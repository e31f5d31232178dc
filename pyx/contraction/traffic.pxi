# What it takes to bring the operands' blocks from wherever they are, and to pack them.

cdef inline Residence _residence(double reuse_distance) noexcept nogil:
    if reuse_distance <= machine.l2_bytes:
        return Residence(0, 0)
    cdef double missed = min(max(1 - cpu.l3_share * machine.l3_bytes / reuse_distance, 0) * 1.25, 1)
    return Residence(min(reuse_distance / machine.l2_bytes - 1, 1) - missed, missed)


cdef double byte_cycles(double reuse_distance) noexcept nogil:
    cdef Residence far = _residence(reuse_distance)
    cdef double line = price.l2_line + price.vector + far.l3 * price.l3_line + far.memory * price.memory_line
    return line / cpu.line_bytes


cdef inline Fetch _fetch(Reach span, double blocks, double visits, double first, double later) noexcept:
    """Each block is visited once at the first reuse distance, and after that at the later one."""
    cdef Residence one = _residence(first), other = _residence(min(first, later))
    cdef double runs = blocks * visits * span.runs, share = 1 / visits
    one = Residence(other.l3 + (one.l3 - other.l3) * share,
                    other.memory + (one.memory - other.memory) * share)
    cdef double lines = runs * (span.run_bytes / cpu.line_bytes + 0.75)
    return Fetch(lines, runs, min(lines, runs * RAMP_LINES), one, False)


cdef inline void _count_transfers(Events *events, const Fetch *fetch, bint is_written) noexcept:
    """A line that is written at the end of one run and the start of another travels twice."""
    events.l2_line += fetch.lines * (fetch.lines * cpu.line_bytes > machine.l1_bytes / 2)
    events.l3_line += (fetch.lines + fetch.runs * is_written) * fetch.far.l3
    events.memory_line += fetch.lines * fetch.far.memory
    events.memory_run += fetch.runs * fetch.far.memory * (1 + is_written)


cdef inline void count_waits(Events *events, const Fetch *fetch, double sign) noexcept:
    events.l3_wait += sign * fetch.unforeseen * fetch.far.l3
    events.memory_wait += sign * fetch.unforeseen * fetch.far.memory


cdef void _count_packing(const Trial *trial, const Array *array, const Copy *copy, double bytes,
                         double times) noexcept:
    cdef double footprint = trial.schedule.footprint, lines = times * bytes / cpu.line_bytes
    trial.events.block += times
    count_copy(trial.events, copy, times)
    trial.events.vector += times * array.converts * bytes / VECTOR_BYTES
    trial.events.spilled_line += lines * min(max(footprint / machine.l1_bytes - 0.75, 0), 1)
    trial.events.l3_wait += 2 * lines * _residence(1.5 * footprint).l3


cdef inline int _role_of(const Strategy *strategy, int axis) noexcept:
    cdef int role
    for role in range(<int>ROLE_COUNT):
        if has(strategy.roles[role], axis):
            return role
    return lane_role(strategy)


cdef inline uint64_t _axes_inside(const Strategy *strategy, int role) noexcept:
    """Those that a kernel goes through for each step in this role. Its loops nest as the roles do."""
    cdef uint64_t axes = strategy.lane_set if lane_role(strategy) > role else 0
    for role in range(role + 1, <int>ROLE_COUNT):
        axes |= strategy.roles[role]
    return axes


cdef double _unforeseen_share(const Trial *trial, int index) noexcept:
    """Of the lines of an operand in place, those that the hardware does not prefetch.

    It misses the start of each stream, and more if there are many side by side. A stream goes on into the
    next axis in memory if the kernel's loops do.
    """
    cdef const Strategy *strategy = trial.strategy
    cdef const Array *array = &trial.problem.operands[index]
    cdef const int64_t *box = trial.sizes.box
    if not trial.sizes.is_streamed or (trial.sizes.partial_share > 0.3 and has_lanes(strategy, index)):
        return 1  # AMD's does not follow masked accesses
    if not trial.sizes.blocked or trial.sizes.is_linear:
        return 0
    cdef uint64_t ahead = array.axes, inside = 0
    cdef uint64_t rows = row_axes(strategy) if row_step(strategy, box, index) >= 2 * cpu.line_bytes else 0
    cdef double streams, surplus, stride, run = array.stored_size, parts = 1, least = 1
    cdef int axis, role
    for axis in array.order[:array.rank]:
        ahead, stride = ahead ^ only(axis), llabs(array.strides[axis])
        if box[axis] == 1:
            continue
        if stride > run + cpu.line_bytes or has(inside, axis):
            break
        run += stride * (box[axis] - 1)
        if run <= 2 * cpu.line_bytes:  # a tile takes so little at once
            continue
        if has(rows, axis) and trial.schedule.interleaves_rows:
            parts = min(strategy.mr, volume(box, rows & array.axes))
        elif has(rows, axis) or parts > 1:
            break
        role = _role_of(strategy, axis)
        inside = _axes_inside(strategy, role)
        streams = volume(box, ahead & inside) * max(parts, trial.far_inputs)
        surplus = max(streams / cpu.hardware_streams - 1, 0) / 3
        least = min(least, surplus + RAMP_LINES * cpu.line_bytes * parts / run)
        if trial.sizes.has_edge_tiles and role == N:
            break
    return least


cdef Fetch _count_operand(Trial *trial, int index) noexcept:
    """All but its waits, which depend on what is prefetched."""
    cdef const Strategy *strategy = trial.strategy
    cdef const Array *array = &trial.problem.operands[index]
    cdef Schedule *schedule = trial.schedule
    cdef Reach span = reach(array, schedule.box, array.axes, cpu.line_bytes)
    cdef double own = _blocks_along(trial, array.axes, False), visits = 1, bytes
    cdef double later = (
        2 * span.runs * span.run_bytes * _blocks_along(trial, array.axes & ~strategy.roles[<int>BATCH], False)
    )
    cdef int inner = array.order[0] if array.rank else 0
    if has(trial.cut & array.axes, inner) and trial.along[inner] < trial.whole_along[inner]:
        # However short the last block of a row is, it fetches a line.
        own *= 1 + cpu.line_bytes / (<double>trial.problem.extents[inner] * llabs(array.strides[inner]))
    if index == 0:
        visits = trial.passes
    elif index != schedule.held and trial.cut & array.axes:
        visits, later = _blocks_along(trial, ~array.axes, True), later / trial.passes
    cdef Fetch fetch = _fetch(span, own, visits, array.reuse_distance, later)
    cdef bint is_far = fetch.far.l3 + fetch.far.memory > 0
    fetch.may_prefetch = is_far and span.runs <= MAX_STARTS and (trial.cut & array.axes != 0 or not trial.cut)
    if trial.sizes.blocked and crowds(span, machine.l2_bytes, machine.l2_bytes // 16):
        fetch.may_prefetch = False
    if index == 0 and strategy.streams_output:  # its whole lines travel one way, and must not be prefetched
        fetch.lines, fetch.may_prefetch = (fetch.lines + fetch.runs) / 2, False
    if not is_packed(strategy, index) and not (index == 0 and schedule.stages_output):
        if is_far:
            fetch.unforeseen = max(fetch.unforeseen, fetch.lines * _unforeseen_share(trial, index))
        return fetch

    cdef Layout layout
    cdef Copy copy
    strategy.family.lay_out(&layout, strategy, schedule.box, index)
    describe_packing(&copy, array, &layout, schedule.box)
    bytes = layout.elements * array.size + SCRATCH_ALIGNMENT
    fetch.unforeseen = fetch.unforeseen if copy.is_streamed else fetch.lines
    schedule.excess *= max(_over(copy.starts, MAX_STARTS), _over(bytes, 0.75 * machine.l2_bytes))
    if array.converts:
        trial.private_bytes += (
            2 * (layout.elements * max(array.stored_size, size_of(array.via)) + SCRATCH_ALIGNMENT)
        )
    if trial.sizes.blocked and not copy.is_streamed and crowds(span, machine.l1_bytes, cpu.page_bytes):
        trial.events.l1_conflict += fetch.lines
    if index == 0:
        trial.output_bytes = bytes
        visits += visits - (trial.problem.update == WRITE)  # its old values are packed too
    if index == 0 or not packs_ahead(trial, index, bytes, visits):
        trial.private_bytes += bytes
        _count_packing(trial, array, &copy, bytes, own * visits)
        return fetch
    if array.constant:
        fetch = _fetch(one_run(bytes), own, visits, array.reuse_distance, later)
    else:
        fetch = _fetch(span, own, 1, array.reuse_distance, 0)
        fetch.unforeseen = fetch.unforeseen if copy.is_streamed else fetch.lines
        _count_packing(trial, array, &copy, bytes, own)
        _count_transfers(trial.events, &fetch, False)
        count_waits(trial.events, &fetch, 1)
        trial.events.fork_join += trial.passes * (trial.problem.threads > 1)
        later = max(later, 2.0 * machine.l2_bytes)
        fetch = _fetch(one_run(bytes), own, visits + 1, later, later)
    return fetch


cdef void count_traffic(Trial *trial) noexcept:
    cdef const Problem *problem = trial.problem
    cdef const Array *array
    cdef double table_bytes = trial.sizes.entries[<int>BATCH] * item_size(problem.operand_count - 1)
    cdef Fetch fetch
    cdef int index
    trial.private_bytes = trial.sizes.kernel_bytes
    trial.shared_bytes = trial.output_bytes = trial.far_inputs = 0
    for index in range(1, problem.operand_count):
        trial.far_inputs += problem.operands[index].bytes > machine.l2_bytes
    for index in range(problem.operand_count):
        array = &problem.operands[index]
        fetch.lines = 0
        if (
            array.reuse_distance > machine.l2_bytes or array.bytes > machine.l1_bytes / 2
            or is_packed(trial.strategy, index) or (index == 0 and trial.schedule.stages_output)
        ):
            fetch = _count_operand(trial, index)
            _count_transfers(trial.events, &fetch, index == 0)
            count_waits(trial.events, &fetch, 1)
        if index < MAX_PREFETCHED:
            trial.fetches[index] = fetch
    if trial.sizes.blocked:
        trial.events.spilled_line += (
            trial.full * table_bytes / cpu.line_bytes * min(2 * table_bytes / machine.l1_bytes, 1)
        )
    if trial.private_bytes or trial.cut:  # or else it is one call of a kernel
        trial.events.block += trial.kept * trial.summed + 1
        trial.private_bytes += SCRATCH_ALIGNMENT * (problem.operand_count + 2)
        trial.private_bytes += (
            trial.output_bytes * (1 + (log2(trial.summed) // 6 if trial.summed > CASCADE_RUN else 0))
        )
