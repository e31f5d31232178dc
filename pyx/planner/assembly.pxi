# Compile groups of steps, whose tensors have their places, to the loops of a program.

from shapetools._contraction.job cimport Job, cast_values, compile_job
from shapetools._contraction.nest cimport MIN_PLUS
from shapetools._kernels.elements cimport FLOAT64
from shapetools._planner.program cimport RELEASE_CYCLES, Address, Instruction, Loop, LoopLabel, Variant
from shapetools._runtime.platform cimport FE_OVERFLOW, OUT_OF_RANGE
from shapetools._shape.small cimport as_tuple

cdef long double complex PLAIN_ZERO = 0  # in any type


cdef Address _address(Arena lasting, const Group *group, const Step *step, const Tensor *tensor) except *:
    cdef Address address = Address(tensor.slot, tensor.offset, _stride(tensor, group.part_label), NULL)
    cdef const Slicing *slicing = group.slicing
    cdef int64_t *per_chunk
    cdef int at
    if not slicing or tensor.slot == PER_SLICE or step.starts_part:
        return address
    if _sliced_labels(tensor, slicing):
        address.per_chunk = per_chunk = <int64_t *>allocate(lasting, slicing.count * sizeof(int64_t))
        for at in range(slicing.count):
            per_chunk[at] = slicing.chunks[at] * _stride(tensor, slicing.labels[at])
    return address


cdef int _fatal_flags(const Step *step) noexcept:
    """The caller's result may underflow, and a mere sum loses nothing by it."""
    if step.phase == EARLY or step.phase == LATE:
        return 0
    if step.operand_count == 2 or (step.is_final and step.operand_count == 3):
        return FE_OVERFLOW
    return OUT_OF_RANGE


cdef int64_t _dense_bytes(Graph graph, const Group *group, const Step *step) noexcept:
    cdef const Tensor *tensor = step.operands[1 if step.rescaling == RESTORE else 0]
    # A product of three may underflow on its way to a large value, so its size says nothing.
    if step.operand_count > 3 or not tensor.is_dense or (group.slicing and tensor.slot != PER_SLICE):
        return 0
    return <int64_t>_tensor_bytes(graph, tensor) if graph.checks_range or step.rescaling else 0


cdef Variant _compile_step(Graph graph, Arena lasting, const Group *group, const Step *step,
                           double scratch_limit) except *:
    cdef NestStorage storage
    cdef Tensor *tensor
    cdef int index
    for tensor in step.operands[:step.operand_count]:
        if tensor.slot == PER_SLICE:
            _pack_strides(graph, tensor)
    cdef Nest *nest = _build_nest(graph, &storage, step)
    nest.scratch_limit = scratch_limit
    if group.threads > 1:
        nest.threads = 1
    for index in range(step.operand_count if group.slicing else 0):
        nest.operands[index].constant &= not _sliced_labels(step.operands[index], group.slicing)
    cdef const Job *job = compile_job(lasting, nest)
    cdef int64_t offset = graph.saved_bytes + graph.packed_bytes
    graph.packed_bytes += job.constant_bytes
    return Variant(job, _dense_bytes(graph, group, step), offset)


cdef int _compile_variants(Graph graph, Arena lasting, Instruction *instruction, const Loop *loop,
                           const Group *group, const Step *step, double scratch_limit) except -1:
    """One for each combination of the step's ragged labels being at their last chunk."""
    cdef Slicing chunks
    cdef const Tensor *tensor
    cdef int at, index
    chunks.count = 0 if step.starts_part else loop.label_count
    instruction.ragged = 0
    for at in range(chunks.count):
        for tensor in step.operands[:step.operand_count]:
            instruction.ragged |= loop.labels[at].ragged if _has(tensor, group.slicing.labels[at]) else 0
    cdef Variant *variants = <Variant *>allocate(lasting, (instruction.ragged + 1) * sizeof(Variant))
    for index in range(instruction.ragged + 1):
        if index & ~instruction.ragged:
            variants[index] = variants[0]
            continue
        for at in range(chunks.count):
            chunks.labels[at], chunks.chunks[at] = group.slicing.labels[at], group.slicing.chunks[at]
            if index & loop.labels[at].ragged:
                chunks.chunks[at] = _extent(graph, chunks.labels[at])[0] % chunks.chunks[at]
        _swap_extents(graph, &chunks)
        variants[index] = _compile_step(graph, lasting, group, step, scratch_limit)
        _swap_extents(graph, &chunks)
    instruction.variants = variants
    return 0


cdef int _describe_labels(Graph graph, Arena lasting, Loop *loop, const Slicing *slicing) except -1:
    cdef int at, ragged = 1
    cdef int64_t extent
    loop.label_count, loop.slices = slicing.count, <int64_t>_all_slices(graph, slicing)
    loop.labels = <LoopLabel *>allocate(lasting, slicing.count * sizeof(LoopLabel))
    for at in range(slicing.count):
        extent = _extent(graph, slicing.labels[at])[0]
        loop.labels[at] = LoopLabel(divide_up(extent, slicing.chunks[at]), 0)
        if extent % slicing.chunks[at]:
            loop.labels[at].ragged, ragged = ragged, 2 * ragged
    return 0


cdef double _run_count(Graph graph, const Group *group, const Step *step) noexcept:
    if not group.slicing:
        return 1
    return group.parts if step.starts_part else _slice_count(graph, group.slicing, step.repeats)


cdef int _build_loop(Graph graph, Arena lasting, Loop *loop, const Group *group,
                     double scratch_limit) except -1:
    cdef Instruction *instruction = <Instruction *>allocate(lasting, group.steps.count * sizeof(Instruction))
    cdef Address *addresses
    cdef const Step *step
    cdef int64_t job_bytes = 0
    cdef int index
    loop[0] = Loop(
        instructions=instruction, instruction_count=group.steps.count, label_count=0, labels=NULL, slices=1,
        parts=group.parts, branch_ends=NULL, threads=group.threads, tensors_offset=group.tensors_offset,
        tensor_bytes=group.tensor_bytes, pointer_bytes=0, scratch_bytes=0, cycles=0,
    )
    if group.slicing:
        _describe_labels(graph, lasting, loop, group.slicing)
    if group.branch_ends:
        loop.branch_ends = <int *>allocate(lasting, group.parts * sizeof(int))
        memcpy(loop.branch_ends, group.branch_ends, group.parts * sizeof(int))
    if group.part_label >= 0:
        _extent(graph, group.part_label)[0] = 1
    for step in group.steps.items[:group.steps.count]:
        loop.pointer_bytes = max(loop.pointer_bytes, 2 * step.operand_count * <int>sizeof(void *))
    loop.pointer_bytes = round_up(loop.pointer_bytes, SCRATCH_ALIGNMENT)
    scratch_limit = max(scratch_limit / group.threads - loop.pointer_bytes - SCRATCH_ALIGNMENT, 0)
    for step in group.steps.items[:group.steps.count]:
        _compile_variants(graph, lasting, instruction, loop, group, step, scratch_limit)
        instruction.addresses = addresses = <Address *>allocate(lasting, step.operand_count * sizeof(Address))
        for index in range(step.operand_count):
            addresses[index] = _address(lasting, group, step, step.operands[index])
        instruction.ignored, instruction.starts_part = ~step.repeats, step.starts_part
        instruction.accumulates, instruction.spends_beta = step.accumulates, step.spends_beta
        instruction.fatal_flags, instruction.rescaling = _fatal_flags(step), step.rescaling
        for index in range(instruction.ragged + 1):
            job_bytes = max(job_bytes, instruction.variants[index].job.scratch_bytes)
        loop.cycles += instruction.variants.job.cycles * _run_count(graph, group, step) / group.threads
        instruction += 1
    if group.part_label >= 0:
        _extent(graph, group.part_label)[0] = group.parts
    loop.scratch_bytes = loop.pointer_bytes + round_up(job_bytes, SCRATCH_ALIGNMENT)
    return 0


cdef const char *_zero(Graph graph, Arena lasting) except NULL:
    if graph.problem.semiring == PLUS_TIMES:
        return <char *>&PLAIN_ZERO
    cdef double value = INFINITY if graph.problem.semiring == MIN_PLUS else -INFINITY
    cdef char *zero = <char *>allocate(lasting, 2 * sizeof(long double))
    zero += -<size_t>zero % sizeof(long double)
    cast_values(FLOAT64, &value, graph.accumulator, zero, 1)
    return zero


cdef const Job *_sole_job(const Program *program) noexcept:
    if program.loop_count != 1 or program.loops.instruction_count != 1 or program.loops.label_count:
        return NULL
    cdef const Instruction *instruction = program.loops.instructions
    cdef const Job *job = instruction.variants.job
    cdef int index
    for index in range(job.operand_count):
        if instruction.addresses[index].slot != index:
            return NULL
    return job if job.is_one_call and job.cycles < RELEASE_CYCLES and not instruction.accumulates else NULL


cdef int _assemble(Graph graph, Arena lasting, Program *program, double tensor_bytes, double limit) except -1:
    cdef const Group *group = graph.first_group
    cdef Loop *loop
    program[0] = Program(
        loops=NULL, loop_count=0, scratch_bytes=0, workspace_bytes=0, cycles=0, work=0, sole_job=NULL,
        zero=_zero(graph, lasting), accumulator=graph.accumulator, checks_range=graph.checks_range,
        saved_slot=graph.problem.equation.operand_count + 1, mantissa_bytes=0,
    )
    while group:
        program.loop_count += 1
        group = group.next
    loop = program.loops = <Loop *>allocate(lasting, program.loop_count * sizeof(Loop))
    group = graph.first_group
    while group:
        _build_loop(graph, lasting, loop, group, limit - tensor_bytes)
        program.scratch_bytes = max(program.scratch_bytes, loop.threads * loop.scratch_bytes)
        program.cycles += loop.cycles
        program.work += loop.cycles * loop.threads
        group = group.next
        loop += 1
    program.sole_job = _sole_job(program)
    program.workspace_bytes = 0 if program.sole_job else program.scratch_bytes + <int64_t>tensor_bytes
    if graph.problem.range == MANTISSA:
        program.mantissa_bytes = <int64_t>(
            size_of(graph.accumulator) * _element_count(graph, &graph.problem.equation.output))
    return 0


cdef list _report_loops(Graph graph, const Program *program):
    """Per loop: its (label, chunk) pairs, its branches, and per step
    (each operand's labels, kernel family, repeats).

    A step repeats for the chunks of the sliced labels that it lacks.
    """
    cdef const Group *group = graph.first_group
    cdef const Loop *loop = program.loops
    cdef const Step *step
    cdef int at, index
    loops = []
    while group:
        steps = []
        for at in range(group.steps.count):
            step = group.steps.items[at]
            terms = [as_tuple(&step.operands[index].labels) for index in range(step.operand_count)]
            repeats = int(_repeat_count(graph, step, group.slicing))
            if step.operands[1].slot != ZERO:
                steps.append((terms, loop.instructions[at].variants.job.family.decode(), repeats))
        slices = [(group.slicing.labels[at], group.slicing.chunks[at]) for at in range(loop.label_count)]
        loops.append((slices, group.parts if group.branch_ends else 1, steps))
        group = group.next
        loop += 1
    return loops
