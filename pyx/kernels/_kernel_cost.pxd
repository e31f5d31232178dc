from shapetools._counts cimport Counts
from shapetools._nest cimport Nest
from shapetools._strategy cimport Strategy


cdef double kernel_cycles(const Nest *nest, const Strategy *strategy, const Counts *counts) noexcept
