# A nest reduced to its fewest loops, with the facts that every later choice needs.

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from shapetools._contraction.nest cimport MAX_AXES, Semiring, Update
from shapetools._kernels.calls cimport Arithmetic
from shapetools._kernels.elements cimport ElementType, same_bits, size_of


cdef extern from * nogil:
    int lowest "__builtin_ctzll"(uint64_t members)
    int member_count "__builtin_popcountll"(uint64_t members)


cdef enum:
    ALIASING_BYTES = 4096


cdef struct Array:
    ElementType stored
    ElementType via
    ElementType seen  # as the kernels read or write it
    int stored_size
    int size  # of the type that they see
    bint swapped
    bint conjugated
    bint any_layout
    bint constant
    bint converts  # whether the kernels cannot use it in place
    double reuse_distance
    double bytes
    uint64_t axes  # those with a stride
    int rank  # their number
    int order[MAX_AXES]  # of those axes, smallest stride first
    int64_t strides[MAX_AXES]


cdef struct Problem:
    const Arithmetic *arithmetic  # NULL for a plain copy
    int operand_count
    Array *operands  # the output, then the inputs
    Update update
    Semiring semiring
    int threads
    int cores  # of the machine, that this process may use
    double scratch_limit
    double iterations
    int rank
    int64_t extents[MAX_AXES]  # each at least 2


# The memory that some axes of a block touch in an array.
cdef struct Reach:
    double runs
    double run_bytes
    uint64_t between_runs  # the axes that step from run to run
    int64_t gaps  # their strides, or-ed together
    int64_t least_gap
    double aliases  # the runs that lie whole pages apart, and so in the same sets of the L1 cache


# A set of axes, or of operands, is a word with a bit for each.
cdef inline bint has(uint64_t members, int64_t member) noexcept nogil:
    return members >> member & 1


cdef inline uint64_t only(int64_t member) noexcept nogil:
    return <uint64_t>1 << member


cdef inline void see_as(Array *array, ElementType seen) noexcept nogil:
    array.seen, array.size = seen, size_of(seen)
    array.converts = array.swapped or not (same_bits(array.stored, seen) and same_bits(array.via, seen))


cdef inline int64_t volume(const int64_t *extents, uint64_t axes) noexcept nogil:
    cdef int64_t product = 1
    while axes:
        product *= extents[lowest(axes)]
        axes &= axes - 1
    return product


cdef inline int first_in_memory(const Array *array, uint64_t axes) noexcept nogil:
    """Of these axes, the one with the array's smallest stride; the lowest if it has none of them."""
    cdef int axis
    for axis in array.order[:array.rank]:
        if has(axes, axis):
            return axis
    return lowest(axes)


cdef inline int last_in_memory(const Array *array, uint64_t axes) noexcept nogil:
    """Of these axes, of which the array has at least one, that with the largest stride."""
    cdef int place = array.rank - 1
    while not has(axes, array.order[place]):
        place -= 1
    return array.order[place]


cdef inline const Array *largest_with(const Problem *problem, uint64_t axes) noexcept nogil:
    """The largest operand that has any of these axes; the output if none has."""
    cdef const Array *largest = problem.operands
    cdef int index
    for index in range(1, problem.operand_count):
        if problem.operands[index].axes & axes:
            if not largest.axes & axes or problem.operands[index].bytes > largest.bytes:
                largest = &problem.operands[index]
    return largest


cdef inline bint crowds(Reach span, int64_t cache_bytes, int64_t way_bytes) noexcept nogil:
    """Whether the runs overflow their sets. Those a multiple of a power of two apart take that much each."""
    cdef int64_t alignment = min(span.gaps & -span.gaps, way_bytes)
    return alignment > span.run_bytes and span.runs * alignment > 0.75 * cache_bytes


cdef inline Reach one_run(double run_bytes) noexcept nogil:
    return Reach(1, run_bytes, 0, 0, 0, 1)


cdef inline Reach reach(const Array *array, const int64_t *box, uint64_t axes,
                        int64_t line_bytes) noexcept nogil:
    """A gap of less than a cache line does not end a run."""
    cdef Reach span = one_run(array.stored_size)
    cdef int64_t stride
    cdef int axis
    if array.any_layout:
        span.run_bytes *= volume(box, axes & array.axes)
        return span
    for axis in array.order[:array.rank]:
        if has(axes, axis) and box[axis] > 1:
            stride = llabs(array.strides[axis])
            if not span.gaps and stride <= span.run_bytes + line_bytes:
                span.run_bytes += <double>stride * (box[axis] - 1)
            else:
                span.runs *= box[axis]
                span.between_runs |= only(axis)
                span.gaps |= stride
                span.least_gap = span.least_gap or stride
                span.aliases *= 1 if stride % ALIASING_BYTES else box[axis]
    return span
