# What recent calls were compiled to, bounded in number and in bytes. A hit creates no Python object.
#
# The key is the subscripts, the order and the conjugated operands if given, and a list of words: the options,
# the threads, then each array's dtype, rank, extents and strides.

from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from shapetools._runtime.buffers cimport memory_room

cdef enum:
    SET_BITS = 11
    WAYS = 4
    CAPACITY = WAYS << SET_BITS
    MAX_CACHED_BYTES = 32 << 20
    FEW_WORDS = 512
    SEEN_WORDS = 4096
    # Within both of these, a call is planned again sooner than it is kept: see `admits`.
    QUICK_OPERANDS = 8
    QUICK_CYCLES = 10_000_000
    ORDER_BYTES = 128  # per operand, in Python's objects


cdef extern from *:
    const uint64_t GOLDEN_RATIO "0x9E3779B97F4A7C15ULL"  # in fixed point; multiplying by it spreads bits


cdef struct Key:
    int count
    int64_t *words
    int64_t few_words[FEW_WORDS]


cdef inline int _array_words(PyObject *array) noexcept:
    return 1 if <object>array is None or <object>array is False else 1 + 2 * (<cnp.ndarray>array).ndim


cdef inline int64_t *_write_array(int64_t *word, PyObject *given) noexcept:
    """Returns the next word."""
    if <object>given is None or <object>given is False:
        word[0] = -1 if <object>given is None else -2
        return word + 1
    cdef int axis, ndim = (<cnp.ndarray>given).ndim
    word[0] = (
        <int64_t>cnp.PyArray_TYPE(<cnp.ndarray>given) << 8 | ndim << 1
        | cnp.PyArray_ISBYTESWAPPED(<cnp.ndarray>given)
    )
    for axis in range(ndim):
        word[1 + 2 * axis] = cnp.PyArray_DIM(<cnp.ndarray>given, axis)
        word[2 + 2 * axis] = cnp.PyArray_STRIDE(<cnp.ndarray>given, axis)
    return word + 1 + 2 * ndim


cdef Arena _write_key(Key *key, const Request *request):
    """Returns the owner of its words, if they are too many to lie in it."""
    cdef Arena owner = None
    cdef int index
    key.count, key.words = OPTION_WORDS + 1 + _array_words(request.output), key.few_words
    for index in range(request.operand_count):
        key.count += _array_words(request.operands[index])
        key.count += _array_words(request.buffers[index]) if request.buffers else 0
    if key.count > FEW_WORDS:
        owner = Arena.__new__(Arena)
        key.words = <int64_t *>allocate(owner, key.count * sizeof(int64_t))
    cdef int64_t *word = <int64_t *>memcpy(key.words, &request.options, sizeof(Options)) + OPTION_WORDS
    word[0] = (
        <int64_t>request.threads << 32 | request.operand_count << 2 | _repeats_operand(request) << 1
        | (request.buffers != NULL)
    )
    word = _write_array(word + 1, request.output)
    for index in range(request.operand_count):
        word = _write_array(word, request.operands[index])
        if request.buffers:
            word = _write_array(word, request.buffers[index])
    return owner


cdef inline bint _has_key(Compiled compiled, const Key *key) noexcept:
    cdef int64_t differences = 0
    cdef int at
    if compiled.word_count != key.count:
        return False
    for at in range(key.count):
        differences |= compiled.words[at] ^ key.words[at]
    return not differences


cdef inline bint _is_same(kept, PyObject *given) noexcept:
    return <PyObject *>kept == given or (type(kept) is type(<object>given) and kept == <object>given)


cdef inline bint _serves(Compiled compiled, const Request *request, const Key *key) noexcept:
    return (
        _has_key(compiled, key)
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
    cdef uint64_t seen[SEEN_WORDS]  # a bit for the hash of each call that has missed lately
    cdef int seen_count
    cdef size_t misses

    cdef inline Compiled get(self, const Request *request, const Key *key, size_t key_hash):
        cdef PyObject **ways = &self.entries[key_hash % (1 << SET_BITS) * WAYS]
        cdef int way
        with cython.critical_section(self):
            for way in range(WAYS):
                if not ways[way] or (<Compiled>ways[way]).key_hash != key_hash:
                    continue
                if _serves(<Compiled>ways[way], request, key):
                    if way:
                        ways[way], ways[way - 1] = ways[way - 1], ways[way]
                        way -= 1
                    return <Compiled>ways[way]
        return None

    cdef bint admits(self, Compiled compiled, int operand_count) noexcept:
        """A quick call is kept from its second time on. Shapes that never repeat then take no fresh memory,
        whose pages cost as much as their planning, and evict nothing."""
        cdef uint64_t bit = <uint64_t>1 << compiled.key_hash % 64
        cdef uint64_t *word = &self.seen[compiled.key_hash // 64 % SEEN_WORDS]
        if operand_count > QUICK_OPERANDS or compiled.planned.program.cycles > QUICK_CYCLES:
            return True
        with cython.critical_section(self):
            if word[0] & bit:
                return True
            if self.seen_count == 4 * CAPACITY:
                self.forget_misses()
            word[0] |= bit
            self.seen_count += 1
        return False

    cdef void forget_misses(self) noexcept:
        memset(self.seen, 0, sizeof(self.seen))
        self.seen_count = 0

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


cdef Compiled _compile_for_key(const Request *request, const Key *key):
    cdef Compiled compiled = _compile(request, None)
    compiled.subscripts, compiled.requested_order = <object>request.subscripts, <object>request.order
    compiled.conjugated = <object>request.conjugated
    compiled.word_count = key.count
    compiled.words = <int64_t *>allocate(compiled, key.count * sizeof(int64_t))
    memcpy(compiled.words, key.words, key.count * sizeof(int64_t))
    compiled.size = compiled.allocated + len(compiled.subscripts) + ORDER_BYTES * request.operand_count
    return compiled


cdef Compiled _compile_with_key(const Request *request):
    cdef Key key
    _owner = _write_key(&key, request)
    return _compile_for_key(request, &key)


cdef inline Compiled _find_compiled(const Request *request):
    cdef Key key
    cdef uint64_t word, mixed = hash(<object>request.subscripts)
    _owner = _write_key(&key, request)
    for word in key.words[:key.count]:
        mixed = (mixed << 9 | mixed >> 55) + word * GOLDEN_RATIO
    cdef size_t key_hash = (mixed ^ mixed >> 32) * GOLDEN_RATIO >> 32
    cdef Compiled compiled = cache.get(request, &key, key_hash)
    if compiled is None:
        compiled = _compile_for_key(request, &key)
        compiled.key_hash = key_hash
        cache.misses += 1
        if compiled.is_reusable and compiled.size <= MAX_CACHED_BYTES:
            if cache.admits(compiled, request.operand_count):
                cache.put(compiled)
    return compiled


def clear_cache():
    """Forget every call."""
    cdef int place
    with cython.critical_section(cache):
        cache.forget_misses()
        cache.misses = 0
        for place in range(CAPACITY):
            cache.evict(place)


def cache_bytes():
    """The memory that the cache holds."""
    return cache.total_bytes


def cache_misses():
    """The calls that have been planned since the cache was cleared."""
    return cache.misses
