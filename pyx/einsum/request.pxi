# Everything about a call that its program depends on. The objects are borrowed.

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t

from shapetools._contraction.nest cimport LOG, MAX_PLUS, MIN_PLUS, PLUS_TIMES
from shapetools._planner.planning cimport CHECKED, FORWARD
from shapetools._runtime.pool cimport thread_count


cdef extern from "Python.h":
    PyObject **items_of "PySequence_Fast_ITEMS"(tuple)


cdef enum:
    NO_TYPE = -1
    DEFAULT_LIMIT = -1
    OPTION_WORDS = 4


cdef enum:  # the flags of `Options`
    HAS_ALPHA = 1  # other than 1
    ACCUMULATES = 2  # beta is not 0
    HAS_BETA = 4  # nor 1
    SCALING = HAS_ALPHA | ACCUMULATES | HAS_BETA
    OVERLAPS = 8  # the results overlap what is read, so they are written last


# Words of the cache key, so it has no padding.
cdef struct Options:
    double size_limit
    double memory_limit
    float effort
    int32_t type_number  # of `dtype`
    int8_t purpose
    int8_t range
    int8_t semiring
    int8_t order
    int8_t casting
    int8_t flags
    int16_t unused


cdef struct Request:
    PyObject *subscripts
    PyObject *names  # see the planner's `subscripts`
    # None to search; the planner's `Order`; or the caller's (path, slices), as `orders.read_optimize` gives.
    PyObject *order
    PyObject *conjugated  # None, or a set of positions
    PyObject *constants  # the same. What is compiled for constants is never cached
    PyObject *progress  # or None. It is no part of the key
    PyObject *output  # `out` or None; for gradients, the upstream gradient
    PyObject **operands
    int operand_count
    PyObject **buffers  # for gradients, per operand: an array, None for a new one, False for none. Or NULL.
    int threads
    Options options


# Copied whole, since words that were just written in pieces are slow to read.
cdef Options DEFAULT_OPTIONS = Options(
    size_limit=INFINITY, memory_limit=DEFAULT_LIMIT, effort=1, type_number=NO_TYPE, purpose=FORWARD,
    range=CHECKED, semiring=PLUS_TIMES, order=cnp.NPY_KEEPORDER, casting=cnp.NPY_SAFE_CASTING, flags=0,
    unused=0,
)


cdef inline void _start_request(Request *request, subscripts, names, PyObject **operands, int count) noexcept:
    """A forward call with every option at its default."""
    request.subscripts, request.names = <PyObject *>subscripts, <PyObject *>names
    request.order = request.conjugated = request.constants = request.progress = <PyObject *>None
    request.operands, request.operand_count = operands, count
    request.output, request.buffers = <PyObject *>None, NULL
    request.threads, request.options = thread_count(), DEFAULT_OPTIONS


cdef inline cnp.ndarray _operand(const Request *request, int index):
    return <cnp.ndarray>request.operands[index]


cdef tuple _operands(const Request *request):
    return tuple([_operand(request, index) for index in range(request.operand_count)])


cdef inline object _buffer_for(const Request *request, int index):
    return <object>request.buffers[index] if request.buffers else None


cdef inline bint _repeats_operand(const Request *request) noexcept:
    """Whether it has two operands that start at one address, as the factors of a Gram matrix do."""
    return request.operand_count == 2 and (
        cnp.PyArray_DATA(<cnp.ndarray>request.operands[0])
        == cnp.PyArray_DATA(<cnp.ndarray>request.operands[1])
    )
