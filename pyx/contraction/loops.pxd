# A nest of loops, the job that this layer does: output = the sum of the inputs' product.

from libc.stdint cimport int64_t, uint64_t

from shapetools._runtime.arena cimport Arena
from shapetools._shape.small cimport st_shape


cdef enum:
    # Every axis has an extent of at least 2, so more would never finish. A set of axes is a uint64.
    MAX_AXES = 62


cdef enum Update:
    WRITE  # output = result
    ADD  # output = result, or output += result, as the caller says at run time
    SCALE  # output = alpha * result, plus beta * output if the caller says so


cdef struct Operand:
    st_shape strides  # in bytes. The axes along which the output has stride 0 are the summed ones.
    int kind  # as stored
    int via  # a kind that values pass through on their way to or from the working kind
    bint swapped
    bint conjugated
    bint any_layout  # not laid out yet: predictions assume the best
    double byte_cycles  # the cost of bringing one byte from where it lives
    # Set by `simplify`:
    bint converts  # whether the kernels cannot use it in place
    double size  # in bytes
    uint64_t axes  # those with a stride
    st_shape order  # of those axes, smallest stride first


cdef struct Nest:
    st_shape extents  # none is 0
    int operand_count
    Operand *operands  # the output, then the inputs
    int kind  # the working kind
    Update update
    int threads


cdef int simplify(Arena arena, Nest *nest) except -1
cdef int first_in_memory(const Operand *operand, uint64_t axes) noexcept
cdef int innermost_axis(const Nest *nest, uint64_t axes) noexcept


cdef inline bint has(uint64_t members, int64_t member) noexcept nogil:
    return members >> member & 1


cdef inline uint64_t only(int64_t member) noexcept nogil:
    return <uint64_t>1 << member


cdef inline int64_t divide_up(int64_t total, int64_t part) noexcept nogil:
    return (total + part - 1) // part


cdef inline int64_t round_up(int64_t total, int64_t unit) noexcept nogil:
    return divide_up(total, unit) * unit
