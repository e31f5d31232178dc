# Freed buffers wait on a free list for the next call.
#
# The system clears each fresh page on first touch, which takes longer than most einsums take to fill it. The
# list is bounded, and a reaper thread gives back what it holds beyond a small reserve after a second unused.
# It is lock-free, so a fork can at worst lose a buffer.

from posix.stdlib cimport posix_memalign
from posix.unistd cimport sleep

from shapetools._runtime.platform cimport (
    advise_huge_pages, atomic_add, atomic_exchange, atomic_replace, pthread_atfork, pthread_t,
)
from shapetools._runtime.pool cimport start_thread


cdef extern from "sanitizer.h":
    const bint CHECKS_ADDRESSES "ST_CHECKS_ADDRESSES"


cdef enum:
    LIST_LENGTH = 16
    HUGE_PAGE = 2 << 20
    SMALL_WORKSPACE = 256 << 10
    ALWAYS_KEPT_BYTES = 2 << 20  # too little to be worth asking for the limits
    RESERVE_BYTES = 32 << 20  # about what glibc's malloc would keep
    MAX_KEPT_BYTES = 256 << 20
    ROOM_SHARE = 8  # the list holds at most an eighth of what the process could otherwise still take
    HEADER_BYTES = 64  # keeps what follows on a cache line


cdef struct Header:
    int64_t capacity
    int64_t freed_at  # by the reaper's clock


cdef void *free_list[LIST_LENGTH]
cdef int64_t kept_bytes, seconds, has_reaper
cdef bint wants_huge_pages = os.environ.get("NUMPY_MADVISE_HUGEPAGE", "").strip() != "0"


cdef inline Header *_take(int place) noexcept nogil:
    cdef Header *header = <Header *>atomic_exchange(&free_list[place], NULL)
    if header:
        atomic_add(&kept_bytes, -header.capacity)
    return header


cdef void _keep(Header *header, int place) noexcept nogil:
    """Push the others along to make room. The oldest may fall off the end."""
    atomic_add(&kept_bytes, header.capacity)
    while header and place < LIST_LENGTH:
        header = <Header *>atomic_exchange(&free_list[place], header)
        place += 1
    if header:
        atomic_add(&kept_bytes, -header.capacity)
        free(header)


cdef void _trim(int64_t limit, int64_t freed_before) noexcept nogil:
    cdef Header *header
    cdef int place
    for place in range(LIST_LENGTH - 1, -1, -1):
        header = _take(place) if atomic_load(&kept_bytes) > limit else NULL
        if header and header.freed_at >= freed_before:
            _keep(header, place)
        else:
            free(header)


cdef int64_t _most_to_keep(int64_t freed_bytes) noexcept nogil:
    cdef int64_t held = atomic_load(&kept_bytes) + freed_bytes
    if held <= ALWAYS_KEPT_BYTES:
        return ALWAYS_KEPT_BYTES
    if 0 < freed_bytes <= 1 << 20:  # asking the system takes a microsecond, and the reaper asks soon
        return MAX_KEPT_BYTES
    return min((memory_room() + held) // ROOM_SHARE, MAX_KEPT_BYTES)


cdef void *_reap(void *_) noexcept nogil:
    while True:
        sleep(1)
        _trim(RESERVE_BYTES, atomic_add(&seconds, 1))
        _trim(_most_to_keep(0), INT64_MAX)
        atomic_store(&has_reaper, False)
        if atomic_load(&kept_bytes) <= RESERVE_BYTES or not atomic_replace(&has_reaper, False, True):
            return NULL


cdef char *_acquire(size_t size) noexcept nogil:
    """At least `size` bytes, aligned to a cache line; or NULL."""
    cdef Header *header
    cdef void *fresh
    cdef int place
    for place in range(LIST_LENGTH):
        header = _take(place)
        # A result may live long, so it must not sit in a much larger buffer.
        if header and size <= <size_t>header.capacity <= size + size // 4:
            return <char *>header + HEADER_BYTES
        if header:
            _keep(header, place)
    _trim(RESERVE_BYTES, INT64_MAX)  # so that the list does not add to the peak
    cdef bint is_huge = wants_huge_pages and size >= HUGE_PAGE - HEADER_BYTES
    while posix_memalign(&fresh, HUGE_PAGE if is_huge else HEADER_BYTES, size + HEADER_BYTES):
        if atomic_load(&kept_bytes) <= 0:
            return NULL
        _trim(0, INT64_MAX)
    if is_huge:
        advise_huge_pages(fresh, size + HEADER_BYTES)
    (<Header *>fresh).capacity = size
    return <char *>fresh + HEADER_BYTES


cdef inline size_t _capacity(const char *buffer) noexcept nogil:
    return (<Header *>(buffer - HEADER_BYTES)).capacity


cdef void _release(char *buffer) noexcept nogil:
    cdef Header *header = <Header *>(buffer - HEADER_BYTES)
    cdef int64_t most = _most_to_keep(header.capacity)
    cdef pthread_t reaper
    if CHECKS_ADDRESSES or header.capacity > most:
        free(header)
        _trim(most, INT64_MAX)
        return
    _trim(most - header.capacity, INT64_MAX)
    header.freed_at = atomic_load(&seconds)
    _keep(header, 0)
    if atomic_load(&kept_bytes) > RESERVE_BYTES and atomic_replace(&has_reaper, False, True):
        if not start_thread(&reaper, _reap, NULL):
            _trim(RESERVE_BYTES, INT64_MAX)
            atomic_store(&has_reaper, False)


cdef char *acquire_workspace(size_t size) noexcept nogil:
    """A buffer in one of a few sizes, so that different calls can share it."""
    if CHECKS_ADDRESSES:
        return _acquire(size)
    # Packed blocks fill most of the L2 cache, which only a physically contiguous page maps evenly.
    if size <= SMALL_WORKSPACE:
        return _acquire(SMALL_WORKSPACE)
    return _acquire((size + HEADER_BYTES + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE - HEADER_BYTES)


cdef void release_workspace(char *workspace) noexcept nogil:
    _release(workspace)


cdef void _forget_reaper() noexcept nogil:
    global has_reaper, kept_bytes
    cdef int place
    for place in range(LIST_LENGTH):
        free(_take(place))
    has_reaper = kept_bytes = 0


pthread_atfork(NULL, NULL, _forget_reaper)
