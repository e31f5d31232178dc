# An einsum, compiled. It holds no Python object and never changes, so any number of threads can run it.

from libc.stdint cimport int64_t, uint64_t

from shapetools._contraction.job cimport Controls, Job, run_one_call
from shapetools._kernels.elements cimport ElementType
from shapetools._runtime.platform cimport OUT_OF_RANGE, feclearexcept, fetestexcept


cdef enum:
    # A shorter run keeps the GIL, since taking it back could take longer than the run.
    RELEASE_CYCLES = 10_000
    MAX_SLICED_LABELS = 62  # each at least doubles the number of slices
    MAX_RAGGED_LABELS = 3  # whose last chunk is shorter; each doubles the number of jobs
    EXPONENT_BYTES = 64  # in a scaled program, an intermediate's exponent lies in these bytes before it


# Where a tensor lives, if not in one of the caller's slots, which are numbered from 0.
cdef enum:
    SHARED = -1  # in the workspace
    PER_SLICE = -2  # one slice at a time, in the part of the workspace of the thread that runs the slice
    ZERO = -3  # the program's constant


cdef struct Address:
    int slot
    int64_t offset
    int64_t per_part
    const int64_t *per_chunk  # for each of the loop's labels; NULL if it never moves


# What a scaled program does round a job; see range.pxi.
cdef enum Rescaling:
    UNSCALED
    NORMALISE_COPY  # after it, for a copy of one of the caller's arrays
    NORMALISE_PRODUCT  # after it, for a product of intermediates
    RESTORE  # before it, for the copy of an intermediate to the caller


# A step's job for chunks of one size.
cdef struct Variant:
    const Job *job
    int64_t dense_bytes  # of the intermediate to examine or rescale; 0 if it is not one run of memory
    int64_t constants_offset  # in the saved slot, if the job packs constants


cdef struct Instruction:
    const Variant *variants  # by the ragged labels that are at their last chunk
    int ragged  # those of the loop's ragged labels that it has
    const Address *addresses  # the output's, then each input's
    uint64_t ignored  # the loop's labels that it does not depend on: it runs at their first chunk only
    bint starts_part  # it runs in the first slice of each part only
    bint accumulates
    bint spends_beta  # it has scaled all of the output, so later instructions only add to that
    int fatal_flags  # the floating-point status flags after which the result cannot be trusted
    Rescaling rescaling


cdef struct LoopLabel:
    int64_t chunks
    int ragged  # its bit in the index of a variant if its last chunk is shorter, else 0


# Instructions that run once for each slice, which is a combination of the labels' chunks. Without labels
# there is one slice. A part is a run of slices that one thread adds up, in order.
cdef struct Loop:
    Instruction *instructions
    int instruction_count
    int label_count
    LoopLabel *labels  # the first changes fastest
    int64_t slices
    int64_t parts
    int *branch_ends  # if not NULL, the parts run separate instructions, and these are where each one's end
    int threads
    int64_t tensors_offset  # of the threads' per-slice tensors, among the shared ones
    int64_t tensor_bytes  # for each thread
    int64_t pointer_bytes  # a thread's scratch holds the operands' pointers, and then the jobs' own
    int64_t scratch_bytes  # for each thread
    double cycles


cdef struct Program:
    Loop *loops
    int loop_count
    int64_t scratch_bytes  # the workspace holds the threads' scratch, and then the tensors
    int64_t workspace_bytes
    double cycles  # predicted, from start to finish
    double work  # the cycles of all the jobs that it runs, added up
    const Job *sole_job  # if one short call of a kernel on the slots, in their order, does everything
    const char *zero  # the sum of no terms
    ElementType accumulator
    bint checks_range
    int saved_slot
    int64_t mantissa_bytes  # of the result, if that is to keep an exponent of its own


cdef struct Run:
    Controls controls
    bint is_out_of_range
    int64_t exponent  # of a result that keeps one
    # For progress, if the run is watched:
    int64_t work_done
    double work_begun  # the cycles of the job that the calling thread is in


cdef enum Outcome:
    FINISHED
    OUT_OF_MEMORY  # before anything was written
    LEFT_RANGE  # before anything was added to; the scaled program must run in its place
    CANCELLED


cdef Outcome run_program(const Program *program, char **slots, Run *run) noexcept nogil
# Once, before any run, if some job packs constants. Returns False if there is no memory to do it in.
cdef bint pack_all_constants(const Program *program, char **slots) noexcept nogil


cdef inline void start_run(Run *run) noexcept nogil:
    """Unwatched, with alpha and beta at 1."""
    run.controls.watch.interrupted, run.controls.watch.cancelled = NULL, False
    run.controls.alpha = run.controls.beta = NULL


cdef inline int take_range_flags() noexcept nogil:
    """Which of overflow and underflow this thread has met since it last asked. Only clearing them is slow."""
    cdef int raised = fetestexcept(OUT_OF_RANGE)
    if raised:
        feclearexcept(raised)
    return raised


cdef inline bint run_sole_job(const Program *program, char **slots) noexcept nogil:
    """Returns whether the result can be trusted."""
    if program.checks_range:
        take_range_flags()
    run_one_call(program.sole_job, slots, False)
    return not (program.checks_range and take_range_flags())
