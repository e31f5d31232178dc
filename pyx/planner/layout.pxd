from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph, Tensor
from shapetools._shape.small cimport st_shape
from shapetools._planner.subscripts cimport Equation


cdef int order_like_inputs(Arena arena, st_shape *axes, const Equation *equation, Tensor **inputs) except -1
cdef int choose_layouts(Graph *graph) except -1
