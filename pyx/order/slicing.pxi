# Meet the limits by slicing labels: halve the chunk that relieves the memory most for the least time, until
# the limits hold, and then widen each chunk again as far as they allow.

cdef enum:
    SHORTLIST = 6  # labels whose halving is tried in full
    EVALUATION_CYCLES = 50  # per tensor and pin


cdef struct Slicer:
    Schedule schedule
    int64_t *chunks  # per label
    double *chunk_bits
    double *slice_bits
    double *reliefs  # per label, how fast the excess falls with its bits
    double *shares  # per label, the cycles of the merges that have it
    double *path_sums  # per node
    Heap heap
    double size_limit
    double peak_limit
    double excess  # bits over the limits, summed over the merges
    double work  # done on this plan, in cycles


cdef int new_slicer(Arena arena, Slicer *slicer, const Network *network, const Graph *graph) except -1:
    cdef int labels = graph.label_count
    new_schedule(arena, &slicer.schedule, network, graph)
    slicer.chunks = <int64_t *>allocate(arena, labels * sizeof(int64_t))
    slicer.chunk_bits, slicer.slice_bits = _doubles(arena, labels), _doubles(arena, labels)
    slicer.reliefs, slicer.shares = _doubles(arena, labels), _doubles(arena, labels)
    slicer.path_sums = _doubles(arena, 2 * graph.tensor_count)
    slicer.work, slicer.size_limit, slicer.peak_limit = 0, INFINITY, INFINITY
    return new_heap(arena, &slicer.heap, labels)


cdef inline int64_t label_extent(const Slicer *slicer, int label) noexcept nogil:
    return slicer.schedule.graph.extents[label]


cdef inline int64_t chunk_count(int64_t extent, int64_t chunk) noexcept nogil:
    return (extent - 1) // chunk + 1


cdef void set_chunk(Slicer *slicer, int label, int64_t chunk) noexcept nogil:
    """Take the shortest chunk that makes as few slices as this one."""
    cdef int64_t count = chunk_count(label_extent(slicer, label), chunk)
    slicer.chunks[label] = chunk_count(label_extent(slicer, label), count)
    slicer.chunk_bits[label], slicer.slice_bits[label] = log2(slicer.chunks[label]), log2(count)


cdef void unslice(Slicer *slicer) noexcept nogil:
    cdef const Graph *graph = slicer.schedule.graph
    memcpy(slicer.chunks, graph.extents, graph.label_count * sizeof(int64_t))
    memcpy(slicer.chunk_bits, graph.bits, graph.label_count * sizeof(double))
    memset(slicer.slice_bits, 0, graph.label_count * sizeof(double))


cdef inline double _bits_over(double size, double limit) noexcept nogil:
    return log2((size + 1) / (limit + 1)) + 1e-9 if size > limit else 0


cdef void evaluate(Slicer *slicer) noexcept nogil:
    cdef Schedule *schedule = &slicer.schedule
    cdef int count = schedule.graph.tensor_count, place
    set_sizes(schedule, slicer.chunk_bits)
    set_phases(schedule, slicer.slice_bits)
    set_cycles(schedule)
    set_sequence(schedule)
    set_peak(schedule)
    slicer.work += EVALUATION_CYCLES * graph_size(schedule.graph)
    slicer.excess = 0
    for place in range(count - 1):
        slicer.excess += _bits_over(schedule.live[place], slicer.peak_limit)
        slicer.excess += _bits_over(schedule.nodes[count + place].held, slicer.size_limit)


cdef void _sum_by_label(Slicer *slicer, double *sums, bint with_summing_merge) noexcept nogil:
    """Add up `path_sums`, a value per node, over the nodes that have each label."""
    cdef const Schedule *schedule = &slicer.schedule
    cdef const Graph *graph = schedule.graph
    cdef double *to_root = slicer.path_sums
    cdef int root = 2 * graph.tensor_count - 2, node, pin, label
    for node in range(root - 1, -1, -1):
        to_root[node] += to_root[schedule.nodes[node].parent]
    for label in range(graph.label_count):
        node = schedule.ends[label]
        if node != NONE and with_summing_merge:
            node = schedule.nodes[node].parent
        sums[label] = 0 if node == NONE else -to_root[node]
    for node in range(graph.tensor_count):
        for pin in range(graph.first_pin[node], graph.first_pin[node + 1]):
            sums[graph.pin_labels[pin]] += to_root[node]
            if schedule.meetings[pin] != NONE:
                sums[graph.pin_labels[pin]] -= to_root[schedule.meetings[pin]]


cdef void _rank_labels(Slicer *slicer) noexcept nogil:
    """Put on the heap the labels that would relieve the memory, by a first-order estimate of their worth."""
    cdef Schedule *schedule = &slicer.schedule
    cdef int count = schedule.graph.tensor_count, node, place, label
    cdef double *live = schedule.live
    cdef double held, crowded = 0
    cdef double *crowding = slicer.path_sums  # the leaves' places are free: merges over the limit before each
    for place in range(count):
        crowding[place] = crowded
        crowded += place < count - 1 and live[place] > slicer.peak_limit
    for node in range(count, 2 * count - 2):
        held = schedule.nodes[node].held
        crowded = crowding[death(schedule, node) + 1] - crowding[birth(schedule, node)]
        slicer.path_sums[node] = (held > slicer.size_limit) + crowded * held / max(
            live[schedule.nodes[node].place], live[death(schedule, node)], held
        )
    slicer.path_sums[2 * count - 2] = 0
    memset(slicer.path_sums, 0, count * sizeof(double))
    _sum_by_label(slicer, slicer.reliefs, False)
    for node in range(2 * count - 1):
        slicer.path_sums[node] = 0 if node < count else schedule.nodes[node].cycles / schedule.core_cycles
    _sum_by_label(slicer, slicer.shares, True)
    heap_clear(&slicer.heap)
    for label in range(schedule.graph.label_count):
        if slicer.chunks[label] > 1 and slicer.reliefs[label] > 1e-6:
            heap_set(&slicer.heap, label, (1.01 - slicer.shares[label]) / slicer.reliefs[label])


cdef inline void _halve(Slicer *slicer, int label) noexcept nogil:
    set_chunk(slicer, label, (slicer.chunks[label] + 1) // 2)


cdef bint slice_further(Slicer *slicer, int count) noexcept nogil:
    """Halve `count` chunks of an evaluated plan, and evaluate it again. False if none would help."""
    cdef double excess = slicer.excess, cycles = slicer.schedule.core_cycles, price, least = INFINITY
    cdef const char *in_output = slicer.schedule.graph.in_output
    cdef int label, best
    cdef int64_t chunk
    _rank_labels(slicer)
    if not slicer.heap.count:
        return False
    if count > 1:
        for _ in range(min(count, slicer.heap.count)):
            _halve(slicer, heap_pop(&slicer.heap))
    else:
        best = slicer.heap.entries[0].item
        for _ in range(min(SHORTLIST, slicer.heap.count)):
            label = heap_pop(&slicer.heap)
            chunk = slicer.chunks[label]
            _halve(slicer, label)
            evaluate(slicer)
            set_chunk(slicer, label, chunk)
            if slicer.excess < excess:
                price = (max(log2(slicer.schedule.core_cycles / cycles), 0) + 0.01) / (excess - slicer.excess)
                # Of equals, a label sliced already keeps the blocks simple, and a kept one needs no adding.
                price *= 0.9 if slicer.slice_bits[label] else 0.95 if in_output[label] else 1
                if price < least:
                    least, best = price, label
        _halve(slicer, best)
    evaluate(slicer)
    return True


cdef int write_tree(Arena arena, Tree *tree, Slicer *slicer) except -1:
    """From an evaluated plan."""
    cdef Schedule *schedule = &slicer.schedule
    cdef int label, sliced_count = 0
    cdef Merge *merges = _merges(arena, schedule.graph.tensor_count - 1)
    write_sequence(schedule, merges)
    for label in range(schedule.graph.label_count):
        sliced_count += slicer.slice_bits[label] > 0
        slicer.shares[label] = schedule.graph.bits[label] - slicer.slice_bits[label]
    if sliced_count:  # the work is that of the mean chunks, as the last may be short
        set_sizes(schedule, slicer.shares)
        set_cycles(schedule)
    schedule.figures.search_cycles = tree.search_cycles
    tree[0] = schedule.figures
    tree.merges, tree.sliced_count = merges, 0
    tree.sliced = <SlicedLabel *>allocate(arena, sliced_count * sizeof(SlicedLabel))
    for label in range(schedule.graph.label_count):
        if slicer.slice_bits[label]:
            tree.sliced[tree.sliced_count] = SlicedLabel(label, slicer.chunks[label])
            tree.sliced_count += 1
    return 0
