from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph


cdef bint halve_symmetric_step(Arena arena, Graph *graph) except -1
