"""Reading a symbolic shape: take off what a program prints round the list of axes, then read the list.

Commas separate the axes. Where there are none, spaces do, as in jaxtyping; an operator with a space on both
sides or neither still continues an expression, so `n - 1` and `n-1` are one axis, and `n -1` is two.
"""

from __future__ import annotations

import re
from functools import lru_cache
from types import EllipsisType
from typing import NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference.expression_text import UNKNOWN_SPELLINGS, ExpressionReader, clean, is_name
from shapetools._inference.size import Size, from_polynomial
from shapetools._shape.shape import Shape

UNKNOWN = -1


class Variadic(NamedTuple):
    """`*name`: any number of axes. With `*#name`, they need only broadcast to that run."""

    name: str
    broadcasts: bool = False


class Broadcastable(NamedTuple):
    """`#extent`: that extent, or 1."""

    extent: int | Size


Variadic.__module__ = Broadcastable.__module__ = "shapetools"

Item = int | Size | EllipsisType | Variadic | Broadcastable

# Compiled on first use, by `re`'s own cache. The group is the text inside.
_CONSTRUCTOR = r"(?s)(?:torch\.Size|TensorShape|ShapedArray)\((.*?)(?:, weak_type=True)?\)"
_JAXTYPING = r"""(?:jaxtyping\.)?[A-Z]{1,2}[a-z]\w*\[\s*[\w.]+\s*,\s*(?:"([^"]*)"|'([^']*)')\s*\]"""
_ONNX_PRINTABLE = r"%[^\[\s]+\[[A-Z0-9_]+,\s*([^\s\]]+)\]"
_ONNX_PROTOBUF_AXIS = r"""dim\s*\{\s*(?:dim_value:\s*(-?\d+)\s*|dim_param:\s*("[^"]*")\s*)?\}\s*"""
# `f32[a, b]`, perhaps with XLA's layout or FX's strides and device after it.
_ELEMENT_TYPE = r"~?[A-Za-z]\w*(\[[^\[\]]+\])(?:\{[^{}]*\}|\[[^\[\]]*\][a-z]+(?::\d+)?)?"
_KEYWORD = r"(?:^|[(,]\s*|(?<=Tensor)\s+)(?:shape|size)\s*=\s*(?=[(\[])"


def parse_symbolic(text: str) -> tuple[Item, ...]:
    """The axes of a shape such as `"batch, 3, 2*h, w"`: ints, `Size`s, and -1 where unknown.

    A pattern for `match_shapes` may also give `...`, `Variadic` and `Broadcastable` items.
    """
    if not isinstance(text, str):
        raise TypeError(f"parse_symbolic takes a string, not {text!r:.60}")
    return _cached_parse(clean(text).replace("×", ",").replace("…", "..."))


def _parse(text: str) -> tuple[Item, ...]:
    try:
        return _read(text)
    except ShapeError as error:
        # There are many more spellings of concrete shapes, and `Shape.parse` is the one reader of those.
        try:
            concrete = Shape.parse(text, optional=True)
        except ShapeError:
            raise error from None
    if concrete is None:
        raise ShapeError(f"{text!r:.200} is an unknown rank, not a shape; one unknown axis is '(None,)'")
    return tuple(concrete)


# A function checks the same patterns on every call.
_cached_parse = lru_cache(maxsize=256)(_parse)


def _read(text: str) -> tuple[Item, ...]:
    start, end = _trim(text, 0, len(text))
    if text[start:end] == "None":
        raise ShapeError("on its own, 'None' is not an axis")
    if re.fullmatch(r"\w+x\d+x\d+", text[start:end]):
        raise ShapeError(f"{text!r:.200} could be one name or several axes; separate axes with commas")
    if match := _match(_JAXTYPING, text, start, end):
        return _ShapeReader(text, *match.span(match.lastindex or 0)).items()
    if match := _match(_ONNX_PRINTABLE, text, start, end):
        return _ShapeReader(listed := _split_at_x(match[1]), 0, len(listed)).items()
    if _match(f"(?:{_ONNX_PROTOBUF_AXIS})+", text, start, end):
        listed = "".join(f"{value or name or '?'}," for value, name in re.findall(_ONNX_PROTOBUF_AXIS, text))
        return _ShapeReader(listed, 0, len(listed)).items()
    start, end = _unwrap(text, start, end)
    if text[start:end].startswith(("(", "[")) and _closing(text, start, end) == end:
        return _ShapeReader(text, start + 1, end - 1, needs_commas=True).items()
    return _ShapeReader(text, start, end).items()


def _match(pattern: str, text: str, start: int, end: int) -> re.Match[str] | None:
    return re.compile(pattern).fullmatch(text, start, end)


def _trim(text: str, start: int, end: int) -> tuple[int, int]:
    part = text[start:end].lstrip()
    return end - len(part), end - len(part) + len(part.rstrip())


def _unwrap(text: str, start: int, end: int) -> tuple[int, int]:
    keywords = list(re.finditer(_KEYWORD, text[start:end]))
    if len(keywords) == 1:
        opening = start + keywords[0].end()
        closing = _closing(text, opening, end)
        if closing is not None and (closing == end or (keywords[0].start() and text[end - 1] in ")>")):
            return opening, closing
    if match := _match(_CONSTRUCTOR, text, start, end):
        start, end = _trim(text, *match.span(1))
    match = _match(_ELEMENT_TYPE, text, start, end)
    return match.span(1) if match else (start, end)


def _closing(text: str, start: int, end: int) -> int | None:
    """The position after the bracket that closes the one at `start`."""
    opening, closing = "()" if text[start] == "(" else "[]"
    depth = 0
    for at in range(start, end):
        depth += (text[at] == opening) - (text[at] == closing)
        if not depth:
            return at + 1
    return None


def _split_at_x(text: str) -> str:
    """`batchx3x?` with commas. An `x` surely separates only beside a number or a question mark."""
    if text == "scalar":
        return ""
    listed = re.sub(r"(?<=.)x(?=(?:\d+|\?)(?:x|$))", ",", text)
    listed = re.sub(r"((?:^|,)(?:\d+|\?))x", r"\1,", listed)
    if re.search(r"[^,]x[^,]", listed):
        raise ShapeError(f"in {text!r:.200}, an 'x' could separate axes or be part of a name")
    return listed


class _ShapeReader(ExpressionReader):
    def __init__(self, text: str, start: int, end: int, needs_commas: bool = False) -> None:
        super().__init__(text, start, end)
        depth = 0
        for token in self.tokens:
            depth += (token.text == "(") - (token.text == ")")
            needs_commas |= token.text == "," and not depth
        self._needs_commas = needs_commas

    def _follows_space(self, at: int) -> bool:
        return self.tokens[at - 1].end < self.tokens[at].start

    def ends_expression(self) -> bool:
        return (
            not self._needs_commas
            and self.peek() in ("-", "*")
            and self._follows_space(self.at)
            and not self._follows_space(self.at + 1)
        )

    def items(self) -> tuple[Item, ...]:
        items = []
        while self.peek():
            items.append(self._item())
            if not self.peek():
                break
            if self._needs_commas:
                self.expect(",")
            elif not self._follows_space(self.at):
                raise self.unexpected("a comma, a space or an operator")
            elif self.peek() == "(" and self.tokens[self.at - 1].text == ")" and len(items) == 1:
                raise self.error("what may be a second shape starts (separate axes with commas)")
            elif self.peek() == "-" and self.peek(1) != "1":
                raise self.error("'-' could subtract or start an axis (put a space on both sides or neither)")
        return tuple(items)

    def _item(self) -> Item:
        if self.peek(1) == "=" and is_name(self.peek()):
            self.at += 2  # jaxtyping's `rows=4`, where the name is only a comment
        if self.take("..."):
            return ...
        broadcasts = bool(self.take("#"))
        if self.take("*"):
            broadcasts |= bool(self.take("#"))
            if self.take("_"):
                return ...
            if not is_name(name := self.peek()) or self._follows_space(self.at):
                raise self.unexpected("a name directly after '*'")
            self.at += 1
            return Variadic(name, broadcasts)
        quote = self.take('"', "'")
        extent = UNKNOWN if self.take(*UNKNOWN_SPELLINGS) else from_polynomial(self.expression())
        if quote:
            self.expect(quote)
        return Broadcastable(extent) if broadcasts else extent
