# The network as the searches see it, and what they all share: prices, the GIL and random numbers.

cdef enum:
    NONE = -1


# A hypergraph whose vertices are tensors and whose edges are labels. A pin is one label of one tensor.
# Labels of extent 1 have no pins.
cdef struct Graph:
    int tensor_count
    int label_count
    int pin_count
    int *first_pin  # per tensor, and one more
    int *pin_labels
    int *holder_counts  # per label; the output counts as a holder, so its labels are never summed
    char *in_output
    int64_t *extents
    double *bits  # log2 of the extents


cdef inline int *_ints(Arena arena, size_t count) except NULL:
    return <int *>allocate(arena, count * sizeof(int))


cdef inline double *_doubles(Arena arena, size_t count) except NULL:
    return <double *>allocate(arena, count * sizeof(double))


cdef inline Merge *_merges(Arena arena, size_t count) except NULL:
    return <Merge *>allocate(arena, count * sizeof(Merge))


cdef inline void *_zeros(Arena arena, size_t size) except NULL:
    return memset(allocate(arena, size), 0, size)


cdef int new_graph(Arena arena, Graph *graph, int tensors, int labels, int pins) except -1:
    """With room for this many, and no pins yet."""
    graph.tensor_count, graph.label_count, graph.pin_count = tensors, labels, 0
    graph.first_pin, graph.pin_labels = _ints(arena, tensors + 1), _ints(arena, pins)
    graph.holder_counts = <int *>_zeros(arena, labels * sizeof(int))
    graph.in_output = <char *>_zeros(arena, labels)
    graph.extents = <int64_t *>allocate(arena, labels * sizeof(int64_t))
    graph.bits = _doubles(arena, labels)
    graph.first_pin[0] = 0
    return 0


cdef int read_graph(Arena arena, Graph *graph, const Network *network) except -1:
    cdef const int64_t *extents = values(network.extents)
    cdef int tensor, pins = 0, labels = network.extents.ndim
    cdef int64_t label
    for tensor in range(network.tensor_count):
        pins += network.tensors[tensor].ndim
    new_graph(arena, graph, network.tensor_count, labels, pins)
    for label in range(labels):
        graph.extents[label], graph.bits[label] = extents[label], log2(extents[label])
    for label in values(network.output)[:network.output.ndim]:
        graph.in_output[label] = graph.holder_counts[label] = 1
    for tensor in range(network.tensor_count):
        for label in values(&network.tensors[tensor])[:network.tensors[tensor].ndim]:
            if extents[label] > 1:
                graph.pin_labels[graph.pin_count] = label
                graph.pin_count += 1
                graph.holder_counts[label] += 1
        graph.first_pin[tensor + 1] = graph.pin_count
    return 0


cdef inline double graph_size(const Graph *graph) noexcept nogil:
    return graph.tensor_count + graph.pin_count


cdef enum:
    VISIT_CYCLES = 22  # per pin that a search visits
    LISTED_BITS = 300  # of a tensor whose labels are listed: products of three such sizes fit a double
    # Sizes are doubles. Sums of priced sizes of this many bits are still far from overflow.
    MOST_BITS = 900
    PARALLEL_CYCLES = 40_000  # the least share of a merge that is worth a thread


cdef inline double elements(double bits) noexcept nogil:
    """2^bits, a whole number. Past MOST_BITS it grows only linearly, so that hopeless trees still compare."""
    cdef double size = exp2(min(bits, MOST_BITS))
    if bits > MOST_BITS:
        return size * (1 + bits - MOST_BITS)
    return whole(size)


cdef inline double whole(double size) noexcept nogil:
    return <double><int64_t>(size + 0.5) if size < 1e15 else size


cdef inline double read_cycles(const Network *network, double size) noexcept nogil:
    return size * (network.element_cycles if size <= network.cached_elements else network.far_element_cycles)


cdef inline double merge_cycles(const Network *network, double left, double right, double result,
                                double products) noexcept nogil:
    """The time of a merge between tensors of these sizes on one core, without its start."""
    return (products * network.multiply_cycles + read_cycles(network, left) + read_cycles(network, right)
            + 2 * read_cycles(network, result))


cdef inline double on_threads(const Network *network, double cycles) noexcept nogil:
    return max(min(cycles, PARALLEL_CYCLES), cycles / network.threads)


cdef inline PyThreadState *release_gil(bint worth_it) noexcept:
    """Taking it back can mean a wait of milliseconds, so brief work keeps it."""
    return PyEval_SaveThread() if worth_it else NULL


cdef inline int take_gil(PyThreadState *state, const Watch *watch) except -1:
    if state:
        PyEval_RestoreThread(state)
    return -1 if watch.cancelled else 0


cdef inline uint64_t random_bits(uint64_t *state) noexcept nogil:
    """SplitMix64, whose seeds may be consecutive numbers."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline double random_fraction(uint64_t *state) noexcept nogil:
    return <int64_t>(random_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline double random_between(uint64_t *state, double low, double high) noexcept nogil:
    return low + (high - low) * random_fraction(state)


cdef inline int random_below(uint64_t *state, int count) noexcept nogil:
    return ((random_bits(state) >> 32) * count) >> 32
