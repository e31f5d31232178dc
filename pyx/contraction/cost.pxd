from shapetools._contraction.loops cimport Nest
from shapetools._contraction.strategy cimport Strategy


cdef double predict(const Nest *nest, Strategy *strategy, bint blocked) noexcept
