# The binary record of MXNet's `Save` and `Load`: an int32 rank, then the extents, little-endian, unpadded.
#
# Users store these bytes, so the format can never change. A rank is checked before anything is allocated.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, uint8_t, uint64_t

import errno
from io import RawIOBase


cdef enum:
    RANK_SIZE = 4


cdef struct Width:
    int size
    bint is_signed


# A look-up here spares the usual spellings a call to NumPy. Signed types have negative entries.
cdef dict SIZES = {
    "int8": -1, "int16": -2, "int32": -4, "int64": -8, "uint8": 1, "uint16": 2, "uint32": 4, "uint64": 8
}


cdef Width _width_of(dtype) except *:
    entry = SIZES.get(dtype) if type(dtype) is str else None
    cdef int size = SIZES[_integer_type_name(dtype)] if entry is None else entry
    return Width(abs(size), size < 0)


cdef str _integer_type_name(dtype):
    try:
        resolved = numpy.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = None
    if resolved is None or resolved.kind not in "iu" or resolved.byteorder == ">":
        raise ShapeError(f"dtype must be a little-endian integer type, such as 'uint32', not {dtype!r}")
    return resolved.name


cdef str _describe(Width width):
    return f"{'int' if width.is_signed else 'uint'}{8 * width.size}"


cdef inline void _store(uint8_t *target, uint64_t bits, int size) noexcept:
    cdef int at
    for at in range(size):
        target[at] = <uint8_t>(bits >> 8 * at)


cdef inline uint64_t _load(const uint8_t *source, int size) noexcept:
    cdef uint64_t bits = 0
    cdef int at
    for at in range(size):
        bits |= <uint64_t>source[at] << 8 * at
    return bits


cdef inline int64_t _widen(uint64_t bits, Width width) noexcept:
    """The value of the low `width.size` bytes. A uint64 past int64 comes out negative."""
    cdef int spare = 64 - 8 * width.size
    return <int64_t>(bits << spare) >> spare if width.is_signed else <int64_t>(bits << spare >> spare)


cdef bytes encode(const st_shape *shape, dtype):
    cdef Width width = _width_of(dtype)
    cdef bytes record = PyBytes_FromStringAndSize(NULL, RANK_SIZE + shape.ndim * width.size)
    cdef uint8_t *target = <uint8_t *>PyBytes_AS_STRING(record)
    cdef int64_t extent
    cdef int axis
    _store(target, shape.ndim, RANK_SIZE)
    for axis in range(shape.ndim):
        extent = values(shape)[axis]
        if _widen(extent, width) != extent or (extent < 0 and not width.is_signed):
            raise ShapeError(f"extent {extent} of axis {axis} does not fit in {_describe(width)}")
        _store(target + RANK_SIZE + axis * width.size, extent, width.size)
    return record


cdef int _read_rank(const uint8_t *record, Py_ssize_t length) except -1:
    if length < RANK_SIZE:
        raise ShapeError(f"truncated data: a shape starts with a 4-byte rank, but there are {length} bytes")
    cdef int32_t ndim = <int32_t>_load(record, RANK_SIZE)
    if ndim == -1:
        raise ShapeError("the stored rank is -1, MXNet's unknown rank, which a Shape cannot hold")
    if not 0 <= ndim <= ST_MAX_RANK:
        raise ShapeError(f"the stored rank {ndim} is not between 0 and the limit of {ST_MAX_RANK}")
    return ndim


cdef Shape _read_extents(int ndim, const uint8_t *source, Py_ssize_t length, Width width):
    cdef int64_t extent
    cdef int axis
    if length != ndim * width.size:
        raise ShapeError(
            f"{'truncated data' if length < ndim * width.size else 'trailing bytes'}: a shape of rank {ndim} "
            f"in {_describe(width)} takes {RANK_SIZE + ndim * width.size} bytes, not {RANK_SIZE + length}"
        )
    cdef Shape shape = allocate(ndim)
    for axis in range(ndim):
        extent = _widen(_load(source + axis * width.size, width.size), width)
        if extent < 0 and not width.is_signed:
            raise ShapeError(f"extent {<uint64_t>extent} of axis {axis} does not fit in int64")
        set_extent(shape, axis, extent)
    return shape


cdef Shape decode(data, dtype):
    cdef Width width = _width_of(dtype)
    cdef Py_buffer view
    cdef int ndim
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        ndim = _read_rank(<const uint8_t *>view.buf, view.len)
        return _read_extents(ndim, <const uint8_t *>view.buf + RANK_SIZE, view.len - RANK_SIZE, width)
    finally:
        PyBuffer_Release(&view)


cdef int write_record(const st_shape *shape, file, dtype) except -1:
    """An unbuffered file may take only a part at a time."""
    cdef bytes rest = encode(shape, dtype)
    while rest:
        written = file.write(rest)
        if written is None and not isinstance(file, RawIOBase):
            break  # a plain object with a `write` method, which need not count
        if not written:
            raise BlockingIOError(errno.EAGAIN, f"the file would not take a shape's last {len(rest)} bytes")
        rest = rest[written:]
    return 0


cdef bytes _read_up_to(file, Py_ssize_t length):
    """Fewer than `length` bytes only at the end of the file. A pipe may give them a few at a time."""
    cdef bytearray data = bytearray()
    while len(data) < length:
        chunk = file.read(length - len(data))
        if chunk is None:
            raise BlockingIOError(errno.EAGAIN, "the rest of the shape is not ready in a non-blocking file")
        if isinstance(chunk, str):
            raise TypeError("a shape is read from a file opened in binary mode")
        if not chunk:
            break
        data += chunk
    return bytes(data)


cdef Shape read_record(file, dtype):
    cdef Width width = _width_of(dtype)
    cdef bytes header = _read_up_to(file, RANK_SIZE)
    cdef int ndim = _read_rank(header, len(header))
    cdef bytes body = _read_up_to(file, ndim * width.size)
    return _read_extents(ndim, body, len(body), width)
