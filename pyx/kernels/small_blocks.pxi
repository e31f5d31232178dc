# The kernel for long batches of small blocks, with the batch outermost in memory: one block in each lane.
#
# It takes a chunk of the batch at a time, as a matrix of reals with one or a few whole blocks in each row.
# It transposes each input's matrix to a buffer, computes the output's columns from those columns, and
# transposes them back in registers. Rows are loaded and stored in pieces of 16 bytes, so that no shuffle
# crosses a piece. Complex numbers have their two parts in two columns, and need no other shuffles.

ctypedef fused inexact:
    floats
    doubles

cdef enum:
    PIECES = VECTOR_BYTES // PIECE_BYTES
    COLUMN_BYTES = COLUMN_VECTORS * VECTOR_BYTES
    MAX_PIECE_REALS = 4
    MAX_ROWS = COLUMN_BYTES // 4


cdef inline void _load_columns(bits *columns, const char *at, int64_t row_bytes, int size) noexcept nogil:
    """The columns in one piece of each row, with the vectors of each column together."""
    cdef bits rows[MAX_PIECE_REALS]
    cdef int part, index, count = PIECE_BYTES // size
    for part in range(COLUMN_VECTORS):
        for index in range(count):
            rows[index] = load_pieces(at, row_bytes)
            at = opaque(at + PIECES * row_bytes)
        transpose_pieces(rows, size)
        for index in range(count):
            columns[index * COLUMN_VECTORS + part] = rows[index]


cdef inline void _store_columns(char *at, int64_t row_bytes, const bits *columns, int size) noexcept nogil:
    cdef bits rows[MAX_PIECE_REALS]
    cdef int part, index, count = PIECE_BYTES // size
    for part in range(COLUMN_VECTORS):
        for index in range(count):
            rows[index] = columns[index * COLUMN_VECTORS + part]
        transpose_pieces(rows, size)
        for index in range(count):
            store_pieces(at, row_bytes, rows[index])
            at = opaque(at + PIECES * row_bytes)


cdef inline void _prefetch_share(const char *at, int size) noexcept nogil:
    """As many bytes as one piece of each row has, but in the order of memory."""
    cdef int line
    for line in range(COLUMN_BYTES // size * PIECE_BYTES // 64):
        prefetch(at + 64 * line, 0, 3)


cdef void _move_last_pieces(char *pieces, char *at, int64_t row_bytes, int64_t room,
                            bint to_pieces) noexcept nogil:
    """Between a buffer and one piece of each row, as far as they lie in the `room` bytes from `at`."""
    if to_pieces:
        memset(pieces, 0, MAX_ROWS * PIECE_BYTES)
    while room >= PIECE_BYTES:
        memcpy(pieces if to_pieces else at, at if to_pieces else pieces, PIECE_BYTES)
        pieces, at, room = pieces + PIECE_BYTES, at + row_bytes, room - row_bytes
    if room > 0:
        memcpy(pieces if to_pieces else at, at if to_pieces else pieces, room)


cdef void _load_last_columns(bits *columns, char *at, int64_t row_bytes, int64_t room,
                             int size) noexcept nogil:
    cdef char pieces[MAX_ROWS * PIECE_BYTES]
    _move_last_pieces(pieces, at, row_bytes, room, True)
    if size == 4:
        _load_columns(columns, pieces, PIECE_BYTES, 4)
    else:
        _load_columns(columns, pieces, PIECE_BYTES, 8)


cdef void _conjugate_columns(inexact *columns, int count) noexcept nogil:
    cdef int at
    for at in range(count * COLUMN_VECTORS):
        if at // COLUMN_VECTORS & 1:
            columns[at] = -columns[at]


cdef void _repeat_block(inexact *columns, const BlockOperand *block, const char *start) noexcept nogil:
    """An input without the batch axis has its one block in every lane."""
    cdef int at
    for at in range(block.column_count * COLUMN_VECTORS):
        splat(&columns[at], start + block.reals[at // COLUMN_VECTORS], False)
    if block.conjugated:
        _conjugate_columns(columns, block.column_count)


cdef inline void _transpose_chunk(inexact *buffer, const BlockOperand *block, char *start, int64_t chunk,
                                  bint is_last, bint complex_) noexcept nogil:
    cdef int size = element_size(buffer, False), rows = COLUMN_BYTES // size
    cdef int64_t row_bytes = block.row_bytes, done = chunk * rows * row_bytes
    cdef bits *columns = <bits *>buffer + block.first_column * COLUMN_VECTORS
    cdef char *at = start + done
    cdef char *end = at + row_bytes
    cdef const char *ahead = at + max(BLOCKS_AHEAD, rows * row_bytes)
    while at < end:
        if likely(not is_last):
            _prefetch_share(ahead, size)
            _load_columns(columns, at, row_bytes, size)
        else:
            _load_last_columns(columns, at, row_bytes, start + block.bytes - at, size)
        at, ahead = at + PIECE_BYTES, ahead + rows * PIECE_BYTES
        columns += PIECE_BYTES // size * COLUMN_VECTORS
    if complex_ and block.conjugated and row_bytes:
        _conjugate_columns(buffer + block.first_column * COLUMN_VECTORS, block.column_count)


cdef inline void _add_product(inexact *sums, const inexact *buffer, const uint16_t *factors, int inputs,
                              bint complex_) noexcept nogil:
    """To one column of sums or, if complex, to two."""
    cdef const inexact *first = <const inexact *>(<const char *>buffer + factors[0])
    cdef const inexact *middle = <const inexact *>(<const char *>buffer + factors[inputs // 2])
    cdef const inexact *last = <const inexact *>(<const char *>buffer + factors[inputs - 1])
    cdef inexact real, imaginary
    cdef int at, other
    for at in range(COLUMN_VECTORS):
        real, other = first[at], at + COLUMN_VECTORS
        if not complex_:
            real = real * middle[at] if inputs == 3 else real
            sums[at] = sums[at] + (real * last[at] if inputs > 1 else real)
            continue
        imaginary = first[other]
        if inputs == 3:
            real, imaginary = (real * middle[at] - imaginary * middle[other],
                               real * middle[other] + imaginary * middle[at])
        if inputs == 1:
            sums[at], sums[other] = sums[at] + real, sums[other] + imaginary
        else:
            sums[at] = sums[at] + real * last[at] - imaginary * last[other]
            sums[other] = sums[other] + real * last[other] + imaginary * last[at]


cdef inline void _compute_chunk(const inexact *buffer, const BlocksCall *call, char *start, int64_t chunk,
                                bint is_last, bint accumulate, int inputs, bint complex_, const char *later,
                                int64_t later_step) noexcept nogil:
    """Meanwhile it prefetches from `later` on, or memory would stand idle until the next transposition."""
    cdef inexact sums[MAX_PIECE_REALS * COLUMN_VECTORS]
    cdef bits old[MAX_PIECE_REALS * COLUMN_VECTORS]
    cdef int index, size = element_size(&sums[0], False), rows = COLUMN_BYTES // size
    cdef int count = PIECE_BYTES // size, per_piece = count >> complex_
    cdef int64_t row_bytes = call.operands[0].row_bytes
    cdef char *at = start + chunk * rows * row_bytes
    cdef char *end = at + row_bytes
    cdef const char *ahead = at + max(BLOCKS_AHEAD, rows * row_bytes)
    cdef const uint16_t *factors = call.factors
    cdef const uint16_t *sum_end
    while at < end:
        _prefetch_share(ahead, size)
        for index in range(count * COLUMN_VECTORS):
            clear(&sums[index], REAL)
        sum_end = factors + call.term_count * per_piece * inputs
        while True:
            for index in range(per_piece):
                _add_product(&sums[(index << complex_) * COLUMN_VECTORS], buffer, factors + index * inputs,
                             inputs, complex_)
            prefetch(later, 0, 3)
            prefetch(later + 64, 0, 3)
            prefetch(later + 128, 0, 3)
            factors, later = factors + per_piece * inputs, later + later_step
            if factors == sum_end:
                break
        if likely(not (is_last or accumulate)):
            _store_columns(at, row_bytes, <bits *>sums, size)
        else:
            for index in range(count * COLUMN_VECTORS):
                old[index] = <bits>sums[index]
            _write_columns(<inexact *>old, at, row_bytes, start + call.operands[0].bytes - at, accumulate)
        at, ahead = at + PIECE_BYTES, ahead + rows * PIECE_BYTES


cdef void _write_columns(inexact *sums, char *at, int64_t row_bytes, int64_t room,
                         bint accumulate) noexcept nogil:
    """The rarer ways to write: in the last chunk, or adding to what is there."""
    cdef inexact old[MAX_PIECE_REALS * COLUMN_VECTORS]
    cdef char pieces[MAX_ROWS * PIECE_BYTES]
    cdef int index, size = element_size(sums, False)
    cdef bint is_last = room < (COLUMN_BYTES // size - 1) * row_bytes + PIECE_BYTES
    if accumulate:
        if is_last:
            _load_last_columns(<bits *>old, at, row_bytes, room, size)
        else:
            _load_columns(<bits *>old, at, row_bytes, size)
        for index in range(PIECE_BYTES // size * COLUMN_VECTORS):
            add(&sums[index], old[index], REAL)
    _store_columns(&pieces[0] if is_last else at, PIECE_BYTES if is_last else row_bytes, <bits *>sums, size)
    if is_last:
        _move_last_pieces(pieces, at, row_bytes, room, False)


cdef inline void _run_blocks(inexact *buffer, const BlocksCall *call, char **data, bint accumulate,
                             Prefetcher *prefetcher, int inputs, bint complex_) noexcept nogil:
    cdef char *starts[MAX_UNROLLED_INPUTS + 1]
    cdef const BlockOperand *block
    cdef const Item *item
    cdef int64_t chunk
    cdef int at, index, largest = 1
    for index in range(2, inputs + 1):
        largest = index if call.operands[index].row_bytes > call.operands[largest].row_bytes else largest
    cdef int64_t chunk_bytes = COLUMN_BYTES // element_size(buffer, False) * call.operands[largest].row_bytes
    cdef int64_t later = chunk_bytes + max(BLOCKS_AHEAD, chunk_bytes)
    cdef int64_t later_step = min(chunk_bytes * PIECE_BYTES // (call.operands[0].row_bytes * call.term_count),
                                  3 * 64)
    for at in range(call.item_count):
        item = item_at(call.items, at, inputs)
        for index in range(inputs + 1):
            block = &call.operands[index]
            starts[index] = data[index] + (item.inputs[index - 1] if index else item.output) + block.start
            if not block.row_bytes:
                _repeat_block(buffer + block.first_column * COLUMN_VECTORS, block, starts[index])
        for chunk in range(call.chunks):
            for index in range(1, inputs + 1):
                _transpose_chunk(buffer, &call.operands[index], starts[index], chunk,
                                 chunk == call.whole_chunks, complex_)
            _compute_chunk(buffer, call, starts[0], chunk, chunk == call.whole_chunks, accumulate, inputs,
                           complex_, starts[largest] + chunk * chunk_bytes + later, later_step)
            report_work(prefetcher, call.head.work)


cdef inline void _run_any_blocks(inexact *buffer, const Call *head, char **data, bint accumulate,
                                 Prefetcher *prefetcher, bint complex_) noexcept nogil:
    cdef const BlocksCall *call = <const BlocksCall *>head
    if call.input_count == 1:
        _run_blocks(buffer, call, data, accumulate, prefetcher, 1, complex_)
    elif call.input_count == 2:
        _run_blocks(buffer, call, data, accumulate, prefetcher, 2, complex_)
    else:
        _run_blocks(buffer, call, data, accumulate, prefetcher, 3, complex_)


cdef void _float32_blocks(const Call *call, char **data, bint accumulate,
                          Prefetcher *prefetcher) noexcept nogil:
    cdef floats buffer[MAX_COLUMNS * COLUMN_VECTORS]
    _run_any_blocks(&buffer[0], call, data, accumulate, prefetcher, False)


cdef void _float64_blocks(const Call *call, char **data, bint accumulate,
                          Prefetcher *prefetcher) noexcept nogil:
    cdef doubles buffer[MAX_COLUMNS * COLUMN_VECTORS]
    _run_any_blocks(&buffer[0], call, data, accumulate, prefetcher, False)


cdef void _complex64_blocks(const Call *call, char **data, bint accumulate,
                            Prefetcher *prefetcher) noexcept nogil:
    cdef floats buffer[MAX_COLUMNS * COLUMN_VECTORS]
    _run_any_blocks(&buffer[0], call, data, accumulate, prefetcher, True)


cdef void _complex128_blocks(const Call *call, char **data, bint accumulate,
                             Prefetcher *prefetcher) noexcept nogil:
    cdef doubles buffer[MAX_COLUMNS * COLUMN_VECTORS]
    _run_any_blocks(&buffer[0], call, data, accumulate, prefetcher, True)


cdef void register_small_blocks(KernelTable *table) noexcept nogil:
    table.plain[<int>elements.FLOAT32].small_blocks = _float32_blocks
    table.plain[<int>elements.FLOAT64].small_blocks = _float64_blocks
    table.plain[<int>elements.COMPLEX64].small_blocks = _complex64_blocks
    table.plain[<int>elements.COMPLEX128].small_blocks = _complex128_blocks
