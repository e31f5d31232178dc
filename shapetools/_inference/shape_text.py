"""Reading a symbolic shape or a pattern.

`shapetools._shape.reader` finds the list of axes in the text and reads the fixed extents. This module reads
each other item: an expression, a group such as `(h d)`, or one of jaxtyping's marks.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod
from types import EllipsisType
from typing import NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference.expression_text import UNKNOWN_SPELLINGS, Budget, ExpressionReader, clean, is_name
from shapetools._inference.size import Size, from_polynomial
from shapetools._shape.reader import find_extents

UNKNOWN = -1


class Variadic(NamedTuple):
    """The item `*name` of a pattern: any number of axes.

    Attributes
    ----------
    name : str
    broadcasts : bool
        Whether it was written `*#name`, so that the axes need only broadcast to that run.

    Examples
    --------
    >>> st.parse_symbolic("*batch 3")
    (Variadic(name='batch', broadcasts=False), 3)
    """

    name: str
    broadcasts: bool = False


class Broadcastable(NamedTuple):
    """The item `#extent` of a pattern: that extent, or 1.

    Attributes
    ----------
    extent : int or Size

    Examples
    --------
    >>> st.parse_symbolic("#n 3")
    (Broadcastable(extent=Size('n')), 3)
    """

    extent: int | Size


Variadic.__module__ = Broadcastable.__module__ = "shapetools"

Item = int | Size | EllipsisType | Variadic | Broadcastable
Member = str | int | EllipsisType
Group = tuple[Member, ...]


def parse_symbolic(text: str) -> tuple[Item, ...]:
    """Read a shape whose extents may be names or expressions.

    Parameters
    ----------
    text : str
        Whatever `Shape.parse` reads, with symbolic extents too. It is never evaluated as Python.

    Returns
    -------
    tuple
        Of ints, `Size`s, and -1 where unknown. A pattern for `match_shapes` may also have `...`,
        `Variadic` and `Broadcastable` items.

    Examples
    --------
    >>> st.parse_symbolic("float[batch, 3, 2*h, ?]")
    (Size('batch'), 3, Size('2*h'), -1)
    """
    if not isinstance(text, str):
        raise TypeError(f"parse_symbolic takes a string, not {text!r:.60}")
    return _cached_read(text, False)


def read_pattern(text: str) -> tuple[Item, ...]:
    """As `parse_symbolic`, but `(h w)` is one axis and `_name` is anonymous."""
    return _cached_read(text, True)


def _read(text: str, is_pattern: bool) -> tuple[Item, ...]:
    items = find_extents(text, is_pattern=is_pattern)
    if any(isinstance(item, slice) for item in items):
        text = clean(text)
    budget = Budget()
    return tuple(
        item if isinstance(item, int) else _ItemReader(text, item.start, item.stop, budget).item(is_pattern)
        for item in items
    )


# A program reads the same shapes for every call that it checks.
_cached_read = lru_cache(maxsize=256)(_read)


def read_groups(text: str, start: int, end: int) -> list[Group | EllipsisType]:
    """The axes of one term of an einops pattern, such as `b ... (h 2)`. A lone name is a group of one."""
    reader = _ItemReader(text, start, end, Budget())
    axes: list[Group | EllipsisType] = []
    while reader.peek():
        if reader.peek() == "(":
            axes.append(reader.group())
        else:
            member = reader.member()
            axes.append(... if member is ... else (member,))
    return axes


class _ItemReader(ExpressionReader):
    def item(self, is_pattern: bool) -> Item:
        if self.peek(1) == "=" and is_name(self.peek()):
            self.at += 2  # jaxtyping's `rows=4`, where the name is only a comment
        item = self._unlabelled(is_pattern)
        if self.peek():
            raise self.unexpected("',' or an operator")
        return item

    def _unlabelled(self, is_pattern: bool) -> Item:
        if self.take("...", "…"):
            return ...
        broadcasts = bool(self.take("#"))
        if not self.take("*"):
            extent = self._extent(is_pattern)
            return Broadcastable(extent) if broadcasts else extent
        broadcasts |= bool(self.take("#"))
        name = self.peek()
        if not (is_name(name) or name == "_") or self.tokens[self.at - 1].end < self.tokens[self.at].start:
            raise self.unexpected("a name directly after '*'")
        self.at += 1
        return ... if _is_anonymous(name, is_pattern) else Variadic(name, broadcasts)

    def _extent(self, is_pattern: bool) -> int | Size:
        rest = [token.text for token in self.tokens[self.at : -1]]
        if rest == ["-", "1"] or (len(rest) == 1 and _is_unknown(rest[0], is_pattern)):
            self.at += len(rest)
            return UNKNOWN
        if len(rest) != 3 and rest[:1] == ["("] and rest[-1] == ")" and all(map(_is_member, rest[1:-1])):
            return self._product_of(self.group(), is_pattern)
        start = self.at
        extent = from_polynomial(self.expression())
        if isinstance(extent, int) and extent < 0:
            self.at = start
            raise self.error(f"an extent comes to {extent}, which is negative,")
        return extent

    def _product_of(self, members: Group, is_pattern: bool) -> int | Size:
        if ... in members:
            raise ShapeError(f"in {self.text!r:.200}, the extent of a group with '...' in it is not known")
        if any(isinstance(member, str) and _is_anonymous(member, is_pattern) for member in members):
            return UNKNOWN
        return prod(
            Size(member) if isinstance(member, str) else member for member in members if member is not ...
        )

    def group(self) -> Group:
        self.expect("(")
        members = []
        while not self.take(")"):
            members.append(self.member())
        return tuple(members)

    def member(self) -> Member:
        text = self.peek()
        if not _is_member(text):
            raise self.unexpected("a name, an integer or '...'")
        if text[0].isdigit():
            return self.integer()
        self.at += 1
        return ... if text in ("...", "…") else text


def _is_member(token: str) -> bool:
    return is_name(token) or token[:1].isdigit() or token in ("_", "...", "…")


def _is_anonymous(name: str, is_pattern: bool) -> bool:
    return name == "_" or (is_pattern and name.startswith("_"))


def _is_unknown(token: str, is_pattern: bool) -> bool:
    return token.strip("\"'") in (*UNKNOWN_SPELLINGS, "null") or _is_anonymous(token, is_pattern)
