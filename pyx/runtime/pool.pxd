from libc.stdint cimport int64_t

from shapetools._runtime.platform cimport pthread_t


cdef enum:
    MAX_THREADS = 256


# Lets the calling thread cancel a long run.
cdef struct Watch:
    bint (*interrupted)(Watch *) noexcept nogil  # asked now and then by worker 0; NULL never to ask
    int64_t next_poll
    int64_t cancelled


ctypedef void (*task_fn)(void *context, int64_t task, int worker) noexcept nogil
ctypedef void *(*thread_fn)(void *argument) noexcept nogil

cdef bint start_thread(pthread_t *thread, thread_fn run, void *argument) noexcept nogil
cdef int64_t nanoseconds() noexcept nogil
cdef int thread_count() noexcept nogil
cdef int usable_core_count() noexcept nogil
cdef bint should_stop(Watch *watch, int worker) noexcept nogil
cdef void run_tasks(task_fn run, void *context, int64_t task_count, int threads, double cycles,
                    Watch *watch) noexcept nogil


cdef inline int64_t share_start(int64_t total, int64_t index, int64_t shares) noexcept nogil:
    """Where share `index` begins, if `total` is dealt as evenly as it can be."""
    return total // shares * index + min(index, total % shares)
