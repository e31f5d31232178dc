cimport numpy as cnp

from shapetools._einsum.request cimport Request
from shapetools._kernels.elements cimport ElementType


cdef ElementType kind_of(int type_number) noexcept nogil
cdef bint is_number(int type_number) noexcept nogil
cdef cnp.dtype compute_dtype(const Request *request)
cdef cnp.dtype gradient_dtype(cnp.dtype operand, cnp.dtype compute)
cdef int store_scale(char *scale, value, str name, cnp.dtype dtype) except -1
