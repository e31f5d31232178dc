cdef char *acquire_scratch(size_t size) noexcept nogil
cdef void release_scratch(char *scratch) noexcept nogil
