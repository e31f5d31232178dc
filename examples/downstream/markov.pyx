# cython: language_level=3, freethreading_compatible=True
"""Running an einsum plan from Cython, on the extension's own memory and without the GIL."""

cimport shapetools as st
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

import numpy as np

import shapetools

st.st_import_plan_api()


def evolve(const double[:, :, ::1] transitions not None, start, Py_ssize_t steps):
    """Advance a batch of Markov chains, each with its own matrix of transitions, by `steps`."""
    states = np.array([start, start], np.float64, order="C")  # each step reads one half and writes the other
    cdef double[:, :, ::1] halves = states
    if halves.size == 0:
        return states[0]
    cdef int64_t[3] extents = [halves.shape[1], halves.shape[2], halves.shape[2]]
    # A plan trusts its pointers.
    if np.shape(transitions) != tuple(extents):
        raise shapetools.ShapeError(f"transitions must have the shape {tuple(extents)}")
    cdef st.st_layout layouts[3]
    layouts[0] = layouts[2] = st.st_layout(states.dtype.num, 2, &extents[0], NULL)
    layouts[1] = st.st_layout(states.dtype.num, 3, &extents[0], NULL)
    prepared = st.st_plan_make("bi,bij->bj", 2, layouts)

    cdef const void *operands[2]
    cdef Py_ssize_t step = 0
    cdef st.st_status status = st.ST_OK
    with nogil:
        operands[1] = &transitions[0, 0, 0]
        while step < steps and status == st.ST_OK:
            operands[0] = &halves[step % 2, 0, 0]
            step += 1
            status = st.st_plan_run(<PyObject *>prepared, operands, &halves[step % 2, 0, 0])
    if status != st.ST_OK:
        raise MemoryError
    return states[step % 2]
