# Software prefetch of the next block, spread over the work on this one.
#
# The hardware follows only a few long runs, and on some CPUs not masked accesses at all. A `Prefetcher` asks
# for the next block run by run, whatever order the kernels will read it in. They report their work as they
# go, and each `period` of it releases a few more cache lines.

from libc.stdint cimport int64_t


cdef extern from *:
    void prefetch "__builtin_prefetch"(const char *at, int for_writing, int locality) nogil


cdef enum:
    MAX_PREFETCHED = 4  # operands
    # On Zen 3, four runs side by side arrive up to 1.4x as fast as one, and bursts of 50 lines half as fast.
    STREAMS = 4


# The memory of one operand's block: runs of equal length, in groups of STREAMS that lie far apart.
cdef struct Footprint:
    const int64_t *starts
    const int64_t *end
    int64_t run_bytes
    int64_t periods  # that it takes to release them all


cdef struct Prefetcher:
    int64_t credit  # work until the next release
    int64_t period
    int64_t line_bytes
    # The group of runs that is under way:
    const char *corner
    const int64_t *starts
    const int64_t *end
    int64_t offset
    int64_t last_byte
    # The operands that wait their turn:
    int operand_count
    const char *corners[MAX_PREFETCHED]
    const Footprint *footprints[MAX_PREFETCHED]


cdef inline void stop_prefetch(Prefetcher *prefetcher) noexcept nogil:
    prefetcher.credit = <int64_t>1 << 62


cdef inline void begin_operand(Prefetcher *prefetcher) noexcept nogil:
    if not prefetcher.operand_count:
        stop_prefetch(prefetcher)
        return
    prefetcher.operand_count -= 1
    cdef const Footprint *footprint = prefetcher.footprints[prefetcher.operand_count]
    prefetcher.corner = prefetcher.corners[prefetcher.operand_count]
    prefetcher.starts, prefetcher.end = footprint.starts, footprint.end
    prefetcher.offset, prefetcher.last_byte = 0, footprint.run_bytes - 1


cdef inline void release_lines(Prefetcher *prefetcher) noexcept nogil:
    """Two of each stream."""
    cdef int64_t next_line = prefetcher.offset + prefetcher.line_bytes
    cdef const char *first = prefetcher.corner + min(prefetcher.offset, prefetcher.last_byte)
    cdef const char *second = prefetcher.corner + min(next_line, prefetcher.last_byte)
    cdef int stream
    for stream in range(STREAMS):
        prefetch(first + prefetcher.starts[stream], 0, 2)
        prefetch(second + prefetcher.starts[stream], 0, 2)
    prefetcher.credit += prefetcher.period
    if next_line < prefetcher.last_byte:
        prefetcher.offset = next_line + prefetcher.line_bytes
        return
    prefetcher.offset = 0
    prefetcher.starts += STREAMS
    if prefetcher.starts == prefetcher.end:
        begin_operand(prefetcher)
