"""Hand large products of plain matrices to NumPy's BLAS, through the inner loop of its matmul.

Calls take turns, because some OpenBLAS releases give wrong answers when threaded products overlap. BLAS is
not used where our threads are limited, since the limit cannot reach it.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport atexit

from shapetools._runtime cimport platform
from shapetools._runtime.arena cimport Arena, allocate
from shapetools._kernels.elements cimport COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, TYPE_COUNT, size_of
from shapetools._kernels.machine cimport this_machine
from shapetools._contraction.loops cimport WRITE, Nest, Operand, only
from shapetools._runtime.pool cimport Watch, should_stop, thread_count, usable_core_count
from shapetools._shape.small cimport values

import numpy as np

cnp.import_array()

cdef enum:
    SHORTEST_SIDE = 256  # below this, BLAS's own packing and threads cost more than they gain
    LONGEST_SUM = 1 << 16  # BLAS adds its blocks one after another, where we would cascade

# Multiply-adds between two looks at Ctrl-C: about a third of a second at the slowest.
cdef double SLICE_WORK = 2e9

cdef matmul_fn matmuls[TYPE_COUNT]
cdef platform.pthread_mutex_t turn


cdef bint _is_plain_matrix(const Operand *matrix, const int64_t *extents) noexcept:
    cdef const int64_t *strides = values(&matrix.strides)
    cdef int64_t column = values(&matrix.order)[0], row = values(&matrix.order)[1]
    cdef int64_t size = size_of(matrix.kind)
    return (
        strides[column] == size
        and strides[row] % size == 0
        and extents[column] <= strides[row] // size < 1 << 31
    )


cdef MatrixProduct *plan_matrix_product(Arena arena, const Nest *nest) except? NULL:
    """NULL unless BLAS should do the nest."""
    if not this_machine().prefers_blas or not matmuls[nest.kind] or nest.threads < 2:
        return NULL
    if thread_count() < usable_core_count():
        return NULL
    if nest.operand_count != 3 or nest.extents.ndim != 3 or nest.update != WRITE:
        return NULL
    cdef int at
    for at in range(3):
        if nest.operands[at].converts or nest.operands[at].conjugated or nest.operands[at].order.ndim != 2:
            return NULL
    cdef const int64_t *extents = values(&nest.extents)
    cdef int column = values(&nest.operands[0].order)[0], row = values(&nest.operands[0].order)[1]
    cdef int depth = 3 - row - column
    cdef uint64_t left_axes = only(row) | only(depth), right_axes = only(depth) | only(column)
    cdef int left = 1 if nest.operands[1].axes == left_axes else 2
    if nest.operands[left].axes != left_axes or nest.operands[3 - left].axes != right_axes:
        return NULL
    if min(extents[0], extents[1], extents[2]) < SHORTEST_SIDE or extents[depth] > LONGEST_SUM:
        return NULL
    cdef int64_t slice_rows = <int64_t>(SLICE_WORK / extents[depth] / extents[column])
    if slice_rows < 32:
        return NULL
    for at in range(3):
        if not _is_plain_matrix(&nest.operands[at], extents):
            return NULL

    cdef MatrixProduct *product = <MatrixProduct *>allocate(arena, sizeof(MatrixProduct))
    cdef const int64_t *a = values(&nest.operands[left].strides)
    cdef const int64_t *b = values(&nest.operands[3 - left].strides)
    cdef const int64_t *c = values(&nest.operands[0].strides)
    product.matmul, product.left_input, product.slice_rows = matmuls[nest.kind], left, slice_rows
    product.extents[:] = [1, extents[row], extents[depth], extents[column]]
    product.strides[:] = [0, 0, 0, a[row], a[depth], b[depth], b[column], c[row], c[column]]
    return product


cdef void run_matrix_product(const MatrixProduct *product, char **data, Watch *watch) noexcept nogil:
    cdef MatrixProduct piece = product[0]
    cdef char *arrays[3]
    cdef int64_t row = 0
    while row < product.extents[1] and not should_stop(watch, 0):
        piece.extents[1] = min(product.slice_rows, product.extents[1] - row)
        arrays[0] = data[product.left_input] + row * product.strides[3]
        arrays[1] = data[3 - product.left_input]
        arrays[2] = data[0] + row * product.strides[7]
        platform.pthread_mutex_lock(&turn)
        product.matmul(arrays, piece.extents, piece.strides, NULL)
        platform.pthread_mutex_unlock(&turn)
        row += piece.extents[1]


cdef int _find_matmuls(matmul) except -1:
    cdef int at, kind
    # Python's `types`, since not every NumPy declares the C field of that name to Cython.
    for at, signature in enumerate(matmul.types):
        kind = {"f": FLOAT32, "d": FLOAT64, "F": COMPLEX64, "D": COMPLEX128}.get(signature[0], -1)
        if kind >= 0:
            matmuls[kind] = <matmul_fn><void *>(<cnp.ufunc>matmul).functions[at]
    return 0


cdef void _take_turn() noexcept nogil:
    platform.pthread_mutex_lock(&turn)


cdef void _end_turn() noexcept nogil:
    platform.pthread_mutex_unlock(&turn)


cdef void _reset_turn() noexcept nogil:
    platform.pthread_mutex_init(&turn, NULL)


_find_matmuls(np.matmul)
_reset_turn()
# OpenBLAS stops its threads before a fork and at exit, and hangs if a product is running then. Our handlers
# were registered after its own, so they run first.
platform.pthread_atfork(_take_turn, _end_turn, _reset_turn)
atexit(_take_turn)
