# The planner's door: a problem in, a program out.

cimport cython
from libc.stdint cimport int64_t

from shapetools._contraction.nest cimport Semiring
from shapetools._kernels.elements cimport ElementType
from shapetools._planner.program cimport Program
from shapetools._planner.subscripts cimport Equation
from shapetools._runtime.arena cimport Arena
from shapetools._runtime.pool cimport Watch


# A program's slots are the output or the upstream gradient, the operands, the saved intermediates, and then
# the operands' gradients.
cdef enum Purpose:
    FORWARD
    SAVING  # forward, keeping the intermediates that gradients read
    PULLBACK  # gradients, from what SAVING kept
    BACKWARD  # gradients, from the operands alone


cdef enum Range:
    CHECKED  # the program stops if an intermediate overflows or underflows
    SCALED  # every intermediate has an exponent
    MANTISSA  # and so has the result


cdef enum Layout:  # of a result that the caller allocates for each run
    C_ORDER
    FORTRAN_ORDER
    LIKE_OPERANDS


cdef struct Array:
    const int64_t *shape
    const int64_t *strides
    ElementType stored
    bint swapped
    bint conjugated  # for an operand
    bint constant  # for an operand: it has the same values in every run
    bint accumulates  # for an array that is written: its old values are added
    bint overlaps  # for an array that is written: it may share memory with one that is read or written


cdef struct Problem:
    const Equation *equation
    Purpose purpose
    const Array *operands
    const Array *output  # `out` or the upstream gradient; NULL for a new result
    const Array **gradients  # per operand, NULL if it is not needed
    ElementType compute
    Semiring semiring
    Range range
    Layout layout
    bint scales  # by an alpha, or a beta other than 0 and 1
    bint repeats_operand  # its two operands start at one address
    bint holds_objects  # Python will run it: multiplications cost most, and slices serve only the limits
    int threads
    double effort
    double size_limit  # in elements, on each intermediate
    double memory_limit  # in bytes; negative for the default
    Watch *watch  # for the search


cdef struct Figures:
    double multiplications
    double peak_bytes
    double slices
    double cycles


# In which order to contract. Tensors are numbered as they are made, starting with the operands.
@cython.final
cdef class Order:
    cdef readonly tuple merges  # of tuples of tensors
    cdef readonly tuple slices  # of (label, chunk)
    cdef readonly bint is_given  # by the caller, so its steps are not fused and its slices are kept
    cdef Figures figures  # as the search predicts them


cdef struct Planned:
    Program program
    Program preparation  # to run once, where there are constants: it fills the saved intermediates
    int64_t *result_strides  # of a new result
    int64_t saved_bytes  # packed constants included
    bint packs_constants


cdef Order choose_order(const Problem *problem)
# The program lives in `lasting`. It searches unless given an order, and returns the order that it took, which
# is None where there is no choice. `report`, unless None, is extended as `_report_loops` describes.
cdef Order plan_program(Arena lasting, Planned *planned, const Problem *problem, Order order, list report)
cdef Order order_from_path(tuple path, tuple slices, int operand_count)
cpdef list path_of(Order order, int operand_count)
