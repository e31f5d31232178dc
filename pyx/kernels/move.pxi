# Copies between layouts: packing a block of an input, and unpacking a block of the output.

cdef inline size_t _past_gaps(size_t offset, int64_t strip_gap) noexcept nogil:
    return offset + offset // STRIP_BYTES * strip_gap


cdef void copy_runs(const Move *move, const char *source, char *target, Feed *feed) noexcept nogil:
    """Runs that are contiguous on both sides."""
    cdef const int64_t *starts = move.starts.entries
    cdef const char *read
    cdef char *write
    cdef int64_t done, total = move.length * move.size, tail = total % VECTOR_BYTES
    cdef int64_t gap = move.strip_gap
    cdef bint whole_words = move.size >= 4
    cdef int at
    for at in range(move.starts.count):
        read, write = source + starts[2 * at], target + starts[2 * at + 1]
        report_work(feed, move.work)
        done = 0
        while done < total - tail:
            store_bits(write + done, load_bits(read + done))
            done += VECTOR_BYTES
            if gap and done % STRIP_BYTES == 0:
                write += gap
        if tail and whole_words:
            store_some_bits(write + done, load_some_bits(read + done, tail, 4), tail, 4)
        elif tail:
            store_some_bits(write + done, load_some_bits(read + done, tail, 1), tail, 1)


cdef inline void _copy_elements(const Move *move, const char *source, char *target, Feed *feed,
                                int64_t size) noexcept nogil:
    cdef const int64_t *starts = move.starts.entries
    cdef const char *read
    cdef char *write
    cdef int64_t length = move.length, source_step = move.source_step, target_step = move.target_step
    cdef int64_t done, gap = move.strip_gap
    cdef int at
    for at in range(move.starts.count):
        read, write = source + starts[2 * at], target + starts[2 * at + 1]
        report_work(feed, move.work)
        if gap:
            for done in range(length):
                memcpy(write + _past_gaps(done * size, gap), read + done * source_step, size)
        else:
            for done in range(length):
                memcpy(write + done * target_step, read + done * source_step, size)


cdef void copy_elements(const Move *move, const char *source, char *target, Feed *feed) noexcept nogil:
    """Runs with any strides."""
    if move.size == 1:
        _copy_elements(move, source, target, feed, 1)
    elif move.size == 2:
        _copy_elements(move, source, target, feed, 2)
    elif move.size == 4:
        _copy_elements(move, source, target, feed, 4)
    elif move.size == 8:
        _copy_elements(move, source, target, feed, 8)
    elif move.size == 16:
        _copy_elements(move, source, target, feed, 16)
    else:
        _copy_elements(move, source, target, feed, move.size)


cdef inline void _butterflies(bits *rows, int distance, int size) noexcept nogil:
    """One of a transposition's rounds: exchange blocks between rows that are `distance` apart."""
    cdef bits upper
    cdef int pair, at
    for pair in range(VECTOR_BYTES // size // 2 if distance * size < VECTOR_BYTES else 0):
        at = pair + pair // distance * distance
        upper = evens(rows[at], rows[at + distance], size * distance)
        rows[at + distance] = odds(rows[at], rows[at + distance], size * distance)
        rows[at] = upper


cdef inline void _transpose_square(const char *source, const int64_t *source_rows, int height, char *target,
                                   const int64_t *target_rows, int width, int size) noexcept nogil:
    """The top left `height` by `width` elements of a square that is one vector wide. It reads every row."""
    cdef bits rows[16]
    cdef int at, side = VECTOR_BYTES // size
    for at in range(side):
        if width == side:
            rows[at] = load_bits(source + source_rows[at])
        else:
            rows[at] = load_some_bits(source + source_rows[at], width * size, size)
    _butterflies(rows, 1, size)
    _butterflies(rows, 2, size)
    _butterflies(rows, 4, size)
    _butterflies(rows, 8, size)
    for at in range(side):
        if at < width and height == side:
            store_bits(target + target_rows[at], rows[at])
        elif at < width:
            store_some_bits(target + target_rows[at], rows[at], height * size, size)


cdef inline void _transpose_band(const char *source, const int64_t *source_rows, int height, char *target,
                                 Table target_rows, int size, Feed *feed, int64_t work) noexcept nogil:
    """Up to a square's height of source rows, over their whole length."""
    cdef int64_t starts[16]  # a copy that no store can alias, filled up with its last row
    cdef const int64_t *row = target_rows.entries
    cdef int at, side = VECTOR_BYTES // size, rest = target_rows.count % side
    for at in range(side):
        starts[at] = source_rows[min(at, height - 1)]
    while row < target_rows.entries + target_rows.count - rest:
        _transpose_square(source, starts, height, target, row, side, size)
        report_work(feed, work)
        source += VECTOR_BYTES
        row += side
    if rest:
        _transpose_square(source, starts, height, target, row, rest, size)
        report_work(feed, work)


cdef inline void _transpose(const Move *original, const char *source, char *target, Feed *feed,
                            int size) noexcept nogil:
    cdef Move move = original[0]
    cdef const int64_t *rows = move.source_rows.entries
    cdef int at, row, side = VECTOR_BYTES // size
    cdef const char *read
    cdef char *write
    for at in range(move.starts.count):
        read, row = source + move.starts.entries[2 * at], 0
        while row < move.source_rows.count:
            write = target + move.starts.entries[2 * at + 1] + _past_gaps(row * size, move.strip_gap)
            if row + side <= move.source_rows.count:
                _transpose_band(read, rows + row, side, write, move.target_rows, size, feed, move.work)
            else:
                _transpose_band(read, rows + row, move.source_rows.count - row, write, move.target_rows, size,
                                feed, move.work)
            row += side


cdef void transpose(const Move *move, const char *source, char *target, Feed *feed) noexcept nogil:
    """Elements of 4, 8 or 16 bytes that are contiguous along other axes on each side."""
    if move.size == 4:
        _transpose(move, source, target, feed, 4)
    elif move.size == 8:
        _transpose(move, source, target, feed, 8)
    else:
        _transpose(move, source, target, feed, 16)
