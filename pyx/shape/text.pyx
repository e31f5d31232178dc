"""Shapes as Python text: the parser's input and its messages, the output formats, and JSON.

A function that reads a shape fills an empty one that its caller owns, so an exception leaks nothing.
"""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize

from shapetools cimport (
    ST_MAX_TEXT_LENGTH,
    ST_NO_MEMORY,
    ST_OK,
    ST_UNKNOWN_RANK,
    st_parse_error,
    st_shape,
    st_status,
)
from shapetools._shape.convert cimport extend
from shapetools._shape.parser cimport parse
from shapetools._shape.small cimport values

from shapetools._errors import ShapeError

cdef int SHOWN_EACH_SIDE = 40  # characters of context in a message


cdef int _check_text(text) except -1:
    """The length is checked before the text is encoded or decoded, which would copy it."""
    if not isinstance(text, (str, bytes, bytearray)):
        raise TypeError(f"expected str or bytes, not {type(text).__name__}")
    if len(text) > ST_MAX_TEXT_LENGTH:
        raise ShapeError(f"text of length {len(text)} is past the limit of {ST_MAX_TEXT_LENGTH} for a shape")
    return 0


cdef bint read_text(st_shape *shape, text, bint optional) except -1:
    """False for an unknown rank, where that is allowed."""
    cdef const char *utf8
    cdef Py_ssize_t length
    cdef st_parse_error error
    _check_text(text)
    if isinstance(text, str):
        try:
            utf8 = PyUnicode_AsUTF8AndSize(text, &length)
        except UnicodeEncodeError as fault:
            raise _refusal(text, fault.start, "a lone surrogate is not a character") from None
    else:
        text = bytes(text)
        utf8, length = <bytes>text, len(<bytes>text)
    cdef st_status status = parse(shape, utf8, length, &error)
    if status == ST_OK:
        return True
    if status == ST_NO_MEMORY:
        raise MemoryError
    if status == ST_UNKNOWN_RANK:
        if optional:
            return False
        raise _refusal(text, 0, "this is an unknown rank; pass optional=True to get None for it")
    position = len(utf8[:error.position].decode()) if isinstance(text, str) else error.position
    raise _refusal(text, position, error.cause.decode())


cdef object _refusal(text, Py_ssize_t position, str cause):
    cdef Py_ssize_t start = max(position - SHOWN_EACH_SIDE, 0), stop = position + SHOWN_EACH_SIDE
    excerpt = f"{'...' if start else ''}{text[start:stop]!r}{'...' if stop < len(text) else ''}"
    found = repr(text[position:position + 1]) if position < len(text) else "the end"
    return ShapeError(f"cannot read a shape from {excerpt}: at position {position} ({found}), {cause}")


cdef str join_extents(const st_shape *shape, str separator):
    cdef int axis
    return separator.join([f"{values(shape)[axis]}" for axis in range(shape.ndim)])


cdef str format_shape(const st_shape *shape, str spec):
    if spec == "":
        return f"({join_extents(shape, ', ')}{',' if shape.ndim == 1 else ''})"
    if spec == "mxnet":
        return f"[{join_extents(shape, ',')}]"
    if spec == "x":
        return join_extents(shape, "x") or "()"
    raise ShapeError(f"a shape's format is '', 'mxnet' or 'x', not {spec!r}; to pad one, use {{shape!s:>20}}")


cdef int read_json(st_shape *shape, text) except -1:
    import json  # which takes longer to import than all of this layer

    _check_text(text)
    if isinstance(text, str):
        text = text.removeprefix("\ufeff")
    # Nesting is refused first, since `json` recurses on it.
    openers = ("[", "{") if isinstance(text, str) else (b"[", b"{")
    if text.count(openers[0]) > 1 or openers[1] in text:
        raise ShapeError(f"a shape in JSON is one flat array, not {text[:80]!r}")
    try:
        extents = json.loads(text)
    except ValueError as fault:
        raise ShapeError(f"cannot read a shape from JSON {text[:80]!r}: {fault}") from None
    if type(extents) is not list:
        hint = "; Shape.parse reads the text inside a string" if type(extents) is str else ""
        raise ShapeError(f"a shape in JSON is an array, not {text[:80]!r}{hint}")
    try:
        return extend(shape, extents)
    except TypeError as fault:
        raise ShapeError(f"cannot read a shape from JSON {text[:80]!r}: {fault}") from None
