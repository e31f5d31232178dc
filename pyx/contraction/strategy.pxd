# One way to run a problem: a kernel family, what goes along its lanes, and what is packed. Then how it is
# cut into blocks, and how those are fetched and shared out.

from libc.stdint cimport int64_t, uint64_t

from shapetools._contraction.nest cimport MAX_AXES
from shapetools._contraction.problem cimport Array, Problem, has
from shapetools._kernels.calls cimport BATCH_LANES, K_LANES, N_LANES, Call, Lanes
from shapetools._kernels.machine cimport Events
from shapetools._runtime.arena cimport Arena


cdef enum:
    MAX_LANE_AXES = 6
    MAX_CANDIDATES = 96
    MAX_RESTATED = 11
    FEW_OPERANDS = 4
    MAX_DIGITS = MAX_AXES + 2


# What an axis is to the kernel. Each role has its table of offsets.
cdef enum:
    BATCH  # an axis of the output; in a product, one that both inputs have
    M  # one that only A has
    N  # one that A lacks
    K  # summed
    ROLE_COUNT


cdef struct Family


cdef struct Strategy:
    const Problem *problem
    const Family *family
    Lanes lanes
    int a  # the input that is a product's A; 0 if the kernel has no such roles
    uint64_t roles[ROLE_COUNT]  # the axes in each, those of the lanes apart
    uint64_t lane_set
    int lane_axis_count
    int lane_axes[MAX_LANE_AXES]  # innermost first; a block holds all but the last of them whole
    int lane_count  # the elements in a vector
    int group  # the terms in each lane, with N_LANES
    int group_axis  # along which they lie, if there are several
    int mr  # the rows or items that the kernel takes together
    int nr  # and the vectors along the lanes
    int max_terms  # of one block's sum
    int k_guide  # the input whose order the sum follows; 0 for the largest
    uint64_t packed  # the operands that are packed although they need no conversion
    bint streams_output  # with non-temporal stores
    double cycles  # predicted, if good blocks are found


cdef struct Schedule:
    int held  # the input whose block stays put while the innermost loops run; 0 for none
    bint k_outermost  # each pass over the output adds one block of the sum, as in BLIS
    bint stages_output  # the sum is split or cascaded, so the output is packed
    uint64_t shared  # the inputs that are packed ahead, once, for all threads
    uint64_t prefetched  # the operands whose next block is prefetched
    bint prefetches_panels  # within a block
    bint interleaves_rows  # each row of a tile walks through its own part of the block
    int threads
    int split_k  # the parts into which the sum is split between threads
    double cycles
    double footprint  # of a block, in bytes
    double kernel_bytes  # of the kernel's own scratch
    double excess  # the factor by which a block breaks its limits; 1 if it does not
    int64_t box[MAX_AXES]  # the extents of a block


# The sizes of one block.
cdef struct Sizes:
    bint blocked  # if not, the whole problem stands for a good block that is yet to be found
    const int64_t *box
    int64_t entries[ROLE_COUNT]  # of each of its tables
    double partial_share  # of the vectors along the lanes
    double accumulated_share  # of the blocks that add to the output
    double kernel_bytes  # of scratch; a family's `count` sets it if its kernel needs any
    bint is_streamed  # whether the kernel goes through its operands in an order that the hardware can follow
    bint has_edge_tiles  # whether it goes over the block again for the last columns
    bint is_linear  # whether it goes through each from end to end, and does any prefetch that helps it


# Where a packed block's elements lie: its index along each axis has a digit here, or two if it is split.
cdef struct Digit:
    int axis
    int64_t unit  # the indices that one step stands for
    int64_t radix  # 0 for an axis's highest digit
    int64_t stride  # in elements


cdef struct Layout:
    int64_t elements  # padding included
    int digit_count
    Digit digits[MAX_DIGITS]  # innermost first


# An operand's block, as the kernel sees it.
cdef struct View:
    int64_t panel_vectors  # along the lanes in one micro-panel; 0 if they are not cut
    int64_t panel_bytes  # from one micro-panel to the next
    int64_t strides[MAX_AXES]


cdef struct Candidates:
    bint is_thorough  # whether the job is long enough to repay a look at optional packing
    int count
    Strategy entries[MAX_CANDIDATES]
    # The problem as some of them see it: with narrow inputs, or with complex numbers as pairs of reals.
    int problem_count
    Problem problems[MAX_RESTATED]
    Array arrays[MAX_RESTATED][FEW_OPERANDS]


cdef struct Family:
    const char *name
    # Append its strategies for a problem, if it applies.
    void (*propose)(Candidates *, const Strategy *blank) noexcept
    # Add what its kernel does in so many blocks. Returns the bytes that must stay in the L2 cache.
    double (*count)(Events *, const Strategy *, Sizes *, double blocks) noexcept
    # Lay out the block of a packed operand.
    void (*lay_out)(Layout *, const Strategy *, const int64_t *box, int operand) noexcept
    # Make the calls that cover a block, which may be a shorter last one.
    const Call *(*build)(Arena, const Strategy *, const Schedule *, const int64_t *box,
                         const View *) except NULL
    bint may_put_k_outermost
    bint is_foreign  # it has its own threads and caching, and needs its arrays aligned


cdef inline bint is_packed(const Strategy *strategy, int operand) noexcept nogil:
    return strategy.problem.operands[operand].converts or (operand < 64 and has(strategy.packed, operand))


cdef inline bint is_tiled(const Strategy *strategy) noexcept nogil:
    """Whether its block comes from `tile_transposition`, not from the search."""
    return strategy.streams_output and is_packed(strategy, 0)


cdef inline bint has_lanes(const Strategy *strategy, int operand) noexcept nogil:
    """Whether the kernel reads or writes the operand by vectors."""
    if strategy.lanes == K_LANES:
        return operand != 0
    if strategy.lanes == N_LANES:
        return operand != strategy.a
    return strategy.problem.operands[operand].axes & strategy.lane_set != 0


cdef inline bint is_grouped(const Strategy *strategy, int axis) noexcept nogil:
    return axis == strategy.group_axis and strategy.group > 1


cdef inline bint keeps_granules(const Strategy *strategy, int axis) noexcept nogil:
    """Whether each block but the last must be a multiple of the axis's granule."""
    return has(strategy.lane_set, axis) or is_grouped(strategy, axis)


cdef inline int lane_role(const Strategy *strategy) noexcept nogil:
    return N if strategy.lanes == N_LANES else K if strategy.lanes == K_LANES else BATCH


cdef inline uint64_t crossed_axes(const Strategy *strategy, int operand) noexcept nogil:
    """The axes that the kernel crosses in an operand before it comes back to the same cache lines."""
    cdef uint64_t axes = strategy.roles[<int>K]
    if strategy.lanes == BATCH_LANES or (strategy.lanes == K_LANES and operand):
        axes |= strategy.roles[<int>M] | strategy.roles[<int>N]
    return axes | strategy.lane_set if strategy.lanes == K_LANES else axes
