"""Run chains of steps chunk by chunk along a long axis.

Intermediates then stay in one core's cache, an array that several steps read comes from memory once, and
the threads meet once for the whole chain. A step that sums over the axis adds its chunks into one partial
result per task, and a later step adds those up, so the order of additions is fixed.
"""

from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._planner.graph cimport (
    PRIVATE, SHARED, Graph, Step, Tensor, add_label, divert_output, estimate_step, new_intermediate,
    tensor_bytes,
)
from shapetools._contraction.job cimport CASCADE_RUN, byte_cycles, hardware
from shapetools._contraction.nest cimport ADD, divide_up, round_up
from shapetools._shape.small cimport find, push, st_shape, values

cdef enum:
    MAX_STEPS = 128  # the search is quadratic in them
    LABELS_TRIED = 4
    SHORTEST_RUN = 15_000  # in cycles: anything shorter is in cache already, and too short for threads
    LONGEST_CHUNK = 200_000_000  # Ctrl-C is heard between chunks
    MEETING_CYCLES = 3000  # for threads to start and finish a job together
    MAX_PARTIAL_BYTES = 16 << 20

# A smaller gain is within the error of the estimates. A sweep that spares an intermediate needs none.
cdef double WORTH_SWEEPING = 0.08


# Where a step stands to a sweep.
cdef enum:
    BEFORE
    INSIDE
    AFTER


cdef inline bint _has(const Tensor *tensor, int64_t label) noexcept:
    return find(&tensor.labels, label) >= 0


cdef int _classify(Step **steps, int count, int64_t label) noexcept:
    """Set each step's `mark`, and return how many are inside."""
    cdef Step *step
    cdef Tensor *tensor
    cdef int inside = 0
    for step in steps[:count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.producer:
                tensor.producer.mark = BEFORE
    for step in steps[:count]:
        step.mark = BEFORE
        for tensor in step.operands[:step.operand_count]:
            if _has(tensor, label):
                step.mark = INSIDE
        for tensor in step.operands[1:step.operand_count]:
            if tensor.producer and tensor.producer.mark != BEFORE:
                if tensor.producer.mark == AFTER or not _has(tensor, label):
                    step.mark = AFTER
        inside += step.mark == INSIDE
    return inside


cdef void _count_readers(Step **steps, int count) noexcept:
    """Set each tensor's `mark` to the number of steps inside that read it."""
    cdef Step *step
    cdef Tensor *tensor
    for step in steps[:count]:
        for tensor in step.operands[:step.operand_count]:
            tensor.mark = 0
    for step in steps[:count]:
        if step.mark == INSIDE:
            for tensor in step.operands[1:step.operand_count]:
                tensor.mark += 1


cdef bint _stays_inside(const Tensor *tensor, int64_t label) noexcept:
    """After `_count_readers`, for a step's output: whether the sweep is all that needs it."""
    return tensor.slot == SHARED and tensor.mark == tensor.readers and _has(tensor, label)


cdef double _try_chunk(Graph *graph, Step **steps, int count, Sweep *sweep, double partial_bytes) except -1:
    """The cycles of the steps inside, in chunks of `sweep.chunk`."""
    cdef int64_t *extent = &values(&graph.extents)[sweep.label]
    cdef int64_t short_runs, whole = extent[0]
    cdef int threads = graph.threads
    cdef double chunk_cycles = 0
    cdef Step *step
    cdef Tensor *tensor
    sweep.chunks = divide_up(whole, sweep.chunk)
    sweep.threads = min(threads, sweep.chunks)
    sweep.parts = min(sweep.chunks, 16 * threads if threads > 1 else 1)
    if partial_bytes:
        if partial_bytes > hardware().l1_bytes:
            sweep.parts = sweep.threads
        short_runs = round_up(divide_up(sweep.chunks, CASCADE_RUN), threads)
        sweep.parts = max(sweep.parts, min(sweep.chunks, short_runs))
    extent[0], graph.threads = sweep.chunk, 1
    try:
        for step in steps[:count]:
            if step.mark == INSIDE:
                for tensor in step.operands[:step.operand_count]:
                    tensor.in_cache = not _has(tensor, sweep.label) and (
                        tensor_bytes(graph, tensor) < hardware().l2_bytes / 4)
        for step in steps[:count]:
            if step.mark == INSIDE:
                step.operands[0].in_cache |= _stays_inside(step.operands[0], sweep.label)
                chunk_cycles += estimate_step(graph, step)
                for tensor in step.operands[:step.operand_count]:
                    tensor.in_cache |= tensor_bytes(graph, tensor) < hardware().l2_bytes / 2
    finally:
        extent[0], graph.threads = whole, threads
        for step in steps[:count]:
            for tensor in step.operands[:step.operand_count]:
                tensor.in_cache = False
    if chunk_cycles > LONGEST_CHUNK or partial_bytes * sweep.parts > MAX_PARTIAL_BYTES:
        return INFINITY
    cdef double rounds = ceil(<double>sweep.chunks / sweep.threads)
    if sweep.threads > 1 and chunk_cycles * sweep.chunks < SHORTEST_RUN:
        sweep.threads, rounds = 1, sweep.chunks
    return (
        chunk_cycles * rounds * whole / (sweep.chunk * sweep.chunks)
        + MEETING_CYCLES * (sweep.threads > 1)
        + partial_bytes * sweep.parts * byte_cycles(graph.footprint)
    )


cdef double _try_label(Graph *graph, Step **steps, int count, const double *whole_cycles,
                       Sweep *sweep) except -1:
    """The cycles saved by the best sweep along `sweep.label`; 0 if none."""
    cdef int64_t extent = values(&graph.extents)[sweep.label], chunks
    cdef double apart = 0, partial_bytes = 0, reused_bytes = 0, saving = 0, margin = WORTH_SWEEPING
    cdef double step_bytes, room
    cdef Sweep trial = sweep[0]
    cdef Tensor *tensor
    cdef int at, shrink
    if _classify(steps, count, sweep.label) < 2:
        return 0
    _count_readers(steps, count)
    for at in range(count):
        if steps[at].mark != INSIDE:
            continue
        apart += whole_cycles[at]
        step_bytes = 0
        for tensor in steps[at].operands[:steps[at].operand_count]:
            step_bytes += tensor_bytes(graph, tensor) if _has(tensor, sweep.label) else 0
        reused_bytes = max(reused_bytes, step_bytes)
        if not _has(steps[at].operands[0], sweep.label):
            partial_bytes += tensor_bytes(graph, steps[at].operands[0])
        elif _stays_inside(steps[at].operands[0], sweep.label):
            margin = 0
    for shrink in range(2):
        room = hardware().l2_bytes / (2.0 if shrink == 0 else 6.0)
        chunks = round_up(<int64_t>min(ceil(reused_bytes / room), extent), graph.threads)
        trial.chunk = divide_up(extent, chunks)
        if trial.chunk > 32:
            trial.chunk = round_up(trial.chunk, 16)  # whole vectors
        if trial.chunk >= extent:
            continue
        trial.cycles = _try_chunk(graph, steps, count, &trial, partial_bytes)
        if apart - trial.cycles > max(saving, margin * apart):
            saving, sweep[0] = apart - trial.cycles, trial
    return saving


cdef int _best_sweep(Arena arena, Graph *graph, Step **steps, int count, Sweep *best) except -1:
    """Try the labels that most bytes have. Leaves `best.label` at -1 if no sweep gains."""
    cdef double *whole_cycles = <double *>allocate(arena, count * sizeof(double))
    cdef double total = 0, saving, best_saving = 0
    cdef dict weights = {}
    cdef Tensor *tensor
    cdef Sweep trial = best[0]
    cdef int64_t label
    cdef int at
    for at in range(count):
        whole_cycles[at] = estimate_step(graph, steps[at])
        total += whole_cycles[at]
        if graph.threads > 1 and whole_cycles[at] > SHORTEST_RUN:
            whole_cycles[at] += MEETING_CYCLES
    if total < SHORTEST_RUN:
        return 0
    for at in range(count):
        for tensor in steps[at].operands[:steps[at].operand_count]:
            for label in values(&tensor.labels)[:tensor.labels.ndim]:
                weights[label] = weights.get(label, 0) + tensor_bytes(graph, tensor) * (
                    1 - 1.0 / values(&graph.extents)[label])
    for label in sorted(weights, key=weights.get, reverse=True)[:LABELS_TRIED]:
        trial.label = label
        saving = _try_label(graph, steps, count, whole_cycles, &trial)
        if saving > best_saving:
            best_saving, best[0] = saving, trial
    return 0


cdef int _select(Step **chosen, Step **steps, int count, int mark) noexcept:
    cdef Step *step
    cdef int found = 0
    for step in steps[:count]:
        if step.mark == mark:
            chosen[found] = step
            found += 1
    return found


cdef Step *_sum_in_parts(Arena arena, Graph *graph, const Sweep *sweep, Step *step) except NULL:
    """Give the step an output with one more, outermost, label. Returns the step that sums that label."""
    cdef const st_shape *kept = &step.operands[0].labels
    cdef const int64_t *strides = values(&step.operands[0].strides)
    cdef st_shape labels
    new_list(arena, &labels, kept.ndim + 1)
    push(&labels, add_label(arena, graph, sweep.parts))
    for _, label in sorted([(-abs(strides[at]), values(kept)[at]) for at in range(kept.ndim)]):
        push(&labels, label)
    cdef Tensor *partial = new_intermediate(arena, graph, &labels)
    partial.any_layout, partial.readers = False, 1
    cdef Step *total = divert_output(arena, step, partial)
    step.update, step.sums_in_parts = ADD, True
    return total


cdef Sweep _whole(Step **step) noexcept:
    return Sweep(step, 1, -1, 1, 1, 1, 1, 0, NULL)


cdef Sweep **_append(Arena arena, Sweep **tail, Sweep sweep) except NULL:
    tail[0] = <Sweep *>allocate(arena, sizeof(Sweep))
    tail[0][0] = sweep
    tail[0].next = NULL
    return &tail[0].next


cdef Sweep **add_whole_steps(Arena arena, Sweep **tail, Step **steps, int count) except NULL:
    """Append to a list of sweeps, given its last link. Returns the new last link."""
    cdef int at
    for at in range(count):
        tail = _append(arena, tail, _whole(steps + at))
    return tail


cdef Sweep **add_sweeps(Arena arena, Sweep **tail, Graph *graph, Step **steps, int count) except NULL:
    """As `add_whole_steps`, but in sweeps where they gain."""
    cdef Sweep sweep = _whole(steps)
    cdef Step *step
    if 1 < count <= MAX_STEPS:
        _best_sweep(arena, graph, steps, count, &sweep)
    if sweep.label < 0:
        return add_whole_steps(arena, tail, steps, count)

    _classify(steps, count, sweep.label)
    _count_readers(steps, count)
    cdef Step **before = <Step **>allocate(arena, 2 * count * sizeof(void *))
    cdef int before_count = _select(before, steps, count, BEFORE)
    sweep.steps = before + before_count
    sweep.step_count = _select(sweep.steps, steps, count, INSIDE)
    cdef Step **totals = sweep.steps + sweep.step_count
    cdef int total_count = 0
    for step in sweep.steps[:sweep.step_count]:
        if _stays_inside(step.operands[0], sweep.label):
            step.operands[0].slot = PRIVATE
        elif not _has(step.operands[0], sweep.label):
            totals[total_count] = _sum_in_parts(arena, graph, &sweep, step)
            total_count += 1
    cdef Step **after = totals + total_count
    cdef int after_count = _select(after, steps, count, AFTER)
    tail = _append(arena, add_sweeps(arena, tail, graph, before, before_count), sweep)
    return add_sweeps(arena, add_whole_steps(arena, tail, totals, total_count), graph, after, after_count)
