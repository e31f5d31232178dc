# An einsum as tensors and the steps between them. This is what the planner's passes work on.

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._contraction.nest cimport Nest, Update
from shapetools._shape.small cimport st_shape


# Where a tensor lives, if not in one of the caller's slots, which are numbered from 0.
cdef enum:
    SHARED = -1  # in the call's scratch
    PRIVATE = -2  # one chunk at a time, in the scratch of the thread that sweeps it
    ZERO = -3  # a constant


cdef struct Step


cdef struct Tensor:
    st_shape labels  # distinct, and none of extent 1
    st_shape strides  # per label, in bytes
    int slot
    int64_t offset
    int kind
    int via
    bint swapped
    bint any_layout  # the planner has yet to choose its strides
    bint in_cache  # for predictions: whether it is, whatever its size suggests
    Step *producer
    int readers  # the number of steps that have it as an input
    Tensor *gradient
    int mark  # for the use of whichever pass is running


cdef struct Step:
    int operand_count
    Tensor **operands  # the output, then the inputs
    bint conjugates  # every input but the first
    Update update
    bint accumulates
    bint sums_in_parts  # in a sweep: the output's first label counts the tasks, and is no loop
    int mark


cdef struct Graph:
    st_shape extents  # per label
    Step **steps
    int step_count
    int step_capacity
    int compute_kind  # what the operands are cast to
    int kind  # what the kernels work in
    int threads
    double footprint  # of the caller's arrays, in bytes


cdef Tensor *new_intermediate(Arena arena, const Graph *graph, const st_shape *labels) except NULL
cdef Tensor *new_argument(Arena arena, Graph *graph, int slot, const st_shape *term, const int64_t *shape,
                          const int64_t *strides, int kind, bint swapped) except NULL
cdef int64_t add_label(Arena arena, Graph *graph, int64_t extent) except -1
cdef Step *new_step(Arena arena, Tensor *output, Tensor **inputs, int input_count) except NULL
cdef int append_step(Arena arena, Graph *graph, Step *step) except -1
cdef Step *zero_step(Arena arena, const Graph *graph, Tensor *output) except NULL
cdef Step *divert_output(Arena arena, Step *step, Tensor *buffer) except NULL
cdef int64_t pack_strides(const Graph *graph, Tensor *tensor) except -1
cdef double element_count(const Graph *graph, const st_shape *labels) noexcept
cdef double tensor_bytes(const Graph *graph, const Tensor *tensor) noexcept
cdef int step_labels(Arena arena, st_shape *labels, const Step *step) except -1
cdef int build_nest(Arena arena, Nest *nest, const Graph *graph, const Step *step) except -1
cdef double estimate_step(const Graph *graph, const Step *step) except -1
