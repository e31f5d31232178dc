# Kernels for batches of small blocks in double precision, with a row of a block in one vector.
#
# Four doubles to a vector do not repay the loads and stores that small_blocks.pxi spends on its buffer. These
# two keep everything in registers. Rows are short, so they use vectors of four doubles on any CPU. They load
# whole vectors, which may reach into the next block, so the last blocks go through padded copies.

cdef extern from "simd.h" nogil:
    ctypedef double quad "st_quad"
    quad shuffle "st_quad_shuffle"(quad, quad, int, int, int, int)
    quad quad_of "st_quad_of"(double, double, double, double)
    quad pair_at "st_quad_pair"(const char *at)
    void keep "st_quad_keep"(quad)
    quad masked "st_quad_and"(quad, quad)

cdef int64_t[8] QUAD_MASKS = [-1, -1, -1, -1, 0, 0, 0, 0]


cdef inline void _load_quad(quad *value, const char *at) noexcept nogil:
    cdef quad loaded
    memcpy(&loaded, at, QUAD_BYTES)
    keep(loaded)
    value[0] = loaded


cdef inline void _splat_quad(quad *value, const char *at, bint complex_) noexcept nogil:
    cdef double real
    memcpy(&real, at, 8)
    value[0] = pair_at(at) if complex_ else quad_of(real, real, real, real)


cdef inline void _store_quad(char *at, const quad *value, int reals) noexcept nogil:
    """Only its first `reals`."""
    cdef quad whole = value[0], upper = shuffle(whole, whole, 2, 3, 2, 3)
    memcpy(at, &whole, QUAD_BYTES if reals == 4 else 16)
    if reals == 3:
        memcpy(at + 16, &upper, 8)


cdef inline void _times_i(quad *result, const quad *value) noexcept nogil:
    result[0] = shuffle(value[0], value[0], 1, 0, 3, 2) * quad_of(-1, 1, -1, 1)


cdef inline void _multiply_quad(quad *product, const quad *factor, bint complex_) noexcept nogil:
    cdef quad turned, value = product[0]
    if complex_:
        _times_i(&turned, factor)
        product[0] = shuffle(value, value, 0, 0, 2, 2) * factor[0]
        product[0] = product[0] + shuffle(value, value, 1, 1, 3, 3) * turned
    else:
        product[0] = value * factor[0]


# Constants, in each instance of the product's loop.
cdef struct RowLoop:
    bint complex_
    int terms
    int reals  # of the output, in one vector
    bint transposes
    int rows  # 0 for any number
    bint scales


cdef inline void _load_transposed(quad *columns, const char *at, int64_t step, RowLoop loop) noexcept nogil:
    """A square of elements. Its last row stands in for those that it lacks."""
    cdef quad a, b, c, d, even, odd
    if loop.terms == 2 and loop.reals == 2:
        a, b = pair_at(at), pair_at(at + step)
        columns[0], columns[1] = shuffle(a, b, 0, 4, 2, 6), shuffle(a, b, 1, 5, 3, 7)
        return
    _load_quad(&a, at)
    _load_quad(&b, at + step)
    if loop.complex_:
        columns[0], columns[1] = shuffle(a, b, 0, 1, 4, 5), shuffle(a, b, 2, 3, 6, 7)
        return
    c = d = b
    if loop.reals > 2:
        _load_quad(&c, at + 2 * step)
        d = c
    if loop.reals > 3:
        _load_quad(&d, at + 3 * step)
    even, odd = shuffle(a, b, 0, 4, 2, 6), shuffle(a, b, 1, 5, 3, 7)
    a, b = shuffle(c, d, 0, 4, 2, 6), shuffle(c, d, 1, 5, 3, 7)
    columns[0], columns[1] = shuffle(even, a, 0, 1, 4, 5), shuffle(odd, b, 0, 1, 4, 5)
    columns[2], columns[3] = shuffle(even, a, 2, 3, 6, 7), shuffle(odd, b, 2, 3, 6, 7)


cdef inline void _load_b(quad *rows, const char *b, int64_t step, RowLoop loop) noexcept nogil:
    """A vector for each term and, if complex, i times that after all those."""
    cdef int at, square, size = 8 << loop.complex_, lanes = QUAD_BYTES // size
    cdef quad mask
    _load_quad(&mask, <const char *>QUAD_MASKS + QUAD_BYTES - 8 * loop.reals)
    for square in range((loop.terms + lanes - 1) // lanes if loop.transposes else 0):
        at = max(min(square * lanes, loop.terms - lanes), 0)
        _load_transposed(&rows[at], b + at * size, step, loop)
    for at in range(0 if loop.transposes else loop.terms):
        if loop.reals == 2:
            rows[at] = pair_at(b + at * step)
        else:
            _load_quad(&rows[at], b + at * step)
        if loop.reals == 3:  # what lies beyond must not raise a status flag
            rows[at] = masked(rows[at], mask)
    for at in range(loop.terms if loop.complex_ else 0):
        _times_i(&rows[loop.terms + at], &rows[at])


cdef inline void _combine_rows(char *output, const char *a, int64_t step, const quad *rows,
                               const char *scale, RowLoop loop) noexcept nogil:
    cdef quad factor, total = quad_of(0, 0, 0, 0)
    cdef int at
    for at in range(loop.terms):
        _splat_quad(&factor, a + at * step, False)
        total = total + factor * rows[at]
        if loop.complex_:
            _splat_quad(&factor, a + at * step + 8, False)
            total = total + factor * rows[loop.terms + at]
    if loop.scales:
        _splat_quad(&factor, scale, loop.complex_)
        _multiply_quad(&total, &factor, loop.complex_)
        total = total + quad_of(0, 0, 0, 0)  # a sum is never -0
    _store_quad(output, &total, loop.reals)


cdef inline void _multiply_blocks(const RowsCall *call, char **data, int64_t count,
                                  RowLoop loop) noexcept nogil:
    """One vector of columns of each product. B's rows stay in registers, and A's elements are splatted."""
    cdef quad rows[2 * MAX_ROW_TERMS]
    cdef char *output = data[0]
    cdef char *end = output + count * call.steps[0]
    cdef const char *a = data[1]
    cdef const char *b = data[2]
    cdef const char *scale = data[3]
    cdef int64_t row, output_row = call.output_row, a_row = call.a_row
    while likely(output < end):
        _load_b(rows, b, call.b_step, loop)
        for row in range(loop.rows or call.row_count):
            _combine_rows(output, a + row * a_row, call.a_term, rows, scale, loop)
            output += output_row
        a, b, scale = a + call.steps[1], b + call.steps[2], scale + call.steps[2 + loop.scales]


cdef inline void _multiply_with_rows(const RowsCall *call, char **data, int64_t count, bint complex_,
                                     int terms, int reals, bint transposes) noexcept nogil:
    """A loop over a few rows costs as much as they do, so those of a square are written out."""
    if call.input_count == 3:
        _multiply_blocks(call, data, count, RowLoop(complex_, terms, reals, transposes, 1, True))
    elif call.row_count == 1:
        _multiply_blocks(call, data, count, RowLoop(complex_, terms, reals, transposes, 1, False))
    elif terms == reals >> complex_ and call.row_count == terms:
        _multiply_blocks(call, data, count, RowLoop(complex_, terms, reals, transposes, terms, False))
    else:
        _multiply_blocks(call, data, count, RowLoop(complex_, terms, reals, transposes, 0, False))


cdef inline void _multiply_with_reals(const RowsCall *call, char **data, int64_t count, bint complex_,
                                      int terms, int reals) noexcept nogil:
    if terms > 1 and call.transposes:
        _multiply_with_rows(call, data, count, complex_, terms, reals, True)
    else:
        _multiply_with_rows(call, data, count, complex_, terms, reals, False)


cdef inline void _multiply_with_terms(const RowsCall *call, char **data, int64_t count, int terms,
                                      bint complex_) noexcept nogil:
    if call.term_count != terms:
        return
    if complex_ or call.output_row >= QUAD_BYTES:
        _multiply_with_reals(call, data, count, complex_, terms, 4)
    elif call.output_row == 24:
        _multiply_with_reals(call, data, count, complex_, terms, 3)
    else:
        _multiply_with_reals(call, data, count, complex_, terms, 2)


cdef inline void _run_products(const RowsCall *original, char **data, int64_t count,
                               bint complex_) noexcept nogil:
    """A row's last vector overlaps the one before."""
    cdef RowsCall call = original[0]  # a copy that no store can alias
    cdef int64_t part, column, row_bytes = call.output_row
    cdef char *starts[4]
    starts[1], starts[3] = data[1], data[call.input_count]
    if call.row_count == 1 and not call.steps[2] and call.input_count == 2:  # the whole batch is one A
        call.row_count, call.a_row, call.steps[0] = count, call.steps[1], count * call.steps[0]
        count = 1
    for part in range((row_bytes + QUAD_BYTES - 1) // QUAD_BYTES):
        column = max(min(part * QUAD_BYTES, row_bytes - QUAD_BYTES), 0)
        starts[0] = data[0] + column
        starts[2] = data[2] + (column // (8 << complex_) * call.b_step if call.transposes else column)
        _multiply_with_terms(&call, starts, count, 1, complex_)
        _multiply_with_terms(&call, starts, count, 2, complex_)
        _multiply_with_terms(&call, starts, count, 3, complex_)
        _multiply_with_terms(&call, starts, count, 4, complex_)
        _multiply_with_terms(&call, starts, count, 5, complex_)
        _multiply_with_terms(&call, starts, count, 6, complex_)


cdef inline void _add_row_product(quad *total, char **starts, const RowsCall *call, const RowTerm *term,
                                  int block, int inputs, int vectors, bint complex_) noexcept nogil:
    """Lanes past the row's end are cleared in each factor, for the status flags' sake, and stay 0."""
    cdef quad product, factor, mask
    cdef const char *at
    cdef int index
    _load_quad(&mask, <const char *>QUAD_MASKS + term.unused_bytes)
    for index in range(inputs):
        at = starts[index + 1] + term.offsets[index] + block * call.steps[index + 1]
        if index < vectors:
            _load_quad(&factor, at)
        else:
            _splat_quad(&factor, at, complex_)
        factor = masked(factor, mask)
        if index:
            _multiply_quad(&product, &factor, complex_)
        else:
            product = factor
    total[0] = total[0] + product


cdef inline void _reduce_blocks(const RowsCall *call, char **data, int64_t count, int inputs, int vectors,
                                bint complex_) noexcept nogil:
    """Four blocks at a time, whose totals share their shuffles."""
    cdef quad a, b, c, d
    cdef char *starts[4]
    cdef const RowTerm *term
    cdef int index
    if call.input_count != inputs or call.vector_inputs != vectors:
        return
    for index in range(inputs + 1):
        starts[index] = data[index]
    while count > 0:
        a = b = c = d = quad_of(0, 0, 0, 0)
        for term in call.terms[:call.term_count]:
            for index in range(inputs if call.prefetches else 0):
                prefetch(starts[index + 1] + term.ahead[index], 0, 3)
                prefetch(starts[index + 1] + term.ahead[index] + 64, 0, 3)
            _add_row_product(&a, starts, call, term, 0, inputs, vectors, complex_)
            _add_row_product(&b, starts, call, term, 1, inputs, vectors, complex_)
            _add_row_product(&c, starts, call, term, 2, inputs, vectors, complex_)
            _add_row_product(&d, starts, call, term, 3, inputs, vectors, complex_)
        if complex_:
            a = shuffle(a, b, 0, 1, 6, 7) + shuffle(a, b, 2, 3, 4, 5)
            c = shuffle(c, d, 0, 1, 6, 7) + shuffle(c, d, 2, 3, 4, 5)
            memcpy(starts[0] + QUAD_BYTES, &c, QUAD_BYTES)
        else:
            a = shuffle(a, b, 0, 4, 2, 6) + shuffle(a, b, 1, 5, 3, 7)
            c = shuffle(c, d, 0, 4, 2, 6) + shuffle(c, d, 1, 5, 3, 7)
            a = shuffle(a, c, 0, 1, 6, 7) + shuffle(a, c, 2, 3, 4, 5)
        memcpy(starts[0], &a, QUAD_BYTES)
        for index in range(inputs + 1):
            starts[index] += DOT_BLOCKS * call.steps[index]
        count -= DOT_BLOCKS


cdef inline void _run_dots(const RowsCall *original, char **data, int64_t count,
                           bint complex_) noexcept nogil:
    cdef RowsCall call = original[0]
    _reduce_blocks(&call, data, count, 1, 1, complex_)
    _reduce_blocks(&call, data, count, 2, 1, complex_)
    _reduce_blocks(&call, data, count, 2, 2, complex_)
    _reduce_blocks(&call, data, count, 3, 1, complex_)
    _reduce_blocks(&call, data, count, 3, 2, complex_)
    _reduce_blocks(&call, data, count, 3, 3, complex_)


cdef void _real_products(const RowsCall *call, char **data, int64_t count) noexcept nogil:
    _run_products(call, data, count, False)


cdef void _complex_products(const RowsCall *call, char **data, int64_t count) noexcept nogil:
    _run_products(call, data, count, True)


cdef void _real_dots(const RowsCall *call, char **data, int64_t count) noexcept nogil:
    _run_dots(call, data, count, False)


cdef void _complex_dots(const RowsCall *call, char **data, int64_t count) noexcept nogil:
    _run_dots(call, data, count, True)


cdef inline char *_padded(char *room, const char *blocks, const RowsCall *call, int place,
                          int64_t count) noexcept nogil:
    cdef int64_t size = (count - 1) * call.steps[place] + call.spans[place]
    memset(room + size, 0, (DOT_BLOCKS - count) * call.steps[place] + QUAD_BYTES)
    return <char *>memcpy(room, blocks, size)


cdef void small_rows(const Call *head, char **data, bint _accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef const RowsCall *call = <const RowsCall *>head
    cdef void (*run)(const RowsCall *, char **, int64_t) noexcept nogil
    cdef char copies[4][DOT_BLOCKS * MAX_ROWS_BYTES + QUAD_BYTES]
    cdef char *starts[4]
    cdef char *last_output
    cdef const Item *item
    cdef int64_t left, count, last = (call.count - 1) % DOT_BLOCKS + 1
    cdef int at, place, operand
    if call.vector_inputs:
        run = _complex_dots if call.is_complex else _real_dots
    else:
        run = _complex_products if call.is_complex else _real_products
    for at in range(call.item_count):
        item, left = item_at(call.items, at, call.input_count), call.count - last
        for place in range(call.input_count + 1):
            operand = call.operands[place]
            starts[place] = data[operand] + (item.inputs[operand - 1] if operand else item.output)
            if not call.steps[place]:
                starts[place] = _padded(copies[place], starts[place], call, place, 1)
        while left:
            count = min(left, call.stretch)
            run(call, starts, count)
            left -= count
            for place in range(call.input_count + 1):
                starts[place] += count * call.steps[place]
        last_output, starts[0] = starts[0], copies[0]
        for place in range(1, call.input_count + 1):
            if call.steps[place]:
                starts[place] = _padded(copies[place], starts[place], call, place, last)
        run(call, starts, last)
        memcpy(last_output, copies[0], last * call.steps[0])
        report_work(prefetcher, call.head.work)


cdef void register_small_rows(KernelTable *table) noexcept nogil:
    if VECTOR_BYTES >= QUAD_BYTES:
        table.plain[<int>elements.FLOAT64].small_rows = small_rows
        table.plain[<int>elements.COMPLEX128].small_rows = small_rows
