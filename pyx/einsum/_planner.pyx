"""From a request to a routine: check it, describe the results, and run the passes in order."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from shapetools._arena cimport Arena, allocate, new_list
from shapetools._assemble cimport assemble
from shapetools._backward cimport differentiate, save_intermediates
from shapetools._dtypes cimport compute_dtype, gradient_dtype
from shapetools._forward cimport choose_path, contract
from shapetools._graph cimport (
    Graph, Step, Tensor, add_label, append_step, divert_output, element_count, new_argument, new_intermediate,
    pack_strides, zero_step,
)
from shapetools._kinds cimport is_number, kind_of, working_kind
from shapetools._layout cimport choose_layouts, order_like_inputs
from shapetools._nest cimport ADD, SCALE
from shapetools._network cimport Path
from shapetools._order cimport path_positions
from shapetools._request cimport (
    ACCUMULATES, FORWARD, HAS_ALPHA, HAS_BETA, NO_LIMIT, NO_TYPE, PULLBACK, SAVING, Request,
)
from shapetools._results cimport describe_like, describe_result, describe_view, is_contiguous, take_strides
from shapetools._routine cimport CAST, OBJECTS, VIEW, Result, Routine
from shapetools._small cimport as_tuple, find, push, st_shape, values
from shapetools._subscripts cimport Equation, parse, resolve_extents, spell

from shapetools._errors import ShapeError

cnp.import_array()

cdef enum:
    # A result that NumPy would leave in neither C nor Fortran order gets the fastest layout, from this size.
    FREE_LAYOUT_FROM = 1024


@cython.final
@cython.no_gc
cdef class Planner(Arena):
    cdef const Request *request
    cdef Routine routine
    cdef Equation equation
    cdef Graph graph
    cdef st_shape shape  # of the result
    cdef Tensor **inputs
    cdef Tensor *output
    cdef bint is_empty  # some extent is 0, so every result is empty or zero
    cdef list report

    cdef int read_subscripts(self, const Request *request) except -1:
        cdef int index, count = request.operand_count
        cdef st_shape *shapes = <st_shape *>allocate(self, count * sizeof(st_shape))
        cdef int64_t label, extent
        cdef cnp.ndarray array
        self.request, self.routine = request, Routine.__new__(Routine)
        for index in range(count):
            array = <cnp.ndarray>request.operands[index]
            new_list(self, &shapes[index], array.ndim)
            for extent in array.shape[:array.ndim]:
                push(&shapes[index], extent)
                self.is_empty |= extent == 0
        parse(self, &self.equation, <str>request.text, shapes, count, <dict>request.names)
        resolve_extents(self, &self.equation, shapes, <dict>request.names)
        if self.equation.output.ndim > cnp.NPY_MAXDIMS:
            raise ShapeError(f"the result would have {self.equation.output.ndim} axes, past NumPy's limit")
        new_list(self, &self.shape, self.equation.output.ndim)
        for label in values(&self.equation.output)[:self.equation.output.ndim]:
            push(&self.shape, values(&self.equation.extents)[label])
        self.routine.operand_count = count
        cdef int result_count = count if request.options.purpose >= PULLBACK else 1
        self.routine.results = <Result *>allocate(self.routine, result_count * sizeof(Result))
        return 0

    cdef int check_shape(self, cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1:
        cdef int axis
        cdef bint matches = array.ndim == ndim
        for axis in range(ndim if matches else 0):
            matches &= array.shape[axis] == shape[axis]
        if not matches:
            wanted = tuple([shape[axis] for axis in range(ndim)])
            raise ShapeError(f"{name} has shape {(<object>array).shape}, but must have shape {wanted}")
        return 0

    cdef int check_buffer(self, cnp.ndarray array, const int64_t *shape, int ndim, str name) except -1:
        cdef int axis
        self.check_shape(array, shape, ndim, name)
        for axis in range(ndim if cnp.PyArray_SIZE(array) else 0):
            if array.strides[axis] == 0 and shape[axis] > 1:
                raise ValueError(f"{name} is broadcast along axis {axis}, so its elements share memory")
        return 0

    cdef Tensor *argument(self, PyObject *pointer, int slot, const st_shape *term) except NULL:
        cdef cnp.ndarray array = <cnp.ndarray>pointer
        return new_argument(self, &self.graph, slot, term, <int64_t *>array.shape, <int64_t *>array.strides,
                            kind_of(cnp.PyArray_TYPE(array)), cnp.PyArray_ISBYTESWAPPED(array))

    cdef int start_graph(self, int compute_kind) except -1:
        cdef int index, count = self.request.operand_count
        self.graph.extents, self.graph.threads = self.equation.extents, self.request.options.threads
        self.graph.compute_kind, self.graph.kind = compute_kind, working_kind(compute_kind)
        self.inputs = <Tensor **>allocate(self, count * sizeof(void *))
        for index in range(count):
            self.inputs[index] = self.argument(self.request.operands[index], index + 1, &self.equation.terms[index])
        return 0

    cdef int resolved_order(self) noexcept:
        cdef PyObject *array
        if self.request.options.order != cnp.NPY_ANYORDER:
            return self.request.options.order
        for array in self.request.operands[:self.request.operand_count]:
            if not cnp.PyArray_IS_F_CONTIGUOUS(<cnp.ndarray>array):
                return cnp.NPY_CORDER
        return cnp.NPY_FORTRANORDER

    cdef bint plan_view(self) except -1:
        """Whether a view of the operand is all that was asked for."""
        cdef const Request *request = self.request
        if request.operand_count != 1 or self.equation.output.ndim != self.equation.label_count:
            return False
        if <object>request.output is not None or request.options.scaling:
            return False
        cdef cnp.ndarray array = <cnp.ndarray>request.operands[0]
        if request.options.type_number != NO_TYPE:
            if array.descr != cnp.PyArray_DescrFromType(request.options.type_number):
                return False
        describe_view(self.routine, self.routine.results, array, &self.equation)
        cdef int order = self.resolved_order()
        if order != cnp.NPY_KEEPORDER:
            if not is_contiguous(self.routine.results, cnp.PyArray_ITEMSIZE(array), order == cnp.NPY_FORTRANORDER):
                return False
        self.routine.route, self.routine.dtype = VIEW, array.descr
        return True

    cdef int add_fresh_output(self) except -1:
        cdef st_shape axes, labels
        cdef int64_t axis
        cdef int at, order = self.resolved_order(), rank = self.shape.ndim
        if order == cnp.NPY_KEEPORDER:
            order_like_inputs(self, &axes, &self.equation, self.inputs)
        else:
            new_list(self, &axes, rank)
            for at in range(rank):
                push(&axes, at if order == cnp.NPY_CORDER else rank - 1 - at)
        cdef Result *result = self.routine.results
        describe_result(self.routine, result, self.routine.dtype, &self.shape, &axes)
        new_list(self, &labels, rank)
        for axis in values(&axes)[:rank]:
            if values(&self.shape)[axis] != 1:
                push(&labels, values(&self.equation.output)[axis])
        self.output = new_intermediate(self, &self.graph, &labels)
        self.output.slot = 0
        self.output.kind = self.output.via = self.graph.compute_kind
        self.graph.footprint += pack_strides(&self.graph, self.output)
        self.output.any_layout = (
            order == cnp.NPY_KEEPORDER
            and result.strides != NULL
            and element_count(&self.graph, &labels) >= FREE_LAYOUT_FROM
            and not is_contiguous(result, self.routine.dtype.itemsize, True)
        )
        return 0

    cdef double size_limit(self) noexcept:
        return INFINITY if self.request.options.size_limit == NO_LIMIT else self.request.options.size_limit

    cdef int add_forward_steps(self) except -1:
        cdef bint layout_is_free = self.output.any_layout
        contract(self, &self.graph, self.inputs, self.request.operand_count, self.output,
                 <tuple>self.request.positions, self.size_limit())
        choose_layouts(&self.graph)
        if layout_is_free:
            take_strides(self.routine.results, self.output, &self.equation.output)
        if self.request.options.purpose == SAVING or self.request.options.purpose == PULLBACK:
            self.routine.saved_bytes = save_intermediates(&self.graph, self.request.operand_count + 1)
        return 0

    cdef int deliver_last(self, Step *step) except -1:
        """Have the step write to scratch, and copy from there in a step that is appended now."""
        cdef Tensor *buffer = new_intermediate(self, &self.graph, &step.operands[0].labels)
        append_step(self, &self.graph, divert_output(self, step, buffer))
        return 0

    cdef int plan_forward(self) except -1:
        cdef const Request *request = self.request
        if <object>request.output is None:
            self.add_fresh_output()
        else:
            self.output = self.argument(request.output, 0, &self.equation.output)
        if not self.is_empty:
            self.add_forward_steps()
        elif element_count(&self.graph, &self.output.labels):
            append_step(self, &self.graph, zero_step(self, &self.graph, self.output))
        else:
            return 0
        cdef int count = self.graph.step_count
        cdef Step *last = self.graph.steps[count - 1]
        last.accumulates = request.options.scaling & ACCUMULATES
        if request.options.scaling:
            last.update = SCALE if request.options.scaling & (HAS_ALPHA | HAS_BETA) else ADD
        if request.options.buffered:
            self.deliver_last(last)
            choose_layouts(&self.graph)
        return assemble(self.routine, self, &self.routine.program, &self.graph, 0, count, self.report)

    cdef Tensor *gradient_tensor(self, int index, const st_shape *term) except NULL:
        cdef int slot = self.request.operand_count + 2 + index
        cdef const Result *result = &self.routine.results[index]
        if self.request.buffers and <object>self.request.buffers[index] is not None:
            return self.argument(self.request.buffers[index], slot, term)
        return new_argument(self, &self.graph, slot, term, <int64_t *>result.shape, <int64_t *>result.strides,
                            kind_of(result.type_number), False)

    cdef Step *clearing_step(self, int index) except? NULL:
        """The step that zeroes a gradient, if the others leave some of it unwritten."""
        cdef const st_shape *term = &self.equation.terms[index]
        cdef cnp.ndarray operand = <cnp.ndarray>self.request.operands[index]
        cdef st_shape distinct
        cdef int axis
        cdef int64_t label
        if self.request.options.scaling & ACCUMULATES and <object>self.request.buffers[index] is not None:
            return NULL
        if not cnp.PyArray_SIZE(operand):
            return NULL
        if not self.is_empty and cnp.PyArray_SIZE(operand) == element_count(&self.graph, &self.inputs[index].labels):
            return NULL
        new_list(self, &distinct, term.ndim)
        for axis in range(term.ndim):
            label = values(term)[axis]
            push(&distinct, label if find(term, label) == axis else add_label(self, &self.graph, operand.shape[axis]))
        return zero_step(self, &self.graph, self.gradient_tensor(index, &distinct))

    cdef int plan_gradients(self) except -1:
        cdef const Request *request = self.request
        cdef int index, count = request.operand_count
        cdef cnp.ndarray operand
        cdef Step *step
        if not self.is_empty:
            self.add_fresh_output()
            self.add_forward_steps()
        cdef Step **clearings = <Step **>allocate(self, count * sizeof(void *))
        for index in range(count):
            operand, clearings[index] = <cnp.ndarray>request.operands[index], NULL
            buffer = <object>request.buffers[index] if request.buffers else None
            if buffer is False:
                continue
            if buffer is None:
                describe_like(self.routine, &self.routine.results[index],
                              gradient_dtype(operand.descr, self.routine.dtype), operand)
            else:
                self.check_buffer(buffer, <int64_t *>operand.shape, operand.ndim, f"out[{index}]")
            self.inputs[index].gradient = self.gradient_tensor(index, &self.equation.terms[index])
            clearings[index] = self.clearing_step(index)
        if not self.is_empty:
            differentiate(self, &self.graph, self.argument(request.output, 0, &self.equation.output))
        cdef int free_count = self.graph.step_count, first_free = 0
        for index in range(count):
            if clearings[index]:
                append_step(self, &self.graph, clearings[index])
                if not request.options.buffered:
                    self.move_last_step_first()
                    first_free += 1
        for index in range(count if request.buffers and not self.is_empty else 0):
            if cnp.PyArray_Check(<object>request.buffers[index]):
                step = self.inputs[index].gradient.producer
                if request.options.scaling & ACCUMULATES:
                    step.update, step.accumulates = ADD, True
                if request.options.buffered:
                    self.deliver_last(step)
        choose_layouts(&self.graph)
        return assemble(self.routine, self, &self.routine.program, &self.graph, first_free,
                        first_free + free_count, self.report)

    cdef void move_last_step_first(self) noexcept:
        cdef Step **steps = self.graph.steps
        cdef int at
        for at in range(self.graph.step_count - 1, 0, -1):
            steps[at], steps[at - 1] = steps[at - 1], steps[at]

    cdef bint holds_numbers(self) noexcept:
        cdef PyObject *array
        for array in self.request.operands[:self.request.operand_count]:
            if not is_number(cnp.PyArray_TYPE(<cnp.ndarray>array)):
                return False
        return <object>self.request.output is None or is_number(cnp.PyArray_TYPE(<cnp.ndarray>self.request.output))

    cdef int plan(self, const Request *request) except -1:
        self.read_subscripts(request)
        if request.options.purpose >= PULLBACK:
            self.check_shape(<cnp.ndarray>request.output, values(&self.shape), self.shape.ndim, "grad_out")
        elif <object>request.output is not None:
            self.check_buffer(<cnp.ndarray>request.output, values(&self.shape), self.shape.ndim, "out")
        if request.options.purpose == FORWARD and self.plan_view():
            return 0
        self.routine.dtype = compute_dtype(request)
        if request.options.purpose == SAVING and self.plan_view():
            return 0
        if self.routine.dtype.type_num == cnp.NPY_OBJECT:
            self.routine.route = OBJECTS
        elif not self.holds_numbers():
            self.routine.route = CAST
        else:
            self.start_graph(kind_of(self.routine.dtype.type_num))
            return self.plan_gradients() if request.options.purpose >= PULLBACK else self.plan_forward()
        return 0


cdef Routine plan_routine(const Request *request):
    cdef Planner planner = Planner.__new__(Planner)
    planner.plan(request)
    return planner.routine


cdef tuple result_shape(const Request *request):
    cdef Planner planner = Planner.__new__(Planner)
    planner.read_subscripts(request)
    return as_tuple(&planner.shape)


cdef dict explain(const Request *request):
    """What the reports are made from. Labels are numbers, and `letters` spells them."""
    cdef Planner planner = Planner.__new__(Planner)
    planner.report = []
    planner.plan(request)
    cdef const Equation *equation = &planner.equation
    cdef st_shape labels
    cdef Path path
    cdef int at
    new_list(planner, &labels, equation.label_count)
    for at in range(equation.label_count):
        push(&labels, at)
    positions = <object>request.positions
    if positions is None:
        if not planner.inputs:  # no kernels will run, so any kind serves
            planner.start_graph(cnp.NPY_DOUBLE)
        choose_path(planner, &path, &planner.graph, planner.inputs, request.operand_count, &equation.output,
                    planner.size_limit())
        positions = path_positions(&path, request.operand_count)
    return {
        "terms": [as_tuple(&equation.terms[at]) for at in range(equation.operand_count)],
        "output": as_tuple(&equation.output),
        "extents": as_tuple(&equation.extents),
        "letters": spell(equation, &labels),
        "path": list(positions),
        "steps": planner.report,
        "dtype": planner.routine.dtype,
    }
