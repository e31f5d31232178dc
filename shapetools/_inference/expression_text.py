"""Reading one integer expression, by recursive descent. Nothing is passed to `eval`.

    sum     := product (("+" | "-") product)*
    product := signed (("*" | "//" | "%" | "/") signed)*
    signed  := ("+" | "-")* primary [("**" | "^") signed]
    primary := integer | name | string | "named(" string ")" | function "(" sum ("," sum)* ")" | "(" sum ")"

SymPy, and so ONNX Runtime and PyTorch, print a floor division as `floor(h/2 - 1/2)`. Values are therefore
fractions while inside such a call. Anywhere else `/` is an exact division.

A string holds an expression, as in ONNX's `"past + 1"`, or else is one name. `named("past + 1")` is always
one name. A name that would not read back as it stands is spelled that way, and that spelling is its atom.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference import division
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import ONE, Binary, Polynomial
from shapetools._shape.reader import find_extents

MAX_TEXT_LENGTH = 2 * poly.MAX_LENGTH
MAX_NESTING = 2 * poly.MAX_DEPTH + 10  # each call that we print opens at most two brackets
MAX_WORK = 4 * poly.MAX_PRODUCT_TERMS  # terms handled for one text
UNKNOWN_SPELLINGS = ("None", "?", "_")

# A name may have dots, as ONNX's do, and the `#` suffix of a dim's symbol.
_NAME = r"[^\W\d]\w*(?:\.\w+)*(?:#[0-9a-f]+)?"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ESCAPE = r"""\\(?:[\\"'nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
_TOKEN = rf"{_NAME}|{_STRING}|[0-9]\w*(?:\.[0-9]+)?|\*\*|//|\.\.\.|\S"
_PASTED_CHARACTERS = str.maketrans("\ufeff\u200b\u200e\u200f\u2060−“”‘’", "     -\"\"''")

Fraction = tuple[Polynomial, Polynomial]

_floor_divide = partial(division.divide, "//")
_modulo = partial(division.divide, "%")
# By lower-case name.
_ROUNDINGS: dict[str, Binary] = {
    **dict.fromkeys(["floor", "floortoint"], _floor_divide),
    **dict.fromkeys(["ceil", "ceiling", "ceiltoint"], division.ceil_divide),
}
_DIVISIONS: dict[str, Binary] = {
    **dict.fromkeys(["floordiv", "cleandiv"], _floor_divide),
    **dict.fromkeys(["mod", "pythonmod"], _modulo),
    "ceildiv": division.ceil_divide,
}
_EXTREMES: dict[str, Binary] = {
    **dict.fromkeys(["min", "torch.sym_min"], partial(division.apply, "min")),
    **dict.fromkeys(["max", "torch.sym_max"], partial(division.apply, "max")),
}
_TRUE_DIVISION = "inttruediv"
FUNCTIONS = {*_ROUNDINGS, *_DIVISIONS, *_EXTREMES, _TRUE_DIVISION}


class Token(NamedTuple):
    text: str  # empty at the end
    start: int
    end: int


class NotAnExpression(ShapeError):
    """A fault of syntax, and not of arithmetic or size."""


class Budget:
    """The limits on one operation do not bound a long text, so its operations share another."""

    def __init__(self) -> None:
        self._left = MAX_WORK

    def spend(self, terms: int) -> None:
        self._left -= terms
        if self._left < 0:
            raise poly.past_limit("terms worked out for one text", MAX_WORK)


def clean(text: str) -> str:
    """Check the length, and replace what editors and browsers put in, keeping positions."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ShapeError(f"text of {len(text)} characters is past the limit of {MAX_TEXT_LENGTH}")
    return text if text.isascii() else text.translate(_PASTED_CHARACTERS)


def is_name(text: str) -> bool:
    is_word = re.fullmatch(_NAME, text) is not None and text not in UNKNOWN_SPELLINGS
    # `\w` also takes superscripts, and `n²` is not a name.
    return is_word and (text.isascii() or re.sub("[.#]", "_", text).isidentifier())


def symbol_for(name: str) -> str:
    """The atom of any name."""
    with suppress(ShapeError):  # `null`, `float` and `Nx3` mean something else in a shape
        if is_name(name) and find_extents(name, is_pattern=False) == [slice(0, len(name))]:
            return name
    escaped = re.sub(r"[^\w !-\[\]-~]", lambda found: ascii(found[0])[1:-1], name).replace('"', r"\"")
    return f'named("{escaped}")'


def name_of(symbol: str) -> str:
    return _unquote(symbol[len("named(") : -1]) if symbol.endswith(")") else symbol


def _unquote(string: str) -> str:
    return re.sub(_ESCAPE, lambda found: found[0].encode().decode("unicode_escape"), string[1:-1])


def parse_expression(text: str) -> Polynomial:
    if text.isidentifier() and is_name(text):
        return poly.atom(symbol_for(str.__str__(text)))
    return ExpressionReader(clean(text), 0, len(text), Budget()).whole_expression()


class ExpressionReader:
    """A cursor over the tokens of `text[start:end]`."""

    def __init__(self, text: str, start: int, end: int, budget: Budget) -> None:
        self.text = text
        self._budget = budget
        found = re.compile(_TOKEN).finditer(text, start, end)
        self.tokens = [*(Token(match[0], *match.span()) for match in found), Token("", end, end)]
        self.at = 0
        self._nesting = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)].text

    def take(self, *choices: str) -> str | None:
        """Step over the next token if it is one of these."""
        text = self.peek()
        if text not in choices:
            return None
        self.at += bool(text)
        return text

    def expect(self, text: str) -> None:
        if self.take(text) is None:
            raise self.unexpected(repr(text) if text else "the end")

    def error(self, cause: str) -> ShapeError:
        return NotAnExpression(f"{cause} at position {self.tokens[self.at].start} of {self.text!r:.200}")

    def unexpected(self, wanted: str) -> ShapeError:
        return self.error(
            f"expected {wanted}, but found {repr(self.peek())[:40] if self.peek() else 'the end'}"
        )

    def expression(self) -> Polynomial:
        return self._sum(is_rounded=False)[0]

    def whole_expression(self) -> Polynomial:
        result = self.expression()
        self.expect("")
        return result

    def _sum(self, is_rounded: bool) -> Fraction:
        parts = [self._product(is_rounded)]
        while sign := self.take("+", "-"):
            top, bottom = self._product(is_rounded)
            parts.append((top if sign == "+" else poly.negate(top), bottom))
        if len(parts) == 1:
            return parts[0]
        common = reduce(self._multiply, {bottom for _, bottom in parts})
        scaled = [self._multiply(top, self._whole((common, bottom))) for top, bottom in parts]
        self._budget.spend(sum(len(terms) for terms, _ in scaled))
        return poly.total(scaled), common

    def _product(self, is_rounded: bool) -> Fraction:
        top, bottom = self._signed(is_rounded)
        while operator := self.take("*", "//", "%", "/"):
            right = self._signed(is_rounded)
            if operator == "*":
                top, bottom = self._multiply(top, right[0]), self._multiply(bottom, right[1])
            elif operator == "/":
                top, bottom = self._ratio((top, bottom), right, is_rounded)
            else:
                divide = _modulo if operator == "%" else _floor_divide
                top, bottom = self._apply(divide, self._whole((top, bottom)), self._whole(right)), ONE
        return top, bottom

    def _signed(self, is_rounded: bool) -> Fraction:
        is_negated = False
        while sign := self.take("+", "-"):
            is_negated ^= sign == "-"
        top, bottom = self._primary(is_rounded)
        if self.take("**", "^"):
            exponent = self._whole(self._nested(self._signed, is_rounded=False))
            top, bottom = (
                poly.power(top, exponent, self._multiply),
                poly.power(bottom, exponent, self._multiply),
            )
        return poly.negate(top) if is_negated else top, bottom

    def _nested(self, read: Callable[[bool], Fraction], is_rounded: bool) -> Fraction:
        if self._nesting == MAX_NESTING:
            raise poly.past_limit("nested brackets", MAX_NESTING)
        self._nesting += 1
        result = read(is_rounded)
        self._nesting -= 1
        return result

    def _primary(self, is_rounded: bool) -> Fraction:
        if self.take("("):
            result = self._nested(self._sum, is_rounded)
            self.expect(")")
            return result
        token = self.tokens[self.at]
        if "0" <= token.text[:1] <= "9":
            return poly.constant(self.integer()), ONE
        if self._is_string_next():
            return self._quoted(), ONE
        if not is_name(token.text):
            raise self.unexpected("a name, an integer or '('")
        if self.peek(1) == "(" and self.tokens[self.at + 1].start == token.end:
            return self._call(token.text.lower(), is_rounded)
        self.at += 1
        return poly.atom(symbol_for(token.text)), ONE

    def _is_string_next(self) -> bool:
        return len(self.peek()) > 1 and self.peek()[0] in "\"'"

    def _string(self) -> str:
        if not self._is_string_next():
            raise self.unexpected("a name in quotes")
        self.at += 1
        return _unquote(self.tokens[self.at - 1].text)

    def _quoted(self) -> Polynomial:
        text = self._string()
        try:
            return ExpressionReader(text, 0, len(text), self._budget).whole_expression()
        except NotAnExpression:
            if not any(map(str.isalpha, text)):  # `"2.5"` is a mistake, not a name
                raise
            return poly.atom(symbol_for(text))

    def integer(self) -> int:
        text = self.peek()
        if not (text.isascii() and text.isdigit()):
            raise self.error(f"{text!r:.40} is not an integer (a product needs '*')")
        if text[0] == "0" and len(text) > 1:
            raise self.error(f"{text!r:.40} has a leading zero")
        if len(text) > poly.MAX_BITS // 3:
            raise poly.past_limit("bits in an integer", poly.MAX_BITS)
        self.at += 1
        return int(text)

    def _call(self, function: str, is_rounded: bool) -> Fraction:
        if function == "named":
            self.at += 2
            name = self._string()
            self.expect(")")
            return poly.atom(symbol_for(name)), ONE
        if function not in FUNCTIONS:
            raise self.error(f"{self.peek()!r:.40} is not a known function")
        self.at += 2
        arguments = [self._nested(self._sum, is_rounded=function in _ROUNDINGS)]
        if function not in _ROUNDINGS:
            self.expect(",")
            arguments.append(self._nested(self._sum, is_rounded=False))
        while function in _EXTREMES and self.take(","):
            arguments.append(self._nested(self._sum, is_rounded=False))
        self.expect(")")
        if function in _ROUNDINGS:
            return self._apply(_ROUNDINGS[function], *arguments[0]), ONE
        if function == _TRUE_DIVISION:
            return self._ratio(arguments[0], arguments[1], is_rounded)
        apply = partial(self._apply, _EXTREMES.get(function) or _DIVISIONS[function])
        return reduce(apply, map(self._whole, arguments)), ONE

    def _whole(self, fraction: Fraction) -> Polynomial:
        return fraction[0] if fraction[1] == ONE else self._apply(partial(division.divide, "/"), *fraction)

    def _ratio(self, left: Fraction, right: Fraction, is_rounded: bool) -> Fraction:
        ratio = self._multiply(left[0], right[1]), self._multiply(left[1], right[0])
        return ratio if is_rounded and right[0] != poly.ZERO else (self._whole(ratio), ONE)

    def _multiply(self, left: Polynomial, right: Polynomial) -> Polynomial:
        product = poly.multiply(left, right)
        if ONE not in (left, right):
            self._budget.spend(len(poly.all_terms(left)) * len(poly.all_terms(right)))
        return product

    def _apply(self, function: Binary, left: Polynomial, right: Polynomial) -> Polynomial:
        """A division may be folded into one that its operand holds, so the terms of those count too."""
        inner = [call.left for call in poly.calls(left)]
        self._budget.spend(sum(len(terms) for terms, _ in [left, right, *inner]))
        return function(left, right)
