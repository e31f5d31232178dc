from libc.stdint cimport int64_t

from shapetools._kernels.block cimport KernelTable


cdef struct Machine:
    KernelTable *kernels
    bint prefers_blas
    int64_t l1_bytes
    int64_t l2_bytes
    int64_t l3_bytes


cdef const Machine *this_machine() noexcept nogil
