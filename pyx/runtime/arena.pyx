cimport cython
from libc.stdlib cimport free, malloc


cdef extern from "sanitizer.h":
    const bint CHECKS_ADDRESSES "ST_CHECKS_ADDRESSES"


# An arena is too large for Python's pools, and `malloc` was a sixth of a call that only reads subscripts.
@cython.freelist(2)
@cython.no_gc
cdef class Arena:
    """Owns the memory that `allocate` hands out."""

    def __cinit__(self):
        self.cursor = <char *>self.first_block
        self.room = self.allocated = 0 if CHECKS_ADDRESSES else sizeof(self.first_block)

    def __dealloc__(self):
        cdef void **block
        while self.newest_block:
            block = self.newest_block
            self.newest_block = <void **>block[0]
            free(block)

    cdef int grow(self, size_t size) except -1:
        if not CHECKS_ADDRESSES:
            size = max(size, self.allocated // 2)
        cdef void **block = <void **>malloc(sizeof(void *) + size)
        if not block:
            raise MemoryError
        block[0] = self.newest_block
        self.newest_block = block
        self.cursor = <char *>(block + 1)
        self.room = size
        self.allocated += size
        return 0
