"""The C interface for plans: the table that `st_import_plan_api` fetches."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from shapetools cimport ST_NO_MEMORY, ST_OK, st_api_version, st_status
from shapetools._einsum.arguments cimport items_of
from shapetools._contraction.job cimport Controls
from shapetools._einsum.dtypes cimport is_number
from shapetools._einsum.plan cimport Plan, stand_in
from shapetools._planner.program cimport FINISHED, run_program
from shapetools._einsum.request cimport Request
from shapetools._einsum.routine cimport Routine


cdef extern from "shapetools.h":
    const char *ST_PLAN_API_MODULE
    enum:
        ST_PLAN_API_ABI
        ST_PLAN_API_REVISION

    ctypedef struct st_plan_api:
        st_api_version version
        object (*prepare)(object plan, int type_number, const int64_t **strides)
        st_status (*run)(PyObject *prepared, const void **operands, void *out) noexcept nogil


cnp.import_array()

cdef enum:
    STACK_SLOTS = 16


cdef object _prepare(object plan, int type_number, const int64_t **strides):
    cdef Plan checked = <Plan?>plan
    cdef Request request
    cdef list arrays = []
    cdef int index
    if not is_number(type_number):
        raise TypeError(f"{type_number} is not the number of a numeric NumPy type")
    for index, shape in enumerate((*checked.shapes, checked.shape)):
        given = [strides[index][axis] for axis in range(len(shape))] if strides and strides[index] else None
        arrays.append(stand_in(shape, cnp.PyArray_DescrFromType(type_number), given))
    operands = tuple(arrays)
    checked.start(&request, items_of(operands))
    request.output = items_of(operands)[request.operand_count]
    cdef Routine routine = checked.routine_for(&request)
    if not is_number(routine.dtype.type_num):
        raise TypeError(f"a plan for {routine.dtype!r} cannot run without the GIL")
    return routine


cdef st_status _run(PyObject *prepared, const void **operands, void *out) noexcept nogil:
    cdef char *few[STACK_SLOTS]
    cdef int index, count = (<Routine>prepared).operand_count
    cdef char **slots = few
    cdef Controls controls
    if count >= STACK_SLOTS:
        slots = <char **>malloc((count + 1) * sizeof(void *))
        if not slots:
            return ST_NO_MEMORY
    slots[0] = <char *>out
    for index in range(count):
        slots[index + 1] = <char *>operands[index]
    controls.watch.interrupted, controls.watch.cancelled = NULL, False
    controls.alpha = controls.beta = NULL
    cdef bint finished = run_program(&(<Routine>prepared).program, slots, &controls) == FINISHED
    if slots != few:
        free(slots)
    return ST_OK if finished else ST_NO_MEMORY


cdef st_plan_api table
table.version = st_api_version(ST_PLAN_API_ABI, ST_PLAN_API_REVISION)
table.prepare, table.run = _prepare, _run
_C_API = PyCapsule_New(&table, ST_PLAN_API_MODULE, NULL)
