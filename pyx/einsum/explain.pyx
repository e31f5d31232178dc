"""Tell Python how a request would be contracted, as the `Explanation` that `_explanation.py` describes."""

cimport numpy as cnp

from shapetools._runtime.arena cimport new_list
from shapetools._einsum.draft cimport Draft, new_draft, start_graph
from shapetools._einsum.dtypes cimport compute_dtype
from shapetools._planner.forward cimport choose_path
from shapetools._einsum.dtypes cimport kind_of
from shapetools._order.network cimport Path
from shapetools._order.order cimport path_positions
from shapetools._einsum.planner cimport plan_routine
from shapetools._einsum.request cimport Request
from shapetools._einsum.routine cimport CAST, OBJECTS, RUN, VIEW
from shapetools._shape.small cimport as_tuple, push, st_shape
from shapetools._planner.subscripts cimport Equation, spell

from shapetools._einsum.explanation import ordered_path, path_steps

cnp.import_array()

cdef dict ROUTE_NAMES = {VIEW: "view", CAST: "chosen after a cast", OBJECTS: "NumPy"}


cdef dict _describe(Draft draft):
    cdef const Equation *equation = &draft.equation
    cdef st_shape labels
    cdef int at
    new_list(draft, &labels, equation.label_count)
    for at in range(equation.label_count):
        push(&labels, at)
    return {
        "terms": [as_tuple(&equation.terms[at]) for at in range(equation.operand_count)],
        "output": as_tuple(&equation.output),
        "extents": as_tuple(&equation.extents),
        "letters": spell(equation, &labels),
        "dtype": draft.routine.dtype,
    }


cdef dict _describe_with_path(Draft draft):
    """For a draft that has its dtype, and no graph."""
    cdef const Request *request = draft.request
    cdef dict explanation = _describe(draft)
    cdef Path path
    if <object>request.positions is not None:
        explanation["path"] = list(<tuple>request.positions)
    elif draft.routine.dtype.type_num == cnp.NPY_OBJECT or request.operand_count == 1:
        explanation["path"] = ordered_path(explanation, draft.size_limit())
    else:
        start_graph(draft, kind_of(draft.routine.dtype.type_num))
        choose_path(draft, &path, &draft.graph, draft.inputs, request.operand_count, &draft.equation.output,
                    draft.size_limit())
        explanation["path"] = path_positions(&path, request.operand_count)
    return explanation


cdef dict explain_path(const Request *request):
    """With a `path`. No kernel is planned, so the arrays may be far too large to contract here."""
    cdef Draft draft = new_draft(request)
    draft.routine.dtype = compute_dtype(request)
    return _describe_with_path(draft)


cdef dict explain_routine(const Request *request):
    """With the `steps` as they would run."""
    cdef Draft draft = new_draft(request)
    draft.report = []
    route = plan_routine(draft).route
    if route == RUN:
        return _describe(draft) | {"steps": draft.report}
    explanation = _describe_with_path(draft)
    steps = [([step.result, *step.terms], ROUTE_NAMES[route], -1) for step in path_steps(explanation)]
    return explanation | {"steps": steps}
