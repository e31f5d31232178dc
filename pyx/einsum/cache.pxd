from shapetools._einsum.request cimport Request
from shapetools._einsum.routine cimport Routine


cdef bint serves(Routine routine, const Request *request) noexcept
cdef Routine find_routine(const Request *request)
