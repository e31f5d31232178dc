from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


cdef double estimate(const Nest *nest) noexcept
cdef void choose_strategy(const Nest *nest, Strategy *best) noexcept
