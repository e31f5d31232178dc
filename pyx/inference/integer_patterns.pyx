"""Matching patterns against plain integers, as nearly every call does.

This only says yes quickly. Anything else, a mismatch included, is left to `matching`, which solves it in
general and words the error.

A compiled pattern has an item for each of the pattern's: None for any extent, a `str` for a name, or one of
the classes below.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow

from sys import intern

from shapetools._inference import polynomial as poly
from shapetools._inference.expression_text import name_of
from shapetools._inference.shape_text import UNKNOWN, Broadcastable, Variadic, read_pattern
from shapetools._inference.size import Size, to_polynomial
from shapetools._shape import Shape

cdef Py_ssize_t MAX_CACHED = 1024
cdef dict compiled_texts = {}


@cython.final
cdef class _Sum:
    """Of products of names and integers."""

    cdef tuple terms  # each is (names, coefficient)
    cdef tuple names

    def __init__(self, polynomial):
        self.terms = tuple([(_names(symbols), scale) for symbols, scale in poly.all_terms(polynomial)])
        self.names = _names(sorted(poly.names(polynomial)))


@cython.final
cdef class _Run:
    """`*name`, or `...` if the name is None."""

    cdef str name

    def __init__(self, name):
        self.name = name


@cython.final
cdef class _NameOrOne:
    """`#name`."""

    cdef str name

    def __init__(self, name):
        self.name = name


cdef tuple _names(symbols):
    return tuple([intern(name_of(symbol)) for symbol in symbols])


def match_integers(tuple pairs, dict known):
    """`match_shapes`, or None."""
    cdef list patterns = [], shapes = []
    for pair in pairs:
        if type(pair) is not tuple or len(<tuple>pair) != 2 or type((<tuple>pair)[0]) is not str:
            return None
        text, shape = <tuple>pair
        pattern = compiled_texts.get(text, ...)
        if pattern is ...:
            if len(compiled_texts) >= MAX_CACHED:
                compiled_texts.clear()  # one step, so safe under threads
            pattern = compiled_texts[text] = compile_pattern(read_pattern(text))
        if pattern is None:
            return None
        patterns.append(pattern)
        shapes.append(shape)
    values = known.copy()
    return values if match_compiled(tuple(patterns), shapes, values) else None


cdef tuple compile_pattern(items):
    """None if it has an item of any other kind, or several runs."""
    compiled = tuple([_compile_item(item) for item in items])
    return None if NotImplemented in compiled or [type(x) for x in compiled].count(_Run) > 1 else compiled


cdef object _compile_item(item):
    if item is None or item == UNKNOWN:
        return None
    if item is ...:
        return _Run(None)
    if isinstance(item, Variadic):
        return NotImplemented if item.broadcasts else _Run(item.name)
    if isinstance(item, Broadcastable):
        name = _compile_item(item.extent)
        return _NameOrOne(name) if type(name) is str else NotImplemented
    polynomial = to_polynomial(Size(item))
    if poly.calls(polynomial):
        return NotImplemented
    symbol = poly.lone_atom(polynomial)
    return _names([symbol])[0] if symbol and not polynomial[1] else _Sum(polynomial)


cdef inline bint _is_extent(value) except -1:
    cdef int overflow
    return type(value) is int and PyLong_AsLongLongAndOverflow(value, &overflow) >= 0  # -1 on overflow


cdef bint match_compiled(tuple patterns, list shapes, dict values) except -1:
    """Add to the known `values`. While a name is undecided, its value is None."""
    cdef list sums = [], last = [], waiting  # items that are put off, with their extents
    cdef Py_ssize_t operand
    for value in values.values():
        if not _is_extent(value):
            return False
    for operand in range(len(patterns)):
        if not isinstance(shapes[operand], tuple):
            return False
        if not _match_operand(<tuple>patterns[operand], <tuple>shapes[operand], values, sums, last):
            return False
    while sums:
        waiting = []
        for item, extent in sums:
            if not _match_sum(<_Sum>item, extent, values, waiting):
                return False
        if len(waiting) == len(sums):
            return False
        sums = waiting
    for item, extent in last:
        if type(item) is _Run:
            if values.setdefault((<_Run>item).name, extent) != extent:
                return False
        elif values[(<_NameOrOne>item).name] is None:
            values[(<_NameOrOne>item).name] = extent
    return True


cdef bint _match_operand(tuple pattern, tuple shape, dict values, list sums, list last) except -1:
    cdef Py_ssize_t axis, width = len(shape) - len(pattern) + 1  # of a run
    for axis in range(len(shape)):
        if not _is_extent(shape[axis]):
            return False
    axis = 0
    for item in pattern:
        if type(item) is _Run:
            if width < 0:
                return False
            if (<_Run>item).name is not None:
                last.append((item, Shape(shape[axis:axis + width])))
            axis += width
            continue
        if axis >= len(shape):
            return False
        extent = shape[axis]
        axis += 1
        if type(item) is _Sum:
            for name in (<_Sum>item).names:
                values.setdefault(name, None)
            if not _match_sum(<_Sum>item, extent, values, sums):
                return False
        elif type(item) is _NameOrOne and extent == 1:
            values.setdefault((<_NameOrOne>item).name, None)
            last.append((item, extent))
        elif item is not None:
            name = item if type(item) is str else (<_NameOrOne>item).name
            value = values.get(name)
            if value is None:
                values[name] = extent
            elif value != extent:
                return False
    return axis == len(shape)


cdef bint _match_sum(_Sum item, extent, dict values, list waiting) except -1:
    """Solve it if it is linear in its one undecided name, and otherwise put it off."""
    cdef bint has_sought
    sought, slope, rest = None, 0, extent
    for names, product in item.terms:
        has_sought = False
        for name in <tuple>names:
            value = values[name]
            if value is not None:
                product *= value
            elif has_sought or sought is not None and sought != name:
                waiting.append((item, extent))
                return True
            else:
                sought, has_sought = name, True
        if has_sought:
            slope += product
        else:
            rest -= product
    if sought is None:
        return not rest
    if not slope or rest % slope:
        return False
    values[sought] = value = rest // slope
    return value >= 0
