"""Large buffers, for working memory and for results, and how much room the process has for them."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free, strtoll

from shapetools._runtime.platform cimport atomic_load, atomic_store
from shapetools._runtime.pool cimport nanoseconds

import os

include "memory_room.pxi"
include "free_list.pxi"
include "allocator.pxi"
