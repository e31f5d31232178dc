# What each kernel takes, and the table through which one instruction set offers them.
#
# A kernel works on one cache-sized block. It finds every element through tables of byte offsets, as TBLIS
# does through scatter vectors. So it serves any rank and any strides, and cannot tell an array from a packed
# copy of part of one.

from libc.stdint cimport int64_t, uint16_t

from shapetools._kernels.elements cimport TYPE_COUNT, ElementType
from shapetools._kernels.prefetch cimport Prefetcher


# What runs along the lanes of a vector.
cdef enum Lanes:
    BATCH_LANES  # axes of the output that every input has, or repeats itself along
    K_LANES  # summed axes; the lanes are added up at the end
    N_LANES  # axes of the output that only B has
    NO_LANES  # nothing: one element at a time
    LANES_COUNT


cdef enum:
    MAX_MR = 6
    MAX_NR = 4  # in vectors
    MAX_UNROLLED_INPUTS = 3
    MAX_SHORT_SUM = 4
    MAX_NARROW_ARITHMETICS = 16
    LOOP_SUMS = 4  # that the loop kernel keeps going at once


cdef struct Call
# `data` points at the output's block, at each input's, and then at the kernel's own scratch if it has any.
# The prefetcher may be NULL.
ctypedef void (*kernel_fn)(const Call *call, char **data, bint accumulate,
                           Prefetcher *prefetcher) noexcept nogil


# The head of any kernel's arguments. A list of calls covers a block.
cdef struct Call:
    kernel_fn kernel
    const Call *next
    int64_t work  # in cycles, roughly, that it reports to the prefetcher at a time
    int64_t reports  # how often


cdef inline void run_calls(const Call *call, char **data, bint accumulate,
                           Prefetcher *prefetcher) noexcept nogil:
    while call:
        call.kernel(call, data, accumulate, prefetcher)
        call = call.next


# The entries of the tables. `bytes` is how much of the vector at that place is used. Only in a short sum may
# an item be longer than one vector.
cdef struct Item:  # along the batch
    int64_t output
    int64_t bytes
    int64_t inputs[0]  # as many as there are

cdef struct Row:  # along M
    int64_t output
    int64_t a

cdef struct Column:  # along N
    int64_t output
    int64_t b
    int64_t bytes

cdef struct Term:  # along K. The loop kernel's terms have an offset for each of its inputs instead
    int64_t a
    int64_t b


cdef inline size_t item_size(int inputs) noexcept nogil:
    return sizeof(Item) + inputs * sizeof(int64_t)


cdef inline Item *item_at(const Item *items, int64_t index, int inputs) noexcept nogil:
    return <Item *>(<char *>items + index * item_size(inputs))


# The length of a table of terms. With K_LANES, it ends with those whose vectors hold only `tail_bytes`.
cdef struct Sum:
    int whole
    int tails
    int tail_bytes


# output[item, row, column] = the sum over the terms of A[item, row, term] * B[item, term, column]
cdef struct TileCall:
    Call head
    int a_operand  # 1 or 2
    bint conjugates_a
    bint conjugates_b
    bint flips_b  # whether B's bytes have another sign than the dot-product instruction takes
    bint has_contiguous_rows  # with N_LANES: whether A's terms follow each other
    const Item *items
    const Row *rows
    const Column *columns
    const Term *terms
    int item_count
    int row_count  # a multiple of the kernel's MR
    int column_count  # and of its NR
    Sum sum
    int mr
    # Before each tile, prefetch its output and a share of the next micro-panel of A:
    int ahead_terms  # so many terms; 0 for no prefetch
    int ahead_term_step  # at every so many
    int ahead_row_step


cdef struct Span:
    int64_t offset
    int64_t bytes


# The bytes of an input that some tiles read, for one item: each span, from each start.
cdef struct Scan:
    Span *spans
    int64_t *starts
    int span_count
    int start_count


# Run the fast tiles if every value is in their range, and else the careful ones.
cdef struct GuardCall:
    Call head
    const Call *fast
    const Call *careful
    const Item *items
    int item_count
    int a_operand
    Scan a
    Scan b


# output[item] = the sum over the terms of the product of every input[item, term]
cdef struct LoopCall:
    Call head
    const Item *items
    const int64_t *terms
    int item_count
    int input_count
    Sum sum
    const char *conjugated  # per input
    const char *repeated  # per input: whether one element fills all lanes
    bint plain  # no input is conjugated or repeated


cdef inline bint is_short_sum(int lanes, int inputs, double terms) noexcept nogil:
    """Whether the loop kernel runs it as straight-line code. With six vectors an item, that is 15% slower."""
    if lanes == BATCH_LANES:
        terms *= inputs
    return lanes != K_LANES and inputs <= MAX_UNROLLED_INPUTS and terms <= MAX_SHORT_SUM


cdef enum:
    PIECE_BYTES = 16
    COLUMN_VECTORS = 2  # the height of a chunk of small blocks
    MAX_COLUMNS = 256  # of all its inputs, in a buffer on the stack
    BLOCKS_AHEAD = 4096  # the bytes by which small blocks are prefetched


# One operand of a batch of small blocks. A chunk of it is a matrix of reals, with whole blocks in each row.
cdef struct BlockOperand:
    int64_t start  # the offset of its lowest byte
    int64_t bytes  # from there to its end
    int64_t row_bytes  # whole pieces; 0 for an input that has one block for the whole batch
    const int64_t *reals  # of that one block: the offset for each column
    int first_column
    int column_count
    bint conjugated


# At each item: output[block, element] = the sum over the terms of the product of every input's factor
cdef struct BlocksCall:
    Call head
    const Item *items
    int item_count
    int input_count
    int64_t term_count
    int64_t chunks
    int64_t whole_chunks  # all of them, or all but the last
    # Offsets in the buffer, by piece of the output's row, term, element of that piece, and input.
    const uint16_t *factors
    BlockOperand operands[MAX_UNROLLED_INPUTS + 1]


cdef enum:
    QUAD_BYTES = 32
    MAX_ROW_TERMS = 6
    DOT_BLOCKS = 4  # that are summed side by side
    MAX_ROWS_BYTES = 1024  # of one block


cdef struct RowTerm:  # one vector of a row
    int64_t offsets[MAX_UNROLLED_INPUTS]
    int64_t ahead[MAX_UNROLLED_INPUTS]  # what to prefetch meanwhile
    int64_t unused_bytes


# At each item, for each of `count` small blocks, one of
#   output[row, column] = the sum over the terms of A[row, term] * B[term, column], and one row times a scale
#   output = the sum over the terms, and over their lanes, of the product of every input
cdef struct RowsCall:
    Call head
    const Item *items
    int item_count
    int input_count
    bint is_complex
    int64_t count
    int64_t stretch  # the blocks that are taken at a time
    int64_t term_count
    # In the kernel's order. That of a product is the output, A, B and the scale.
    int operands[MAX_UNROLLED_INPUTS + 1]
    int64_t steps[MAX_UNROLLED_INPUTS + 1]  # from block to block
    int64_t spans[MAX_UNROLLED_INPUTS + 1]  # the bytes of one
    # Of a product:
    int64_t row_count
    int64_t output_row
    int64_t a_row
    int64_t a_term
    int64_t b_step  # along the axis that is not contiguous
    bint transposes  # whether that is the columns'
    # Of a sum to one number:
    int vector_inputs  # these come first, and the rest are splatted; 0 for a product
    const RowTerm *terms
    bint prefetches


cdef struct Offsets:
    int64_t source
    int64_t target


# A copy from data[1] to data[0]: at each of `starts`, some runs of bytes, or a matrix of them transposed.
cdef struct CopyCall:
    Call head
    const Offsets *starts
    int start_count
    int64_t run_bytes
    int64_t run_count
    Offsets step  # from run to run
    # Of a transposition: where each contiguous row begins.
    const int64_t *source_rows
    const int64_t *target_rows
    int source_row_count
    int target_row_count


ctypedef void (*cast_fn)(const void *source, void *target, int64_t count) noexcept nogil
# values = alpha * values + beta * others, over `size` bytes. A NULL scale is 1, and NULL others are 0.
ctypedef void (*axpby_fn)(char *values, const char *alpha, const char *others, const char *beta,
                          int64_t size) noexcept nogil


# The micro-kernels for one choice of lanes, by MR - 1 and NR - 1.
cdef struct Microkernels:
    int mr  # of the largest; 0 if there are none
    int nr
    int flat_mr  # one no higher may be MAX_NR wide, for enough sums to hide their latency
    kernel_fn kernels[MAX_MR][MAX_NR]


# The kernels for one way to multiply and add.
cdef struct Arithmetic:
    ElementType accumulator
    double slots  # of the vector unit that one multiply-add of vectors takes
    kernel_fn loops[LANES_COUNT][MAX_UNROLLED_INPUTS + 1]  # by input count - 1; the last takes any
    Microkernels tiles[NO_LANES]
    kernel_fn contiguous_tile  # the largest with N_LANES, for micro-panels that it reads from end to end
    kernel_fn shifted_product  # of the log semiring; it takes a TileCall of any size
    kernel_fn small_blocks  # these two may be NULL
    kernel_fn small_rows
    axpby_fn axpby
    # Only if its inputs are narrower than its sums. It then has no loops, and tiles of only some sizes.
    const char *name
    const char *feature  # that the CPU must have; empty for none
    ElementType a_input
    ElementType b_input  # widened to A's size as it is loaded
    bint may_flip_b  # so that B may have either sign
    const Arithmetic *careful  # for values outside this one's range; NULL if there are none


cdef struct KernelTable:
    int vector_bytes
    Arithmetic plain[TYPE_COUNT]  # for each accumulator, with inputs of the same type
    Arithmetic max_plus[TYPE_COUNT]  # these three for real floats only. Their `axpby` takes no scales
    Arithmetic min_plus[TYPE_COUNT]
    Arithmetic log[TYPE_COUNT]
    Arithmetic narrow[MAX_NARROW_ARITHMETICS]
    kernel_fn guard_range
    kernel_fn interleave
    kernel_fn copy
    kernel_fn transpose
    kernel_fn stream  # a copy of long runs that passes the caches by; NULL if the CPU has no such stores
    cast_fn casts[TYPE_COUNT][TYPE_COUNT]
