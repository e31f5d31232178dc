# Run independent branches of small steps side by side, where one such step is too short to share.

cdef enum:
    SHARED_STEP_CYCLES = 15_000  # for each thread: a longer step is shared among them by itself
    WORTH_BRANCHING = 60_000  # cycles, in all branches together
    BRANCHES_PER_THREAD = 2  # no branch may be longer than a thread's work divided by this


cdef double _weigh_branches(Graph graph, Steps steps, double *small_cycles) noexcept:
    """Put inside each small step that reads only results of others inside, which nothing else reads. Its
    `branch_cycles` then cover all that it depends on. Returns the longest."""
    cdef Step *step
    cdef const Tensor *tensor
    cdef double longest = 0
    small_cycles[0] = 0
    for step in steps.items[:steps.count]:  # the writers and readers may not be among these steps
        if step.operands[0].first_reader:
            step.operands[0].first_reader.place = AFTER
    for step in steps.items[:steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.producer:
                tensor.producer.place = BEFORE
    for step in steps.items[:steps.count]:
        step.branch_cycles = _rough_cycles(graph, step)
        step.place = INSIDE if step.branch_cycles < SHARED_STEP_CYCLES * graph.threads else AFTER
        small_cycles[0] += step.branch_cycles if step.place == INSIDE else 0
    for step in steps.items[:steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            if tensor.producer and tensor.producer.place != BEFORE:
                step.branch_cycles += tensor.producer.branch_cycles
                step.place = AFTER if tensor.producer.place == AFTER or tensor.readers > 1 else step.place
        if step.branch_cycles > small_cycles[0] / (BRANCHES_PER_THREAD * graph.threads):
            step.place = AFTER
        longest = max(longest, step.branch_cycles if step.place == INSIDE else 0)
    return longest


cdef inline bint _ends_branch(const Step *step) noexcept:
    cdef const Step *reader = step.operands[0].first_reader
    return step.place == INSIDE and (reader == NULL or reader.place != INSIDE)


cdef void _collect_branch(Step *end, Steps *collected) noexcept:
    """Append the branch's steps, each after those that it reads."""
    cdef Tensor *tensor
    cdef int first = collected.count, at = collected.count
    _push_step(collected, end)
    while at < collected.count:
        for tensor in collected.items[at].operands[1:collected.items[at].operand_count]:
            if tensor.producer and tensor.producer.place == INSIDE:
                tensor.slot = PER_SLICE if tensor.slot == SHARED else tensor.slot
                _push_step(collected, tensor.producer)
        at += 1
    for at in range((collected.count - first) // 2):
        collected.items[first + at], collected.items[collected.count - 1 - at] = (
            collected.items[collected.count - 1 - at], collected.items[first + at])


cdef int _add_branches(Graph graph, Steps steps, double cycles) except -1:
    """Short branches are bundled, so that each part is worth a task."""
    cdef Group *group = _add_group(graph, steps)
    cdef double bundled = 0, part_cycles = cycles / (PARTS_PER_THREAD * graph.threads)
    cdef Step *step
    _start_steps(graph, &group.steps, steps.count)
    group.parts, group.branch_ends = 0, <int *>allocate(graph, steps.count * sizeof(int))
    for step in steps.items[:steps.count]:
        if _ends_branch(step):
            if not group.parts or bundled >= part_cycles:
                group.parts, bundled = group.parts + 1, 0
            _collect_branch(step, &group.steps)
            group.branch_ends[group.parts - 1] = group.steps.count
            bundled += step.branch_cycles
    group.threads = min(graph.threads, group.parts)
    return 0


cdef int _add_steps_side_by_side(Graph graph, Steps steps) except -1:
    """The leaves of the tree first, and then those of what is left, for as long as that gains."""
    cdef double small_cycles, longest, cycles
    cdef Step *step
    cdef Steps rest
    while graph.threads > 1 and steps.count > 2:
        longest, cycles = _weigh_branches(graph, steps, &small_cycles), 0
        for step in steps.items[:steps.count]:
            cycles += step.branch_cycles if _ends_branch(step) else 0
        if cycles < max(WORTH_BRANCHING, small_cycles / 8, 1.5 * longest):
            break
        _add_branches(graph, steps, cycles)
        _select(graph, &rest, steps, AFTER)
        steps = rest
    return _add_whole_steps(graph, steps)
