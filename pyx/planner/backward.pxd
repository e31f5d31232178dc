from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph, Tensor


cdef int64_t save_intermediates(const Graph *graph, int slot) except -1
cdef int differentiate(Arena arena, Graph *graph, Tensor *upstream) except -1
