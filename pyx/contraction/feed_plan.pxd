from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._kernels.block cimport Block
from shapetools._kernels.feed cimport Footprint
from shapetools._contraction.loops cimport Nest


cdef struct FeedPlan:
    Footprint *footprints  # per operand, for those that are fed
    int64_t work  # that the kernels report over one block


cdef int plan_feed(Arena arena, FeedPlan *plan, Block *passes, int pass_count, const Nest *nest, int fed,
                   const int64_t *box) except -1
