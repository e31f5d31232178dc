# Bump allocation for the planner, which makes many small records and frees them all together.

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from shapetools._shape.small cimport ST_SHAPE_INLINE_RANK, st_shape, values


@cython.no_gc
cdef class Arena:
    cdef char *cursor
    cdef size_t room
    cdef void **newest_block
    cdef size_t allocated
    # Enough for the plan of a small two-operand call, which then needs no further allocation.
    cdef double first_block[256]

    cdef int grow(self, size_t size) except -1


cdef inline void *allocate(Arena arena, size_t size) except NULL:
    """Uninitialised memory that lives as long as the arena."""
    size = (size + 7) & ~<size_t>7
    if size > arena.room:
        arena.grow(size)
    arena.room -= size
    arena.cursor += size
    return arena.cursor - size


cdef inline void lend(Arena arena, char *memory, size_t size) noexcept:
    """Have a new arena start with memory that outlives it, and is aligned to 8 bytes."""
    if arena.room and size > arena.room:  # it has none under AddressSanitizer
        arena.cursor, arena.room, arena.allocated = memory, size, size


cdef inline int new_list(Arena arena, st_shape *shape, int capacity) except -1:
    """Make `shape` an empty list with room for `capacity` values. The arena owns any spill."""
    shape.ndim = 0
    shape.capacity = 0
    if capacity > ST_SHAPE_INLINE_RANK:
        shape.heap = <int64_t *>allocate(arena, capacity * sizeof(int64_t))
        shape.capacity = capacity
    return 0


cdef inline int copy_list(Arena arena, st_shape *copy, const st_shape *original) except -1:
    new_list(arena, copy, original.ndim)
    copy.ndim = original.ndim
    memcpy(values(copy), values(original), original.ndim * sizeof(int64_t))
    return 0
