from shapetools._contraction.counts cimport Counts
from shapetools._contraction.loops cimport Nest
from shapetools._contraction.packing cimport Reach
from shapetools._contraction.strategy cimport Strategy


cdef bint should_spread(const Nest *nest, const Strategy *strategy) noexcept
cdef double unfed_wait(const Nest *nest, const Strategy *strategy, const Counts *counts, int index,
                       bint is_masked) noexcept
cdef double lost_stream_cycles(const Nest *nest, const Strategy *strategy, int index) noexcept
cdef double fed_wait(const Nest *nest, const Strategy *strategy) noexcept
cdef double short_feed_wait(Reach span) noexcept
