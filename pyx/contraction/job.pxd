# Estimate a nest, compile it to a job, and run that. With nest.pxd, this is the layer's door.

from libc.stdint cimport int64_t

from shapetools._contraction.nest cimport CASCADE_RUN, SCRATCH_ALIGNMENT, Nest  # no-cython-lint
from shapetools._kernels.calls cimport Call, run_calls
from shapetools._kernels.elements cimport ElementType
from shapetools._runtime.arena cimport Arena
from shapetools._runtime.pool cimport Watch


cdef enum:
    MAX_FUSED_INPUTS = 3  # a nest may have more, but runs several times slower for each product


# A nest, compiled. It never changes, so any number of threads can run it at once, on any pointers.
cdef struct Job:
    int operand_count
    int threads
    int64_t scratch_bytes
    int64_t constant_bytes  # of the constants that it reads packed
    double cycles  # predicted, from start to finish
    const char *family  # the name of its kernel family
    bint prefetches  # whether `run_job` makes use of `next_data`
    bint is_one_call  # whether `run_one_call` can run it
    # This layer's own:
    const Call *calls
    const void *plan


# What every job of one call shares.
cdef struct Controls:
    Watch watch
    const char *alpha  # in the accumulator's type; NULL for 1
    const char *beta


# What a planner needs to know of the machine. Sizes are in bytes.
cdef struct Hardware:
    int64_t line_bytes
    int64_t l1_bytes
    int64_t l2_bytes
    int64_t l3_bytes
    double cycles_per_second  # of the cycles that predictions count
    double fork_join_cycles  # for threads to start and finish a job together


cdef double estimate(const Nest *nest) except -1
cdef const Job *compile_job(Arena arena, const Nest *nest) except NULL
# `data` points at the output and each input. `next_data` is what the job will run on next, or NULL.
cdef void run_job(const Job *job, char **data, char **next_data, char *scratch, bint accumulate,
                  Controls *controls) noexcept nogil
# For a job with `constant_bytes`: fill that many, once; and before each run, change `data` to point there.
cdef void pack_constants(const Job *job, char **data, char *packed, char *scratch) noexcept nogil
cdef void point_at_constants(const Job *job, char **data, char *packed) noexcept nogil

cdef const Hardware *hardware() noexcept nogil
cdef double byte_cycles(double reuse_distance) noexcept nogil
cdef double multiply_add_cycles(ElementType accumulator) noexcept nogil
cdef void cast_values(ElementType source_type, const void *source, ElementType target_type, void *target,
                      int64_t count) noexcept nogil


cdef inline void run_one_call(const Job *job, char **data, bint accumulate) noexcept nogil:
    """Quicker than `run_job`, for a job that is one call of a kernel on the arrays in place."""
    run_calls(job.calls, data, accumulate, NULL)
