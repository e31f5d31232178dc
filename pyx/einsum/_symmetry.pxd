from shapetools._arena cimport Arena
from shapetools._graph cimport Graph


cdef bint halve_symmetric_step(Arena arena, Graph *graph) except -1
