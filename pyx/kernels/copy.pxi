# Copies between layouts: packing a block of an input, and unpacking a block of the output.

cdef inline void _copy_run(char *target, const char *source, int64_t size, bint is_constant,
                           int unit) noexcept nogil:
    """`size` is a multiple of `unit`."""
    cdef int64_t done = 0, tail = size % VECTOR_BYTES
    if is_constant:
        memcpy(target, source, size)
        return
    while done < size - tail:
        store_bits(target + done, load_bits(source + done))
        done += VECTOR_BYTES
    if tail:
        store_some_bits(target + done, load_some_bits(source + done, tail, unit), tail, unit)


cdef inline void _copy_runs(const CopyCall *original, char **data, Prefetcher *prefetcher, int64_t size,
                            bint is_constant, int unit) noexcept nogil:
    cdef CopyCall call = original[0]  # a copy that no store can alias
    cdef const char *source
    cdef char *target
    cdef int64_t left, count, stretch = 1 + 512 // (size + 16) if prefetcher else call.run_count
    cdef int at
    for at in range(call.start_count):
        source, target = data[1] + call.starts[at].source, data[0] + call.starts[at].target
        left = call.run_count
        while left:
            count = min(left, stretch)
            left -= count
            report_work(prefetcher, count * call.head.work)
            for _ in range(count):
                _copy_run(target, source, size, is_constant, unit)
                source += call.step.source
                target += call.step.target


cdef void copy(const Call *head, char **data, bint _accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef const CopyCall *call = <const CopyCall *>head
    if call.run_bytes == 1:
        _copy_runs(call, data, prefetcher, 1, True, 1)
    elif call.run_bytes == 2:
        _copy_runs(call, data, prefetcher, 2, True, 1)
    elif call.run_bytes == 4:
        _copy_runs(call, data, prefetcher, 4, True, 4)
    elif call.run_bytes == 8:
        _copy_runs(call, data, prefetcher, 8, True, 4)
    elif call.run_bytes == 16:
        _copy_runs(call, data, prefetcher, 16, True, 4)
    elif call.run_bytes == 32:
        _copy_runs(call, data, prefetcher, 32, True, 4)
    elif call.run_bytes % 4 == 0:
        _copy_runs(call, data, prefetcher, call.run_bytes, False, 4)
    else:
        _copy_runs(call, data, prefetcher, call.run_bytes, False, 1)


cdef extern from "simd.h" nogil:
    enum:
        STREAMS "ST_STREAMS"
    void stream_bits "st_stream"(char *at, bits)
    void stream_fence "st_stream_fence"()

cdef enum:
    LINE_BYTES = 64  # on every CPU that has such stores
    STREAM_STRETCH = 256  # the bytes between two reports


cdef inline void _stream_run(char *target, const char *source, int64_t size, Prefetcher *prefetcher,
                             int64_t work) noexcept nogil:
    """Only whole cache lines pass the cache by: memory would have to merge each part of one."""
    cdef int64_t done = min(-<int64_t>target & (LINE_BYTES - 1), size)
    cdef int64_t pause, end = size - (size - done) % LINE_BYTES
    if done:
        memcpy(target, source, done)
    while done < end:
        pause = min(done + STREAM_STRETCH, end)
        while done < pause:
            for _ in range(LINE_BYTES // VECTOR_BYTES):
                stream_bits(target + done, load_bits(source + done))
                done += VECTOR_BYTES
        report_work(prefetcher, work)
    if done < size:
        memcpy(target + done, source + done, size - done)


cdef void stream(const Call *head, char **data, bint _accumulate, Prefetcher *prefetcher) noexcept nogil:
    """As `copy`, with non-temporal stores, which do not first fetch the lines that they overwrite."""
    cdef CopyCall call = (<const CopyCall *>head)[0]
    cdef int64_t run, work = 1 + call.head.work * STREAM_STRETCH // call.run_bytes
    cdef const char *source
    cdef char *target
    cdef int at
    for at in range(call.start_count):
        source, target = data[1] + call.starts[at].source, data[0] + call.starts[at].target
        for run in range(call.run_count):
            if run + 2 < call.run_count:  # the lines at its ends are written in the usual way
                prefetch(target + 2 * call.step.target, 1, 3)
                prefetch(target + 2 * call.step.target + call.run_bytes - 1, 1, 3)
            _stream_run(target, source, call.run_bytes, prefetcher, work)
            source += call.step.source
            target += call.step.target
    stream_fence()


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
    if size == 4:
        for at in range(0, side, 4):
            transpose_pieces(&rows[at], 4)
    else:
        _butterflies(rows, 1, size)
        _butterflies(rows, 2, size)
    _butterflies(rows, 4, size)
    _butterflies(rows, 8, size)
    for at in range(side):
        if at < width and height == side:
            store_bits(target + target_rows[at], rows[at])
        elif at < width:
            store_some_bits(target + target_rows[at], rows[at], height * size, size)


cdef inline void _transpose_band(const CopyCall *call, const char *source, const int64_t *source_rows,
                                 int height, char *target, int size, Prefetcher *prefetcher) noexcept nogil:
    """Up to a square's height of source rows, over their whole length."""
    cdef int64_t starts[16]  # a copy that no store can alias, filled up with its last row
    cdef const int64_t *row = call.target_rows
    cdef int at, side = VECTOR_BYTES // size, rest = call.target_row_count % side
    for at in range(side):
        starts[at] = source_rows[min(at, height - 1)]
    while row < call.target_rows + call.target_row_count - rest:
        _transpose_square(source, starts, height, target, row, side, size)
        report_work(prefetcher, call.head.work)
        source += VECTOR_BYTES
        row += side
    if rest:
        _transpose_square(source, starts, height, target, row, rest, size)
        report_work(prefetcher, call.head.work)


cdef inline void _transpose(const CopyCall *original, char **data, Prefetcher *prefetcher,
                            int size) noexcept nogil:
    cdef CopyCall call = original[0]
    cdef int at, row, side = VECTOR_BYTES // size
    cdef const char *source
    cdef char *target
    for at in range(call.start_count):
        source, target, row = data[1] + call.starts[at].source, data[0] + call.starts[at].target, 0
        while row + side <= call.source_row_count:
            _transpose_band(&call, source, call.source_rows + row, side, target, size, prefetcher)
            target += VECTOR_BYTES
            row += side
        if row < call.source_row_count:
            _transpose_band(&call, source, call.source_rows + row, call.source_row_count - row, target, size,
                            prefetcher)


cdef void transpose(const Call *head, char **data, bint _accumulate, Prefetcher *prefetcher) noexcept nogil:
    """For runs of 4, 8 or 16 bytes, which follow each other along other axes on each side."""
    cdef const CopyCall *call = <const CopyCall *>head
    if call.run_bytes == 4:
        _transpose(call, data, prefetcher, 4)
    elif call.run_bytes == 8:
        _transpose(call, data, prefetcher, 8)
    else:
        _transpose(call, data, prefetcher, 16)
