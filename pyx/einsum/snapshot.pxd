cimport numpy as cnp


cdef cnp.ndarray take_snapshot(cnp.ndarray array, dict earlier)
