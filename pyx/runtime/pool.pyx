"""The thread pool: started lazily, asleep when idle, forgotten in a forked child.

The caller is worker 0. Each worker starts on its own share of the tasks, which keeps repeated calls in the
same core's cache, and then helps with the others' shares. The caller waits only for workers that have
joined, so one that wakes late costs nothing. A caller that finds the pool busy runs its tasks alone.
Results never depend on which worker ran a task: each takes on the caller's floating-point mode, and the
status flags that it raises are raised in the caller.
"""

from libc.stdint cimport int64_t
from posix.signal cimport SIG_SETMASK, sigfillset, sigset_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, nanosleep, timespec

from shapetools._runtime cimport platform
from shapetools._runtime.platform cimport atomic_add, atomic_load, atomic_replace, atomic_store

import operator
import os


cdef extern from "<signal.h>" nogil:
    int pthread_sigmask(int how, const sigset_t *mask, sigset_t *previous)


cdef enum:
    # Long enough to bridge the Python between two calls, short enough not to starve another pool.
    SPIN_NS = 200_000
    POLL_NS = 50_000_000
    NAP_NS = 50_000
    # A sleeper takes some 50 microseconds to arrive, so a lone job shorter than this leaves it asleep.
    WAKE_CYCLES = 300_000
    GATE_OPEN = 1 << 30


cdef struct Worker:
    int64_t next_task
    int64_t last_task
    int64_t ticket  # changes with each job that is offered to this worker
    int64_t asleep
    int64_t core  # where it last ran
    int64_t displaced  # from the caller's core, until it goes back to `cores`
    platform.cores cores
    platform.pthread_t thread
    platform.pthread_mutex_t mutex
    platform.pthread_cond_t alarm
    char padding[128]  # keeps each worker's counters on their own cache line


cdef struct Pool:
    int64_t busy
    int64_t gate  # GATE_OPEN while workers may join, plus the number that have
    task_fn run
    void *context
    int threads
    int size  # the caller included
    int64_t idle_since
    platform.fenv_t mode  # the caller's
    int64_t raised  # by the workers


cdef Pool pool
cdef Worker workers[MAX_THREADS]
cdef int64_t wanted_threads
cdef int64_t has_thread_limits  # spares most programs the look at a thread-local variable
cdef int usable_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


cdef int64_t nanoseconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * <int64_t>1_000_000_000 + time.tv_nsec


cdef bint should_stop(Watch *watch, int worker) noexcept nogil:
    if not watch.interrupted:
        return False
    if worker == 0 and not atomic_load(&watch.cancelled) and nanoseconds() >= watch.next_poll:
        atomic_store(&watch.cancelled, watch.interrupted(watch))
        watch.next_poll = nanoseconds() + POLL_NS
    return atomic_load(&watch.cancelled)


cdef void _work(int index) noexcept nogil:
    cdef Worker *share
    cdef int64_t task
    cdef int turn
    for turn in range(pool.threads):
        share = &workers[(index + turn) % pool.threads]
        while atomic_load(&share.next_task) < share.last_task:
            task = atomic_add(&share.next_task, 1)
            if task < share.last_task:
                pool.run(pool.context, task, index)


cdef bint _spin_while_equal(int64_t *word, int64_t value) noexcept nogil:
    """Whether the word changed within SPIN_NS."""
    cdef int64_t deadline = nanoseconds() + SPIN_NS
    while nanoseconds() < deadline:
        for _ in range(256):
            if atomic_load(word) != value:
                return True
            platform.pause()
        platform.sched_yield()  # the thread that we wait for may need this core
    return False


cdef void *_serve(void *argument) noexcept nogil:
    cdef Worker *worker = <Worker *>argument
    cdef int index = worker - &workers[0]
    cdef int64_t gate, seen = 0
    while True:
        atomic_store(&worker.core, platform.current_core())
        if not _spin_while_equal(&worker.ticket, seen):
            platform.pthread_mutex_lock(&worker.mutex)
            atomic_store(&worker.asleep, True)
            while atomic_load(&worker.ticket) == seen:
                platform.pthread_cond_wait(&worker.alarm, &worker.mutex)
            atomic_store(&worker.asleep, False)
            platform.pthread_mutex_unlock(&worker.mutex)
        seen = atomic_load(&worker.ticket)
        if atomic_load(&worker.displaced):
            platform.restore_cores(&worker.cores)
            atomic_store(&worker.displaced, False)
        gate = atomic_load(&pool.gate)
        while gate & GATE_OPEN and not atomic_replace(&pool.gate, gate, gate + 1):
            gate = atomic_load(&pool.gate)
        if gate & GATE_OPEN:
            if index < pool.threads:
                platform.fesetenv(&pool.mode)
                _work(index)
                platform.atomic_or(&pool.raised, platform.fetestexcept(platform.OUT_OF_RANGE))
            atomic_add(&pool.gate, -1)


cdef bint start_thread(platform.pthread_t *thread, thread_fn run, void *argument) noexcept nogil:
    """Start a detached thread that takes no signals. Returns False if the system refuses."""
    cdef sigset_t every_signal, previous
    sigfillset(&every_signal)
    pthread_sigmask(SIG_SETMASK, &every_signal, &previous)
    cdef bint started = platform.pthread_create(thread, NULL, run, argument) == 0
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    if started:
        platform.pthread_detach(thread[0])
    return started


cdef void _start_workers(int threads) noexcept nogil:
    """A thread that the system refuses is no error: the others take its share."""
    cdef Worker *worker
    while pool.size < threads:
        worker = &workers[pool.size]
        worker.ticket = worker.asleep = worker.displaced = 0
        worker.core = platform.current_core()
        platform.pthread_mutex_init(&worker.mutex, NULL)
        platform.pthread_cond_init(&worker.alarm, NULL)
        if not start_thread(&worker.thread, _serve, worker):
            return
        pool.size += 1


cdef void _offer_job(Worker *worker, double cycles, int core) noexcept nogil:
    cdef bint worth_waking = cycles > WAKE_CYCLES or nanoseconds() - pool.idle_since < SPIN_NS
    # A scheduler that packs light threads together would have the worker wait for the caller's own core.
    if worth_waking if atomic_load(&worker.asleep) else atomic_load(&worker.core) == core:
        if not atomic_load(&worker.displaced):
            atomic_store(&worker.displaced, platform.keep_off_core(worker.thread, core, &worker.cores))
    atomic_add(&worker.ticket, 1)
    if worth_waking and atomic_load(&worker.asleep):
        platform.pthread_mutex_lock(&worker.mutex)
        platform.pthread_mutex_unlock(&worker.mutex)
        platform.pthread_cond_signal(&worker.alarm)


cdef void _wait_for_workers(Watch *watch) noexcept nogil:
    cdef timespec nap
    nap.tv_sec, nap.tv_nsec = 0, NAP_NS
    cdef int64_t working = atomic_add(&pool.gate, -GATE_OPEN) - GATE_OPEN
    while working:
        if not _spin_while_equal(&pool.gate, working):
            nanosleep(&nap, NULL)  # a worker that lost its core can move to this one
            should_stop(watch, 0)
        working = atomic_load(&pool.gate)


cdef void run_tasks(task_fn run, void *context, int64_t task_count, int threads, double cycles,
                    Watch *watch) noexcept nogil:
    """Call `run` once per task, on workers numbered below `threads`. `cycles` is the expected duration."""
    cdef int64_t task
    cdef int index
    if threads < 2 or not atomic_replace(&pool.busy, False, True):
        for task in range(task_count):
            run(context, task, 0)
        return
    if pool.size < threads:
        _start_workers(threads)
    pool.run, pool.context, pool.threads, pool.raised = run, context, threads, 0
    platform.fegetenv(&pool.mode)
    for index in range(threads):
        workers[index].next_task = task_count * index // threads
        workers[index].last_task = task_count * (index + 1) // threads
    atomic_store(&pool.gate, GATE_OPEN)
    for index in range(1, min(threads, pool.size)):
        _offer_job(&workers[index], cycles, platform.current_core())
    _work(0)
    _wait_for_workers(watch)
    pool.idle_since = nanoseconds()
    if pool.raised & ~platform.fetestexcept(platform.OUT_OF_RANGE):
        platform.feraiseexcept(pool.raised)
    atomic_store(&pool.busy, False)


cdef void _forget_workers() noexcept nogil:
    pool.busy = pool.gate = 0
    pool.size = 1


cdef int thread_count() noexcept nogil:
    cdef int wanted = atomic_load(&wanted_threads)
    if not atomic_load(&has_thread_limits) or not platform.thread_limit:
        return wanted
    return min(wanted, platform.thread_limit)


cdef bint threads_are_limited() noexcept nogil:
    return thread_count() < usable_cores


def get_num_threads():
    """The most threads that one call may use, the calling thread included."""
    return thread_count()


def set_num_threads(count):
    """Let each later call use at most `count` threads, the calling thread included."""
    count = operator.index(count)
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    atomic_store(&wanted_threads, min(count, MAX_THREADS))


def limit_this_thread(int count):
    """Let calls from this thread use at most `count` threads, or any number if 0. Returns the old limit."""
    atomic_store(&has_thread_limits, True)
    previous, platform.thread_limit = platform.thread_limit, max(count, 0)
    return previous


cdef int _default_thread_count() except -1:
    # OpenMP allows a list, one entry per level of nesting, and ignores what it cannot read.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(usable_cores, int(limit) or usable_cores) if limit.isdecimal() else usable_cores


_forget_workers()
platform.pthread_atfork(NULL, NULL, _forget_workers)
set_num_threads(_default_thread_count())
