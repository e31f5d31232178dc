cdef enum:
    # Smaller results come from NumPy's own allocator, which is quicker and seldom needs fresh pages for them.
    LARGE_RESULT_BYTES = 256 << 10


cdef object use_buffers()
cdef int restore_allocator(previous) except -1
