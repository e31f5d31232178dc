from libc.stdint cimport int64_t

from shapetools._contraction.problem cimport Problem
from shapetools._contraction.strategy cimport Candidates, Strategy


cdef bint propose(Candidates *candidates, const Problem *problem, int family) noexcept
cdef void tile_transposition(const Problem *problem, int64_t *box) noexcept
cdef int64_t granule(const Strategy *strategy, int axis) noexcept
