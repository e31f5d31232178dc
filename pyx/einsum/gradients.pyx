"""`einsum_vjp` and `einsum_backward`.

Both go through a `Pullback`. One that has no saved intermediates, or cannot use them, computes them again.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from shapetools._runtime.buffers cimport LARGE_RESULT_BYTES
from shapetools._einsum.arguments cimport (
    as_own_arrays, check_writeable, items_of, overlaps_any, read_optimize, start_request,
)
from shapetools._einsum.cache cimport find_routine, serves
from shapetools._einsum.call cimport run_forward, run_gradients
from shapetools._einsum.request cimport ACCUMULATES, BACKWARD, PULLBACK, SAVING, Request
from shapetools._einsum.routine cimport Result, Routine, new_array
from shapetools._einsum.snapshot cimport take_snapshot
from shapetools._planner.subscripts cimport split_arguments

import numpy as np

cnp.import_array()


@cython.final
cdef class Pullback:
    """Call it with the gradient of the result, to get the gradients of the operands.

    It takes `needs`, `out` and `accumulate` as `einsum_backward` does.
    """

    cdef object text
    cdef object names
    cdef tuple operands
    cdef tuple needs  # the most that it can give, or None for all
    cdef tuple positions
    cdef int64_t size_limit
    cdef Routine forward  # None if nothing was saved
    cdef cnp.ndarray saved

    def __init__(self):
        raise TypeError("a Pullback comes from einsum_vjp")

    def __call__(self, grad_out, *, needs=None, out=None, bint accumulate=False):
        return self.gradients(grad_out, needs, out, accumulate)

    @property
    def nbytes(self):
        """The size of the intermediates that it keeps."""
        return 0 if self.saved is None else cnp.PyArray_NBYTES(self.saved)

    cdef int start(self, Request *request) except -1:
        """The forward request."""
        start_request(request, self.text, self.names, items_of(self.operands), len(self.operands))
        request.positions = <PyObject *>self.positions
        request.options.size_limit, request.options.purpose = self.size_limit, SAVING
        return 0

    cdef tuple gradients(self, grad_out, needs, out, bint accumulate):
        cdef Request request
        cdef tuple buffers
        cdef Routine routine
        self.start(&request)
        # What was saved fits only the same layouts and thread count, and is only as precise as its dtype.
        cdef bint uses_saved = self.saved is not None and serves(self.forward, &request)
        upstream = grad_out if cnp.PyArray_CheckExact(grad_out) else _as_upstream(grad_out, self.operands)
        request.output = <PyObject *>upstream
        needs = self.needs if needs is None else _read_needs(needs, len(self.operands), self.needs)
        if needs is not None or out is not None or accumulate:
            buffers = _read_buffers(needs, out, accumulate, len(self.operands))
            request.buffers, request.options.scaling = items_of(buffers), ACCUMULATES if accumulate else 0
            request.options.buffered = _buffers_overlap(&request, accumulate)
        if uses_saved:
            request.options.purpose = PULLBACK
            routine = find_routine(&request)
            if routine.dtype.type_num == self.forward.dtype.type_num:
                return run_gradients(routine, &request, self.saved)
        request.options.purpose = BACKWARD
        return run_gradients(find_routine(&request), &request, None)


cdef Pullback _new_pullback(subscripts, tuple operands, optimize, str function):
    cdef Pullback pullback = Pullback.__new__(Pullback)
    cdef Request request
    if type(subscripts) is str:
        pullback.text = subscripts
    else:
        pullback.text, operands, pullback.names = split_arguments((subscripts, *operands))
    pullback.operands = as_own_arrays(operands, function)
    start_request(&request, None, None, NULL, 0)
    pullback.positions = None if optimize is True else read_optimize(&request.options, optimize)
    pullback.size_limit = request.options.size_limit
    return pullback


cdef object _as_upstream(grad_out, tuple operands):
    if type(grad_out) in (bool, int, float, complex):  # like any Python scalar, it does not widen the dtype
        return np.asarray(grad_out, np.result_type(*{operand.dtype for operand in operands}, grad_out))
    return as_own_arrays((grad_out,), "grad_out")[0]


cdef tuple _one_per_operand(entries, str name, Py_ssize_t count):
    if not isinstance(entries, (tuple, list)) and not (name == "needs" and isinstance(entries, np.ndarray)):
        raise TypeError(f"{name} must be a tuple with an entry per operand, not {type(entries).__name__}")
    if len(entries) != count:
        raise ValueError(f"{name} has {len(entries)} entries, but there are {count} operands")
    return tuple(entries)


cdef tuple _read_needs(needs, Py_ssize_t count, tuple available):
    needs = _one_per_operand(needs, "needs", count)
    for index in range(count):
        if needs[index] not in (False, True):
            raise TypeError(f"needs takes one bool per operand, not {needs[index]!r}")
        if needs[index] and available is not None and not available[index]:
            raise ValueError(f"einsum_vjp was told that the gradient of operand {index} is not needed")
    return needs


cdef tuple _snapshots(tuple operands, tuple needs):
    """A gradient depends on every operand but its own, so an operand that only its own needs is left."""
    cdef dict earlier = {}
    cdef list kept = list(operands)
    cdef Py_ssize_t index, needed = len(operands) if needs is None else needs.count(True)
    for index in range(len(operands)):
        if needed > (needs is None or needs[index]):
            kept[index] = take_snapshot(<cnp.ndarray>operands[index], earlier)
        else:
            kept[index] = (<cnp.ndarray>operands[index]).view()  # whose shape nobody else can set
    return tuple(kept)


cdef tuple _read_buffers(needs, out, bint accumulate, Py_ssize_t count):
    """As `Request.buffers`."""
    if accumulate and out is None:
        raise ValueError("accumulate=True adds to the buffers in out, so it needs an out")
    needs = (True,) * count if needs is None else needs
    out = (None,) * count if out is None else _one_per_operand(out, "out", count)
    for index in range(count):
        if needs[index] and out[index] is not None:
            check_writeable(out[index], f"out[{index}]")
    return tuple([buffer if needed else False for buffer, needed in zip(out, needs)])


cdef bint _buffers_overlap(const Request *request, bint accumulate) except -1:
    """Whether a buffer may share memory with an array that is read, or with another buffer."""
    cdef bint overlap = False
    cdef int index, other
    for index in range(request.operand_count):
        buffer = <object>request.buffers[index]
        if not cnp.PyArray_Check(buffer):
            continue
        overlap |= overlaps_any(buffer, request.operands, request.operand_count)
        overlap |= overlaps_any(buffer, <PyObject **>&request.output, 1)
        for other in range(index):
            if overlaps_any(buffer, &request.buffers[other], 1):
                if not accumulate and np.shares_memory(buffer, <object>request.buffers[other]):
                    raise ValueError(f"out[{other}] and out[{index}] overlap, which needs accumulate=True")
                overlap = True
    return overlap


def einsum_vjp(subscripts, /, *operands, needs=None, copy=None, optimize=True):
    """Returns an einsum's result, and a pullback that turns the result's gradient into the operands'."""
    cdef Pullback pullback = _new_pullback(subscripts, operands, optimize, "einsum_vjp")
    cdef Request request
    if needs is not None:
        pullback.needs = _read_needs(needs, len(pullback.operands), None)
    if copy is None or copy:
        pullback.operands = _snapshots(pullback.operands, pullback.needs)
    pullback.start(&request)
    cdef Routine routine = find_routine(&request)
    cdef cnp.npy_intp size = routine.saved_bytes
    cdef Result buffer = Result(cnp.NPY_UINT8, 1, &size, NULL, size >= LARGE_RESULT_BYTES)
    if size:
        pullback.forward, pullback.saved = routine, new_array(&buffer)
    return run_forward(routine, &request, None, None, pullback.saved), pullback


def einsum_backward(subscripts, grad_out, /, *operands, needs=None, out=None, bint accumulate=False,
                    optimize=True):
    """The gradients of an einsum's operands, from the gradient of its result.

    `needs` has one bool per operand, and a gradient that is not needed is None. `out` has one buffer or None
    per operand; the buffers are overwritten, or added to if `accumulate`. In the sublist form, the gradient
    comes first: `einsum_backward(grad_out, a, [0, 1], b, [1, 2])`.
    """
    if not isinstance(subscripts, (str, bytes)):
        subscripts, grad_out = grad_out, subscripts
    cdef Pullback pullback = _new_pullback(subscripts, operands, optimize, "einsum_backward")
    return pullback.gradients(grad_out, needs, out, accumulate)
