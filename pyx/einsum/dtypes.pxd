cimport numpy as cnp

from shapetools._einsum.request cimport Request


cdef cnp.dtype compute_dtype(const Request *request)
cdef cnp.dtype gradient_dtype(cnp.dtype operand, cnp.dtype compute)
cdef int store_scale(char *scale, value, str name, cnp.dtype dtype) except -1
