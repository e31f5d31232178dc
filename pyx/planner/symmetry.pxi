# Compute half of a Gram matrix.
#
# If one array is both factors, and exchanging its two free labels exchanges the factors, the result is
# symmetric in those labels; or Hermitian, if one factor is conjugated. It is cut into bands: each is computed
# from the diagonal on, and then mirrored.

from shapetools._contraction.nest cimport divide_up
from shapetools._runtime.arena cimport copy_list

cdef enum:
    MAX_BANDS = 8  # leaves 56% of the work; more would pack the array more often than they save
    BAND_UNIT = 48  # whole micro-kernels, for every instruction set
    MIN_BAND_DEPTH = 64  # a shorter sum costs little more than the mirroring
    MIN_BAND_PRODUCTS = 1 << 20


cdef struct Cut:
    int64_t label
    int64_t start
    int64_t stop


cdef int64_t _free_label(const Tensor *tensor, const Tensor *other) noexcept:
    """The one label of `tensor` that `other` lacks, if they agree on the strides of the rest; else -1."""
    cdef int64_t label, free = -1
    for label in values(&tensor.labels)[:tensor.labels.ndim]:
        if not _has(other, label) and free < 0:
            free = label
        elif not _has(other, label) or _stride(other, label) != _stride(tensor, label):
            return -1
    return free


cdef Tensor *_cut(Graph graph, const Tensor *tensor, Cut cut, int64_t new_label) except NULL:
    """The part of a tensor within a cut, whose label is renamed."""
    cdef Tensor *part = <Tensor *>allocate(graph, sizeof(Tensor))
    part[0] = tensor[0]
    copy_list(graph, &part.labels, &tensor.labels)
    values(&part.labels)[find(&tensor.labels, cut.label)] = new_label
    part.offset += cut.start * _stride(tensor, cut.label)
    part.is_dense = False
    return part


cdef int _add_band(Graph graph, const Step *step, Cut rows, Cut columns) except -1:
    cdef int64_t band = _add_label(graph, rows.stop - rows.start)
    cdef int64_t onward = _add_label(graph, columns.stop - columns.start)
    cdef const Tensor *output = step.operands[0]
    cdef Tensor *inputs[2]
    inputs[0] = _cut(graph, step.operands[1], rows, band)
    inputs[1] = _cut(graph, step.operands[2], columns, onward)
    cdef Tensor *upper = _cut(graph, _cut(graph, output, rows, band), columns, onward)
    _append(graph, _new_step(graph, upper, inputs, 2)).phase = EARLY
    if rows.stop == columns.stop:
        return 0
    columns.start = rows.stop
    onward = _add_label(graph, columns.stop - columns.start)
    upper = _cut(graph, _cut(graph, output, rows, band), columns, onward)
    upper.conjugated = inputs[0].conjugated != inputs[1].conjugated
    rows.label, columns.label = columns.label, rows.label
    cdef Tensor *lower = _cut(graph, _cut(graph, output, rows, band), columns, onward)
    _append(graph, _new_step(graph, lower, &upper, 1)).phase = EARLY
    return 0


cdef int _halve_symmetric_step(Graph graph) except -1:
    """For a graph whose two operands start at one address."""
    if graph.steps.count != 1:
        return 0
    cdef const Step *step = graph.steps.items[0]
    if step.operand_count != 3 or step.update != WRITE:
        return 0
    cdef const Tensor *output = step.operands[0]
    cdef const Tensor *left = step.operands[1]
    cdef const Tensor *right = step.operands[2]
    cdef int64_t row = _free_label(left, right), column = _free_label(right, left)
    if min(row, column) < 0 or not _has(output, row) or not _has(output, column):
        return 0
    cdef int64_t side = _extent(graph, row)[0], start = 0
    if side != _extent(graph, column)[0] or _stride(left, row) != _stride(right, column):
        return 0
    if left.stored != right.stored or left.swapped != right.swapped or output.stored != output.via:
        return 0
    cdef double products = _products(graph, step)
    cdef int64_t bands = <int64_t>min(MAX_BANDS, side // BAND_UNIT, products / MIN_BAND_PRODUCTS)
    if bands < 3 or products < MIN_BAND_DEPTH * _element_count(graph, &output.labels):
        return 0
    cdef int64_t height = round_up(divide_up(side, bands), BAND_UNIT)
    graph.steps.count = 0
    while start < side:
        _add_band(graph, step, Cut(row, start, min(start + height, side)), Cut(column, start, side))
        start += height
    return 0
