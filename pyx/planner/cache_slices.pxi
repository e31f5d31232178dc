# Slice a chain of steps along one long label, where that is faster than running each whole.
#
# Intermediates then stay in one core's cache, an array that several steps read comes from memory once, and
# the threads meet once for the whole chain.

from libc.math cimport ceil

cdef enum:
    MAX_CHAIN = 128  # steps; the search is quadratic in them
    LABELS_TRIED = 4
    TRY_SLICES_FROM = 100_000  # cycles per step. A shorter one is in cache already, and trying is not free
    WORTH_THREADS = 15_000
    WORTH_SHARING_A_CHAIN = 30_000  # cycles, in all its steps

# A smaller gain is within the error of the estimates.
cdef double WORTH_SLICING = 0.08
# A whole intermediate takes fresh pages: a large one in every call, and any in the first of a few.
cdef double FIRST_CALL_SHARE = 0.2


cdef struct Trial:
    Slicing slicing
    int64_t parts
    int threads
    double saving  # in cycles


cdef double _estimate_alone(Graph graph, const Step *step) except -1:
    """On one thread. Slices and whole steps are both compared so, since they share the same memory."""
    cdef int threads = graph.threads
    graph.threads = 1
    cdef double cycles = _estimate_step(graph, step)
    graph.threads = threads
    return cycles


cdef double _try_chunk(Graph graph, Steps steps, Trial *trial, double partial_bytes, double room) except -1:
    """The cycles of the steps inside, in the trial's chunks."""
    cdef int64_t label = trial.slicing.labels[0], chunk = trial.slicing.chunks[0]
    cdef int64_t whole = _extent(graph, label)[0], slices = divide_up(whole, chunk)
    cdef double slice_cycles = 0
    cdef Step *step
    cdef Tensor *tensor
    _swap_extents(graph, &trial.slicing)
    for step in steps.items[:steps.count]:
        for tensor in step.operands[:step.operand_count if step.place == INSIDE else 0]:
            if not _has(tensor, label):
                tensor.in_cache = _tensor_bytes(graph, tensor) < hardware().l2_bytes / 4
    for step in steps.items[:steps.count]:
        if step.place == INSIDE:
            step.operands[0].in_cache |= _stays_inside(step.operands[0])
            slice_cycles += _estimate_alone(graph, step)
            for tensor in step.operands[:step.operand_count]:
                tensor.in_cache |= _tensor_bytes(graph, tensor) < hardware().l2_bytes / 2
    _swap_extents(graph, &trial.slicing)
    for step in steps.items[:steps.count]:
        for tensor in step.operands[:step.operand_count]:
            tensor.in_cache = False
    trial.threads = min(graph.threads, slices) if slice_cycles * slices >= WORTH_THREADS else 1
    trial.parts = _choose_parts(graph, slices, trial.threads, partial_bytes, room)
    if partial_bytes * trial.parts > min(room, MAX_PARTIAL_BYTES):
        return INFINITY
    return (
        slice_cycles * ceil(<double>slices / trial.threads) * whole / (chunk * slices)
        + hardware().fork_join_cycles * (trial.threads > 1)
        + partial_bytes * trial.parts * byte_cycles(graph.footprint)
    )


cdef int _try_label(Graph graph, Steps steps, const double *whole_cycles, int64_t label, double room,
                    Trial *best) except -1:
    cdef int64_t chunks, chunk, extent = _extent(graph, label)[0]
    cdef double step_bytes, cache_bytes, apart = 0, reused_bytes = 0, spared_bytes = 0
    cdef Trial trial
    cdef Step *step
    cdef Tensor *tensor
    cdef int at
    trial.slicing.count, trial.slicing.labels[0] = 1, label
    if _place_steps(graph, steps, &trial.slicing) < 2:
        return 0
    for at in range(steps.count):
        step, step_bytes = steps.items[at], 0
        if step.place != INSIDE:
            continue
        apart += whole_cycles[at]
        for tensor in step.operands[:step.operand_count]:
            step_bytes += _tensor_bytes(graph, tensor) if _has(tensor, label) else 0
        reused_bytes = max(reused_bytes, step_bytes)
        if _stays_inside(step.operands[0]):
            spared_bytes += _tensor_bytes(graph, step.operands[0])
    apart += max(spared_bytes * FIRST_CALL_SHARE, spared_bytes - hardware().l3_bytes) * FRESH_BYTE_CYCLES
    cdef double partial_bytes = _partial_bytes(graph, steps, &trial.slicing)
    for at in range(2):
        cache_bytes = hardware().l2_bytes / (2.0 if at == 0 else 6.0)
        chunks = round_up(<int64_t>min(ceil(reused_bytes / cache_bytes), extent), graph.threads)
        chunk = divide_up(extent, chunks)
        chunk = round_up(chunk, 16) if chunk > 32 else chunk  # whole vectors
        if chunk >= extent or (at and chunk == trial.slicing.chunks[0]):
            trial.slicing.chunks[0] = chunk
            continue
        trial.slicing.chunks[0] = chunk
        trial.saving = apart - _try_chunk(graph, steps, &trial, partial_bytes, room)
        if trial.saving > max(best.saving, WORTH_SLICING * apart):
            best[0] = trial
    return 0


cdef bint _is_outer_label(Steps steps, int64_t label) noexcept:
    """Whether every step keeps it, and none needs it to fill its vectors."""
    cdef const Step *step
    cdef int64_t stride
    for step in steps.items[:steps.count]:
        stride = llabs(_stride(step.operands[0], label))
        if stride <= size_of(step.operands[0].stored):
            return False
    return True


cdef void _share_outer_label(Graph graph, Steps steps, double cycles, Trial *best) noexcept:
    """For a chain too short to repay estimates: one chunk for each thread, if that is sure to gain."""
    cdef const Tensor *last = steps.items[steps.count - 1].operands[0]
    cdef int threads = <int>min(graph.threads, cycles / WORTH_THREADS)
    cdef int64_t label, longest = 4 * threads - 1
    for label in values(&last.labels)[:last.labels.ndim]:
        if _extent(graph, label)[0] > longest and _is_outer_label(steps, label):
            longest = _extent(graph, label)[0]
            best.slicing.count, best.slicing.labels[0] = 1, label
            best.slicing.chunks[0] = divide_up(longest, threads)
            best.parts = best.threads = divide_up(longest, best.slicing.chunks[0])
            best.saving = cycles - cycles / threads


cdef int _best_trial(Graph graph, Steps steps, double room, Trial *best) except -1:
    """Try the labels that most bytes have."""
    cdef double rough = 0
    cdef Step *step
    cdef Tensor *tensor
    cdef int64_t label, heaviest
    cdef int at
    for step in steps.items[:steps.count]:
        rough += _rough_cycles(graph, step)
    if rough < TRY_SLICES_FROM * steps.count:
        if rough > WORTH_SHARING_A_CHAIN and graph.threads > 1:
            _share_outer_label(graph, steps, rough, best)
        return 0
    cdef double *whole_cycles = <double *>allocate(graph, steps.count * sizeof(double))
    cdef size_t size = graph.extents.ndim * sizeof(double)
    cdef double *weights = <double *>memset(allocate(graph, size), 0, size)
    for at in range(steps.count):
        step = steps.items[at]
        whole_cycles[at] = _estimate_alone(graph, step)
        if whole_cycles[at] > WORTH_THREADS and graph.threads > 1:
            whole_cycles[at] = whole_cycles[at] / graph.threads + hardware().fork_join_cycles
        for tensor in step.operands[:step.operand_count]:
            for label in values(&tensor.labels)[:tensor.labels.ndim]:
                weights[label] += _tensor_bytes(graph, tensor) * (1 - 1.0 / _extent(graph, label)[0])
    for _ in range(LABELS_TRIED):
        heaviest = 0
        for label in range(graph.extents.ndim):
            heaviest = label if weights[label] > weights[heaviest] else heaviest
        if weights[heaviest] > 0:
            _try_label(graph, steps, whole_cycles, heaviest, room, best)
        weights[heaviest] = 0
    return 0


cdef int _add_steps_for_cache(Graph graph, Steps steps, double room) except -1:
    """In loops where those gain, and otherwise whole. Partial sums may take `room` bytes."""
    cdef Trial best
    cdef Steps before, inside, after
    best.saving = 0
    if 1 < steps.count <= MAX_CHAIN:
        _best_trial(graph, steps, room, &best)
    if not best.saving:
        return _add_steps_side_by_side(graph, steps)
    _place_steps(graph, steps, &best.slicing)
    _select(graph, &before, steps, BEFORE)
    _select(graph, &inside, steps, INSIDE)
    _select(graph, &after, steps, AFTER)
    _add_steps_for_cache(graph, before, room)
    _place_steps(graph, inside, &best.slicing)  # since the search among the others has moved the marks
    _add_loop(graph, inside, &best.slicing, best.parts, best.threads)
    return _add_steps_for_cache(graph, after, room)
