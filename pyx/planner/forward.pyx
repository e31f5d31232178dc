"""From the operands to the steps that contract them."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._contraction.job cimport MAX_FUSED_INPUTS, multiply_add_cycles
from shapetools._planner.graph cimport (
    SHARED, Graph, Step, Tensor, append_step, element_count, estimate_step, new_intermediate, new_step,
    step_labels,
)
from shapetools._kernels.elements cimport size_of
from shapetools._order.network cimport Network, Path
from shapetools._order.order cimport find_path, read_path
from shapetools._shape.small cimport find, push, st_shape, values

cdef enum:
    # One loop over this many multiplications is done before a second step could start.
    TRIVIAL_PRODUCTS = 400


cdef int *_count_uses(Arena arena, const Graph *graph, Tensor **inputs, int input_count,
                      const st_shape *output) except NULL:
    """Per label, the number of tensors that have it, the output included."""
    cdef size_t size = graph.extents.ndim * sizeof(int)
    cdef int *uses = <int *>memset(allocate(arena, size), 0, size)
    cdef int index
    _add_uses(uses, output, 1)
    for index in range(input_count):
        _add_uses(uses, &inputs[index].labels, 1)
    return uses


cdef void _add_uses(int *uses, const st_shape *labels, int change) noexcept:
    cdef int64_t label
    for label in values(labels)[:labels.ndim]:
        uses[label] += change


cdef int _shared_labels(Arena arena, st_shape *shared, const Tensor *tensor, const int *uses) except -1:
    cdef int64_t label
    new_list(arena, shared, tensor.labels.ndim)
    for label in values(&tensor.labels)[:tensor.labels.ndim]:
        if uses[label] > 1:
            push(shared, label)
    return 0


cdef int choose_path(Arena arena, Path *path, const Graph *graph, Tensor **inputs, int input_count,
                     const st_shape *output, double size_limit) except -1:
    cdef const int *uses = _count_uses(arena, graph, inputs, input_count, output)
    cdef st_shape *tensors = <st_shape *>allocate(arena, input_count * sizeof(st_shape))
    cdef int index
    for index in range(input_count):
        _shared_labels(arena, &tensors[index], inputs[index], uses)
    cdef double size = size_of(graph.kind), product = multiply_add_cycles(graph.kind)
    cdef Network network = Network(input_count, tensors, output, &graph.extents, size_limit, product,
                                   size / 16)
    return find_path(arena, path, &network)


cdef Tensor *_merge(Arena arena, Graph *graph, Tensor **members, int count, Tensor *output,
                    int *uses) except NULL:
    """Add a step. Without an `output`, it makes an intermediate with the labels that are still needed."""
    cdef st_shape labels
    cdef int64_t label
    cdef int index, capacity = 0
    for index in range(count):
        _add_uses(uses, &members[index].labels, -1)
        capacity += members[index].labels.ndim
    if not output:
        new_list(arena, &labels, capacity)
        for index in range(count):
            for label in values(&members[index].labels)[:members[index].labels.ndim]:
                if uses[label] and find(&labels, label) < 0:
                    push(&labels, label)
        output = new_intermediate(arena, graph, &labels)
        _add_uses(uses, &labels, 1)
    append_step(arena, graph, new_step(arena, output, members, count))
    return output


cdef int _follow_path(Arena arena, Graph *graph, Tensor **inputs, int input_count, Tensor *output,
                      const Path *path, double size_limit) except -1:
    cdef int *uses = _count_uses(arena, graph, inputs, input_count, &output.labels)
    cdef Tensor **tensors = <Tensor **>allocate(arena, (input_count + path.merge_count) * sizeof(void *))
    cdef Tensor **members = <Tensor **>allocate(arena, input_count * sizeof(void *))
    cdef const st_shape *merge
    cdef st_shape shared
    cdef int at, index
    memcpy(tensors, inputs, input_count * sizeof(void *))
    for at in range(path.merge_count):
        merge = &path.merges[at]
        for index in range(merge.ndim):
            members[index] = tensors[values(merge)[index]]
            _shared_labels(arena, &shared, members[index], uses)
            # A label that no other tensor has is summed first.
            if merge.ndim > 1 and shared.ndim < members[index].labels.ndim:
                if element_count(graph, &shared) <= size_limit:
                    members[index] = _merge(arena, graph, &members[index], 1, NULL, uses)
        tensors[input_count + at] = _merge(arena, graph, members, merge.ndim,
                                           output if at == path.merge_count - 1 else NULL, uses)
    return 0


cdef bint _fuse(Arena arena, const Graph *graph, Step *step, int index) except -1:
    """Let the step compute its input `index` on the fly, if one pass beats two."""
    cdef Tensor *between = step.operands[index]
    cdef Step *producer = between.producer
    cdef Tensor *inputs[MAX_FUSED_INPUTS]
    cdef st_shape labels, before
    cdef int at, count = 0
    if between.slot != SHARED or step.operand_count + producer.operand_count - 3 > MAX_FUSED_INPUTS:
        return False
    for at in range(1, step.operand_count):
        if at != index:
            inputs[count] = step.operands[at]
            count += 1
    memcpy(&inputs[count], producer.operands + 1, (producer.operand_count - 1) * sizeof(void *))
    cdef Step *fused = new_step(arena, step.operands[0], inputs, count + producer.operand_count - 1)
    step.operands[0].producer = step
    step_labels(arena, &labels, fused)
    step_labels(arena, &before, step)
    if element_count(graph, &labels) > 8 * element_count(graph, &before):
        return False
    between.in_cache = True  # a sweep would see to that
    cdef double apart = estimate_step(graph, producer) + estimate_step(graph, step)
    between.in_cache = False
    if estimate_step(graph, fused) >= apart:
        return False
    step.operands, step.operand_count = fused.operands, fused.operand_count
    producer.operand_count = 0
    return True


cdef int _fuse_steps(Arena arena, Graph *graph) except -1:
    cdef int at, index, kept = 0
    for at in range(graph.step_count):
        index = 1
        while index < graph.steps[at].operand_count:
            index = 1 if _fuse(arena, graph, graph.steps[at], index) else index + 1
    for at in range(graph.step_count):
        if graph.steps[at].operand_count:
            graph.steps[kept] = graph.steps[at]
            kept += 1
    graph.step_count = kept
    return 0


cdef int contract(Arena arena, Graph *graph, Tensor **inputs, int input_count, Tensor *output,
                  tuple positions, double size_limit) except -1:
    """Add the steps to an empty graph. `positions` is the caller's own path, or None."""
    cdef Path path
    cdef double products = input_count
    cdef int64_t extent
    for extent in values(&graph.extents)[:graph.extents.ndim]:
        products *= extent
    if positions is not None:
        read_path(arena, &path, positions, input_count)
    if input_count == 1 or (products <= TRIVIAL_PRODUCTS and positions is None and input_count <= 8):
        return append_step(arena, graph, new_step(arena, output, inputs, input_count))
    if positions is None:
        choose_path(arena, &path, graph, inputs, input_count, &output.labels, size_limit)
    _follow_path(arena, graph, inputs, input_count, output, &path, size_limit)
    return _fuse_steps(arena, graph) if positions is None else 0
