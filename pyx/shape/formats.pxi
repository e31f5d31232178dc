# Writing a shape as text, and JSON. The module `reader` reads all other text.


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


cdef Shape read_json(text):
    import json  # which takes longer to import than all of this layer

    check_text(text)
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
        return as_shape(extents)
    except TypeError as fault:
        raise ShapeError(f"cannot read a shape from JSON {text[:80]!r}: {fault}") from None
