"""Every kernel. The build compiles this module once per instruction set, as `kernels_<name>`."""

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from shapetools._kernels.block cimport (
    COLUMN_LANES, DEPTH_LANES, GROUP, ITEM_LANES, MAX_SHORT_SUM, MAX_TILE_HEIGHT, MAX_TILE_WIDTH,
    MAX_UNROLLED_INPUTS, NO_LANES, Arithmetic, Block, KernelTable, Move, Table, Terms, Tiles, blend_fn,
    cast_fn, is_short_sum, kernel_fn,
)
from shapetools._kernels.feed cimport Feed, prefetch, release_lines
from shapetools._kernels.elements cimport (
    BFLOAT16, BOOL, COMPLEX64, COMPLEX128, COMPLEX_LONG_DOUBLE, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32,
    INT64, LONG_DOUBLE, UINT8, UINT16, UINT32, UINT64,
)


cdef void _catch_up(Feed *feed) noexcept nogil:
    while feed.credit < 0:
        release_lines(feed)


cdef inline void report_work(Feed *feed, int64_t work) noexcept nogil:
    if feed:
        feed.credit -= work
        if feed.credit < 0:
            _catch_up(feed)


cdef inline void pause_sum(Feed *feed, int64_t work) noexcept nogil:
    """Release some lines early, of those that this work will earn. A call would spill the sums."""
    if feed.credit < work:
        release_lines(feed)


include "vectors.pxi"
include "tile.pxi"
include "loop.pxi"
include "move.pxi"
include "convert.pxi"
include "blend.pxi"


cdef KernelTable table


cdef inline void _offer_kind(int kind, vector *vector_, parts_t *parts) noexcept nogil:
    cdef Arithmetic *arithmetic = &table.arithmetic[kind]
    offer_blend(arithmetic, vector_, parts)
    offer_loops(arithmetic, vector_, parts, <One *>NULL)
    if vector in vectored:
        offer_loops(arithmetic, vector_, parts, <Two *>NULL)
        offer_loops(arithmetic, vector_, parts, <Three *>NULL)
        offer_tiles(arithmetic, vector_, parts, <Two *>NULL)
        offer_tiles(arithmetic, vector_, parts, <Three *>NULL)
        offer_tiles(arithmetic, vector_, parts, <Four *>NULL)


cdef void _fill_table() noexcept nogil:
    table.vector_bytes, table.strip_bytes = VECTOR_BYTES, STRIP_BYTES
    table.copy_runs, table.copy_elements, table.transpose = copy_runs, copy_elements, transpose
    offer_casts(&table)
    _offer_kind(BOOL, <bools *>NULL, <One *>NULL)
    _offer_kind(INT32, <ints *>NULL, <One *>NULL)
    _offer_kind(INT64, <longs *>NULL, <One *>NULL)
    _offer_kind(FLOAT32, <floats *>NULL, <One *>NULL)
    _offer_kind(FLOAT64, <doubles *>NULL, <One *>NULL)
    _offer_kind(LONG_DOUBLE, <long_double *>NULL, <One *>NULL)
    _offer_kind(COMPLEX64, <floats *>NULL, <Two *>NULL)
    _offer_kind(COMPLEX128, <doubles *>NULL, <Two *>NULL)
    _offer_kind(COMPLEX_LONG_DOUBLE, <long_complex *>NULL, <Two *>NULL)


_fill_table()
kernel_table = PyCapsule_New(&table, "shapetools.KernelTable", NULL)
