"""Run a program on the caller's pointers."""

from libc.stdint cimport int64_t

from shapetools._runtime.buffers cimport acquire_workspace, release_workspace
from shapetools._planner.graph cimport PRIVATE, SHARED
from shapetools._contraction.job cimport SCRATCH_ALIGNMENT, Controls, Job, run_job, run_one_call
from shapetools._runtime.pool cimport run_tasks, share_start, should_stop

cdef enum:
    STACK_BYTES = 8192

cdef long double complex zero = 0  # in any kind


cdef struct Run:
    const Phase *phase
    char **slots
    char *shared
    char *private
    Controls *controls


cdef inline char *_resolve(const Address *address, const Run *run, char *private) noexcept nogil:
    if address.slot >= 0:
        return run.slots[address.slot] + address.offset
    if address.slot == SHARED:
        return run.shared + address.offset
    return private + address.offset if address.slot == PRIVATE else <char *>&zero


cdef inline void _run_chunk(const Run *run, char *private, int64_t part, int64_t chunk, bint is_first,
                            Controls *controls) noexcept nogil:
    cdef const Phase *phase = run.phase
    cdef const Instruction *instruction
    cdef const Address *address
    cdef const Job *job
    cdef char **data = <char **>private
    cdef char **next_data
    cdef bint accumulate
    cdef int at, operand
    for at in range(phase.instruction_count):
        instruction = &phase.instructions[at]
        job = instruction.last_job if chunk == phase.chunks - 1 else instruction.job
        for operand in range(job.operand_count):
            address = &instruction.addresses[operand]
            data[operand] = _resolve(address, run, private)
            data[operand] += chunk * address.per_chunk + part * address.per_part
        next_data = NULL
        if job.prefetches and chunk + 1 < phase.chunks:
            next_data = data + job.operand_count
            for operand in range(job.operand_count):
                next_data[operand] = data[operand] + instruction.addresses[operand].per_chunk
        accumulate = not is_first if instruction.sums_in_parts else instruction.accumulates
        if job.is_one_call:
            run_one_call(job, data, accumulate)
        else:
            run_job(job, data, next_data, private + phase.job_offset, accumulate, controls)


cdef void _run_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Run *run = <Run *>context
    cdef const Phase *phase = run.phase
    cdef Controls unwatched  # a job takes itself for worker 0, which alone may look for signals
    unwatched.watch.interrupted, unwatched.watch.cancelled = NULL, False
    unwatched.alpha, unwatched.beta = run.controls.alpha, run.controls.beta
    cdef int64_t chunk, first = share_start(phase.chunks, part, phase.parts)
    for chunk in range(first, share_start(phase.chunks, part + 1, phase.parts)):
        if should_stop(&run.controls.watch, worker):
            return
        _run_chunk(run, run.private + worker * phase.thread_bytes, part, chunk, chunk == first, &unwatched)


cdef Outcome run_program(const Program *program, char **slots, Controls *controls) noexcept nogil:
    cdef char stack[STACK_BYTES + SCRATCH_ALIGNMENT]
    cdef char *scratch = &stack[-<size_t>&stack[0] % SCRATCH_ALIGNMENT]
    if program.scratch_bytes > STACK_BYTES:
        scratch = acquire_workspace(program.scratch_bytes)
        if not scratch:
            return OUT_OF_MEMORY
    cdef Run run = Run(program.phases, slots, scratch, scratch + program.shared_bytes, controls)
    while run.phase < program.phases + program.phase_count and not controls.watch.cancelled:
        if run.phase.chunks == 1:
            _run_chunk(&run, run.private, 0, 0, True, controls)
        else:
            run_tasks(_run_part, &run, run.phase.parts, run.phase.threads, run.phase.cycles, &controls.watch)
        run.phase += 1
    if program.scratch_bytes > STACK_BYTES:
        release_workspace(scratch)
    return CANCELLED if controls.watch.cancelled else FINISHED
