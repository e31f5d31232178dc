# Slice labels until the intermediates fit a limit.
#
# The search for an order slices the forward steps, and tunes the order for that. This goes on from there,
# for what the search does not see: gradients, sums within one operand, scaled copies, and a caller's path.

from libc.math cimport log

from shapetools._planner.program cimport EXPONENT_BYTES, MAX_RAGGED_LABELS

cdef enum:
    DEFAULT_GOAL_BYTES = 256 << 20
    SCRATCH_BYTES = 4 << 20  # what a job may need on each thread to run at its full speed
    SMALL_SIZE = 1 << 20  # with fewer bytes or products, it is not worth asking the system for its limits
    MAX_LABELS_SPARED = 6
    MAX_LABEL_TRIALS = 1 << 15  # in steps: for each further cut, as many labels as this allows are tried

cdef double WORTH_MEETING_GOAL = 1.2  # times the cycles
# The system clears each page of a large workspace on its first touch, at some 7 GB/s.
cdef double FRESH_BYTE_CYCLES = 0.5


cdef struct Limits:  # in bytes of working memory
    double hard
    double goal  # where it costs little


cdef struct Demand:
    double peak  # bytes
    double shared_peak  # of what is not needed slice by slice
    double excess  # bytes over the limits, added up over the steps
    double cycles


cdef double _tensor_share(Graph graph, double limit) noexcept:
    """What is left of a limit for the tensors, once the jobs have their scratch."""
    return max(0.75 * limit, limit - <double>SCRATCH_BYTES * graph.problem.threads)


cdef double _live_bytes(Graph graph, const Tensor *tensor) noexcept:
    return _aligned_bytes(graph, tensor) + (EXPONENT_BYTES if graph.problem.range != CHECKED else 0)


cdef double _excess_elements(Graph graph, const Step *step) noexcept:
    cdef double elements = 0 if step.is_final else _element_count(graph, &step.operands[0].labels)
    return max(elements - max(graph.problem.size_limit, 1), 0)


cdef void _simulate(Graph graph, Steps steps, Place place, double target, double *live,
                    Demand *demand) noexcept:
    """Follow the bytes that are alive through the steps in one place. `loop_readers` counts down."""
    cdef Step *step
    cdef Tensor *tensor
    for step in steps.items[:steps.count]:
        if step.place != place:
            continue
        tensor = step.operands[0]
        if tensor.slot == SHARED and (place != INSIDE or tensor.allocation):
            live[0] += _live_bytes(graph, tensor)
            demand.excess += _excess_elements(graph, step)
        demand.peak, demand.excess = max(demand.peak, live[0]), demand.excess + max(live[0] - target, 0)
        demand.cycles += _rough_cycles(graph, step)
        for tensor in step.operands[1:step.operand_count]:
            tensor.loop_readers -= 1
            if tensor.slot == SHARED and not tensor.loop_readers and (place != INSIDE or tensor.allocation):
                live[0] -= _live_bytes(graph, tensor)


cdef Demand _find_demand(Graph graph, Steps steps, Slicing *slicing, double target) noexcept:
    """Of one thread that runs every slice. `allocation` marks what stays inside the loop meanwhile."""
    cdef Demand demand = Demand(0, 0, 0, 0), inside = Demand(0, 0, 0, 0)
    cdef double live = 0, held
    cdef Step *step
    cdef Tensor *tensor
    _place_steps(graph, steps, slicing)
    cdef double slices = _all_slices(graph, slicing), leaving = 0
    for step in steps.items[:steps.count]:
        tensor = step.operands[0]
        tensor.allocation = step.place == INSIDE and _stays_inside(tensor)
        if step.place == INSIDE and not tensor.allocation:
            if tensor.slot == SHARED or (_sums_slices(step, slicing) and not _adds_in_place(step)):
                leaving += size_of(step.accumulator) * _element_count(graph, &tensor.labels)
            demand.excess += _excess_elements(graph, step) if tensor.slot == SHARED else 0
    for step in steps.items[:steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            tensor.loop_readers = tensor.readers
    _simulate(graph, steps, BEFORE, target, &live, &demand)
    demand.shared_peak = held = live = live + leaving
    _swap_extents(graph, slicing)
    _simulate(graph, steps, INSIDE, target, &live, &inside)
    _swap_extents(graph, slicing)
    for step in steps.items[:steps.count]:
        tensor = step.operands[0]
        if step.place == BEFORE and tensor.slot == SHARED and not tensor.loop_readers:
            held -= _live_bytes(graph, tensor) if tensor.first_reader.place != BEFORE else 0
    _simulate(graph, steps, AFTER, target, &held, &demand)
    for step in steps.items[:steps.count]:
        step.operands[0].allocation = 0
    return Demand(max(demand.peak, inside.peak), demand.shared_peak, demand.excess + inside.excess,
                  demand.cycles + inside.cycles * slices)


cdef bint _halve_chunk(Graph graph, Slicing *slicing, int64_t label) noexcept:
    """Returns False if it cannot be halved again."""
    cdef int at = 0
    cdef int64_t extent = _extent(graph, label)[0]
    while at < slicing.count and slicing.labels[at] != label:
        at += 1
    if at == MAX_SLICED_LABELS or (slicing.chunks[at] if at < slicing.count else extent) == 1:
        return False
    if at == slicing.count:
        slicing.labels[at], slicing.chunks[at], slicing.count = label, extent, at + 1
    slicing.chunks[at] = divide_up(slicing.chunks[at], 2)
    return _all_slices(graph, slicing) <= MAX_MULTIPLICATIONS


cdef list _labels_to_try(Graph graph, Steps steps, Slicing *slicing, set spared):
    """Those that the most bytes of the sliced intermediates have."""
    cdef dict weights = {}
    cdef const Tensor *tensor
    cdef Step *step
    cdef int64_t label
    _swap_extents(graph, slicing)
    for step in steps.items[:steps.count]:
        tensor = step.operands[0]
        for label in values(&tensor.labels)[:tensor.labels.ndim if tensor.slot == SHARED else 0]:
            if _extent(graph, label)[0] > 1:
                weights[label] = weights.get(label, 0) + _tensor_bytes(graph, tensor)
    _swap_extents(graph, slicing)
    labels = sorted(sorted(weights.keys() - spared), key=weights.get, reverse=True)
    return labels[:max(MAX_LABEL_TRIALS // steps.count, 2)]


cdef Demand _slice_greedily(Graph graph, Steps steps, Slicing *slicing, double target, set spared) except *:
    """Halve chunks one at a time, each where it takes most off the excess for the time that it adds.

    If that never meets the target, `slicing` is left as the one that came nearest.
    """
    cdef Slicing current = slicing[0], trial, chosen
    cdef Demand demand = _find_demand(graph, steps, slicing, target), nearest = demand, best = demand, tried
    cdef double gain, most
    while demand.excess:
        most = -INFINITY
        for label in _labels_to_try(graph, steps, &current, spared):
            trial = current
            if _halve_chunk(graph, &trial, label):
                tried = _find_demand(graph, steps, &trial, target)
                gain = (1 - tried.excess / demand.excess) / (0.01 + max(log(tried.cycles / demand.cycles), 0))
                if gain > most:
                    most, chosen, best = gain, trial, tried
        if most == -INFINITY:
            break
        current, demand = chosen, best
        if not demand.excess or demand.peak < nearest.peak:
            slicing[0], nearest = current, demand
    return nearest


cdef Demand _slice_further(Graph graph, Steps steps, Slicing *slicing, double target) except *:
    """A cut that is free at first can make later ones dear, so a dear outcome is tried without each cut."""
    cdef Slicing start = slicing[0], trial
    cdef set spared = set()
    cdef Demand tried, best = _slice_greedily(graph, steps, slicing, target, spared)
    cdef double cheapest = _find_demand(graph, steps, &start, target).cycles
    cdef int at
    for label in [slicing.labels[at] for at in range(start.count, slicing.count)][:MAX_LABELS_SPARED]:
        if best.excess or best.cycles <= WORTH_MEETING_GOAL * cheapest:
            break
        trial = start
        tried = _slice_greedily(graph, steps, &trial, target, spared | {label})
        if not tried.excess and tried.cycles < best.cycles:
            slicing[0], best = trial, tried
            spared.add(label)
    return best


cdef void _limit_ragged_labels(Graph graph, Slicing *slicing) noexcept:
    cdef int at, ragged = 0
    cdef int64_t extent
    for at in range(slicing.count):
        extent = _extent(graph, slicing.labels[at])[0]
        ragged += extent % slicing.chunks[at] != 0
        while ragged > MAX_RAGGED_LABELS and extent % slicing.chunks[at]:
            slicing.chunks[at] -= 1


cdef int _add_steps_for_memory(Graph graph, Steps steps, Slicing *slicing, double target) except -1:
    """Threads take a slice each if there is room for that, and otherwise share each job."""
    cdef Steps chosen
    _limit_ragged_labels(graph, slicing)
    cdef Demand demand = _find_demand(graph, steps, slicing, target)
    cdef int64_t slices = <int64_t>_all_slices(graph, slicing)
    _place_steps(graph, steps, slicing)
    cdef double partial_bytes = _partial_bytes(graph, steps, slicing)
    cdef double each = demand.peak - demand.shared_peak + partial_bytes
    cdef int threads = graph.threads
    if demand.shared_peak + threads * each > target or slices < 4 * threads or graph.problem.range != CHECKED:
        threads = 1
    cdef double room = target - demand.peak - (threads - 1) * (each - partial_bytes)
    _select(graph, &chosen, steps, BEFORE)
    _add_whole_steps(graph, chosen)
    _select(graph, &chosen, steps, INSIDE)
    if chosen.count:
        _add_loop(graph, chosen, slicing, _choose_parts(graph, slices, threads, partial_bytes, room), threads)
    _select(graph, &chosen, steps, AFTER)
    return _add_whole_steps(graph, chosen)
