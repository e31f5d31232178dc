from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph, Tensor
from shapetools._order.network cimport Path
from shapetools._shape.small cimport st_shape


cdef int choose_path(Arena arena, Path *path, const Graph *graph, Tensor **inputs, int input_count,
                     const st_shape *output, double size_limit) except -1
cdef int contract(Arena arena, Graph *graph, Tensor **inputs, int input_count, Tensor *output,
                  tuple positions, double size_limit) except -1
