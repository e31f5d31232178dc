# From a strategy and its schedule to a plan: its loops, stages, calls and scratch.

cdef enum:
    TASKS_PER_THREAD = 16  # enough for the others to make up for a thread that falls behind


cdef struct Builder:
    const Strategy *strategy
    const Schedule *schedule
    Plan *plan
    View *views  # per operand
    uint64_t cut  # the axes with several blocks
    int shape_count
    int edges[MAX_AXES]  # each axis's bit in the index of the shapes, if its last block is shorter


cdef void _shape_box(int64_t *box, const Builder *builder, int edge) noexcept:
    cdef const Problem *problem = builder.strategy.problem
    cdef int axis
    for axis in range(problem.rank):
        box[axis] = builder.schedule.box[axis]
        if edge & builder.edges[axis]:
            box[axis] = problem.extents[axis] % box[axis]


cdef int _add_loops(Arena arena, Loops *loops, const Builder *builder, uint64_t axes, int *order) except -1:
    """Append loops over `axes`, in the memory order of the largest operands. `order` gets their axes."""
    cdef const Problem *problem = builder.strategy.problem
    cdef Loop *loop
    cdef int axis, index
    while axes:
        axis = order[loops.count] = first_in_memory(largest_with(problem, axes), axes)
        axes ^= only(axis)
        loop = &loops.loops[loops.count]
        loop.count = divide_up(problem.extents[axis], builder.schedule.box[axis])
        loop.edge = builder.edges[axis]
        loop.steps = <int64_t *>allocate(arena, problem.operand_count * sizeof(int64_t))
        for index in range(problem.operand_count):
            loop.steps[index] = builder.schedule.box[axis] * problem.operands[index].strides[axis]
        loops.count += 1
        loops.blocks *= loop.count
    return 0


cdef int _build_loops(Arena arena, const Builder *builder, int *order) except -1:
    """All the loops lie in one array: the summed ones if they are innermost, the kept ones, the passes."""
    cdef const Array *operands = builder.strategy.problem.operands
    cdef Plan *plan = builder.plan
    cdef uint64_t kept = builder.cut & operands[0].axes, summed = builder.cut & ~kept
    cdef uint64_t held = operands[builder.schedule.held].axes
    plan.summed = Loops(<Loop *>allocate(arena, member_count(builder.cut) * sizeof(Loop)), 0, 1)
    _add_loops(arena, &plan.summed, builder, 0 if builder.schedule.k_outermost else summed, order)
    plan.kept = Loops(plan.summed.loops + plan.summed.count, 0, 1)
    _add_loops(arena, &plan.kept, builder, kept & ~held, order + plan.summed.count)
    _add_loops(arena, &plan.kept, builder, kept & held, order + plan.summed.count)
    plan.passes = Loops(plan.kept.loops + plan.kept.count, 0, 1)
    return _add_loops(arena, &plan.passes, builder, summed if builder.schedule.k_outermost else 0,
                      order + plan.summed.count + plan.kept.count)


cdef int _pack_ahead(Arena arena, const Builder *builder, Stage *stage, const int *order) except -1:
    """Give the stage loops over its own blocks, and make the plan's loops step through the packed ones."""
    cdef const Array *array = &builder.strategy.problem.operands[stage.operand]
    cdef Plan *plan = builder.plan
    cdef int at, count = plan.summed.count + plan.kept.count + plan.passes.count * array.constant
    cdef Loop *loop
    cdef int64_t *steps
    stage.ahead = Loops(<Loop *>allocate(arena, count * sizeof(Loop)), 0, 1)
    for at in range(count):
        loop = &plan.summed.loops[at]
        if has(_packed_axes(builder.strategy, stage.operand), order[at]):
            steps = <int64_t *>allocate(arena, 2 * sizeof(int64_t))
            steps[0], steps[1] = stage.ahead.blocks * stage.bytes, loop.steps[stage.operand]
            loop.steps[stage.operand] = steps[0]
            stage.ahead.loops[stage.ahead.count] = Loop(loop.count, loop.edge, steps)
            stage.ahead.count += 1
            stage.ahead.blocks *= loop.count
    return 0


cdef inline uint64_t _packed_axes(const Strategy *strategy, int operand) noexcept:
    """An input that lacks a lane axis is repeated along it."""
    cdef uint64_t axes = strategy.problem.operands[operand].axes
    return axes | strategy.lane_set if has_lanes(strategy, operand) else axes


cdef Conversion _conversion(ElementType source, ElementType via, ElementType target) noexcept:
    cdef cast_fn first = NULL if same_bits(source, via) else machine.kernels.casts[source][via]
    cdef cast_fn second = NULL if same_bits(via, target) else machine.kernels.casts[via][target]
    return Conversion(first, second) if first else Conversion(second, NULL)


cdef int _build_packing(Arena arena, Packing *packing, const Builder *builder, const Stage *stage,
                        const Layout *layout, const int64_t *box) except -1:
    cdef const Problem *problem = builder.strategy.problem
    cdef const Array *array = &problem.operands[stage.operand]
    cdef const Digit *digit
    cdef int64_t last
    cdef int at
    packing.elements, packing.is_verbatim = 1, True
    for at in range(layout.digit_count):
        digit = &layout.digits[at]
        last = digit.radix - 1 if digit.radix else (box[digit.axis] - 1) // digit.unit
        packing.elements += last * digit.stride
        packing.is_verbatim &= (
            not last or array.strides[digit.axis] * digit.unit == digit.stride * array.stored_size
        )
    cdef bint has_gaps = packing.elements != volume(box, _packed_axes(builder.strategy, stage.operand))
    packing.is_verbatim &= not has_gaps
    # Casts and sums go over the whole buffer, and must not meet stale values there.
    packing.has_gaps = has_gaps and (array.converts or stage.operand == 0 and (
        problem.update != WRITE or builder.schedule.k_outermost or builder.schedule.stages_output))
    if stage.operand and builder.strategy.group > 1:  # zeros fill a last group of terms
        packing.has_gaps |= box[builder.strategy.group_axis] % builder.strategy.group != 0
    if stage.operand or problem.update != WRITE or builder.schedule.k_outermost:
        packing.inward = build_packing(arena, array, layout, box, False, False)
    if stage.operand == 0:
        packing.outward = build_packing(arena, array, layout, box, True, builder.strategy.streams_output)
    return 0


cdef int _add_stage(Arena arena, Builder *builder, int at, int index) except -1:
    cdef const Strategy *strategy = builder.strategy
    cdef const Array *array = &strategy.problem.operands[index]
    cdef Plan *plan = builder.plan
    cdef Stage *stage = &plan.stages[at]
    cdef int64_t box[MAX_AXES]
    cdef Layout layout
    cdef int axis, edge
    strategy.family.lay_out(&layout, strategy, builder.schedule.box, index)
    view_packed(&builder.views[index], strategy, index, &layout)
    stage.operand, stage.edges, stage.stored_size = index, 0, array.stored_size
    stage.bytes = round_up(layout.elements * array.size, SCRATCH_ALIGNMENT)
    stage.swap_size = size_of(real_of(array.stored)) if array.swapped else 0
    stage.inward = _conversion(array.stored, array.via, array.seen)
    stage.outward = _conversion(array.seen, array.via, array.stored)
    if stage.inward.first:
        plan.conversion_bytes = max(plan.conversion_bytes, round_up(
            layout.elements * max(array.stored_size, size_of(array.via)), SCRATCH_ALIGNMENT))
    for axis in range(strategy.problem.rank):
        stage.edges |= builder.edges[axis] if has(_packed_axes(strategy, index), axis) else 0
    for edge in range(builder.shape_count):
        if edge & ~stage.edges:
            plan.shapes[edge].packings[at] = plan.shapes[edge & stage.edges].packings[at]
        else:
            _shape_box(box, builder, edge)
            _build_packing(arena, &plan.shapes[edge].packings[at], builder, stage, &layout, box)
    return 0


cdef enum StageKind:
    IN_PLACE = -1
    PRIVATE
    SHARED
    CONSTANT


cdef inline StageKind _stage_kind(const Builder *builder, int index) noexcept:
    if index < 64 and has(builder.schedule.shared, index):
        return CONSTANT if builder.strategy.problem.operands[index].constant else SHARED
    if is_packed(builder.strategy, index) or (index == 0 and builder.schedule.stages_output):
        return PRIVATE
    return IN_PLACE


cdef int _build_stages(Arena arena, Builder *builder, const int *order) except -1:
    cdef Plan *plan = builder.plan
    cdef int kind, index, edge, at = 0
    for index in range(plan.operand_count):
        plan.stage_count += _stage_kind(builder, index) != IN_PLACE
        plan.private_stages += _stage_kind(builder, index) == PRIVATE
        plan.shared_stages += _stage_kind(builder, index) == SHARED
    plan.stages = <Stage *>allocate(arena, plan.stage_count * sizeof(Stage))
    plan.stages_output = _stage_kind(builder, 0) == PRIVATE
    for edge in range(builder.shape_count):
        plan.shapes[edge].packings = <Packing *>allocate(arena, plan.stage_count * sizeof(Packing))
    for kind in range(PRIVATE, CONSTANT + 1):
        for index in range(plan.operand_count):
            if _stage_kind(builder, index) == kind:
                _add_stage(arena, builder, at, index)
                if kind != PRIVATE:
                    _pack_ahead(arena, builder, &plan.stages[at], order)
                at += 1
    return 0


cdef int _build_footprint(Arena arena, Footprint *footprint, const Array *array,
                          const int64_t *box) except -1:
    """Deal the runs out to the prefetcher's streams, in pieces if they are few. The last may come twice."""
    cdef int64_t line = machine.cpu.line_bytes, count = 1, at, piece
    cdef Reach span = reach(array, box, array.axes, line)
    cdef int64_t *runs = <int64_t *>allocate(arena, <size_t>span.runs * sizeof(int64_t))
    cdef int axis
    runs[0] = 0
    for axis in array.order[:array.rank]:
        if has(span.between_runs, axis):
            count = extend_offsets(runs, 1, count, box[axis], array.strides[axis])
        else:
            runs[0] += min(array.strides[axis], 0) * (box[axis] - 1)
    cdef int64_t pieces = STREAMS if count % STREAMS and count < 4 * STREAMS else 1
    cdef int64_t groups = divide_up(count * pieces, STREAMS)
    cdef int64_t piece_bytes = divide_up(<int64_t>span.run_bytes, pieces)
    cdef int64_t *starts = <int64_t *>allocate(arena, groups * STREAMS * sizeof(int64_t))
    for at in range(groups * STREAMS):
        piece = min(at % STREAMS * groups + at // STREAMS, count * pieces - 1)
        starts[at] = runs[piece] if pieces == 1 else runs[piece // STREAMS] + piece % STREAMS * piece_bytes
    footprint[0] = Footprint(starts, starts + groups * STREAMS, piece_bytes,
                             groups * divide_up(piece_bytes + line - 1, 2 * line))
    return 0


cdef int _build_shapes(Arena arena, const Builder *builder) except -1:
    cdef const Strategy *strategy = builder.strategy
    cdef int64_t box[MAX_AXES]
    cdef Shape *shape
    cdef int edge, index
    for edge in range(builder.shape_count):
        shape = &builder.plan.shapes[edge]
        _shape_box(box, builder, edge)
        shape.calls = strategy.family.build(arena, strategy, builder.schedule, box, builder.views)
        for index in range(MAX_PREFETCHED):
            if has(builder.schedule.prefetched, index):
                _build_footprint(arena, &shape.footprints[index], &strategy.problem.operands[index], box)
    return 0


cdef void _lay_out_scratch(Plan *plan, bint keeps_old_values, int64_t kernel_bytes) noexcept:
    cdef int64_t output_bytes = plan.stages.bytes if plan.stages_output else 0
    cdef int64_t end = round_up(WORKER_WORDS * plan.operand_count * sizeof(void *), SCRATCH_ALIGNMENT)
    cdef int at
    for at in range(plan.private_stages):
        plan.stages[at].offset = end
        end += plan.stages[at].bytes if plan.stages[at].operand or plan.split_k == 1 else 0
    plan.spare_offset = end
    plan.conversion_offset = end + max(plan.cascade_levels, <int>keeps_old_values) * output_bytes
    plan.kernel_offset = plan.conversion_offset + 2 * plan.conversion_bytes
    plan.worker_bytes = plan.kernel_offset + round_up(kernel_bytes, SCRATCH_ALIGNMENT)
    end = plan.kept.blocks * plan.split_k * output_bytes if plan.split_k > 1 else 0
    for at in range(plan.private_stages, plan.private_stages + plan.shared_stages):
        plan.stages[at].offset = end
        end += plan.stages[at].ahead.blocks * plan.stages[at].bytes
    plan.shared_bytes = end + round_up(plan.operand_count * sizeof(void *), SCRATCH_ALIGNMENT)
    for at in range(plan.private_stages + plan.shared_stages, plan.stage_count):
        plan.stages[at].offset = plan.constant_bytes
        plan.constant_bytes += plan.stages[at].ahead.blocks * plan.stages[at].bytes


cdef Plan *build_plan(Arena arena, const Strategy *strategy, const Schedule *schedule,
                      View *views) except NULL:
    """`views` has the operands as they lie."""
    cdef const Problem *problem = strategy.problem
    cdef Plan *plan = <Plan *>memset(allocate(arena, sizeof(Plan)), 0, sizeof(Plan))
    cdef int order[MAX_AXES]
    cdef Builder builder
    cdef int axis
    builder.strategy, builder.schedule, builder.plan, builder.views = strategy, schedule, plan, views
    builder.cut, builder.shape_count = 0, 1
    for axis in range(problem.rank):
        builder.edges[axis] = 0
        if schedule.box[axis] < problem.extents[axis]:
            builder.cut |= only(axis)
            builder.edges[axis] = builder.shape_count if problem.extents[axis] % schedule.box[axis] else 0
            builder.shape_count += builder.edges[axis]
    plan.operand_count, plan.prefetched = problem.operand_count, schedule.prefetched
    plan.split_k = schedule.split_k
    plan.scales, plan.output_size = problem.update == SCALE, problem.operands[0].size
    plan.cycles = schedule.cycles
    plan.axpby = problem.arithmetic.axpby if problem.arithmetic else NULL
    plan.shapes = <Shape *>allocate(arena, builder.shape_count * sizeof(Shape))
    _build_loops(arena, &builder, order)
    _build_stages(arena, &builder, order)
    _build_shapes(arena, &builder)
    plan.threads, plan.task_count = schedule.threads, 1
    if plan.threads > 1:
        plan.task_count = min(plan.kept.blocks * plan.split_k, plan.threads * TASKS_PER_THREAD)
    cdef int64_t run = plan.summed.blocks
    while is_inexact(problem.operands[0].seen) and run > CASCADE_RUN:
        run = divide_up(run, CASCADE_RUN)
        plan.cascade_levels += 1
    _lay_out_scratch(plan, problem.update != WRITE or schedule.k_outermost, <int64_t>schedule.kernel_bytes)
    return plan
