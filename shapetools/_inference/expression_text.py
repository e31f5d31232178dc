"""Reading one integer expression, by recursive descent. Nothing is passed to `eval`.

    sum     := product (("+" | "-") product)*
    product := signed (("*" | "//" | "%" | "/") signed)*
    signed  := ("+" | "-")* primary [("**" | "^") signed]
    primary := integer | name | function "(" sum ("," sum)* ")" | "(" sum ")"

SymPy, and so ONNX Runtime and PyTorch, print a floor division as `floor(h/2 - 1/2)`. Values are therefore
fractions while inside such a call. Anywhere else `/` is an exact division.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference import division
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import ONE, Polynomial

MAX_TEXT_LENGTH = 2 * poly.MAX_LENGTH
MAX_NESTING = 2 * poly.MAX_DEPTH + 10  # each call that we print opens at most two brackets
UNKNOWN_SPELLINGS = ("None", "?", "_")

# A name may have dots, as ONNX's do, and the `#` suffix of a dim's symbol.
_NAME = r"[^\W\d]\w*(?:\.\w+)*(?:#[0-9a-f]+)?"
_TOKEN = rf"{_NAME}|[0-9]\w*(?:\.[0-9]+)?|\*\*|//|\.\.\.|\S"
_PASTED_CHARACTERS = str.maketrans("\ufeff\u200b−“”‘’", "  -\"\"''")

Fraction = tuple[Polynomial, Polynomial]
Binary = Callable[[Polynomial, Polynomial], Polynomial]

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


def clean(text: str) -> str:
    """Check the length, and replace what editors and browsers put in, keeping positions."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ShapeError(f"text of {len(text)} characters is past the limit of {MAX_TEXT_LENGTH}")
    return text if text.isascii() else text.translate(_PASTED_CHARACTERS)


def is_name(text: str) -> bool:
    is_word = re.fullmatch(_NAME, text) is not None and text not in UNKNOWN_SPELLINGS
    # `\w` also takes superscripts, and `n²` is not a name.
    return is_word and (text.isascii() or re.sub("[.#]", "_", text).isidentifier())


def parse_expression(text: str) -> Polynomial:
    if text.isidentifier() and is_name(text):
        return poly.atom(str.__str__(text))
    reader = ExpressionReader(clean(text), 0, len(text))
    result = reader.expression()
    reader.expect("")
    return result


class ExpressionReader:
    """A cursor over the tokens of `text[start:end]`."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text = text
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
        return ShapeError(f"{cause} at position {self.tokens[self.at].start} of {self.text!r:.200}")

    def unexpected(self, wanted: str) -> ShapeError:
        return self.error(
            f"expected {wanted}, but found {repr(self.peek())[:40] if self.peek() else 'the end'}"
        )

    def ends_expression(self) -> bool:
        """Whether the next token, though it could be an operator, starts something else."""
        return False

    def expression(self) -> Polynomial:
        return self._sum(is_rounded=False)[0]

    def _operator(self, *choices: str) -> str | None:
        return None if self._nesting == 0 and self.ends_expression() else self.take(*choices)

    def _sum(self, is_rounded: bool) -> Fraction:
        parts = [self._product(is_rounded)]
        while sign := self._operator("+", "-"):
            top, bottom = self._product(is_rounded)
            parts.append((top if sign == "+" else poly.negate(top), bottom))
        if len(parts) == 1:
            return parts[0]
        common = reduce(poly.multiply, {bottom for _, bottom in parts})
        scaled = [poly.multiply(top, division.divide("/", common, bottom)) for top, bottom in parts]
        return poly.total(scaled), common

    def _product(self, is_rounded: bool) -> Fraction:
        top, bottom = self._signed(is_rounded)
        while operator := self._operator("*", "//", "%", "/"):
            right = self._signed(is_rounded)
            if operator == "*":
                top, bottom = poly.multiply(top, right[0]), poly.multiply(bottom, right[1])
            elif operator == "/":
                top, bottom = _ratio((top, bottom), right, is_rounded)
            else:
                top, bottom = division.divide(operator, _whole((top, bottom)), _whole(right)), ONE
        return top, bottom

    def _signed(self, is_rounded: bool) -> Fraction:
        is_negated = False
        while sign := self.take("+", "-"):
            is_negated ^= sign == "-"
        top, bottom = self._primary(is_rounded)
        if self._operator("**", "^"):
            exponent = _whole(self._nested(self._signed, is_rounded=False))
            top, bottom = poly.power(top, exponent), poly.power(bottom, exponent)
        return poly.negate(top) if is_negated else top, bottom

    def _nested(self, read: Callable[[bool], Fraction], is_rounded: bool) -> Fraction:
        if self._nesting == MAX_NESTING:
            raise self.error(f"nesting is past the limit of {MAX_NESTING}")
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
            return self._integer(token.text), ONE
        if not is_name(token.text):
            raise self.unexpected("a name, an integer or '('")
        if self.peek(1) == "(" and self.tokens[self.at + 1].start == token.end:
            return self._call(token.text.lower(), is_rounded)
        self.at += 1
        return poly.atom(token.text), ONE

    def _integer(self, text: str) -> Polynomial:
        if not (text.isascii() and text.isdigit()):
            raise self.error(f"{text!r:.40} is not an integer (a product needs '*')")
        if text[0] == "0" and len(text) > 1:
            raise self.error(f"{text!r:.40} has a leading zero")
        if len(text) > poly.MAX_BITS // 3:
            raise poly.past_limit("bits in an integer", poly.MAX_BITS)
        self.at += 1
        return poly.constant(int(text))

    def _call(self, function: str, is_rounded: bool) -> Fraction:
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
            return _ROUNDINGS[function](*arguments[0]), ONE
        if function == _TRUE_DIVISION:
            return _ratio(arguments[0], arguments[1], is_rounded)
        return reduce(_EXTREMES.get(function) or _DIVISIONS[function], map(_whole, arguments)), ONE


def _whole(fraction: Fraction) -> Polynomial:
    return division.divide("/", *fraction)


def _ratio(left: Fraction, right: Fraction, is_rounded: bool) -> Fraction:
    ratio = poly.multiply(left[0], right[1]), poly.multiply(left[1], right[0])
    return ratio if is_rounded and right[0] != poly.ZERO else (_whole(ratio), ONE)
