# Dot products: the micro-kernel with the sum along its lanes. For a matrix times a vector, and for small
# results of long sums.

cdef void _propose_dot_products(Candidates *candidates, const Strategy *blank) noexcept:
    cdef Strategy strategy
    cdef int a
    for a in range(1, 3):
        # A tile of one is the loop kernel's work. A row's totals are found together, so it should be long.
        if start_product(&strategy, blank, K_LANES, a) and strategy.roles[<int>N]:
            offer_lanes(candidates, &strategy, offer_with_packings)


register(Family("dot products", _propose_dot_products, count_tiles, lay_out_lanes_first, build_tiles, False,
                False))
