from shapetools._einsum.draft cimport Draft


cdef int plan_gradients(Draft draft) except -1
