from libc.stdint cimport int64_t


cdef enum:
    # Smaller results come from NumPy's own allocator, which is quicker and seldom needs fresh pages for them.
    LARGE_RESULT_BYTES = 256 << 10


cdef int64_t memory_room() noexcept nogil
cdef char *acquire_workspace(size_t size) noexcept nogil
cdef void release_workspace(char *workspace) noexcept nogil
cdef object use_buffers()
cdef int restore_allocator(previous) except -1
