"""Run a program on the caller's pointers."""

from libc.stdint cimport int64_t, uint64_t

from shapetools._contraction.job cimport (
    SCRATCH_ALIGNMENT, Controls, Job, pack_constants, point_at_constants, run_job, run_one_call,
)
from shapetools._runtime.buffers cimport acquire_workspace, release_workspace
from shapetools._runtime.platform cimport atomic_add, atomic_load, atomic_store
from shapetools._runtime.pool cimport Watch, run_tasks, share_start, should_stop

include "range.pxi"

cdef enum:
    STACK_BYTES = 16384


# What the threads of one loop share.
cdef struct Frame:
    const Program *program
    const Loop *loop
    char **slots
    char *scratch
    char *tensors
    Run *run


# One thread's place in a loop.
cdef struct Cursor:
    Controls own_controls  # first, so that its watch leads back here
    Controls *controls
    const Frame *frame
    int worker
    char *scratch
    char *tensors
    int64_t part
    bint starts_part
    bint has_next  # the next slice differs only in the first label's chunk
    int64_t chunk[MAX_SLICED_LABELS]
    uint64_t moved  # the labels that are past their first chunk
    int ragged


cdef inline char *_locate(const Address *address, const Cursor *cursor) noexcept nogil:
    cdef const Frame *frame = cursor.frame
    cdef int64_t offset = address.offset + cursor.part * address.per_part
    cdef int at
    for at in range(frame.loop.label_count if address.per_chunk else 0):
        offset += cursor.chunk[at] * address.per_chunk[at]
    if address.slot >= 0:
        return frame.slots[address.slot] + offset
    if address.slot == ZERO:
        return <char *>frame.program.zero
    return (frame.tensors if address.slot == SHARED else cursor.tensors) + offset


cdef inline void _run_instruction(const Instruction *instruction, Cursor *cursor) noexcept nogil:
    cdef const Frame *frame = cursor.frame
    cdef const Variant *variant = &instruction.variants[cursor.ragged & instruction.ragged]
    cdef const Job *job = variant.job
    cdef const Address *addresses = instruction.addresses
    cdef char **data = <char **>cursor.scratch
    cdef char **next_data = NULL
    cdef int at
    for at in range(job.operand_count):
        data[at] = _locate(&addresses[at], cursor)
    if job.constant_bytes:
        point_at_constants(job, data, frame.slots[frame.program.saved_slot] + variant.constants_offset)
    if job.prefetches and cursor.has_next:
        next_data = data + job.operand_count
        for at in range(job.operand_count):
            next_data[at] = data[at] + (addresses[at].per_chunk[0] if addresses[at].per_chunk else 0)
    if cursor.worker == 0:
        frame.run.work_begun = job.cycles
    if instruction.rescaling == RESTORE:
        _restore(frame.program, frame.run, frame.slots[0], data[1], variant.dense_bytes)
    if job.is_one_call:
        run_one_call(job, data, instruction.accumulates)
    else:
        run_job(job, data, next_data, cursor.scratch + frame.loop.pointer_bytes, instruction.accumulates,
                cursor.controls)
    if instruction.spends_beta:
        cursor.controls.beta = NULL
    if instruction.rescaling == NORMALISE_COPY or instruction.rescaling == NORMALISE_PRODUCT:
        _normalise_intermediate(frame.program, instruction.rescaling, data, job.operand_count,
                                variant.dense_bytes)
    if frame.program.checks_range and _left_range(frame.program, instruction, data[0], variant.dense_bytes):
        frame.run.is_out_of_range = True
        atomic_store(&frame.run.controls.watch.cancelled, True)
    if frame.run.controls.watch.interrupted:
        atomic_add(&frame.run.work_done, <int64_t>job.cycles)


cdef inline bint _should_stop(const Cursor *cursor) noexcept nogil:
    cdef Watch *watch = &cursor.frame.run.controls.watch
    return should_stop(watch, cursor.worker) if watch.interrupted else atomic_load(&watch.cancelled)


cdef bint _ask_the_run(Watch *watch) noexcept nogil:
    """A job on one thread takes itself for worker 0, which alone may look for signals."""
    return _should_stop(<Cursor *>watch)


cdef void _move_to(Cursor *cursor, int64_t slice_) noexcept nogil:
    cdef const Loop *loop = cursor.frame.loop
    cdef int at
    cursor.moved = cursor.ragged = 0
    for at in range(loop.label_count):
        cursor.chunk[at] = slice_ % loop.labels[at].chunks
        slice_ //= loop.labels[at].chunks
        cursor.moved |= <uint64_t>(cursor.chunk[at] != 0) << at
        if cursor.chunk[at] == loop.labels[at].chunks - 1:
            cursor.ragged |= loop.labels[at].ragged
    cursor.has_next = loop.label_count and cursor.chunk[0] + 1 < loop.labels[0].chunks


cdef void _run_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Frame *frame = <Frame *>context
    cdef const Loop *loop = frame.loop
    cdef const Instruction *instruction
    cdef Cursor cursor
    cdef int at
    cursor.frame, cursor.worker, cursor.part, cursor.controls = frame, worker, part, &frame.run.controls
    cursor.scratch = frame.scratch + worker * loop.scratch_bytes
    cursor.tensors = frame.tensors + loop.tensors_offset + worker * loop.tensor_bytes
    if loop.threads > 1:
        cursor.own_controls.alpha, cursor.own_controls.beta = cursor.controls.alpha, cursor.controls.beta
        cursor.own_controls.watch = Watch(NULL, 0, False)
        if cursor.controls.watch.interrupted:
            cursor.own_controls.watch.interrupted = _ask_the_run
        cursor.controls = &cursor.own_controls
    cdef int64_t slice_, first = 0, last = 1
    cdef int start = 0, end = loop.instruction_count
    if loop.branch_ends:
        start, end = loop.branch_ends[part - 1] if part else 0, loop.branch_ends[part]
    elif loop.label_count:
        first = share_start(loop.slices, part, loop.parts)
        last = share_start(loop.slices, part + 1, loop.parts)
    for slice_ in range(first, last):
        _move_to(&cursor, slice_)
        for at in range(start, end):
            instruction = &loop.instructions[at]
            if _should_stop(&cursor):
                return
            if slice_ == first if instruction.starts_part else not cursor.moved & instruction.ignored:
                _run_instruction(instruction, &cursor)


cdef Outcome run_program(const Program *program, char **slots, Run *run) noexcept nogil:
    cdef char stack[STACK_BYTES + SCRATCH_ALIGNMENT]
    cdef char *workspace = &stack[-<size_t>&stack[0] % SCRATCH_ALIGNMENT]
    if program.workspace_bytes > STACK_BYTES:
        workspace = acquire_workspace(program.workspace_bytes)
        if not workspace:
            return OUT_OF_MEMORY
    cdef Frame frame = Frame(program, program.loops, slots, workspace, workspace + program.scratch_bytes, run)
    cdef const Loop *loop
    run.is_out_of_range, run.exponent, run.work_done, run.work_begun = False, EXPONENT_OF_ZERO, 0, 0
    if program.checks_range:
        take_range_flags()
    while frame.loop < program.loops + program.loop_count and not run.controls.watch.cancelled:
        loop = frame.loop
        if loop.parts == 1:
            _run_part(&frame, 0, 0)
        else:
            run_tasks(_run_part, &frame, loop.parts, loop.threads, loop.cycles, &run.controls.watch)
            if program.checks_range:
                take_range_flags()
        frame.loop += 1
    if program.workspace_bytes > STACK_BYTES:
        release_workspace(workspace)
    if run.controls.watch.cancelled:
        return LEFT_RANGE if run.is_out_of_range else CANCELLED
    _finish_mantissa(program, run, slots[0])
    return FINISHED


cdef void _pack_constants(const Program *program, const Loop *loop, const Instruction *instruction,
                          char **slots, char *scratch) noexcept nogil:
    cdef char **data = <char **>scratch
    cdef const Variant *variant
    cdef int at, ragged
    for at in range(instruction.variants.job.operand_count):
        if instruction.addresses[at].slot > 0:
            data[at] = slots[instruction.addresses[at].slot] + instruction.addresses[at].offset
    for ragged in range(instruction.ragged + 1):
        variant = &instruction.variants[ragged]
        if variant.job.constant_bytes and not ragged & ~instruction.ragged:
            pack_constants(variant.job, data, slots[program.saved_slot] + variant.constants_offset,
                           scratch + loop.pointer_bytes)


cdef bint pack_all_constants(const Program *program, char **slots) noexcept nogil:
    cdef char *scratch = acquire_workspace(program.scratch_bytes)
    cdef const Loop *loop
    cdef int number, at
    if not scratch:
        return False
    for number in range(program.loop_count):
        loop = &program.loops[number]
        for at in range(loop.instruction_count):
            _pack_constants(program, loop, &loop.instructions[at], slots, scratch)
    release_workspace(scratch)
    return True
