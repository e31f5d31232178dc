"""Compile a graph: group its steps into sweeps, give its intermediates their memory, and build the jobs."""

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate
from shapetools._planner.graph cimport (
    PRIVATE, SHARED, Graph, Step, Tensor, build_nest, pack_strides, tensor_bytes,
)
from shapetools._contraction.job cimport SCRATCH_ALIGNMENT, Job, compile_job
from shapetools._contraction.nest cimport Nest, round_up
from shapetools._planner.program cimport RELEASE_CYCLES, Address, Instruction, Phase, Program
from shapetools._shape.small cimport as_tuple, find, values
from shapetools._planner.sweep cimport Sweep, add_sweeps, add_whole_steps


# The memory of one live intermediate. A region's leases are listed by address.
cdef struct Lease:
    Tensor *tensor
    int64_t end
    Lease *next


cdef struct Region:
    Lease *leases
    int64_t start
    int64_t end


cdef int _lease(Arena arena, Region *region, const Graph *graph, Tensor *tensor) except -1:
    """Put the tensor in the first gap that holds it."""
    cdef int64_t size = round_up(<int64_t>tensor_bytes(graph, tensor), SCRATCH_ALIGNMENT)
    cdef Lease **link = &region.leases
    cdef Lease *lease = <Lease *>allocate(arena, sizeof(Lease))
    tensor.offset = region.start
    while link[0] and link[0].tensor.offset < tensor.offset + size:
        tensor.offset = link[0].end
        link = &link[0].next
    lease[0] = Lease(tensor, tensor.offset + size, link[0])
    link[0] = lease
    region.end = max(region.end, lease.end)
    return 0


cdef void _end_leases(Region *region) noexcept:
    """Free what has no readers left."""
    cdef Lease **link = &region.leases
    while link[0]:
        if link[0].tensor.readers:
            link = &link[0].next
        else:
            link[0] = link[0].next


cdef Address _address(const Tensor *tensor, const Sweep *sweep) noexcept:
    cdef int place = find(&tensor.labels, sweep.label)
    cdef int64_t stride = values(&tensor.strides)[place] if place >= 0 and tensor.slot != PRIVATE else 0
    return Address(tensor.slot, tensor.offset, stride * sweep.chunk, 0)


cdef const Job *_build(Arena lasting, Arena arena, Graph *graph, const Step *step, const Sweep *sweep,
                       int64_t chunk) except NULL:
    """The job for a chunk of this extent."""
    cdef Nest nest
    cdef int64_t *extents = values(&graph.extents)
    cdef int64_t whole
    if sweep.label < 0:
        build_nest(arena, &nest, graph, step)
    else:
        whole, extents[sweep.label] = extents[sweep.label], chunk
        if step.sums_in_parts:
            extents[values(&step.operands[0].labels)[0]] = 1
        build_nest(arena, &nest, graph, step)
        if step.sums_in_parts:
            extents[values(&step.operands[0].labels)[0]] = sweep.parts
        extents[sweep.label], nest.threads = whole, 1
    return compile_job(lasting, &nest)


cdef int _build_instruction(Arena lasting, Arena arena, Instruction *instruction, Graph *graph,
                            const Step *step, const Sweep *sweep) except -1:
    cdef int64_t remainder = values(&graph.extents)[sweep.label] % sweep.chunk if sweep.label >= 0 else 0
    cdef int index
    instruction.job = instruction.last_job = _build(lasting, arena, graph, step, sweep, sweep.chunk)
    if remainder:
        instruction.last_job = _build(lasting, arena, graph, step, sweep, remainder)
    instruction.accumulates, instruction.sums_in_parts = step.accumulates, step.sums_in_parts
    instruction.addresses = <Address *>allocate(lasting, step.operand_count * sizeof(Address))
    for index in range(step.operand_count):
        instruction.addresses[index] = _address(step.operands[index], sweep)
    if step.sums_in_parts:
        instruction.addresses[0].per_part = values(&step.operands[0].strides)[0]
    return 0


cdef int _lease_chunk(Arena arena, Region *private, Graph *graph, Tensor *tensor,
                      const Sweep *sweep) except -1:
    cdef int64_t *extent = &values(&graph.extents)[sweep.label]
    cdef int64_t whole = extent[0]
    extent[0] = sweep.chunk
    pack_strides(graph, tensor)
    _lease(arena, private, graph, tensor)
    extent[0] = whole
    return 0


cdef int _build_phase(Arena lasting, Arena arena, Phase *phase, Graph *graph, const Sweep *sweep,
                      Region *shared) except -1:
    cdef const Step *step
    cdef Tensor *tensor
    cdef Instruction *instruction = <Instruction *>allocate(lasting, sweep.step_count * sizeof(Instruction))
    cdef Region private = Region(NULL, 0, 0)
    cdef int64_t pointer_bytes, job_bytes = 0
    phase[0] = Phase(instruction, sweep.step_count, sweep.threads, sweep.chunks, sweep.parts, 0, 0, 0)
    for step in sweep.steps[:sweep.step_count]:
        pointer_bytes = round_up(2 * step.operand_count * sizeof(void *), SCRATCH_ALIGNMENT)
        private.start = private.end = max(private.end, pointer_bytes)
    for step in sweep.steps[:sweep.step_count]:
        if step.operands[0].slot == PRIVATE:
            _lease_chunk(arena, &private, graph, step.operands[0], sweep)
        elif step.operands[0].slot == SHARED:
            _lease(arena, shared, graph, step.operands[0])
        _build_instruction(lasting, arena, instruction, graph, step, sweep)
        job_bytes = max(job_bytes, instruction.job.scratch_bytes, instruction.last_job.scratch_bytes)
        phase.cycles += instruction.job.cycles * sweep.chunks / sweep.threads
        for tensor in step.operands[1:step.operand_count]:
            tensor.readers -= 1
        _end_leases(&private)
        instruction += 1
    _end_leases(shared)
    phase.job_offset, phase.thread_bytes = private.end, private.end + job_bytes
    return 0


cdef int _report(list report, const Phase *phase, const Sweep *sweep) except -1:
    """Append (each operand's labels, kernel, swept label) per step."""
    cdef const Step *step
    cdef int at, index
    for at in range(sweep.step_count):
        step = sweep.steps[at]
        terms = [as_tuple(&step.operands[index].labels) for index in range(step.operand_count)]
        report.append((terms, phase.instructions[at].job.family.decode(), sweep.label))
    return 0


cdef void _find_sole_job(Program *program) noexcept:
    cdef const Instruction *instruction = program.phases.instructions
    cdef int index
    for index in range(instruction.job.operand_count):
        if instruction.addresses[index].slot != index or instruction.accumulates:
            return
    if program.cycles < RELEASE_CYCLES and instruction.job.is_one_call:
        program.sole_job = instruction.job


cdef int assemble(Arena lasting, Arena arena, Program *program, Graph *graph, int first_free, int last_free,
                  list report) except -1:
    """The program lives in `lasting`. Only the steps from `first_free` up to `last_free` may be reordered."""
    cdef Sweep *first = NULL
    cdef const Sweep *sweep
    cdef const Step *step
    cdef Tensor *tensor
    cdef Region shared = Region(NULL, 0, 0)
    cdef Phase *phase
    cdef int64_t thread_bytes = 0
    for step in graph.steps[:graph.step_count]:
        for tensor in step.operands[1:step.operand_count]:
            tensor.readers += 1
    cdef Sweep **tail = add_whole_steps(arena, &first, graph.steps, first_free)
    tail = add_sweeps(arena, tail, graph, graph.steps + first_free, last_free - first_free)
    add_whole_steps(arena, tail, graph.steps + last_free, graph.step_count - last_free)

    program[0] = Program(NULL, 0, 0, 0, 0, NULL)
    sweep = first
    while sweep:
        program.phase_count += 1
        sweep = sweep.next
    phase = program.phases = <Phase *>allocate(lasting, program.phase_count * sizeof(Phase))
    sweep = first
    while sweep:
        _build_phase(lasting, arena, phase, graph, sweep, &shared)
        thread_bytes = max(thread_bytes, phase.threads * phase.thread_bytes)
        program.cycles += phase.cycles
        if report is not None:
            _report(report, phase, sweep)
        sweep = sweep.next
        phase += 1
    program.shared_bytes, program.scratch_bytes = shared.end, shared.end + thread_bytes
    if graph.step_count == 1:
        _find_sole_job(program)
    return 0
