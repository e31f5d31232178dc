"""Working memory for one call. A few buffers are kept between calls, since fresh pages are slow to touch.

The shelf is lock-free, so there is nothing to reset after a fork.
"""

from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign

from shapetools._platform cimport advise_huge_pages, atomic_exchange
from shapetools._pool cimport thread_count


cdef enum:
    SHELF_SIZE = 4
    HEADER = 64  # holds the capacity, and keeps what follows on a cache line
    HUGE_PAGE = 2 << 20
    # Packed blocks fill most of the L2 cache, which only a physically contiguous page maps evenly.
    HUGE_PAGES_FROM = 256 << 10
    KEPT_BYTES = 32 << 20  # what glibc's malloc would keep


cdef void *shelf[SHELF_SIZE]


cdef char *acquire_scratch(size_t size) noexcept nogil:
    """At least `size` bytes aligned to a cache line, or NULL."""
    cdef void *buffer = NULL
    cdef int place
    size += HEADER
    for place in range(SHELF_SIZE):
        buffer = atomic_exchange(&shelf[place], NULL)
        if buffer and (<size_t *>buffer)[0] >= size:
            return <char *>buffer + HEADER
        free(buffer)
    cdef size_t alignment = HUGE_PAGE if size >= HUGE_PAGES_FROM else HEADER
    size = (size + alignment - 1) // alignment * alignment
    if posix_memalign(&buffer, alignment, size):
        return NULL
    if alignment == HUGE_PAGE:
        advise_huge_pages(buffer, size)
    (<size_t *>buffer)[0] = size
    return <char *>buffer + HEADER


cdef void release_scratch(char *scratch) noexcept nogil:
    cdef void *buffer = scratch - HEADER
    cdef int place = 0
    if (<size_t *>buffer)[0] <= KEPT_BYTES + <size_t>thread_count() * HUGE_PAGE:
        while buffer and place < SHELF_SIZE:
            buffer = atomic_exchange(&shelf[place], buffer)
            place += 1
    free(buffer)
