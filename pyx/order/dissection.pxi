# Trees built from cuts: nested dissection, and a sweep that takes in one tensor after another. Neither lists
# the labels of an intermediate, so both take near-linear time on any network.

cdef enum:
    MOST_UNEVEN_CUTS = 100  # bounds the recursion


cdef struct Dissector:
    Partitioner cutter
    const Graph *graph
    Merge *merges
    int merge_count
    int *tensors  # each part is a run of them
    int *sides  # the best found for a part
    int *inside  # per label, its holders in the part; 0 between parts
    int *cursors  # per label, where its next pin goes
    int *labels  # those of the part
    double outer_weight  # the share of a part's weight that its outer labels bear
    double outer_price  # of cutting a label that leaves the part anyway
    int repeats  # of the first cut
    Watch *watch
    int worker


cdef int new_dissector(Arena arena, Dissector *dissector, const Graph *graph, Watch *watch,
                       int worker) except -1:
    dissector.graph, dissector.watch, dissector.worker = graph, watch, worker
    dissector.tensors, dissector.sides = _ints(arena, graph.tensor_count), _ints(arena, graph.tensor_count)
    dissector.inside = <int *>_zeros(arena, graph.label_count * sizeof(int))
    dissector.cursors, dissector.labels = _ints(arena, graph.label_count), _ints(arena, graph.label_count)
    return new_partitioner(arena, &dissector.cutter, graph)


cdef void start_dissector(Dissector *dissector, Merge *merges, uint64_t seed) noexcept nogil:
    cdef int tensor
    dissector.merges, dissector.merge_count = merges, 0
    dissector.cutter.random, dissector.cutter.visits = seed, 0
    dissector.outer_weight, dissector.outer_price = 0, 1
    for tensor in range(dissector.graph.tensor_count):
        dissector.tensors[tensor] = tensor


cdef void _read_part(Dissector *dissector, Level *level, const int *tensors, int count) noexcept nogil:
    """The hypergraph of some tensors. Those with outer labels weigh more, so that a cut shares those out."""
    cdef const Graph *graph = dissector.graph
    cdef int *inside = dissector.inside
    cdef int vertex, label, label_count = 0, pins = 0, edge
    cdef double outer_bits = 1e-9
    for vertex in tensors[:count]:
        for label in graph.pin_labels[graph.first_pin[vertex]:graph.first_pin[vertex + 1]]:
            if not inside[label]:
                dissector.labels[label_count] = label
                label_count += 1
            inside[label] += 1
            pins += 1
    dissector.cutter.used = 0
    dissector.cutter.visits += 2 * pins
    open_level(&dissector.cutter, level, count, label_count, pins)
    for label in dissector.labels[:label_count]:
        if inside[label] > 1:
            edge = level.edge_count
            dissector.cursors[label] = level.first_vertex[edge]
            level.first_vertex[edge + 1] = level.first_vertex[edge] + inside[label]
            level.bits[edge] = graph.bits[label] + 1e-3  # a sliced label has none, yet tells what is near
            if inside[label] < graph.holder_counts[label]:
                level.bits[edge] *= dissector.outer_price
            level.edge_count += 1
    for vertex in range(count):
        level.weights[vertex] = 0
        for label in graph.pin_labels[graph.first_pin[tensors[vertex]]:graph.first_pin[tensors[vertex] + 1]]:
            if inside[label] > 1:
                level.vertices[dissector.cursors[label]] = vertex
                dissector.cursors[label] += 1
            if inside[label] < graph.holder_counts[label]:
                level.weights[vertex] += graph.bits[label] / inside[label]
        outer_bits += level.weights[vertex]
    for vertex in range(count):
        level.weights[vertex] = dissector.outer_weight * count * min(level.weights[vertex] / outer_bits, 0.2)
        level.weights[vertex] += 1 - dissector.outer_weight
    for label in dissector.labels[:label_count]:
        inside[label] = 0
    close_level(&dissector.cutter, level)


cdef inline int _append_merge(Dissector *dissector, int left, int right) noexcept nogil:
    dissector.merges[dissector.merge_count] = Merge(left, right)
    dissector.merge_count += 1
    return dissector.graph.tensor_count + dissector.merge_count - 1


cdef void _best_cut(Dissector *dissector, Level *level) noexcept nogil:
    """Set the level's sides. A larger part gets more attempts, as its cut bears on larger merges."""
    cdef int count = level.vertex_count
    cdef double badness, least = INFINITY
    for _ in range(1 + <int>((dissector.repeats - 1) * sqrt(<double>count / dissector.graph.tensor_count))):
        badness = bisect(&dissector.cutter, level)
        if badness < least:
            least = badness
            memcpy(dissector.sides, level.sides, count * sizeof(int))
    memcpy(level.sides, dissector.sides, count * sizeof(int))


cdef int _cut_part(Dissector *dissector, int *tensors, int count) noexcept nogil:
    """Put one side's tensors first, and return how many they are."""
    cdef Level level
    cdef int at, split = 0
    _read_part(dissector, &level, tensors, count)
    _best_cut(dissector, &level)
    for at in range(count):
        if level.sides[at]:
            tensors[at], tensors[split] = tensors[split], tensors[at]
            split += 1
    return split


cdef int dissect(Dissector *dissector, int *tensors, int count, int depth) noexcept nogil:
    """Append the merges of a part. Returns the number of its tensor."""
    if count == 1:
        return tensors[0]
    cdef int split = 0
    if count > 3 and not (count > 1000 and should_stop(dissector.watch, dissector.worker)):
        split = _cut_part(dissector, tensors, count)
    if split == 0 or split == count or depth > MOST_UNEVEN_CUTS:
        split = count // 2
    cdef int left = dissect(dissector, tensors, split, depth + 1)
    return _append_merge(dissector, left, dissect(dissector, tensors + split, count - split, depth + 1))


cdef void _measure_from_cut(Partitioner *cutter, const Level *level, int *distances) noexcept nogil:
    """Each vertex's steps from the cut, from 1, by a search breadth first. Those out of reach get 0."""
    cdef int *queue = cutter.moves
    cdef int *crossed = cutter.counts
    cdef int found = 0, done = 0, vertex, edge, other
    start_pass(cutter, level)
    for vertex in range(level.vertex_count):
        distances[vertex] = cutter.heaps[level.sides[vertex]].places[vertex] != NONE
        queue[found] = vertex
        found += distances[vertex]
    memset(crossed, 0, level.edge_count * sizeof(int))
    while done < found:
        vertex = queue[done]
        done += 1
        for edge in level.edges[level.first_edge[vertex]:level.first_edge[vertex + 1]]:
            if not crossed[edge] and pin_count(level, edge) <= WIDE_EDGE:
                crossed[edge] = True
                for other in level.vertices[level.first_vertex[edge]:level.first_vertex[edge + 1]]:
                    if not distances[other]:
                        queue[found], distances[other] = other, distances[vertex] + 1
                        found += 1
    cutter.visits += level.first_vertex[level.edge_count]


cdef void sweep(Dissector *dissector, double pull) noexcept nogil:
    """Pass through the network with a front parallel to its narrowest cut, such as a lattice's rows.

    The next tensor is the one that widens the front least, where each step ahead counts as `pull` bits.
    """
    cdef Partitioner *cutter = &dissector.cutter
    cdef int count = dissector.graph.tensor_count, free = 0, vertex, front = 0
    cdef int *places = dissector.sides
    cdef Level level
    _read_part(dissector, &level, dissector.tensors, count)
    _best_cut(dissector, &level)
    _measure_from_cut(cutter, &level, places)
    for vertex in range(count):
        places[vertex] = places[vertex] if level.sides[vertex] else 1 - places[vertex]
        level.sides[vertex] = 0
        front = vertex if places[vertex] < places[front] else front
    start_pass(cutter, &level)
    for vertex in range(count):
        cutter.biases[vertex] += pull * places[vertex]
    move_vertex(cutter, &level, front)
    for _ in range(count - 1):
        vertex = next_to_grow(cutter, &free)
        move_vertex(cutter, &level, vertex)
        front = _append_merge(dissector, front, vertex)
