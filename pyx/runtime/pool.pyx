"""The thread pool: started lazily, asleep when idle, forgotten in a forked child.

Each caller opens a *team*, in which it has seat 0, and idle workers take the other seats of whichever teams
are open. Each seat starts on its own share of the tasks, which keeps repeated calls in the same core's cache,
and then helps with the others' shares. The caller waits only for workers that have joined, so one that wakes
late costs nothing.

Results never depend on which worker ran a task: each takes on the caller's floating-point mode, and the
status flags that it raises are raised in the caller.
"""

from libc.stdint cimport INT64_MAX, int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, clockid_t, timespec

from shapetools._runtime cimport platform
from shapetools._runtime.platform cimport atomic_add, atomic_load, atomic_replace, atomic_store

import operator

from shapetools._runtime import cores

include "teams.pxi"
include "workers.pxi"
include "openblas.pxi"

cdef enum:
    POLL_NS = 50_000_000

cdef int64_t wanted_threads
cdef int64_t usable_cores
cdef int64_t has_thread_limits  # spares most programs the look at a thread-local variable


cdef inline int64_t _read_clock(clockid_t clock) noexcept nogil:
    """In nanoseconds; -1 if there is no such clock."""
    cdef timespec time
    return -1 if clock_gettime(clock, &time) else time.tv_sec * <int64_t>1_000_000_000 + time.tv_nsec


cdef int64_t nanoseconds() noexcept nogil:
    return _read_clock(CLOCK_MONOTONIC)


cdef bint should_stop(Watch *watch, int worker) noexcept nogil:
    if not watch.interrupted:
        return False
    if worker == 0 and not atomic_load(&watch.cancelled) and nanoseconds() >= watch.next_poll:
        if watch.interrupted(watch):
            atomic_store(&watch.cancelled, True)
        watch.next_poll = nanoseconds() + POLL_NS
    return atomic_load(&watch.cancelled)


cdef void run_tasks(task_fn run, void *context, int64_t task_count, int threads, double cycles,
                    Watch *watch) noexcept nogil:
    """Call `run` once per task, on workers numbered below `threads`. `cycles` is the expected duration."""
    cdef int64_t task
    cdef double work = cycles * threads
    threads = min(threads, task_count, usable_core_count())
    cdef Team *team = _open_team(run, context, task_count, threads) if threads > 1 else NULL
    if not team:
        for task in range(task_count):
            run(context, task, 0)
        return
    cdef int borrowed = _take_openblas(threads, cycles)
    if borrowed < threads:
        _call_workers(threads - max(borrowed, 1), work)
    if borrowed:
        _work_with_openblas(team, borrowed, watch)
    else:
        _work(team, 0)
    _close_team(team, watch)
    if borrowed < threads:
        _dismiss_workers(threads - max(borrowed, 1))


cdef int thread_count() noexcept nogil:
    cdef int wanted = atomic_load(&wanted_threads)
    if not atomic_load(&has_thread_limits) or not platform.thread_limit:
        return wanted
    return min(wanted, platform.thread_limit)


cdef int usable_core_count() noexcept nogil:
    """More threads than this would only take turns."""
    return atomic_load(&usable_cores)


def get_num_threads():
    """Get the most threads that one call may use, the calling thread included.

    Returns
    -------
    int

    Examples
    --------
    >>> st.get_num_threads() >= 1
    True
    """
    return thread_count()


def set_num_threads(count):
    """Let each later call, in the whole process, use at most this many threads.

    Parameters
    ----------
    count : int
        The calling thread included. No call uses more threads than there are cores.

    Examples
    --------
    >>> before = st.get_num_threads()
    >>> st.set_num_threads(1)
    >>> st.get_num_threads()
    1
    >>> st.set_num_threads(before)
    """
    count = operator.index(count)
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    atomic_store(&wanted_threads, min(count, MAX_THREADS))


def limit_this_thread(int count):
    """Let calls from this thread use at most `count` threads, or any number if 0. Returns the old limit."""
    atomic_store(&has_thread_limits, True)
    previous, platform.thread_limit = platform.thread_limit, max(count, 0)
    return previous


def assume_cores(int count):
    """Have later calls take the machine for one with this many cores. Returns the old number."""
    previous = usable_core_count()
    atomic_store(&usable_cores, min(max(count, 1), MAX_THREADS))
    return previous


cdef void _forget_threads() noexcept nogil:
    _forget_teams()
    _forget_workers()


cdef int _start() except -1:
    found = cores.usable()
    assume_cores(len(found))
    set_num_threads(cores.default_thread_count(len(found)))
    if cores.openmp_binds_threads():
        _unpin_workers(found)
    _forget_threads()
    platform.pthread_atfork(NULL, NULL, _forget_threads)
    return _find_openblas()


_start()
