# From a nest to a problem: drop extents of 1, merge axes, and sort each operand's by stride.

cdef inline bint _continues(const Problem *problem, int inner, int outer) noexcept:
    """Whether, in every operand, a step along `outer` lands where a whole run of `inner` ends."""
    cdef const int64_t *strides
    cdef int index
    for index in range(problem.operand_count):
        strides = problem.operands[index].strides
        if strides[outer] != strides[inner] * problem.extents[inner]:
            return False
    return True


cdef void _merge_axes(Problem *problem) noexcept:
    cdef int64_t *extents = problem.extents
    cdef int inner, outer, index, kept = 0
    for inner in range(problem.rank):
        outer = 0
        while outer < problem.rank and extents[inner] > 1:
            if outer != inner and extents[outer] > 1 and _continues(problem, inner, outer):
                extents[inner] *= extents[outer]
                extents[outer] = 1
                outer = 0
            else:
                outer += 1
    problem.iterations = 1
    for inner in range(problem.rank):
        if extents[inner] > 1:
            extents[kept] = extents[inner]
            problem.iterations *= extents[kept]
            for index in range(problem.operand_count):
                problem.operands[index].strides[kept] = problem.operands[index].strides[inner]
            kept += 1
    problem.rank = kept


cdef void _sort_axes(const Problem *problem, Array *array) noexcept:
    cdef int axis, place, rank = 0
    array.axes, array.bytes = 0, array.stored_size
    for axis in range(problem.rank - 1, -1, -1):  # the last is most often the innermost
        if array.strides[axis]:
            array.axes |= only(axis)
            array.bytes *= problem.extents[axis]
            place = rank
            while place and llabs(array.strides[array.order[place - 1]]) > llabs(array.strides[axis]):
                array.order[place] = array.order[place - 1]
                place -= 1
            array.order[place] = axis
            rank += 1
    array.rank = rank


cdef bint _is_plain_copy(const Problem *problem) noexcept:
    """A sum of bools makes each byte 0 or 1, so that is no copy."""
    cdef const Array *target = &problem.operands[0]
    cdef const Array *source = &problem.operands[1]
    return (
        problem.operand_count == 2 and problem.update == WRITE and source.stored != BOOL
        and source.rank == target.rank == problem.rank
        and source.stored == source.via == target.via == target.stored
        and not (source.swapped or target.swapped or source.conjugated)
    )


cdef void _choose_semiring(Problem *problem, const Nest *nest, ElementType accumulator) noexcept:
    problem.semiring = nest.semiring
    if nest.semiring == LOG and nest.update == WRITE and problem.operands[0].rank == problem.rank:
        problem.semiring = MAX_PLUS  # a sum of one term needs no exponential
    if problem.semiring == PLUS_TIMES:
        problem.arithmetic = &machine.kernels.plain[accumulator]
    elif problem.semiring == LOG:
        problem.arithmetic = &machine.kernels.log[accumulator]
    elif problem.semiring == MAX_PLUS:
        problem.arithmetic = &machine.kernels.max_plus[accumulator]
    else:
        problem.arithmetic = &machine.kernels.min_plus[accumulator]


cdef bint is_real_times_complex(const Nest *nest) noexcept:
    """Whether real inputs multiply one complex one, whose two parts then never meet."""
    cdef const Operand *operand
    cdef int index, complexes = 0
    if not is_complex(nest.accumulator) or nest.update == SCALE or nest.rank + 1 >= MAX_AXES:
        return False
    for index in range(nest.operand_count):
        operand = &nest.operands[index]
        if is_complex(operand.via) and (operand.conjugated or not is_complex(operand.stored)):
            return False
        complexes += is_complex(operand.via)
    return complexes == 2 and is_complex(nest.operands[0].via) and nest.operand_count > 2


cdef void simplify(Problem *problem, const Nest *nest, Array *arrays, bint as_reals) noexcept:
    """`arrays` is room for the operands. With `as_reals`, a complex number is two reals on one more axis."""
    cdef ElementType accumulator = real_of(nest.accumulator) if as_reals else nest.accumulator
    cdef const Operand *given
    cdef Array *array
    cdef int index, axis
    problem.operand_count, problem.operands, problem.rank = nest.operand_count, arrays, nest.rank
    problem.update, problem.scratch_limit = nest.update, nest.scratch_limit
    problem.cores = usable_core_count()
    problem.threads = min(nest.threads, problem.cores)
    for axis in range(nest.rank):
        problem.extents[axis] = nest.extents[axis]
        for index in range(nest.operand_count):
            arrays[index].strides[axis] = nest.operands[index].strides[axis]
    if as_reals:
        problem.extents[nest.rank], problem.rank = 2, nest.rank + 1
        for index in range(nest.operand_count):
            given = &nest.operands[index]
            arrays[index].strides[nest.rank] = size_of(real_of(given.stored)) * is_complex(given.via)
    _merge_axes(problem)
    for index in range(nest.operand_count):
        array, given = &arrays[index], &nest.operands[index]
        array.stored, array.via = given.stored, given.via
        if as_reals and is_complex(given.via):
            array.stored, array.via = real_of(given.stored), real_of(given.via)
        array.stored_size = size_of(array.stored)
        array.swapped, array.conjugated = given.swapped, given.conjugated and is_complex(given.via)
        array.any_layout, array.constant = given.any_layout, given.constant
        array.reuse_distance = given.reuse_distance
        _sort_axes(problem, array)
        see_as(array, accumulator)
    arrays[0].converts |= nest.update == SCALE
    _choose_semiring(problem, nest, accumulator)
    if _is_plain_copy(problem):
        problem.arithmetic = NULL
        see_as(&arrays[0], arrays[0].stored)
        see_as(&arrays[1], arrays[0].stored)
