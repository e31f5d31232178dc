# A strategy, compiled: everything that the driver needs to run it on any pointers.

from libc.stdint cimport int64_t

from shapetools._kernels.calls cimport Call, axpby_fn, cast_fn
from shapetools._kernels.prefetch cimport MAX_PREFETCHED, Footprint
from shapetools._runtime.pool cimport Watch


# A loop over blocks.
cdef struct Loop:
    int64_t count
    int edge  # its bit in the index of `Plan.shapes` if the last block is shorter, else 0
    int64_t *steps  # per operand


cdef struct Loops:
    Loop *loops  # innermost first
    int count
    int64_t blocks


# From stored values to those that the kernels see, or back: at most two casts, through the `via` type.
cdef struct Conversion:
    cast_fn first
    cast_fn second


# An operand that is packed.
cdef struct Stage:
    int operand
    int edges  # the loops whose last block is shorter in it
    int64_t offset  # in a worker's scratch, in the shared scratch, or among the constants
    int64_t elements  # of a block, padding included
    int64_t bytes
    int stored_size
    int swap_size  # of each byte-swapped number; 0 if native
    Conversion inward
    Conversion outward
    Loops ahead  # if it is packed ahead: over its blocks, with steps in the packed copy and in the array


cdef struct Packing:
    const Call *inward
    const Call *outward
    int64_t elements  # up to the last that is used
    bint has_gaps  # among those
    bint is_verbatim  # the block lies in the array just as it would in scratch


# The calls for blocks of one size.
cdef struct Shape:
    const Call *calls
    Packing *packings  # per stage
    Footprint footprints[MAX_PREFETCHED]


cdef struct Plan:
    int operand_count
    int stage_count
    int private_stages  # these come first, the output's first of all; the rest are packed ahead
    int shared_stages  # after the private ones; the rest are constants
    Stage *stages
    bint stages_output
    Shape *shapes
    int prefetched  # a bit for each operand whose next block is prefetched
    Loops passes  # outermost first, these three
    Loops kept
    Loops summed
    int split_k
    int threads
    int64_t task_count
    double cycles
    bint scales
    int cascade_levels
    axpby_fn axpby
    int output_size  # of an element of the sums
    # Scratch, in bytes:
    int64_t spare_offset  # of the cascade's levels, or the output's old values
    int64_t conversion_offset  # of two buffers for values between casts
    int64_t conversion_bytes
    int64_t kernel_offset  # of the kernel's own
    int64_t worker_bytes
    int64_t shared_bytes  # the parts of a split sum, then what is packed ahead
    int64_t constant_bytes  # not scratch: the caller keeps them
    # If the kernel needs aligned arrays: what to do when they are not.
    int alignment
    const Plan *unaligned


cdef enum:
    WORKER_WORDS = 8  # per operand, at the start of each worker's scratch


cdef void run_plan(const Plan *plan, char **data, char **next_data, char *scratch, bint accumulate,
                   Watch *watch, const char *alpha, const char *beta) noexcept nogil
cdef void pack_whole(const Plan *plan, const Stage *stage, char *array, char *packed,
                     char *scratch) noexcept nogil
