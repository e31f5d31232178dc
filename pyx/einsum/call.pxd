cimport numpy as cnp

from shapetools._einsum.request cimport Request
from shapetools._einsum.routine cimport Routine


cdef int set_output(Request *request, out) except -1
cdef object run_forward(Routine routine, const Request *request, alpha, beta, cnp.ndarray saved)
cdef tuple run_gradients(Routine routine, const Request *request, cnp.ndarray saved)
