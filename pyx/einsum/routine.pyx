"""A compiled einsum for one set of subscripts, dtypes, extents and strides, and how Python runs it."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF

from shapetools._runtime.buffers cimport restore_allocator, use_buffers
from shapetools._runtime.arena cimport Arena
from shapetools._contraction.job cimport Controls
from shapetools._planner.program cimport CANCELLED, OUT_OF_MEMORY, RELEASE_CYCLES, Outcome, run_program

import threading


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    void *descr_from_type "(void *)PyArray_DescrFromType"(int type_number)
    # Steals the reference to `descr`.
    object new_from_descr "PyArray_NewFromDescr"(PyTypeObject *, void *descr, int ndim, cnp.npy_intp *shape,
                                                 cnp.npy_intp *strides, void *data, int flags, void *owner)


cdef extern from "Python.h":
    int PyErr_CheckSignals()


cnp.import_array()

cdef enum:
    WATCH_CYCLES = 20_000_000  # a shorter run is over before anyone could reach for Ctrl-C


@cython.final
@cython.no_gc
cdef class Routine(Arena):
    pass


cdef inline cnp.ndarray _allocate(const Result *result):
    return <cnp.ndarray>new_from_descr(&PyArray_Type, descr_from_type(result.type_number), result.ndim,
                                       result.shape, result.strides, NULL, 0, NULL)


cdef cnp.ndarray new_array(const Result *result):
    if not result.is_large:
        return _allocate(result)
    previous = use_buffers()
    try:
        return _allocate(result)
    finally:
        restore_allocator(previous)


cdef cnp.ndarray new_view(const Result *result, cnp.ndarray base, Py_ssize_t offset, bint writeable):
    dtype = base.descr
    Py_INCREF(dtype)
    cdef cnp.ndarray view = <cnp.ndarray>new_from_descr(
        &PyArray_Type, <void *>dtype, result.ndim, result.shape, result.strides,
        cnp.PyArray_BYTES(base) + offset, cnp.NPY_ARRAY_WRITEABLE if writeable else 0, NULL,
    )
    cnp.set_array_base(view, base)
    return view


cdef bint _signal_raised() noexcept nogil:
    with gil:
        return PyErr_CheckSignals() < 0  # the exception stays set for `execute` to pass on


cdef int execute(Routine routine, char **slots, const char *alpha, const char *beta) except -1:
    cdef Controls controls
    cdef Outcome outcome
    controls.alpha, controls.beta = alpha, beta
    controls.watch.interrupted, controls.watch.cancelled, controls.watch.next_poll = NULL, False, 0
    if routine.program.cycles < RELEASE_CYCLES:
        outcome = run_program(&routine.program, slots, &controls)
    else:
        # Python handles signals in its main thread only.
        if routine.program.cycles > WATCH_CYCLES and threading.get_ident() == threading.main_thread().ident:
            controls.watch.interrupted = _signal_raised
        with nogil:
            outcome = run_program(&routine.program, slots, &controls)
    if outcome == OUT_OF_MEMORY:
        raise MemoryError(f"einsum could not get {routine.program.scratch_bytes:,} bytes of working memory")
    return -1 if outcome == CANCELLED else 0
