from shapetools._arena cimport Arena
from shapetools._graph cimport Graph
from shapetools._program cimport Program


cdef int assemble(Arena lasting, Arena arena, Program *program, Graph *graph, int first_free, int last_free,
                  list report) except -1
