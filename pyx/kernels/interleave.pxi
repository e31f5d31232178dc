# Interleave two or four rows of narrow elements, so that the terms of one lane lie together.

cdef extern from "narrow.h" nogil:
    ctypedef char piece "st_piece"
    piece zip_pieces "st_zip"(piece, piece, int size, bint upper)


cdef inline void _interleave_pieces(char *target, const char *source, int64_t row_step, int rows,
                                    int size) noexcept nogil:
    cdef piece given[4]
    cdef piece zipped
    cdef int at
    for at in range(rows):
        memcpy(&given[at], source + at * row_step, sizeof(piece))
    for at in range(rows):
        if rows == 2:
            zipped = zip_pieces(given[0], given[1], size, at)
        else:
            zipped = zip_pieces(zip_pieces(given[0], given[1], 1, at // 2),
                                zip_pieces(given[2], given[3], 1, at // 2), 2, at % 2)
        memcpy(target + at * sizeof(piece), &zipped, sizeof(piece))


cdef inline void _interleave(const CopyCall *original, char **data, Prefetcher *prefetcher, int rows,
                             int size) noexcept nogil:
    """A row has at least one piece. Its last may overlap the one before."""
    cdef CopyCall call = original[0]  # a copy that no store can alias
    cdef int64_t done, last = call.target_row_count * size - sizeof(piece), row_step = call.source_rows[1]
    cdef const char *source
    cdef char *target
    cdef int at
    for at in range(call.start_count):
        source, target = data[1] + call.starts[at].source, data[0] + call.starts[at].target
        for _ in range(call.run_count):
            done = 0
            while done < last:
                _interleave_pieces(target + rows * done, source + done, row_step, rows, size)
                done += sizeof(piece)
            _interleave_pieces(target + rows * last, source + last, row_step, rows, size)
            report_work(prefetcher, call.head.work)
            source += call.step.source
            target += call.step.target


cdef void interleave(const Call *head, char **data, bint _accumulate, Prefetcher *prefetcher) noexcept nogil:
    cdef const CopyCall *call = <const CopyCall *>head
    if call.run_bytes == 2:
        _interleave(call, data, prefetcher, 2, 2)
    elif call.source_row_count == 2:
        _interleave(call, data, prefetcher, 2, 1)
    else:
        _interleave(call, data, prefetcher, 4, 1)
