# Find the strategy that the cost model likes best.
#
# Candidates are first ranked as if good blocks will be found. The best few then get a search for theirs.

cdef enum:
    THOROUGH_FROM = 250_000  # cycles, of arithmetic and of reading, from which every family is asked
    # A gain that is not worth asking one more family for; and the same, once vectors run in place.
    NEGLIGIBLE_CYCLES = 100
    NEGLIGIBLE_IN_PLACE = 1200

cdef double RIVAL_SHARE = 0.35  # of the time that is left, which one strategy may take before the next
cdef int forced_rank = -1


cdef bint repays_every_family(const Problem *problem) noexcept:
    cdef double cycles = problem.iterations * multiply_add_cycles(accumulator_of(problem.operands[0].seen))
    cdef int index
    for index in range(problem.operand_count):
        cycles += problem.operands[index].bytes * byte_cycles(problem.operands[index].reuse_distance)
    return cycles >= THOROUGH_FROM


cdef double list_candidates(Candidates *candidates, const Problem *problem, double tolerance,
                            double best) noexcept:
    """Ask the families in turn, and predict each strategy. Returns the fewest cycles, or `best` if less.

    Unless the search is thorough, stop once no other could gain much, or more than this share.
    """
    cdef double peak = 0, negligible = NEGLIGIBLE_CYCLES, to_beat
    cdef Strategy *strategy
    cdef Schedule schedule
    cdef bint is_in_place, has_more = True
    cdef int family = 0, at = candidates.count
    if problem.arithmetic:
        peak = problem.iterations * multiply_add_cycles(problem.arithmetic.accumulator) * MIDDLING
    while has_more and (candidates.is_thorough or not (best * (1 - tolerance) < peak + negligible)):
        has_more = propose(candidates, problem, family)
        family += 1
        while at < candidates.count:
            to_beat = INFINITY if forced_rank > 0 else 2 * best if candidates.is_thorough else best
            strategy = &candidates.entries[at]
            _weigh_whole(strategy, &schedule, False, to_beat)
            strategy.cycles = schedule.cycles
            if schedule.cycles < best:
                best = schedule.cycles
                is_in_place = strategy.lane_set and not strategy.packed
                negligible = NEGLIGIBLE_IN_PLACE if is_in_place else NEGLIGIBLE_CYCLES
            at += 1
    return best


cdef Strategy *_take_best(Candidates *candidates, uint64_t *taken, bint may_be_foreign) noexcept:
    cdef int at, best = -1
    for at in range(candidates.count):
        if (
            not has(taken[at >> 6], at & 63)
            and (may_be_foreign or not candidates.entries[at].family.is_foreign)
        ):
            if best < 0 or candidates.entries[at].cycles < candidates.entries[best].cycles:
                best = at
    if best < 0:
        return NULL
    taken[best >> 6] |= only(best & 63)
    return &candidates.entries[best]


cdef void choose(Search *search, Candidates *candidates, bint may_be_foreign) noexcept:
    """Each strategy leaves time to those that promise to beat it. The winner gets the rest."""
    cdef uint64_t[2] taken = [0, 0]
    cdef const Strategy *strategy
    cdef Search rival
    cdef bint is_polished = True
    rival.weighings, rival.share = candidates.count // 3, RIVAL_SHARE
    search.share, search.schedule.excess = 1, INFINITY
    for _ in range(forced_rank % candidates.count if forced_rank > 0 and may_be_foreign else 0):
        _take_best(candidates, taken, True)
    strategy = _take_best(candidates, taken, may_be_foreign)
    while strategy:
        _find_blocks(&rival, strategy)
        if search.schedule.excess > 1 or rival.schedule.cycles < 1.3 * search.schedule.cycles:
            _polish(&rival)
        search.weighings = search.first_weighing = rival.weighings
        if _is_better(&rival.schedule, &search.schedule):
            search.strategy, is_polished = strategy, _has_time(&rival)
            _copy_schedule(&search.schedule, &rival.schedule, strategy.problem.rank)
        if search.schedule.excess == 1 and (forced_rank >= 0 or not _has_time(search)):
            break
        strategy = _take_best(candidates, taken, may_be_foreign)
        if strategy and search.schedule.excess == 1 and strategy.cycles >= search.schedule.cycles:
            break
    if not is_polished:
        _copy_schedule(&rival.schedule, &search.schedule, search.strategy.problem.rank)
        _descend(search, &rival.schedule)
        _polish(search)
