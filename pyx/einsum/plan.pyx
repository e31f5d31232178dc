"""`einsum_plan`: subscripts and shapes, checked once, with the routines for the layouts that it has met."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject

from shapetools._einsum.arguments cimport (
    are_plain_arrays, as_own_arrays, items_of, read_optimize, read_options, start_request,
)
from shapetools._einsum.cache cimport find_routine, serves
from shapetools._einsum.call cimport run_forward, set_output
from shapetools._einsum.draft cimport new_draft
from shapetools._einsum.explain cimport explain_routine
from shapetools._runtime.pool cimport thread_count
from shapetools._einsum.request cimport Request
from shapetools._einsum.routine cimport Routine
from shapetools._shape.small cimport as_tuple
from shapetools._planner.subscripts cimport split_arguments

import functools

import numpy as np

from shapetools._errors import ShapeError
from shapetools._einsum.reports import plan_html, plan_text
from shapetools._shape.shape import Shape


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


cnp.import_array()


cdef object stand_in(shape, dtype, strides):
    """An array that is never read, for the planner. Its strides are C's unless they are given."""
    dtype = np.dtype(dtype)
    if strides is None:
        strides = Shape([max(extent, 1) for extent in shape]).strides(itemsize=dtype.itemsize)
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), tuple(shape), tuple(strides))


cdef object _as_stand_in(operand, dtype):
    if not isinstance(operand, (tuple, list, Shape)):
        array = as_own_arrays((operand,), "einsum_plan")[0]
        return stand_in(array.shape, array.dtype, array.strides)
    shape = Shape(operand)
    if min(shape, default=0) < 0:
        raise ShapeError(f"einsum_plan needs every extent, but got the shape {shape}")
    return stand_in(shape, np.float64 if dtype is None else dtype, None)


@cython.final
cdef class Plan:
    """An einsum for operands of fixed shapes: `plan(*operands, out=None)`. Print it to see its steps."""

    def __cinit__(self):
        self.shapes, self.stand_ins, self.routines, self.vectorcall = (), (), [], <void *>_vectorcall

    def __init__(self):
        raise TypeError("a Plan comes from einsum_plan")

    cdef void start(self, Request *request, PyObject **operands) noexcept:
        start_request(request, self.text, self.names, operands, len(self.shapes))
        request.positions, request.options = <PyObject *>self.positions, self.options
        request.options.threads = thread_count()

    cdef Routine routine_for(self, const Request *request):
        cdef Routine routine
        cdef list routines
        cdef int index
        with cython.critical_section(self):
            routines = self.routines
        for candidate in routines:
            if serves(<Routine>candidate, request):
                return <Routine>candidate
        for index in range(request.operand_count):
            shape, planned = (<object>request.operands[index]).shape, self.shapes[index]
            if shape != planned:
                raise ShapeError(f"operand {index} has shape {shape}, but the plan is for {planned}")
        routine = find_routine(request)
        if routine.is_reusable():
            routines = [routine, *routines[:REMEMBERED - 1]]
            with cython.critical_section(self):
                self.routines = routines
        return routine

    cdef object run(self, PyObject **operands, out):
        cdef Request request
        self.start(&request, operands)
        if out is not None:
            set_output(&request, out)
        return run_forward(self.routine_for(&request), &request, None, None, None)

    cdef object call(self, tuple operands, out):
        if len(operands) != len(self.shapes):
            raise ShapeError(f"the plan is for {len(self.shapes)} operand(s), but {len(operands)} were given")
        arrays = as_own_arrays(operands, "a plan")
        return self.run(items_of(arrays), out)

    def __call__(self, *operands, out=None):
        return self.call(operands, out)

    def _explain(self):
        cdef Request request
        self.start(&request, items_of(self.stand_ins))
        return explain_routine(&request)

    def __str__(self):
        return plan_text(self._explain())

    def _repr_html_(self):
        return plan_html(self._explain())

    def __repr__(self):
        return f"<einsum plan {self.text!r} for {', '.join(map(str, self.shapes))}>"

    def __reduce__(self):
        # Public names and plain values only, so that any later release can load it.
        layouts = [(array.dtype.str, array.strides) for array in self.stand_ins]
        return functools.partial(einsum_plan, **self.keywords), (self.text, *map(tuple, self.shapes)), layouts

    def __setstate__(self, layouts):
        self.stand_ins = tuple([
            stand_in(shape, dtype, strides)
            for shape, (dtype, strides) in zip(self.shapes, layouts, strict=True)
        ])


cdef object _vectorcall(Plan plan, PyObject **arguments, size_t flagged_count, PyObject *keywords):
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(flagged_count)
    cdef PyObject *out = <PyObject *>None
    for index in range(len(<tuple>keywords) if keywords else 0):
        if (<tuple>keywords)[index] != "out":
            raise TypeError(f"a plan takes no keyword argument {(<tuple>keywords)[index]!r}")
        out = arguments[count + index]
    if count == len(plan.shapes) and are_plain_arrays(arguments, count):
        return plan.run(arguments, <object>out)
    return plan.call(tuple([<object>arguments[index] for index in range(count)]), <object>out)


def einsum_plan(subscripts, /, *arrays_or_shapes, dtype=None, order="K", casting="safe", optimize=True):
    """Plan an einsum for operands of these shapes. A tuple, list or `Shape` is a shape; no data is read.

    The plan takes operands of any dtype and layout. Threads can share it, and it can be pickled.
    """
    cdef Plan plan = Plan.__new__(Plan)
    cdef Request request
    plan.text, operands, plan.names = split_arguments((subscripts, *arrays_or_shapes))
    start_request(&request, plan.text, None, NULL, 0)
    read_options(&request.options, dtype, order, casting)
    plan.positions, plan.options = read_optimize(&request.options, optimize), request.options
    if plan.positions is not None:
        optimize = ["einsum_path", *plan.positions]
    plan.keywords = {
        "dtype": None if dtype is None else np.dtype(dtype).str, "order": order, "casting": casting,
        "optimize": optimize,
    }
    plan.stand_ins = tuple([_as_stand_in(operand, dtype) for operand in operands])
    plan.shapes = tuple([Shape(array.shape) for array in plan.stand_ins])
    plan.start(&request, items_of(plan.stand_ins))
    plan.routine_for(&request)
    draft = new_draft(&request)
    plan.shape = Shape(as_tuple(&draft.shape))
    return plan


cdef Plan _sample = Plan.__new__(Plan)
enable_vectorcall(<PyTypeObject *>Plan, <char *>&_sample.vectorcall - <char *><PyObject *>_sample)
