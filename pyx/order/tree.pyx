"""Choose a contraction tree and its slices by predicted time.

A few tensors are solved exactly. For more, `search` runs trials that start a tree (`forest`, `dissection`)
and improve it (`anneal`). If the best one needs too much memory, a second search also slices each trial's
tree (`fitting`, `slicing`). `schedule` gives every plan its figures.

The numbers that steer the search were chosen on `python -m benchmarks.networks effort`, which also compares
the work that is counted with the time that it takes. Its results change little near them.
"""

from libc.math cimport INFINITY, exp2, log, log2, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._runtime.pool cimport Watch, run_tasks, should_stop, thread_count
from shapetools._shape.small cimport push, st_shape, values

cdef extern from "Python.h":
    ctypedef struct PyThreadState:
        pass
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)
    int check_signals "PyErr_CheckSignals"()  # declared so that it leaves the exception set

include "graph.pxi"
include "heap.pxi"
include "schedule.pxi"
include "exact.pxi"
include "forest.pxi"
include "partition.pxi"
include "dissection.pxi"
include "anneal.pxi"
include "slicing.pxi"
include "fitting.pxi"
include "trial.pxi"
include "search.pxi"


cdef inline bint _within_limits(const Tree *tree, const Network *network) noexcept:
    return tree.largest <= network.size_limit and tree.peak <= network.memory_limit


cdef int find_tree(Arena arena, Tree *tree, const Network *network, Watch *watch) except -1:
    tree.merges, tree.search_cycles = _merges(arena, network.tensor_count - 1), 0
    cdef bint solved = exact_tree(tree, network)
    if solved and (network.tensor_count < 3
                   or _within_limits(tree, network) and tree.peak <= network.memory_goal):
        return 0
    return _search_and_fit(arena, tree, network, solved, watch)


cdef int _search_and_fit(Arena arena, Tree *tree, const Network *network, bint solved,
                         Watch *watch) except -1:
    """Find a tree whatever the limits, unless it is solved. Then meet the hard limits, and then the goal."""
    cdef Arena scratch = Arena.__new__(Arena)
    cdef Graph graph
    cdef Fitter fitter
    read_graph(scratch, &graph, network)
    if not solved:
        search_tree(tree, network, &graph, watch)
    new_fitter(scratch, &fitter, network, &graph, watch, 0)
    cdef PyThreadState *state = release_gil(graph_size(&graph) > 1000)
    unslice(&fitter.slicer)
    adopt(&fitter, tree.merges)
    take_gil(state, watch)
    write_tree(arena, tree, &fitter.slicer)
    if network.tensor_count < 3:
        return 0
    if not _within_limits(tree, network):
        if not search_within_limits(tree, &fitter, network.memory_limit, INFINITY):
            fit_least(&fitter)
        write_tree(arena, tree, &fitter.slicer)
    if tree.peak > network.memory_goal:
        if search_within_limits(tree, &fitter, network.memory_goal, 1.2 * plan_cycles(&fitter.slicer)):
            write_tree(arena, tree, &fitter.slicer)
    return 0


cdef bint _signal_raised(Watch *_) noexcept nogil:
    with gil:
        return check_signals() < 0


cdef int _read_list(Arena arena, st_shape *numbers, source) except -1:
    new_list(arena, numbers, len(source))
    for number in source:
        push(numbers, number)
    return 0


def search(tensors, output, extents, *, effort=1, size_limit=INFINITY, memory_limit=INFINITY,
           memory_goal=INFINITY, step_cycles=4000, multiply_cycles=0.08, element_cycles=0.5,
           far_element_cycles=1, cached_elements=1 << 17, threads=None):
    """The door from Python, for tests and benchmarks: the fields of a `Network` in, those of a `Tree` out.

    It trusts its arguments, as the door does.
    """
    cdef Arena arena = Arena()
    cdef int count = len(tensors), at
    cdef st_shape *lists = <st_shape *>allocate(arena, (count + 2) * sizeof(st_shape))
    cdef Watch watch = Watch(_signal_raised, 0, False)
    cdef Tree tree
    for at, numbers in enumerate([*tensors, output, extents]):
        _read_list(arena, &lists[at], numbers)
    cdef Network network = Network(
        count, lists, &lists[count], &lists[count + 1], step_cycles, multiply_cycles, element_cycles,
        far_element_cycles, cached_elements, threads or thread_count(), effort, size_limit, memory_limit,
        memory_goal,
    )
    find_tree(arena, &tree, &network, &watch)
    return {
        "merges": [(tree.merges[at].left, tree.merges[at].right) for at in range(count - 1)],
        "chunks": {tree.sliced[at].label: tree.sliced[at].chunk for at in range(tree.sliced_count)},
        "slices": tree.slices,
        "cycles": tree.cycles,
        "multiplications": tree.multiplications,
        "peak": tree.peak,
        "largest": tree.largest,
        "search_cycles": tree.search_cycles,
    }
