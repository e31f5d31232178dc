"""Make tensors and steps, and turn a step's labels into the loops that the kernels take."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._kernels.elements cimport size_of
from shapetools._contraction.nest cimport WRITE, Nest, Operand, new_nest, new_operand
from shapetools._contraction.job cimport estimate, hardware
from shapetools._shape.small cimport ST_SHAPE_INLINE_RANK, find, push, st_shape, values

cdef double MAX_ITERATIONS = 2.0 ** 62  # keeps a nest within MAX_AXES, and its counts within int64
cdef double MAX_BYTES = 2.0 ** 46  # more than can be allocated; sums of such sizes still fit an int64
cdef double STEP_CYCLES = 120  # to start one


cdef Tensor *_new_tensor(Arena arena, int slot, int kind, int via, int rank) except NULL:
    cdef Tensor *tensor = <Tensor *>allocate(arena, sizeof(Tensor))
    new_list(arena, &tensor.labels, rank)
    new_list(arena, &tensor.strides, rank)
    tensor.slot, tensor.kind, tensor.via = slot, kind, via
    tensor.offset = tensor.swapped = tensor.any_layout = tensor.in_cache = tensor.readers = tensor.mark = 0
    tensor.producer, tensor.gradient = NULL, NULL
    return tensor


cdef Tensor *new_intermediate(Arena arena, const Graph *graph, const st_shape *labels) except NULL:
    """Until the planner says otherwise, it is dense, with the last label innermost."""
    cdef Tensor *tensor = _new_tensor(arena, SHARED, graph.kind, graph.kind, labels.ndim)
    tensor.labels.ndim = tensor.strides.ndim = labels.ndim
    memcpy(values(&tensor.labels), values(labels), labels.ndim * sizeof(int64_t))
    tensor.any_layout = True
    pack_strides(graph, tensor)
    return tensor


cdef Tensor *new_argument(Arena arena, Graph *graph, int slot, const st_shape *term, const int64_t *shape,
                          const int64_t *strides, int kind, bint swapped) except NULL:
    """One of the caller's arrays. A diagonal becomes one axis, and an axis of extent 1 is left out."""
    cdef Tensor *tensor = _new_tensor(arena, slot, kind, graph.compute_kind, term.ndim)
    cdef double size = size_of(kind)
    cdef int axis, place
    tensor.swapped = swapped
    for axis in range(term.ndim):
        if shape[axis] == 1:
            continue
        place = find(&tensor.labels, values(term)[axis])
        if place < 0:
            push(&tensor.labels, values(term)[axis])
            push(&tensor.strides, strides[axis])
            size *= shape[axis] if strides[axis] else 1
        else:
            values(&tensor.strides)[place] += strides[axis]
    graph.footprint += size
    return tensor


cdef int64_t add_label(Arena arena, Graph *graph, int64_t extent) except -1:
    cdef st_shape old = graph.extents
    if old.ndim >= max(old.capacity, ST_SHAPE_INLINE_RANK):
        new_list(arena, &graph.extents, 2 * old.ndim + 1)
        memcpy(values(&graph.extents), values(&old), old.ndim * sizeof(int64_t))
        graph.extents.ndim = old.ndim
    push(&graph.extents, extent)
    return old.ndim


cdef int64_t pack_strides(const Graph *graph, Tensor *tensor) except -1:
    """Lay the tensor out densely, with its last label innermost. Returns its size in bytes."""
    cdef int64_t stride = size_of(tensor.kind)
    cdef int at
    if tensor_bytes(graph, tensor) > MAX_BYTES:
        raise MemoryError(f"einsum needs an array of {element_count(graph, &tensor.labels):.3g} elements")
    for at in range(tensor.labels.ndim - 1, -1, -1):
        values(&tensor.strides)[at] = stride
        stride *= values(&graph.extents)[values(&tensor.labels)[at]]
    return stride


cdef double element_count(const Graph *graph, const st_shape *labels) noexcept:
    cdef double count = 1
    cdef int at
    for at in range(labels.ndim):
        count *= values(&graph.extents)[values(labels)[at]]
    return count


cdef double tensor_bytes(const Graph *graph, const Tensor *tensor) noexcept:
    return size_of(tensor.kind) * element_count(graph, &tensor.labels)


cdef Step *new_step(Arena arena, Tensor *output, Tensor **inputs, int input_count) except NULL:
    cdef Step *step = <Step *>allocate(arena, sizeof(Step) + (input_count + 1) * sizeof(void *))
    step[0] = Step(input_count + 1, <Tensor **>(step + 1), False, WRITE, False, False, 0)
    step.operands[0] = output
    memcpy(step.operands + 1, inputs, input_count * sizeof(void *))
    output.producer = step
    return step


cdef int append_step(Arena arena, Graph *graph, Step *step) except -1:
    cdef Step **old = graph.steps
    if graph.step_count == graph.step_capacity:
        graph.step_capacity = 2 * graph.step_capacity + 2
        graph.steps = <Step **>allocate(arena, graph.step_capacity * sizeof(void *))
        if old:
            memcpy(graph.steps, old, graph.step_count * sizeof(void *))
    graph.steps[graph.step_count] = step
    graph.step_count += 1
    return 0


cdef Step *zero_step(Arena arena, const Graph *graph, Tensor *output) except NULL:
    cdef Tensor *zero = _new_tensor(arena, ZERO, graph.kind, graph.kind, 0)
    return new_step(arena, output, &zero, 1)


cdef Step *divert_output(Arena arena, Step *step, Tensor *buffer) except NULL:
    """Make the step write to `buffer`. Returns a new step that takes it from there to the old output."""
    cdef Step *delivery = new_step(arena, step.operands[0], &buffer, 1)
    delivery.update, delivery.accumulates = step.update, step.accumulates
    step.operands[0], step.update, step.accumulates = buffer, WRITE, False
    buffer.producer = step
    return delivery


cdef int step_labels(Arena arena, st_shape *labels, const Step *step) except -1:
    cdef int index, capacity = 0
    cdef int64_t label
    for index in range(step.operand_count):
        capacity += step.operands[index].labels.ndim
    new_list(arena, labels, min(capacity, 64))
    for index in range(step.operand_count):
        for label in values(&step.operands[index].labels)[:step.operands[index].labels.ndim]:
            if labels.ndim < 64 and find(labels, label) < 0:  # that many are refused anyway
                push(labels, label)
    return 0


cdef double _reuse_distance(const Graph *graph, const Tensor *tensor) noexcept:
    cdef double size = tensor_bytes(graph, tensor)
    if tensor.in_cache or tensor.slot == PRIVATE or (tensor.slot < 0 and size < hardware().l2_bytes / 2):
        return 0
    return graph.footprint + (size if tensor.slot < 0 else 0)


cdef int build_nest(Arena arena, Nest *nest, const Graph *graph, const Step *step) except -1:
    cdef st_shape labels
    cdef const Tensor *tensor
    cdef Operand *operand
    cdef int index, at
    step_labels(arena, &labels, step)
    if element_count(graph, &labels) > MAX_ITERATIONS:
        raise ValueError("einsum would need more than 2**62 multiplications in one step")
    cdef size_t size = (step.operand_count + 1) * labels.ndim * sizeof(int64_t)
    cdef int64_t *strides
    cdef int64_t *extents = <int64_t *>memset(allocate(arena, size + 1), 0, size)
    for at in range(labels.ndim):
        extents[at] = values(&graph.extents)[values(&labels)[at]]
    operand = <Operand *>allocate(arena, step.operand_count * sizeof(Operand))
    nest[0] = new_nest(labels.ndim, extents, step.operand_count, operand, graph.kind)
    nest.update, nest.threads = step.update, graph.threads
    for index in range(step.operand_count):
        tensor, operand = step.operands[index], &nest.operands[index]
        strides = extents + (index + 1) * labels.ndim
        for at in range(tensor.labels.ndim):
            strides[find(&labels, values(&tensor.labels)[at])] = values(&tensor.strides)[at]
        operand[0] = new_operand(strides, tensor.kind)
        operand.via, operand.swapped = tensor.via, tensor.swapped
        operand.conjugated, operand.any_layout = step.conjugates and index > 1, tensor.any_layout
        operand.reuse_distance = _reuse_distance(graph, tensor)
    return 0


cdef double estimate_step(const Graph *graph, const Step *step) except -1:
    cdef Arena arena = Arena.__new__(Arena)
    cdef Nest nest
    build_nest(arena, &nest, graph, step)
    return STEP_CYCLES + estimate(&nest)
