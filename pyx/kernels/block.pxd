# What the compiled kernels take, and the table through which one instruction set offers them.
#
# A kernel works on one cache-sized block. It finds every element through tables of byte offsets, so it
# serves any rank and any strides, and cannot tell an array from a packed copy of part of one.

from libc.stdint cimport int64_t

from shapetools._kernels.feed cimport Feed
from shapetools._kernels.elements cimport TYPE_COUNT


# What runs along the lanes of a vector.
cdef enum Lanes:
    NO_LANES  # nothing: one element at a time
    ITEM_LANES  # axes of the output that every input has, or repeats itself along
    DEPTH_LANES  # summed axes; the lanes are added up at the end
    COLUMN_LANES  # axes of the output that only a product's second factor has
    LANES_COUNT


cdef enum:
    MAX_TILE_HEIGHT = 6
    MAX_TILE_WIDTH = 4
    MAX_UNROLLED_INPUTS = 3
    MAX_SHORT_SUM = 4
    GROUP = 4  # the sums that the loop kernel keeps going at once


cdef struct Table:
    int64_t *entries
    int count


# The terms of a sum: entries of (each input). A kernel pauses for the feed after each `Block.stretch`.
cdef struct Terms:
    const int64_t *start
    const int64_t *pause  # the first
    const int64_t *end


cdef struct Block
# The last four arguments are never read: their types choose a fused kernel's specialisation.
ctypedef void (*kernel_fn)(const Block *block, char **data, bint accumulate, Feed *feed,
                           void *, void *, void *, void *) noexcept nogil


# output[item, row, column] = sum over depth of the inputs' product. data[0] is the output.
cdef struct Block:
    kernel_fn kernel
    Table items  # entries of (output, each input, bytes in the vector)
    Terms terms
    Terms tails  # with DEPTH_LANES, the terms whose vectors hold only `tail_bytes`; either part may be empty
    int depth  # the number of both
    int tail_bytes
    int input_count
    int work  # of one tile or item, for the feed
    int calls
    int64_t stretch  # in offsets, of which a term has one per input
    const char *conjugated  # per input
    # The loop kernel alone:
    const char *repeated  # per input: whether one element fills all lanes
    bint plain  # no input is conjugated or repeated
    # The tile kernel alone, whose tables list the input that has the rows first:
    int row_input
    int tile_height
    int ahead_step  # prefetch the next rows at every so many terms; 0 for no prefetch
    int ahead_count  # terms to prefetch per tile
    int ahead_row_step  # and at every so many rows
    Table rows  # entries of (output, input)
    Table columns  # entries of (output, input, bytes in the vector)


cdef inline bint is_short_sum(int lanes, int inputs, double depth) noexcept nogil:
    """Whether the loop kernel runs it as straight-line code. With six vectors an item, that is 15% slower."""
    if lanes == ITEM_LANES:
        depth *= inputs
    return lanes != DEPTH_LANES and inputs <= MAX_UNROLLED_INPUTS and depth <= MAX_SHORT_SUM


cdef inline void run_fed_block(const Block *block, char **data, bint accumulate, Feed *feed) noexcept nogil:
    block.kernel(block, data, accumulate, feed, NULL, NULL, NULL, NULL)


cdef inline void run_block(const Block *block, char **data, bint accumulate) noexcept nogil:
    run_fed_block(block, data, accumulate, NULL)


cdef struct Move
ctypedef void (*move_fn)(const Move *move, const char *source, char *target, Feed *feed) noexcept nogil


# A copy between two layouts: runs of elements, or a transposed matrix, repeated at each of `starts`.
cdef struct Move:
    move_fn kernel
    Table starts  # entries of (source, target)
    int64_t size  # of an element
    int64_t work  # of one run or square, for the feed
    int64_t length  # of a run
    int64_t source_step
    int64_t target_step
    int64_t strip_gap  # bytes that a run or row skips in the target after each strip
    Table source_rows  # of a transposition: where each contiguous row starts
    Table target_rows


ctypedef void (*cast_fn)(void *source, void *target, Py_ssize_t count) noexcept nogil
# values = alpha * values + beta * others, over `size` bytes rounded up to whole vectors.
# A NULL scale is 1, and NULL others are 0.
ctypedef void (*blend_fn)(char *values, const char *alpha, const char *others, const char *beta,
                          int64_t size, void *, void *) noexcept nogil


cdef struct Tiles:
    int height  # 0 if the kind has no vectors
    int width
    int flat_height  # a tile no higher may be MAX_TILE_WIDTH wide, for enough sums to hide their latency
    kernel_fn kernels[MAX_TILE_WIDTH]  # by width


cdef inline int widest_tile(const Tiles *tiles, double rows) noexcept nogil:
    return MAX_TILE_WIDTH if rows <= tiles.flat_height else tiles.width


cdef struct Arithmetic:
    kernel_fn loops[LANES_COUNT][MAX_UNROLLED_INPUTS + 1]  # by input count; the last takes any
    Tiles tiles[LANES_COUNT]
    blend_fn blend


cdef struct KernelTable:
    int vector_bytes
    int strip_bytes  # of one row of the widest tile
    Arithmetic arithmetic[TYPE_COUNT]  # for the working kinds
    move_fn copy_runs
    move_fn copy_elements
    move_fn transpose
    cast_fn casts[TYPE_COUNT][TYPE_COUNT]
