from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._contraction.loops cimport Nest
from shapetools._runtime.pool cimport Watch


ctypedef void (*matmul_fn)(char **arrays, Py_ssize_t *extents, Py_ssize_t *strides, void *) noexcept nogil


cdef struct MatrixProduct:
    matmul_fn matmul
    Py_ssize_t extents[4]  # batch, rows, depth, columns
    Py_ssize_t strides[9]  # along the batch for each matrix, then both axes of left, right and output
    int left_input
    int64_t slice_rows


cdef MatrixProduct *plan_matrix_product(Arena arena, const Nest *nest) except? NULL
cdef void run_matrix_product(const MatrixProduct *product, char **data, Watch *watch) noexcept nogil
