"""The layer's door: simplify a nest, choose among the families' strategies, and build the plan."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from shapetools._contraction cimport cost
from shapetools._contraction.cost cimport Workload, weigh
from shapetools._contraction.driver cimport (
    WORKER_WORDS, Conversion, Loop, Loops, Packing, Plan, Shape, Stage, pack_whole, run_plan,
)
from shapetools._contraction.families cimport granule, propose, tile_transposition
from shapetools._contraction.nest cimport (
    LOG, MAX_AXES, MAX_PLUS, PLUS_TIMES, SCALE, WRITE, Nest, Operand, divide_up, round_up,
)
from shapetools._contraction.packing cimport build_packing, extend_offsets, view_in_place, view_packed
from shapetools._contraction.problem cimport (
    Array, Problem, Reach, first_in_memory, has, largest_with, last_in_memory, lowest, member_count, only,
    reach, see_as, volume,
)
from shapetools._contraction.strategy cimport (
    FEW_OPERANDS, ROLE_COUNT, Candidates, Digit, K, Layout, Schedule, Strategy, View, has_lanes, is_packed,
    is_tiled, keeps_granules,
)
from shapetools._kernels.calls cimport cast_fn, run_calls
from shapetools._kernels.elements cimport (
    BOOL, ElementType, accumulator_of, element, is_complex, is_inexact, real_of, same_bits, size_of,
)
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._kernels.prefetch cimport MAX_PREFETCHED, STREAMS, Footprint
from shapetools._runtime.arena cimport Arena, allocate
from shapetools._runtime.pool cimport usable_core_count

import contextlib

cdef const Machine *machine = this_machine()
cdef Hardware facts = Hardware(machine.cpu.line_bytes, machine.l1_bytes, machine.l2_bytes, machine.l3_bytes,
                               machine.cpu.cycles_per_second, machine.cpu.prices.events.fork_join)
cdef double MIDDLING = 0.7  # the share of the micro-kernel's peak that a middling product reaches
cdef list trace = None

include "simplify.pxi"
include "blocks.pxi"
include "search.pxi"
include "build.pxi"


# All that is needed only while planning. It lies on the stack, and little of it is touched.
cdef struct Draft:
    Problem problem
    Candidates candidates
    View *views
    Array few_arrays[FEW_OPERANDS]
    View few_views[FEW_OPERANDS]


cdef Arena _start(Draft *draft, const Nest *nest):
    """Simplify the nest. Returns the owner of the draft's memory, if it needs more than its own."""
    cdef Arena owner = None
    cdef Array *arrays = draft.few_arrays
    draft.views = draft.few_views
    if nest.operand_count > FEW_OPERANDS:
        owner = Arena.__new__(Arena)
        arrays = <Array *>allocate(owner, nest.operand_count * sizeof(Array))
        draft.views = <View *>allocate(owner, nest.operand_count * sizeof(View))
    simplify(&draft.problem, nest, arrays, False)
    draft.candidates.count = draft.candidates.problem_count = 0
    return owner


cdef double _list_all(Draft *draft, const Nest *nest, double tolerance) noexcept:
    """The candidates for each way to state the nest. Returns the best one's cycles."""
    cdef double best = INFINITY
    cdef Candidates *candidates = &draft.candidates
    if nest.operand_count <= FEW_OPERANDS and is_real_times_complex(nest):
        simplify(&candidates.problems[0], nest, candidates.arrays[0], True)
        candidates.problem_count = 1
        best = list_candidates(candidates, &candidates.problems[0], tolerance, best)
    return list_candidates(candidates, &draft.problem, tolerance, best)


cdef double estimate(const Nest *nest) except -1:
    """Roughly the cycles of the nest's job, at a fraction of the cost of compiling it."""
    cdef Draft draft
    _owner = _start(&draft, nest)
    draft.candidates.is_thorough = False
    return _list_all(&draft, nest, 0.2)


cdef const Job *_build_job(Arena arena, Draft *draft, const Search *search) except NULL:
    cdef const Strategy *strategy = search.strategy
    cdef const Schedule *schedule = &search.schedule
    cdef const Problem *problem = strategy.problem
    cdef Job *job = <Job *>allocate(arena, sizeof(Job))
    cdef bint is_one_call = not (schedule.prefetched or schedule.kernel_bytes or strategy.family.is_foreign)
    cdef int at
    for at in range(problem.operand_count):
        view_in_place(&draft.views[at], strategy, at)
        is_one_call &= not is_packed(strategy, at)
    for at in range(problem.rank):
        is_one_call &= schedule.box[at] == problem.extents[at]
    job[0] = Job(problem.operand_count, schedule.threads, 0, 0, schedule.cycles, strategy.family.name,
                 schedule.prefetched != 0, is_one_call, NULL, NULL)
    if is_one_call:
        job.calls = strategy.family.build(arena, strategy, schedule, schedule.box, draft.views)
        return job
    cdef Plan *plan = build_plan(arena, strategy, schedule, draft.views)
    job.plan, job.scratch_bytes = plan, plan.shared_bytes + plan.threads * plan.worker_bytes
    job.constant_bytes = plan.constant_bytes
    cdef const Job *own
    cdef Search fallback
    if strategy.family.is_foreign:
        choose(&fallback, &draft.candidates, False)
        own = _build_job(arena, draft, &fallback)
        plan.alignment, plan.unaligned = size_of(real_of(problem.operands[0].seen)), <const Plan *>own.plan
        job.scratch_bytes = max(job.scratch_bytes, own.scratch_bytes)
    return job


cdef const Job *compile_job(Arena arena, const Nest *nest) except NULL:
    cdef Draft draft
    cdef Search search
    _owner = _start(&draft, nest)
    draft.candidates.is_thorough = repays_every_family(&draft.problem) or forced_rank > 0
    _list_all(&draft, nest, 0.05)
    choose(&search, &draft.candidates, True)
    cdef const Job *job = _build_job(arena, &draft, &search)
    if trace is not None:
        trace.append(_describe(job, &search))
    return job


cdef void run_job(const Job *job, char **data, char **next_data, char *scratch, bint accumulate,
                  Controls *controls) noexcept nogil:
    if job.is_one_call:
        run_calls(job.calls, data, accumulate, NULL)
    else:
        run_plan(<const Plan *>job.plan, data, next_data, scratch, accumulate, &controls.watch,
                 controls.alpha, controls.beta)


cdef void pack_constants(const Job *job, char **data, char *packed, char *scratch) noexcept nogil:
    cdef const Plan *plan = <const Plan *>job.plan
    cdef int at
    for at in range(plan.private_stages + plan.shared_stages, plan.stage_count):
        pack_whole(plan, &plan.stages[at], data[plan.stages[at].operand], packed + plan.stages[at].offset,
                   scratch)


cdef void point_at_constants(const Job *job, char **data, char *packed) noexcept nogil:
    cdef const Plan *plan = <const Plan *>job.plan
    cdef int at
    for at in range(plan.private_stages + plan.shared_stages, plan.stage_count):
        data[plan.stages[at].operand] = packed + plan.stages[at].offset


cdef const Hardware *hardware() noexcept nogil:
    return &facts


cdef double byte_cycles(double reuse_distance) noexcept nogil:
    """What one core pays to fetch a byte that was last used so many bytes ago."""
    return cost.byte_cycles(reuse_distance)


cdef double multiply_add_cycles(ElementType accumulator) noexcept nogil:
    """Of one core in a middling product."""
    cdef double slots = (
        machine.kernels.plain[accumulator].slots * size_of(accumulator) / machine.kernels.vector_bytes
    )
    return slots * machine.cpu.prices.events.multiply_add / MIDDLING


cdef void cast_values(ElementType source_type, const void *source, ElementType target_type, void *target,
                      int64_t count) noexcept nogil:
    machine.kernels.casts[source_type][target_type](source, target, count)


cdef dict _describe(const Job *job, Search *search):
    cdef const Strategy *strategy = search.strategy
    cdef Schedule *schedule = &search.schedule
    cdef const Problem *problem = strategy.problem
    cdef Workload workload
    weigh(&workload, strategy, schedule, True, INFINITY)
    cdef const char *narrow = problem.arithmetic.name if problem.arithmetic else NULL
    operands = range(min(problem.operand_count, 64))
    return {
        "family": job.family.decode(),
        "accumulator": element(problem.operands[0].seen).name.decode(),
        "narrow": narrow.decode() if narrow else None,
        "extents": [problem.extents[axis] for axis in range(problem.rank)],
        "block": [schedule.box[axis] for axis in range(problem.rank)],
        "lanes": [strategy.lane_axes[at] for at in range(strategy.lane_axis_count)],
        "a": strategy.a,
        "packed": [at for at in operands if is_packed(strategy, at)],
        "shared": [at for at in operands if has(schedule.shared, at)],
        "prefetched": [at for at in operands if has(schedule.prefetched, at)],
        "held": schedule.held,
        "k_outermost": schedule.k_outermost,
        "prefetches_panels": schedule.prefetches_panels,
        "interleaves_rows": schedule.interleaves_rows,
        "streams_output": strategy.streams_output,
        "threads": schedule.threads,
        "split_k": schedule.split_k,
        "is_one_call": job.is_one_call,
        "scratch_bytes": job.scratch_bytes,
        "constant_bytes": job.constant_bytes,
        "scratch_limit": problem.scratch_limit,
        "cycles": job.cycles,
        "weighings": search.weighings,
        "workload": workload,
    }


@contextlib.contextmanager
def watch(int rank=-1):
    """Give a list that gains a dict for each job compiled meanwhile, with what was chosen for it.

    Unless `rank` is negative, each takes the candidate of that rank, counting round. Tests reach every kernel
    this way, and the benchmarks find where the cost model is wrong.
    """
    global trace, forced_rank
    trace, forced_rank = [], rank
    try:
        yield trace
    finally:
        trace, forced_rank = None, -1
