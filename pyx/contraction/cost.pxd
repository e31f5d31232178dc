from shapetools._contraction.strategy cimport Schedule, Strategy
from shapetools._kernels.machine cimport Events, Prices


# All that a prediction rests on.
cdef struct Workload:
    Events counts  # over all threads
    double work_share  # of the cores' work, that the busiest thread does
    double memory_share  # of the time that one core would take over the transfers from memory
    double unprefetched  # the share of the transfers that are not prefetched well ahead


cdef double predict(const Workload *workload, const Prices *prices) noexcept
cdef double byte_cycles(double reuse_distance) noexcept nogil
cdef void weigh(Workload *workload, const Strategy *strategy, Schedule *schedule, bint blocked,
                double to_beat) noexcept
