# Cut a hypergraph in two across few bits: coarsen it by pairing vertices, grow one side in the coarsest
# level, and refine each level by the moves of Fiduccia and Mattheyses.

cdef enum:
    COARSEST = 24  # vertices
    WIDE_EDGE = 32  # pins; such an edge says little about which of them belong together


cdef struct Level:
    int vertex_count
    int edge_count
    int *first_vertex  # per edge, and one more
    int *vertices
    int *first_edge  # per vertex, and one more
    int *edges
    float *bits  # per edge
    float *weights  # per vertex
    int *sides  # per vertex
    int *coarse  # per vertex, the one that it becomes


cdef struct Partitioner:
    int *room  # a stack of levels
    int64_t used
    int64_t capacity
    int *counts  # per edge and side, its pins there
    float *gains  # per vertex, the bits that its move would take from the cut
    double *biases  # per vertex, added to its key
    int *locked  # per vertex
    int *moves
    Heap heaps[2]  # per side, the vertices that may leave it
    double side_weights[2]
    double cut
    double clock  # ticks with each move, by too little to outweigh a gain
    double tick
    double heaviest  # that a side may be, as a share of the whole
    int64_t visits  # of pins: the measure of work
    uint64_t random


cdef inline int64_t _level_room(int vertices, int edges, int pins) noexcept nogil:
    return 4 * <int64_t>vertices + 2 * <int64_t>edges + 2 * <int64_t>pins + 4


cdef int new_partitioner(Arena arena, Partitioner *cutter, const Graph *graph) except -1:
    cdef int count = graph.tensor_count
    cutter.capacity = 6 * _level_room(count, graph.label_count, graph.pin_count)
    cutter.room, cutter.counts = _ints(arena, cutter.capacity), _ints(arena, 2 * graph.label_count)
    cutter.gains, cutter.biases = <float *>_ints(arena, count), _doubles(arena, count)
    cutter.locked, cutter.moves = _ints(arena, count), _ints(arena, count)
    new_heap(arena, &cutter.heaps[0], count)
    return new_heap(arena, &cutter.heaps[1], count)


cdef inline int *_take(Partitioner *cutter, int count) noexcept nogil:
    cutter.used += count
    return cutter.room + cutter.used - count


cdef void open_level(Partitioner *cutter, Level *level, int vertices, int most_edges,
                     int most_pins) noexcept nogil:
    """The caller then gives it weights and edges, and closes it."""
    level.vertex_count, level.edge_count = vertices, 0
    level.first_vertex, level.vertices = _take(cutter, most_edges + 1), _take(cutter, most_pins)
    level.first_edge, level.sides = _take(cutter, vertices + 2), _take(cutter, vertices)
    level.coarse = _take(cutter, vertices)
    level.bits, level.weights = <float *>_take(cutter, most_edges), <float *>_take(cutter, vertices)
    level.first_vertex[0] = 0


cdef void close_level(Partitioner *cutter, Level *level) noexcept nogil:
    """List each vertex's edges."""
    cdef int pins = level.first_vertex[level.edge_count], vertex, edge
    cdef int *first = <int *>memset(level.first_edge, 0, (level.vertex_count + 2) * sizeof(int))
    level.edges = _take(cutter, pins)
    for vertex in level.vertices[:pins]:
        first[vertex + 2] += 1
    for vertex in range(level.vertex_count):
        first[vertex + 2] += first[vertex + 1]
    for edge in range(level.edge_count):
        for vertex in level.vertices[level.first_vertex[edge]:level.first_vertex[edge + 1]]:
            level.edges[first[vertex + 1]] = edge
            first[vertex + 1] += 1
    cutter.visits += 2 * pins


cdef inline int pin_count(const Level *level, int edge) noexcept nogil:
    return level.first_vertex[edge + 1] - level.first_vertex[edge]


cdef int _pair_vertices(Partitioner *cutter, Level *level) noexcept nogil:
    """Pair each vertex with the free one that shares most with it for its weight. Returns how many remain."""
    cdef int count = level.vertex_count, made = 0, vertex, other, edge, at, partner, found
    cdef int *turns = cutter.moves
    cdef int *neighbours = cutter.locked
    cdef float *shares = cutter.gains
    cdef float share, most
    for vertex in range(count):
        at = random_below(&cutter.random, vertex + 1)
        turns[vertex] = turns[at]
        turns[at], level.coarse[vertex], shares[vertex] = vertex, NONE, 0
    for vertex in turns[:count]:
        if level.coarse[vertex] != NONE:
            continue
        level.coarse[vertex], partner, most, found = made, vertex, 0, 0
        for edge in level.edges[level.first_edge[vertex]:level.first_edge[vertex + 1]]:
            if pin_count(level, edge) <= WIDE_EDGE:
                share = level.bits[edge] / (pin_count(level, edge) - 1)
                cutter.visits += pin_count(level, edge)
                for other in level.vertices[level.first_vertex[edge]:level.first_vertex[edge + 1]]:
                    neighbours[found] = other
                    found += (shares[other] == 0) & (level.coarse[other] == NONE)
                    shares[other] += share
        for other in neighbours[:found]:
            share = shares[other] / (level.weights[other] + level.weights[vertex])
            if share > most:
                most, partner = share, other
            shares[other] = 0
        level.coarse[partner] = made
        made += 1
    return made


cdef bint _coarsen(Partitioner *cutter, Level *fine, Level *coarse) noexcept nogil:
    """False if that would gain little."""
    cdef int pins = fine.first_vertex[fine.edge_count], vertex, edge, end = 0, start
    cdef int *last_edges = cutter.locked
    if cutter.used + _level_room(fine.vertex_count, fine.edge_count, pins) > cutter.capacity:
        return False
    cdef int count = _pair_vertices(cutter, fine)
    if count > 0.9 * fine.vertex_count:
        return False
    open_level(cutter, coarse, count, fine.edge_count, pins)
    for vertex in range(count):
        coarse.weights[vertex], last_edges[vertex] = 0, NONE
    for vertex in range(fine.vertex_count):
        coarse.weights[fine.coarse[vertex]] += fine.weights[vertex]
    for edge in range(fine.edge_count):
        start = end
        for vertex in fine.vertices[fine.first_vertex[edge]:fine.first_vertex[edge + 1]]:
            vertex = fine.coarse[vertex]
            coarse.vertices[end] = vertex
            end += last_edges[vertex] != edge
            last_edges[vertex] = edge
        if end - start < 2:
            end = start
        else:
            coarse.bits[coarse.edge_count] = fine.bits[edge]
            coarse.edge_count += 1
            coarse.first_vertex[coarse.edge_count] = end
    cutter.visits += pins
    close_level(cutter, coarse)
    return True


cdef inline void queue_vertex(Partitioner *cutter, const Level *level, int vertex) noexcept nogil:
    """Of equal gains the newest comes first, so that the moves follow a row of a lattice to its end."""
    cdef double key = cutter.biases[vertex] - cutter.gains[vertex] - cutter.clock
    heap_set(&cutter.heaps[level.sides[vertex]], vertex, key)
    cutter.visits += 4


cdef void start_pass(Partitioner *cutter, const Level *level) noexcept nogil:
    """Find the cut and the gains, free every vertex, and queue those on the cut."""
    cdef int *counts = cutter.counts
    cdef int vertex, edge, side, ones, here, there
    cdef float gain
    cdef bint on_cut
    cutter.cut = cutter.side_weights[0] = cutter.side_weights[1] = 0
    cutter.clock, cutter.tick = 0, 0.05 / level.vertex_count
    heap_clear(&cutter.heaps[0])
    heap_clear(&cutter.heaps[1])
    for edge in range(level.edge_count):
        ones = 0
        for vertex in level.vertices[level.first_vertex[edge]:level.first_vertex[edge + 1]]:
            ones += level.sides[vertex]
        counts[2 * edge], counts[2 * edge + 1] = pin_count(level, edge) - ones, ones
        cutter.cut += level.bits[edge] * ((ones > 0) & (counts[2 * edge] > 0))
    for vertex in range(level.vertex_count):
        side, gain, on_cut = level.sides[vertex], 0, False
        for edge in level.edges[level.first_edge[vertex]:level.first_edge[vertex + 1]]:
            here, there = counts[2 * edge + side], counts[2 * edge + 1 - side]
            gain += level.bits[edge] * (<int>(here == 1) - (there == 0))
            on_cut |= there > 0
        cutter.side_weights[side] += level.weights[vertex]
        cutter.gains[vertex], cutter.locked[vertex] = gain, False
        cutter.biases[vertex] = cutter.tick * random_fraction(&cutter.random)
        if on_cut:
            queue_vertex(cutter, level, vertex)
    cutter.visits += level.first_vertex[level.edge_count]


cdef void move_vertex(Partitioner *cutter, Level *level, int vertex) noexcept nogil:
    """Put a vertex on the other side and lock it there."""
    cdef int side = level.sides[vertex], edge, other, stay, there
    cdef int changes[2]  # of the gains on each side, in the edge's bits
    heap_remove(&cutter.heaps[side], vertex)
    cutter.cut -= cutter.gains[vertex]
    cutter.clock += cutter.tick
    cutter.side_weights[side] -= level.weights[vertex]
    cutter.side_weights[1 - side] += level.weights[vertex]
    level.sides[vertex], cutter.locked[vertex] = 1 - side, True
    for edge in level.edges[level.first_edge[vertex]:level.first_edge[vertex + 1]]:
        stay, there = cutter.counts[2 * edge + side] - 1, cutter.counts[2 * edge + 1 - side]
        cutter.counts[2 * edge + side], cutter.counts[2 * edge + 1 - side] = stay, there + 1
        changes[side], changes[1 - side] = <int>(there == 0) + (stay == 1), -<int>(there == 1) - (stay == 0)
        if changes[0] or changes[1]:
            cutter.visits += pin_count(level, edge)
            for other in level.vertices[level.first_vertex[edge]:level.first_vertex[edge + 1]]:
                if changes[level.sides[other]] and not cutter.locked[other]:
                    cutter.gains[other] += level.bits[edge] * changes[level.sides[other]]
                    queue_vertex(cutter, level, other)


cdef inline double _badness(const Partitioner *cutter) noexcept nogil:
    """The cut, and far more for a side that is too heavy. Of equal cuts the more even wins."""
    cdef double share = max(cutter.side_weights[0], cutter.side_weights[1])
    share /= cutter.side_weights[0] + cutter.side_weights[1]
    return cutter.cut + 0.1 * share + 1e6 * max(share - cutter.heaviest, 0)


cdef int _next_move(const Partitioner *cutter, const Level *level) noexcept nogil:
    cdef double most = cutter.heaviest * (cutter.side_weights[0] + cutter.side_weights[1]), least = INFINITY
    cdef int side, best = NONE
    cdef HeapEntry top
    for side in range(2):
        if cutter.heaps[side].count and cutter.side_weights[1 - side] < most:
            top = cutter.heaps[side].entries[0]
            if top.key < least:
                least, best = top.key, top.item
    return best


cdef double _refine(Partitioner *cutter, Level *level) noexcept nogil:
    """Move the best vertex, also at a loss, and keep the best cut on the way. Returns its badness."""
    cdef int moved, kept, vertex, patience = <int>(2.5 * sqrt(level.vertex_count))
    cdef double least = 0
    for _ in range(2):
        start_pass(cutter, level)
        least, moved, kept = _badness(cutter), 0, 0
        while moved < kept + patience:
            vertex = _next_move(cutter, level)
            if vertex == NONE:
                break
            move_vertex(cutter, level, vertex)
            cutter.moves[moved] = vertex
            moved += 1
            if _badness(cutter) < least - 1e-4:
                least, kept = _badness(cutter), moved
        for vertex in cutter.moves[kept:moved]:
            level.sides[vertex] ^= 1
        if not kept:
            break
    return least


cdef int next_to_grow(Partitioner *cutter, int *free) noexcept nogil:
    """The best vertex of side 0 on the cut, or else the first at or after `free`."""
    if cutter.heaps[0].count:
        return cutter.heaps[0].entries[0].item
    while cutter.locked[free[0]]:
        free[0] += 1
    return free[0]


cdef void _grow_side(Partitioner *cutter, Level *level) noexcept nogil:
    cdef int free = 0
    memset(level.sides, 0, level.vertex_count * sizeof(int))
    start_pass(cutter, level)
    move_vertex(cutter, level, random_below(&cutter.random, level.vertex_count))
    for _ in range(level.vertex_count - 2):
        if cutter.side_weights[1] >= 0.8 * cutter.side_weights[0]:
            break
        move_vertex(cutter, level, next_to_grow(cutter, &free))


cdef double bisect(Partitioner *cutter, Level *level) noexcept nogil:
    """Set the level's sides. Returns the badness of their cut."""
    cdef Level coarse
    cdef int vertex
    cdef int64_t used = cutter.used
    if level.vertex_count > COARSEST and _coarsen(cutter, level, &coarse):
        bisect(cutter, &coarse)
        for vertex in range(level.vertex_count):
            level.sides[vertex] = coarse.sides[level.coarse[vertex]]
        cutter.used = used
    else:
        _grow_side(cutter, level)
    return _refine(cutter, level)
