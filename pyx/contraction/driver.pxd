from libc.stdint cimport int64_t

from shapetools._contraction.build cimport Job
from shapetools._runtime.pool cimport Watch


# What every job of one call shares.
cdef struct Controls:
    Watch watch
    const char *alpha  # in the working kind; NULL for 1
    const char *beta


cdef void run_job(const Job *job, char **data, char **next_data, char *scratch, bint accumulate,
                  Controls *controls) noexcept nogil


cdef inline int64_t scratch_bytes(const Job *job) noexcept nogil:
    return job.shared_bytes + job.threads * job.worker_bytes
