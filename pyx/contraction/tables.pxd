from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._kernels.block cimport Block
from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


cdef int build_passes(Arena arena, Block **passes, const Nest *nest, const Strategy *strategy,
                      const int64_t *box, const int64_t *strides, int64_t strip_gap) except -1
