"""The cost model: count the events in a strategy, and multiply them by their prices.

`predict` is a pure function of counts and prices. `weigh` does the counting, with each family's own count of
its kernel and traffic.pxi's of the operands. The rules in schedule.pxi settle what follows from a block.
"""

from libc.math cimport INFINITY, log2, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from shapetools._contraction.nest cimport (
    CASCADE_RUN, MAX_AXES, PLUS_TIMES, SCRATCH_ALIGNMENT, WRITE, divide_up,
)
from shapetools._contraction.packing cimport Copy, count_copy, describe_packing
from shapetools._contraction.problem cimport (
    Array, Problem, Reach, crowds, has, largest_with, last_in_memory, lowest, one_run, only, reach, volume,
)
from shapetools._contraction.strategy cimport (
    BATCH, ROLE_COUNT, K, Layout, M, N, Schedule, Sizes, Strategy, has_lanes, is_packed,
    is_tiled, lane_role,
)
from shapetools._kernels.calls cimport BATCH_LANES, K_LANES, MAX_SHORT_SUM, N_LANES, item_size
from shapetools._kernels.elements cimport is_inexact, same_bits, size_of
from shapetools._kernels.machine cimport Configuration, Events, Machine, Prices, this_machine
from shapetools._kernels.prefetch cimport MAX_PREFETCHED

cdef const Machine *machine = this_machine()
cdef const Configuration *cpu = &machine.cpu
cdef const Events *price = &machine.cpu.prices.events
cdef double VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    MAX_TABLE = 1024  # entries; a longer one would push the data out of the L1 cache
    MAX_STARTS = 2048  # of the runs in a block that is packed or prefetched, for the same reason
    RAMP_LINES = 8  # of a stream, that pass before the hardware's prefetch is ahead of it
    LONGEST_BLOCK = 100_000_000  # in cycles: Ctrl-C is heard between blocks
    LONGEST_FOREIGN_BLOCK = 2_000_000_000  # BLAS packs its inputs anew in each call


# The cycles of one core that did everything.
cdef struct Totals:
    double work
    double l3
    double memory
    double prefetch
    double exposed  # the share of the shorter of work and transfers that the longer does not hide


cdef inline double _work(const Events *n, const Events *p) noexcept:
    return (
        (n.multiply_add * p.multiply_add + n.load * p.load + n.split_load * p.split_load)
        + (n.store * p.store + n.partial_store * p.partial_store + n.shuffle * p.shuffle)
        + (n.tile * p.tile + n.factor * p.factor + n.element * p.element)
        + (n.block * p.block + n.run * p.run + n.vector * p.vector)
        + (n.l2_line * p.l2_line + n.spilled_line * p.spilled_line)
        + (n.l1_conflict * p.l1_conflict + n.l2_conflict * p.l2_conflict + n.tlb_miss * p.tlb_miss)
        + (n.l3_wait * p.l3_wait + n.memory_wait * p.memory_wait)
    )


cdef inline Totals _totals(const Workload *workload, const Prices *prices) noexcept:
    cdef const Events *n = &workload.counts
    cdef const Events *p = &prices.events
    return Totals(
        _work(n, p), n.l3_line * p.l3_line, n.memory_line * p.memory_line + n.memory_run * p.memory_run,
        n.prefetch * p.prefetch, prices.exposed + workload.unprefetched * prices.exposed_unprefetched,
    )


cdef inline double _shared_out(Totals totals, double work_share, double memory_share) noexcept:
    cdef double work = totals.work * work_share
    cdef double transfers = totals.l3 * work_share + totals.memory * memory_share
    return max(work, transfers) + totals.exposed * min(work, transfers) + totals.prefetch * work_share


cdef double predict(const Workload *workload, const Prices *prices) noexcept:
    """The cycles from the start of a job to its end."""
    cdef const Events *n = &workload.counts
    cdef const Events *p = &prices.events
    return (
        _shared_out(_totals(workload, prices), workload.work_share, workload.memory_share)
        + n.fork_join * p.fork_join + n.worker * p.worker + n.shared_line * p.shared_line
    )


# The shares of some data that come from beyond the L2 cache.
cdef struct Residence:
    double l3
    double memory


# How an operand comes from there.
cdef struct Fetch:
    double lines  # over all its visits
    double runs
    double unforeseen  # the lines that the hardware does not prefetch
    Residence far
    bint may_prefetch


# A strategy with its blocks, as it is being weighed.
cdef struct Trial:
    const Strategy *strategy
    const Problem *problem
    Schedule *schedule
    Events *events
    Sizes sizes
    # How many blocks there are:
    double kept
    double summed
    double passes  # over the output
    double full  # all of them, with a shorter one as a fraction
    uint64_t cut  # the axes along which there are several
    double far_inputs  # those too large for the L2 cache, which share the hardware's streams
    # Scratch, in bytes:
    double private_bytes  # for each thread
    double shared_bytes
    double output_bytes  # of one packed block
    Fetch fetches[MAX_PREFETCHED]
    double along[MAX_AXES]  # the blocks along each axis, with a shorter one as a fraction
    int64_t whole_along[MAX_AXES]


cdef inline double _blocks_along(const Trial *trial, uint64_t axes, bint whole) noexcept:
    cdef double count = 1
    axes &= trial.cut
    while axes:
        count *= trial.whole_along[lowest(axes)] if whole else trial.along[lowest(axes)]
        axes &= axes - 1
    return count


include "traffic.pxi"
include "schedule.pxi"


cdef void _measure(Trial *trial) noexcept:
    cdef const Strategy *strategy = trial.strategy
    cdef const int64_t *extents = trial.problem.extents
    cdef const int64_t *box = trial.schedule.box
    cdef Sizes *sizes = &trial.sizes
    cdef int64_t lanes = volume(box, strategy.lane_set), vectors = divide_up(lanes, strategy.lane_count)
    cdef int axis, role
    trial.cut = 0
    for axis in range(trial.problem.rank if sizes.blocked else 0):
        if box[axis] < extents[axis]:
            trial.cut |= only(axis)
            trial.along[axis] = <double>extents[axis] / box[axis]
            trial.whole_along[axis] = divide_up(extents[axis], box[axis])
    trial.kept = _blocks_along(trial, trial.problem.operands[0].axes, True)
    trial.summed = _blocks_along(trial, ~trial.problem.operands[0].axes, True)
    trial.full = _blocks_along(trial, trial.cut & ~strategy.lane_set, False)
    cdef double along = _blocks_along(trial, strategy.lane_set, False), whole = <int64_t>along
    # A shorter last block along the lanes still works on whole vectors.
    trial.full *= whole + <int64_t>((along - whole) * lanes / strategy.lane_count + 0.999) / <double>vectors
    for role in range(<int>ROLE_COUNT):
        sizes.entries[role] = volume(box, strategy.roles[role])
    sizes.entries[lane_role(strategy)] *= vectors
    sizes.box, sizes.is_streamed, sizes.accumulated_share = box, True, 1 - 1 / trial.summed
    sizes.is_linear = sizes.has_edge_tiles = False
    sizes.partial_share = (
        (strategy.lane_set != 0 and vectors * strategy.lane_count != lanes) / <double>vectors
    )


cdef inline double _over(double size, double limit) noexcept:
    return size / limit if size > limit else 1


cdef void weigh(Workload *workload, const Strategy *strategy, Schedule *schedule, bint blocked,
                double to_beat) noexcept:
    """Fill in a schedule that has only its `box`.

    Unless `blocked`, assume that good blocks will be found. If the kernel's work alone would take `to_beat`
    cycles, only set them to infinity.
    """
    cdef const Problem *problem = strategy.problem
    cdef Events *events = <Events *>memset(&workload.counts, 0, sizeof(Events))
    cdef Trial trial
    cdef const int64_t *entries = trial.sizes.entries
    trial.strategy, trial.problem, trial.schedule, trial.events = strategy, problem, schedule, events
    trial.sizes.blocked, trial.sizes.kernel_bytes = blocked, 0
    _measure(&trial)
    cdef double resident = strategy.family.count(events, strategy, &trial.sizes, trial.full)
    schedule.kernel_bytes = trial.sizes.kernel_bytes
    cdef double kernel_cycles = _work(events, price)
    cdef double least = kernel_cycles + 3 * price.block * (strategy.packed != 0)
    if least >= to_beat * (problem.threads if to_beat > cpu.thread_cycles else 1):
        schedule.cycles = INFINITY
        return
    order_loops(&trial, kernel_cycles)
    workload.unprefetched = 1
    if strategy.family.is_foreign:
        schedule.excess = _over(kernel_cycles / trial.full / problem.threads, LONGEST_FOREIGN_BLOCK)
        schedule.excess = INFINITY if trial.summed > 1 else schedule.excess
        schedule.threads = schedule.split_k = 1
        workload.work_share = workload.memory_share = 1.0 / problem.threads
    else:
        schedule.excess = (
            _over(entries[<int>K], strategy.max_terms) * _over(entries[<int>BATCH], MAX_TABLE)
            * _over(entries[<int>M], MAX_TABLE) * _over(entries[<int>N], MAX_TABLE)
            * _over(resident, cpu.l2_share * machine.l2_bytes)
            * _over(kernel_cycles, trial.full * LONGEST_BLOCK)
        )
        count_traffic(&trial)
        schedule.excess *= _over(trial.private_bytes, max(problem.scratch_limit - trial.shared_bytes, 1))
        choose_prefetch(&trial, workload)
        share_work(&trial, workload)
    schedule.cycles = predict(workload, &cpu.prices)


def predict_each(workloads, prices):
    """`predict` for each row of an array of the fields of `Workload`, for the fitting of prices."""
    cdef Prices struct = prices
    cdef bytes rows = workloads.astype(float).tobytes()
    cdef const Workload *first = <const Workload *><const char *>rows
    return [predict(first + at, &struct) for at in range(len(rows) // sizeof(Workload))]
