from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph
from shapetools._planner.program cimport Program


cdef int assemble(Arena lasting, Arena arena, Program *program, Graph *graph, int first_free, int last_free,
                  list report) except -1
