"""From a problem to its program. Nothing here times anything or looks at the data.

The passes are in the included files, in the order in which they run. Each spends on a step only a small share
of what the step will take, since many programs never repeat a call.
"""

cimport cython
from libc.math cimport exp2, floor, log2
from libc.stdint cimport int64_t, uint64_t

from shapetools._kernels.elements cimport accumulator_of
from shapetools._planner.program cimport Program
from shapetools._planner.subscripts cimport Equation
from shapetools._runtime.arena cimport Arena, lend
from shapetools._runtime.buffers cimport memory_room

import math

include "graph.pxi"
include "nests.pxi"
include "orders.pxi"
include "forward.pxi"
include "constants.pxi"
include "layout.pxi"
include "gradients.pxi"
include "outputs.pxi"
include "symmetry.pxi"
include "slices.pxi"
include "branches.pxi"
include "cache_slices.pxi"
include "memory_slices.pxi"
include "workspace.pxi"
include "assembly.pxi"

cdef enum:
    MAX_ATTEMPTS = 6
    STACK_WORDS = 2048  # enough to plan a handful of steps without an allocation


# One try at a program.
cdef struct Attempt:
    Limits limits
    bint for_memory  # it slices to meet the target, where otherwise it slices for the cache
    double target  # in bytes of tensors
    int64_t *result_strides
    # What came of it:
    double allowance  # bytes that do not count against the limits
    double tensor_bytes
    Figures figures  # if `for_memory`; otherwise only the cycles, and only if it misses the target
    bint meets_target


include "steps.pxi"


cdef int _steps_in(Graph graph, Steps *chosen, Phase phase) except -1:
    cdef Step *step
    _start_steps(graph, chosen, graph.steps.count)
    for step in graph.steps.items[:graph.steps.count]:
        if step.phase == phase:
            _push_step(chosen, step)
    return 0


cdef bint _meets_size_limit(Graph graph) noexcept:
    """For a graph that is sliced for the cache alone."""
    cdef const Step *step
    cdef const Group *group = graph.first_group
    cdef double largest = 0
    while group:
        for step in group.steps.items[:group.steps.count]:
            if step.operands[0].slot == PER_SLICE:
                largest = max(largest, step.operands[0].allocation / size_of(step.accumulator))
            elif not step.is_final:
                largest = max(largest, _element_count(graph, &step.operands[0].labels))
        group = group.next
    return largest <= graph.problem.size_limit


cdef int _try(Graph graph, Order order, Attempt *attempt) except -1:
    """Build the graph, group its steps into loops, and give the tensors their places."""
    cdef Slicing slicing
    cdef Steps steps
    cdef Demand demand
    cdef const Step *step
    slicing.count = attempt.allowance = 0
    attempt.figures = Figures(0, 0, 1, 0)
    attempt.meets_target = True
    for label, chunk in order.slices if attempt.for_memory and order is not None else ():
        if chunk < _extent(graph, label)[0] and slicing.count < MAX_SLICED_LABELS:
            slicing.labels[slicing.count], slicing.chunks[slicing.count] = label, chunk
            slicing.count += 1
            slicing.count -= _all_slices(graph, &slicing) > MAX_MULTIPLICATIONS
    _add_steps(graph, order, &slicing, attempt)
    if graph.problem.memory_limit < 0:  # by default, what no slice can shrink comes on top
        attempt.allowance = graph.late_bytes + (graph.saved_bytes if graph.problem.purpose == FORWARD else 0)
    cdef double target = max(attempt.target + attempt.allowance - graph.saved_bytes, 0)
    _steps_in(graph, &steps, EARLY)
    _add_whole_steps(graph, steps)
    _steps_in(graph, &steps, MAIN)
    if attempt.for_memory and steps.count:
        demand = _slice_further(graph, steps, &slicing, target)
        attempt.meets_target = not demand.excess
        attempt.figures = _count_figures(graph, &slicing)
        _add_steps_for_memory(graph, steps, &slicing, target)
    elif graph.problem.range == CHECKED and not graph.problem.holds_objects:
        _add_steps_for_cache(graph, steps, target / 2)
    else:
        _add_whole_steps(graph, steps)
    _steps_in(graph, &steps, LATE)
    _add_whole_steps(graph, steps)
    attempt.tensor_bytes = _allocate_tensors(graph)
    if not attempt.for_memory:
        attempt.meets_target = attempt.tensor_bytes <= target and (
            graph.problem.size_limit == INFINITY or _meets_size_limit(graph))
    if not attempt.for_memory and not attempt.meets_target:
        for step in graph.steps.items[:graph.steps.count]:
            attempt.figures.cycles += _rough_cycles(graph, step) / graph.threads
        attempt.figures.cycles += (attempt.tensor_bytes - target) * FRESH_BYTE_CYCLES
    return 0


cdef double _finish(Graph graph, Arena lasting, Planned *planned, const Attempt *attempt,
                    double limit) except -1:
    """Compile an attempt, with such scratch as the limit leaves. Returns the bytes that count against it."""
    cdef Steps once
    cdef Group *groups = graph.first_group
    if attempt.tensor_bytes == INFINITY:
        raise MemoryError("einsum needs more working memory than can be allocated")
    limit += attempt.allowance - graph.saved_bytes
    planned.result_strides = attempt.result_strides
    planned.preparation.loop_count = planned.preparation.workspace_bytes = 0
    if graph.saved_bytes and graph.problem.purpose == FORWARD:
        graph.first_group = graph.last_group = NULL
        _steps_in(graph, &once, ONCE)
        _add_whole_steps(graph, once)
        _assemble(graph, lasting, &planned.preparation, _allocate_tensors(graph), limit)
        graph.first_group = groups
    _assemble(graph, lasting, &planned.program, attempt.tensor_bytes, limit)
    planned.saved_bytes = graph.saved_bytes + graph.packed_bytes
    planned.packs_constants = graph.packed_bytes > 0
    cdef double workspace = max(planned.program.workspace_bytes, planned.preparation.workspace_bytes)
    return workspace + graph.saved_bytes - attempt.allowance


cdef Graph _slice_to_limit(Arena lasting, Planned *planned, const Problem *problem, Order order,
                           Attempt *attempt, double limit):
    """Gaps and scratch come on top of the tensors, so their target may have to be lowered. The graph is None
    if no target will do."""
    cdef Graph graph
    cdef double peak
    attempt.for_memory = True
    for attempt_number in range(MAX_ATTEMPTS):
        graph = _start_graph(problem, NULL, 0)
        if attempt_number == 0:
            attempt.target = _tensor_share(graph, limit)
        _try(graph, order, attempt)
        if not attempt.meets_target:
            break
        peak = attempt.tensor_bytes + graph.saved_bytes - attempt.allowance
        if peak <= limit:
            _check_length(attempt.figures)
            peak = _finish(graph, lasting, planned, attempt, limit)
        if peak <= limit:
            return graph
        attempt.target *= min(0.8, limit / peak)
    return None


cdef Graph _slice_to_the_least(Arena lasting, Planned *planned, const Problem *problem, Order order,
                               Attempt *attempt):
    """The last resort. It does not depend on the limit, so what it takes can be given as the least."""
    cdef Graph graph = _start_graph(problem, NULL, 0)
    attempt.for_memory, attempt.target = True, 0
    _try(graph, order, attempt)
    cdef double least = _finish(graph, lasting, planned, attempt, 0)
    if 0 <= problem.memory_limit < least:
        raise ValueError(
            f"no plan meets memory_limit={problem.memory_limit:.0f}; "
            f"the least that one can is {least:.0f} bytes"
        )
    _check_length(attempt.figures)
    return graph


cdef Order plan_program(Arena lasting, Planned *planned, const Problem *problem, Order order, list report):
    cdef double stack[STACK_WORDS]
    cdef Graph graph = _start_graph(problem, stack, sizeof(stack)), whole = None
    cdef Problem recomputing
    cdef Attempt attempt, unsliced
    cdef Limits limits
    cdef bint searches = order is None and problem.equation.operand_count > 2
    if searches and not _is_trivial(graph) and not _is_empty(graph):
        order = _search_within_limits(graph, &limits)
        _check_length(order.figures)
    else:
        limits = _find_limits(graph, 0 if problem.equation.operand_count <= 2 else INFINITY)
    attempt.limits, attempt.for_memory, attempt.target = limits, False, _tensor_share(graph, limits.goal)
    attempt.result_strides = <int64_t *>allocate(lasting, problem.equation.output.ndim * sizeof(int64_t))

    if order is None or not (order.is_given and order.slices):
        _try(graph, order, &attempt)
        if not attempt.meets_target or _finish(graph, lasting, planned, &attempt, limits.goal) > limits.goal:
            whole, graph, unsliced = graph, None, attempt
    else:
        graph = None
    if graph is None and problem.purpose == PULLBACK:  # slices cannot use what was saved, which still counts
        recomputing = problem[0]
        recomputing.purpose = BACKWARD
        if problem.memory_limit >= 0:
            recomputing.memory_limit = max(problem.memory_limit - whole.saved_bytes, 0)
        return plan_program(lasting, planned, &recomputing, order, report)
    if graph is None:
        graph = _slice_to_limit(lasting, planned, problem, order, &attempt, limits.goal)
    if whole is not None and limits.goal < limits.hard:
        if graph is None or attempt.figures.cycles > WORTH_MEETING_GOAL * unsliced.figures.cycles:
            graph = None
            if problem.size_limit == INFINITY and unsliced.tensor_bytes <= _tensor_share(whole, limits.hard):
                attempt.for_memory, attempt.target = False, _tensor_share(whole, limits.hard)
                graph = _start_graph(problem, NULL, 0)
                _try(graph, order, &attempt)
                _finish(graph, lasting, planned, &attempt, limits.hard)
    if graph is None and limits.goal < limits.hard:
        graph = _slice_to_limit(lasting, planned, problem, order, &attempt, limits.hard)
    if graph is None:
        if searches and order is not None:
            order = _search(_start_graph(problem, NULL, 0), Limits(0, 0))
        graph = _slice_to_the_least(lasting, planned, problem, order, &attempt)
    if report is not None:
        report.extend(_report_loops(graph, &planned.program))
    return order
