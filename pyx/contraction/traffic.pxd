from shapetools._contraction.counts cimport Counts
from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


# Cycles, on one thread.
cdef struct Time:
    double work  # including waits for memory
    double memory


cdef double byte_cycles(double footprint) noexcept nogil
cdef Time operand_time(const Nest *nest, Strategy *strategy, const Counts *counts, double *joining) noexcept
