# `einsum_plan`: subscripts, shapes and an order, fixed once, and the programs for the layouts that it meets.

from shapetools._einsum import executors, reports
from shapetools._einsum.explanation import count_flops, count_slices, path_steps
from shapetools._planner.subscripts import as_sublists
from shapetools._shape import Shape


cdef extern from *:
    """
    /* Cython gives `__call__` no vectorcall, and a tuple of arguments is a fifth of a small call. */
    static void st_enable_vectorcall(PyTypeObject *type, Py_ssize_t offset) {
        type->tp_vectorcall_offset = offset;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void enable_vectorcall "st_enable_vectorcall"(PyTypeObject *, Py_ssize_t offset)
    Py_ssize_t PyVectorcall_NARGS(size_t)


cdef enum:
    REMEMBERED = 8

cdef dict ROUTE_NAMES = {VIEW: "view", CAST: "chosen after a cast", OBJECTS: "NumPy"}


cdef object _stand_in(shape, dtype, strides):
    """An array that is never read, for the planner. Its strides are C's unless they are given."""
    dtype = np.dtype(dtype)
    if strides is None:
        strides = Shape([max(extent, 1) for extent in shape]).strides(itemsize=dtype.itemsize)
    if dtype.hasobject:  # which are looked at
        strides = (0,) * len(shape)
    cdef cnp.npy_intp numbers[2][MAX_RANK]
    if len(shape) > MAX_RANK:
        raise ShapeError(f"an operand has {len(shape)} axes, past NumPy's limit")
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        numbers[0][axis], numbers[1][axis] = extent, stride
    cdef Result layout = Result(0, len(shape), &numbers[0][0], &numbers[1][0], False)
    return _new_view(&layout, np.empty(1, dtype), 0, False)


cdef object _as_stand_in(operand, dtype):
    if not isinstance(operand, (tuple, list, Shape)):
        array = _as_own_arrays((operand,), "einsum_plan")[0]
        return _stand_in(array.shape, array.dtype, array.strides)
    shape = Shape(operand)
    if min(shape, default=0) < 0:
        raise ShapeError(f"einsum_plan needs every extent, but got the shape {shape}")
    return _stand_in(shape, np.float64 if dtype is None else dtype, None)


cdef object _as_constant(operand, int index, dict earlier):
    if isinstance(operand, (tuple, list, Shape)):
        raise TypeError(f"operand {index} is a constant, so it must be an array; a tuple or list is a shape")
    return _take_snapshot(_as_own_arrays((operand,), "einsum_plan")[0], earlier)


@cython.final
cdef class Plan:
    """An einsum for operands of fixed shapes. It comes from `einsum_plan`; print it to see its steps.

    Call it as ``plan(*operands, out=None, progress=None, executor=None)``, without its constants. `executor`
    is any `concurrent.futures.Executor`, to run the slices on.

    Attributes
    ----------
    shapes : tuple of Shape
        Of the operands that a call takes.
    shape : Shape
        Of the result.

    Examples
    --------
    >>> plan = st.einsum_plan("ij,jk,k->i", (50, 40), (40, 30), (30,))
    >>> plan.path, plan.flops, plan.slices
    (['einsum_path', (1, 2), (0, 1)], 6400, 1)
    """

    cdef void *vectorcall
    cdef object subscripts
    cdef object names
    cdef object order  # as in `Request`
    cdef frozenset conjugated
    cdef frozenset constants
    cdef Options options
    cdef dict keywords  # as the caller gave them, in plain values
    cdef tuple models  # the constants, and for the other operands arrays without data, laid out as the first
    cdef list compiled  # the most recent first
    cdef dict explanation  # once it has been asked for
    cdef readonly tuple shapes
    cdef readonly object shape

    def __cinit__(self):
        self.shapes, self.models, self.compiled, self.vectorcall = (), (), [], <void *>_vectorcall

    def __init__(self):
        raise TypeError("a Plan comes from einsum_plan")

    cdef inline void start(self, Request *request, PyObject **operands) noexcept:
        _start_request(request, self.subscripts, self.names, operands, len(self.models))
        request.order, request.conjugated = <PyObject *>self.order, <PyObject *>self.conjugated
        request.constants, request.options = <PyObject *>self.constants, self.options

    cdef int check_shapes(self, tuple operands) except -1:
        for index, (operand, model) in enumerate(zip(operands, self.models)):
            if operand.shape != model.shape:
                raise ShapeError(
                    f"operand {index} has shape {operand.shape}, but the plan is for {model.shape}"
                )
        return 0

    cdef inline Compiled compiled_for(self, const Request *request):
        cdef list remembered
        cdef Key key
        _owner = _write_key(&key, request)
        with cython.critical_section(self):
            remembered = self.compiled
        for candidate in remembered:
            if _serves(<Compiled>candidate, request, &key):
                return <Compiled>candidate
        self.check_shapes(_operands(request))
        return self.remember(request)

    cdef Compiled remember(self, const Request *request):
        cdef Compiled compiled
        if self.constants is None:
            compiled = _find_compiled(request)
        else:
            compiled = _compile_with_constants(request[0])
        if compiled.is_reusable:
            with cython.critical_section(self):
                self.compiled = [compiled, *self.compiled[:REMEMBERED - 1]]
        return compiled

    cdef inline object run(self, PyObject **operands, out, progress):
        cdef Request request
        self.start(&request, operands)
        if progress is not None:
            _read_progress(&request, progress)
        if out is not None:
            _set_output(&request, out)
        return _run_forward(self.compiled_for(&request), &request, None, None)

    cdef tuple with_constants(self, PyObject **operands):
        cdef list merged = list(self.models)
        cdef Py_ssize_t index, taken = 0
        for index in range(len(merged)):
            if index not in self.constants:
                merged[index] = <object>operands[taken]
                taken += 1
        return tuple(merged)

    cdef object call(self, tuple operands, out, progress, executor):
        if len(operands) != len(self.shapes):
            raise ShapeError(f"the plan is for {len(self.shapes)} operand(s), but {len(operands)} were given")
        operands = _as_own_arrays(operands, "a plan")
        if self.constants is not None:
            operands = self.with_constants(items_of(operands))
        if executor is None:
            return self.run(items_of(operands), out, progress)
        return self.run_on(executor, operands, out, progress)

    cdef object run_on(self, executor, tuple operands, out, progress):
        cdef Request request
        self.check_shapes(operands)
        self.start(&request, items_of(operands))
        _read_progress(&request, progress)
        if out is not None:
            _set_output(&request, out)
        request.constants = <PyObject *>None
        explanation = _explain(&request, True)
        total = executors.contract(executor, einsum_plan, explanation, operands, self.keywords,
                                   _accumulator_dtype(explanation["dtype"]), progress)
        total = total.astype(explanation["dtype"], "CFK"[_resolved_order(&request)], copy=False)
        if out is None:
            return _unwrap(total)
        out[...] = total
        return out

    def __call__(self, *operands, out=None, progress=None, executor=None):
        return self.call(operands, out, progress, executor)

    cdef dict explain(self):
        cdef Request request
        if self.subscripts is None:
            raise TypeError("a Plan comes from einsum_plan")
        if self.explanation is None:
            self.start(&request, items_of(self.models))
            explanation = _explain(&request, True)
            route = self.compiled_for(&request).route
            if route != RUN:
                name = ROUTE_NAMES[route]
                steps = [([step.result, *step.terms], name, 1) for step in path_steps(explanation)]
                explanation |= {"loops": [([], 1, steps)], "seconds": None}
            if route == VIEW:
                explanation["peak_bytes"] = 0
            self.explanation = explanation
        return self.explanation

    @property
    def path(self):
        """The order of contraction, in the form that `einsum_path` returns and `optimize` takes."""
        return ["einsum_path", *self.explain()["path"]]

    @property
    def flops(self):
        """The multiplications and additions of one call, in all slices."""
        return count_flops(self.explain())

    @property
    def peak_bytes(self):
        """The working memory of one call: all that it takes beside the operands and the result."""
        return self.explain()["peak_bytes"]

    @property
    def slices(self):
        """The number of slices that the work is cut into, for memory or for the cache; 1 if it runs whole."""
        return count_slices(self.explain())

    def __str__(self):
        return reports.plan_text(self.explain())

    def _repr_html_(self):
        return reports.plan_html(self.explain())

    def __repr__(self):
        subscripts = self.subscripts if self.names is None else as_sublists(self.subscripts, self.names)
        return f"<einsum plan {subscripts!r} for {', '.join(map(str, self.shapes))}>"

    def __reduce__(self):
        # Public names and plain values only, so that any later release can load it.
        constants = self.constants or ()
        arguments = [model if at in constants else model.shape for at, model in enumerate(self.models)]
        if self.names is None:
            arguments.insert(0, self.subscripts)
        else:
            sublists = as_sublists(self.subscripts)
            arguments = [*[x for pair in zip(arguments, sublists) for x in pair], *sublists[len(arguments):]]
        layouts = [(_plain_dtype(model.dtype), model.strides) for model in self.models]
        return functools.partial(einsum_plan, **self.keywords), tuple(arguments), layouts

    def __setstate__(self, layouts):
        self.models = tuple([
            model if at in (self.constants or ()) else _stand_in(model.shape, dtype, strides)
            for at, (model, (dtype, strides)) in enumerate(zip(self.models, layouts, strict=True))
        ])
        self.prepare()

    cdef int prepare(self) except -1:
        """Search once for the models, and keep that order for every other layout."""
        cdef Request request
        cdef Equation equation
        if type(self.order) is not tuple:
            self.order = None
        self.compiled, self.explanation = [], None
        self.start(&request, items_of(self.models))
        cdef Compiled compiled = _compile_with_key(&request) if self.constants is None else (
            _compile_with_constants(request))
        if self.order is None:
            compiled.requested_order = self.order = compiled.order
        self.compiled = [compiled] * compiled.is_reusable
        cdef Arena arena = Arena.__new__(Arena)
        _read_equation(arena, &equation, &request)
        self.shape = Shape([values(&equation.extents)[label] for label in as_tuple(&equation.output)])
        return 0


cdef object _plain_dtype(dtype):
    """Its code, unless it is from another package and has none."""
    return dtype.str if np.dtype(dtype.str) == dtype else dtype


cdef object _vectorcall(Plan plan, PyObject **arguments, size_t flagged_count, PyObject *keywords):
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(flagged_count)
    out = progress = executor = None
    for index in range(len(<tuple>keywords) if keywords else 0):
        keyword = (<tuple>keywords)[index]
        if keyword == "out":
            out = <object>arguments[count + index]
        elif keyword == "progress":
            progress = <object>arguments[count + index]
        elif keyword == "executor":
            executor = <object>arguments[count + index]
        else:
            raise TypeError(f"a plan takes no keyword argument {keyword!r}")
    if count == len(plan.shapes) and executor is None and count and _are_plain_arrays(arguments, count):
        if plan.constants is None:
            return plan.run(arguments, out, progress)
        operands = plan.with_constants(arguments)
        return plan.run(items_of(operands), out, progress)
    return plan.call(tuple([<object>arguments[index] for index in range(count)]), out, progress, executor)


def einsum_plan(subscripts, /, *arrays_or_shapes, dtype=None, order="K", casting="safe", optimize=True,
                memory_limit=None, effort=1, constants=(), semiring=None, conj=()):
    """Plan an einsum for operands of these shapes.

    Parameters
    ----------
    subscripts, dtype, order, casting, optimize, memory_limit, semiring, conj
        As for `einsum`.
    *arrays_or_shapes
        A tuple, list or `Shape` is a shape. An array's data is not read, unless it is a constant.
    effort : float
        Multiplies the work of the search for an order.
    constants : sequence of int
        The positions of operands to copy now, and to contract and pack in advance. A call takes the others.

    Returns
    -------
    Plan
        It takes operands of any dtype and layout. Threads can share it, and it can be pickled.

    Examples
    --------
    >>> plan = st.einsum_plan("ij,j->i", np.array([[1, 2], [3, 4]]), (2,), constants=[0])
    >>> plan(np.array([1, 1]))
    array([3, 7])
    """
    cdef Plan plan = Plan.__new__(Plan)
    cdef Request request
    cdef dict earlier = {}
    plan.subscripts, operands, plan.names = split_arguments((subscripts, *arrays_or_shapes))
    plan.conjugated = _read_positions(conj, len(operands), "conj")
    plan.constants = _read_positions(constants, len(operands), "constants")
    constants = plan.constants or ()
    plan.models = tuple([
        _as_constant(operand, at, earlier) if at in constants else _as_stand_in(operand, dtype)
        for at, operand in enumerate(operands)
    ])
    plan.shapes = tuple([Shape(model.shape) for at, model in enumerate(plan.models) if at not in constants])
    _start_request(&request, plan.subscripts, plan.names, items_of(plan.models), len(operands))
    _read_options(&request.options, dtype, order, casting)
    _read_limits(&request.options, memory_limit, effort)
    _read_semiring(&request.options, semiring)
    plan.order, plan.options = _read_optimize(&request, optimize), request.options
    plan.keywords = {
        "dtype": None if dtype is None else _plain_dtype(np.dtype(dtype)), "order": order, "casting": casting,
        "optimize": orders.plain_optimize(plan.order, request.options.size_limit),
        "memory_limit": None if memory_limit is None else request.options.memory_limit,
        "effort": request.options.effort, "constants": sorted(constants),
        "conj": sorted(plan.conjugated or ()), "semiring": None if semiring is None else str(semiring),
    }
    plan.prepare()
    return plan


# Pickles name a class by its module, and must not depend on which private one holds it.
(<PyTypeObject *>Plan).tp_name = "shapetools.Plan"
(<PyTypeObject *>Pullback).tp_name = "shapetools.Pullback"

cdef Plan _sample = Plan.__new__(Plan)
enable_vectorcall(<PyTypeObject *>Plan, <char *>&_sample.vectorcall - <char *><PyObject *>_sample)
