# Tell Python how a request would be contracted, as the `Explanation` that explanation.py describes.

from shapetools._planner.planning cimport choose_order, path_of
from shapetools._planner.subscripts cimport spell_labels
from shapetools._shape.small cimport as_tuple

from shapetools._einsum.explanation import neighbours_path
from shapetools._einsum.objects import are_numbers
from shapetools._planner.planning import TooLongError


cdef dict _explain(const Request *request, bint plans):
    """Unless it `plans`, no kernel is planned, so the arrays may be far too large to contract here."""
    try:
        return _build_explanation(request, plans)
    except (ValueError, TypeError) as error:
        explain_error(error, <object>request.subscripts, <object>request.names, _operands(request))
        raise


cdef dict _build_explanation(const Request *request, bint plans):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Equation equation
    cdef Problem problem
    cdef Watcher watcher
    cdef Planned planned
    cdef int at, count = request.operand_count
    _read_equation(arena, &equation, request)
    cdef cnp.dtype dtype = _compute_dtype(request)
    cdef Order order = _requested_order(request, &equation)
    cdef dict explanation = {
        "terms": [as_tuple(&equation.terms[at]) for at in range(count)],
        "output": as_tuple(&equation.output),
        "extents": as_tuple(&equation.extents),
        "letters": spell_labels(&equation, <object>request.names),
        "dtype": dtype,
    }
    _state_problem(arena, &problem, request, &equation, dtype, &watcher)
    if problem.holds_objects and count > 2 and (order is None or not order.is_given):
        if not are_numbers(_operands(request)):
            order = order_from_path(neighbours_path(explanation), (), count)
    if plans:
        explanation["loops"] = []
        order = plan_program(arena, &planned, &problem, order, explanation["loops"])
        explanation["peak_bytes"] = planned.program.workspace_bytes
        explanation["seconds"] = planned.program.cycles / hardware().cycles_per_second
    if order is None:
        order = choose_order(&problem)
    return explanation | {"merges": order.merges, "path": path_of(order, count)}


def explain_einsum(subscripts, names, arrays, optimize=True, dtype=None, casting="safe", memory_limit=None,
                   effort=1):
    """The `Explanation`, without loops, of a call on these arrays. Only objects' values are looked at."""
    cdef Request request
    arrays = _as_own_arrays(tuple(arrays), "explain_einsum")
    _start_request(&request, subscripts, names, items_of(arrays), len(arrays))
    _read_options(&request.options, dtype, None, casting)
    _read_limits(&request.options, memory_limit, effort)
    order = _read_optimize(&request, optimize)  # no-cython-lint: the request borrows it
    if 0 <= request.options.memory_limit < INFINITY:  # only a whole plan shows whether that can be met
        try:
            return _explain(&request, True)
        except TooLongError:
            pass
    return _explain(&request, False)
