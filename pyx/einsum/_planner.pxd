from shapetools._request cimport Request
from shapetools._routine cimport Routine


cdef Routine plan_routine(const Request *request)
cdef dict explain(const Request *request)
cdef tuple result_shape(const Request *request)
