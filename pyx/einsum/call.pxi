# Run a compiled call on a request's arrays: allocate the results, gather the pointers, run the program.

from cpython.exc cimport PyErr_Occurred
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from shapetools._contraction.job cimport SCRATCH_ALIGNMENT
from shapetools._planner.planning cimport BACKWARD, SCALED
from shapetools._planner.program cimport (
    CANCELLED, LEFT_RANGE, OUT_OF_MEMORY, RELEASE_CYCLES, Outcome, pack_all_constants, run_program,
    run_sole_job,
)

from shapetools._einsum.objects import contract_objects

cdef enum:
    STACK_SLOTS = 32
    WATCH_CYCLES = 20_000_000  # a shorter run is over before anyone could reach for Ctrl-C


# The arrays of one run, but for the operands, and what it leaves behind.
cdef struct Call:
    PyObject *output
    PyObject *saved
    PyObject *gradients  # a tuple, or None
    const char *alpha
    const char *beta
    bint left_range
    int64_t exponent


cdef inline Call _new_call(output, saved) noexcept:
    return Call(<PyObject *>output, <PyObject *>saved, <PyObject *>None, NULL, NULL, False, 0)


cdef inline char *_data(PyObject *array) noexcept:
    return <char *>cnp.PyArray_DATA(<cnp.ndarray>array) if <object>array is not None else NULL


cdef int _run_watched(const Program *program, char **slots, Call *call, Watcher *watcher) except -1:
    """Returns the outcome, if it is FINISHED or LEFT_RANGE."""
    cdef Outcome outcome
    start_run(&watcher.run)
    watcher.program, watcher.run.controls.alpha, watcher.run.controls.beta = program, call.alpha, call.beta
    if program.cycles < RELEASE_CYCLES:
        outcome = run_program(program, slots, &watcher.run)
    else:
        if program.cycles > WATCH_CYCLES:
            _arm(watcher)
        with nogil:
            outcome = run_program(program, slots, &watcher.run)
    if outcome == OUT_OF_MEMORY:
        raise MemoryError(f"einsum could not get {program.workspace_bytes:,} bytes of working memory")
    call.exponent = watcher.run.exponent
    return -1 if outcome == CANCELLED or PyErr_Occurred() else outcome


cdef Compiled _find_scaled(Compiled compiled, Request request, PyObject *output):
    """What runs in place of a program that has left the range, on the same slots."""
    request.options.range, request.options.type_number = SCALED, compiled.dtype.type_num
    request.options.purpose = FORWARD if request.options.purpose < PULLBACK else BACKWARD
    request.output, request.order, request.constants = output, <PyObject *>compiled.order, <PyObject *>None
    return _find_compiled(&request)


cdef inline int _execute(Compiled compiled, const Program *program, const Request *request,
                         Call *call) except -1:
    cdef char *few[STACK_SLOTS]
    cdef int index, count = request.operand_count
    cdef char **slots = few
    cdef Watcher watcher
    cdef Compiled scaled
    if 2 * count + 2 > STACK_SLOTS:
        slots = <char **>PyMem_Malloc((2 * count + 2) * sizeof(void *))
        if not slots:
            raise MemoryError
    slots[0], slots[count + 1] = _data(call.output), _data(call.saved)
    for index in range(count):
        slots[index + 1] = _data(request.operands[index])
        if <object>call.gradients is not None:
            slots[count + 2 + index] = _data(items_of(<tuple>call.gradients)[index])
    try:
        if program.sole_job and run_sole_job(program, slots):
            return 0
        _start_watcher(&watcher, request.progress)
        call.left_range = program.sole_job or _run_watched(program, slots, call, &watcher) == LEFT_RANGE
        if call.left_range and compiled is not None:
            scaled = _find_scaled(compiled, request[0], call.output)
            _run_watched(&scaled.planned.program, slots, call, &watcher)
    finally:
        if slots != few:
            PyMem_Free(slots)
    return 0


cdef inline object _run_into(Compiled compiled, const Request *request, Call *call):
    """For the route RUN."""
    result = _new_array(compiled.results) if <object>request.output is None else <object>request.output
    call.output = <PyObject *>result
    _execute(compiled, &compiled.planned.program, request, call)
    _report_done(request)
    return _unwrap(<cnp.ndarray>result) if <object>request.output is None else result


cdef inline object _run_forward(Compiled compiled, const Request *request, alpha, beta):
    """`alpha` and `beta` are None if both were left at their defaults."""
    cdef long double complex scales[2]
    cdef Call call = _new_call(None, compiled.saved)
    if compiled.route != RUN:
        return _run_without_program(compiled, request, alpha, beta)
    if alpha is not None:
        _store_scale(<char *>&scales[0], alpha, "alpha", compiled.dtype)
        _store_scale(<char *>&scales[1], beta, "beta", compiled.dtype)
        call.alpha = <char *>&scales[0] if request.options.flags & HAS_ALPHA else NULL
        call.beta = <char *>&scales[1] if request.options.flags & HAS_BETA else NULL
    return _run_into(compiled, request, &call)


cdef object _run_without_program(Compiled compiled, const Request *request, alpha, beta):
    if compiled.route == CAST:
        return _run_on_numbers(compiled, request[0], alpha, beta)
    if compiled.route == OBJECTS:
        return contract_objects(
            _explain(request, True), _operands(request), <object>request.output,
            "CFK"[_resolved_order(request)], alpha if request.options.flags & HAS_ALPHA else None,
            beta if request.options.flags & ACCUMULATES else None,
            <object>request.conjugated or (), <object>request.progress,
        )
    cdef cnp.ndarray operand = _operand(request, 0)
    _report_done(request)
    return _unwrap(_new_view(compiled.results, operand, 0, cnp.PyArray_ISWRITEABLE(operand)))


cdef object _as_numbers(cnp.ndarray array, cnp.dtype dtype):
    return array if _is_number(array.descr) else array.astype(dtype)


cdef object _run_on_numbers(Compiled compiled, Request request, alpha, beta):
    """Arrays of objects or strings, with a numeric `dtype`: NumPy casts them."""
    arrays = tuple([_as_numbers(array, compiled.dtype) for array in _operands(&request)])
    out = numeric = <object>request.output
    if request.options.flags & ACCUMULATES:
        numeric = _as_numbers(out, compiled.dtype)
    elif out is not None and not _is_number(out.dtype):
        numeric = np.empty(out.shape, compiled.dtype)
    request.operands, request.output = items_of(arrays), <PyObject *>numeric
    request.constants = <PyObject *>None
    request.options.type_number = compiled.dtype.type_num
    result = _run_forward(_find_compiled(&request), &request, alpha, beta)
    if numeric is out:
        return result
    out[...] = numeric
    return out


cdef tuple _run_gradients(Compiled compiled, const Request *request, saved):
    cdef list gradients = []
    cdef Call call = _new_call(<object>request.output, saved)
    cdef int index
    for index in range(request.operand_count):
        buffer = _buffer_for(request, index)
        if buffer is None:
            buffer = _new_array(&compiled.results[index])
        gradients.append(None if buffer is False else buffer)
    results = tuple(gradients)
    call.gradients = <PyObject *>results
    _execute(compiled, &compiled.planned.program, request, &call)
    return results


cdef Compiled _compile_with_constants(Request request):
    """Contract them as far as that goes. If that leaves the range, they are treated as other operands are."""
    cdef Compiled compiled = _compile_with_key(&request)
    if not compiled.planned.saved_bytes:
        return compiled
    cdef cnp.ndarray room = _new_bytes(compiled.planned.saved_bytes + SCRATCH_ALIGNMENT)
    compiled.saved = room[-<size_t>cnp.PyArray_DATA(room) % SCRATCH_ALIGNMENT:]
    cdef Call call = _new_call(None, compiled.saved)
    _execute(None, &compiled.planned.preparation, &request, &call)
    if call.left_range:
        request.constants = <PyObject *>None
        return _compile_with_key(&request)
    if compiled.planned.packs_constants:
        _pack_constants(compiled, &request)
    return compiled


cdef int _pack_constants(Compiled compiled, const Request *request) except -1:
    cdef Arena arena = Arena.__new__(Arena)
    cdef int index, count = request.operand_count
    cdef char **slots = <char **>allocate(arena, (count + 2) * sizeof(void *))
    cdef bint is_packed
    slots[count + 1] = _data(<PyObject *>compiled.saved)
    for index in range(count):
        slots[index + 1] = _data(request.operands[index])
    with nogil:
        is_packed = pack_all_constants(&compiled.planned.program, slots)
    if not is_packed:
        raise MemoryError("einsum could not get the working memory to pack its constants")
    return 0
