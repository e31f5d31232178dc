# Improve a tree in place: by simulated annealing over rotations, and by solving small subtrees exactly.
#
# A rotation turns ((a, b), c) into ((a, c), b). It changes one intermediate and two merges, and is judged by
# the ratio of their cycles after and before, so that one temperature suits merges of every size.

cdef enum:
    MOST_EXACT = 14  # tensors in a subtree that is solved exactly
    LOTS = 1024
    COSTLY_PASSES = 3  # over the costly merges, for each pass over all
    ROTATION_CYCLES = 100
    LEG_CYCLES = 3
    POLL_CYCLES = 1_000_000


cdef struct Leg:
    int label
    int count  # of the label's holders under the node


cdef struct Branch:
    int children[2]
    int rank
    int capacity
    Leg *legs
    double size
    double summed  # the product of the extents that its merge sums


cdef struct LegMark:
    double extent
    int holder_count
    int count
    int mark
    int holders  # a bit per leaf of the subtree being solved


cdef struct Annealer:
    const Network *network
    int count
    Branch *branches  # the tensors, then the merges in no order but with the root last
    LegMark *labels
    Leg *legs
    int64_t legs_used
    int64_t leg_capacity
    int *hits  # places in a list of legs
    int *visited  # merges
    int *numbers  # per branch
    Subset *subsets
    int most_exact
    int mark
    double size_goal
    double work
    uint64_t random


cdef double EXPONENTIAL[LOTS]  # the quantiles of the exponential distribution
for _lot in range(LOTS):
    EXPONENTIAL[_lot] = -log((_lot + 0.5) / LOTS)


cdef inline int _rebuilding_room(int leaves, int labels) noexcept nogil:
    """The most legs that the merges of a subtree can reserve."""
    return leaves * (3 * labels + 2)


cdef int new_annealer(Arena arena, Annealer *annealer, const Network *network, const Graph *graph,
                      double widest_bits) except -1:
    """With room for trees somewhat worse than one whose largest tensor has this many bits."""
    cdef int count = graph.tensor_count, label
    cdef double least_bits = 64
    for label in graph.pin_labels[:graph.pin_count]:
        least_bits = min(least_bits, graph.bits[label])
    cdef double rank = min(widest_bits / least_bits, graph.label_count)
    annealer.network, annealer.count, annealer.most_exact = network, count, min(MOST_EXACT, count)
    annealer.branches = <Branch *>allocate(arena, 2 * count * sizeof(Branch))
    annealer.labels = <LegMark *>allocate(arena, graph.label_count * sizeof(LegMark))
    annealer.leg_capacity = graph.pin_count + <int64_t>min(count * (6 * rank + 24), 1 << 22)
    annealer.leg_capacity += _rebuilding_room(annealer.most_exact, min(graph.label_count, 512))
    annealer.legs = <Leg *>allocate(arena, annealer.leg_capacity * sizeof(Leg))
    annealer.hits = _ints(arena, graph.label_count + 1)
    annealer.visited, annealer.numbers = _ints(arena, count), _ints(arena, 2 * count)
    annealer.subsets = <Subset *>allocate(arena, sizeof(Subset) << annealer.most_exact)
    return 0


cdef struct Overlap:
    int hit_count
    double shared
    double summed


cdef inline Overlap _overlap(Annealer *annealer, const Branch *first, const Branch *second) noexcept nogil:
    """The labels that two branches share. `hits` gets their places in the first."""
    cdef LegMark *labels = annealer.labels
    cdef const Leg *legs = second.legs
    cdef int *hits = annealer.hits
    cdef int at, hit_count = 0, mark = annealer.mark + 1, rank = second.rank
    cdef double shared = 1, summed = 1
    cdef const LegMark *label
    annealer.mark = mark
    for at in range(rank):
        labels[legs[at].label].mark, labels[legs[at].label].count = mark, legs[at].count
    legs, rank = first.legs, first.rank
    for at in range(rank):
        hits[hit_count] = at
        hit_count += labels[legs[at].label].mark == mark
    for at in hits[:hit_count]:
        label = &labels[legs[at].label]
        shared *= label.extent
        summed *= label.extent if label.count + legs[at].count == label.holder_count else 1
    return Overlap(hit_count, shared, summed)


cdef inline bint _reserve(Annealer *annealer, Branch *branch, int rank) noexcept nogil:
    """Make room for new legs. The old ones are lost unless it returns False."""
    if rank > branch.capacity:
        rank += rank // 2 + 2
        if annealer.legs_used + rank > annealer.leg_capacity:
            return False
        branch.legs, branch.capacity = annealer.legs + annealer.legs_used, rank
        annealer.legs_used += rank
    return True


cdef inline bint _join(Annealer *annealer, Branch *branch, int left, int right,
                       Overlap overlap) noexcept nogil:
    """Make a branch the merge of the two whose overlap was found last. False if there is no room."""
    cdef const Branch *first = &annealer.branches[left]
    cdef const Branch *second = &annealer.branches[right]
    cdef LegMark *labels = annealer.labels
    cdef LegMark *label
    cdef int at, hit, rank = first.rank
    if not _reserve(annealer, branch, rank + second.rank):
        return False
    cdef Leg *legs = <Leg *>memcpy(branch.legs, first.legs, rank * sizeof(Leg))
    cdef const Leg *others = second.legs
    cdef int other_rank = second.rank
    for hit in range(overlap.hit_count - 1, -1, -1):
        at = annealer.hits[hit]
        label = &labels[legs[at].label]
        label.mark = 0
        legs[at].count += label.count
        if legs[at].count == label.holder_count:
            rank -= 1
            legs[at] = legs[rank]
    for at in range(other_rank):
        legs[rank] = others[at]
        rank += labels[others[at].label].mark != 0
    branch.children[0], branch.children[1], branch.rank = left, right, rank
    branch.size, branch.summed = first.size * second.size / (overlap.shared * overlap.summed), overlap.summed
    return True


cdef bint _merge_into(Annealer *annealer, int node, int left, int right) noexcept nogil:
    cdef Overlap overlap = _overlap(annealer, &annealer.branches[left], &annealer.branches[right])
    return _join(annealer, &annealer.branches[node], left, right, overlap)


cdef bint load_tree(Annealer *annealer, const Graph *graph, const Merge *merges, double size_goal,
                    uint64_t seed) noexcept nogil:
    """False if its tensors are too large to work on."""
    cdef int count = annealer.count, node, pin, label
    cdef Branch *branch
    annealer.size_goal, annealer.random, annealer.mark = size_goal, seed, 0
    annealer.legs_used, annealer.work = graph.pin_count, 0
    for label in range(graph.label_count):
        annealer.labels[label] = LegMark(graph.extents[label], graph.holder_counts[label], 0, 0, 0)
    for node in range(2 * count - 1):
        branch = &annealer.branches[node]
        if node < count:
            branch.legs, branch.size = annealer.legs + graph.first_pin[node], 1
            branch.rank = graph.first_pin[node + 1] - graph.first_pin[node]
            for pin in range(graph.first_pin[node], graph.first_pin[node + 1]):
                annealer.legs[pin] = Leg(graph.pin_labels[pin], 1)
                branch.size *= graph.extents[graph.pin_labels[pin]]
        else:
            branch.legs, branch.capacity = annealer.legs, 0
            if not _merge_into(annealer, node, merges[node - count].left, merges[node - count].right):
                return False
        if branch.size > exp2(LISTED_BITS):
            return False
    return True


cdef void store_tree(Annealer *annealer, Merge *merges) noexcept nogil:
    """Number the merges breadth first, down from the root."""
    cdef int count = annealer.count, found = 1, at, side, child
    cdef int *queue = annealer.numbers
    cdef int pair[2]
    queue[0] = 2 * count - 2
    for at in range(count - 1):
        for side in range(2):
            child = pair[side] = annealer.branches[queue[at]].children[side]
            if child >= count:
                queue[found], pair[side] = child, 2 * count - 2 - found
                found += 1
        merges[count - 2 - at] = Merge(pair[0], pair[1])


cdef inline double _branch_cycles(const Annealer *annealer, const Branch *branch) noexcept nogil:
    return (branch.size * branch.summed * annealer.network.multiply_cycles
            + holding_cycles(annealer.network, branch.size, annealer.size_goal))


cdef double _total_cycles(const Annealer *annealer) noexcept nogil:
    """Those that depend on the tree."""
    cdef int node, root = 2 * annealer.count - 2
    cdef double total = annealer.branches[root].size * annealer.branches[root].summed
    total *= annealer.network.multiply_cycles
    for node in range(annealer.count, root):
        total += _branch_cycles(annealer, &annealer.branches[node])
    return total


cdef inline int _try_rotation(Annealer *annealer, Branch *top, double temperature) noexcept nogil:
    """Returns the number of legs that it read."""
    cdef const Network *network = annealer.network
    cdef uint64_t lot = random_bits(&annealer.random)
    cdef int side = lot & 1, moved = (lot >> 1) & 1
    side ^= top.children[side] < annealer.count
    if top.children[side] < annealer.count:
        return 0
    cdef Branch *middle = &annealer.branches[top.children[side]]
    cdef int a = middle.children[moved], b = middle.children[1 - moved], c = top.children[1 - side]
    if annealer.branches[a].rank < annealer.branches[c].rank:
        a, c = c, a
    cdef const Branch *first = &annealer.branches[a]
    cdef const Branch *second = &annealer.branches[c]
    cdef Overlap overlap = _overlap(annealer, first, second)
    cdef double products = first.size * second.size / overlap.shared, size = products / overlap.summed
    cdef double summed = top.summed * middle.summed / overlap.summed
    cdef double before = _branch_cycles(annealer, middle) + top.size * top.summed * network.multiply_cycles
    cdef double after = ((products + top.size * summed) * network.multiply_cycles
                         + holding_cycles(network, size, annealer.size_goal))
    cdef double slack = temperature * EXPONENTIAL[(lot >> 2) % LOTS]
    if after - before <= before * slack * (1 + slack / 2) and _join(annealer, middle, a, c, overlap):
        top.children[1 - side], top.summed = b, summed
    return first.rank + second.rank


cdef int _list_costly(Annealer *annealer, double share) noexcept nogil:
    """Put in `visited` the merges that cost at least this share of the mean. Returns how many."""
    cdef double least = share * _total_cycles(annealer) / annealer.count
    cdef int node, found = 0
    for node in range(annealer.count, 2 * annealer.count - 1):
        annealer.visited[found] = node
        found += _branch_cycles(annealer, &annealer.branches[node]) >= least
    return found


cdef void anneal(Annealer *annealer, double work, double hottest, Watch *watch, int worker) noexcept nogil:
    """Cool a loaded tree from a temperature to zero, in about this many cycles."""
    cdef double temperature, next_poll = POLL_CYCLES
    cdef int node, found
    cdef int64_t legs
    while annealer.work < work and annealer.mark < 1 << 30:
        if annealer.work >= next_poll:
            if should_stop(watch, worker):
                return
            next_poll = annealer.work + POLL_CYCLES
        temperature, legs = hottest * sqrt(1 - annealer.work / work), 0
        for node in range(annealer.count, 2 * annealer.count - 1):
            legs += _try_rotation(annealer, &annealer.branches[node], temperature)
        found = _list_costly(annealer, 0.05)
        for _ in range(COSTLY_PASSES):
            for node in annealer.visited[:found]:
                legs += _try_rotation(annealer, &annealer.branches[node], temperature)
        annealer.work += ROTATION_CYCLES * (annealer.count + COSTLY_PASSES * found) + LEG_CYCLES * legs


cdef int _rebuild(Annealer *annealer, int members, const int *leaves, const int *nodes,
                  int *used) noexcept nogil:
    """Give a subset its best tree, out of these nodes. Returns the top one."""
    if not members & (members - 1):
        return leaves[lowest_bit(members)]
    cdef int node = nodes[used[0]], half = annealer.subsets[members].left
    used[0] += 1
    cdef int left = _rebuild(annealer, half, leaves, nodes, used)
    _merge_into(annealer, node, left, _rebuild(annealer, members ^ half, leaves, nodes, used))
    return node


cdef bint solve_subtree(Annealer *annealer, int top, int most_leaves) noexcept nogil:
    """Replace the costliest merges under a node by the best tree over their inputs. True if it gains."""
    cdef const Branch *branches = annealer.branches
    cdef int leaves[MOST_EXACT]
    cdef int nodes[MOST_EXACT]
    cdef int count = 1, at = 0, leaf, label_count = 0, used = 0
    cdef double before = 0, cycles, most
    cdef LegMark *label
    cdef Leg leg
    leaves[0] = top
    while at != NONE and count < most_leaves:
        nodes[count - 1] = leaves[at]
        before += _branch_cycles(annealer, &branches[leaves[at]])
        leaves[at], leaves[count] = branches[leaves[at]].children[0], branches[leaves[at]].children[1]
        count, at, most = count + 1, NONE, -1
        for leaf in range(count):
            if leaves[leaf] >= annealer.count:
                cycles = _branch_cycles(annealer, &branches[leaves[leaf]])
                if cycles > most:
                    at, most = leaf, cycles
    annealer.mark += 1
    for leaf in range(count):
        for leg in branches[leaves[leaf]].legs[:branches[leaves[leaf]].rank]:
            label = &annealer.labels[leg.label]
            if label.mark != annealer.mark:
                label.mark, label.count, label.holders = annealer.mark, 0, 0
                annealer.hits[label_count] = leg.label
                label_count += 1
            label.count += leg.count
            label.holders |= 1 << leaf
    clear_subsets(annealer.subsets, count)
    for at in annealer.hits[:label_count]:
        label = &annealer.labels[at]
        add_label(annealer.subsets, label.holders, label.extent, label.count < label.holder_count)
    annealer.work += exact_work(count) + 20 * label_count
    if annealer.legs_used + _rebuilding_room(count, label_count) > annealer.leg_capacity:
        return False
    if not solve_subsets(annealer.subsets, count, annealer.network, annealer.size_goal):
        return False
    cycles = annealer.subsets[(1 << count) - 1].cycles
    if cycles >= before * (1 - 1e-12):
        return False
    _rebuild(annealer, (1 << count) - 1, leaves, nodes, &used)
    return True


cdef inline double exact_work(int count) noexcept nogil:
    return 1.5 * pow(3, count) + (40 << count)


cdef void polish(Annealer *annealer, double work, Watch *watch, int worker) noexcept nogil:
    """Solve the subtrees under the costly merges exactly, as large as this many cycles allow."""
    cdef double end = annealer.work + work
    cdef int node, leaves = 5, found
    cdef bint gained
    while leaves <= annealer.most_exact:
        found = _list_costly(annealer, 0.3)
        if annealer.work + found * exact_work(leaves) > end:
            return
        gained = False
        for node in annealer.visited[:found]:
            if should_stop(watch, worker):
                return
            gained |= solve_subtree(annealer, node, leaves)
        leaves += not gained or annealer.work + 6 * found * exact_work(leaves + 1) < end
