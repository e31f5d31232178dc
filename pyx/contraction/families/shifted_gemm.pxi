# Shifted GEMM: a product in the log semiring, with an exponential for each element of a block rather than for
# each term. The kernel keeps them in its own scratch.

cdef enum:
    MAX_SHIFTED_TERMS = 1024  # that the kernel's check allows for


cdef void _propose_shifted_gemm(Candidates *candidates, const Strategy *blank) noexcept:
    cdef const Problem *problem = blank.problem
    cdef Strategy strategy
    cdef int a
    if problem.operand_count != 3 or not has_vectors(problem) or not problem.arithmetic.shifted_product:
        return
    for a in range(1, 3):
        assign_roles(&strategy, blank, N_LANES, a)
        strategy.mr, strategy.nr = MAX_MR, machine.kernels.plain[<int>FLOAT32].tiles[<int>N_LANES].nr
        strategy.k_guide, strategy.max_terms = a, MAX_SHIFTED_TERMS // 2
        if strategy.roles[<int>M] and strategy.roles[<int>K]:
            offer_lanes(candidates, &strategy, offer)


cdef double _count_shifted_gemm(Events *events, const Strategy *strategy, Sizes *sizes,
                                double blocks) noexcept:
    cdef const Array *a = &strategy.problem.operands[strategy.a]
    cdef int64_t rows = sizes.entries[<int>M], columns = sizes.entries[<int>N], terms = sizes.entries[<int>K]
    cdef double items = blocks * sizes.entries[<int>BATCH]
    cdef double row_vectors = divide_up(terms, strategy.lane_count)
    cdef double sums = items * rows * columns
    # An exponential or a logarithm takes about as long as a term of the loop kernel.
    cdef double functions = (
        items * (columns * terms + rows * (row_vectors + 2)) + sums * (1.5 + 2 * sizes.accumulated_share)
    )
    cdef double tiles = items * divide_up(rows, strategy.mr) * divide_up(columns, strategy.nr)
    events.multiply_add += items * round_up(rows, strategy.mr) * columns * terms
    events.multiply_add += 2 * functions * strategy.problem.arithmetic.slots
    events.tile += 2 * tiles
    events.store += sums * (1 + sizes.accumulated_share)
    events.partial_store += sums * sizes.partial_share
    if a.strides[first_in_memory(a, strategy.roles[<int>K])] != a.stored_size:
        events.element += items * rows * terms
    count_conflicts(events, strategy, sizes, 3 - strategy.a, items * columns * terms)
    sizes.kernel_bytes = (<double>columns * (terms + 1) + MAX_MR * row_vectors) * VECTOR_BYTES
    return <double>columns * terms * VECTOR_BYTES


cdef const Call *_build_shifted_gemm(Arena arena, const Strategy *strategy, const Schedule *_schedule,
                                     const int64_t *box, const View *views) except NULL:
    cdef TileCall *call = <TileCall *>allocate(arena, sizeof(TileCall))
    _build_tile_tables(arena, call, strategy, box, views)
    call.a_operand = strategy.a
    call.head = Call(
        strategy.problem.arithmetic.shifted_product, NULL,
        strategy.mr * strategy.nr * (call.sum.whole + 40) // 2,
        call.item_count * divide_up(call.row_count, strategy.mr) * divide_up(call.column_count, strategy.nr),
    )
    return &call.head


register(Family("shifted GEMM", _propose_shifted_gemm, _count_shifted_gemm, lay_out_lanes_first,
                _build_shifted_gemm, False, False))
