"""Compute half of a Gram matrix.

If one array is both factors, and exchanging its two free labels exchanges the factors, the result is
symmetric in those labels. It is cut into bands: each is computed from the diagonal on, and then mirrored.
"""

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate, copy_list
from shapetools._planner.graph cimport (
    Graph, Step, Tensor, add_label, append_step, element_count, new_step, step_labels,
)
from shapetools._contraction.nest cimport divide_up, round_up
from shapetools._shape.small cimport find, st_shape, values

cdef enum:
    MAX_BANDS = 8  # leaves 56% of the work; more would pack the array more often than they save
    BAND_UNIT = 48  # whole tiles, for every instruction set
    MIN_DEPTH = 64  # a shorter sum costs little more than the mirroring
    MIN_BAND_PRODUCTS = 1 << 20


cdef struct Cut:
    int64_t label
    int64_t start
    int64_t stop


cdef int64_t _free_label(const Tensor *tensor, const Tensor *other) noexcept:
    """The one label of `tensor` that `other` lacks, if they agree on the strides of the rest; else -1."""
    cdef int64_t free = -1
    cdef int at, place
    for at in range(tensor.labels.ndim):
        place = find(&other.labels, values(&tensor.labels)[at])
        if place < 0 and free < 0:
            free = values(&tensor.labels)[at]
        elif place < 0 or values(&other.strides)[place] != values(&tensor.strides)[at]:
            return -1
    return free


cdef inline int64_t _stride(const Tensor *tensor, int64_t label) noexcept:
    return values(&tensor.strides)[find(&tensor.labels, label)]


cdef Tensor *_slice(Arena arena, const Tensor *tensor, Cut cut, int64_t new_label) except NULL:
    """The part of a tensor within a cut, whose label is renamed."""
    cdef Tensor *part = <Tensor *>allocate(arena, sizeof(Tensor))
    part[0] = tensor[0]
    copy_list(arena, &part.labels, &tensor.labels)
    values(&part.labels)[find(&tensor.labels, cut.label)] = new_label
    part.offset += cut.start * _stride(tensor, cut.label)
    return part


cdef int _add_band(Arena arena, Graph *graph, const Step *step, Cut rows, Cut columns) except -1:
    cdef int64_t band = add_label(arena, graph, rows.stop - rows.start)
    cdef int64_t onward = add_label(arena, graph, columns.stop - columns.start)
    cdef const Tensor *output = step.operands[0]
    cdef Tensor *inputs[2]
    inputs[0] = _slice(arena, step.operands[1], rows, band)
    inputs[1] = _slice(arena, step.operands[2], columns, onward)
    cdef Tensor *upper = _slice(arena, _slice(arena, output, rows, band), columns, onward)
    append_step(arena, graph, new_step(arena, upper, inputs, 2))
    if rows.stop == columns.stop:
        return 0
    columns.start = rows.stop
    onward = add_label(arena, graph, columns.stop - columns.start)
    upper = _slice(arena, _slice(arena, output, rows, band), columns, onward)
    rows.label, columns.label = columns.label, rows.label
    cdef Tensor *lower = _slice(arena, _slice(arena, output, rows, band), columns, onward)
    return append_step(arena, graph, new_step(arena, lower, &upper, 1))


cdef bint halve_symmetric_step(Arena arena, Graph *graph) except -1:
    """For a graph whose two operands start at one address. Returns whether its steps, which must then
    run in order, were replaced."""
    cdef const Step *step = graph.steps[0]
    if graph.step_count != 1 or step.operand_count != 3:
        return False
    cdef const Tensor *output = step.operands[0]
    cdef const Tensor *left = step.operands[1]
    cdef const Tensor *right = step.operands[2]
    cdef int64_t row = _free_label(left, right), column = _free_label(right, left)
    if min(row, column) < 0 or find(&output.labels, row) < 0 or find(&output.labels, column) < 0:
        return False
    cdef int64_t side = values(&graph.extents)[row], start = 0
    if side != values(&graph.extents)[column] or _stride(left, row) != _stride(right, column):
        return False
    if left.kind != right.kind or left.swapped != right.swapped or output.kind != output.via:
        return False
    cdef st_shape labels
    step_labels(arena, &labels, step)
    cdef double products = element_count(graph, &labels)
    cdef int64_t bands = <int64_t>min(MAX_BANDS, side // BAND_UNIT, products / MIN_BAND_PRODUCTS)
    if bands < 3 or products < MIN_DEPTH * element_count(graph, &output.labels):
        return False
    cdef int64_t height = round_up(divide_up(side, bands), BAND_UNIT)
    graph.step_count = 0
    while start < side:
        _add_band(arena, graph, step, Cut(row, start, min(start + height, side)), Cut(column, start, side))
        start += height
    return True
