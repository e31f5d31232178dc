# A step's labels as the loops that the contraction layer takes, and what a step will cost.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from shapetools._contraction.job cimport MAX_FUSED_INPUTS, estimate, hardware
from shapetools._contraction.nest cimport MAX_AXES, Nest, Operand, new_nest, new_operand
from shapetools._planner.program cimport PER_SLICE

cdef enum:
    STEP_CYCLES = 120  # to start one
    FEW_OPERANDS = MAX_FUSED_INPUTS + 1

cdef double MAX_MULTIPLICATIONS = 2.0 ** 62  # keeps a nest within MAX_AXES, and its counts within int64
cdef double MAX_BYTES = 2.0 ** 48  # more than can be allocated; sums of such sizes still fit an int64


cdef struct StepLabels:
    int count
    int64_t labels[MAX_AXES]  # a step with more is refused in any case
    double products


cdef struct NestStorage:
    Nest nest
    int64_t extents[MAX_AXES]
    Operand operands[FEW_OPERANDS]
    int64_t strides[FEW_OPERANDS * MAX_AXES]


cdef inline int _axis_of(const StepLabels *found, int64_t label) noexcept:
    cdef int axis = 0
    while axis < found.count and found.labels[axis] != label:
        axis += 1
    return axis


cdef void _find_labels(Graph graph, StepLabels *found, const Step *step) noexcept:
    """Those of an extent above 1, which a sliced label need not have."""
    cdef const Tensor *tensor
    cdef int64_t label
    cdef uint64_t bit, seen = 0  # by label, modulo 64
    cdef bint bits_are_shared = graph.extents.ndim > 64
    found.count, found.products = 0, 1
    for tensor in step.operands[:step.operand_count]:
        for label in values(&tensor.labels)[:tensor.labels.ndim]:
            bit = <uint64_t>1 << (label & 63)
            if seen & bit and (not bits_are_shared or _axis_of(found, label) < found.count):
                continue
            seen |= bit
            if _extent(graph, label)[0] > 1 and found.count < MAX_AXES:
                found.labels[found.count] = label
                found.count += 1
                found.products *= _extent(graph, label)[0]


cdef inline double _products(Graph graph, const Step *step) noexcept:
    cdef StepLabels found
    _find_labels(graph, &found, step)
    return found.products


cdef double _rough_cycles(Graph graph, const Step *step) noexcept:
    """On one thread, whatever the layouts. This decides how much planning a step deserves."""
    cdef const Tensor *tensor
    cdef double elements = _element_count(graph, &step.operands[0].labels)  # a write costs two reads
    for tensor in step.operands[:step.operand_count]:
        elements += _element_count(graph, &tensor.labels)
    cdef double products = _products(graph, step) * max(step.operand_count - 2, 1)
    return STEP_CYCLES + products * graph.multiply_cycles + elements * graph.element_cycles


cdef double _reuse_distance(Graph graph, const Tensor *tensor) noexcept:
    if tensor.in_cache:
        return 0
    if tensor.slot >= 0:
        return graph.footprint
    cdef double size = _tensor_bytes(graph, tensor)
    if size < hardware().l2_bytes / 2:
        return 0
    return 2 * size if tensor.slot == PER_SLICE else graph.footprint + size


cdef Nest *_build_nest(Graph graph, NestStorage *storage, const Step *step) except NULL:
    cdef StepLabels found
    cdef const Tensor *tensor
    cdef Operand *operands = storage.operands
    cdef int64_t *strides = storage.strides
    cdef int index, at, axis
    _find_labels(graph, &found, step)
    if step.operand_count > FEW_OPERANDS:
        operands = <Operand *>allocate(graph, step.operand_count * sizeof(Operand))
        strides = <int64_t *>allocate(graph, step.operand_count * found.count * sizeof(int64_t))
    for axis in range(found.count):
        storage.extents[axis] = _extent(graph, found.labels[axis])[0]
    storage.nest = new_nest(found.count, storage.extents, step.operand_count, operands, step.accumulator)
    storage.nest.update, storage.nest.semiring = step.update, graph.problem.semiring
    storage.nest.threads = graph.threads
    memset(strides, 0, step.operand_count * found.count * sizeof(int64_t))
    for index in range(step.operand_count):
        tensor = step.operands[index]
        for at in range(tensor.labels.ndim):
            axis = _axis_of(&found, values(&tensor.labels)[at])
            if axis < found.count:
                strides[axis] = values(&tensor.strides)[at]
        operands[index] = new_operand(strides, tensor.stored)
        operands[index].via, operands[index].swapped = tensor.via, tensor.swapped
        if index and is_complex(tensor.via):
            operands[index].conjugated = tensor.conjugated != (step.conjugates and index > 1)
        operands[index].any_layout = tensor.any_layout
        operands[index].constant = tensor.may_stay_packed and step.phase != ONCE
        operands[index].reuse_distance = _reuse_distance(graph, tensor)
        strides += found.count
    return &storage.nest


cdef double _estimate_step(Graph graph, const Step *step) except -1:
    cdef NestStorage storage
    cdef const Tensor *tensor
    for tensor in step.operands[:step.operand_count]:
        if tensor.is_dense and _tensor_bytes(graph, tensor) > MAX_BYTES:  # its strides may have wrapped
            return _rough_cycles(graph, step)
    return STEP_CYCLES + estimate(_build_nest(graph, &storage, step))
