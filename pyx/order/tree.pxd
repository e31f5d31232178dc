# The door of the order layer: a network of labels and extents in, a contraction tree and its slices out.

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._runtime.pool cimport Watch
from shapetools._shape.small cimport st_shape


cdef enum:
    ALWAYS_EXACT = 8  # up to this many tensors, trying all trees is as quick as any other search


# Tensors as lists of distinct labels, which number the extents. A label that one tensor alone has, and the
# output has not, is already summed. Prices are those of one core. Limits count elements and may be INFINITY;
# the inputs and the final result never count.
cdef struct Network:
    int tensor_count  # at least 1
    const st_shape *tensors
    const st_shape *output
    const st_shape *extents  # each at least 1
    double step_cycles  # to plan and start one merge
    double multiply_cycles  # per multiply-add
    double element_cycles  # per element read; a write costs two
    double far_element_cycles  # the same, in a tensor of more than `cached_elements`
    double cached_elements
    int threads  # for the search and the predicted time; the tree does not depend on them
    double effort  # multiplies the work of the search
    double size_limit  # hard, on any one intermediate
    double memory_limit  # hard, on the peak of the live intermediates
    double memory_goal  # on the same peak, where meeting it costs at most a fifth more time


# Tensors are numbered in order of creation: merge i makes tensor `tensor_count + i`.
cdef struct Merge:
    int left
    int right


cdef struct SlicedLabel:
    int64_t label
    int64_t chunk  # less than the label's extent; the last chunk may be shorter


# One loop runs over all combinations of the sliced labels' chunks. The merges with no sliced label under them
# come before it, and the results that they leave stay alive through it. It ends with the lowest merge above
# all that touch a sliced label, which accumulates into its whole result. The other merges come after it.
# Figures all but stop growing at 2^900, so they are always finite.
cdef struct Tree:
    Merge *merges  # `tensor_count - 1`, in the order of execution
    int sliced_count
    SlicedLabel *sliced
    double slices
    double cycles  # on the network's threads
    double multiplications  # in all slices together
    double peak  # elements of the intermediates alive at once, a merge's inputs and result included
    double largest  # elements of the largest intermediate
    double search_cycles  # the work that was counted in finding it, on one core


# Fills the tree from the arena. If no plan meets the hard limits, it gives the one of least peak. Call it
# with the GIL, which it releases for all but brief work. A watch that stops it must have set an exception.
cdef int find_tree(Arena arena, Tree *tree, const Network *network, Watch *watch) except -1
