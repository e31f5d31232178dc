"""Reduce a nest to its fewest loops."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._runtime.arena cimport Arena, new_list
from shapetools._kernels.elements cimport same_bits, size_of
from shapetools._shape.small cimport values


cdef bint _continues(const Nest *nest, int inner, int outer) noexcept:
    """Whether, in every operand, a step along `outer` lands where a whole run of `inner` ends."""
    cdef const int64_t *strides
    cdef int at
    for at in range(nest.operand_count):
        strides = values(&nest.operands[at].strides)
        if strides[outer] != strides[inner] * values(&nest.extents)[inner]:
            return False
    return True


cdef void _merge_axes(Nest *nest) noexcept:
    cdef int64_t *extents = values(&nest.extents)
    cdef int inner, outer, at, kept = 0, count = nest.extents.ndim
    for inner in range(count):
        outer = 0
        while outer < count and extents[inner] > 1:
            if outer != inner and extents[outer] > 1 and _continues(nest, inner, outer):
                extents[inner] *= extents[outer]
                extents[outer] = 1
                outer = 0
            else:
                outer += 1
    for inner in range(count):
        if extents[inner] > 1:
            extents[kept] = extents[inner]
            for at in range(nest.operand_count):
                values(&nest.operands[at].strides)[kept] = values(&nest.operands[at].strides)[inner]
            kept += 1
    nest.extents.ndim = kept


cdef int _sort_axes(Arena arena, Operand *operand, int count) except -1:
    cdef const int64_t *strides = values(&operand.strides)
    new_list(arena, &operand.order, count)
    cdef int64_t *order = values(&operand.order)
    cdef int axis, place
    operand.strides.ndim = count
    operand.axes = 0
    for axis in range(count):
        if strides[axis]:
            operand.axes |= only(axis)
            place = operand.order.ndim
            while place and llabs(strides[order[place - 1]]) > llabs(strides[axis]):
                order[place] = order[place - 1]
                place -= 1
            order[place] = axis
            operand.order.ndim += 1
    return 0


cdef int simplify(Arena arena, Nest *nest) except -1:
    """Drop extents of 1, merge axes that are contiguous in every operand, and fill in the derived fields."""
    cdef Operand *operand
    cdef int64_t axis
    cdef int at
    _merge_axes(nest)
    for at in range(nest.operand_count):
        operand = &nest.operands[at]
        _sort_axes(arena, operand, nest.extents.ndim)
        operand.size = size_of(operand.kind)
        for axis in values(&operand.order)[:operand.order.ndim]:
            operand.size *= values(&nest.extents)[axis]
        operand.converts = (
            operand.swapped or not same_bits(operand.kind, nest.kind) or not same_bits(operand.via, nest.kind)
        )
    nest.operands[0].converts |= nest.update == SCALE
    return 0


cdef int first_in_memory(const Operand *operand, uint64_t axes) noexcept:
    """Of these axes, the one with the operand's smallest stride; the lowest if it has none of them."""
    cdef int64_t axis
    for axis in values(&operand.order)[:operand.order.ndim]:
        if has(axes, axis):
            return axis
    axis = 0
    while not has(axes, axis):
        axis += 1
    return axis


cdef int innermost_axis(const Nest *nest, uint64_t axes) noexcept:
    """Of these axes, the first in memory in the largest operand that has one."""
    cdef double most = 0
    cdef int index, guide = 0
    for index in range(nest.operand_count):
        if nest.operands[index].axes & axes and nest.operands[index].size > most:
            guide, most = index, nest.operands[index].size
    return first_in_memory(&nest.operands[guide], axes)
