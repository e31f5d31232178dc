from shapetools._draft cimport Draft
from shapetools._routine cimport Routine


cdef Routine plan_routine(Draft draft)
