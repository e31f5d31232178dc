from shapetools._nest cimport Nest
from shapetools._strategy cimport Strategy


cdef double predict(const Nest *nest, Strategy *strategy, bint blocked) noexcept
