"""`Size`: the public, immutable face of a polynomial."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, SupportsIndex, final, overload

from numpy.typing import ArrayLike

from shapetools._errors import ShapeError
from shapetools._inference import division, evaluation
from shapetools._inference import polynomial as poly
from shapetools._inference.evaluation import IntegerArray
from shapetools._inference.expression_text import name_of, parse_expression, symbol_for
from shapetools._inference.polynomial import Binary, Polynomial

Operator = Callable[["Size", "Size | SupportsIndex"], "Size"]


def _operators(function: Binary) -> tuple[Operator, Operator]:
    """A method and its reflection."""

    def method(self: Size, other: Any) -> Any:
        operand = ((), other) if type(other) is int else _as_polynomial(other)
        return NotImplemented if operand is None else _wrap(function(self._polynomial, operand))

    def reflected(self: Size, other: Any) -> Any:
        operand = _as_polynomial(other)
        return NotImplemented if operand is None else _wrap(function(operand, self._polynomial))

    return method, reflected


@final
class Size:
    """An integer that is not known yet: a name, or an expression in names.

    Sizes are equal when their canonical forms are, so `a + b == b + a`. One that simplifies to a constant
    equals that int, and can be used as an index. `/` is exact division.

    Parameters
    ----------
    value : str or int
        A name, the text of an expression, or an integer.

    Examples
    --------
    >>> n = st.Size("n")
    >>> (n + 2 - 3) // 2 + 1
    Size('(n + 1)//2')
    """

    __module__ = "shapetools"
    __slots__ = ("_polynomial",)
    __array_ufunc__ = None  # so that a NumPy integer on the left defers to us
    _polynomial: Polynomial

    def __new__(cls, value: str | SupportsIndex | Size) -> Size:
        return _wrap(parse_expression(value) if isinstance(value, str) else to_polynomial(value))

    @staticmethod
    def named(name: str) -> Size:
        """One symbol, whatever characters its name has.

        Examples
        --------
        >>> batch = st.Size.named("batch size")
        >>> print(2 * batch)
        2*named("batch size")
        >>> (2 * batch).evaluate({"batch size": 4})
        8
        """
        if not isinstance(name, str):
            raise TypeError(f"a size's name must be a string, not {name!r:.60}")
        return _wrap(poly.atom(symbol_for(str.__str__(name))))

    __add__, __radd__ = _operators(poly.add)
    __sub__, __rsub__ = _operators(poly.subtract)
    __mul__, __rmul__ = _operators(poly.multiply)
    __floordiv__, __rfloordiv__ = _operators(partial(division.divide, "//"))
    __mod__, __rmod__ = _operators(partial(division.divide, "%"))
    __truediv__, __rtruediv__ = _operators(partial(division.divide, "/"))
    __pow__ = _operators(poly.power)[0]

    def __neg__(self) -> Size:
        return _wrap(poly.negate(self._polynomial))

    def __pos__(self) -> Size:
        return self

    def __divmod__(self, divisor: Size | SupportsIndex) -> tuple[Size, Size]:
        return self // divisor, self % divisor

    def ceildiv(self, divisor: Size | SupportsIndex) -> Size:
        """Division, rounded up.

        Examples
        --------
        >>> st.Size("n").ceildiv(4)
        Size('(n + 3)//4')
        """
        return _wrap(division.ceil_divide(self._polynomial, to_polynomial(divisor)))

    def min(self: SupportsIndex, *others: SupportsIndex) -> Size:
        """The least of some sizes and integers.

        Examples
        --------
        >>> st.Size.min(512, st.Size("n")).evaluate(n=600)
        512
        """
        return _wrap(reduce(partial(division.apply, "min"), map(to_polynomial, (self, *others))))

    def max(self: SupportsIndex, *others: SupportsIndex) -> Size:
        """The greatest of some sizes and integers.

        Examples
        --------
        >>> n = st.Size("n")
        >>> st.Size.max(n - 1, n + 1)
        Size('n + 1')
        """
        return _wrap(reduce(partial(division.apply, "max"), map(to_polynomial, (self, *others))))

    @property
    def names(self) -> frozenset[str]:
        """The names that the value depends on.

        Examples
        --------
        >>> st.Size("n + m - m").names
        frozenset({'n'})
        """
        return frozenset(map(name_of, poly.names(self._polynomial)))

    @overload
    def evaluate(self, values: Mapping[Any, int] | None = None, /, **named: int) -> int: ...
    @overload
    def evaluate(
        self, values: Mapping[Any, ArrayLike] | None = None, /, **named: ArrayLike
    ) -> int | IntegerArray: ...
    def evaluate(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> int | IntegerArray:
        """The value: an int, or an int64 array if a name's value is an array. It may be negative.

        A key is a name, or the `Size` of one. Names that the expression lacks are ignored.

        Examples
        --------
        >>> st.Size("n//2").evaluate(n=7)
        3
        >>> st.Size("n//2").evaluate({"n": np.array([2, 9])})
        array([1, 4])
        """
        given = self._select(values, named)
        if missing := poly.names(self._polynomial) - given.keys():
            raise ShapeError(
                f"cannot evaluate {self!s:.200} without a value for {', '.join(sorted(missing)):.200}"
            )
        for name, value in given.items():
            integer = evaluation.as_integer(value)
            given[name] = evaluation.as_integer_array(value, repr(name)) if integer is None else integer
        return evaluation.evaluate(self._polynomial, given)

    def substitute(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> Size:
        """Replace some names, all at once, by integers or sizes.

        Examples
        --------
        >>> st.Size("n*m").substitute(m=2)
        Size('2*n')
        """
        given = {name: Size(value)._polynomial for name, value in self._select(values, named).items()}
        return _wrap(evaluation.substitute(self._polynomial, given))

    def _select(self, values: Mapping[Any, Any] | None, named: dict[str, Any]) -> dict[str, Any]:
        selected = {}
        for symbol in poly.names(self._polynomial):
            name = name_of(symbol)
            if name in named:
                selected[symbol] = named[name]
            elif (
                values is not None and (key := name if name in values else _wrap(poly.atom(symbol))) in values
            ):
                selected[symbol] = values[key]
        return selected

    def __eq__(self, other: object) -> bool:
        polynomial = _as_polynomial(other)
        return NotImplemented if polynomial is None else self._polynomial == polynomial

    def __hash__(self) -> int:
        return hash(self._polynomial if self._polynomial[0] else self._polynomial[1])

    def __index__(self) -> int:
        terms, offset = self._polynomial
        if terms:
            raise TypeError(f"the size {self!s:.200} is not known; evaluate it first")
        return offset

    def __bool__(self) -> bool:
        return self.__index__() != 0

    def __str__(self) -> str:
        return poly.spell(self._polynomial)

    def __repr__(self) -> str:
        return f"Size({str(self)!r})"

    def __reduce__(self) -> tuple[type[Size], tuple[str]]:
        return Size, (str(self),)


def _wrap(polynomial: Polynomial) -> Size:
    size = object.__new__(Size)
    size._polynomial = polynomial
    return size


def _as_polynomial(value: object) -> Polynomial | None:
    if isinstance(value, Size):
        return value._polynomial
    integer = evaluation.as_integer(value)
    return None if integer is None else ((), integer)


def to_polynomial(value: Size | SupportsIndex) -> Polynomial:
    polynomial = _as_polynomial(value)
    if polynomial is None:
        raise TypeError(f"expected an integer or a Size, not {value!r:.60}")
    poly.check_bits(polynomial[1])
    return polynomial


def from_polynomial(polynomial: Polynomial) -> int | Size:
    """A plain int where nothing is symbolic."""
    return _wrap(polynomial) if polynomial[0] else polynomial[1]
