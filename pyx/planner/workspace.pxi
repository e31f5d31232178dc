# Give each intermediate its place in the workspace, which is free again after its last reader.

cdef struct Gap:
    int64_t start
    int64_t end
    Gap *next


cdef struct Region:
    Gap *gaps  # by address
    int64_t size


cdef int64_t _take(Region *region, int64_t size) noexcept:
    """The offset of the first gap that holds `size` bytes. Failing that, the region grows."""
    cdef Gap **link = &region.gaps
    cdef Gap *gap
    cdef int64_t start = region.size
    while link[0]:
        gap = link[0]
        if gap.end - gap.start >= size or gap.end == region.size:
            start, gap.start = gap.start, gap.start + size
            if gap.start >= gap.end:
                link[0] = gap.next
            break
        link = &gap.next
    region.size = max(region.size, start + size)
    return start


cdef int _give_back(Graph graph, Region *region, int64_t start, int64_t size) except -1:
    cdef Gap **link = &region.gaps
    while link[0] and link[0].end < start:
        link = &link[0].next
    cdef Gap *gap = link[0]
    if gap and gap.end == start:
        gap.end += size
    else:
        gap = <Gap *>allocate(graph, sizeof(Gap))
        gap[0] = Gap(start, start + size, link[0])
        link[0] = gap
    if gap.next and gap.next.start == gap.end:
        gap.end, gap.next = gap.next.end, gap.next.next
    return 0


cdef bint _allocate_output(Graph graph, Region *region, Tensor *tensor, int slot) noexcept:
    """Returns False if no memory could hold it."""
    cdef double size = _live_bytes(graph, tensor)
    if tensor.slot != slot or tensor.allocation:
        return True
    if size + region.size > MAX_BYTES:
        return False
    _pack_strides(graph, tensor)
    tensor.allocation = <int64_t>size
    tensor.offset = _take(region, tensor.allocation) + _header_bytes(graph)
    return True


cdef inline int64_t _header_bytes(Graph graph) noexcept:
    return EXPONENT_BYTES if graph.problem.range != CHECKED else 0


cdef int _free_inputs(Graph graph, Region *region, const Step *step, int slot) except -1:
    cdef Tensor *tensor
    for tensor in step.operands[1:step.operand_count]:
        if tensor.slot == slot:
            tensor.readers -= 1
            if not tensor.readers:
                _give_back(graph, region, tensor.offset - _header_bytes(graph), tensor.allocation)
    return 0


cdef bint _allocate_steps(Graph graph, Region *region, Steps steps, int slot) except -1:
    cdef Step *step
    for step in steps.items[:steps.count]:
        if not _allocate_output(graph, region, step.operands[0], slot):
            return False
        _free_inputs(graph, region, step, slot)
    return True


cdef bint _allocate_loop(Graph graph, Region *shared, Group *group) except -1:
    """What a loop shares stays alive through all of it."""
    cdef Region private = Region(NULL, 0)
    cdef Step *step
    for step in group.steps.items[:group.steps.count]:
        if not _allocate_output(graph, shared, step.operands[0], SHARED):
            return False
    _swap_extents(graph, group.slicing)
    cdef bint fits = _allocate_steps(graph, &private, group.steps, PER_SLICE)
    _swap_extents(graph, group.slicing)
    group.tensor_bytes = private.size
    if private.size:
        group.tensors_offset = _take(shared, group.threads * private.size)
        _give_back(graph, shared, group.tensors_offset, group.threads * private.size)
    for step in group.steps.items[:group.steps.count]:
        _free_inputs(graph, shared, step, SHARED)
    return fits


cdef double _allocate_tensors(Graph graph) except -1:
    """Returns the bytes that they take together; infinite if no memory could hold them."""
    cdef Region shared = Region(NULL, 0)
    cdef Group *group = graph.first_group
    while group:
        if group.slicing != NULL or group.branch_ends != NULL:
            if not _allocate_loop(graph, &shared, group):
                return INFINITY
        elif not _allocate_steps(graph, &shared, group.steps, SHARED):
            return INFINITY
        group = group.next
    return shared.size
