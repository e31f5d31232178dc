# Orders of contraction: from the search, and to and from NumPy's paths.

from libc.math cimport INFINITY

from shapetools._contraction.job cimport byte_cycles, multiply_add_cycles
from shapetools._order.tree cimport ALWAYS_EXACT, Network, Tree, find_tree

cdef enum:
    PLANNED_STEP_CYCLES = 4000  # to plan and start a step
    OBJECT_CYCLES = 150  # for Python to multiply two numbers and add the product
    # Gradients keep every intermediate of the forward steps, and add their own.
    GRADIENT_MEMORY_FACTOR = 4


@cython.final
cdef class Order:
    pass


cdef Order _new_order(tuple merges, tuple slices, bint is_given):
    cdef Order order = Order.__new__(Order)
    order.merges, order.slices, order.is_given = merges, slices, is_given
    return order


cdef int *_count_uses(Graph graph, const st_shape *output) except NULL:
    """Per label, the number of tensors that have it, the output included."""
    cdef size_t size = graph.extents.ndim * sizeof(int)
    cdef int *uses = <int *>memset(allocate(graph, size), 0, size)
    cdef Tensor *tensor
    _add_uses(uses, output, 1)
    for tensor in graph.inputs[:graph.problem.equation.operand_count]:
        _add_uses(uses, &tensor.labels, 1)
    return uses


cdef inline void _add_uses(int *uses, const st_shape *labels, int change) noexcept:
    cdef int64_t label
    for label in values(labels)[:labels.ndim]:
        uses[label] += change


cdef Order _search(Graph graph, Limits limits):
    cdef const Problem *problem = graph.problem
    cdef const Equation *equation = problem.equation
    cdef int index, count = equation.operand_count
    cdef st_shape *tensors = <st_shape *>allocate(graph, count * sizeof(st_shape))
    cdef st_shape output, extents
    cdef int64_t label
    cdef Tree tree
    cdef bint has_constants = False
    new_list(graph, &extents, equation.label_count)
    for label in range(equation.label_count):
        push(&extents, max(_extent(graph, label)[0], 1))
    _distinct_labels(graph, &output, &equation.output)
    cdef int *uses = _count_uses(graph, &output)
    for index in range(count):
        has_constants |= graph.inputs[index].constant
        new_list(graph, &tensors[index], graph.inputs[index].labels.ndim)
        for label in values(&graph.inputs[index].labels)[:graph.inputs[index].labels.ndim]:
            if uses[label] > 1:
                push(&tensors[index], label)
    cdef list merges = []
    cdef list numbers = _merge_constants(graph, tensors, uses, merges) if has_constants else None
    count -= len(merges)
    cdef double size = size_of(graph.accumulator)
    cdef double share = 1 / size / (1 if problem.purpose == FORWARD else GRADIENT_MEMORY_FACTOR)
    cdef Network network = Network(
        tensor_count=count, tensors=tensors, output=&output, extents=&extents,
        step_cycles=PLANNED_STEP_CYCLES, multiply_cycles=graph.multiply_cycles,
        element_cycles=graph.element_cycles, far_element_cycles=size * byte_cycles(INFINITY),
        cached_elements=hardware().l3_bytes / (4 * size), threads=problem.threads, effort=problem.effort,
        size_limit=max(problem.size_limit, 1), memory_limit=_tensor_share(graph, limits.hard) * share,
        memory_goal=_tensor_share(graph, limits.goal) * share,
    )
    find_tree(graph, &tree, &network, problem.watch)
    for index in range(count - 1):
        if numbers is None:
            merges.append((tree.merges[index].left, tree.merges[index].right))
        else:
            numbers.append(equation.operand_count + len(merges))
            merges.append((numbers[tree.merges[index].left], numbers[tree.merges[index].right]))
    slices = [(tree.sliced[index].label, tree.sliced[index].chunk) for index in range(tree.sliced_count)]
    cdef Order order = _new_order(tuple(merges), tuple(slices), False)
    order.figures = Figures(tree.multiplications, tree.peak * size, tree.slices, tree.cycles)
    return order


cdef Order _search_within_limits(Graph graph, Limits *limits):
    """Find the limits too. A few operands are solved first, since their peak mostly settles those."""
    cdef Order order = None
    cdef double peak = INFINITY
    if graph.problem.equation.operand_count <= ALWAYS_EXACT:
        order = _search(graph, Limits(INFINITY, INFINITY))
        peak = order.figures.peak_bytes * GRADIENT_MEMORY_FACTOR
    limits[0] = _find_limits(graph, peak)
    if order is None or peak > _tensor_share(graph, limits.goal):
        order = _search(graph, limits[0])
    return order


cdef int _distinct_labels(Graph graph, st_shape *distinct, const st_shape *term) except -1:
    cdef int64_t label
    new_list(graph, distinct, term.ndim)
    for label in values(term)[:term.ndim]:
        if _extent(graph, label)[0] != 1 and find(distinct, label) < 0:
            push(distinct, label)
    return 0


cdef Order choose_order(const Problem *problem):
    """Without a program, so the contraction may be far too large to run."""
    cdef Graph graph = _start_graph(problem, NULL, 0)
    cdef Limits limits
    if problem.equation.operand_count <= 2:
        return _new_order((tuple(range(problem.equation.operand_count)),), (), False)
    return _search_within_limits(graph, &limits)


# NumPy's path removes each step's tensors from a list by position, and appends their result. So a tensor's
# position is the number of live ones with lower numbers, which a Fenwick tree counts in logarithmic time.

@cython.final
cdef class LiveTensors(Arena):
    cdef int *sums
    cdef int capacity
    cdef int count

    def __cinit__(self, int operand_count, int merge_count):
        self.capacity = operand_count + merge_count + 1
        self.sums = <int *>memset(allocate(self, self.capacity * sizeof(int)), 0, self.capacity * sizeof(int))
        for tensor in range(operand_count):
            self.change(tensor, 1)

    cdef void change(self, int tensor, int by) noexcept:
        self.count += by
        tensor += 1
        while tensor < self.capacity:
            self.sums[tensor] += by
            tensor += tensor & -tensor

    cdef int position_of(self, int tensor) noexcept:
        cdef int position = 0
        while tensor:
            position += self.sums[tensor]
            tensor &= tensor - 1
        return position

    cdef int tensor_at(self, int position) noexcept:
        cdef int tensor = 0, stride = 1 << 30
        while stride:
            if tensor + stride < self.capacity and self.sums[tensor + stride] <= position:
                tensor += stride
                position -= self.sums[tensor]
            stride >>= 1
        return tensor

    cdef int merge(self, tuple members, int result) except -1:
        for member in members:
            self.change(member, -1)
        self.change(result, 1)
        return 0


cdef Order order_from_path(tuple path, tuple slices, int operand_count):
    cdef LiveTensors live = LiveTensors(operand_count, len(path))
    cdef list merges = []
    for step in path:
        if not step or len(set(step)) < len(step) or min(step) < 0 or max(step) >= live.count:
            raise ValueError(
                f"step {len(merges)} of the path, {step}, must name distinct operands "
                f"of the {live.count} left"
            )
        members = tuple([live.tensor_at(position) for position in sorted(step)])
        live.merge(members, operand_count + len(merges))
        merges.append(members)
    if live.count != 1:
        raise RuntimeError(f"the path leaves {live.count} operands, where it must leave one")
    return _new_order(tuple(merges), slices, True)


cpdef list path_of(Order order, int operand_count):
    cdef LiveTensors live = LiveTensors(operand_count, len(order.merges))
    cdef list path = []
    for members in order.merges:
        path.append(tuple(sorted([live.position_of(member) for member in members])))
        live.merge(members, operand_count + len(path) - 1)
    return path
