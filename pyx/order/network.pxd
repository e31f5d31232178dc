# What the searches for a contraction order take and give.

from shapetools._shape.small cimport st_shape


# Tensors as sets of labels. A label that no other tensor has, and the output has not, is already summed.
cdef struct Network:
    int tensor_count
    const st_shape *tensors
    const st_shape *output
    const st_shape *extents
    double size_limit  # on the elements of an intermediate
    double product_cycles  # per multiply-add
    double element_cycles  # per element read


# Tensors are numbered in order of creation: merge i makes tensor `tensor_count + i`.
cdef struct Path:
    int merge_count
    st_shape *merges
    double cycles


cdef inline double merge_cycles(const Network *network, double left, double right, double result,
                                double products) noexcept:
    """The predicted time of a pairwise step between tensors of these sizes. A write costs two reads."""
    return 100 + products * network.product_cycles + (left + right + 2 * result) * network.element_cycles
