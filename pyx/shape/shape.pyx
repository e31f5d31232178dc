# cython: autotestdict=False, binding=False, embedsignature=True, embedsignature.format=clinic
"""`Shape`: an st_shape inside a Python object that behaves as a tuple of its extents.

This file holds Python's protocols and the public methods; the work behind the methods is in `_geometry`,
`_shape_text` and `_shape_bytes`. A shape refers to no other object, so the garbage collector never sees it.

At this size the cost of a call is mostly Cython's own wrapping. So `binding=False` makes the methods plain C
methods (but not the static ones, which would then not pickle for a process pool), and creation and
destruction are set as type slots, at the end of the file.
"""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_ND, PyBUF_STRIDES, PyBUF_WRITABLE
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, Py_NE, PyObject, PyObject_RichCompare
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.stdint cimport int64_t

from shapetools cimport ST_MAX_RANK, st_shape, st_shape_init
from shapetools._shape.convert cimport (
    as_tuple,
    check_growth,
    clamped_index,
    fill,
    fill_from_array,
    is_small_int,
    small_int,
)
from shapetools._shape.extents cimport (
    assign, clear, compare, first_negative, reserve, stable_hash, tuple_hash,
)
from shapetools._shape.geometry cimport (
    checked_product,
    flatten_2d,
    flatten_3d,
    merge_extents,
    product_between,
    row_major_strides,
)
from shapetools._shape.records cimport decode, encode, read_record, write_record
from shapetools._shape.text cimport format_shape, join_extents, read_json, read_text
from shapetools._shape.small cimport push, values

from collections.abc import Sequence


cdef extern from "Python.h":
    ctypedef struct PyNumberMethods:
        void *nb_multiply

    ctypedef struct PySequenceMethods:
        object (*sq_item)(object, Py_ssize_t)
        object (*sq_repeat)(object, Py_ssize_t)

    ctypedef struct PyTypeObject:
        const char *tp_name
        void (*tp_dealloc)(PyObject *) noexcept
        PyNumberMethods *tp_as_number
        PySequenceMethods *tp_as_sequence
        object (*tp_new)(PyTypeObject *, object, PyObject *)
        object (*tp_vectorcall)(object, PyObject *const *, size_t, PyObject *)

    object _PyObject_New(PyTypeObject *cls)
    void PyObject_Free(void *memory)
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)
    object PyVectorcall_Call(function, arguments, PyObject *keywords)


@cython.final
@cython.collection_type("sequence")
cdef class Shape:
    """An immutable sequence of int64 that stands in for a tuple.

    `Shape(2, 3, 4)` and `Shape((2, 3, 4))` are the same. An unknown extent is -1, and None becomes it.
    """

    # The tuple's protocols

    def __len__(self):
        return self.extents.ndim

    def __getitem__(self, key):
        if type(key) is slice:
            return _slice(&self.extents, <slice>key)
        cdef Py_ssize_t axis = clamped_index(key)
        return _item(self, axis + self.extents.ndim if axis < 0 else axis)

    def __iter__(self):
        return iter(as_tuple(&self.extents))

    def __reversed__(self):
        return reversed(as_tuple(&self.extents))

    def __contains__(self, value):
        return value in as_tuple(&self.extents)

    def count(self, value, /):
        """The number of extents equal to `value`."""
        return as_tuple(&self.extents).count(value)

    def index(self, value, start=0, stop=65536, /):
        """The first axis whose extent is `value`. Raises ValueError if there is none."""
        return as_tuple(&self.extents).index(value, start, stop)

    def __hash__(self):
        if sizeof(Py_hash_t) != sizeof(int64_t):
            return hash(as_tuple(&self.extents))
        # Threads that race here store the same value.
        if not self.cached_hash:
            self.cached_hash = tuple_hash(&self.extents)
        return self.cached_hash

    def __richcmp__(self, other, int op):
        if type(other) is Shape:
            return _satisfies(compare(&self.extents, &(<Shape>other).extents), op)
        if type(other) is tuple and _equals_small_ints(&self.extents, <tuple>other):
            return _satisfies(0, op)
        if isinstance(other, tuple):
            return PyObject_RichCompare(as_tuple(&self.extents), other, op)
        return NotImplemented

    def __add__(self, other):
        return _concatenate(self, other)

    def __radd__(self, other):
        return _concatenate(other, self)

    def __mul__(self, count):
        return _repeat(self, clamped_index(count))

    def __rmul__(self, count):
        return _repeat(self, clamped_index(count))

    def __getbuffer__(self, Py_buffer *view, int flags):
        if flags & PyBUF_WRITABLE:
            raise BufferError("a Shape is read-only")
        view.obj = self
        view.buf = values(&self.extents)
        view.readonly = True
        view.ndim = 1
        view.itemsize = sizeof(int64_t)
        view.len = self.extents.ndim * sizeof(int64_t)
        view.format = <char *>"q" if flags & PyBUF_FORMAT else NULL
        # The rank is an int32, so the view's spare field holds it at the width that `shape` must have.
        view.internal = <void *><Py_ssize_t>self.extents.ndim
        view.shape = <Py_ssize_t *>&view.internal if flags & PyBUF_ND else NULL
        view.strides = &view.itemsize if flags & PyBUF_STRIDES == PyBUF_STRIDES else NULL
        view.suboffsets = NULL

    def __reduce__(self):
        return Shape, as_tuple(&self.extents)

    def __copy__(self):
        return self

    def __deepcopy__(self, memo, /):
        return self

    def __sizeof__(self):
        return sizeof(Shape) + self.extents.capacity * sizeof(int64_t)

    # Geometry

    @property
    def ndim(self):
        """The number of axes."""
        return self.extents.ndim

    @property
    def is_known(self):
        """Whether no extent is negative."""
        return first_negative(&self.extents, 0) < 0

    @property
    def size(self):
        """The number of elements."""
        return checked_product(&self.extents, 0, self.extents.ndim)

    def prod(self, start=0, stop=None, **numpy_options):
        """The product of the extents from `start` up to `stop`. Negative bounds count from the end."""
        if numpy_options:  # `np.prod(shape)` calls any method of this name, and should get a tuple's answer
            import numpy
            return numpy.prod(tuple(self)[start:stop], **numpy_options)
        return product_between(&self.extents, start, stop)

    def flat_2d(self):
        """The shape with all axes but the last joined into one."""
        cdef Shape flat = new_shape(2)
        flatten_2d(&flat.extents, &self.extents)
        return flat

    def flat_3d(self, first, last=None):
        """The products before axis `first`, from it through axis `last` (or of it alone), and after."""
        cdef Shape flat = new_shape(3)
        flatten_3d(&flat.extents, &self.extents, first, last)
        return flat

    def strides(self, itemsize=1):
        """The strides of a row-major array: in elements, or in bytes given `itemsize`."""
        cdef Shape strides = new_shape(0)
        row_major_strides(&strides.extents, &self.extents, itemsize)
        return strides

    def merge(self, other):
        """The shape that has the known extents of both. None, an unknown rank, adds nothing."""
        if other is None:
            return self
        cdef Shape merged = new_shape(0), theirs = as_shape(other)
        merge_extents(&merged.extents, &self.extents, &theirs.extents)
        return merged

    # Text

    @staticmethod
    @cython.binding(True)
    def parse(text, *, optional=False):
        """Read one shape from `str` or UTF-8 `bytes`, as any of the usual programs prints it.

        Text that means an unknown rank gives None if `optional`. That text otherwise, and any text that is
        not exactly one concrete shape, raises ShapeError with the position and the cause.
        """
        cdef Shape shape = _empty_shape()
        return shape if read_text(&shape.extents, text, optional) else None

    def __format__(self, spec, /):
        return format_shape(&self.extents, str(spec))

    def __str__(self):
        return format_shape(&self.extents, "")

    def __repr__(self):
        return f"Shape({join_extents(&self.extents, ', ')})"

    # Stored forms

    def to_bytes(self, dtype="int64"):
        """MXNet's record: an int32 rank, then each extent as `dtype`, all little-endian."""
        return encode(&self.extents, dtype)

    @staticmethod
    @cython.binding(True)
    def from_bytes(data, dtype="int64"):
        """The shape in `data`, which must be exactly one record of `to_bytes`."""
        cdef Shape shape = _empty_shape()
        decode(&shape.extents, data, dtype)
        return shape

    def write(self, file, dtype="int64"):
        """Write the record of `to_bytes` to a binary file."""
        write_record(&self.extents, file, dtype)

    @staticmethod
    @cython.binding(True)
    def read(file, dtype="int64"):
        """Read one record from a binary file, and nothing past it."""
        cdef Shape shape = _empty_shape()
        read_record(&shape.extents, file, dtype)
        return shape

    def to_json(self):
        """A JSON array of the extents."""
        return f"[{join_extents(&self.extents, ', ')}]"

    @staticmethod
    @cython.binding(True)
    def from_json(text):
        """The shape in a JSON array of integers, where null is an unknown extent."""
        cdef Shape shape = _empty_shape()
        read_json(&shape.extents, text)
        return shape

    def stable_hash(self):
        """MXNet's hash: 64 bits, the same in every process, on every platform and in every release."""
        return stable_hash(&self.extents)


cdef inline Shape _empty_shape():
    """Cython's allocation would also zero the extents, which costs as much as filling them."""
    cdef Shape shape = <Shape>_PyObject_New(<PyTypeObject *>Shape)
    st_shape_init(&shape.extents)
    shape.cached_hash = 0
    return shape


cdef Shape new_shape(Py_ssize_t capacity):
    cdef Shape shape = _empty_shape()
    check_growth(reserve(&shape.extents, capacity))
    return shape


cdef Shape shape_from_values(const int64_t *extents, Py_ssize_t ndim):
    cdef Shape shape = _empty_shape()
    check_growth(assign(&shape.extents, extents, ndim))
    return shape


cdef Shape as_shape(source):
    if type(source) is Shape:
        return <Shape>source
    cdef Shape shape = _empty_shape()
    fill(&shape.extents, source)
    return shape


cdef int _push_all(Shape shape, const st_shape *more) except -1:
    cdef int axis
    check_growth(reserve(&shape.extents, shape.extents.ndim + more.ndim))
    for axis in range(more.ndim):
        push(&shape.extents, values(more)[axis])
    return 0


cdef object _item(self, Py_ssize_t axis):
    cdef const st_shape *shape = &(<Shape>self).extents
    if not 0 <= axis < shape.ndim:
        raise IndexError(f"index out of range for a shape of rank {shape.ndim}")
    return values(shape)[axis]


cdef Shape _slice(const st_shape *shape, slice key):
    cdef Py_ssize_t start, stop, step = 1, at
    if key.step is None:  # the usual case, without three calls into Python
        start = 0 if key.start is None else clamped_index(key.start)
        stop = shape.ndim if key.stop is None else clamped_index(key.stop)
    else:
        PySlice_Unpack(key, &start, &stop, &step)
    cdef Py_ssize_t count = PySlice_AdjustIndices(shape.ndim, &start, &stop, step)
    cdef Shape part = new_shape(count)
    cdef const int64_t *source = values(shape)
    cdef int64_t *target = values(&part.extents)
    for at in range(count):
        target[at] = source[start + at * step]
    part.extents.ndim = <int>count
    return part


cdef object _concatenate(left, right):
    """A Shape if every item is an extent, and otherwise the tuple that two tuples would give."""
    if not (isinstance(left, (Shape, tuple)) and isinstance(right, (Shape, tuple))):
        return NotImplemented
    cdef Shape head, tail
    try:
        head, tail = as_shape(left), as_shape(right)
    except TypeError:
        return (*left, *right)
    cdef Shape joined = new_shape(head.extents.ndim + tail.extents.ndim)
    _push_all(joined, &head.extents)
    _push_all(joined, &tail.extents)
    return joined


cdef object _repeat(self, Py_ssize_t count):
    cdef Shape shape = <Shape>self
    # Any higher count has the same outcome, and could overflow.
    count = min(max(count, 0), ST_MAX_RANK + 1) if shape.extents.ndim else 0
    cdef Shape repeated = new_shape(min(<int64_t>count * shape.extents.ndim, ST_MAX_RANK + 1))
    for _ in range(count):
        _push_all(repeated, &shape.extents)
    return repeated


cdef bint _equals_small_ints(const st_shape *shape, tuple items) noexcept:
    """Spares the usual `shape == (2, 3)` from building a tuple."""
    cdef int axis
    if len(items) != shape.ndim:
        return False
    for axis in range(shape.ndim):
        if not is_small_int(items[axis]) or small_int(items[axis]) != values(shape)[axis]:
            return False
    return True


cdef inline bint _satisfies(int order, int op) noexcept:
    if order == 0:
        return op in (Py_EQ, Py_LE, Py_GE)
    return op in (Py_NE, Py_LT, Py_LE) if order < 0 else op in (Py_NE, Py_GT, Py_GE)


cdef object _construct(cls, PyObject *const *arguments, size_t flagged_count, PyObject *keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if keywords and len(<object>keywords):
        raise TypeError("Shape() takes no keyword arguments")
    if count == 1:
        return as_shape(<object>arguments[0])
    cdef Shape shape = _empty_shape()
    fill_from_array(&shape.extents, arguments, count)
    return shape


cdef object _new(PyTypeObject *cls, arguments, PyObject *keywords):
    return PyVectorcall_Call(<object>cls, arguments, keywords)


cdef void _destroy(PyObject *shape) noexcept:
    clear(&(<Shape>shape).extents)
    PyObject_Free(shape)


cdef void _fill_slots(PyTypeObject *slots) noexcept:
    """What a cdef class cannot declare."""
    # Pickles name the class, and must not depend on which private module holds it.
    slots.tp_name = "shapetools.Shape"
    # `__cinit__(self, *extents)` would pack its arguments in a tuple, which doubles the cost of a call.
    slots.tp_vectorcall = _construct
    slots.tp_new = _new
    # `__dealloc__` would save and restore the pending exception every time.
    slots.tp_dealloc = _destroy
    # C callers have already added the length to a negative index; `__getitem__` would add it again.
    slots.tp_as_sequence.sq_item = _item
    # NumPy repeats a sequence in `np.int64(2) * shape`, but multiplies the items of a number-like type.
    slots.tp_as_sequence.sq_repeat = _repeat
    slots.tp_as_number.nb_multiply = NULL


_fill_slots(<PyTypeObject *>Shape)
Sequence.register(Shape)
