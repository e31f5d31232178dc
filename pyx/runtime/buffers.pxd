cdef char *acquire_buffer(size_t size) noexcept nogil
cdef char *acquire_scratch(size_t size) noexcept nogil
cdef void release_buffer(char *buffer, bint is_result) noexcept nogil
cdef size_t buffer_capacity(const char *buffer) noexcept nogil
