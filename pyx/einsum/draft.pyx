"""A routine in the making: a request whose subscripts and shapes have been checked, and its graph so far.

The draft is also the arena for everything that is needed only while planning.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._planner.graph cimport Tensor, new_argument
from shapetools._einsum.dtypes cimport kind_of
from shapetools._kernels.elements cimport accumulator_of
from shapetools._order.network cimport Path
from shapetools._order.order cimport read_path
from shapetools._einsum.request cimport PULLBACK, Request
from shapetools._einsum.routine cimport Result, Routine
from shapetools._shape.small cimport push, st_shape, values
from shapetools._planner.subscripts cimport parse, resolve_extents

from shapetools._errors import ShapeError

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Draft(Arena):
    pass


cdef Draft new_draft(const Request *request):
    """Raises unless the subscripts, the shapes and the explicit path fit together."""
    cdef Draft draft = Draft.__new__(Draft)
    cdef cnp.ndarray output = <cnp.ndarray>request.output
    cdef int count = request.operand_count
    cdef Path path
    draft.request = request
    _read_subscripts(draft)
    if <object>request.positions is not None:
        read_path(draft, &path, <tuple>request.positions, count)
    if request.options.purpose >= PULLBACK:
        _check_shape(output, values(&draft.shape), draft.shape.ndim, "grad_out")
    elif output is not None:
        check_buffer(output, values(&draft.shape), draft.shape.ndim, "out")
    cdef int result_count = count if request.options.purpose >= PULLBACK else 1
    draft.routine = Routine.__new__(Routine)
    draft.routine.operand_count = count
    draft.routine.results = <Result *>allocate(draft.routine, result_count * sizeof(Result))
    return draft


cdef int _read_subscripts(Draft draft) except -1:
    cdef const Request *request = draft.request
    cdef st_shape *shapes = <st_shape *>allocate(draft, request.operand_count * sizeof(st_shape))
    cdef const st_shape *output = &draft.equation.output
    cdef cnp.ndarray array
    cdef int64_t label, extent
    cdef int index
    for index in range(request.operand_count):
        array = <cnp.ndarray>request.operands[index]
        new_list(draft, &shapes[index], array.ndim)
        for extent in array.shape[:array.ndim]:
            push(&shapes[index], extent)
            draft.is_empty |= extent == 0
    parse(draft, &draft.equation, <str>request.text, shapes, request.operand_count, <dict>request.names)
    resolve_extents(draft, &draft.equation, shapes, <dict>request.names)
    if output.ndim > cnp.NPY_MAXDIMS:
        raise ShapeError(f"the result would have {output.ndim} axes, past NumPy's limit")
    new_list(draft, &draft.shape, output.ndim)
    for label in values(output)[:output.ndim]:
        push(&draft.shape, values(&draft.equation.extents)[label])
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


cdef int check_buffer(cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1:
    """For an array that is to be written."""
    cdef int axis
    _check_shape(array, shape, ndim, name)
    for axis in range(ndim if cnp.PyArray_SIZE(array) else 0):
        if array.strides[axis] == 0 and shape[axis] > 1:
            raise ValueError(f"{name} is broadcast along axis {axis}, so its elements share memory")
    return 0


cdef int start_graph(Draft draft, int compute_kind) except -1:
    cdef const Request *request = draft.request
    cdef const st_shape *terms = draft.equation.terms
    cdef int index
    draft.graph.extents, draft.graph.threads = draft.equation.extents, request.options.threads
    draft.graph.compute_kind, draft.graph.kind = compute_kind, accumulator_of(compute_kind)
    draft.inputs = <Tensor **>allocate(draft, request.operand_count * sizeof(void *))
    for index in range(request.operand_count):
        draft.inputs[index] = array_tensor(draft, request.operands[index], index + 1, &terms[index])
    return 0


cdef Tensor *array_tensor(Draft draft, PyObject *array, int slot, const st_shape *term) except NULL:
    cdef cnp.ndarray model = <cnp.ndarray>array
    return new_argument(draft, &draft.graph, slot, term, <int64_t *>model.shape, <int64_t *>model.strides,
                        kind_of(cnp.PyArray_TYPE(model)), cnp.PyArray_ISBYTESWAPPED(model))


cdef int resolved_order(const Request *request) noexcept:
    """The order that was asked for, with "A" turned into "C" or "F"."""
    cdef PyObject *array
    if request.options.order != cnp.NPY_ANYORDER:
        return request.options.order
    for array in request.operands[:request.operand_count]:
        if not cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array):
            return cnp.NPY_CORDER
    return cnp.NPY_FORTRANORDER
