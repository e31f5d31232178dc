from shapetools._einsum.draft cimport Draft
from shapetools._einsum.routine cimport Routine


cdef Routine plan_routine(Draft draft)
