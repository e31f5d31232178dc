# Run steps slice by slice: once for each combination of the chunks of some labels.
#
# An einsum is linear in each operand, so any label can be sliced. If it is kept, the slices write separate
# pieces of a result, and if it is summed, they add up. What depends on no sliced label runs once, before the
# loop; what has no use for slices any more runs once, after it. Slices serve the cache (cache_slices.pxi)
# and the limits on memory (memory_slices.pxi).

from shapetools._contraction.job cimport CASCADE_RUN
from shapetools._kernels.elements cimport same_bits

cdef enum:
    PARTS_PER_THREAD = 16  # enough for the others to make up for a thread that falls behind
    MAX_PARTIAL_BYTES = 16 << 20


cdef uint64_t _sliced_labels(const Tensor *tensor, const Slicing *slicing) noexcept:
    cdef uint64_t found = 0
    cdef int at
    for at in range(slicing.count):
        found |= <uint64_t>_has(tensor, slicing.labels[at]) << at
    return found


cdef double _slice_count(Graph graph, const Slicing *slicing, uint64_t labels) noexcept:
    """Of these sliced labels."""
    cdef double count = 1
    cdef int at
    for at in range(slicing.count):
        if labels >> at & 1:
            count *= divide_up(_extent(graph, slicing.labels[at])[0], slicing.chunks[at])
    return count


cdef inline double _all_slices(Graph graph, const Slicing *slicing) noexcept:
    return _slice_count(graph, slicing, ~<uint64_t>0)


cdef void _swap_extents(Graph graph, Slicing *slicing) noexcept:
    """Make the graph that of one slice. A second call undoes the first."""
    cdef int64_t *extent
    cdef int at
    for at in range(slicing.count if slicing else 0):
        extent = _extent(graph, slicing.labels[at])
        extent[0], slicing.chunks[at] = slicing.chunks[at], extent[0]


cdef int _place_steps(Graph graph, Steps steps, const Slicing *slicing) noexcept:
    """Put each step before, inside or after the loop. Returns the number inside."""
    cdef Step *step
    cdef Tensor *tensor
    cdef uint64_t own
    cdef int inside = 0
    for step in steps.items[:steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.producer:  # which may not be among these steps
                tensor.producer.place, tensor.producer.depends = BEFORE, 0
    for step in steps.items[:steps.count]:
        own = step.depends = 0
        for tensor in step.operands[:step.operand_count]:
            own |= _sliced_labels(tensor, slicing)
            step.depends |= tensor.producer.depends if tensor.producer else 0
        step.repeats = step.depends = step.depends | own
        # A sum over slices cannot be an intermediate with an exponent, since each slice has its own.
        if own or (step.depends and graph.problem.range != CHECKED):
            step.place = INSIDE
        else:
            step.place = AFTER if step.depends else BEFORE
    while _pull_inside(steps):
        pass
    for step in steps.items[:steps.count]:
        inside += step.place == INSIDE
    return inside


cdef bint _pull_inside(Steps steps) noexcept:
    """A step inside needs its inputs slice by slice, and then so do their other readers, unless they only
    read pieces of a whole. Returns whether any step has moved."""
    cdef Step *step
    cdef Tensor *tensor
    cdef bint moved = False
    cdef int at
    for step in steps.items[:steps.count]:
        for tensor in step.operands[:step.operand_count]:
            tensor.loop_readers = 0
    for at in range(steps.count - 1, -1, -1):
        step = steps.items[at]
        for tensor in step.operands[1:step.operand_count if step.place == INSIDE else 0]:
            tensor.loop_readers += 1
            if tensor.producer and tensor.producer.depends:
                tensor.producer.place = INSIDE
                tensor.producer.repeats |= step.repeats
    for step in steps.items[:steps.count]:
        for tensor in step.operands[1:step.operand_count if step.place == AFTER else 0]:
            if tensor.loop_readers and tensor.producer and tensor.producer.depends:
                step.place, moved = INSIDE, True
    return moved


cdef double _repeat_count(Graph graph, const Step *step, const Slicing *slicing) noexcept:
    """How often a step's work is done again, for the chunks of the sliced labels that it lacks."""
    cdef const Tensor *tensor
    cdef uint64_t lacked = step.repeats
    if not slicing:
        return 1
    for tensor in step.operands[:step.operand_count]:
        lacked &= ~_sliced_labels(tensor, slicing)
    return _slice_count(graph, slicing, lacked)


cdef inline bint _stays_inside(const Tensor *tensor) noexcept:
    """For the output of a step inside: whether only one slice of it is ever needed."""
    return tensor.slot == SHARED and tensor.loop_readers == tensor.readers


cdef inline bint _sums_slices(const Step *step, const Slicing *slicing) noexcept:
    cdef const Tensor *output = step.operands[0]
    return not _stays_inside(output) and step.depends & ~_sliced_labels(output, slicing)


cdef double _partial_bytes(Graph graph, Steps steps, const Slicing *slicing) noexcept:
    """Of the sums over slices, for one part."""
    cdef const Step *step
    cdef double size = 0
    for step in steps.items[:steps.count]:
        if step.place == INSIDE and _sums_slices(step, slicing):
            size += size_of(step.accumulator) * _element_count(graph, &step.operands[0].labels)
    return size


cdef int64_t _choose_parts(Graph graph, int64_t slices, int threads, double partial_bytes,
                           double room) noexcept:
    """Enough to share among the threads and, as far as `room` bytes allow, to keep each run of sums short."""
    cdef int64_t parts = PARTS_PER_THREAD * threads if threads > 1 else 1
    if partial_bytes > hardware().l1_bytes:
        parts = threads
    if partial_bytes and is_inexact(graph.accumulator) and graph.problem.range != MANTISSA:
        parts = max(parts, round_up(divide_up(slices, CASCADE_RUN), threads))
    if partial_bytes:
        parts = max(<int64_t>min(parts, min(room, MAX_PARTIAL_BYTES) / partial_bytes) // threads, 1) * threads
    return min(parts, slices)


cdef Group *_add_group(Graph graph, Steps steps) except NULL:
    cdef Group *group = <Group *>allocate(graph, sizeof(Group))
    group[0] = Group(steps, NULL, 1, NULL, -1, 1, 0, 0, NULL)
    if graph.last_group:
        graph.last_group.next = group
    else:
        graph.first_group = group
    graph.last_group = group
    return group


cdef int _add_whole_steps(Graph graph, Steps steps) except -1:
    if steps.count:
        _add_group(graph, steps)
    return 0


cdef int _select(Graph graph, Steps *chosen, Steps steps, Place place) except -1:
    cdef Step *step
    _start_steps(graph, chosen, steps.count)
    for step in steps.items[:steps.count]:
        if step.place == place:
            _push_step(chosen, step)
    return 0


cdef bint _adds_in_place(const Step *step) noexcept:
    """Whether its output can take sum after sum without being rounded or scaled each time."""
    cdef const Tensor *output = step.operands[0]
    if step.update == SCALE:
        return False
    return same_bits(output.stored, step.accumulator) and same_bits(output.via, step.accumulator)


cdef Step *_sum_in_parts(Graph graph, Group *group, Step *step) except NULL:
    """Give the step an output with one more, outermost, label. Returns the step that sums that label."""
    cdef const Tensor *output = step.operands[0]
    cdef st_shape labels
    cdef int64_t label
    if group.part_label < 0:
        group.part_label = _add_label(graph, group.parts)
    new_list(graph, &labels, output.labels.ndim + 1)
    push(&labels, group.part_label)
    for label in values(&output.labels)[:output.labels.ndim]:
        push(&labels, label)
    _follow(values(&labels) + 1, output.labels.ndim, output, NULL)
    cdef Tensor *partial = _new_intermediate(graph, &labels, step.accumulator)
    partial.any_layout, partial.readers = False, 1
    return _divert(graph, step, partial)


cdef int _add_loop(Graph graph, Steps inside, const Slicing *slicing, int64_t parts, int threads) except -1:
    """For steps that `_place_steps` has just put inside. Parts are added up in a fixed order, after it."""
    cdef Steps totals
    cdef Step *step
    cdef Step *clearing
    cdef Group *group = _add_group(graph, inside)
    group.slicing = <Slicing *>memcpy(allocate(graph, sizeof(Slicing)), slicing, sizeof(Slicing))
    group.parts, group.threads = parts, threads
    _start_steps(graph, &group.steps, 2 * inside.count)
    _start_steps(graph, &totals, inside.count)
    for step in inside.items[:inside.count]:
        if _stays_inside(step.operands[0]):
            step.operands[0].slot = PER_SLICE
        elif _sums_slices(step, slicing):
            if parts > 1 or not _adds_in_place(step):
                _push_step(&totals, _sum_in_parts(graph, group, step))
            if not step.accumulates:
                clearing = _zero_step(graph, step.operands[0])
                clearing.starts_part = True
                _push_step(&group.steps, clearing)
            step.update, step.accumulates = ADD, True
        _push_step(&group.steps, step)
    return _add_whole_steps(graph, totals)
