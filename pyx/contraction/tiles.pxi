# What the families that use the micro-kernel share: the roles of the axes, the counts and the calls.

cdef enum:
    LATENCY_SLOTS = 8  # a sum waits four cycles for the one before, in which two vector units could work


cdef inline const Microkernels *microkernels(const Strategy *strategy) noexcept:
    return &strategy.problem.arithmetic.tiles[<int>strategy.lanes]


cdef inline bint widens(const Arithmetic *arithmetic) noexcept:
    return size_of(arithmetic.b_input) < size_of(arithmetic.a_input)


cdef void assign_roles(Strategy *strategy, const Strategy *blank, Lanes lanes, int a) noexcept:
    """With input `a` as A."""
    cdef const Problem *problem = blank.problem
    cdef uint64_t kept = problem.operands[0].axes, n = kept & ~problem.operands[a].axes
    cdef uint64_t m = kept & ~problem.operands[3 - a].axes & ~n
    strategy[0] = blank[0]
    strategy.lanes, strategy.a = lanes, a
    strategy.roles[<int>BATCH], strategy.roles[<int>M], strategy.roles[<int>N] = kept & ~m & ~n, m, n
    strategy.lane_count = VECTOR_BYTES >> lowest(problem.operands[a if lanes == K_LANES else 0].size)


cdef bint start_product(Strategy *strategy, const Strategy *blank, Lanes lanes, int a) noexcept:
    """Give the axes their roles. Returns whether the problem is a product with such micro-kernels."""
    cdef const Problem *problem = blank.problem
    if (
        problem.operand_count != 3 or problem.iterations <= TRIVIAL_ITERATIONS
        or not problem.arithmetic.tiles[<int>lanes].mr
    ):
        return False
    assign_roles(strategy, blank, lanes, a)
    strategy.mr, strategy.nr = microkernels(strategy).mr, microkernels(strategy).nr if lanes == N_LANES else 1
    if lanes != N_LANES and is_single(problem):
        strategy.max_terms = MAX_SINGLE_TERMS
    elif lanes == K_LANES:
        strategy.max_terms = 4 * MAX_TERMS
    return True


cdef void offer_with_packings(Candidates *candidates, Strategy *strategy) noexcept:
    """With and without packing each input that is read many times."""
    cdef uint64_t needed = strategy.packed
    cdef int index
    offer(candidates, strategy)
    for index in range(1, 3):
        if is_worth_packing(candidates, strategy, index):
            strategy.packed |= only(index)
            offer(candidates, strategy)
    strategy.packed = needed


cdef inline int _widest(const Microkernels *tiles, int64_t rows) noexcept:
    return MAX_NR if rows <= tiles.flat_mr else tiles.nr


cdef inline double _split_share(const Strategy *strategy, int operand) noexcept:
    """Of an operand's loads, those that cross a cache line. The caller's arrays are seldom aligned."""
    if is_packed(strategy, operand) or not (strategy.lane_set and has_lanes(strategy, operand)):
        return 0
    return <double>vector_bytes(strategy, operand) / machine.cpu.line_bytes


cdef inline bint _flips_b(const Strategy *strategy) noexcept:
    cdef const Arithmetic *arithmetic = strategy.problem.arithmetic
    return arithmetic.may_flip_b and strategy.problem.operands[3 - strategy.a].seen != arithmetic.b_input


cdef double _slots_before_tiles(const Strategy *strategy, double rows, double columns, double terms) noexcept:
    """For one micro-panel of A, and its share of B: a narrow arithmetic may have to read them first."""
    cdef double row_vectors = terms / strategy.lane_count if strategy.lanes == N_LANES else terms
    if strategy.problem.arithmetic.careful:  # the guard takes about a cycle for each vector
        return 2 * (rows * row_vectors + columns * terms)
    if not _flips_b(strategy):
        return 0
    if strategy.group > 1 and strategy.problem.operands[strategy.a].order[0] != strategy.group_axis:
        row_vectors = terms
    return 2 * MAX_MR * (row_vectors + strategy.lane_count // 4 + 4)


cdef double _lines_of_a(const Strategy *strategy, const Sizes *sizes, double mr) noexcept:
    """That each term takes from the L2 cache, if a micro-panel in place is too scattered to stay in L1."""
    cdef const Array *a = &strategy.problem.operands[strategy.a]
    cdef int64_t line = machine.cpu.line_bytes
    if is_packed(strategy, strategy.a) or not strategy.roles[<int>M] & a.axes:
        return 0
    cdef Reach row = reach(a, sizes.box, strategy.roles[<int>K], line)
    cdef double step = llabs(a.strides[first_in_memory(a, strategy.roles[<int>M])])
    cdef double touched = row.runs * (row.run_bytes + line + (mr - 1) * min(step, row.run_bytes + line))
    return touched / line / sizes.entries[<int>K] if touched > 0.7 * machine.l1_bytes else 0


cdef double count_tiles(Events *events, const Strategy *strategy, Sizes *sizes, double blocks) noexcept:
    cdef int64_t rows = sizes.entries[<int>M], columns = sizes.entries[<int>N]
    cdef double row_tiles = divide_up(rows, strategy.mr)
    cdef double column_tiles = divide_up(columns, _widest(microkernels(strategy), rows))
    cdef double mr = rows / row_tiles, nr = columns / column_tiles, terms = sizes.entries[<int>K]
    if strategy.group > 1:
        terms *= <double>_entries(strategy, sizes.box, strategy.group_axis) / sizes.box[strategy.group_axis]
    cdef double tiles = blocks * sizes.entries[<int>BATCH] * row_tiles * column_tiles, steps = tiles * terms
    cdef double parts = 1 + is_complex(strategy.problem.arithmetic.accumulator), sums = tiles * mr * nr
    cdef int a = strategy.a, b = 3 - a

    cdef double loads = nr + mr * (parts if strategy.lanes == N_LANES else 1)
    cdef double splits = nr * _split_share(strategy, b) + mr * _split_share(strategy, a)
    cdef double slots = mr * nr * strategy.problem.arithmetic.slots
    # B is read again for each tile of rows, and a tile's rows for each tile of columns.
    cdef double all_rows = volume(strategy.problem.extents, strategy.roles[<int>M])
    cdef double b_bytes = columns * terms * vector_bytes(strategy, b)
    cdef double reread = nr * (b_bytes > 0.7 * machine.l1_bytes) * (1 - mr / all_rows)
    if sizes.blocked and strategy.lanes != N_LANES and (mr + nr) * terms * VECTOR_BYTES > machine.l1_bytes:
        reread += mr * (1 - 1 / column_tiles)
    cdef double line_share = VECTOR_BYTES / <double>machine.cpu.line_bytes
    reread *= line_share
    if sizes.blocked and strategy.lanes == N_LANES:
        reread += _lines_of_a(strategy, sizes, mr)
    reread *= machine.cpu.l2_line_slots
    events.multiply_add += steps * max(slots, loads + splits, reread, LATENCY_SLOTS * terms / (terms + 8))
    events.load += steps * loads
    events.split_load += steps * splits
    events.tile += tiles
    events.store += sums * (1 + sizes.accumulated_share)
    events.shuffle += (
        sums * (parts - 1) * 3 + (steps * mr * (parts - 1) * 2 if strategy.lanes != N_LANES else 0)
    )
    if strategy.lanes == K_LANES:
        events.shuffle += tiles * mr * 3 * (nr - 1 + max(lowest(strategy.lane_count) - 1, 0))
    else:
        events.partial_store += sums * (sizes.partial_share if strategy.lane_set else 1)

    if strategy.problem.arithmetic.name:
        events.shuffle += steps * nr * widens(strategy.problem.arithmetic)
        events.multiply_add += (
            tiles / column_tiles * _slots_before_tiles(strategy, mr, columns / row_tiles, terms)
        )

    # Conflicts cost more if the lines are read again, and most if each item takes only a part of each line.
    cdef double lines = (
        line_share if strategy.lanes == N_LANES else 1 if strategy.lanes == K_LANES else 2 / line_share
    )
    count_conflicts(events, strategy, sizes, b, steps * max(nr * lines, 1) * (2 - 1 / row_tiles))
    count_conflicts(events, strategy, sizes, a, steps * (2 if strategy.lanes == N_LANES else mr * lines))
    count_conflicts(events, strategy, sizes, 0, sums * min(lines, 1))
    sizes.has_edge_tiles = columns % <int64_t>column_tiles != 0
    return b_bytes if all_rows > strategy.mr else 0


# Tiles of one size, along the rows or the columns.
cdef struct Band:
    int first
    int count
    int size


cdef inline void _cover(Band *bands, int count, int largest, bint prefers_largest) noexcept:
    """With tiles of two sizes: as equal as they can be, or all of the largest but one."""
    cdef int tiles = (count + largest - 1) // largest, size = (count + tiles - 1) // tiles
    cdef int covered = (count - tiles * (size - 1)) * size
    if prefers_largest and tiles > 1:
        size, covered = largest, count - count % largest
    bands[0] = Band(0, covered, size)
    bands[1] = Band(covered, count - covered, min(count - covered, size - 1))


cdef void _cover_with(Band *bands, int count, const kernel_fn *kernels, int largest, int step) noexcept:
    """With the sizes for which there is a kernel, the largest first."""
    cdef int size, covered = 0
    for size in range(largest, 0, -1):
        if kernels[(size - 1) * step] and count - covered >= size:
            bands[0] = Band(covered, (count - covered) // size * size, size)
            covered += bands.count
            bands += 1


cdef int _per_line(int64_t step) noexcept:
    return max(1, machine.cpu.line_bytes // max(llabs(step), 1))


cdef void _plan_panel_prefetch(TileCall *call, int nr) noexcept:
    """One prefetch per cache line, whether the rows or the sum run along the lines."""
    cdef int rows_per_line = _per_line(call.rows[call.row_count > 1].a - call.rows[0].a)
    call.ahead_term_step = _per_line(call.terms[call.sum.whole > 1].a - call.terms[0].a)
    call.ahead_row_step = max(1, min(rows_per_line, call.mr - 1))
    call.ahead_terms = round_up(divide_up(call.sum.whole, call.column_count // nr), call.ahead_term_step)


cdef bint _has_contiguous_rows(const TileCall *call, int64_t size) noexcept:
    cdef int at
    for at in range(call.sum.whole):
        if call.terms[at].a != at * size:
            return False
    return True


cdef bint _has_contiguous_panels(const TileCall *call, int nr) noexcept:
    cdef int at
    for at in range(call.sum.whole):
        if call.terms[at].b != at * nr * VECTOR_BYTES:
            return False
    for at in range(call.column_count):
        if (
            call.columns[at].bytes < VECTOR_BYTES
            or (at % nr and call.columns[at].b != call.columns[at - 1].b + VECTOR_BYTES)
        ):
            return False
    return True


cdef int _build_tile_tables(Arena arena, TileCall *call, const Strategy *strategy, const int64_t *box,
                            const View *views) except -1:
    cdef Walk walk
    call.items = build_items(arena, &call.item_count, strategy, box, views)
    call.terms = <const Term *>build_terms(arena, &call.sum, strategy, box, views)
    start_walk(&walk, strategy, box, views, M)
    cdef Row *rows = <Row *>allocate(arena, walk.count * sizeof(Row))
    fill_offsets(&rows.output, sizeof(Row), &walk, 0)
    fill_offsets(&rows.a, sizeof(Row), &walk, strategy.a)
    call.rows, call.row_count = rows, walk.count
    start_walk(&walk, strategy, box, views, N)
    cdef Column *columns = <Column *>allocate(arena, walk.count * sizeof(Column))
    fill_offsets(&columns.output, sizeof(Column), &walk, 0)
    fill_offsets(&columns.b, sizeof(Column), &walk, 3 - strategy.a)
    fill_bytes(&columns.bytes, sizeof(Column), &walk)
    call.columns, call.column_count = columns, walk.count
    return 0


cdef const Call *_build_calls(Arena arena, const TileCall *whole, const Arithmetic *arithmetic,
                              const Strategy *strategy, const Schedule *schedule,
                              bint has_panels) except NULL:
    """One call for each size of tile."""
    cdef const Microkernels *tiles = &arithmetic.tiles[<int>strategy.lanes]
    cdef const Call *calls = NULL
    cdef const Row *rows
    cdef TileCall *call
    cdef Band row_bands[MAX_MR + 1]  # each list ends at an empty band
    cdef Band column_bands[MAX_NR + 1]
    cdef const Band *down = row_bands
    cdef const Band *across
    cdef double sum_cycles = (whole.sum.whole + whole.sum.tails + 2) * arithmetic.slots / 2
    memset(row_bands, 0, sizeof(row_bands))
    if arithmetic.name:
        _cover_with(row_bands, whole.row_count, &tiles.kernels[0][0], tiles.mr, MAX_NR)
    else:
        _cover(row_bands, whole.row_count, tiles.mr, False)
    while down.count:
        rows, across = whole.rows + down.first, <Band *>memset(column_bands, 0, sizeof(column_bands))
        if schedule.interleaves_rows:
            rows = <const Row *>interleave(arena, rows, sizeof(Row), down.count, down.size)
        if arithmetic.name:
            _cover_with(column_bands, whole.column_count, &tiles.kernels[down.size - 1][0], MAX_NR, 1)
        else:
            _cover(column_bands, whole.column_count, _widest(tiles, whole.row_count), has_panels)
        while across.count:
            call = <TileCall *>allocate(arena, sizeof(TileCall))
            call[0] = whole[0]
            call.rows, call.row_count, call.mr = rows, down.count, down.size
            call.columns, call.column_count = whole.columns + across.first, across.count
            if schedule.interleaves_rows and strategy.lanes == K_LANES:
                call.columns = <const Column *>interleave(arena, call.columns, sizeof(Column), across.count,
                                                          across.size)
            call.head = Call(
                tiles.kernels[down.size - 1][across.size - 1], calls,
                8 + <int64_t>(down.size * across.size * sum_cycles),
                <int64_t>whole.item_count * (down.count // down.size) * (across.count // across.size),
            )
            if schedule.prefetches_panels:
                _plan_panel_prefetch(call, across.size)
            if (
                whole.has_contiguous_rows and down.size == tiles.mr and across.size == tiles.nr
                and arithmetic.contiguous_tile and not schedule.prefetched
                and _has_contiguous_panels(call, tiles.nr)
            ):
                call.head.kernel = arithmetic.contiguous_tile
            calls, across = &call.head, across + 1
        down += 1
    return calls


cdef const Call *build_tiles(Arena arena, const Strategy *strategy, const Schedule *schedule,
                             const int64_t *box, const View *views) except NULL:
    cdef const Problem *problem = strategy.problem
    cdef const Arithmetic *arithmetic = problem.arithmetic
    cdef const Array *b = &problem.operands[3 - strategy.a]
    cdef bint has_panels = views[3 - strategy.a].panel_vectors != 0
    cdef TileCall whole
    whole.a_operand, whole.ahead_terms = strategy.a, 0
    whole.conjugates_a, whole.conjugates_b = problem.operands[strategy.a].conjugated, b.conjugated
    whole.flips_b = _flips_b(strategy)
    _build_tile_tables(arena, &whole, strategy, box, views)
    whole.has_contiguous_rows = (
        strategy.lanes == N_LANES and _has_contiguous_rows(&whole, problem.operands[0].size)
    )
    cdef const Call *calls = _build_calls(arena, &whole, arithmetic, strategy, schedule, has_panels)
    if not arithmetic.careful:
        return calls
    return guard_range(arena, &whole, strategy.lanes, calls,
                       _build_calls(arena, &whole, arithmetic.careful, strategy, schedule, has_panels))
