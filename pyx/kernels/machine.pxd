# This machine: its kernels, its caches, and the configuration of its CPU family from cpus.py.

from libc.stdint cimport int64_t

from shapetools._kernels.calls cimport MAX_NARROW_ARITHMETICS, Arithmetic, KernelTable


# The events that the cost model knows. As counts they describe a job, and as prices, in cycles, a CPU.
cdef struct Events:
    # A core's own work:
    double multiply_add  # one slot of the vector unit, used or idle, in a micro-kernel's sum
    double load  # of a vector or an element, beside those slots
    double split_load  # on top of that, for a vector that crosses a cache line
    double store  # of a vector or an element
    double partial_store  # on top of that, for part of a vector
    double shuffle  # of a vector
    double tile  # starting a micro-kernel
    double factor  # fetching and multiplying one vector in the loop kernel
    double element  # or one element
    double block  # finding a block, or starting to pack it
    double run  # starting to copy a run of bytes
    double vector  # copying or casting one vector
    double l2_line  # a cache line that a kernel streams from the L2 cache
    double spilled_line  # one of a block or a table that does not fit the L1 cache
    double l1_conflict  # a line in place among too many of one set of the L1 cache
    double l2_conflict  # or of the L2 cache
    double tlb_miss  # or among too many pages
    double l3_wait  # for a line that neither hardware nor software prefetched
    double memory_wait
    # Transfers, which go on beside the core's work:
    double l3_line
    double memory_line
    double memory_run  # the start of a run of lines
    double prefetch  # of one line, in software, which holds up both
    # Threads, whose costs are not shared out:
    double fork_join  # starting the workers on some tasks, and waiting for the last
    double worker  # on top of that, for each
    double shared_line  # of the output, where the shares of two threads meet


cdef struct Prices:
    Events events
    double exposed  # the share of the shorter of work and transfers that the longer does not hide
    double exposed_unprefetched  # and on top of that, where software does not prefetch


cdef struct Configuration:
    int64_t line_bytes
    int64_t page_bytes
    double cycles_per_second
    int64_t kc_bytes  # of one row of a micro-panel of A, at most
    double l2_share  # that the block of B may take
    double l3_share  # that a job can count on; other cores use it too
    double streams_from  # the reuse distance, in L3 caches, from which a copy takes non-temporal stores
    int l2_line_slots  # of the vector unit, that pass while the L2 cache gives a kernel one line
    int hardware_streams  # the runs that the hardware prefetches side by side at its full rate
    bint prefetches_streams  # whether software prefetch may pay even for those
    bint prefetches_panels  # whether a large product's micro-kernel should prefetch its output and next rows
    double saturating_share  # of one core's bandwidth to memory, that each further core of the machine adds
    double blas_byte  # cycles of one core for each byte of a multiply-add in NumPy's BLAS
    double thread_cycles  # the least work that is worth a thread, even on a distant core
    Prices prices


cdef struct Machine:
    const KernelTable *kernels
    const Arithmetic *narrow[MAX_NARROW_ARITHMETICS]  # those of the kernels' that this CPU can run
    int narrow_count
    Configuration cpu
    int64_t l1_bytes
    int64_t l2_bytes
    int64_t l3_bytes


cdef const Machine *this_machine() noexcept nogil
