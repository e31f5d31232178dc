# What recent calls were compiled to, bounded in number and in bytes. A hit creates no Python object.
#
# The key is the subscripts, the order and the conjugated operands if given, and a list of words: the options,
# then each array's dtype, rank, extents and strides.

from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from shapetools._runtime.buffers cimport memory_room

cdef enum:
    SET_BITS = 11
    WAYS = 4
    CAPACITY = WAYS << SET_BITS
    MAX_CACHED_BYTES = 32 << 20
    ORDER_BYTES = 128  # per operand, in Python's objects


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
    cdef int64_t options[OPTION_WORDS]
    cdef int index
    memcpy(options, &request.options, sizeof(options))
    for index in range(OPTION_WORDS):
        _visit(&walk, options[index])
    _visit(&walk, 4 * request.operand_count + 2 * _repeats_operand(request) + (request.buffers != NULL))
    _visit_array(&walk, request.output)
    for index in range(request.operand_count):
        _visit_array(&walk, request.operands[index])
        if request.buffers:
            _visit_array(&walk, request.buffers[index])
    return walk


cdef inline bint _is_same(kept, PyObject *given) noexcept:
    return <PyObject *>kept == given or (type(kept) is type(<object>given) and kept == <object>given)


cdef inline bint _serves(Compiled compiled, const Request *request) noexcept:
    return (
        not _walk(request, COMPARE, compiled.words).value
        and _is_same(compiled.subscripts, request.subscripts)
        and _is_same(compiled.requested_order, request.order)
        and _is_same(compiled.conjugated, request.conjugated)
        and (compiled.room_needed == 0 or compiled.room_needed <= memory_room())
    )


@cython.final
@cython.internal
cdef class Cache:
    cdef PyObject *entries[CAPACITY]  # each set from the most recently used to the least
    cdef size_t total_bytes
    cdef int hand  # where the next eviction for bytes starts

    cdef inline Compiled get(self, const Request *request, size_t key_hash):
        cdef PyObject **ways = &self.entries[key_hash % (1 << SET_BITS) * WAYS]
        cdef int way
        with cython.critical_section(self):
            for way in range(WAYS):
                if not ways[way] or (<Compiled>ways[way]).key_hash != key_hash:
                    continue
                if _serves(<Compiled>ways[way], request):
                    if way:
                        ways[way], ways[way - 1] = ways[way - 1], ways[way]
                        way -= 1
                    return <Compiled>ways[way]
        return None

    cdef void evict(self, int place) noexcept:
        cdef PyObject *compiled = self.entries[place]
        self.entries[place] = NULL
        if compiled:
            self.total_bytes -= (<Compiled>compiled).size
        Py_XDECREF(compiled)

    cdef void put(self, Compiled compiled) noexcept:
        cdef int way, first = compiled.key_hash % (1 << SET_BITS) * WAYS
        with cython.critical_section(self):
            while self.total_bytes and self.total_bytes + compiled.size > MAX_CACHED_BYTES:
                self.hand = (self.hand + 1) % CAPACITY
                self.evict(self.hand)
            self.evict(first + WAYS - 1)
            for way in range(first + WAYS - 1, first, -1):
                self.entries[way] = self.entries[way - 1]
            Py_INCREF(compiled)
            self.entries[first] = <PyObject *>compiled
            self.total_bytes += compiled.size


cdef Cache cache = Cache()


cdef Compiled _compile_with_key(const Request *request):
    cdef Compiled compiled = _compile(request, None)
    cdef int count = _walk(request, HASH, NULL).count
    compiled.subscripts, compiled.requested_order = <object>request.subscripts, <object>request.order
    compiled.conjugated = <object>request.conjugated
    compiled.words = <int64_t *>allocate(compiled, count * sizeof(int64_t))
    _walk(request, STORE, compiled.words)
    compiled.size = compiled.allocated + len(compiled.subscripts) + ORDER_BYTES * request.operand_count
    return compiled


cdef inline Compiled _find_compiled(const Request *request):
    cdef Walk walk = _walk(request, HASH, NULL)
    cdef uint64_t folded = walk.value ^ walk.value >> 32 ^ hash(<object>request.subscripts)
    cdef size_t key_hash = folded * GOLDEN_RATIO >> 32
    cdef Compiled compiled = cache.get(request, key_hash)
    if compiled is None:
        compiled = _compile_with_key(request)
        compiled.key_hash = key_hash
        if compiled.is_reusable and compiled.size <= MAX_CACHED_BYTES:
            cache.put(compiled)
    return compiled


def clear_cache():
    """Forget every call."""
    cdef int place
    with cython.critical_section(cache):
        for place in range(CAPACITY):
            cache.evict(place)


def cache_bytes():
    """The memory that the cache holds."""
    return cache.total_bytes
