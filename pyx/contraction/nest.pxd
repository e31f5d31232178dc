# A nest of loops, which is one step of a contraction: output = the sum of the inputs' product.
#
# This file and job.pxd are the layer's door. Start each record from its `new_` function, and then set what
# differs from the defaults. The layer only reads a nest, and keeps no pointer into it.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from shapetools._kernels.elements cimport ElementType


cdef enum:
    MAX_AXES = 64  # so that a set of axes is one word
    SCRATCH_ALIGNMENT = 64
    # No more than this many partial sums are added one after another: rounding error grows with the run.
    CASCADE_RUN = 64


cdef enum Update:
    WRITE  # output = result
    ADD  # output = result, or output += result, as the caller says at run time
    SCALE  # output = alpha * result, plus beta * output if the caller says so


# What "sum" and "product" mean.
cdef enum Semiring:
    PLUS_TIMES = 0
    MAX_PLUS
    MIN_PLUS
    LOG


cdef struct Operand:
    const int64_t *strides  # per axis, in bytes. The axes along which the output has stride 0 are summed
    ElementType stored
    ElementType via  # values pass through this type on their way to or from the accumulator's
    bint swapped  # in byte order
    bint conjugated  # for an input
    bint any_layout  # not laid out yet: `estimate` assumes the best order of its axes
    bint constant  # an input with the same values in every run
    double reuse_distance  # the bytes that the program cycles through between two uses of it; 0 if in cache


cdef struct Nest:
    int rank
    const int64_t *extents  # each at least 1, with a product of at most 2**62
    int operand_count
    Operand *operands  # the output, then at least one input
    ElementType accumulator
    Update update
    Semiring semiring
    int threads  # the most that it may use
    double scratch_limit  # in bytes. Below what the job needs at the least, a few KiB, it takes that least


cdef inline Operand new_operand(const int64_t *strides, ElementType stored) noexcept nogil:
    return Operand(strides, stored, stored, False, False, False, False, 0)


cdef inline Nest new_nest(int rank, const int64_t *extents, int operand_count, Operand *operands,
                          ElementType accumulator) noexcept nogil:
    return Nest(rank, extents, operand_count, operands, accumulator, WRITE, PLUS_TIMES, 1, INFINITY)


cdef inline int64_t divide_up(int64_t total, int64_t part) noexcept nogil:
    return (total + part - 1) // part


cdef inline int64_t round_up(int64_t total, int64_t unit) noexcept nogil:
    return divide_up(total, unit) * unit
