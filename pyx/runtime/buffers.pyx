"""Large buffers, for working memory and results. Freed ones wait on a shelf for the next call.

The system clears each fresh page on first touch, which takes longer than most einsums take to fill it. The
shelf is bounded, and what it holds beyond a small reserve goes back to the system after a second unused.
It is lock-free, so a fork can at worst lose a buffer.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free
from posix.stdlib cimport posix_memalign
from posix.unistd cimport sleep

from shapetools._runtime.platform cimport (
    advise_huge_pages, atomic_add, atomic_exchange, atomic_load, atomic_replace, atomic_store, pthread_atfork,
    pthread_t,
)
from shapetools._runtime.pool cimport start_thread


cdef extern from "sanitizer.h":
    const bint CHECKS_ADDRESSES "ST_CHECKS_ADDRESSES"


cdef enum:
    SHELF_SIZE = 8
    HUGE_PAGE = 2 << 20
    SMALL_SCRATCH = 256 << 10
    RESERVE_BYTES = 32 << 20  # about what glibc's malloc would keep
    MAX_BYTES = 256 << 20
    HEADER_BYTES = 64  # keeps what follows on a cache line


cdef struct Header:
    int64_t capacity
    int64_t shelved_at  # by the janitor's clock


cdef void *shelf[SHELF_SIZE]
cdef int64_t shelved_bytes, seconds, has_janitor


cdef inline Header *_take(int place) noexcept nogil:
    cdef Header *header = <Header *>atomic_exchange(&shelf[place], NULL)
    if header:
        atomic_add(&shelved_bytes, -header.capacity)
    return header


cdef void _shelve(Header *header, int place) noexcept nogil:
    """Push the others along to make room. The oldest may fall off the end."""
    atomic_add(&shelved_bytes, header.capacity)
    while header and place < SHELF_SIZE:
        header = <Header *>atomic_exchange(&shelf[place], header)
        place += 1
    if header:
        atomic_add(&shelved_bytes, -header.capacity)
        free(header)


cdef void _trim(int64_t limit, int64_t shelved_before) noexcept nogil:
    cdef Header *header
    cdef int place
    for place in range(SHELF_SIZE - 1, -1, -1):
        header = _take(place) if atomic_load(&shelved_bytes) > limit else NULL
        if header and header.shelved_at >= shelved_before:
            _shelve(header, place)
        else:
            free(header)


cdef void *_janitor(void *_) noexcept nogil:
    while True:
        sleep(1)
        _trim(RESERVE_BYTES, atomic_add(&seconds, 1))
        atomic_store(&has_janitor, False)
        if atomic_load(&shelved_bytes) <= RESERVE_BYTES or not atomic_replace(&has_janitor, False, True):
            return NULL


cdef char *acquire_buffer(size_t size) noexcept nogil:
    """At least `size` bytes, aligned to a cache line; or NULL."""
    cdef Header *header
    cdef void *fresh
    cdef int place
    for place in range(SHELF_SIZE):
        header = _take(place)
        # A result may live long, so it must not sit in a much larger buffer.
        if header and size <= <size_t>header.capacity <= size + size // 4:
            return <char *>header + HEADER_BYTES
        if header:
            _shelve(header, place)
    _trim(RESERVE_BYTES, INT64_MAX)  # so that the shelf does not add to the peak
    cdef bint is_huge = size >= HUGE_PAGE - HEADER_BYTES
    if posix_memalign(&fresh, HUGE_PAGE if is_huge else HEADER_BYTES, size + HEADER_BYTES):
        return NULL
    if is_huge:
        advise_huge_pages(fresh, size + HEADER_BYTES)
    (<Header *>fresh).capacity = size
    return <char *>fresh + HEADER_BYTES


cdef char *acquire_scratch(size_t size) noexcept nogil:
    """A buffer in one of a few sizes, so that different calls can share it."""
    if CHECKS_ADDRESSES:
        return acquire_buffer(size)
    # Packed blocks fill most of the L2 cache, which only a physically contiguous page maps evenly.
    if size <= SMALL_SCRATCH:
        return acquire_buffer(SMALL_SCRATCH)
    return acquire_buffer((size + HEADER_BYTES + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE - HEADER_BYTES)


cdef size_t buffer_capacity(const char *buffer) noexcept nogil:
    return (<Header *>(buffer - HEADER_BYTES)).capacity


cdef void release_buffer(char *buffer, bint is_result) noexcept nogil:
    cdef Header *header = <Header *>(buffer - HEADER_BYTES)
    cdef pthread_t janitor
    if CHECKS_ADDRESSES or header.capacity > (MAX_BYTES if is_result else RESERVE_BYTES):
        free(header)
        return
    _trim(MAX_BYTES - header.capacity, INT64_MAX)
    header.shelved_at = atomic_load(&seconds)
    _shelve(header, 0)
    if atomic_load(&shelved_bytes) > RESERVE_BYTES and atomic_replace(&has_janitor, False, True):
        if not start_thread(&janitor, _janitor, NULL):
            _trim(RESERVE_BYTES, INT64_MAX)
            atomic_store(&has_janitor, False)


cdef void _forget_janitor() noexcept nogil:
    global has_janitor, shelved_bytes
    cdef int place
    for place in range(SHELF_SIZE):
        free(_take(place))
    has_janitor = shelved_bytes = 0


pthread_atfork(NULL, NULL, _forget_janitor)
