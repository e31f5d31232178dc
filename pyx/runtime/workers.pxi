# Our own threads: how they start, sleep and are woken.

from libc.signal cimport SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV
from posix.signal cimport SIG_SETMASK, sigdelset, sigfillset, sigset_t


cdef extern from "<signal.h>" nogil:
    int pthread_sigmask(int how, const sigset_t *mask, sigset_t *previous)


cdef enum:
    STACK_BYTES = 1 << 20  # the libraries' thread-local storage comes out of this too
    # A sleeper takes some 50 microseconds to arrive, so each must have about this much work to come to.
    WAKE_CYCLES = 300_000
    WAKE_FAN_OUT = 4  # the sleepers that one thread wakes; each of them wakes as many more


cdef struct Workers:
    int64_t calls  # changes whenever a team calls for workers
    char padding[120]  # the idle workers read the above all the time
    int64_t count
    int64_t wanted  # by the open teams
    int64_t spinning
    int64_t sleeping
    int64_t wakes_owed
    int64_t idle_since
    int64_t is_starting
    platform.pthread_mutex_t mutex
    platform.pthread_cond_t alarm
    platform.pthread_t threads[MAX_THREADS]


cdef Workers workers
cdef platform.cores unpinned
cdef bint must_unpin


cpdef int sleepers_to_wake(double work, int wanted, int spinning, bint is_busy) noexcept nogil:
    """For a team that wants this many workers for this many cycles in all. While calls follow each other
    closely, a worker that comes too late for one is in time for the next."""
    cdef double worthwhile = wanted if is_busy else min(wanted, work / WAKE_CYCLES - 1)
    return max(<int>worthwhile - spinning, 0)


cpdef int wakes_by_one_thread(int owed) noexcept nogil:
    return min(owed, WAKE_FAN_OUT)


cdef void _wake_some() noexcept nogil:
    """With the mutex."""
    cdef int count = wakes_by_one_thread(min(workers.wakes_owed, atomic_load(&workers.sleeping)))
    workers.wakes_owed = workers.wakes_owed - count if count else 0
    platform.pthread_mutex_unlock(&workers.mutex)
    for _ in range(count):
        platform.pthread_cond_signal(&workers.alarm)


cdef void _sleep(int64_t calls) noexcept nogil:
    platform.pthread_mutex_lock(&workers.mutex)
    atomic_add(&workers.sleeping, 1)
    if atomic_load(&workers.calls) == calls:
        platform.pthread_cond_wait(&workers.alarm, &workers.mutex)
    atomic_add(&workers.sleeping, -1)
    _wake_some()


cdef void *_serve(void *argument) noexcept nogil:
    cdef int at, usual_seat = <platform.pthread_t *>argument - &workers.threads[0] + 1
    cdef int64_t calls, deadline = nanoseconds() + SPIN_NS
    cdef bint has_worked, was_called
    while True:
        calls, has_worked = atomic_load(&workers.calls), False
        for at in range(MAX_TEAMS):
            has_worked |= _join(&teams[at], usual_seat)
        if has_worked:
            deadline = nanoseconds() + SPIN_NS
            continue
        atomic_add(&workers.spinning, 1)
        was_called = _spin_while_equal(&workers.calls, calls, deadline)
        atomic_add(&workers.spinning, -1)
        if not was_called:
            _sleep(calls)
            deadline = nanoseconds() + SPIN_NS


cdef bint start_thread(platform.pthread_t *thread, thread_fn run, void *argument) noexcept nogil:
    """Start a detached thread that takes no signals but its own faults. False if the system refuses."""
    cdef sigset_t blocked, previous
    cdef platform.pthread_attr_t attributes
    sigfillset(&blocked)
    # Blocked, a fault would end the process without a word from faulthandler.
    sigdelset(&blocked, SIGABRT)
    sigdelset(&blocked, SIGBUS)
    sigdelset(&blocked, SIGFPE)
    sigdelset(&blocked, SIGILL)
    sigdelset(&blocked, SIGSEGV)
    platform.pthread_attr_init(&attributes)
    platform.pthread_attr_setstacksize(&attributes, STACK_BYTES)
    pthread_sigmask(SIG_SETMASK, &blocked, &previous)
    cdef bint started = platform.pthread_create(thread, &attributes, run, argument) == 0
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    platform.pthread_attr_destroy(&attributes)
    if started:
        if must_unpin:
            platform.set_cores(thread[0], &unpinned)
        platform.pthread_detach(thread[0])
    return started


cdef void _start_workers(int count) noexcept nogil:
    """A thread that the system refuses is no error: the others take its share."""
    cdef platform.pthread_t *thread
    if not atomic_replace(&workers.is_starting, False, True):
        return
    while workers.count < count:
        thread = &workers.threads[workers.count]
        if not start_thread(thread, _serve, thread):
            break
        atomic_add(&workers.count, 1)
    atomic_store(&workers.is_starting, False)


cdef void _call_workers(int wanted, double work) noexcept nogil:
    cdef int most = min(max(atomic_load(&wanted_threads) - 1, wanted), usable_core_count() - 1)
    cdef int count = min(atomic_add(&workers.wanted, wanted) + wanted, most)
    atomic_add(&workers.calls, 1)
    if atomic_load(&workers.count) < count:
        _start_workers(count)
    if not atomic_load(&workers.sleeping):
        return
    cdef bint is_busy = nanoseconds() - atomic_load(&workers.idle_since) < SPIN_NS
    count = sleepers_to_wake(work, wanted, atomic_load(&workers.spinning), is_busy)
    if count:
        platform.pthread_mutex_lock(&workers.mutex)
        workers.wakes_owed += count
        _wake_some()


cdef void _dismiss_workers(int wanted) noexcept nogil:
    atomic_add(&workers.wanted, -wanted)
    atomic_store(&workers.idle_since, nanoseconds())


cdef int _unpin_workers(set numbers) except -1:
    """This is the one use of `sched_setaffinity`, which some sandboxes forbid on pain of death."""
    global must_unpin
    must_unpin = True
    for number in numbers:
        platform.add_core(&unpinned, number)
    return 0


cdef void _forget_workers() noexcept nogil:
    workers.count = workers.wanted = workers.spinning = workers.sleeping = workers.wakes_owed = 0
    workers.is_starting = False
    platform.pthread_mutex_init(&workers.mutex, NULL)
    platform.pthread_cond_init(&workers.alarm, NULL)
