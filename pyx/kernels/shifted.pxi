# A matrix product in the log semiring, by the ordinary micro-kernel.
#
# Each row of A and each column of B is shifted by its largest value in the block, and exponentiated. Then the
# logarithm of a sum of products, plus the two shifts, is the result. A factor too small for that is raised to
# a floor, so nothing underflows, and a sum is 0 only if every term is -inf. Where a sum is so small that the
# floor may show in it, that one vector is computed again, term by term.

cdef enum:
    SHIFTED_NR = REGISTERS // 8


cdef struct Shifting:
    int scale  # each factor is times 2**scale, so that products use the upper half of the range too
    double floor  # the logarithm of the least factor, whose square is still a normal number
    double trusted  # and of the least sum in which 1,024 such factors make less than a rounding error
    double largest  # finite number


cdef inline Shifting _shifting(const reals *_) noexcept nogil:
    return Shifting(56, -82, -58, FLT_MAX) if reals is floats else Shifting(500, -700, -656, DBL_MAX)


# One tile's place in a block.
cdef struct ShiftedTile:
    const TileCall *call
    char *output
    const char *a
    const char *b
    const Row *rows
    const Column *columns
    int mr
    int nr
    bint accumulate


cdef inline bits _is_less(reals one, reals other) noexcept nogil:
    return less_bits(<bits>one, <bits>other, element_size(&one, False))


cdef inline bint _any_lane(bits mask) noexcept nogil:
    cdef uint64_t words[8]  # for the widest vector
    cdef int at
    store_bits(<char *>words, mask)
    for at in range(1, VECTOR_BYTES // 8):
        words[0] |= words[at]
    return words[0] != 0


cdef inline reals _factor(reals value, reals shift) noexcept nogil:
    cdef Shifting limits = _shifting(&value)
    cdef reals factor = scaled_exp(pick(<reals>(value - shift), constant(value, limits.floor), False),
                                   limits.scale)
    return <reals>select_bits(_is_less(constant(value, -INFINITY), value), <bits>factor, zero_bits())


cdef void _exponentiate(reals *values, int64_t count, int64_t step, const reals *shift) noexcept nogil:
    """Two at a time, since the core does not look far enough ahead to overlap them."""
    cdef reals one, other, by = shift[0]
    cdef reals *last = values + (count - 1) * step
    while values < last:
        one, other = _factor(values[0], by), _factor(values[step], by)
        values[0], values[step] = one, other
        values += 2 * step
    if values == last:
        values[0] = _factor(values[0], by)


cdef inline int _panel_width(const TileCall *call, int column) noexcept nogil:
    return SHIFTED_NR if column < call.column_count - call.column_count % SHIFTED_NR else 1


cdef inline void _shift_columns(reals *panels, const TileCall *call, const char *b) noexcept nogil:
    """Pack B's factors in micro-panels. Each ends with its shifts, as if they were one more term."""
    cdef int64_t terms = call.sum.whole, term
    cdef int at, width, first = 0
    cdef const Column *column
    cdef reals value, shift
    while first < call.column_count:
        width = _panel_width(call, first)
        for at in range(width):
            column = &call.columns[first + at]
            clear(&shift, MAX_PLUS)
            for term in range(terms):
                load(&value, b + column.b + call.terms[term].b, column.bytes < VECTOR_BYTES, column.bytes)
                add(&shift, value, MAX_PLUS)
                panels[term * width + at] = value
            panels[terms * width + at] = shift
            _exponentiate(panels + at, terms, width, panels + terms * width + at)
        panels += (terms + 1) * width
        first += width


cdef inline void _shift_row(reals *row, reals *shift, int64_t vectors, const TileCall *call, const char *a,
                            bint is_contiguous) noexcept nogil:
    cdef int64_t at, size = element_size(row, False)
    cdef reals highest
    clear(&highest, MAX_PLUS)
    row[vectors - 1] = highest
    if is_contiguous:
        memcpy(row, a + call.terms.a, call.sum.whole * size)
    for at in range(0 if is_contiguous else call.sum.whole):
        memcpy(<char *>row + at * size, a + call.terms[at].a, size)
    for at in range(vectors):
        add(&highest, row[at], MAX_PLUS)
    total_lanes(&highest, MAX_PLUS)
    shift[0] = highest
    _exponentiate(row, vectors, 1, shift)


cdef inline void _multiply_factors(reals *results, int mr, int nr, const Panels *panels,
                                   int terms) noexcept nogil:
    cdef reals sums[MAX_MR * MAX_NR]
    cdef int at
    for at in range(mr * nr):
        clear(&sums[at], REAL)
    _multiply_contiguous(&sums[0], Tile(REAL, N_LANES, mr, nr, True, False, not_narrow()), panels, terms)
    for at in range(mr * nr):
        results[at] = sums[at]


cdef void _multiply_tile(reals *sums, int mr, int nr, const Panels *panels, int terms) noexcept nogil:
    """It may compute more rows than `mr`."""
    if nr == 1:
        _multiply_factors(sums, MAX_MR, 1, panels, terms)
    elif mr > 4:
        _multiply_factors(sums, MAX_MR, SHIFTED_NR, panels, terms)
    else:
        _multiply_factors(sums, 4, SHIFTED_NR, panels, terms)


cdef void _sum_by_terms(reals *result, const TileCall *call, const char *a, const char *b,
                        int size) noexcept nogil:
    cdef reals terms[LOG_TERMS]
    cdef reals left, right, highest, peak, weights
    cdef int at, count, first = 0
    while first < call.sum.whole:
        count = min(call.sum.whole - first, LOG_TERMS)
        clear(&highest, MAX_PLUS)
        for at in range(count):
            splat(&left, a + call.terms[first + at].a, False)
            load(&right, b + call.terms[first + at].b, size < VECTOR_BYTES, size)
            terms[at] = left + right
            add(&highest, terms[at], MAX_PLUS)
        weigh_terms(&peak, &weights, &terms[0], count, &highest, first == 0)
        first += count
    result[0] = log_of_sum(peak, weights)


cdef void _finish_tile(reals *sums, const ShiftedTile *tile, const reals *row_shifts,
                       const reals *column_shifts) noexcept nogil:
    """In several short loops, whose turns the core can overlap."""
    cdef Shifting limits = _shifting(sums)
    cdef reals logs[MAX_MR * MAX_NR]
    cdef reals old[MAX_MR * MAX_NR]
    cdef reals shift, zero = constant(sums[0], -INFINITY), trusted = constant(sums[0], limits.trusted)
    cdef bits has_terms, is_doubtful
    cdef const Column *column
    cdef int at, row, place
    for at in range(tile.mr * tile.nr):
        logs[at] = scaled_log(sums[at], 2 * limits.scale)
    for row in range(tile.mr):
        for place in range(tile.nr):
            at, column = row * tile.nr + place, &tile.columns[place]
            shift, old[at] = row_shifts[row] + column_shifts[place], zero
            if tile.accumulate:
                load(&old[at], tile.output + tile.rows[row].output + column.output, True, column.bytes)
            has_terms = _is_less(constant(zero, 0), sums[at])
            # The floor does not show beside a large enough old value either.
            is_doubtful = _is_less(pick(<reals>(old[at] - shift), logs[at], False), trusted)
            is_doubtful = select_bits(has_terms, is_doubtful, has_terms)
            if _any_lane(<bits>(<longs>is_doubtful | <longs>_is_less(constant(zero, limits.largest), shift))):
                _sum_by_terms(&logs[at], tile.call, tile.a + tile.rows[row].a, tile.b + column.b,
                              column.bytes)
            else:
                logs[at] = <reals>select_bits(has_terms, <bits>logs[at], <bits>zero) + shift
    if tile.accumulate:
        add_logs_of(&logs[0], &old[0], tile.mr * tile.nr)
    for row in range(tile.mr):
        for place in range(tile.nr):
            write_vector(tile.output + tile.rows[row].output + tile.columns[place].output,
                         logs[row * tile.nr + place], REAL, True, tile.columns[place].bytes, False)


cdef inline void _run_shifted(reals *scratch, const TileCall *call, char **data, bint accumulate,
                              Prefetcher *prefetcher) noexcept nogil:
    """The scratch holds B's micro-panels, and then MAX_MR rows of A."""
    cdef int64_t terms = call.sum.whole, size = element_size(scratch, False)
    cdef int64_t row_vectors = (terms * size - 1) // VECTOR_BYTES + 1
    cdef reals *rows = scratch + call.column_count * (terms + 1)
    cdef reals *panel
    cdef reals row_shifts[MAX_MR]
    cdef reals sums[MAX_MR * MAX_NR]
    cdef const Item *item
    cdef Panels panels
    cdef ShiftedTile tile
    cdef bint is_contiguous = True
    cdef int at, index
    for at in range(terms):
        is_contiguous &= call.terms[at].a == call.terms.a + at * size
    tile.call, tile.accumulate = call, accumulate
    for index in range(call.item_count):
        item = item_at(call.items, index, 2)
        tile.output, tile.rows = data[0] + item.output, call.rows
        tile.a, tile.b = data[call.a_operand] + item.inputs[0], data[3 - call.a_operand] + item.inputs[1]
        _shift_columns(scratch, call, tile.b)
        while tile.rows < call.rows + call.row_count:
            tile.mr, tile.columns = min(call.rows + call.row_count - tile.rows, MAX_MR), call.columns
            for at in range(tile.mr):
                _shift_row(rows + at * row_vectors, &row_shifts[at], row_vectors, call,
                           tile.a + tile.rows[at].a, is_contiguous)
            for at in range(MAX_MR):
                panels.rows[at] = <char *>(rows + min(at, tile.mr - 1) * row_vectors)
            while tile.columns < call.columns + call.column_count:
                tile.nr = _panel_width(call, tile.columns - call.columns)
                panel = scratch + (tile.columns - call.columns) * (terms + 1)
                panels.columns[0] = <char *>panel
                _multiply_tile(&sums[0], tile.mr, tile.nr, &panels, terms)
                _finish_tile(&sums[0], &tile, &row_shifts[0], panel + terms * tile.nr)
                report_work(prefetcher, call.head.work)
                tile.columns += tile.nr
            tile.rows += tile.mr


cdef void shifted_floats(const Call *call, char **data, bint accumulate,
                         Prefetcher *prefetcher) noexcept nogil:
    _run_shifted(<floats *>data[3], <const TileCall *>call, data, accumulate, prefetcher)


cdef void shifted_doubles(const Call *call, char **data, bint accumulate,
                          Prefetcher *prefetcher) noexcept nogil:
    _run_shifted(<doubles *>data[3], <const TileCall *>call, data, accumulate, prefetcher)
