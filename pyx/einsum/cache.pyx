"""The routines of recent calls, bounded in number and in bytes. A hit creates no Python object.

The key is the subscripts, the explicit path if any, and a list of words: the options, then each array's
dtype, rank, extents and strides.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from shapetools._runtime.arena cimport allocate
from shapetools._einsum.draft cimport new_draft
from shapetools._einsum.planner cimport plan_routine
from shapetools._einsum.request cimport Request, repeats_operand
from shapetools._einsum.routine cimport Routine

cnp.import_array()

cdef enum:
    SET_BITS = 9
    WAYS = 4
    CAPACITY = WAYS << SET_BITS
    MAX_BYTES = 32 << 20


cdef extern from *:
    const uint64_t GOLDEN_RATIO "0x9E3779B97F4A7C15ULL"  # in fixed point; multiplying by it spreads bits


# What to do with the key's words as they are produced.
cdef enum Action:
    HASH
    COMPARE
    STORE


cdef struct Walk:
    Action action
    int64_t *words
    int count
    uint64_t value  # the hash, or the bits that differ


cdef inline void _visit(Walk *walk, int64_t word) noexcept:
    if walk.action == HASH:
        walk.value = (walk.value << 9 | walk.value >> 55) + <uint64_t>word * GOLDEN_RATIO
    elif walk.action == COMPARE:
        walk.value |= word ^ walk.words[walk.count]
    else:
        walk.words[walk.count] = word
    walk.count += 1


cdef inline void _visit_array(Walk *walk, PyObject *array) noexcept:
    cdef int axis, ndim
    if walk.action == COMPARE and walk.value:
        return  # the stored key may be shorter than this one
    if <object>array is None or <object>array is False:
        _visit(walk, -1 if <object>array is None else -2)
        return
    ndim = cnp.PyArray_NDIM(<cnp.ndarray>array)
    _visit(walk, <int64_t>cnp.PyArray_TYPE(<cnp.ndarray>array) << 8 | ndim << 1
           | cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>array))
    if walk.action == COMPARE and walk.value:
        return
    for axis in range(ndim):
        _visit(walk, cnp.PyArray_DIM(<cnp.ndarray>array, axis))
        _visit(walk, cnp.PyArray_STRIDE(<cnp.ndarray>array, axis))


cdef inline Walk _walk(const Request *request, Action action, int64_t *words) noexcept:
    cdef Walk walk = Walk(action, words, 0, 0)
    cdef int64_t options[2]
    cdef int index
    memcpy(options, &request.options, sizeof(options))
    _visit(&walk, options[0])
    _visit(&walk, options[1])
    _visit(&walk, 4 * request.operand_count + 2 * repeats_operand(request) + (request.buffers != NULL))
    _visit_array(&walk, request.output)
    for index in range(request.operand_count):
        _visit_array(&walk, request.operands[index])
        if request.buffers:
            _visit_array(&walk, request.buffers[index])
    return walk


cdef bint serves(Routine routine, const Request *request) noexcept:
    return (
        not _walk(request, COMPARE, routine.words).value
        and (<PyObject *>routine.text == request.text or <str>routine.text == <str>request.text)
        and (routine.positions is <object>request.positions or routine.positions == <object>request.positions)
    )


@cython.final
cdef class Cache:
    cdef PyObject *routines[CAPACITY]  # each set from the most recently used to the least
    cdef size_t total_bytes
    cdef int hand  # where the next eviction for bytes starts

    cdef inline Routine get(self, const Request *request, size_t key_hash):
        cdef PyObject **ways = &self.routines[key_hash % (1 << SET_BITS) * WAYS]
        cdef int way
        with cython.critical_section(self):
            for way in range(WAYS):
                if not ways[way] or (<Routine>ways[way]).key_hash != key_hash:
                    continue
                if serves(<Routine>ways[way], request):
                    if way:
                        ways[way], ways[way - 1] = ways[way - 1], ways[way]
                        way -= 1
                    return <Routine>ways[way]
        return None

    cdef void evict(self, int place) noexcept:
        cdef PyObject *routine = self.routines[place]
        self.routines[place] = NULL
        if routine:
            self.total_bytes -= (<Routine>routine).allocated
        Py_XDECREF(routine)

    cdef void put(self, Routine routine) noexcept:
        cdef int way, first = routine.key_hash % (1 << SET_BITS) * WAYS
        with cython.critical_section(self):
            while self.total_bytes and self.total_bytes + routine.allocated > MAX_BYTES:
                self.hand = (self.hand + 1) % CAPACITY
                self.evict(self.hand)
            self.evict(first + WAYS - 1)
            for way in range(first + WAYS - 1, first, -1):
                self.routines[way] = self.routines[way - 1]
            Py_INCREF(routine)
            self.routines[first] = <PyObject *>routine
            self.total_bytes += routine.allocated


cdef Cache cache = Cache()


cdef Routine find_routine(const Request *request):
    cdef Walk walk = _walk(request, HASH, NULL)
    cdef uint64_t folded = walk.value ^ walk.value >> 32 ^ hash(<object>request.text)
    cdef size_t key_hash = folded * GOLDEN_RATIO >> 32
    cdef Routine routine = cache.get(request, key_hash)
    if routine is None:
        routine = plan_routine(new_draft(request))
        routine.text, routine.positions = <object>request.text, <object>request.positions
        routine.key_hash = key_hash
        routine.allocated += len(routine.text)
        routine.words = <int64_t *>allocate(routine, walk.count * sizeof(int64_t))
        _walk(request, STORE, routine.words)
        if routine.is_reusable():
            cache.put(routine)
    return routine


def clear_cache():
    """Forget every routine."""
    cdef int place
    with cython.critical_section(cache):
        for place in range(CAPACITY):
            cache.evict(place)


def cache_bytes():
    """The memory that the cached routines hold."""
    return cache.total_bytes
