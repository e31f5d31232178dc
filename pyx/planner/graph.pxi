# An einsum as tensors and the steps between them. This is what the planner's passes work on.

from libc.stdlib cimport llabs
from libc.string cimport memcpy

from shapetools._contraction.nest cimport WRITE, Update
from shapetools._kernels.elements cimport ElementType, is_complex, real_of, size_of
from shapetools._planner.program cimport MAX_SLICED_LABELS, SHARED, UNSCALED, ZERO, Rescaling
from shapetools._runtime.arena cimport allocate, new_list
from shapetools._shape.small cimport ST_SHAPE_INLINE_RANK, find, push, st_shape, values


cdef struct Step


cdef struct Tensor:
    st_shape labels  # distinct, and none of extent 1
    st_shape strides  # per label, in bytes
    int slot
    int64_t offset
    ElementType stored
    ElementType via
    bint swapped
    bint conjugated
    bint constant
    bint may_stay_packed  # from run to run, which takes as much memory again
    bint is_dense  # the order of its labels gives its strides, the last innermost
    bint any_layout  # that order is yet to be chosen
    bint in_cache  # for predictions: whether it is, whatever its size suggests
    Step *producer
    Step *first_reader
    Tensor *gradient
    int readers  # the steps that have it as an input
    int loop_readers  # those of them inside the loop that is being considered
    int64_t allocation  # its bytes in the workspace, once it has a place there


# Only the main steps may be reordered and sliced.
cdef enum Phase:
    ONCE  # what reads only constants
    EARLY
    MAIN
    LATE  # what overwrites an array that the others read


# Where a step stands to a loop over slices.
cdef enum Place:
    BEFORE
    INSIDE
    AFTER


cdef struct Step:
    int operand_count
    Tensor **operands  # the output, then the inputs
    ElementType accumulator
    bint conjugates  # every input but the first
    Update update
    bint accumulates
    bint spends_beta
    bint is_final  # what it computes reaches the caller without another multiplication
    Rescaling rescaling
    Phase phase
    bint is_used
    # Set by `_place_steps`. A set of sliced labels has a bit for each.
    Place place
    uint64_t depends  # the labels that its value depends on
    uint64_t repeats  # and those for whose every chunk it must run
    bint starts_part
    double branch_cycles  # see branches.pxi


cdef struct Steps:
    Step **items
    int count


cdef struct Slicing:
    int count
    int64_t labels[MAX_SLICED_LABELS]
    int64_t chunks[MAX_SLICED_LABELS]  # the extent of each label's chunks, but perhaps the last


# Steps that become one loop of the program.
cdef struct Group:
    Steps steps
    Slicing *slicing  # NULL if they run once
    int64_t parts
    int *branch_ends  # as in `Loop`
    int64_t part_label  # of the tensors that hold each part's sums; -1 if there are none
    int threads
    int64_t tensors_offset  # as in `Loop`
    int64_t tensor_bytes
    Group *next


@cython.final
@cython.no_gc
cdef class Graph(Arena):
    """It is also the arena for all that is needed only while planning."""

    cdef const Problem *problem
    cdef st_shape extents  # per label
    cdef Tensor **inputs
    cdef Tensor *result  # of the forward steps
    cdef Steps steps
    cdef int step_capacity
    cdef ElementType accumulator
    cdef int threads
    cdef double footprint  # of the caller's arrays, in bytes
    cdef double multiply_cycles
    cdef double element_cycles
    cdef bint checks_range
    cdef int64_t saved_bytes
    cdef int64_t packed_bytes  # of constants, which follow the saved intermediates
    cdef double late_bytes  # of the results that wait for the late steps
    cdef Group *first_group
    cdef Group *last_group


cdef inline int64_t *_extent(Graph graph, int64_t label) noexcept:
    return &values(&graph.extents)[label]


cdef int64_t _add_label(Graph graph, int64_t extent) except -1:
    cdef st_shape old = graph.extents
    if old.ndim >= max(old.capacity, ST_SHAPE_INLINE_RANK):
        new_list(graph, &graph.extents, 2 * old.ndim + 1)
        memcpy(values(&graph.extents), values(&old), old.ndim * sizeof(int64_t))
        graph.extents.ndim = old.ndim
    push(&graph.extents, extent)
    return old.ndim


cdef double _element_count(Graph graph, const st_shape *labels) noexcept:
    cdef double count = 1
    cdef int64_t label
    for label in values(labels)[:labels.ndim]:
        count *= _extent(graph, label)[0]
    return count


cdef inline double _tensor_bytes(Graph graph, const Tensor *tensor) noexcept:
    return size_of(tensor.stored) * _element_count(graph, &tensor.labels)


cdef inline bint _has(const Tensor *tensor, int64_t label) noexcept:
    return find(&tensor.labels, label) >= 0


cdef inline int64_t _stride(const Tensor *tensor, int64_t label) noexcept:
    cdef int place = find(&tensor.labels, label)
    return values(&tensor.strides)[place] if place >= 0 else 0


cdef Tensor *_new_tensor(Graph graph, int slot, ElementType stored, int rank) except NULL:
    cdef Tensor *tensor = <Tensor *>allocate(graph, sizeof(Tensor))
    new_list(graph, &tensor.labels, rank)
    new_list(graph, &tensor.strides, rank)
    tensor.slot, tensor.stored, tensor.via = slot, stored, stored
    tensor.swapped = tensor.conjugated = tensor.is_dense = tensor.any_layout = tensor.in_cache = False
    tensor.constant = tensor.may_stay_packed = False
    tensor.offset = tensor.readers = tensor.loop_readers = tensor.allocation = 0
    tensor.producer, tensor.first_reader, tensor.gradient = NULL, NULL, NULL
    return tensor


cdef Tensor *_new_intermediate(Graph graph, const st_shape *labels, ElementType stored) except NULL:
    cdef Tensor *tensor = _new_tensor(graph, SHARED, stored, labels.ndim)
    tensor.labels.ndim = tensor.strides.ndim = labels.ndim
    memcpy(values(&tensor.labels), values(labels), labels.ndim * sizeof(int64_t))
    tensor.is_dense = tensor.any_layout = True
    _pack_strides(graph, tensor)
    return tensor


cdef Tensor *_new_argument(Graph graph, int slot, const st_shape *term, const Array *array) except NULL:
    """One of the caller's arrays. A diagonal becomes one axis, and an axis of extent 1 is left out."""
    cdef Tensor *tensor = _new_tensor(graph, slot, array.stored, term.ndim)
    cdef int axis, place
    tensor.via, tensor.swapped, tensor.conjugated = graph.problem.compute, array.swapped, array.conjugated
    for axis in range(term.ndim):
        if array.shape[axis] == 1:
            continue
        place = find(&tensor.labels, values(term)[axis])
        if place < 0:
            push(&tensor.labels, values(term)[axis])
            push(&tensor.strides, array.strides[axis])
        else:
            values(&tensor.strides)[place] += array.strides[axis]
    cdef int64_t stride, step = hardware().line_bytes
    for stride in values(&tensor.strides)[:tensor.strides.ndim]:
        step = min(step, llabs(stride) or step)
    # A diagonal touches few of its array's cache lines.
    graph.footprint += min(_occupied_bytes(array, term.ndim), _element_count(graph, &tensor.labels) * step)
    return tensor


cdef Tensor *_new_input(Graph graph, int slot, const st_shape *term, const Array *array) except NULL:
    """Real numbers stay real in a complex einsum, which halves their multiplications."""
    cdef Tensor *tensor = _new_argument(graph, slot, term, array)
    if not is_complex(array.stored):
        tensor.via = real_of(tensor.via)
    tensor.conjugated &= is_complex(tensor.via)
    tensor.constant = array.constant and graph.problem.range == CHECKED
    if tensor.constant and graph.problem.memory_limit < 0:  # a sliding window would grow when packed
        tensor.may_stay_packed = _tensor_bytes(graph, tensor) <= 2 * _occupied_bytes(array, term.ndim)
    return tensor


cdef double _occupied_bytes(const Array *array, int rank) noexcept:
    """A broadcast or a sliding window has fewer elements than its shape says."""
    cdef double elements = size_of(array.stored), span = elements
    cdef int axis
    for axis in range(rank):
        elements *= array.shape[axis] if array.strides[axis] else 1
        span += <double>llabs(array.strides[axis]) * max(array.shape[axis] - 1, 0)
    return min(elements, span)


cdef void _pack_strides(Graph graph, Tensor *tensor) noexcept:
    cdef int64_t stride = size_of(tensor.stored)
    cdef int at
    for at in range(tensor.labels.ndim - 1, -1, -1):
        values(&tensor.strides)[at] = stride
        stride *= _extent(graph, values(&tensor.labels)[at])[0]


cdef Step *_new_step(Graph graph, Tensor *output, Tensor **inputs, int input_count) except NULL:
    cdef Step *step = <Step *>allocate(graph, sizeof(Step) + (input_count + 1) * sizeof(void *))
    step[0] = Step(
        operand_count=input_count + 1, operands=<Tensor **>(step + 1),
        accumulator=output.stored if output.slot == SHARED else graph.accumulator, conjugates=False,
        update=WRITE, accumulates=False, spends_beta=False, is_final=output.slot >= 0, rescaling=UNSCALED,
        phase=MAIN, is_used=True, place=BEFORE, depends=0, repeats=0, starts_part=False, branch_cycles=0,
    )
    step.operands[0] = output
    memcpy(step.operands + 1, inputs, input_count * sizeof(void *))
    return step


cdef Step *_append(Graph graph, Step *step) except NULL:
    cdef Step **old = graph.steps.items
    if graph.steps.count == graph.step_capacity:
        graph.step_capacity = 2 * graph.step_capacity + 8
        graph.steps.items = <Step **>allocate(graph, graph.step_capacity * sizeof(void *))
        if old:
            memcpy(graph.steps.items, old, graph.steps.count * sizeof(void *))
    _push_step(&graph.steps, step)
    step.operands[0].producer = step
    return step


cdef inline void _push_step(Steps *steps, Step *step) noexcept:
    steps.items[steps.count] = step
    steps.count += 1


cdef int _start_steps(Graph graph, Steps *steps, int capacity) except -1:
    steps[0] = Steps(<Step **>allocate(graph, capacity * sizeof(void *)), 0)
    return 0


cdef void _drop_unused_steps(Graph graph) noexcept:
    cdef Steps old = graph.steps
    cdef Step *step
    graph.steps.count = 0
    for step in old.items[:old.count]:
        if step.is_used:
            _push_step(&graph.steps, step)
        elif step.operands[0].producer == step:
            step.operands[0].producer = NULL


cdef Step *_zero_step(Graph graph, Tensor *output) except NULL:
    cdef Tensor *zero = _new_tensor(graph, ZERO, graph.accumulator, 0)
    cdef Step *step = _new_step(graph, output, &zero, 1)
    zero.stored = zero.via = step.accumulator
    return step


cdef Step *_divert(Graph graph, Step *step, Tensor *buffer) except NULL:
    """Make the step write to `buffer`. Returns a new step that takes it from there to the old output."""
    cdef Step *delivery = _new_step(graph, step.operands[0], &buffer, 1)
    delivery.update, delivery.accumulates = step.update, step.accumulates
    step.operands[0].producer, buffer.producer = delivery, step
    step.operands[0], step.update, step.accumulates = buffer, WRITE, False
    return delivery


cdef void _count_readers(Graph graph) noexcept:
    cdef Step *step
    cdef Tensor *tensor
    for step in graph.steps.items[:graph.steps.count]:
        for tensor in step.operands[:step.operand_count]:
            tensor.readers, tensor.first_reader = 0, NULL
    for step in graph.steps.items[:graph.steps.count]:
        for tensor in step.operands[1:step.operand_count]:
            tensor.readers += 1
            tensor.first_reader = tensor.first_reader or step
