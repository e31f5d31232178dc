from shapetools._einsum.request cimport Request


cdef dict explain_path(const Request *request)
cdef dict explain_routine(const Request *request)
