from shapetools._einsum.draft cimport Draft
from shapetools._planner.graph cimport Step, Tensor


cdef bint plan_view(Draft draft) except -1
cdef int plan_forward(Draft draft) except -1
# Shared with the gradients' plan:
cdef Tensor *fresh_output(Draft draft) except NULL
cdef int add_forward_steps(Draft draft, Tensor *output) except -1
cdef int deliver_last(Draft draft, Step *step) except -1
