"""The table of kernel families. strategy.pxd says what each must provide, and families/ has one per file."""

cimport numpy as cnp
from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t, uint16_t, uint64_t
from libc.stdlib cimport atexit, llabs
from libc.string cimport memcpy, memset

from shapetools._contraction.nest cimport ADD, MAX_AXES, PLUS_TIMES, WRITE, divide_up, round_up
from shapetools._contraction.packing cimport (
    Copy, add_axes, add_copy_axis, add_digit, build_copy, choose_copy_kernel, count_copy, extend_offsets,
    lay_out_lanes, pad, start_copy, view_in_place, view_packed,
)
from shapetools._contraction.problem cimport (
    ALIASING_BYTES, Array, Problem, Reach, crowds, first_in_memory, has, largest_with, lowest, only, reach,
    see_as, volume,
)
from shapetools._contraction.strategy cimport (
    BATCH, MAX_CANDIDATES, MAX_LANE_AXES, MAX_RESTATED, Candidates, Family, K, Layout, M, N, Schedule, Sizes,
    Strategy, View, crossed_axes, has_lanes, is_grouped, is_packed, lane_role,
)
from shapetools._kernels.calls cimport (
    BATCH_LANES, BLOCKS_AHEAD, COLUMN_VECTORS, DOT_BLOCKS, K_LANES, LOOP_SUMS, MAX_COLUMNS, MAX_MR, MAX_NR,
    MAX_ROWS_BYTES, MAX_ROW_TERMS, MAX_UNROLLED_INPUTS, NO_LANES, N_LANES, PIECE_BYTES, QUAD_BYTES,
    Arithmetic, BlockOperand, BlocksCall, Call, Column, GuardCall, Item, Lanes, LoopCall, Microkernels, Row,
    RowTerm, RowsCall, Scan, Span, Sum, Term, TileCall, is_short_sum, item_size, kernel_fn,
)
from shapetools._kernels.elements cimport (
    BOOL, COMPLEX128, COMPLEX64, FLOAT32, FLOAT64, INT32, TYPE_COUNT, ElementType, element, is_complex,
    is_inexact, is_integer, real_of, same_bits, size_of,
)
from shapetools._kernels.machine cimport Events, Machine, this_machine
from shapetools._kernels.prefetch cimport Prefetcher
from shapetools._runtime cimport platform
from shapetools._runtime.arena cimport Arena, allocate

import numpy as np

cnp.import_array()

cdef const Machine *machine = this_machine()
cdef int64_t VECTOR_BYTES = machine.kernels.vector_bytes

cdef enum:
    MAX_FAMILIES = 16

cdef Family families[MAX_FAMILIES]
cdef int family_count = 0


cdef void register(Family family) noexcept:
    global family_count
    families[family_count] = family
    family_count += 1


cdef bint propose(Candidates *candidates, const Problem *problem, int family) noexcept:
    """Append the strategies of the family with this number. Returns False if it is the last."""
    cdef Strategy blank
    blank.problem, blank.lanes, blank.max_terms = problem, NO_LANES, MAX_TERMS
    blank.a = blank.k_guide = blank.group_axis = blank.lane_set = blank.lane_axis_count = blank.packed = 0
    blank.streams_output = False
    blank.lane_count = blank.group = blank.mr = blank.nr = 1
    blank.roles[<int>BATCH], blank.roles[<int>M], blank.roles[<int>N] = problem.operands[0].axes, 0, 0
    blank.roles[<int>K] = (only(problem.rank) - 1) & ~problem.operands[0].axes
    blank.family = &families[family]
    blank.family.propose(candidates, &blank)
    return family + 1 < family_count


# What the families share.
include "lanes.pxi"
include "tables.pxi"
include "tiles.pxi"
include "narrow.pxi"

# In the order in which they are asked. A short job stops at the first that is good enough.
include "families/narrow_dot_products.pxi"
include "families/narrow_gemm.pxi"
include "families/direct_gemm.pxi"
include "families/strided_loop.pxi"
include "families/small_blocks.pxi"
include "families/small_rows.pxi"
include "families/dot_products.pxi"
include "families/packed_gemm.pxi"
include "families/batched_gemm.pxi"
include "families/shifted_gemm.pxi"
include "families/transposition.pxi"
include "families/blas.pxi"
