# Dot products of narrow inputs. The sum is along the lanes, so a lane's terms lie together as they are.

cdef void _offer_narrow_dots(Candidates *candidates, Strategy *strategy) noexcept:
    cdef int64_t terms = volume(strategy.problem.extents, strategy.roles[<int>K] | strategy.lane_set)
    if not strategy.roles[<int>M] | strategy.roles[<int>N] and terms <= strategy.lane_count:
        return  # the loop kernel finds four such totals together, and a tile of one only its own
    if not (widens(strategy.problem.arithmetic) and is_packed(strategy, 3 - strategy.a)):
        offer_with_packings(candidates, strategy)


cdef void _offer_narrow_dot_lanes(Candidates *candidates, Strategy *strategy) noexcept:
    offer_lanes(candidates, strategy, _offer_narrow_dots)


cdef void _propose_narrow_dot_products(Candidates *candidates, const Strategy *blank) noexcept:
    propose_narrow(candidates, blank, K_LANES, _offer_narrow_dot_lanes)


register(Family("narrow dot products", _propose_narrow_dot_products, count_tiles, lay_out_lanes_first,
                build_tiles, False, False))
