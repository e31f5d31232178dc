from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._shape.small cimport st_shape


cdef enum:
    # Tensor networks of 1,000 operands are real; these leave a wide margin.
    MAX_OPERANDS = 10_000
    MAX_LABELS = 40_000
    MAX_TEXT_LENGTH = 1_000_000
    MAX_RANK = 64  # NumPy's


# Subscripts with their ellipses expanded and their labels numbered from 0.
cdef struct Equation:
    int operand_count
    int label_count
    st_shape *terms  # per operand, the label of each axis
    st_shape output
    st_shape letters  # per label, its code point; -1, -2, ... for the ellipsis's axes from the right
    st_shape extents  # per label, once `resolve_extents` has run


cdef int parse(Arena arena, Equation *equation, str text, const st_shape *shapes, int count,
               dict names) except -1
cdef int resolve_extents(Arena arena, Equation *equation, const st_shape *shapes, dict names) except -1
cdef str describe_label(const Equation *equation, int64_t label, dict names)
cdef str spell(const Equation *equation, const st_shape *labels)
cpdef tuple split_arguments(tuple arguments)
