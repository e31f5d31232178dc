"""Choose the order of a contraction by predicted time: exactly for a few operands, greedily beyond."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._order.greedy cimport GREEDY_VARIANTS, greedy_path
from shapetools._order.network cimport Network, Path, merge_cycles
from shapetools._shape.small cimport as_tuple, push, st_shape, values

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t) nogil

cdef enum:
    ALWAYS_EXACT = 8  # takes some 50 microseconds
    NEVER_EXACT = 15
    CYCLES_PER_SPLIT = 100  # ten times the truth, so that the search is a small part of the run


cdef struct Subset:
    uint64_t labels  # of the tensor that its members merge into
    double size
    double cycles
    int left  # the members in one half of its best split


cdef double _size(const int64_t *extents, uint64_t labels) noexcept:
    cdef double size = 1
    while labels:
        size *= extents[lowest_bit(labels)]
        labels &= labels - 1
    return size


cdef uint64_t _as_set(const st_shape *labels) noexcept:
    cdef uint64_t members = 0
    cdef int64_t label
    for label in values(labels)[:labels.ndim]:
        members |= <uint64_t>1 << label
    return members


cdef void _split_best(const Network *network, Subset *subsets, int members) noexcept:
    cdef Subset *whole = &subsets[members]
    cdef const Subset *left
    cdef const Subset *right
    cdef int others = members & (members - 1), half = others
    cdef double cycles, products
    while half:
        left, right = &subsets[members ^ half], &subsets[half]
        cycles = left.cycles + right.cycles
        if cycles < whole.cycles:
            products = left.size * _size(values(network.extents), right.labels & ~left.labels)
            cycles += merge_cycles(network, left.size, right.size, whole.size, products)
            if cycles < whole.cycles:
                whole.cycles, whole.left = cycles, members ^ half
        half = (half - 1) & others


cdef int _record(Arena arena, Path *path, const Subset *subsets, int members, int tensor_count) except -1:
    """Append the merges under a subset. Returns the number of its tensor."""
    if not members & (members - 1):
        return lowest_bit(members)
    cdef int left = _record(arena, path, subsets, subsets[members].left, tensor_count)
    cdef int right = _record(arena, path, subsets, members ^ subsets[members].left, tensor_count)
    cdef st_shape *merge = &path.merges[path.merge_count]
    new_list(arena, merge, 2)
    push(merge, left)
    push(merge, right)
    path.merge_count += 1
    return tensor_count + path.merge_count - 1


cdef int _exact_path(Arena arena, Path *path, const Network *network) except -1:
    """Replace `path` by the best of all pairwise orders, if that is better."""
    cdef int members, everything = (1 << network.tensor_count) - 1
    cdef Subset *subsets = <Subset *>allocate(arena, (everything + 1) * sizeof(Subset))
    cdef uint64_t *touched = <uint64_t *>allocate(arena, (everything + 1) * sizeof(uint64_t))
    cdef uint64_t output = _as_set(network.output)
    cdef Subset *subset
    touched[0] = 0
    for members in range(1, everything + 1):
        touched[members] = touched[members & (members - 1)] | _as_set(&network.tensors[lowest_bit(members)])
    for members in range(1, everything + 1):
        subset = &subsets[members]
        subset.labels = touched[members] & (output | touched[everything ^ members])
        subset.size = _size(values(network.extents), subset.labels)
        subset.cycles = INFINITY if members & (members - 1) else 0
        if subset.size <= network.size_limit or members == everything:
            _split_best(network, subsets, members)
    if subsets[everything].cycles < path.cycles:
        path.merge_count, path.cycles = 0, subsets[everything].cycles
        path.merges = <st_shape *>allocate(arena, network.tensor_count * sizeof(st_shape))
        _record(arena, path, subsets, everything, network.tensor_count)
    return 0


cdef int find_path(Arena arena, Path *path, const Network *network) except -1:
    cdef Path other
    cdef int variant, count = network.tensor_count
    cdef bint fits_a_word = network.extents.ndim <= 64
    path.cycles = INFINITY
    if 1 < count <= ALWAYS_EXACT and fits_a_word:
        _exact_path(arena, path, network)
        if path.cycles < INFINITY:
            return 0
    for variant in range(GREEDY_VARIANTS):
        greedy_path(arena, &other, network, variant)
        if variant == 0 or other.cycles < path.cycles:
            path[0] = other
    if 1 < count < NEVER_EXACT and fits_a_word and 3.0 ** count * CYCLES_PER_SPLIT < path.cycles:
        _exact_path(arena, path, network)
    return 0


cdef int read_path(Arena arena, Path *path, tuple positions, int tensor_count) except -1:
    """From NumPy's form, in which a step removes tensors from a list by position and appends their result."""
    cdef list live = list(range(tensor_count))
    cdef int at
    path.merge_count, path.cycles = len(positions), 0
    path.merges = <st_shape *>allocate(arena, len(positions) * sizeof(st_shape))
    for at, step in enumerate(positions):
        if not step or len(set(step)) < len(step) or min(step) < 0 or max(step) >= len(live):
            raise ValueError(
                f"step {at} of the path, {step}, must name distinct operands of the {len(live)} left"
            )
        new_list(arena, &path.merges[at], len(step))
        for position in sorted(step):
            push(&path.merges[at], live[position])
        for position in sorted(step, reverse=True):
            del live[position]
        live.append(tensor_count + at)
    if len(live) != 1:
        raise RuntimeError(f"the path leaves {len(live)} operands, where it must leave one")
    return 0


cdef list path_positions(const Path *path, int tensor_count):
    """The inverse of `read_path`."""
    cdef list live = list(range(tensor_count)), steps = []
    cdef int at
    for at in range(path.merge_count):
        step = sorted([live.index(member) for member in as_tuple(&path.merges[at])])
        for position in reversed(step):
            del live[position]
        live.append(tensor_count + at)
        steps.append(tuple(step))
    return steps
