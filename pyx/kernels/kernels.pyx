"""Every kernel. The build compiles this module once per instruction set, as `kernels_<name>`."""

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_SQRT1_2, expl, logl
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from shapetools._kernels cimport elements
from shapetools._kernels.calls cimport (
    BATCH_LANES, BLOCKS_AHEAD, COLUMN_VECTORS, DOT_BLOCKS, K_LANES, LOOP_SUMS, MAX_COLUMNS, MAX_MR, MAX_NR,
    MAX_ROWS_BYTES, MAX_ROW_TERMS, MAX_SHORT_SUM, MAX_UNROLLED_INPUTS, NO_LANES, N_LANES, PIECE_BYTES,
    QUAD_BYTES, Arithmetic, BlockOperand, BlocksCall, Call, Column, CopyCall, GuardCall, Item, KernelTable,
    Lanes, LoopCall, Microkernels, Row, RowTerm, RowsCall, Scan, Span, Sum, Term, TileCall, is_short_sum,
    item_at, kernel_fn, run_calls,
)
from shapetools._kernels.elements cimport ElementType
from shapetools._kernels.prefetch cimport Prefetcher, prefetch, release_lines
from shapetools._runtime.platform cimport FE_INVALID, feclearexcept, fetestexcept


cdef void _catch_up(Prefetcher *prefetcher) noexcept nogil:
    while prefetcher.credit < 0:
        release_lines(prefetcher)


cdef inline void report_work(Prefetcher *prefetcher, int64_t work) noexcept nogil:
    if prefetcher:
        prefetcher.credit -= work
        if prefetcher.credit < 0:
            _catch_up(prefetcher)


# A long sum pauses for the prefetcher about once in each of its periods.
cdef struct Pauses:
    Prefetcher *prefetcher
    int64_t work  # that the whole sum will report
    int64_t terms  # from one pause to the next


cdef inline Pauses plan_pauses(Prefetcher *prefetcher, int64_t work, Sum sum) noexcept nogil:
    cdef int64_t terms = sum.whole + sum.tails
    return Pauses(prefetcher, work, max(2, prefetcher.period * terms // work) if prefetcher else terms)


cdef inline void pause_sum(Pauses pauses) noexcept nogil:
    """Release some lines early, of those that this work will earn. A call would spill the sums."""
    if pauses.prefetcher.credit < pauses.work:
        release_lines(pauses.prefetcher)


include "vectors.pxi"
include "narrow.pxi"
include "range_guard.pxi"
include "microkernel.pxi"
include "loop.pxi"
include "axpby.pxi"
include "exponentials.pxi"
include "log_sums.pxi"
include "shifted.pxi"
include "pieces.pxi"
include "copy.pxi"
include "small_blocks.pxi"
include "small_rows.pxi"
include "interleave.pxi"
include "casts.pxi"
include "kernel_instances.pxi"
include "narrow_instances.pxi"
include "cast_instances.pxi"


cdef KernelTable table
table.vector_bytes = VECTOR_BYTES
table.copy, table.transpose = copy, transpose
register_arithmetics(&table)
table.log[<int>elements.FLOAT32].shifted_product = shifted_floats
table.log[<int>elements.FLOAT64].shifted_product = shifted_doubles
if STREAMS:
    table.stream = stream
register_small_blocks(&table)
register_small_rows(&table)
register_narrow_arithmetics(&table)
table.guard_range, table.interleave = kernel_if(HAS_BFLOAT16_DOT, guard_range), interleave
register_casts(&table)
if CONVERTS_HALVES:
    table.casts[<int>elements.FLOAT16][<int>elements.FLOAT32] = _widen_halves
    table.casts[<int>elements.FLOAT32][<int>elements.FLOAT16] = _narrow_to_halves
kernel_table = PyCapsule_New(&table, "shapetools.KernelTable", NULL)
