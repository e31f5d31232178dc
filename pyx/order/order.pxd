from shapetools._runtime.arena cimport Arena
from shapetools._order.network cimport Network, Path


cdef int find_path(Arena arena, Path *path, const Network *network) except -1
cdef int read_path(Arena arena, Path *path, tuple positions, int tensor_count) except -1
cdef list path_positions(const Path *path, int tensor_count)
