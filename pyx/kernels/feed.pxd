# Software prefetch of the next block, spread over the work on this one.
#
# The hardware follows only a few long runs, and on some CPUs not masked accesses at all. The feed asks for
# the next block run by run, whatever order the kernels will read it in. They report their work as they go,
# and each `period` of it releases a few more cache lines.

from libc.stdint cimport int64_t


cdef extern from *:
    void prefetch "__builtin_prefetch"(const char *at, int for_writing, int locality) nogil


cdef enum:
    CACHE_LINE = 64
    MAX_FED_OPERANDS = 4
    # On Zen 3, four runs side by side arrive up to 1.4x as fast as one, and bursts of 50 lines half as fast.
    STREAMS = 4


# The memory of one operand's block: runs of equal length, in groups of STREAMS that lie far apart.
cdef struct Footprint:
    const int64_t *starts
    const int64_t *end
    int64_t run_bytes
    int64_t periods  # that it takes to release them all


cdef struct Feed:
    int64_t credit  # work until the next release
    int64_t period
    # The group of runs that is under way:
    const char *corner
    const int64_t *starts
    const int64_t *end
    int64_t offset
    int64_t last_byte
    # The operands that wait their turn:
    int operand_count
    const char *corners[MAX_FED_OPERANDS]
    const Footprint *footprints[MAX_FED_OPERANDS]


cdef inline void stop_feed(Feed *feed) noexcept nogil:
    feed.credit = <int64_t>1 << 62


cdef inline void begin_operand(Feed *feed) noexcept nogil:
    if not feed.operand_count:
        stop_feed(feed)
        return
    feed.operand_count -= 1
    cdef const Footprint *footprint = feed.footprints[feed.operand_count]
    feed.corner, feed.starts, feed.end = feed.corners[feed.operand_count], footprint.starts, footprint.end
    feed.offset, feed.last_byte = 0, footprint.run_bytes - 1


cdef inline void release_lines(Feed *feed) noexcept nogil:
    """Two of each stream."""
    cdef const char *first = feed.corner + min(feed.offset, feed.last_byte)
    cdef const char *second = feed.corner + min(feed.offset + CACHE_LINE, feed.last_byte)
    cdef int stream
    for stream in range(STREAMS):
        prefetch(first + feed.starts[stream], 0, 2)
        prefetch(second + feed.starts[stream], 0, 2)
    feed.credit += feed.period
    if feed.offset + CACHE_LINE < feed.last_byte:
        feed.offset += 2 * CACHE_LINE
        return
    feed.offset = 0
    feed.starts += STREAMS
    if feed.starts == feed.end:
        begin_operand(feed)
