# The C interface for plans: the table that `st_import_plan_api` fetches.
#
# Compiled extensions outlive releases: add entries at the end of the table, raising its revision, and never
# change one.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport free, malloc

from shapetools cimport ST_BAD_SCALE, ST_NO_MEMORY, ST_OK, st_api_version, st_layout, st_scale, st_status
from shapetools._kernels.elements cimport COMPLEX128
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
        object (*make)(const char *subscripts, int operand_count, const st_layout *layouts)
        st_status (*run_axpby)(PyObject *prepared, const void **operands, void *out, st_scale alpha,
                               st_scale beta) noexcept nogil


cdef enum Use:
    OVERWRITE
    SCALE  # by alpha
    SCALE_AND_ADD
    USE_COUNT


cdef struct Programs:
    const Program *plain  # NULL if this use was not prepared
    const Program *scaled  # for a run that leaves the range


@cython.final
@cython.internal
cdef class Prepared:
    """All that a run may need, since it cannot plan without the GIL."""

    cdef Programs programs[USE_COUNT]
    cdef list owners
    cdef ElementType compute
    cdef int operand_count

    def __cinit__(self):
        self.owners = []

    cdef int add(self, Use use, Compiled compiled, const Request *request) except -1:
        if compiled.route != RUN:
            raise TypeError(f"a plan for {compiled.dtype!r} cannot run without the GIL")
        self.operand_count, self.compute = request.operand_count, _element_type(compiled.dtype)
        self.programs[<int>use].plain = &compiled.planned.program
        self.owners.append(compiled)
        if compiled.planned.program.checks_range:
            compiled = _find_scaled(compiled, request[0], request.output)
            self.programs[<int>use].scaled = &compiled.planned.program
            self.owners.append(compiled)
        return 0


cdef object _c_array(shape, int type_number, const int64_t *strides):
    dtype = cnp.PyArray_DescrFromType(type_number) if 0 <= type_number else None
    if dtype is None or not _is_number(dtype):
        raise TypeError(f"{type_number} is not the number of a numeric NumPy type")
    return _stand_in(shape, dtype, [strides[axis] for axis in range(len(shape))] if strides else None)


cdef object _prepare(object plan, int type_number, const int64_t **strides):
    cdef Plan checked = <Plan?>plan
    cdef Request request
    cdef int index
    if checked.constants is not None or checked.options.semiring != PLUS_TIMES:
        raise TypeError("a plan with constants or a semiring cannot be run from C")
    shapes = (*checked.shapes, checked.shape)
    arrays = tuple([
        _c_array(shapes[index], type_number, strides[index] if strides else NULL)
        for index in range(len(shapes))
    ])
    checked.start(&request, items_of(arrays))
    request.output = items_of(arrays)[request.operand_count]
    cdef Prepared prepared = Prepared()
    prepared.add(OVERWRITE, checked.compiled_for(&request), &request)
    return prepared


cdef object _from_layout(const st_layout *layout):
    if not 0 <= layout.ndim <= MAX_RANK:
        raise ShapeError(f"an array cannot have {layout.ndim} axes")
    shape = [layout.extents[axis] for axis in range(layout.ndim)]
    if min(shape, default=0) < 0:
        raise ShapeError(f"a plan needs every extent, but got the shape {tuple(shape)}")
    return _c_array(shape, layout.type_number, layout.strides)


cdef object _make(const char *subscripts, int operand_count, const st_layout *layouts):
    cdef Prepared prepared = Prepared()
    cdef Request request
    cdef int index
    if operand_count < 1:
        raise ShapeError("einsum needs subscripts and at least one operand")
    text = subscripts.decode()
    arrays = tuple([_from_layout(&layouts[index]) for index in range(operand_count + 1)])
    _start_request(&request, text, None, items_of(arrays), operand_count)
    request.output, request.options.casting = items_of(arrays)[operand_count], cnp.NPY_SAME_KIND_CASTING
    cdef Compiled compiled = _find_compiled(&request)
    prepared.add(OVERWRITE, compiled, &request)
    request.order, request.options.flags = <PyObject *>compiled.order, HAS_ALPHA
    prepared.add(SCALE, _find_compiled(&request), &request)
    request.options.flags = SCALING
    prepared.add(SCALE_AND_ADD, _find_compiled(&request), &request)
    return prepared


cdef st_status _run_use(PyObject *prepared, Use use, const void **operands, void *out, const char *alpha,
                        const char *beta) noexcept nogil:
    cdef char *few[STACK_SLOTS]
    cdef int index, count = (<Prepared>prepared).operand_count
    cdef Programs programs = (<Prepared>prepared).programs[<int>use]
    cdef char **slots = few
    cdef Outcome outcome = LEFT_RANGE
    cdef Run run
    if not programs.plain:
        return ST_BAD_SCALE
    if count >= STACK_SLOTS:
        slots = <char **>malloc((count + 1) * sizeof(void *))
        if not slots:
            return ST_NO_MEMORY
    slots[0] = <char *>out
    for index in range(count):
        slots[index + 1] = <char *>operands[index]
    while outcome == LEFT_RANGE:  # which the scaled program never does
        start_run(&run)
        run.controls.alpha, run.controls.beta = alpha, beta
        outcome, programs.plain = run_program(programs.plain, slots, &run), programs.scaled
    if slots != few:
        free(slots)
    return ST_OK if outcome == FINISHED else ST_NO_MEMORY


cdef st_status _run_prepared(PyObject *prepared, const void **operands, void *out) noexcept nogil:
    return _run_use(prepared, OVERWRITE, operands, out, NULL, NULL)


cdef bint _convert_scale(st_scale scale, ElementType compute, char *converted) noexcept nogil:
    """Returns whether it fits: a float may be rounded, but nothing else may change."""
    cdef long double complex stored
    cdef st_scale back
    cast_values(COMPLEX128, &scale, compute, &stored, 1)
    cast_values(compute, &stored, accumulator_of(compute), converted, 1)
    cast_values(compute, &stored, COMPLEX128, &back, 1)
    return (is_inexact(compute) or back.real == scale.real) and (is_complex(compute) or scale.imag == 0)


cdef st_status _run_axpby(PyObject *prepared, const void **operands, void *out, st_scale alpha,
                          st_scale beta) noexcept nogil:
    cdef long double complex scales[2]
    cdef ElementType compute = (<Prepared>prepared).compute
    if not _convert_scale(alpha, compute, <char *>&scales[0]):
        return ST_BAD_SCALE
    if not _convert_scale(beta, compute, <char *>&scales[1]):
        return ST_BAD_SCALE
    cdef Use use = SCALE_AND_ADD if beta.real != 0 or beta.imag != 0 else SCALE
    # A complex 1 is no plain factor: its zero times an infinity is NaN.
    return _run_use(prepared, use, operands, out, <char *>&scales[0] if _is_not_one(alpha) else NULL,
                    <char *>&scales[1] if _is_not_one(beta) else NULL)


cdef inline bint _is_not_one(st_scale scale) noexcept nogil:
    return scale.real != 1 or scale.imag != 0


cdef st_plan_api plan_table
plan_table.version = st_api_version(ST_PLAN_API_ABI, ST_PLAN_API_REVISION)
plan_table.prepare, plan_table.run = _prepare, _run_prepared
plan_table.make, plan_table.run_axpby = _make, _run_axpby
_C_API = PyCapsule_New(&plan_table, ST_PLAN_API_MODULE, NULL)
