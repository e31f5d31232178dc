# The best of all trees over a few tensors, by dynamic programming over their subsets.
#
# A label matters only by its extent and its set of holders, so the work does not grow with the labels. A
# merge's multiply-adds are its result's size times the extents that it sums: those summed within the union
# and within neither half.

cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned) nogil


cdef struct Subset:
    double summed  # the product of the extents that only its members have, the output not
    double enclosed  # the same with the output's
    double size
    double cycles  # of its best tree, with the writing and the later reading of its result
    int left  # the members in one half of that tree


cdef inline void clear_subsets(Subset *subsets, int count) noexcept nogil:
    cdef int members
    for members in range(1 << count):
        subsets[members].summed = subsets[members].enclosed = 1


cdef inline void add_label(Subset *subsets, int holders, double extent, bint kept) noexcept nogil:
    subsets[holders].enclosed *= extent
    if not kept:
        subsets[holders].summed *= extent


cdef inline bint solve_subsets(Subset *subsets, int count, const Network *network,
                               double size_goal) noexcept nogil:
    """False if the extents are too large for doubles."""
    cdef int members, member, others, half, left, everything = (1 << count) - 1
    cdef double cycles, least, scale
    cdef Subset *subset
    for member in range(count):
        members = 1 << member
        while members <= everything:
            subsets[members].summed *= subsets[members ^ (1 << member)].summed
            subsets[members].enclosed *= subsets[members ^ (1 << member)].enclosed
            members = (members + 1) | (1 << member)
    if subsets[everything].enclosed > 1e250:
        return False
    for members in range(1, everything + 1):
        subset = &subsets[members]
        scale = subsets[everything].enclosed / subsets[everything ^ members].enclosed
        subset.summed = 1 / subset.summed  # spares the inner loop a division
        subset.size = whole(scale * subset.summed)
        subset.cycles = 0
        others = half = members & (members - 1)
        if not others:
            continue
        least, left = INFINITY, members ^ others
        scale *= network.multiply_cycles
        while half:
            cycles = (subsets[half].cycles + subsets[members ^ half].cycles
                      + scale * subsets[half].summed * subsets[members ^ half].summed)
            left = members ^ half if cycles < least else left
            least = min(least, cycles)
            half = (half - 1) & others
        subset.left, subset.cycles = left, least + holding_cycles(network, subset.size, size_goal)
    return True


cdef inline double holding_cycles(const Network *network, double size, double size_goal) noexcept nogil:
    """The time to write an intermediate and to read it, with a penalty for a size over the goal."""
    return 3 * read_cycles(network, size) * (1 if size <= size_goal else min(8 * size / size_goal, 1e9))


cdef inline double subset_products(const Subset *subsets, int members) noexcept nogil:
    cdef int left = subsets[members].left
    return whole(subsets[members].size * subsets[left].summed * subsets[members ^ left].summed
                 / subsets[members].summed)


cdef inline double _held(const Subset *subsets, int members) noexcept nogil:
    return subsets[members].size if members & (members - 1) else 0


cdef double _order_halves(Subset *subsets, int members, double result) noexcept nogil:
    """Put first the half that gives the lower peak, and return that peak."""
    if not members & (members - 1):
        return 0
    cdef int left = subsets[members].left, right = members ^ left
    cdef double left_size = _held(subsets, left), right_size = _held(subsets, right)
    cdef double left_peak = _order_halves(subsets, left, left_size)
    cdef double right_peak = _order_halves(subsets, right, right_size)
    if right_peak - right_size > left_peak - left_size:
        subsets[members].left = right
        return max(right_peak, right_size + left_peak, left_size + right_size + result)
    return max(left_peak, left_size + right_peak, left_size + right_size + result)


cdef int _append_subset(Tree *tree, const Network *network, const Subset *subsets, int members,
                        int done) noexcept nogil:
    """Append the merges under a subset, after `done` others. Returns the number of its tensor."""
    if not members & (members - 1):
        return lowest_bit(members)
    cdef int left = subsets[members].left, right = members ^ left
    cdef double cycles, products = subset_products(subsets, members)
    cdef Merge merge
    merge.left = _append_subset(tree, network, subsets, left, done)
    done = max(done, merge.left + 1 - network.tensor_count)
    merge.right = _append_subset(tree, network, subsets, right, done)
    done = max(done, merge.right + 1 - network.tensor_count)
    tree.merges[done] = merge
    tree.multiplications += products
    tree.largest = max(tree.largest, _held(subsets, left), _held(subsets, right))
    cycles = merge_cycles(network, subsets[left].size, subsets[right].size, subsets[members].size, products)
    tree.cycles += network.step_cycles + on_threads(network, cycles)
    return network.tensor_count + done


cdef enum:
    FEW_LABELS = 512


cdef bint exact_tree(Tree *tree, const Network *network) noexcept nogil:
    """Fill in the quickest tree without slices, whatever the limits. False if the network is too large."""
    cdef Subset subsets[1 << ALWAYS_EXACT]
    cdef unsigned short holders[FEW_LABELS]  # a bit per tensor, and the last for the output
    cdef int tensor, count = network.tensor_count, everything
    cdef int64_t label
    if count > ALWAYS_EXACT or network.extents.ndim > FEW_LABELS:
        return False
    everything = (1 << count) - 1
    memset(holders, 0, network.extents.ndim * sizeof(short))
    for label in values(network.output)[:network.output.ndim]:
        holders[label] = 1 << ALWAYS_EXACT
    for tensor in range(count):
        for label in values(&network.tensors[tensor])[:network.tensors[tensor].ndim]:
            holders[label] |= 1 << tensor
    clear_subsets(subsets, count)
    for label in range(network.extents.ndim):
        if holders[label] & everything:
            add_label(subsets, holders[label] & everything, values(network.extents)[label],
                      holders[label] >> ALWAYS_EXACT)
    if not solve_subsets(subsets, count, network, INFINITY):
        return False
    tree.sliced_count, tree.sliced, tree.slices = 0, NULL, 1
    tree.cycles = tree.multiplications = tree.largest = 0
    tree.peak = _order_halves(subsets, everything, 0)
    _append_subset(tree, network, subsets, everything, 0)
    return True
