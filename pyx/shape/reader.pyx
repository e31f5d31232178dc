"""The one reader of shape text, behind `Shape.parse`, `parse_symbolic` and the C API.

It finds the list of extents in a text and cuts it into items, without the GIL. An item is a fixed extent, or
else a *symbol*: a stretch of text, such as `2*h`, whose position is all that is kept. `parse` refuses a text
that has one, and `find_extents` hands them to the reader of expressions. So the two cannot disagree about
anything else.

Look-ahead reads a stretch at most a few times per level, and `descend` bounds the levels, so the time is
linear.
"""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from shapetools cimport (
    ST_BAD_RANK,
    ST_BAD_TEXT,
    ST_MAX_TEXT_LENGTH,
    ST_NO_MEMORY,
    ST_OK,
    ST_UNKNOWN_EXTENT,
    ST_UNKNOWN_RANK,
    st_parse_error,
    st_shape,
    st_shape_init,
    st_status,
)
from shapetools._shape.extents cimport append, clear
from shapetools._shape.small cimport values

from shapetools._errors import ShapeError


cdef extern from *:
    """
    /* In a file this long, GCC stops inlining the steps of the cursor, which are most of a parse. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """


include "scanner.pxi"
include "extent_items.pxi"
include "extent_lists.pxi"
include "spellings.pxi"
include "fields.pxi"

cdef int SHOWN_EACH_SIDE = 40  # characters of context in a message


cdef st_status _scan(Scanner *scanner, bint takes_symbols) noexcept nogil:
    if scanner.length > <size_t>ST_MAX_TEXT_LENGTH:
        fail(scanner, 0, "the text is longer than the limit of 2097152 bytes")
    elif upcoming(scanner) == END:
        if takes_symbols:
            return ST_OK  # jaxtyping's scalar
        fail(scanner, 0, "the text is empty; a scalar's shape is ()")
    elif read_text(scanner):
        # Arithmetic on numbers alone, as in `224*224*3` or `2 - 3`, was hardly meant as one extent.
        if not has_symbols(scanner) or takes_symbols and (scanner.has_name or scanner.is_pattern):
            return ST_UNKNOWN_RANK if scanner.is_rank_unknown else ST_OK
        scanner.error = scanner.first_symbol
    return scanner.status


cdef st_status parse(st_shape *shape, const char *text, size_t length, st_parse_error *error) noexcept nogil:
    """Replace `shape`, but only on success. `error` may be NULL."""
    cdef Scanner scanner
    start_scanner(&scanner, text, length)
    cdef st_status status = _scan(&scanner, False)
    if status == ST_OK:
        clear(shape)
        shape[0] = scanner.shape
        return ST_OK
    if error and status != ST_UNKNOWN_RANK:
        error[0] = scanner.error
    clear_scanner(&scanner)
    return status


cdef bint read_shape(st_shape *shape, text, bint optional) except -1:
    """`parse` for Python's text. False for an unknown rank, where that is allowed."""
    cdef Py_ssize_t length
    cdef st_parse_error error
    check_text(text)
    if isinstance(text, bytearray):
        text = bytes(text)
    cdef const char *utf8 = _utf8(text, &length)
    cdef st_status status = parse(shape, utf8, length, &error)
    if status != ST_OK and not (optional and status == ST_UNKNOWN_RANK):
        raise _failure(text, utf8, status, &error)
    return status == ST_OK


def find_extents(text, *, bint is_pattern):
    """The items of a shape that may be symbolic: an int for a fixed extent, a slice of `text` for a symbol.

    In a pattern, whatever could be a name, a group or an axis's label is that.
    """
    cdef Scanner scanner
    cdef Py_ssize_t length, at
    check_text(text)
    cdef const char *utf8 = _utf8(text, &length)
    start_scanner(&scanner, utf8, length)
    scanner.is_pattern = is_pattern
    cdef st_status status = _scan(&scanner, True)
    cdef size_t done = 0
    cdef Symbol symbol
    try:
        if status != ST_OK:
            raise _failure(text, utf8, status, &scanner.error)
        items = [values(&scanner.shape)[at] for at in range(scanner.shape.ndim)]
        stop = 0
        for at in range(scanner.symbol_axes.ndim):
            axis = values(&scanner.symbol_axes)[at]
            symbol.packed = items[axis]
            start = stop + len(utf8[done:symbol.span.start].decode())
            stop = start + len(utf8[symbol.span.start:symbol.span.stop].decode())
            items[axis], done = slice(start, stop), symbol.span.stop
        return items
    finally:
        clear_scanner(&scanner)


cdef int check_text(text) except -1:
    """The length is checked before the text is encoded or decoded, which would copy it."""
    if not isinstance(text, (str, bytes, bytearray)):
        raise TypeError(f"expected str or bytes, not {type(text).__name__}")
    if len(text) > ST_MAX_TEXT_LENGTH:
        raise ShapeError(f"text of length {len(text)} is past the limit of {ST_MAX_TEXT_LENGTH} for a shape")
    return 0


cdef const char *_utf8(text, Py_ssize_t *length) except NULL:
    if isinstance(text, bytes):
        length[0] = len(<bytes>text)
        return <bytes>text
    try:
        return PyUnicode_AsUTF8AndSize(text, length)
    except UnicodeEncodeError as fault:
        raise _refusal(text, fault.start, "a lone surrogate is not a character") from None


cdef object _failure(text, const char *utf8, st_status status, const st_parse_error *error):
    if status == ST_NO_MEMORY:
        return MemoryError()
    if status == ST_UNKNOWN_RANK:
        return _refusal(text, 0, "this is an unknown rank, for which Shape.parse(text, optional=True) gives "
                                 "None; one unknown axis is (None,)")
    position = len(utf8[:error.position].decode()) if isinstance(text, str) else error.position
    return _refusal(text, position, error.cause.decode())


cdef object _refusal(text, Py_ssize_t position, str cause):
    cdef Py_ssize_t start = max(position - SHOWN_EACH_SIDE, 0), stop = position + SHOWN_EACH_SIDE
    excerpt = f"{'...' if start else ''}{text[start:stop]!r}{'...' if stop < len(text) else ''}"
    found = repr(text[position:position + 1]) if position < len(text) else "the end"
    return ShapeError(f"cannot read a shape from {excerpt}: at position {position} ({found}), {cause}")
