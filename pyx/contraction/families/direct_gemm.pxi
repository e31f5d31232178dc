# Direct GEMM: the micro-kernel reads B where it lies. For small products, and for those that use B few times.

cdef void _offer_direct_gemm(Candidates *candidates, Strategy *strategy) noexcept:
    if not is_packed(strategy, 3 - strategy.a):
        offer(candidates, strategy)


cdef void _propose_direct_gemm(Candidates *candidates, const Strategy *blank) noexcept:
    cdef Strategy strategy
    cdef int a
    for a in range(1, 3):
        if not start_product(&strategy, blank, N_LANES, a):
            return
        if volume(blank.problem.extents, strategy.roles[<int>M]) > 2 * strategy.mr:
            strategy.k_guide = 3 - a  # B comes from the L2 cache, which keeps up only with short, even steps
        if strategy.roles[<int>N]:
            offer_lanes(candidates, &strategy, _offer_direct_gemm)
        elif strategy.roles[<int>M]:  # in one lane: a matrix with any strides times a vector
            strategy.max_terms = MAX_TERMS if is_single(blank.problem) else 4 * MAX_TERMS
            offer(candidates, &strategy)


register(Family("direct GEMM", _propose_direct_gemm, count_tiles, lay_out_lanes_first, build_tiles, False,
                False))
