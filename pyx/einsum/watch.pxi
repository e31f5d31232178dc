# Watch a long search or run from the calling thread: for Ctrl-C, and to report its progress.

from shapetools._contraction.job cimport hardware
from shapetools._planner.program cimport Program, Run, start_run
from shapetools._runtime.platform cimport atomic_load, fegetenv, fenv_t, fesetenv
from shapetools._runtime.pool cimport Watch, nanoseconds

import os
import threading

from shapetools._einsum import progress as reporting


cdef extern from "Python.h":
    int PyErr_CheckSignals()
    unsigned long PyThread_get_thread_ident()
    PyObject *PyObject_CallFunction(PyObject *, const char *, ...)


cdef int64_t PROGRESS_TOTAL = reporting.TOTAL
cdef int64_t PROGRESS_NS = int(reporting.INTERVAL * 1e9)
cdef unsigned long main_thread = threading.main_thread().ident


def _become_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_become_main_thread)


cdef struct Watcher:
    Run run  # first, so that its watch leads back here
    const Program *program  # NULL during a search
    PyObject *progress
    int64_t next_report
    int64_t reported
    int64_t work_seen
    int64_t seen_at


cdef inline void _start_watcher(Watcher *watcher, PyObject *progress) noexcept:
    start_run(&watcher.run)
    watcher.program, watcher.progress, watcher.reported = NULL, progress, 0


cdef void _arm(Watcher *watcher) noexcept:
    """Python handles signals in its main thread only."""
    watcher.run.controls.watch.next_poll = watcher.next_report = 0
    watcher.work_seen = -1
    if <object>watcher.progress is not None or PyThread_get_thread_ident() == main_thread:
        watcher.run.controls.watch.interrupted = _poll_in_own_mode


cdef int64_t _progress_so_far(Watcher *watcher, int64_t now) noexcept nogil:
    """By the predicted time of the jobs that are done. Within one job, the clock has to stand in."""
    if not watcher.program:
        return 0
    cdef int64_t done = atomic_load(&watcher.run.work_done)
    if done != watcher.work_seen:
        watcher.work_seen, watcher.seen_at = done, now
    cdef double begun = min((now - watcher.seen_at) * 1e-9 * hardware().cycles_per_second,
                            0.9 * watcher.run.work_begun)
    return min(<int64_t>((done + begun) / watcher.program.work * PROGRESS_TOTAL), PROGRESS_TOTAL - 1)


cdef bint _poll(Watch *watch) noexcept nogil:
    """Whether to stop. The exception then stays set, for the caller to pass on."""
    cdef Watcher *watcher = <Watcher *>watch
    cdef int64_t now = nanoseconds()
    cdef PyObject *returned
    watcher.reported = max(watcher.reported, _progress_so_far(watcher, now))
    with gil:
        if PyErr_CheckSignals() < 0:
            return True
        if <object>watcher.progress is None or now < watcher.next_report:
            return False
        watcher.next_report = now + PROGRESS_NS
        returned = PyObject_CallFunction(watcher.progress, "LL", <long long>watcher.reported,
                                         <long long>PROGRESS_TOTAL)
        Py_XDECREF(returned)
        return returned == NULL


cdef bint _poll_in_own_mode(Watch *watch) noexcept nogil:
    """Python's code may change the floating-point status flags, which the run reads."""
    cdef fenv_t mode
    fegetenv(&mode)
    cdef bint stops = _poll(watch)
    fesetenv(&mode)
    return stops


cdef inline int _report_done(const Request *request) except -1:
    if <object>request.progress is not None:
        (<object>request.progress)(PROGRESS_TOTAL, PROGRESS_TOTAL)
    return 0
