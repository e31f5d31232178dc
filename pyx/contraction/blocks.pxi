# Find the blocks that the cost model likes best for one strategy.
#
# Start from one block, the whole problem, and halve whichever axis costs least for the room that it gains.
# The search stops when it has taken a fixed share of the time that a run will.

cdef enum:
    WEIGHING_CYCLES = 2000  # what one call of `weigh` takes
    FEW_WEIGHINGS = 4  # about what one cut takes
    SEARCH_SHARE = 8  # a search takes about one part in this many of a run
    SMALLEST_FOOTPRINT = 4096  # a smaller block gains nothing more from any cache
    MAX_RAGGED_AXES = 2  # beside the lanes'; each doubles the number of block shapes


cdef struct Search:
    const Strategy *strategy  # the best so far, and its schedule
    Schedule schedule
    int64_t weighings
    int64_t first_weighing  # of this strategy
    double share  # of the time that was then left, which it may take


cdef inline void _copy_schedule(Schedule *copy, const Schedule *original, int rank) noexcept:
    memcpy(copy, original, sizeof(Schedule) - (MAX_AXES - rank) * sizeof(int64_t))


cdef inline void _take_whole(Schedule *schedule, const Problem *problem) noexcept:
    memcpy(schedule.box, problem.extents, problem.rank * sizeof(int64_t))


cdef void _weigh_whole(const Strategy *strategy, Schedule *schedule, bint blocked, double to_beat) noexcept:
    cdef Workload workload
    _take_whole(schedule, strategy.problem)
    weigh(&workload, strategy, schedule, blocked, to_beat)


cdef uint64_t _axes_to_cut(const Strategy *strategy, const int64_t *box) noexcept:
    """In each role, each operand's outermost axis that can still be cut."""
    cdef const Problem *problem = strategy.problem
    cdef uint64_t members, chosen = 0, open_ = 0, unheld = ~<uint64_t>0
    cdef int axis, index, role
    for axis in range(problem.rank):
        if not has(strategy.lane_set, axis):
            open_ |= only(axis) if box[axis] > (strategy.group if axis == strategy.group_axis else 1) else 0
        elif axis == strategy.lane_axes[strategy.lane_axis_count - 1] and box[axis] > granule(strategy, axis):
            open_ |= only(axis)
    for index in range(problem.operand_count):
        unheld &= ~problem.operands[index].axes
        for role in range(<int>ROLE_COUNT):
            members = open_ & strategy.roles[role] & problem.operands[index].axes
            chosen |= only(last_in_memory(&problem.operands[index], members)) if members else 0
    return chosen | open_ & (unheld | strategy.lane_set)


cdef int _ragged_axes(const Strategy *strategy, const int64_t *box, int other_than) noexcept:
    cdef int axis, count = 0
    for axis in range(strategy.problem.rank):
        if (
            axis != other_than and not has(strategy.lane_set, axis)
            and 1 < box[axis] < strategy.problem.extents[axis]
        ):
            count += strategy.problem.extents[axis] % box[axis] != 0
    return count


cdef inline int64_t _share(const Strategy *strategy, int axis, int64_t shares) noexcept:
    """One of so many equal shares of an axis, in whole tiles unless they are very few."""
    cdef int64_t extent = strategy.problem.extents[axis], unit = granule(strategy, axis)
    cdef int64_t length = divide_up(extent, shares)
    return min(round_up(length, unit), extent) if keeps_granules(strategy, axis) or length >= unit else length


cdef int64_t _shorter(const Strategy *strategy, const int64_t *box, int axis, double factor) noexcept:
    """The extent along an axis that gives about so many times the blocks; a divisor, if one is near."""
    cdef int64_t extent = strategy.problem.extents[axis], shares = divide_up(extent, box[axis])
    cdef int64_t length = _share(strategy, axis, max(<int64_t>(shares * factor + 0.999), shares + 1))
    if length >= box[axis]:
        length = max(box[axis] - granule(strategy, axis), 1)
    if keeps_granules(strategy, axis):
        return max(length, granule(strategy, axis))
    cdef bint must_divide = _ragged_axes(strategy, box, axis) >= MAX_RAGGED_AXES
    cdef int64_t divisor = min(length, 64)
    if not must_divide and (length > 8 or granule(strategy, axis) > 1):
        return length
    while extent % divisor:
        divisor -= 1
    return divisor if must_divide or 3 * divisor >= 2 * length or length == 2 else length


cdef bint _cut(Search *search, Schedule *schedule) noexcept:
    """Shorten the block along one axis. Returns False if there is none left.

    A short job has time for few trials, so they start from the outside of the largest operand.
    """
    cdef const Strategy *strategy = search.strategy
    cdef uint64_t axes = _axes_to_cut(strategy, schedule.box)
    cdef const Array *largest = largest_with(strategy.problem, axes)
    cdef double relief, score, best_score = INFINITY
    cdef double factor = schedule.excess if 1 < schedule.excess < 2 else 2
    cdef int axis, rank = strategy.problem.rank
    cdef Schedule before, trial
    cdef Workload workload
    _copy_schedule(&before, schedule, rank)
    _copy_schedule(&trial, schedule, rank)
    while axes:
        axis = last_in_memory(largest, axes) if largest.axes & axes else lowest(axes)
        axes ^= only(axis)
        trial.box[axis] = _shorter(strategy, before.box, axis, factor)
        weigh(&workload, strategy, &trial, True, INFINITY)
        search.weighings += 1
        if trial.excess == 1 and trial.threads > before.threads and trial.cycles < 1.15 * strategy.cycles:
            _copy_schedule(schedule, &trial, rank)
            return True
        relief = 1 - trial.footprint / before.footprint * trial.excess / before.excess
        score = (trial.cycles / before.cycles - 0.995) / max(relief, 0.02)
        score += 1000 * (before.excess > 1 and trial.excess >= before.excess)
        if score < best_score:
            best_score = score
            _copy_schedule(schedule, &trial, rank)
        trial.box[axis] = before.box[axis]
    return best_score < INFINITY


cdef inline bint _is_better(const Schedule *one, const Schedule *other) noexcept:
    """Only a limit on scratch can be beyond every block. Then the least excess wins."""
    return one.excess < other.excess or (one.excess == other.excess and one.cycles < other.cycles)


cdef inline bint _has_time(const Search *search) noexcept:
    """A schedule far short of its strategy's promise gets more, since the first run may repay that."""
    cdef double cycles = search.schedule.cycles
    cdef double repaid = max(cycles - 1.25 * search.strategy.cycles, 0) / 2
    cdef double left = (cycles / SEARCH_SHARE + repaid) / WEIGHING_CYCLES - search.first_weighing
    return search.schedule.excess > 1 or (
        search.weighings - search.first_weighing < min(left, max(search.share * left, FEW_WEIGHINGS))
    )


cdef inline bint _may_gain(const Search *search) noexcept:
    """Whether better blocks could save a short job more than the search for them takes."""
    cdef double shortfall = search.schedule.cycles - search.strategy.cycles
    return _has_time(search) and (
        search.schedule.excess > 1
        or shortfall + search.schedule.cycles / 16 > FEW_WEIGHINGS * WEIGHING_CYCLES
    )


cdef void _descend(Search *search, Schedule *schedule) noexcept:
    """Cut the schedule's block again and again, and keep the best."""
    cdef const Strategy *strategy = search.strategy
    while True:
        if _is_better(schedule, &search.schedule):
            _copy_schedule(&search.schedule, schedule, strategy.problem.rank)
        if schedule.excess == 1:
            if is_tiled(strategy):
                return
            if schedule.cycles <= 1.02 * strategy.cycles and schedule.footprint < machine.l1_bytes:
                return
            if schedule.footprint < SMALLEST_FOOTPRINT and schedule.threads == strategy.problem.threads:
                return
            if schedule.cycles > 1.25 * search.schedule.cycles and schedule.footprint < machine.l2_bytes / 4:
                return
        if not _may_gain(search) or not _cut(search, schedule):
            return


cdef bint _take_few_streams(Schedule *schedule, const Strategy *strategy) noexcept:
    """If a large input is summed over its outermost axis, take no more terms than the hardware can stream.

    Halving does not lead there, since nothing is gained on the way.
    """
    cdef const Problem *problem = strategy.problem
    cdef const Array *largest = largest_with(problem, strategy.roles[<int>K])
    if largest.reuse_distance <= machine.l2_bytes or not largest.axes & strategy.roles[<int>K]:
        return False
    cdef int outermost = largest.order[largest.rank - 1]
    if (
        not has(strategy.roles[<int>K], outermost) or keeps_granules(strategy, outermost)
        or problem.extents[outermost] <= machine.cpu.hardware_streams
    ):
        return False
    _take_whole(schedule, problem)
    schedule.box[outermost] = machine.cpu.hardware_streams
    return True


cdef void _find_blocks(Search *search, const Strategy *strategy) noexcept:
    cdef Schedule schedule
    cdef Workload workload
    if is_tiled(strategy):
        tile_transposition(strategy.problem, schedule.box)
        weigh(&workload, strategy, &schedule, True, INFINITY)
    else:
        _weigh_whole(strategy, &schedule, True, INFINITY)
    search.strategy, search.first_weighing = strategy, search.weighings
    search.weighings += 1
    _copy_schedule(&search.schedule, &schedule, strategy.problem.rank)
    _descend(search, &schedule)
    if _may_gain(search) and _take_few_streams(&schedule, strategy):
        weigh(&workload, strategy, &schedule, True, INFINITY)
        search.weighings += 1
        if schedule.cycles < search.schedule.cycles:
            _descend(search, &schedule)


cdef bint _try(Search *search, Schedule *trial) noexcept:
    """Keep the trial's block if it gains."""
    cdef Workload workload
    if not _has_time(search) or _ragged_axes(search.strategy, trial.box, -1) > MAX_RAGGED_AXES:
        return False
    weigh(&workload, search.strategy, trial, True, search.schedule.cycles)
    search.weighings += 1
    if not (trial.cycles < 0.998 * search.schedule.cycles and trial.excess == 1):
        return False
    _copy_schedule(&search.schedule, trial, search.strategy.problem.rank)
    return True


cdef void _polish(Search *search) noexcept:
    """Halving one axis at a time can go astray. Try doubling each again, alone or with another halved."""
    cdef const Strategy *strategy = search.strategy
    cdef const int64_t *extents = strategy.problem.extents
    cdef Schedule trial
    cdef uint64_t others
    cdef int64_t before, shares
    cdef int other, axis = 0, idle = 0, rank = strategy.problem.rank
    if search.schedule.excess > 1 or is_tiled(strategy):
        return
    while idle < rank and _may_gain(search):
        axis, idle = (axis + 1) % rank, idle + 1
        if search.schedule.box[axis] == extents[axis]:
            continue
        _copy_schedule(&trial, &search.schedule, rank)
        others = _axes_to_cut(strategy, trial.box) & ~only(axis)
        shares = divide_up(extents[axis], trial.box[axis])
        trial.box[axis] = _share(strategy, axis, 1 if shares < 4 else shares // 2)
        while not _try(search, &trial):
            if not others:
                break
            other, before = lowest(others), trial.box[axis]
            others &= others - 1
            memcpy(trial.box, search.schedule.box, rank * sizeof(int64_t))
            trial.box[axis] = before
            trial.box[other] = _shorter(strategy, trial.box, other, 2)
        else:
            axis, idle = axis + rank - 1, 0
