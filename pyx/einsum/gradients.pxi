# `einsum_vjp` and `einsum_backward`.
#
# Both go through a `Pullback`. One that has no saved intermediates, or cannot use them, computes them again.

from shapetools._planner.planning cimport SAVING


@cython.final
cdef class Pullback:
    """Turns the gradient of an einsum's result into those of its operands. It comes from `einsum_vjp`.

    Call it as ``pullback(grad_out, needs=None, out=None, accumulate=False)``, any number of times. The
    keywords are those of `einsum_backward`.

    Examples
    --------
    >>> _, pullback = st.einsum_vjp("i,i", [1.0, 2.0], [3.0, 4.0])
    >>> pullback(2.0, needs=[True, False])
    (array([6., 8.]), None)
    """

    cdef object subscripts
    cdef object names
    cdef tuple operands
    cdef tuple needs  # the most that it can give, or None for all
    cdef object order  # as in `Request`
    cdef double size_limit
    cdef double memory_limit
    cdef Compiled forward  # None if there was no forward run
    cdef cnp.ndarray saved

    def __init__(self):
        raise TypeError("a Pullback comes from einsum_vjp")

    def __call__(self, grad_out, *, needs=None, out=None, bint accumulate=False):
        return self.gradients(grad_out, needs, out, accumulate)

    @property
    def nbytes(self):
        """The size of the intermediates that it keeps."""
        return 0 if self.saved is None else cnp.PyArray_NBYTES(self.saved)

    cdef inline void start(self, Request *request) noexcept:
        """The forward request."""
        _start_request(request, self.subscripts, self.names, items_of(self.operands), len(self.operands))
        request.order, request.options.purpose = <PyObject *>self.order, SAVING
        request.options.size_limit, request.options.memory_limit = self.size_limit, self.memory_limit

    cdef tuple gradients(self, grad_out, needs, out, bint accumulate):
        cdef Request request
        cdef tuple buffers
        cdef Compiled compiled
        cdef Key key
        self.start(&request)
        # What was saved fits only the same layouts and thread count, and is only as precise as its dtype.
        cdef bint uses_saved = self.saved is not None
        if uses_saved:
            _owner = _write_key(&key, &request)
            uses_saved = _serves(self.forward, &request, &key)
        if self.forward is not None and self.order is None:
            request.order = <PyObject *>self.forward.order  # which spares a second search
        upstream = grad_out if cnp.PyArray_CheckExact(grad_out) else _as_upstream(grad_out, self.operands)
        request.output = <PyObject *>upstream
        needs = self.needs if needs is None else _read_needs(needs, len(self.operands), self.needs)
        if needs is not None or out is not None or accumulate:
            buffers = _read_buffers(needs, out, accumulate, len(self.operands))
            request.buffers = items_of(buffers)
            request.options.flags = ACCUMULATES if accumulate else 0
            request.options.flags |= OVERLAPS if _buffers_overlap(&request, accumulate) else 0
        if uses_saved:
            request.options.purpose = PULLBACK
            compiled = _find_compiled(&request)
            if compiled.dtype.type_num == self.forward.dtype.type_num:
                return _run_gradients(compiled, &request, self.saved)
        request.options.purpose = BACKWARD
        return _run_gradients(_find_compiled(&request), &request, None)


cdef Pullback _new_pullback(subscripts, tuple operands, optimize, memory_limit, str function):
    cdef Pullback pullback = Pullback.__new__(Pullback)
    cdef Request request
    if type(subscripts) is not str:
        subscripts, operands, pullback.names = split_arguments((subscripts, *operands))
    pullback.subscripts, pullback.operands = subscripts, _as_own_arrays(operands, function)
    _start_request(&request, subscripts, pullback.names, items_of(pullback.operands), len(operands))
    pullback.order = _read_optimize(&request, optimize)
    if memory_limit is not None:
        _read_limits(&request.options, memory_limit, 1)
    pullback.size_limit, pullback.memory_limit = request.options.size_limit, request.options.memory_limit
    return pullback


cdef object _as_upstream(grad_out, tuple operands):
    if type(grad_out) in (bool, int, float, complex):  # like any Python scalar, it does not widen the dtype
        return np.asarray(grad_out, np.result_type(*{operand.dtype for operand in operands}, grad_out))
    return _as_own_arrays((grad_out,), "grad_out")[0]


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
            kept[index] = _take_snapshot(<cnp.ndarray>operands[index], earlier)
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
            _check_writeable(out[index], f"out[{index}]")
    return tuple([buffer if needed else False for buffer, needed in zip(out, needs)])


cdef bint _buffers_overlap(const Request *request, bint accumulate) except -1:
    """Whether a buffer may share memory with an array that is read, or with another buffer."""
    cdef bint overlap = False
    cdef int index, other
    for index in range(request.operand_count):
        buffer = <object>request.buffers[index]
        if not cnp.PyArray_Check(buffer):
            continue
        overlap |= _overlaps_any(buffer, request.operands, request.operand_count)
        overlap |= _overlaps_any(buffer, <PyObject **>&request.output, 1)
        for other in range(index):
            if _overlaps_any(buffer, &request.buffers[other], 1):
                if not accumulate and np.shares_memory(buffer, <object>request.buffers[other]):
                    raise ValueError(f"out[{other}] and out[{index}] overlap, which needs accumulate=True")
                overlap = True
    return overlap


def einsum_vjp(subscripts, /, *operands, needs=None, copy=None, optimize=True, memory_limit=None):
    """Evaluate an einsum, and prepare its gradients.

    Parameters
    ----------
    subscripts, *operands, optimize, memory_limit
        As for `einsum`. The limit holds for the pullback too.
    needs : sequence of bool, optional
        For each operand, whether its gradient will be asked for.
    copy : bool, optional
        By default, the operands that those gradients read are copied. With False nothing is, and they must
        not change before the pullback's last call.

    Returns
    -------
    result : ndarray or scalar
    pullback : Pullback

    Examples
    --------
    >>> result, pullback = st.einsum_vjp("i,i", [1.0, 2.0], [3.0, 4.0])
    >>> result, pullback(1.0)
    (np.float64(11.0), (array([3., 4.]), array([1., 2.])))
    """
    cdef Pullback pullback = _new_pullback(subscripts, operands, optimize, memory_limit, "einsum_vjp")
    cdef Request request
    if needs is not None:
        pullback.needs = _read_needs(needs, len(pullback.operands), None)
    if copy is None or copy:
        pullback.operands = _snapshots(pullback.operands, pullback.needs)
    pullback.start(&request)
    cdef Compiled compiled = _find_compiled(&request)
    if compiled.route != RUN:
        return _run_forward(compiled, &request, None, None), pullback
    saved = _new_bytes(compiled.planned.saved_bytes) if compiled.planned.saved_bytes else None
    cdef Call call = _new_call(None, saved)
    result = _run_into(compiled, &request, &call)
    pullback.forward, pullback.saved = compiled, None if call.left_range else saved
    return result, pullback


def einsum_backward(subscripts, grad_out, /, *operands, needs=None, out=None, bint accumulate=False,
                    optimize=True, memory_limit=None):
    """Compute the gradients of an einsum's operands from the gradient of its result.

    Parameters
    ----------
    subscripts, *operands, optimize, memory_limit
        As for `einsum`. In the sublist form the gradient comes first:
        ``einsum_backward(grad_out, a, [0, 1])``.
    grad_out : array_like
        Of the result's shape.
    needs : sequence of bool, optional
        For each operand, whether to compute its gradient.
    out : sequence of ndarray or None, optional
        For each operand, a buffer for its gradient.
    accumulate : bool
        Whether to add to the buffers, where otherwise they are overwritten.

    Returns
    -------
    tuple
        A gradient for each operand; None where it is not needed.

    Examples
    --------
    >>> st.einsum_backward("i,i", 1.0, [1.0, 2.0], [3.0, 4.0])
    (array([3., 4.]), array([1., 2.]))
    """
    if not isinstance(subscripts, (str, bytes)):
        subscripts, grad_out = grad_out, subscripts
    cdef Pullback pullback = _new_pullback(subscripts, operands, optimize, memory_limit, "einsum_backward")
    return pullback.gradients(grad_out, needs, out, accumulate)
