# A nest, compiled: everything that the driver needs to run it on any pointers.

from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena
from shapetools._contraction.blas cimport MatrixProduct
from shapetools._kernels.block cimport Block, Lanes, Move, blend_fn, cast_fn
from shapetools._contraction.feed_plan cimport FeedPlan
from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


# A loop over blocks.
cdef struct Loop:
    int64_t count
    int edge  # its bit in the index of `Job.shapes` if the last block is shorter, else 0
    int64_t *steps  # per operand


# From stored values to working ones or back: at most two casts, through the operand's `via` kind.
cdef struct Conversion:
    cast_fn first
    cast_fn second


# An operand that passes through scratch.
cdef struct Stage:
    int operand
    int64_t offset  # in a worker's scratch
    int edges  # the loops whose last block changes its packed form
    int swap_size  # of each byte-swapped number; 0 if native
    Conversion inward
    Conversion outward


cdef struct Transfer:
    Move inward
    Move outward
    int64_t elements
    int64_t work
    bint is_verbatim


# The tables for blocks of one size.
cdef struct BlockShape:
    int pass_count  # tiles of two heights and two widths make up to four passes
    Block *passes
    Transfer *transfers  # per stage
    FeedPlan feed


cdef struct Job:
    MatrixProduct *blas  # if not NULL, the work is handed over and nothing else here is used
    int operand_count
    int stage_count
    Stage *stages
    bint output_is_staged  # by stages[0]
    BlockShape *shapes
    int fed  # a bit for each operand whose next block is prefetched
    int kept_loop_count
    int summed_loop_count
    Loop *loops  # the kept ones, then the summed ones, each innermost first
    int64_t kept_blocks
    int64_t summed_blocks
    int parts
    int threads
    int64_t task_count
    bint scales
    int cascade_levels
    blend_fn blend
    int64_t working_size
    # Scratch, in bytes:
    int64_t output_bytes  # of one packed block of the output
    int64_t spare_offset  # of the cascade's levels, or the output's old values
    int64_t conversion_offset  # of two buffers for values between casts
    int64_t conversion_bytes
    int64_t worker_bytes
    int64_t shared_bytes
    # For reports:
    bint tiled
    Lanes lanes
    double cycles


cdef Job *build_job(Arena arena, const Nest *nest, const Strategy *strategy) except NULL
cdef const Block *sole_block(const Job *job) noexcept
cdef const char *kernel_name(const Job *job) noexcept
