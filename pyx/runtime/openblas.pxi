# Run tasks on the workers of NumPy's OpenBLAS while those are spinning.
#
# They spin for about a tenth of a second after each threaded call, without yielding, on the cores that ours
# would need. OpenBLAS exports `gotoblas_pthread`, which queues a function for them as its own routines do.
# With any other BLAS, or an OpenMP build, none of this runs.
#
# Our tasks keep them spinning too, so spinning alone does not show that the program still calls BLAS. Their
# inexact flag does: we clear it after each task, and nearly every BLAS routine raises it.

from libc.stdlib cimport atexit
from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym
from posix.time cimport CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID

import os

from numpy._core import _multiarray_umath

cdef enum:
    THEIR_SPIN_NS = 150_000_000  # at most
    LEASE_NS = 1_000_000_000  # for which a sign of BLAS is trusted
    LOOK_NS = 1_000_000  # between two looks at their clock
    SAMPLE_NS = 20_000_000  # the process's clock moves in ticks of several milliseconds

# Ctrl-C is not heard while they work for us, and a longer job outlasts their spinning.
cdef double LONGEST_CYCLES = 5e8

ctypedef void (*routine_fn)(void *) noexcept nogil
ctypedef int (*queue_fn)(int threads, routine_fn routine, void *arguments, int stride) noexcept nogil
ctypedef int (*query_fn)() noexcept nogil


# All but the first three fields belong to whoever holds the mutex.
cdef struct OpenBLAS:
    queue_fn queue  # NULL if there is none
    const int *threads  # the most that it may use, its caller included
    const int *is_started
    platform.pthread_mutex_t mutex
    bint knows_clock
    clockid_t clock  # of its first worker's time on a core
    int64_t looked_at
    int64_t time_seen  # on that clock; before it is known, of all threads but ours
    bint is_spinning
    int64_t borrowed_at
    int64_t used_at  # when we last had a sign of a BLAS call
    int64_t runs


cdef struct Borrowed:
    Team *team
    int seat
    bint saw_use


cdef OpenBLAS openblas
cdef int64_t hand_overs


cdef bint _others_are_busy(int64_t now) noexcept nogil:
    """Whether other threads than ours have lately been running. That is reason to get to know their clock."""
    cdef int64_t others = _read_clock(CLOCK_PROCESS_CPUTIME_ID) - _read_clock(CLOCK_THREAD_CPUTIME_ID)
    cdef clockid_t clock
    cdef int at
    for at in range(atomic_load(&workers.count)):
        others -= _read_clock(clock) if platform.find_clock(workers.threads[at], &clock) else 0
    cdef bint are_busy = openblas.looked_at and 4 * (others - openblas.time_seen) > now - openblas.looked_at
    openblas.time_seen = others
    return are_busy


cdef bint _are_spinning(int64_t now) noexcept nogil:
    cdef int64_t before = openblas.time_seen
    openblas.time_seen = _read_clock(openblas.clock)
    openblas.knows_clock = openblas.time_seen >= 0
    if openblas.time_seen == before or not openblas.knows_clock:
        return False
    # One that has lost its core for the moment has still run a short while ago.
    return now - openblas.looked_at < SAMPLE_NS or _read_clock(openblas.clock) != openblas.time_seen


cdef int _take_openblas(int threads, double cycles) noexcept nogil:
    """How many threads, the caller included, OpenBLAS should supply. If any, we hold the mutex."""
    if not openblas.queue or cycles > LONGEST_CYCLES or platform.pthread_mutex_trylock(&openblas.mutex):
        return 0
    cdef int64_t now = nanoseconds()
    if now - openblas.looked_at > (LOOK_NS if openblas.knows_clock else SAMPLE_NS):
        openblas.is_spinning = _are_spinning(now) if openblas.knows_clock else _others_are_busy(now)
        openblas.looked_at = now
        if openblas.is_spinning and now - openblas.borrowed_at > THEIR_SPIN_NS:
            openblas.used_at = now
    threads = min(threads, openblas.threads[0])
    if openblas.is_spinning and now - openblas.used_at < LEASE_NS and threads > 1 and openblas.is_started[0]:
        return threads
    platform.pthread_mutex_unlock(&openblas.mutex)
    return 0


cdef inline void _hand_over() noexcept nogil:
    """Orders our memory on both sides of OpenBLAS's queue, whose own barriers ThreadSanitizer cannot see."""
    atomic_add(&hand_overs, 1)


cdef void _work_as_borrowed(void *argument) noexcept nogil:
    cdef Borrowed *borrowed = <Borrowed *>argument
    cdef platform.fenv_t own_mode
    _hand_over()
    if borrowed.seat == 0:
        _work(borrowed.team, 0)
        return
    if borrowed.seat == 1:
        openblas.knows_clock = platform.find_clock(platform.pthread_self(), &openblas.clock)
    borrowed.saw_use = platform.fetestexcept(platform.FE_INEXACT)
    if borrowed.saw_use:
        platform.feclearexcept(platform.FE_INEXACT)
    platform.fegetenv(&own_mode)
    _join(borrowed.team, borrowed.seat)
    platform.fesetenv(&own_mode)
    _hand_over()


cdef void _work_with_openblas(Team *team, int threads, Watch *watch) noexcept nogil:
    """Gives up the mutex. Nothing is polled meanwhile, since Python's code might fork and wait for it."""
    cdef Borrowed borrowed[MAX_THREADS]
    cdef int64_t next_poll = watch.next_poll
    cdef int seat
    for seat in range(threads):
        borrowed[seat] = Borrowed(team, seat, False)
    watch.next_poll = INT64_MAX
    _hand_over()
    openblas.queue(threads, _work_as_borrowed, borrowed, sizeof(Borrowed))
    _hand_over()
    openblas.borrowed_at = nanoseconds()
    if borrowed[1].saw_use:
        openblas.used_at = openblas.borrowed_at
    openblas.runs += 1
    platform.pthread_mutex_unlock(&openblas.mutex)
    watch.next_poll = next_poll
    should_stop(watch, 0)


cdef void _hold_openblas() noexcept nogil:
    platform.pthread_mutex_lock(&openblas.mutex)


cdef void _forget_openblas() noexcept nogil:
    """With the mutex, after a fork. OpenBLAS has ended its workers, in the parent too."""
    openblas.knows_clock = openblas.is_spinning = openblas.looked_at = 0
    platform.pthread_mutex_unlock(&openblas.mutex)


cdef int _find_openblas() except -1:
    cdef void *numpy = dlopen(os.fsencode(_multiarray_umath.__file__), RTLD_LAZY)  # it is loaded already
    cdef query_fn parallelism = NULL
    if not numpy or not platform.HAS_THREAD_CLOCKS:
        return 0
    for prefix in b"", b"scipy_":
        for suffix in b"", b"64_":
            parallelism = parallelism or <query_fn>dlsym(numpy, prefix + b"openblas_get_parallel" + suffix)
    openblas.threads = <const int *>dlsym(numpy, "blas_cpu_number")
    openblas.is_started = <const int *>dlsym(numpy, "blas_server_avail")
    if parallelism == NULL or parallelism() != 1 or openblas.threads == NULL or openblas.is_started == NULL:
        return 0
    openblas.queue = <queue_fn>dlsym(numpy, "gotoblas_pthread")
    platform.pthread_mutex_init(&openblas.mutex, NULL)
    # OpenBLAS ends its workers before a fork and at exit. Our handlers come after its own, so they run first.
    platform.pthread_atfork(_hold_openblas, _forget_openblas, _forget_openblas)
    atexit(_hold_openblas)
    return 0


def runs_on_openblas():
    """How many sets of tasks its workers have run; None if they cannot be used."""
    return openblas.runs if openblas.queue else None
