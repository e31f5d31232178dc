"""The compiled entry points. They are one module so that a small call crosses no boundary.

A call becomes a `Request`. The cache turns that into a `Compiled`, which holds the program and describes the
arrays to allocate, and that is run on the request's arrays.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t

from shapetools._planner.subscripts cimport MAX_RANK, split_arguments
from shapetools._runtime.arena cimport Arena, allocate

import numpy as np

from shapetools._errors import ShapeError

cnp.import_array()

include "request.pxi"
include "dtypes.pxi"
include "arguments.pxi"
include "results.pxi"
include "watch.pxi"
include "compile.pxi"
include "cache.pxi"
include "call.pxi"
include "explain.pxi"
include "einsum.pxi"
include "tensordot.pxi"
include "snapshot.pxi"
include "gradients.pxi"
include "plan.pxi"
include "c_api.pxi"
