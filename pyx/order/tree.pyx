"""Choose a contraction tree and its slices by predicted time."""

from libc.math cimport INFINITY, exp2, log2
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._runtime.pool cimport Watch, thread_count
from shapetools._shape.small cimport push, st_shape, values

include "graph.pxi"
include "schedule.pxi"
include "exact.pxi"
include "forest.pxi"
include "slicing.pxi"


cdef int find_tree(Arena arena, Tree *tree, const Network *network, Watch *watch) except -1:
    cdef Graph graph
    cdef Forest forest
    cdef GreedyScore rule = GreedyScore(1, False, 0)
    tree.merges = _merges(arena, network.tensor_count - 1)
    if exact_tree(tree, network):
        if tree.largest <= network.size_limit and tree.peak <= min(network.memory_limit, network.memory_goal):
            return 0
    else:
        scratch = Arena()
        read_graph(scratch, &graph, network)
        new_forest(scratch, &forest, &graph)
        plant(&forest, &graph, tree.merges, 0)
        merge_greedily(&forest, &rule, INFINITY, INT64_MAX)
    return _fit(arena, tree, network, watch, True)


cdef int slice_tree(Arena arena, Tree *tree, const Network *network, Watch *watch) except -1:
    return _fit(arena, tree, network, watch, False)


cdef int _fit(Arena arena, Tree *tree, const Network *network, Watch *watch, bint depth_first) except -1:
    cdef Graph graph
    cdef Slicer slicer
    cdef double allowed
    cdef int rounds = 0
    scratch = Arena()
    read_graph(scratch, &graph, network)
    new_slicer(scratch, &slicer, network, &graph)
    set_tree(&slicer.schedule, tree.merges)
    unslice(&slicer)
    slicer.size_limit, slicer.peak_limit = network.size_limit, min(network.memory_limit, network.memory_goal)
    evaluate(&slicer, depth_first)
    if not slicer.excess:
        return write_tree(arena, tree, &slicer)
    slicer.peak_limit = network.memory_limit
    evaluate(&slicer)
    while slicer.excess:
        rounds += 1
        if not slice_further(&slicer, 1 << min(rounds // 32, 20)):
            slice_everything(&slicer)
            return write_tree(arena, tree, &slicer)
    write_tree(arena, tree, &slicer)
    slicer.peak_limit = min(network.memory_limit, network.memory_goal)
    evaluate(&slicer)
    allowed = 1.2 * slicer.schedule.core_cycles
    while slicer.excess and slice_further(&slicer, 1) and slicer.schedule.core_cycles <= allowed:
        if not slicer.excess:
            write_tree(arena, tree, &slicer)
    return 0


cdef bint _signal_raised(Watch *_) noexcept nogil:
    with gil:
        return check_signals() < 0


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()  # leaves the exception set


cdef int _read_list(Arena arena, st_shape *numbers, source) except -1:
    new_list(arena, numbers, len(source))
    for number in source:
        push(numbers, number)
    return 0


def search(tensors, output, extents, *, merges=None, effort=1, size_limit=INFINITY, memory_limit=INFINITY,
           memory_goal=INFINITY, step_cycles=4000, multiply_cycles=0.08, element_cycles=0.5,
           far_element_cycles=1, cached_elements=1 << 17, threads=None):
    """The door from Python, for tests and benchmarks: the fields of a `Network` in, those of a `Tree` out.

    With `merges` it only slices them. It trusts its arguments, as the door does.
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
    if merges is None:
        find_tree(arena, &tree, &network, &watch)
    else:
        tree.merges = _merges(arena, count - 1)
        for at in range(count - 1):
            tree.merges[at].left, tree.merges[at].right = merges[at]
        slice_tree(arena, &tree, &network, &watch)
    return {
        "merges": [(tree.merges[at].left, tree.merges[at].right) for at in range(count - 1)],
        "loop": range(tree.loop_start, tree.loop_end),
        "chunks": {tree.sliced[at].label: tree.sliced[at].chunk for at in range(tree.sliced_count)},
        "slices": tree.slices,
        "cycles": tree.cycles,
        "multiplications": tree.multiplications,
        "peak": tree.peak,
        "largest": tree.largest,
    }
