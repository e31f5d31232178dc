# Trees built from the leaves up: a forest of the tensors not yet merged, and rules for what to merge next.
#
# Each pin is on its tensor's list and on its label's ring, so a merge allocates nothing.

cdef enum:
    MOST_PARTNERS = 8  # tried per label; a label that every tensor has would make the search quadratic
    MOST_HOLDERS = 64  # of a label whose elimination is weighed


cdef struct Pin:
    int label
    int tensor
    int next  # of the same tensor, or NONE
    int before  # on the label's ring
    int after


cdef struct ForestLabel:
    double extent
    int holder_count  # the output included
    int pin  # any one of its ring
    int64_t mark


cdef struct ForestTensor:
    double size  # 0 once it is merged
    int first_pin
    int partner
    int64_t mark


cdef struct Forest:
    const Graph *graph
    Pin *pins
    ForestLabel *labels
    ForestTensor *tensors
    int tensor_count  # those merged away included
    Merge *merges
    Heap heap
    Heap label_heap
    int64_t mark
    int64_t visits  # of pins: the measure of work
    double largest
    uint64_t random


# A pair's score is its result's size, less `freed` times its inputs' sizes, or else its ratio to them.
cdef struct GreedyScore:
    double freed
    bint by_ratio
    double noise


cdef int new_forest(Arena arena, Forest *forest, const Graph *graph) except -1:
    forest.pins = <Pin *>allocate(arena, graph.pin_count * sizeof(Pin))
    forest.labels = <ForestLabel *>allocate(arena, graph.label_count * sizeof(ForestLabel))
    forest.tensors = <ForestTensor *>allocate(arena, 2 * graph.tensor_count * sizeof(ForestTensor))
    new_heap(arena, &forest.heap, 2 * graph.tensor_count)
    return new_heap(arena, &forest.label_heap, graph.label_count)


cdef void plant(Forest *forest, const Graph *graph, Merge *merges, uint64_t seed) noexcept nogil:
    """Start from the graph's tensors."""
    cdef Pin *pins = forest.pins
    cdef int tensor, pin, index
    cdef ForestLabel *label
    forest.graph, forest.merges, forest.random = graph, merges, seed
    forest.tensor_count, forest.visits = graph.tensor_count, graph.pin_count
    forest.mark, forest.largest = 0, 0
    heap_clear(&forest.heap)
    heap_clear(&forest.label_heap)
    for index in range(graph.label_count):
        forest.labels[index] = ForestLabel(graph.extents[index], graph.holder_counts[index], NONE, 0)
    for tensor in range(graph.tensor_count):
        forest.tensors[tensor] = ForestTensor(1, NONE, NONE, 0)
        for pin in range(graph.first_pin[tensor], graph.first_pin[tensor + 1]):
            label = &forest.labels[graph.pin_labels[pin]]
            pins[pin] = Pin(graph.pin_labels[pin], tensor, forest.tensors[tensor].first_pin, pin, pin)
            if label.pin != NONE:
                pins[pin].before, pins[pin].after = label.pin, pins[label.pin].after
                pins[pins[pin].before].after = pins[pins[pin].after].before = pin
            label.pin = forest.tensors[tensor].first_pin = pin
            forest.tensors[tensor].size *= label.extent


cdef inline void _mark_labels(Forest *forest, int tensor) noexcept nogil:
    cdef int pin = forest.tensors[tensor].first_pin
    forest.mark += 1
    while pin != NONE:
        forest.labels[forest.pins[pin].label].mark = forest.mark
        forest.visits += 1
        pin = forest.pins[pin].next


cdef int merge_pair(Forest *forest, int left, int right) noexcept nogil:
    """Returns the new tensor."""
    cdef Pin *pins = forest.pins
    cdef int made = forest.tensor_count, first = NONE, pin, following, side
    cdef double size = 1
    cdef ForestLabel *label
    _mark_labels(forest, left)
    for side in range(2):
        following = forest.tensors[left if side else right].first_pin
        while following != NONE:
            pin, following = following, pins[following].next
            label = &forest.labels[pins[pin].label]
            forest.visits += 1
            if not side and label.mark == forest.mark:
                label.holder_count -= 1
                label.pin = pins[pin].after
                pins[pins[pin].before].after, pins[pins[pin].after].before = pins[pin].after, pins[pin].before
            elif label.holder_count > 1:
                pins[pin].tensor, pins[pin].next, first = made, first, pin
                size *= label.extent
    forest.tensors[left].size = forest.tensors[right].size = 0
    forest.tensors[made] = ForestTensor(min(size, 1e300), first, NONE, 0)
    forest.merges[made - forest.graph.tensor_count] = Merge(left, right)
    forest.tensor_count += 1
    forest.largest = max(forest.largest, size)
    return made


cdef inline double _merged_size(Forest *forest, double marked_size, int other) noexcept nogil:
    """Of the tensor whose labels are marked, and another."""
    cdef int pin = forest.tensors[other].first_pin, visits = 0
    cdef double gained = 1, lost = 1
    cdef double factors[2]
    cdef const ForestLabel *label
    cdef bint shared
    factors[0] = 1  # indexing spares a branch that cannot be predicted
    while pin != NONE:
        label = &forest.labels[forest.pins[pin].label]
        factors[1], shared = label.extent, label.mark == forest.mark
        gained *= factors[not shared]
        lost *= factors[shared & (label.holder_count == 2)]
        pin = forest.pins[pin].next
        visits += 1
    forest.visits += visits
    return marked_size / lost * gained


cdef void _choose_partner(Forest *forest, int tensor, const GreedyScore *rule) noexcept nogil:
    """Queue a tensor with the best of its neighbours."""
    cdef const Pin *pins = forest.pins
    cdef ForestTensor *own = &forest.tensors[tensor]
    cdef ForestTensor *other
    cdef int pin = own.first_pin, neighbour
    cdef double size, score, least = INFINITY
    _mark_labels(forest, tensor)
    own.partner = NONE
    while pin != NONE:
        neighbour = pins[pin].after
        for _ in range(MOST_PARTNERS):
            if neighbour == pin:
                break
            other = &forest.tensors[pins[neighbour].tensor]
            if other.mark != forest.mark:
                other.mark = forest.mark
                size = _merged_size(forest, own.size, pins[neighbour].tensor)
                size *= 1 + rule.noise * random_fraction(&forest.random)
                if rule.by_ratio:
                    score = size / (max(own.size, other.size) + rule.freed * min(own.size, other.size))
                else:
                    score = size - rule.freed * (own.size + other.size)
                if score < least:
                    least, own.partner = score, pins[neighbour].tensor
            neighbour = pins[neighbour].after
        pin = pins[pin].next
    if own.partner == NONE:
        heap_remove(&forest.heap, tensor)
    else:
        heap_set(&forest.heap, tensor, least)


cdef void _merge_smallest_first(Forest *forest) noexcept nogil:
    """Merge the tensors on the heap, whose keys are their sizes, into one."""
    cdef int made = heap_pop(&forest.heap)
    while forest.heap.count:
        made = merge_pair(forest, made, heap_pop(&forest.heap))
        heap_set(&forest.heap, made, forest.tensors[made].size)
        made = heap_pop(&forest.heap)


cdef bint merge_greedily(Forest *forest, const GreedyScore *rule, double most_size,
                         int64_t most_visits) noexcept nogil:
    """Finish the tree by always merging the pair that scores best. False if it gave up at either bound."""
    cdef int tensor, partner
    for tensor in range(forest.tensor_count):
        if forest.tensors[tensor].size:
            _choose_partner(forest, tensor, rule)
    while forest.heap.count:
        if forest.largest > most_size or forest.visits > most_visits:
            return False
        tensor = forest.heap.entries[0].item
        partner = forest.tensors[tensor].partner
        if forest.tensors[partner].size:
            heap_remove(&forest.heap, partner)
            heap_remove(&forest.heap, tensor)
            tensor = merge_pair(forest, tensor, partner)
        _choose_partner(forest, tensor, rule)
    for tensor in range(forest.tensor_count):  # what is left shares no labels
        if forest.tensors[tensor].size:
            heap_set(&forest.heap, tensor, forest.tensors[tensor].size)
    _merge_smallest_first(forest)
    return True
