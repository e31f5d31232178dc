# Trees built from the leaves up: a forest of the tensors not yet merged, and rules for what to merge next.
#
# Each pin is on its tensor's list and on its label's ring, so a merge allocates nothing.

cdef enum:
    MOST_PARTNERS = 8  # tried per label; a label that every tensor has would make the search quadratic
    MOST_HOLDERS = 32  # of a label whose elimination is weighed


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
    int seen  # a number that holds while the mark does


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


# A pair's score is its result's size, over that of the larger input and a credit for the smaller.
cdef struct GreedyScore:
    double credit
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
        forest.labels[index] = ForestLabel(graph.extents[index], graph.holder_counts[index], NONE, 0, 0)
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


cdef double _best_score(Forest *forest, int tensor, const GreedyScore *rule) noexcept nogil:
    """Make the best of a tensor's neighbours its partner."""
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
                score = size / (max(own.size, other.size) + rule.credit * min(own.size, other.size))
                if score < least:
                    least, own.partner = score, pins[neighbour].tensor
            neighbour = pins[neighbour].after
        pin = pins[pin].next
    return least


cdef void _choose_partner(Forest *forest, int tensor, const GreedyScore *rule) noexcept nogil:
    cdef double least = _best_score(forest, tensor, rule)
    if forest.tensors[tensor].partner == NONE:
        heap_remove(&forest.heap, tensor)
    else:
        heap_set(&forest.heap, tensor, least)


cdef inline bint _is_hopeless(const Forest *forest) noexcept nogil:
    """Whether the lists have grown so long that going on could take quadratic time."""
    return forest.largest > exp2(LISTED_BITS) or forest.visits > min(2000 * graph_size(forest.graph), 1e8)


cdef bint _merge_smallest_first(Forest *forest) noexcept nogil:
    """Merge the tensors on the heap, whose keys are their sizes, into one. False if it gave up."""
    cdef int made = heap_pop(&forest.heap)
    while forest.heap.count and not _is_hopeless(forest):
        made = merge_pair(forest, made, heap_pop(&forest.heap))
        heap_set(&forest.heap, made, 0.999 * forest.tensors[made].size)  # a chain of equals holds least
        made = heap_pop(&forest.heap)
    return not _is_hopeless(forest)


cdef bint merge_greedily(Forest *forest, const GreedyScore *rule) noexcept nogil:
    """Finish the tree by always merging the pair that scores best. False if it gave up."""
    cdef int tensor, partner
    for tensor in range(forest.tensor_count):
        if forest.tensors[tensor].size:
            _choose_partner(forest, tensor, rule)
    while forest.heap.count:
        if _is_hopeless(forest):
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
    return _merge_smallest_first(forest)


cdef void absorb(Forest *forest, double most_size) noexcept nogil:
    """Merge the small pairs whose result is no larger than one of them.

    A size is submodular in the set of tensors merged, so this makes no other tensor of any tree larger.
    """
    cdef GreedyScore rule = GreedyScore(0, 0)
    cdef int tensor = 0, partner
    while tensor < forest.tensor_count:
        if 0 < forest.tensors[tensor].size <= most_size and _best_score(forest, tensor, &rule) <= 1:
            partner = forest.tensors[tensor].partner
            if forest.tensors[partner].size <= most_size:
                merge_pair(forest, tensor, partner)
        tensor += 1


cdef void _weigh_label(Forest *forest, int index, double credit) noexcept nogil:
    """Queue a label by the pairs of bits that its elimination joins, less some of those joined already."""
    cdef const Pin *pins = forest.pins
    cdef ForestLabel *label
    cdef int holder = forest.labels[index].pin, pin, count = forest.labels[index].holder_count
    cdef double size = 1, summed = 1, largest = 1
    if forest.graph.in_output[index]:
        return
    if count > MOST_HOLDERS:
        heap_set(&forest.label_heap, index, 1e9 + count)
        return
    forest.mark += 1
    for _ in range(count):
        largest = max(largest, forest.tensors[pins[holder].tensor].size)
        pin = forest.tensors[pins[holder].tensor].first_pin
        while pin != NONE:
            label = &forest.labels[pins[pin].label]
            if label.mark != forest.mark:
                label.mark, label.seen = forest.mark, 0
                size *= label.extent
            label.seen += 1
            if label.seen == label.holder_count:
                summed *= label.extent
            forest.visits += 1
            pin = pins[pin].next
        holder = pins[holder].after
    size, largest = log2(min(size, 1e300) / min(summed, 1e300)), log2(largest)
    size += 0.4 * random_fraction(&forest.random)
    heap_set(&forest.label_heap, index, size * size - credit * largest * largest)


cdef bint eliminate_labels(Forest *forest, double credit) noexcept nogil:
    """Sum one label after another, by merging all its holders. False if it gave up."""
    cdef int label, pin
    for label in range(forest.graph.label_count):
        if forest.labels[label].holder_count > 1:
            _weigh_label(forest, label, credit)
    while forest.label_heap.count:
        label = heap_pop(&forest.label_heap)
        if forest.labels[label].holder_count < 2:  # it was summed with another
            continue
        pin = forest.labels[label].pin
        for _ in range(forest.labels[label].holder_count):
            heap_set(&forest.heap, forest.pins[pin].tensor, forest.tensors[forest.pins[pin].tensor].size)
            pin = forest.pins[pin].after
        if not _merge_smallest_first(forest):
            return False
        pin = forest.tensors[forest.tensor_count - 1].first_pin
        while pin != NONE:
            _weigh_label(forest, forest.pins[pin].label, credit)
            pin = forest.pins[pin].next
    return True


cdef void read_forest(Graph *graph, int *origins, Forest *forest) noexcept nogil:
    """The graph of the tensors not yet merged, with its labels numbered anew, and those tensors' numbers."""
    cdef int tensor, pin, index
    cdef ForestLabel *label
    graph.tensor_count = graph.label_count = graph.pin_count = graph.first_pin[0] = 0
    forest.mark += 1
    for tensor in range(forest.tensor_count):
        if not forest.tensors[tensor].size:
            continue
        pin = forest.tensors[tensor].first_pin
        while pin != NONE:
            index = forest.pins[pin].label
            label = &forest.labels[index]
            if label.mark != forest.mark:
                label.mark, label.seen = forest.mark, graph.label_count
                graph.holder_counts[label.seen] = label.holder_count
                graph.extents[label.seen] = forest.graph.extents[index]
                graph.in_output[label.seen] = forest.graph.in_output[index]
                graph.bits[label.seen] = forest.graph.bits[index]
                graph.label_count += 1
            graph.pin_labels[graph.pin_count] = label.seen
            graph.pin_count += 1
            pin = forest.pins[pin].next
        origins[graph.tensor_count] = tensor
        graph.tensor_count += 1
        graph.first_pin[graph.tensor_count] = graph.pin_count
