# The micro-kernel, and the loops round it: a tile of MR by NR sums stays in registers while A and B go past.
#
# With N_LANES it is GEMM's usual one, in which one element of A meets a vector of B. With BATCH_LANES it
# does as many small products at once as there are lanes, and with K_LANES it does dot products. A complex
# row takes two rows of sums, one for each part of A, so the inner loop is all real multiply-adds, and
# conjugation is only a choice of signs at the end.

# Constants, in each instance of the kernel.
cdef struct Tile:
    Product product
    Lanes lanes
    int mr
    int nr
    bint contiguous  # the micro-panels are read from end to end, so the table of terms is not
    bint keeps_nan  # in a tropical sum, at twice the cost
    Narrow narrow


# Where a tile's inputs begin.
cdef struct Panels:
    const char *rows[MAX_MR]
    const char *columns[MAX_NR]
    int bytes[MAX_NR]  # in each column's vector
    # For a dot product of bytes:
    bits flip  # of each vector of B
    const uint32_t *starts  # of each row's sums


cdef inline int _parts(Tile tile) noexcept nogil:
    return 2 if tile.product == COMPLEX else 1


cdef inline void _multiply_row(vectored *sums, Tile tile, int row, const Panels *panels, int64_t offset,
                               const vectored *b, bint partial) noexcept nogil:
    cdef const char *at
    cdef vectored a, term
    cdef int column, part = row % _parts(tile)
    if row >= tile.mr * _parts(tile):
        return
    at = panels.rows[row // _parts(tile)] + offset
    if tile.lanes == N_LANES:
        splat(&a, at + part * element_size(sums, False), False)
    elif vectored in words and tile.narrow.a_size and partial:
        a = <vectored>load_bytes(at, panels.bytes[0])
    else:
        load(&a, at, partial, panels.bytes[0])
        if tile.product == COMPLEX:
            spread_part(&a, a, part)
    for column in range(tile.nr):
        if tile.keeps_nan:
            term = a
            multiply(&term, b[column], tile.product)
            add(&sums[row * tile.nr + column], term, tile.product)
        elif vectored in words and tile.narrow.dot != NO_DOT:
            term = <vectored>dot(tile.narrow.dot, <bits>sums[row * tile.nr + column], <bits>a,
                                 <bits>b[column])
            sums[row * tile.nr + column] = term
        else:
            multiply_add(&sums[row * tile.nr + column], a, b[column], tile.product)


cdef inline void _multiply_term(vectored *sums, Tile tile, const Panels *panels, Term term,
                                bint partial) noexcept nogil:
    cdef vectored b[MAX_NR]
    cdef const char *at
    cdef int column
    for column in range(tile.nr):
        at = panels.columns[0] + column * VECTOR_BYTES if tile.contiguous else panels.columns[column]
        at += term.b
        if vectored in words and tile.narrow.a_size:
            b[column] = <vectored>load_narrow(tile.narrow, at, partial, panels.bytes[column], panels.flip)
        else:
            load(&b[column], at, partial, panels.bytes[column])
    # Written out, because GCC unrolls a loop too late to keep the sums in registers.
    _multiply_row(sums, tile, 0, panels, term.a, b, partial)
    _multiply_row(sums, tile, 1, panels, term.a, b, partial)
    _multiply_row(sums, tile, 2, panels, term.a, b, partial)
    _multiply_row(sums, tile, 3, panels, term.a, b, partial)
    _multiply_row(sums, tile, 4, panels, term.a, b, partial)
    _multiply_row(sums, tile, 5, panels, term.a, b, partial)


cdef inline void _multiply_terms(vectored *sums, Tile tile, const Panels *panels, const Term *term, int count,
                                 bint partial, Pauses pauses) noexcept nogil:
    """Add the products of at least one term."""
    cdef const Term *end = term + count
    cdef const Term *pause = term + min(pauses.terms, count)
    while True:
        _multiply_term(sums, tile, panels, term[0], partial)
        term += 1
        if likely(term < pause):
            continue
        if likely(term == end):
            return
        pause_sum(pauses)
        pause = min(term + pauses.terms, end)


cdef inline void _multiply_contiguous(vectored *sums, Tile tile, const Panels *panels,
                                      int count) noexcept nogil:
    cdef int64_t at, size = element_size(sums, tile.product == COMPLEX)
    for at in range(count):
        _multiply_term(sums, tile, panels, Term(at * size, at * tile.nr * VECTOR_BYTES), False)


cdef inline void _join_parts(vectored *sums, Tile tile, const vectored *patterns) noexcept nogil:
    """Make each complex row from its two rows of sums."""
    cdef vectored real, imaginary
    cdef int row, column
    for row in range(tile.mr):
        for column in range(tile.nr):
            real = sums[2 * row * tile.nr + column]
            imaginary = sums[(2 * row + 1) * tile.nr + column]
            swap_parts(&imaginary)
            multiply(&real, patterns[0], REAL)
            multiply_add(&real, imaginary, patterns[1], REAL)
            sums[row * tile.nr + column] = real


cdef inline void _write_row(vectored *sums, Tile tile, int row, char **starts, const Row *rows,
                            const int *bytes, bint partial, bint accumulate) noexcept nogil:
    if row >= tile.mr:
        return
    cdef char *targets[MAX_NR]
    cdef int column
    for column in range(tile.nr):
        targets[column] = starts[column] + rows[row].output
    if tile.lanes == K_LANES:
        write_totals(targets, &sums[row * tile.nr], tile.nr, tile.product, accumulate)
        return
    for column in range(tile.nr):
        write_vector(targets[column], sums[row * tile.nr + column], tile.product, partial, bytes[column],
                     accumulate)


cdef inline void _write_tile(vectored *sums, Tile tile, char **starts, const Row *rows, const int *bytes,
                             bint partial, bint accumulate) noexcept nogil:
    # Written out, as in `_multiply_term`.
    _write_row(sums, tile, 0, starts, rows, bytes, partial, accumulate)
    _write_row(sums, tile, 1, starts, rows, bytes, partial, accumulate)
    _write_row(sums, tile, 2, starts, rows, bytes, partial, accumulate)
    _write_row(sums, tile, 3, starts, rows, bytes, partial, accumulate)
    _write_row(sums, tile, 4, starts, rows, bytes, partial, accumulate)
    _write_row(sums, tile, 5, starts, rows, bytes, partial, accumulate)


cdef inline void _write_partial_tile(vectored *sums, Tile tile, char **starts, const Row *rows,
                                     const int *bytes) noexcept nogil:
    """A partial store may take several branches. Vectors of one length get code for it, which has none."""
    cdef int same[MAX_NR]
    cdef int column, lanes, size = element_size(sums, tile.product == COMPLEX)
    cdef bint is_uniform = STORES_IN_PIECES and size >= 4 and tile.lanes == N_LANES and not tile.narrow.a_size
    for column in range(tile.nr):
        is_uniform &= bytes[column] == bytes[0]
    if not is_uniform:
        _write_tile(sums, tile, starts, rows, bytes, True, False)
        return
    for lanes in range(1, VECTOR_BYTES // size):
        if bytes[0] == lanes * size:
            same[0] = same[1] = same[2] = same[3] = lanes * size
            _write_tile(sums, tile, starts, rows, same, True, False)


cdef inline void _microkernel(vectored *sums, Tile tile, const TileCall *call, char *output,
                              const Panels *panels, const Row *rows, const Column *columns,
                              const vectored *patterns, bint accumulate, Pauses pauses) noexcept nogil:
    cdef char *starts[MAX_NR]
    cdef bint partial = False
    cdef int row, column
    for row in range(tile.mr * _parts(tile)):
        for column in range(tile.nr):
            if not is_byte_dot(tile.narrow.dot):
                clear(&sums[row * tile.nr + column], tile.product)
            elif tile.lanes == K_LANES:
                sums[row * tile.nr + column] = <vectored>first_bits(<const char *>&panels.starts[row], 4)
            else:
                splat(&sums[row * tile.nr + column], <const char *>&panels.starts[row], False)
    for column in range(0 if tile.contiguous else tile.nr):
        partial |= panels.bytes[column] < VECTOR_BYTES
    if tile.contiguous:
        _multiply_contiguous(sums, tile, panels, call.sum.whole)
    elif tile.lanes == K_LANES:
        if call.sum.whole:
            _multiply_terms(sums, tile, panels, call.terms, call.sum.whole, False, pauses)
        if call.sum.tails:
            _multiply_terms(sums, tile, panels, call.terms + call.sum.whole, call.sum.tails, True, pauses)
    elif partial:
        _multiply_terms(sums, tile, panels, call.terms, call.sum.whole, True, pauses)
    else:
        _multiply_terms(sums, tile, panels, call.terms, call.sum.whole, False, pauses)
    if tile.product == COMPLEX:
        _join_parts(sums, tile, patterns)
    for column in range(tile.nr):
        starts[column] = output + columns[column].output
    if accumulate or tile.lanes == K_LANES:
        _write_tile(sums, tile, starts, rows, panels.bytes, not tile.contiguous, accumulate)
    elif not partial:  # unmasked where it can be, since the hardware prefetches only for plain stores
        _write_tile(sums, tile, starts, rows, panels.bytes, False, False)
    else:
        _write_partial_tile(sums, tile, starts, rows, panels.bytes)


cdef void _prefetch_panels(const TileCall *call, int nr, const char *output, const char *a, const Row *rows,
                           const Column *columns) noexcept nogil:
    """Before a long sum, prefetch its tile of the output and a share of the next micro-panel of A."""
    cdef int row, column
    for row in range(call.mr):
        for column in range(nr):
            prefetch(output + rows[row].output + columns[column].output + columns[column].bytes - 1, 0, 3)
        prefetch(output + rows[row].output + columns.output, 0, 3)
    rows += call.mr
    if rows == call.rows + call.row_count:
        return
    cdef int term = (columns - call.columns) // nr * call.ahead_terms
    cdef int end = min(term + call.ahead_terms, call.sum.whole)
    while term < end:
        row = 0
        while row < call.mr:
            prefetch(a + rows[row].a + call.terms[term].a, 0, 2)
            row += call.ahead_row_step
        term += call.ahead_term_step


cdef inline void run_tiles(vectored *sums, Tile tile, const TileCall *original, char **data, bint accumulate,
                           Prefetcher *prefetcher) noexcept nogil:
    """The macro-kernel. A micro-panel of A stays in the L1 cache while those of B come from L2."""
    cdef TileCall call = original[0]  # a copy that no store can alias
    cdef Pauses pauses = plan_pauses(prefetcher, call.head.work, call.sum)
    cdef Panels panels
    cdef vectored patterns[2]
    cdef char *output
    cdef const char *a
    cdef const char *b
    cdef char *corners[3]
    corners[0], corners[1], corners[2] = data[0], data[call.a_operand], data[3 - call.a_operand]
    cdef const Item *item = call.items
    cdef const Row *rows
    cdef const Column *columns
    cdef int at, a_sign = 1 - 2 * call.conjugates_a, b_sign = 1 - 2 * call.conjugates_b
    cdef uint32_t starts[MAX_MR]
    if is_byte_dot(tile.narrow.dot):
        panels.flip, panels.starts = sign_bits(call.flips_b), &starts[0]
        for at in range(MAX_MR):
            starts[at] = 0
    if tile.product == COMPLEX:
        signs(&patterns[0], 1, b_sign)
        signs(&patterns[1], -a_sign * b_sign, a_sign)
    while item < item_at(call.items, call.item_count, 2):
        output, a, b = corners[0] + item.output, corners[1] + item.inputs[0], corners[2] + item.inputs[1]
        rows = call.rows
        while rows < call.rows + call.row_count:
            for at in range(tile.mr):
                panels.rows[at] = a + rows[at].a
            if is_byte_dot(tile.narrow.dot) and call.flips_b:
                undo_flips(tile.narrow.dot, starts, original, tile.lanes, a, rows)
            columns = call.columns
            while columns < call.columns + call.column_count:
                # A large tile finds its rows anew, or GCC spills them into the vector unit, which is busy.
                for at in range(tile.mr if tile.mr + tile.nr > 8 else 0):
                    panels.rows[at] = a + rows[at].a
                for at in range(tile.nr):
                    panels.columns[at] = b + columns[at].b
                    if tile.lanes == N_LANES:
                        panels.bytes[at] = columns[at].bytes
                    else:
                        panels.bytes[at] = item.bytes if tile.lanes == BATCH_LANES else call.sum.tail_bytes
                if tile.lanes == N_LANES and call.ahead_terms:
                    _prefetch_panels(original, tile.nr, output, a, rows, columns)
                _microkernel(sums, tile, &call, output, &panels, rows, columns, patterns, accumulate, pauses)
                report_work(prefetcher, call.head.work)
                columns += tile.nr
            rows += tile.mr
        item = item_at(item, 1, 2)


cdef bint _take_invalid_flag() noexcept nogil:
    cdef bint raised = fetestexcept(FE_INVALID)
    if raised:
        feclearexcept(FE_INVALID)
    return raised


cdef void restore_nans(kernel_fn careful, const Call *original, char **data) noexcept nogil:
    """After tropical tiles that may have left a NaN out. It does no harm to add the other terms twice."""
    cdef TileCall call
    if _take_invalid_flag():
        call = (<const TileCall *>original)[0]
        call.ahead_terms = 0
        careful(&call.head, data, True, NULL)
        _take_invalid_flag()
