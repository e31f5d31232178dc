from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._planner.graph cimport Graph, Step


# Steps that run together, chunk by chunk along one label; or one step that runs whole, if `label` is -1.
cdef struct Sweep:
    Step **steps
    int step_count
    int64_t label
    int64_t chunk  # its extent in all chunks but the last
    int64_t chunks
    int64_t parts  # tasks, each a run of chunks with its own copy of every sum over the label
    int threads
    double cycles
    Sweep *next


cdef Sweep **add_whole_steps(Arena arena, Sweep **tail, Step **steps, int count) except NULL
cdef Sweep **add_sweeps(Arena arena, Sweep **tail, Graph *graph, Step **steps, int count) except NULL
