# Check a request, choose its route, and have the planner make its program.

from shapetools._contraction.nest cimport Semiring
from shapetools._kernels.elements cimport INT64
from shapetools._planner.planning cimport (
    C_ORDER, FORTRAN_ORDER, LIKE_OPERANDS, Array, Order, Planned, Problem, Purpose, Range, order_from_path,
    plan_program,
)
from shapetools._planner.subscripts cimport parse, resolve_extents
from shapetools._runtime.arena cimport lend, new_list
from shapetools._runtime.pool cimport usable_core_count
from shapetools._shape.small cimport push

from shapetools._einsum.messages import explain_error

cdef enum:
    SMALL_WORKSPACE = 4 << 20  # not worth asking the system whether there is still room
    SCRATCH_WORDS = 1024  # enough to check a handful of operands without an allocation


cdef enum Route:
    RUN  # the program
    VIEW  # of the one operand
    CAST  # an operand is not numbers, but can be cast to them
    OBJECTS  # NumPy's job


@cython.final
@cython.internal
@cython.no_gc
cdef class Compiled(Arena):
    """A call for one set of subscripts, options, dtypes, extents and strides."""

    cdef Route route
    cdef cnp.dtype dtype  # to compute in
    cdef Planned planned
    cdef Order order
    cdef Result *results
    cdef cnp.ndarray saved  # its constants, contracted and packed
    cdef int64_t room_needed  # for the default limit on memory still to hold; 0 if that is no question
    cdef bint is_reusable
    # For the cache:
    cdef object subscripts
    cdef object requested_order
    cdef object conjugated
    cdef int64_t *words
    cdef int word_count
    cdef size_t key_hash
    cdef size_t size


cdef int _read_equation(Arena arena, Equation *equation, const Request *request) except -1:
    """Raises unless the subscripts and the shapes fit together."""
    cdef st_shape *shapes = <st_shape *>allocate(arena, request.operand_count * sizeof(st_shape))
    cdef int64_t shape[MAX_RANK]
    cdef cnp.ndarray array
    cdef int64_t extent
    cdef int index
    for index in range(request.operand_count):
        array = _operand(request, index)
        new_list(arena, &shapes[index], array.ndim)
        for extent in array.shape[:array.ndim]:
            push(&shapes[index], extent)
    parse(arena, equation, <object>request.subscripts, shapes, request.operand_count, <object>request.names)
    resolve_extents(arena, equation, shapes, <object>request.names)
    if equation.output.ndim > MAX_RANK:
        raise ShapeError(f"the result would have {equation.output.ndim} axes, past NumPy's limit")
    for index in range(equation.output.ndim):
        shape[index] = values(&equation.extents)[values(&equation.output)[index]]
    if request.options.purpose >= PULLBACK:
        _check_shape(<cnp.ndarray>request.output, shape, equation.output.ndim, "grad_out")
    elif <object>request.output is not None:
        _check_buffer(<cnp.ndarray>request.output, shape, equation.output.ndim, "out")
    return 0


cdef int _check_shape(cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1:
    cdef bint matches = array.ndim == ndim
    cdef int axis
    for axis in range(ndim if matches else 0):
        matches &= array.shape[axis] == shape[axis]
    if not matches:
        wanted = tuple([shape[axis] for axis in range(ndim)])
        raise ShapeError(f"{name} has shape {(<object>array).shape}, but must have shape {wanted}")
    return 0


cdef int _check_buffer(cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1:
    """For an array that is to be written."""
    cdef int axis
    _check_shape(array, shape, ndim, name)
    for axis in range(ndim if cnp.PyArray_SIZE(array) else 0):
        if array.strides[axis] == 0 and shape[axis] > 1:
            raise ValueError(f"{name} is broadcast along axis {axis}, so its elements share memory")
    return 0


cdef Order _requested_order(const Request *request, const Equation *equation):
    if type(<object>request.order) is not tuple:
        return <Order>request.order
    path, slices = <tuple>request.order
    chunks = {values(&equation.terms[<int>operand])[<int>axis]: chunk for operand, axis, chunk in slices}
    return order_from_path(path, tuple(chunks.items()), request.operand_count)


cdef int _resolved_order(const Request *request) noexcept:
    """The layout that was asked for, with "A" turned into "C" or "F"."""
    cdef PyObject *array
    if request.options.order != cnp.NPY_ANYORDER:
        return request.options.order
    for array in request.operands[:request.operand_count]:
        if not cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array):
            return cnp.NPY_CORDER
    return cnp.NPY_FORTRANORDER


cdef bint _is_view(Compiled compiled, const Request *request, const Equation *equation) except -1:
    """Whether a view of the operand is all that was asked for. If so, the result is described."""
    if request.operand_count != 1 or equation.output.ndim != equation.label_count or equation.repeats_output:
        return False
    if request.options.purpose >= PULLBACK or request.options.range != CHECKED:
        return False
    if <object>request.output is not None or request.options.flags or <object>request.constants is not None:
        return False
    cdef cnp.ndarray array = _operand(request, 0)
    if request.options.semiring != PLUS_TIMES:
        _compute_dtype(request)
    if <object>request.conjugated is not None and array.descr.kind in b"cO":
        return False
    if request.options.type_number != NO_TYPE:
        if array.descr != cnp.PyArray_DescrFromType(request.options.type_number):
            return False
    cdef int order = _resolved_order(request)
    _describe_view(compiled, compiled.results, array, equation)
    return order == cnp.NPY_KEEPORDER or _is_contiguous(compiled.results, cnp.PyArray_ITEMSIZE(array),
                                                        order == cnp.NPY_FORTRANORDER)


cdef cnp.dtype _unreadable_dtype(const Request *request):
    """That of any of the request's arrays that the kernels cannot take, or None."""
    cdef int index
    for index in range(request.operand_count):
        if not _is_number(_dtype(request.operands[index])):
            return _dtype(request.operands[index])
        if cnp.PyArray_Check(_buffer_for(request, index)) and not _is_number(_dtype(request.buffers[index])):
            return _dtype(request.buffers[index])
    if <object>request.output is not None and not _is_number(_dtype(request.output)):
        return _dtype(request.output)
    return None


cdef int _describe_array(Array *described, cnp.ndarray array) except -1:
    """What is not numbers is planned as integers are."""
    cdef ElementType stored = _element_type(array.descr)
    described[0] = Array(
        shape=<int64_t *>array.shape, strides=<int64_t *>array.strides,
        stored=INT64 if stored == NO_ELEMENT else stored, swapped=cnp.PyArray_ISBYTESWAPPED(array),
        conjugated=False, constant=False, accumulates=False, overlaps=False,
    )
    return 0


cdef int _describe_written(Array *described, cnp.ndarray array, const Request *request) except -1:
    _describe_array(described, array)
    described.accumulates = request.options.flags & ACCUMULATES != 0
    described.overlaps = request.options.flags & OVERLAPS != 0
    return 0


cdef const Array **_describe_gradients(Compiled compiled, Arena arena, const Request *request) except NULL:
    cdef int index, count = request.operand_count
    cdef const Array **gradients = <const Array **>allocate(arena, count * sizeof(void *))
    cdef Array *gradient
    cdef Result *result
    cdef cnp.ndarray operand
    for index in range(count):
        operand, buffer = _operand(request, index), _buffer_for(request, index)
        result = &compiled.results[index]
        gradients[index] = gradient = NULL if buffer is False else <Array *>allocate(arena, sizeof(Array))
        if buffer is None:
            dtype = _gradient_dtype(operand.descr, compiled.dtype)
            _describe_like(compiled, result, dtype, operand)
            gradient[0] = Array(
                shape=<int64_t *>result.shape, strides=<int64_t *>result.strides, stored=_element_type(dtype),
                swapped=False, conjugated=False, constant=False, accumulates=False, overlaps=False,
            )
        elif buffer is not False:
            _check_buffer(buffer, <int64_t *>operand.shape, operand.ndim, f"out[{index}]")
            _describe_written(gradient, buffer, request)
    return gradients


cdef int _state_problem(Arena arena, Problem *problem, const Request *request, const Equation *equation,
                        cnp.dtype dtype, Watcher *watcher) except -1:
    """All but the gradients."""
    cdef int index, count = request.operand_count, order = _resolved_order(request)
    cdef Array *arrays = <Array *>allocate(arena, (count + 1) * sizeof(Array))
    cdef const Options *options = &request.options
    for index in range(count):
        _describe_array(&arrays[index], _operand(request, index))
        if <object>request.conjugated is not None:
            arrays[index].conjugated = index in <object>request.conjugated
        if <object>request.constants is not None:
            arrays[index].constant = index in <object>request.constants
    cdef Array *output = NULL
    if <object>request.output is not None:
        output = &arrays[count]
        _describe_written(output, <cnp.ndarray>request.output, request)
    _start_watcher(watcher, request.progress)
    _arm(watcher)
    problem[0] = Problem(
        equation=equation, purpose=<Purpose>options.purpose, operands=arrays,
        output=output, gradients=NULL,
        compute=INT64 if dtype.type_num == cnp.NPY_OBJECT else _element_type(dtype),
        semiring=<Semiring>options.semiring, range=<Range>options.range,
        layout=C_ORDER if order == cnp.NPY_CORDER else FORTRAN_ORDER if order == cnp.NPY_FORTRANORDER else (
            LIKE_OPERANDS),
        scales=options.flags & (HAS_ALPHA | HAS_BETA) != 0, repeats_operand=_repeats_operand(request),
        holds_objects=dtype.type_num == cnp.NPY_OBJECT, effort=options.effort,
        threads=min(request.threads, usable_core_count()),
        size_limit=options.size_limit, memory_limit=options.memory_limit, watch=&watcher.run.controls.watch,
    )
    return 0


cdef int _fill(Compiled compiled, const Request *request, list report) except -1:
    cdef double stack[SCRATCH_WORDS]
    cdef Arena arena = Arena.__new__(Arena)
    cdef Equation equation
    cdef Problem problem
    cdef Watcher watcher
    cdef bint is_forward = request.options.purpose < PULLBACK
    lend(arena, <char *>stack, sizeof(stack))
    _read_equation(arena, &equation, request)
    compiled.order = _requested_order(request, &equation)
    cdef int result_count = 1 if is_forward else request.operand_count
    compiled.results = <Result *>allocate(compiled, result_count * sizeof(Result))
    unreadable = _unreadable_dtype(request)
    if unreadable is not None and (request.options.purpose != FORWARD or request.options.range != CHECKED):
        raise TypeError(f"gradients and scaled results need arrays of numeric dtypes, not {unreadable!r}")
    if _is_view(compiled, request, &equation):
        compiled.route, compiled.dtype = VIEW, _dtype(request.operands[0])
        compiled.is_reusable = unreadable is None  # the key does not tell one dtype of strings from another
        return 0
    compiled.dtype = _compute_dtype(request)
    if compiled.dtype.type_num == cnp.NPY_OBJECT or unreadable is not None:
        compiled.route = OBJECTS if compiled.dtype.type_num == cnp.NPY_OBJECT else CAST
        return 0
    _state_problem(arena, &problem, request, &equation, compiled.dtype, &watcher)
    if not is_forward:
        problem.gradients = _describe_gradients(compiled, arena, request)
    compiled.order = plan_program(compiled, &compiled.planned, &problem, compiled.order, report)
    if is_forward and <object>request.output is None:
        dtype = _accumulator_dtype(compiled.dtype) if request.options.range == MANTISSA else compiled.dtype
        _describe_result(compiled, compiled.results, dtype, &equation, compiled.planned.result_strides)
    if request.options.memory_limit < 0 and compiled.planned.program.workspace_bytes > SMALL_WORKSPACE:
        compiled.room_needed = 2 * compiled.planned.program.workspace_bytes
    compiled.route, compiled.is_reusable = RUN, True
    return 0


cdef Compiled _compile(const Request *request, list report):
    cdef Compiled compiled = Compiled.__new__(Compiled)
    try:
        _fill(compiled, request, report)
    except (ValueError, TypeError) as error:
        explain_error(error, <object>request.subscripts, <object>request.names, _operands(request))
        raise
    return compiled
