# A NumPy allocator over our buffers, so that large results are aligned and reuse freed pages.
#
# An array made with it is an ordinary one: it owns its data, can be resized, and shows in tracemalloc.

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.string cimport memcpy, memset, strcpy


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil
        void (*free)(void *, void *, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    PyObject *PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object)


cnp.import_array()


cdef void *_malloc(void *_, size_t size) noexcept nogil:
    return _acquire(size)


cdef void *_calloc(void *_, size_t count, size_t size) noexcept nogil:
    cdef void *data = _acquire(count * size)
    return memset(data, 0, count * size) if data else NULL


cdef void _free(void *_, void *data, size_t _size) noexcept nogil:
    if data:
        _release(<char *>data)


cdef void *_realloc(void *_, void *data, size_t size) noexcept nogil:
    cdef void *moved = _acquire(size)
    if moved and data:
        memcpy(moved, data, min(size, _capacity(<char *>data)))
        _release(<char *>data)
    return moved


cdef PyDataMem_Handler handler
strcpy(handler.name, "shapetools")
handler.version = 1
handler.allocator.malloc, handler.allocator.calloc = _malloc, _calloc
handler.allocator.realloc, handler.allocator.free = _realloc, _free
cdef object capsule = PyCapsule_New(&handler, "mem_handler", NULL)


cdef object use_buffers():
    """Until `restore_allocator` is given what this returns. An allocator that the user chose is kept."""
    current = PyDataMem_GetHandler()
    return PyDataMem_SetHandler(capsule) if <PyObject *>current == PyDataMem_DefaultHandler else current


cdef int restore_allocator(previous) except -1:
    PyDataMem_SetHandler(previous)
    return 0
