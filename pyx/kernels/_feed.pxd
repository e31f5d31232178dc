# Software prefetch of the next block, spread over the work on this one.
#
# The hardware follows only a few long runs, and on some CPUs not masked accesses at all. The feed asks for
# the next block in memory order, whatever order the kernels will read it in. They report their work as they
# go, and each `period` of it releases a few more cache lines.

from libc.stdint cimport int64_t


cdef extern from *:
    void prefetch "__builtin_prefetch"(const char *at, int for_writing, int locality) nogil


cdef enum:
    CACHE_LINE = 64
    MAX_FED_OPERANDS = 4
    LINES_PER_PERIOD = 16  # fewer than the misses that any core can have in flight


# The memory of one operand's block: runs of equal length.
cdef struct Footprint:
    int64_t *starts
    int64_t run_count
    int64_t run_bytes


cdef struct Feed:
    int64_t credit  # work until the next release
    int64_t period
    const char *line
    const char *run_end
    int64_t runs_begun  # of the last operand in the lists below
    int operand_count
    const char *corners[MAX_FED_OPERANDS]
    const Footprint *footprints[MAX_FED_OPERANDS]


cdef inline void stop_feed(Feed *feed) noexcept nogil:
    feed.credit = <int64_t>1 << 62


cdef inline bint _begin_run(Feed *feed) noexcept nogil:
    if feed.runs_begun == feed.footprints[feed.operand_count - 1].run_count:
        feed.operand_count -= 1
        feed.runs_begun = 0
        if not feed.operand_count:
            return False
    cdef const Footprint *footprint = feed.footprints[feed.operand_count - 1]
    cdef const char *start = feed.corners[feed.operand_count - 1] + footprint.starts[feed.runs_begun]
    feed.line, feed.run_end = start - <size_t>start % CACHE_LINE, start + footprint.run_bytes
    feed.runs_begun += 1
    return True


cdef inline void release_lines(Feed *feed) noexcept nogil:
    cdef const char *line
    cdef const char *end
    cdef int64_t periods = 1 if feed.credit + feed.period >= 0 else 1 - feed.credit // feed.period
    cdef int64_t wanted = periods * LINES_PER_PERIOD * CACHE_LINE
    feed.credit += periods * feed.period
    while wanted > 0:
        if feed.line >= feed.run_end and not _begin_run(feed):
            stop_feed(feed)
            return
        line = feed.line
        end = line + min(wanted, feed.run_end - line)
        while line < end:
            prefetch(line, 0, 2)
            line += CACHE_LINE
        wanted -= line - feed.line
        feed.line = line
