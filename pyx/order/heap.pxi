# A binary heap that knows where each item is.

cdef struct HeapEntry:
    double key
    int item


# Small integers by least key. A key can change.
cdef struct Heap:
    int count
    HeapEntry *entries
    int *places  # per item, or NONE


cdef int new_heap(Arena arena, Heap *heap, int capacity) except -1:
    heap.count = 0
    heap.entries = <HeapEntry *>allocate(arena, capacity * sizeof(HeapEntry))
    heap.places = <int *>memset(_ints(arena, capacity), NONE, capacity * sizeof(int))
    return 0


cdef inline void _settle(Heap *heap, int place, HeapEntry entry) noexcept nogil:
    """Put an entry where it belongs, starting from a vacant place."""
    cdef HeapEntry *entries = heap.entries
    cdef int *places = heap.places
    cdef int other, count = heap.count
    while place and entry.key < entries[(place - 1) >> 1].key:
        other = (place - 1) >> 1
        entries[place] = entries[other]
        places[entries[place].item], place = place, other
    while 2 * place + 1 < count:
        other = 2 * place + 1
        other += entries[min(other + 1, count - 1)].key < entries[other].key
        if entry.key <= entries[other].key:
            break
        entries[place] = entries[other]
        places[entries[place].item], place = place, other
    entries[place] = entry
    places[entry.item] = place


cdef void heap_set(Heap *heap, int item, double key) noexcept nogil:
    cdef int place = heap.places[item]
    if place == NONE:
        place = heap.count
        heap.count += 1
    _settle(heap, place, HeapEntry(key, item))


cdef void heap_remove(Heap *heap, int item) noexcept nogil:
    cdef int place = heap.places[item]
    if place != NONE:
        heap.places[item] = NONE
        heap.count -= 1
        if place < heap.count:
            _settle(heap, place, heap.entries[heap.count])


cdef inline int heap_pop(Heap *heap) noexcept nogil:
    cdef int item = heap.entries[0].item
    heap_remove(heap, item)
    return item


cdef inline void heap_clear(Heap *heap) noexcept nogil:
    while heap.count:
        heap.count -= 1
        heap.places[heap.entries[heap.count].item] = NONE
