# The tables of offsets through which the kernels find the elements of a block.

# The entries of one role's table: along the lanes first, if the role has them, and then along its other axes.
cdef struct Walk:
    const Strategy *strategy
    const int64_t *box
    const View *views
    int64_t first_vector
    int64_t vectors  # or runs of them
    int64_t run  # the vectors that one entry stands for
    int64_t last_bytes  # in the last entry along the lanes
    int64_t count
    int axis_count
    int axes[MAX_AXES]  # innermost first


cdef const Array *_guide(const Strategy *strategy, int role, uint64_t axes) noexcept:
    """The operand whose order a table follows: the largest with any of the axes, and in place if one is."""
    cdef const Array *operands = strategy.problem.operands
    cdef double say, most = 0
    cdef int index, guide = 0
    if role == K and operands[strategy.k_guide].axes & axes:
        return &operands[strategy.k_guide]
    for index in range(strategy.problem.operand_count):
        say = operands[index].bytes * (1 if index else 2)
        say = say / (say + 1) if is_packed(strategy, index) else say
        if operands[index].axes & axes and say > most:
            guide, most = index, say
    return &operands[guide]


cdef inline int64_t _unit(const Strategy *strategy, int axis) noexcept:
    """The indices that one entry of a table stands for."""
    return strategy.group if is_grouped(strategy, axis) else 1


cdef inline int64_t _entries(const Strategy *strategy, const int64_t *box, int axis) noexcept:
    return divide_up(box[axis], strategy.group) if is_grouped(strategy, axis) else box[axis]


cdef inline int64_t vector_bytes(const Strategy *strategy, int operand) noexcept:
    """Of an operand's memory. They are fewer than a register's if it is widened."""
    return strategy.lane_count * strategy.problem.operands[operand].size * (strategy.group if operand else 1)


cdef void start_walk(Walk *walk, const Strategy *strategy, const int64_t *box, const View *views,
                     int role, int64_t run=1) noexcept:
    cdef uint64_t axes = strategy.roles[role]
    cdef int64_t lanes = volume(box, strategy.lane_set) if role == lane_role(strategy) else 1
    cdef int axis
    walk.strategy, walk.box, walk.views, walk.first_vector, walk.axis_count = strategy, box, views, 0, 0
    walk.run = run
    walk.vectors = walk.count = divide_up(lanes, run * strategy.lane_count)
    walk.last_bytes = lanes * (VECTOR_BYTES // strategy.lane_count) - (walk.vectors - 1) * run * VECTOR_BYTES
    while axes:
        axis = first_in_memory(_guide(strategy, role, axes), axes) if axes & (axes - 1) else lowest(axes)
        walk.axes[walk.axis_count] = axis
        walk.axis_count += 1
        walk.count *= _entries(strategy, box, axis)
        axes ^= only(axis)


cdef void fill_offsets(int64_t *field, size_t entry_size, const Walk *walk, int operand) noexcept:
    cdef const View *view = &walk.views[operand]
    cdef int64_t at, count = walk.vectors, words = entry_size // sizeof(int64_t)
    cdef int64_t step = walk.run * vector_bytes(walk.strategy, operand) * has_lanes(walk.strategy, operand)
    cdef int axis
    for at in range(count):
        field[at * words] = (walk.first_vector + at) * step
    for at in range(count if view.panel_vectors else 0):
        field[at * words] += at // view.panel_vectors * (view.panel_bytes - view.panel_vectors * step)
    for axis in walk.axes[:walk.axis_count if count else 0]:
        count = extend_offsets(field, words, count, _entries(walk.strategy, walk.box, axis),
                               view.strides[axis] * _unit(walk.strategy, axis))


cdef void fill_bytes(int64_t *field, size_t entry_size, const Walk *walk) noexcept:
    cdef int64_t at, words = entry_size // sizeof(int64_t)
    for at in range(walk.vectors):
        field[at * words] = walk.run * VECTOR_BYTES if at + 1 < walk.vectors else walk.last_bytes
    extend_offsets(field, words, walk.vectors, walk.count // walk.vectors, 0)


cdef inline int _input(const Strategy *strategy, int place) noexcept:
    """The kernels list A first."""
    return 2 - place if strategy.a == 2 else 1 + place


cdef Item *build_items(Arena arena, int *count, const Strategy *strategy, const int64_t *box,
                       const View *views, int64_t run=1) except NULL:
    cdef int at, inputs = strategy.problem.operand_count - 1
    cdef Walk walk
    start_walk(&walk, strategy, box, views, BATCH, run)
    cdef Item *items = <Item *>allocate(arena, walk.count * item_size(inputs))
    fill_offsets(&items.output, item_size(inputs), &walk, 0)
    fill_bytes(&items.bytes, item_size(inputs), &walk)
    for at in range(inputs):
        fill_offsets(&items.inputs[at], item_size(inputs), &walk, _input(strategy, at))
    count[0] = walk.count
    return items


cdef int64_t *build_terms(Arena arena, Sum *sum, const Strategy *strategy, const int64_t *box,
                          const View *views) except NULL:
    """Partial vectors come last, where the kernel masks its loads."""
    cdef int at, inputs = strategy.problem.operand_count - 1
    cdef size_t term_size = inputs * sizeof(int64_t)
    cdef Walk walk
    start_walk(&walk, strategy, box, views, K)
    cdef int64_t *terms = <int64_t *>allocate(arena, walk.count * term_size)
    sum[0] = Sum(walk.count, 0, 0)
    if strategy.lanes == K_LANES and walk.last_bytes < VECTOR_BYTES:
        sum.tails, sum.tail_bytes = walk.count // walk.vectors, walk.last_bytes
        sum.whole -= sum.tails
        walk.vectors -= 1
    for at in range(inputs):
        fill_offsets(terms + at, term_size, &walk, _input(strategy, at))
    walk.first_vector, walk.vectors = walk.vectors, 1
    for at in range(inputs if sum.tails else 0):
        fill_offsets(terms + sum.whole * inputs + at, term_size, &walk, _input(strategy, at))
    return terms


cdef void *interleave(Arena arena, const void *table, size_t entry_size, int count, int group) except NULL:
    """Reorder a table so that each member of a group walks through its own part of it.

    A part has an odd length, or the members would often compete for the same sets of the cache.
    """
    cdef int entry, part = (count // group - 1) | 1
    cdef char *reordered = <char *>memcpy(allocate(arena, count * entry_size), table, count * entry_size)
    for entry in range(part * group):
        memcpy(reordered + entry * entry_size,
               <const char *>table + (entry % group * part + entry // group) * entry_size, entry_size)
    return reordered
