from libc.stdint cimport int64_t, uint64_t

from shapetools._contraction.problem cimport Array
from shapetools._contraction.strategy cimport MAX_DIGITS, Layout, Strategy, View
from shapetools._kernels.calls cimport Call
from shapetools._kernels.machine cimport Events
from shapetools._runtime.arena cimport Arena


cdef struct CopyAxis:
    int64_t extent
    int64_t source  # strides, in bytes
    int64_t target


# A copy between two layouts, and the cheapest kernel for it.
cdef struct Copy:
    int64_t run_bytes  # that are contiguous on both sides
    int rank
    int inner  # the axis along which the kernel loops over runs; -1 if there is none
    uint64_t along_source  # of a transposition: the axes along which the runs follow each other on each side
    uint64_t along_target
    bint interleaves  # a few rows of small runs, which is a transposition with a kernel of its own
    int64_t starts
    double runs  # these three are events
    double vectors
    double shuffles
    bint is_streamed  # it reads and writes long runs of whole vectors
    CopyAxis axes[MAX_DIGITS]


cdef void lay_out_lanes(Layout *layout, const Strategy *strategy, const int64_t *box, int operand,
                        int64_t panel) noexcept
cdef void add_digit(Layout *layout, int axis, int64_t unit, int64_t radix, int64_t extent) noexcept
cdef void add_axes(Layout *layout, const Array *guide, uint64_t axes, const int64_t *box,
                   int padded_size) noexcept
cdef void pad(Layout *layout, int size) noexcept
cdef void view_in_place(View *view, const Strategy *strategy, int operand) noexcept
cdef void view_packed(View *view, const Strategy *strategy, int operand, const Layout *layout) noexcept

cdef void start_copy(Copy *copy, int64_t size) noexcept
cdef void add_copy_axis(Copy *copy, int64_t extent, int64_t source, int64_t target) noexcept
cdef void choose_copy_kernel(Copy *copy) noexcept
cdef void count_copy(Events *events, const Copy *copy, double times) noexcept
cdef Call *build_copy(Arena arena, const Copy *copy, int64_t source, int64_t target,
                      bint follows_target, bint streams) except NULL

cdef void describe_packing(Copy *copy, const Array *array, const Layout *layout, const int64_t *box) noexcept
cdef const Call *build_packing(Arena arena, const Array *array, const Layout *layout, const int64_t *box,
                               bint to_array, bint streams) except NULL


cdef inline int64_t extend_offsets(int64_t *field, int64_t words, int64_t count, int64_t extent,
                                   int64_t step) noexcept nogil:
    """Wrap one more loop round `count` entries of a table, in one field. Returns their new number."""
    cdef int64_t *later = field + count * words
    cdef int64_t at, offset = field[0]
    if count == 1:
        for at in range(1, extent):
            field[at * words] = offset + at * step
    else:
        for at in range(count * (extent - 1)):
            later[at * words] = field[at * words] + step
    return count * extent
