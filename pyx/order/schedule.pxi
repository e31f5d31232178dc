# What a tree costs: the size of each node, the sequence of the merges, their time and their peak.
#
# No node's labels are listed, which could take quadratic time. With the leaves in depth-first order, a
# label's holders each meet the one before at their lowest common ancestor. A node's bits are its children's,
# less the labels that meet there, less again those that meet there for the last time.

cdef enum:  # the phases of a run
    BEFORE_LOOP
    IN_LOOP
    AFTER_LOOP


cdef struct Node:
    int parent
    int leaf_count
    int place  # of its first leaf among the leaves; later, of its first merge among the merges
    int link  # towards the lowest ancestor that the walk has not left
    int sliced_ends  # how many sliced labels end at or under it
    int phase
    bint right_first
    double bits
    double summed_bits
    double size
    double held  # elements that count towards the peak
    double peak  # of its subtree's merges in the same phase
    double cycles  # on one core, in all slices


cdef struct Schedule:
    const Network *network
    const Graph *graph
    const Merge *merges
    Node *nodes  # the tensors, then the merges
    int *meetings  # per pin, a node, or NONE for a label's first
    int *last_holders  # per label
    int *ends  # per label, the node that sums it, or the root
    int *sequence  # the merges' nodes in the order of execution
    int *spare
    double *live  # elements during each merge of the sequence
    int loop_start  # in the sequence
    int loop_end
    double slice_bits
    double core_cycles
    Tree figures  # without merges or sliced labels


cdef int new_schedule(Arena arena, Schedule *schedule, const Network *network, const Graph *graph) except -1:
    cdef int count = graph.tensor_count
    schedule.network, schedule.graph = network, graph
    schedule.nodes = <Node *>allocate(arena, 2 * count * sizeof(Node))
    schedule.meetings = _ints(arena, graph.pin_count)
    schedule.last_holders, schedule.ends = _ints(arena, graph.label_count), _ints(arena, graph.label_count)
    schedule.sequence, schedule.spare = _ints(arena, count), _ints(arena, count)
    schedule.live = _doubles(arena, count)
    return 0


cdef void set_tree(Schedule *schedule, const Merge *merges) noexcept nogil:
    """Find where the labels meet, by Tarjan's offline search for common ancestors."""
    cdef const Graph *graph = schedule.graph
    cdef Node *nodes = schedule.nodes
    cdef int count = graph.tensor_count, root = 2 * count - 2, node, leaf, pin, label
    cdef Merge merge
    schedule.merges = merges
    for node in range(root + 1):
        nodes[node].link, nodes[node].leaf_count = node, 1
        if node >= count:
            merge = merges[node - count]
            nodes[merge.left].parent = nodes[merge.right].parent = node
            nodes[node].leaf_count = nodes[merge.left].leaf_count + nodes[merge.right].leaf_count
    nodes[root].parent, nodes[root].place = NONE, 0
    for node in range(root, count - 1, -1):
        merge = merges[node - count]
        nodes[merge.left].place = nodes[node].place
        nodes[merge.right].place = nodes[node].place + nodes[merge.left].leaf_count
    for leaf in range(count):
        schedule.spare[nodes[leaf].place] = leaf
    for label in range(graph.label_count):
        schedule.last_holders[label] = NONE
        schedule.ends[label] = root if graph.in_output[label] else NONE
    for leaf in schedule.spare[:count]:
        for pin in range(graph.first_pin[leaf], graph.first_pin[leaf + 1]):
            label = graph.pin_labels[pin]
            node = schedule.last_holders[label]
            while node != NONE and nodes[node].link != node:
                nodes[node].link = nodes[nodes[node].link].link
                node = nodes[node].link
            schedule.meetings[pin], schedule.last_holders[label] = node, leaf
            schedule.ends[label] = max(schedule.ends[label], node)
        node = leaf
        while node != root:
            nodes[node].link = nodes[node].parent
            if node == merges[nodes[node].parent - count].left:
                break
            node = nodes[node].parent


cdef void set_sizes(Schedule *schedule, const double *bits) noexcept nogil:
    """`bits` has log2 of each label's extent, or of its chunk."""
    cdef const Graph *graph = schedule.graph
    cdef Node *nodes = schedule.nodes
    cdef int count = graph.tensor_count, node, pin, label
    cdef Merge merge
    for node in range(2 * count - 1):
        nodes[node].bits = nodes[node].summed_bits = 0
    for node in range(count):
        for pin in range(graph.first_pin[node], graph.first_pin[node + 1]):
            nodes[node].bits += bits[graph.pin_labels[pin]]
            if schedule.meetings[pin] != NONE:
                nodes[schedule.meetings[pin]].bits -= bits[graph.pin_labels[pin]]
    for label in range(graph.label_count):
        if schedule.ends[label] != NONE and not graph.in_output[label]:
            nodes[schedule.ends[label]].summed_bits += bits[label]
    for node in range(2 * count - 1):
        if node >= count:
            merge = schedule.merges[node - count]
            nodes[node].bits += nodes[merge.left].bits + nodes[merge.right].bits - nodes[node].summed_bits
        nodes[node].size = elements(nodes[node].bits)


cdef void set_phases(Schedule *schedule, const double *slice_bits) noexcept nogil:
    """`slice_bits` has log2 of each label's number of chunks; NULL if nothing is sliced."""
    cdef const Graph *graph = schedule.graph
    cdef Node *nodes = schedule.nodes
    cdef int count = graph.tensor_count, node, pin, label, sliced_count = 0
    cdef Node *left
    cdef Node *right
    schedule.slice_bits = 0
    for node in range(2 * count - 1):
        nodes[node].phase, nodes[node].sliced_ends = BEFORE_LOOP, 0
    if not slice_bits:
        return
    for label in range(graph.label_count):
        if slice_bits[label]:
            schedule.slice_bits += slice_bits[label]
            nodes[schedule.ends[label]].sliced_ends += 1
            sliced_count += 1
    for node in range(count):
        for pin in range(graph.first_pin[node], graph.first_pin[node + 1]):
            if slice_bits[graph.pin_labels[pin]]:
                nodes[node].phase = IN_LOOP
    for node in range(count, 2 * count - 1):
        left, right = &nodes[schedule.merges[node - count].left], &nodes[schedule.merges[node - count].right]
        nodes[node].sliced_ends += left.sliced_ends + right.sliced_ends
        if sliced_count and max(left.sliced_ends, right.sliced_ends) == sliced_count:
            nodes[node].phase = AFTER_LOOP
        else:
            nodes[node].phase = max(left.phase, right.phase)


cdef void set_cycles(Schedule *schedule) noexcept nogil:
    """Price the merges, from their sizes and phases."""
    cdef const Network *network = schedule.network
    cdef Node *nodes = schedule.nodes
    cdef int count = schedule.graph.tensor_count, node
    cdef double repeats, products, cycles, most = exp2(MOST_BITS + 32)
    cdef Tree *figures = &schedule.figures
    cdef Merge merge
    figures.slices = elements(schedule.slice_bits)
    schedule.core_cycles = figures.cycles = figures.multiplications = 0
    for node in range(count, 2 * count - 1):
        merge = schedule.merges[node - count]
        repeats = figures.slices if nodes[node].phase == IN_LOOP else 1
        products = exp2(min(nodes[node].bits + nodes[node].summed_bits, MOST_BITS))
        cycles = merge_cycles(network, nodes[merge.left].size, nodes[merge.right].size, nodes[node].size,
                              products)
        repeats = min(repeats, most / (network.step_cycles + cycles + products))
        nodes[node].cycles = repeats * (network.step_cycles + cycles)
        schedule.core_cycles += nodes[node].cycles
        figures.cycles += repeats * (network.step_cycles + on_threads(network, cycles))
        figures.multiplications += whole(repeats * products)


cdef inline double _rise(const Node *child, const Node *parent) noexcept nogil:
    """How far the memory in use rises above what a child leaves, while it is made."""
    return child.peak - child.held if child.phase == parent.phase else 0


cdef void set_sequence(Schedule *schedule) noexcept nogil:
    """Order the merges by phase. Within one they go depth first, the child of greater rise first."""
    cdef Node *nodes = schedule.nodes
    cdef int count = schedule.graph.tensor_count, root = 2 * count - 2, node, phase, done = 0
    cdef double first_held, second_held
    cdef Node *first
    cdef Node *second
    for node in range(root + 1):
        nodes[node].held = nodes[node].size if count <= node < root else 0
        nodes[node].peak = 0
        if node >= count:
            first = &nodes[schedule.merges[node - count].left]
            second = &nodes[schedule.merges[node - count].right]
            nodes[node].right_first = _rise(second, &nodes[node]) > _rise(first, &nodes[node])
            if nodes[node].right_first:
                first, second = second, first
            first_held = first.held if first.phase == nodes[node].phase else 0
            second_held = second.held if second.phase == nodes[node].phase else 0
            nodes[node].peak = first_held + max(
                _rise(first, &nodes[node]), second_held + max(_rise(second, &nodes[node]), nodes[node].held)
            )
    nodes[root].place = 0
    for node in range(root, count - 1, -1):
        first = &nodes[schedule.merges[node - count].left]
        second = &nodes[schedule.merges[node - count].right]
        if nodes[node].right_first:
            first, second = second, first
        first.place, second.place = nodes[node].place, nodes[node].place + first.leaf_count - 1
        schedule.spare[nodes[node].place + nodes[node].leaf_count - 2] = node
    for phase in range(AFTER_LOOP + 1):
        if phase == IN_LOOP:
            schedule.loop_start = done
        elif phase == AFTER_LOOP:
            schedule.loop_end = done
        for node in schedule.spare[:count - 1]:
            if nodes[node].phase == phase:
                schedule.sequence[done] = node
                nodes[node].place = done
                done += 1


cdef inline int birth(const Schedule *schedule, int node) noexcept nogil:
    """The first merge of the sequence during which an intermediate is alive."""
    cdef int place = schedule.nodes[node].place
    return min(place, schedule.loop_start) if place == schedule.loop_end - 1 else place


cdef inline int death(const Schedule *schedule, int node) noexcept nogil:
    """The last."""
    cdef const Node *parent = &schedule.nodes[schedule.nodes[node].parent]
    if parent.phase == IN_LOOP and schedule.nodes[node].phase == BEFORE_LOOP:
        return schedule.loop_end - 1
    return parent.place


cdef void set_peak(Schedule *schedule) noexcept nogil:
    cdef int count = schedule.graph.tensor_count, node, place
    cdef double *live = schedule.live
    cdef Tree *figures = &schedule.figures
    memset(live, 0, count * sizeof(double))
    figures.peak = figures.largest = 0
    for node in range(count, 2 * count - 2):
        live[birth(schedule, node)] += schedule.nodes[node].held
        live[death(schedule, node) + 1] -= schedule.nodes[node].held
        figures.largest = max(figures.largest, schedule.nodes[node].held)
    for place in range(count - 1):
        figures.peak = max(figures.peak, live[place])
        live[place + 1] += live[place]


cdef inline int _renumbered(const Schedule *schedule, int node) noexcept nogil:
    cdef int count = schedule.graph.tensor_count
    return node if node < count else count + schedule.nodes[node].place


cdef void write_sequence(const Schedule *schedule, Merge *merges) noexcept nogil:
    """The merges in the order of execution, with the tensors numbered to suit it."""
    cdef int count = schedule.graph.tensor_count, place
    cdef Merge merge
    for place in range(count - 1):
        merge = schedule.merges[schedule.sequence[place] - count]
        merges[place] = Merge(_renumbered(schedule, merge.left), _renumbered(schedule, merge.right))
