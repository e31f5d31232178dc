from shapetools._runtime.arena cimport Arena
from shapetools._order.network cimport Network, Path


cdef enum:
    GREEDY_VARIANTS = 4


cdef int greedy_path(Arena arena, Path *path, const Network *network, int variant) except -1
