# Batched GEMM: the micro-kernel does one small product in each lane. For long batches, and best
# where they are stored innermost.

cdef void _propose_batched_gemm(Candidates *candidates, const Strategy *blank) noexcept:
    cdef Strategy strategy
    if not start_product(&strategy, blank, BATCH_LANES, 1):
        return
    cdef const int64_t *extents = blank.problem.extents
    if volume(extents, strategy.roles[<int>M]) < volume(extents, strategy.roles[<int>N]):
        start_product(&strategy, blank, BATCH_LANES, 2)  # B is read more often, so it should be the smaller
    if strategy.roles[<int>M]:  # a tile of one is the loop kernel's work
        offer_lanes(candidates, &strategy, offer_with_packings)


register(Family("batched GEMM", _propose_batched_gemm, count_tiles, lay_out_lanes_first, build_tiles, False,
                False))
