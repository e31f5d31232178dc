from shapetools._contraction.counts cimport Counts
from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


cdef double kernel_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept
