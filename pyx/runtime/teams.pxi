# One caller's tasks, and the threads that share them.

from posix.time cimport nanosleep

cdef enum:
    MAX_TEAMS = 8  # a further caller runs alone
    # Long enough to bridge the Python between two calls, short enough not to starve another pool.
    SPIN_NS = 200_000
    NAP_NS = 50_000
    GATE_OPEN = 1 << 30


cdef struct Seat:
    int64_t next_task
    int64_t last_task
    int64_t is_taken
    char padding[104]  # keeps each seat on cache lines of its own


cdef struct Team:
    int64_t is_in_use
    int64_t gate  # GATE_OPEN while workers may join, plus the number that have
    int64_t free_seats
    int64_t raised  # the floating-point status flags, by the workers
    task_fn run
    void *context
    int threads
    platform.fenv_t mode  # the caller's
    char padding[128]
    Seat seats[MAX_THREADS]


cdef Team teams[MAX_TEAMS]


cdef Team *_open_team(task_fn run, void *context, int64_t task_count, int threads) noexcept nogil:
    cdef Team *team = teams
    cdef int seat
    while not atomic_replace(&team.is_in_use, False, True):
        team += 1
        if team == &teams[0] + <int>MAX_TEAMS:
            return NULL
    team.run, team.context, team.threads, team.raised = run, context, threads, 0
    platform.fegetenv(&team.mode)
    for seat in range(threads):
        team.seats[seat].next_task = share_start(task_count, seat, threads)
        team.seats[seat].last_task = share_start(task_count, seat + 1, threads)
        team.seats[seat].is_taken = seat == 0
    atomic_store(&team.free_seats, threads - 1)
    atomic_store(&team.gate, GATE_OPEN)
    return team


cdef void _work(Team *team, int seat) noexcept nogil:
    cdef Seat *share
    cdef int64_t task
    cdef int turn
    for turn in range(team.threads):
        share = &team.seats[(seat + turn) % team.threads]
        while atomic_load(&share.next_task) < share.last_task:
            task = atomic_add(&share.next_task, 1)
            if task < share.last_task:
                team.run(team.context, task, seat)
    atomic_store(&team.free_seats, 0)


cdef bint _join(Team *team, int usual_seat) noexcept nogil:
    """Work in the team, if it is open and has a free seat. This leaves the caller's floating-point mode."""
    cdef int64_t gate = atomic_load(&team.gate)
    cdef int seat
    while gate & GATE_OPEN and atomic_load(&team.free_seats) > 0:
        if atomic_replace(&team.gate, gate, gate + 1):
            break
        gate = atomic_load(&team.gate)
    else:
        return False
    cdef bint is_seated = atomic_add(&team.free_seats, -1) > 0
    if is_seated:
        seat = usual_seat % team.threads
        while not atomic_replace(&team.seats[seat].is_taken, False, True):
            seat = (seat + 1) % team.threads
        platform.fesetenv(&team.mode)
        _work(team, seat)
        platform.atomic_or(&team.raised, platform.fetestexcept(platform.OUT_OF_RANGE))
    atomic_add(&team.gate, -1)
    return is_seated


cdef bint _spin_while_equal(int64_t *word, int64_t value, int64_t deadline) noexcept nogil:
    """Whether the word changed in time."""
    while nanoseconds() < deadline:
        for _ in range(256):
            if atomic_load(word) != value:
                return True
            platform.pause()
        platform.sched_yield()  # the thread that we wait for may need this core
    return False


cdef void _close_team(Team *team, Watch *watch) noexcept nogil:
    cdef timespec nap
    nap.tv_sec, nap.tv_nsec = 0, NAP_NS
    cdef int64_t working = atomic_add(&team.gate, -GATE_OPEN) - GATE_OPEN
    while working:
        if not _spin_while_equal(&team.gate, working, nanoseconds() + SPIN_NS):
            nanosleep(&nap, NULL)  # a worker that lost its core can move to this one
            should_stop(watch, 0)
        working = atomic_load(&team.gate)
    if team.raised & ~platform.fetestexcept(platform.OUT_OF_RANGE):
        platform.feraiseexcept(team.raised)
    atomic_store(&team.is_in_use, False)


cdef void _forget_teams() noexcept nogil:
    cdef int at
    for at in range(MAX_TEAMS):
        teams[at].is_in_use = teams[at].gate = 0
