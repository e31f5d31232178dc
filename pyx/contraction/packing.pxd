from libc.stdint cimport int64_t, uint64_t

from shapetools._runtime.arena cimport Arena
from shapetools._kernels.block cimport Move, Table, move_fn
from shapetools._contraction.loops cimport MAX_AXES, Nest, Operand
from shapetools._contraction.strategy cimport Strategy


# How one block of an operand is laid out in scratch, and the cheapest copy between there and the array.
cdef struct Packing:
    int64_t strides[MAX_AXES]  # by the nest's axes, in elements
    int64_t elements  # padding included
    int64_t size  # of a stored element
    int64_t strip_gap  # bytes between one strip of the lanes and the next; 0 if they are not cut
    # The copy's own axes, merged where they can be, with byte strides:
    int axis_count
    int64_t extents[MAX_AXES]
    int64_t array_strides[MAX_AXES]
    int64_t scratch_strides[MAX_AXES]
    move_fn kernel
    int run_axis
    uint64_t along_array  # of a transposition: the axes that are contiguous on each side
    uint64_t along_scratch
    int64_t starts
    int64_t pieces  # runs or squares
    bint is_masked  # most of its vectors are partial
    bint is_verbatim  # the block lies in the array just as it would in scratch
    double cycles


# The memory that some axes of a block touch in an array.
cdef struct Reach:
    double runs
    double run_bytes
    uint64_t between_runs  # the axes that step from run to run
    int64_t gaps  # their strides, or-ed together
    int64_t least_gap


cdef bint lies_in_strips(const Nest *nest, const Strategy *strategy, const int64_t *box, int index) noexcept
cdef void describe_packing(Packing *packing, const Nest *nest, const Strategy *strategy, const int64_t *box,
                           int operand) noexcept
cdef int build_move(Arena arena, Move *move, const Packing *packing, bint to_array) except -1
cdef Reach reach(const Operand *operand, const int64_t *box, uint64_t axes) noexcept
cdef int start_table(Arena arena, Table *table, int64_t count, int width) except -1
cdef void extend_table(Table *table, int width, int64_t extent, const int64_t *steps) noexcept
cdef void skip_gaps(Table table, int width, int64_t strip_entries, int64_t gap) noexcept
