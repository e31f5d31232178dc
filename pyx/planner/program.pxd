# A graph, compiled. It holds no Python object and never changes, so any number of threads can run it.

from libc.stdint cimport int64_t

from shapetools._contraction.job cimport Controls, Job


cdef enum:
    # A shorter run keeps the GIL, since taking it back could take longer than the run.
    RELEASE_CYCLES = 10_000


cdef struct Address:
    int slot
    int64_t offset
    int64_t per_chunk
    int64_t per_part


cdef struct Instruction:
    const Job *job
    const Job *last_job  # for the last chunk
    Address *addresses  # per operand
    bint accumulates
    bint sums_in_parts


# One sweep. A thread's scratch holds the operands' pointers, its private tensors, then the jobs' own.
cdef struct Phase:
    Instruction *instructions
    int instruction_count
    int threads
    int64_t chunks
    int64_t parts
    int64_t job_offset
    int64_t thread_bytes
    double cycles


cdef struct Program:
    Phase *phases
    int phase_count
    int64_t shared_bytes
    int64_t scratch_bytes  # the shared tensors, then each thread's
    double cycles
    const Job *sole_job  # if one short kernel call on the slots, in their order, does everything


cdef enum Outcome:
    FINISHED
    OUT_OF_MEMORY  # before anything was written
    CANCELLED


cdef Outcome run_program(const Program *program, char **slots, Controls *controls) noexcept nogil
