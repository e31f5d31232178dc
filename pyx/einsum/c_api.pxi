# The C interface for plans: the table that `st_import_plan_api` fetches.
#
# Compiled extensions outlive releases: add entries at the end of the table, raising its revision, and never
# change one.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport free, malloc

from shapetools cimport ST_NO_MEMORY, ST_OK, st_api_version, st_status
from shapetools._planner.program cimport FINISHED


cdef extern from "shapetools.h":
    const char *ST_PLAN_API_MODULE
    enum:
        ST_PLAN_API_ABI
        ST_PLAN_API_REVISION

    ctypedef struct st_plan_api:
        st_api_version version
        object (*prepare)(object plan, int type_number, const int64_t **strides)
        st_status (*run)(PyObject *prepared, const void **operands, void *out) noexcept nogil


@cython.final
@cython.internal
cdef class Prepared:
    """All that a run may need, since it cannot plan without the GIL."""

    cdef Compiled plain
    cdef Compiled scaled  # None if the plain program cannot leave the range
    cdef int operand_count


cdef Prepared _new_prepared(Compiled compiled, const Request *request):
    cdef Prepared prepared = Prepared.__new__(Prepared)
    if compiled.route != RUN:
        raise TypeError(f"a plan for {compiled.dtype!r} cannot run without the GIL")
    prepared.plain, prepared.operand_count = compiled, request.operand_count
    if compiled.planned.program.checks_range:
        prepared.scaled = _find_scaled(compiled, request[0], request.output)
    return prepared


cdef object _c_array(shape, int type_number, const int64_t *strides):
    dtype = cnp.PyArray_DescrFromType(type_number) if 0 <= type_number else None
    if dtype is None or not _is_number(dtype):
        raise TypeError(f"{type_number} is not the number of a numeric NumPy type")
    return _stand_in(shape, dtype, [strides[axis] for axis in range(len(shape))] if strides else None)


cdef object _prepare(object plan, int type_number, const int64_t **strides):
    cdef Plan checked = <Plan?>plan
    cdef Request request
    cdef int index
    if checked.constants is not None:
        raise TypeError("a plan with constants cannot be run from C")
    shapes = (*checked.shapes, checked.shape)
    arrays = tuple([
        _c_array(shapes[index], type_number, strides[index] if strides else NULL)
        for index in range(len(shapes))
    ])
    checked.start(&request, items_of(arrays))
    request.output = items_of(arrays)[request.operand_count]
    return _new_prepared(checked.compiled_for(&request), &request)


cdef st_status _run_prepared(PyObject *prepared, const void **operands, void *out) noexcept nogil:
    cdef char *few[STACK_SLOTS]
    cdef int index, count = (<Prepared>prepared).operand_count
    cdef char **slots = few
    cdef Run run
    if count >= STACK_SLOTS:
        slots = <char **>malloc((count + 1) * sizeof(void *))
        if not slots:
            return ST_NO_MEMORY
    slots[0] = <char *>out
    for index in range(count):
        slots[index + 1] = <char *>operands[index]
    start_run(&run)
    cdef Outcome outcome = run_program(&(<Prepared>prepared).plain.planned.program, slots, &run)
    if outcome == LEFT_RANGE:
        start_run(&run)
        outcome = run_program(&(<Prepared>prepared).scaled.planned.program, slots, &run)
    if slots != few:
        free(slots)
    return ST_OK if outcome == FINISHED else ST_NO_MEMORY


cdef st_plan_api plan_table
plan_table.version = st_api_version(ST_PLAN_API_ABI, ST_PLAN_API_REVISION)
plan_table.prepare, plan_table.run = _prepare, _run_prepared
_C_API = PyCapsule_New(&plan_table, ST_PLAN_API_MODULE, NULL)
