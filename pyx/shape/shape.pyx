# cython: autotestdict=False, binding=False, embedsignature=True, embedsignature.format=clinic
"""`Shape`: a subclass of `tuple` that also holds its extents as an st_shape.

This file has the class; the work behind its methods is in the files that it includes. Hashing, comparing,
iterating and searching are the tuple's own.

At this size the cost of a call is mostly Cython's own wrapping. So `binding=False` makes the methods plain C
methods (but not the static ones, which would then not pickle for a process pool), and creation and
destruction are set as type slots, at the end of the file.
"""

cimport cython
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from shapetools cimport ST_MAX_RANK, ST_OK, ST_OVERFLOW, ST_UNKNOWN_EXTENT, st_shape, st_shape_init, st_status
from shapetools._shape.extents cimport clear, first_negative, multiply_overflows, product, stable_hash
from shapetools._shape.reader cimport check_text, read_shape
from shapetools._shape.small cimport as_tuple, values
from shapetools._shape.tuple_base cimport tuple as Tuple

import numpy

from shapetools._errors import ShapeError


cdef extern from "Python.h":
    ctypedef struct PyNumberMethods:
        void *nb_multiply

    ctypedef struct PySequenceMethods:
        object (*sq_concat)(object, object)
        object (*sq_repeat)(object, Py_ssize_t)
        object (*sq_item)(object, Py_ssize_t)

    ctypedef struct PyTypeObject:
        const char *tp_name
        Py_ssize_t tp_basicsize
        unsigned long tp_flags
        void (*tp_dealloc)(PyObject *) noexcept
        PyNumberMethods *tp_as_number
        PySequenceMethods *tp_as_sequence
        object (*tp_new)(PyTypeObject *, object, PyObject *)
        object (*tp_vectorcall)(object, PyObject *const *, size_t, PyObject *)

    PyTypeObject PyTuple_Type
    const unsigned long Py_TPFLAGS_HAVE_GC
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)
    object PyVectorcall_Call(function, arguments, PyObject *keywords)


include "object.pxi"
include "sequence.pxi"
include "geometry.pxi"
include "records.pxi"
include "formats.pxi"
include "c_api.pxi"


@cython.final
cdef class Shape(Tuple):
    """A tuple of int64 extents, with geometry, a parser and stored forms.

    Parameters
    ----------
    *extents : int or None
        The extents, or one iterable of them. An unknown extent is -1, and None becomes it.

    Examples
    --------
    >>> shape = st.Shape(2, 3, 4)
    >>> shape == (2, 3, 4), shape.size, (8,) + shape[1:]
    (True, 24, Shape(8, 3, 4))
    >>> st.Shape([None, 3])
    Shape(-1, 3)
    """

    def __getitem__(self, key):
        if type(key) is slice:
            return slice_shape(self, <slice>key)
        cdef Py_ssize_t axis = clamped_index(key), ndim = rank_of(self)
        if not -ndim <= axis < ndim:
            raise IndexError(f"index out of range for a shape of rank {ndim}")
        return <object>items_of(self)[axis + ndim if axis < 0 else axis]

    def __add__(self, other):
        return concatenate(self, other)

    def __radd__(self, other):
        return concatenate(other, self)

    def __mul__(self, count):
        return repeat(self, clamped_index(count))

    def __rmul__(self, count):
        return repeat(self, clamped_index(count))

    def __array_function__(self, function, types, args, kwargs):
        # `np.size`, `np.ndim` and `np.prod` would take our members of those names for an array's.
        if all([kind is Shape or kind is numpy.ndarray for kind in types]):
            function = function._implementation
        keywords = {name: without_shapes(value) for name, value in kwargs.items()}
        return function(*without_shapes(args), **keywords)

    def __reduce__(self):
        return Shape, as_tuple(extents_of(self))

    def __sizeof__(self):
        return bytes_for(rank_of(self))

    # Geometry

    @property
    def ndim(self):
        """The number of axes.

        Examples
        --------
        >>> st.Shape(2, 3, 4).ndim
        3
        """
        return rank_of(self)

    @property
    def is_known(self):
        """Whether no extent is negative.

        Examples
        --------
        >>> st.Shape(None, 3).is_known
        False
        """
        return first_negative(extents_of(self), 0) < 0

    @property
    def size(self):
        """The number of elements. Raises ShapeError if an extent is unknown.

        Examples
        --------
        >>> st.Shape(2, 3, 4).size
        24
        """
        return checked_product(extents_of(self), 0, rank_of(self))

    def prod(self, start=0, stop=None):
        """The product of the extents from `start` up to `stop`. Negative bounds count from the end.

        Examples
        --------
        >>> st.Shape(2, 3, 4).prod(1)
        12
        """
        return product_between(extents_of(self), start, stop)

    def flat_2d(self):
        """The shape with all axes but the last joined into one.

        Examples
        --------
        >>> st.Shape(2, 3, 4).flat_2d()
        Shape(6, 4)
        """
        return flatten_2d(extents_of(self))

    def flat_3d(self, first, last=None):
        """The products before axis `first`, from it through axis `last` (or of it alone), and after.

        Examples
        --------
        >>> st.Shape(2, 3, 4, 5).flat_3d(1, 2)
        Shape(2, 12, 5)
        """
        return flatten_3d(extents_of(self), first, last)

    def strides(self, itemsize=1):
        """The strides of a row-major array: in elements, or in bytes given `itemsize`.

        Examples
        --------
        >>> st.Shape(None, 3, 4).strides(itemsize=8)
        Shape(96, 32, 8)
        """
        return row_major_strides(extents_of(self), itemsize)

    def merge(self, other):
        """The shape that has the known extents of both. None, an unknown rank, adds nothing.

        Examples
        --------
        >>> st.Shape(None, 3).merge((8, None))
        Shape(8, 3)
        """
        if other is None:
            return self
        cdef Shape theirs = as_shape(other)
        return merge_extents(extents_of(self), extents_of(theirs))

    # Text

    @staticmethod
    @cython.binding(True)
    def parse(text, *, optional=False):
        """Read one shape, as any of the usual programs prints it.

        Parameters
        ----------
        text : str or bytes
            Bytes are UTF-8.
        optional : bool
            Whether text that means an unknown rank gives None. Otherwise it is refused.

        Returns
        -------
        Shape or None

        Raises
        ------
        ShapeError
            With the position and the cause, unless the text holds exactly one concrete shape.

        Examples
        --------
        >>> st.Shape.parse("tensor<?x3xf32>")
        Shape(-1, 3)
        """
        cdef st_shape extents
        st_shape_init(&extents)
        if not read_shape(&extents, text, optional):
            return None
        try:
            return shape_from_values(values(&extents), extents.ndim)
        finally:
            clear(&extents)

    def __format__(self, spec, /):
        return format_shape(extents_of(self), str(spec))

    def __str__(self):
        return format_shape(extents_of(self), "")

    def __repr__(self):
        return f"Shape({join_extents(extents_of(self), ', ')})"

    # Stored forms

    def to_bytes(self, dtype="int64"):
        """MXNet's record: an int32 rank, then each extent as `dtype`, all little-endian.

        Examples
        --------
        >>> st.Shape(3, 4).to_bytes("uint8").hex()
        '020000000304'
        """
        return encode(extents_of(self), dtype)

    @staticmethod
    @cython.binding(True)
    def from_bytes(data, dtype="int64"):
        """The shape in `data`, which must be exactly one record of `to_bytes`.

        Examples
        --------
        >>> st.Shape.from_bytes(bytes.fromhex("020000000304"), "uint8")
        Shape(3, 4)
        """
        return decode(data, dtype)

    def write(self, file, dtype="int64"):
        """Write the record of `to_bytes` to a binary file.

        Examples
        --------
        >>> import io
        >>> file = io.BytesIO()
        >>> st.Shape(3, 4).write(file)
        >>> file.tell()
        20
        """
        write_record(extents_of(self), file, dtype)

    @staticmethod
    @cython.binding(True)
    def read(file, dtype="int64"):
        """Read one record from a binary file, and nothing past it.

        Examples
        --------
        >>> import io
        >>> st.Shape.read(io.BytesIO(st.Shape(3, 4).to_bytes() + b"more"))
        Shape(3, 4)
        """
        return read_record(file, dtype)

    def to_json(self):
        """A JSON array of the extents.

        Examples
        --------
        >>> st.Shape(None, 3).to_json()
        '[-1, 3]'
        """
        return f"[{join_extents(extents_of(self), ', ')}]"

    @staticmethod
    @cython.binding(True)
    def from_json(text):
        """The shape in a JSON array of integers, where null is an unknown extent.

        Examples
        --------
        >>> st.Shape.from_json("[null, 3]")
        Shape(-1, 3)
        """
        return read_json(text)

    def stable_hash(self):
        """MXNet's hash: 64 bits, the same in every process, on every platform and in every release.

        Examples
        --------
        >>> st.Shape(2, 3, 4).stable_hash()
        11093819468135
        """
        return stable_hash(extents_of(self))


cdef object _construct(cls, PyObject *const *arguments, size_t flagged_count, PyObject *keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if keywords and len(<object>keywords):
        raise TypeError("Shape() takes no keyword arguments")
    return as_shape(<object>arguments[0]) if count == 1 else shape_from_items(arguments, count)


cdef object _new(PyTypeObject *cls, arguments, PyObject *keywords):
    return PyVectorcall_Call(<object>cls, arguments, keywords)


cdef void _fill_slots(PyTypeObject *slots) noexcept:
    """What a cdef class cannot declare."""
    # Pickles name the class, and must not depend on which private module holds it.
    slots.tp_name = "shapetools.Shape"
    # Every shape comes from `allocate`, with room for the struct and none for the collector's links.
    slots.tp_flags &= ~Py_TPFLAGS_HAVE_GC
    slots.tp_vectorcall = _construct
    slots.tp_new = _new
    slots.tp_dealloc = destroy
    # C callers have already added the length to a negative index; `__getitem__` would add it again.
    slots.tp_as_sequence.sq_item = PyTuple_Type.tp_as_sequence.sq_item
    # NumPy repeats a sequence in `np.int64(2) * shape`, but multiplies the items of a number-like type.
    slots.tp_as_sequence.sq_repeat = repeat
    slots.tp_as_number.nb_multiply = NULL


_fill_slots(<PyTypeObject *>Shape)
