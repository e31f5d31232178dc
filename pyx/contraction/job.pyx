"""The layer's door."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shapetools._contraction cimport build, driver, loops, search, traffic
from shapetools._contraction.nest cimport Nest, Operand
from shapetools._contraction.strategy cimport Strategy
from shapetools._kernels.elements cimport ElementType, is_complex, size_of
from shapetools._kernels.machine cimport Machine, this_machine
from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._shape.small cimport st_shape, values

cdef const Machine *machine = this_machine()
cdef Hardware facts = Hardware(machine.l1_bytes, machine.l2_bytes, machine.l3_bytes, 4e9)


cdef int _copy_list(Arena arena, st_shape *copy, const int64_t *original, int count) except -1:
    new_list(arena, copy, count)
    copy.ndim = count
    memcpy(values(copy), original, count * sizeof(int64_t))
    return 0


cdef int _simplified(Arena arena, loops.Nest *simple, const Nest *nest) except -1:
    cdef loops.Operand *operand
    cdef const Operand *given
    cdef int index
    _copy_list(arena, &simple.extents, nest.extents, nest.rank)
    simple.operand_count, simple.kind, simple.threads = nest.operand_count, nest.accumulator, nest.threads
    simple.update = <loops.Update>nest.update
    simple.operands = <loops.Operand *>allocate(arena, nest.operand_count * sizeof(loops.Operand))
    for index in range(nest.operand_count):
        operand, given = &simple.operands[index], &nest.operands[index]
        _copy_list(arena, &operand.strides, given.strides, nest.rank)
        operand.kind, operand.via, operand.swapped = given.stored, given.via, given.swapped
        operand.conjugated, operand.any_layout = given.conjugated, given.any_layout
        operand.byte_cycles = traffic.byte_cycles(given.reuse_distance)
    return loops.simplify(arena, simple)


cdef double estimate(const Nest *nest) except -1:
    """Roughly the cycles of the nest's job, at a fraction of the cost of compiling it."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef loops.Nest simple
    _simplified(arena, &simple, nest)
    return search.estimate(&simple)


cdef const Job *compile_job(Arena arena, const Nest *nest) except NULL:
    cdef Arena temporary = Arena.__new__(Arena)
    cdef loops.Nest simple
    cdef Strategy strategy
    _simplified(temporary, &simple, nest)
    search.choose_strategy(&simple, &strategy)
    cdef const build.Job *plan = build.build_job(arena, &simple, &strategy)
    cdef Job *job = <Job *>allocate(arena, sizeof(Job))
    job[0] = Job(plan.operand_count, plan.threads, driver.scratch_bytes(plan), plan.cycles,
                 build.kernel_name(plan), plan.fed != 0, build.sole_block(plan) != NULL,
                 build.sole_block(plan), plan)
    return job


cdef void run_job(const Job *job, char **data, char **next_data, char *scratch, bint accumulate,
                  Controls *controls) noexcept nogil:
    driver.run_job(<const build.Job *>job.plan, data, next_data, scratch, accumulate,
                   <driver.Controls *>controls)


cdef const Hardware *hardware() noexcept nogil:
    return &facts


cdef double byte_cycles(double reuse_distance) noexcept nogil:
    """What one core pays to fetch a byte that was last used so many bytes ago."""
    return traffic.byte_cycles(reuse_distance)


cdef double multiply_add_cycles(ElementType accumulator) noexcept nogil:
    """Of one core in a middling product, which reaches 70% of two vector multiply-adds a cycle."""
    return size_of(accumulator) * (1 + is_complex(accumulator)) / (1.4 * machine.kernels.vector_bytes)


cdef void cast_values(ElementType source_type, const void *source, ElementType target_type, void *target,
                      int64_t count) noexcept nogil:
    machine.kernels.casts[source_type][target_type](<void *>source, target, count)
