from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._shape.small cimport st_shape


cdef enum:
    # Tensor networks of 5,000 operands are real; these leave a wide margin.
    MAX_OPERANDS = 100_000
    MAX_LABELS = 400_000
    MAX_TEXT_LENGTH = 10_000_000
    MAX_RANK = 64  # NumPy's


# Subscripts are a `str`, or `bytes` that hold C ints: these tokens, and labels numbered from 0.
cdef enum:
    ELLIPSIS = -1
    COMMA = -2
    ARROW = -3


# Subscripts with their ellipses expanded and their labels numbered from 0.
cdef struct Equation:
    int operand_count
    int label_count
    st_shape *terms  # per operand, the label of each axis
    st_shape output
    bint repeats_output  # some label is on two axes of the output, which is then zero off that diagonal
    st_shape keys  # per label, what it sorts by; -1, -2, ... for the ellipsis's axes from the right
    st_shape extents  # per label, once `resolve_extents` has run


cdef int parse(Arena arena, Equation *equation, subscripts, const st_shape *shapes, int count,
               names) except -1
cdef int resolve_extents(Arena arena, Equation *equation, const st_shape *shapes, names) except -1
cdef list spell_labels(const Equation *equation, names)
cpdef tuple split_arguments(tuple arguments)
