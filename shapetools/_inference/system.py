"""Equations between sizes, each with its source, for `match_shapes` and for assumptions.

`ties.Ledger` solves them, as it does for dims. This module only gives each symbol a variable, and remembers
which equations have it, so that a conflict can name them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, TypeVar

from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import Polynomial
from shapetools._inference.size import Size
from shapetools._inference.ties import Formula, Ledger, Variable

MAX_EXPLAINED = 8

Source = TypeVar("Source")


class System(Generic[Source]):
    """The unknowns are the symbols that start with `prefix`. Any other stands for a fixed size."""

    def __init__(self, prefix: str = "") -> None:
        self.sources: list[Source] = []
        self._prefix = prefix
        self._variables: dict[str, Variable] = {}
        self._symbols: list[list[str]] = []  # by equation
        self._equations: dict[str, list[int]] = {}  # by symbol
        self._values: dict[Polynomial, Polynomial] = {}  # until the next equation

    def _formula(self, polynomial: Polynomial, first: str | None = None) -> Formula:
        if not polynomial[0]:
            return Formula(polynomial, {})
        unknowns = [symbol for symbol in poly.names(polynomial) if symbol.startswith(self._prefix)]
        if len(unknowns) > 1:
            unknowns.sort(key=lambda symbol: (symbol != first, symbol))
        for symbol in unknowns:
            if symbol not in self._variables:
                self._variables[symbol] = Variable(symbol)
        return Formula(polynomial, {symbol: self._variables[symbol] for symbol in unknowns})

    def equate(self, left: Polynomial, right: Polynomial, source: Source) -> None:
        """Raises ShapeError, and changes nothing, if that cannot hold. A lone symbol is solved for first."""
        with Ledger() as ledger:
            if self._formula(right).variables:
                lone = [poly.lone_atom(side) for side in (right, left) if not side[1]]
                formula = self._formula(poly.subtract(left, right), next(filter(None, lone), None))
                ledger.require_zero(formula)
            else:
                ledger.fix(formula := self._formula(left), right)
        for symbol in formula.variables:
            self._equations.setdefault(symbol, []).append(len(self.sources))
        self.sources.append(source)
        self._symbols.append(list(formula.variables))
        self._values = {}

    def value(self, polynomial: Polynomial) -> Polynomial:
        """With all that the equations decide put in."""
        if polynomial not in self._values:
            with Ledger() as ledger:
                value = ledger.read(self._formula(polynomial))
            self._values[polynomial] = value._polynomial if isinstance(value, Size) else ((), int(value))
        return self._values[polynomial]

    def explain(self, polynomials: Iterable[Polynomial]) -> list[Source]:
        """The sources of the first few equations that bear on these, the most direct first."""
        symbols = [symbol for polynomial in polynomials for symbol in sorted(poly.names(polynomial))]
        found: dict[int, Source] = {}
        for symbol in symbols:  # which grows
            for equation in self._equations.get(symbol, ()):
                if equation not in found and len(found) < MAX_EXPLAINED:
                    found[equation] = self.sources[equation]
                    symbols += self._symbols[equation]
        return list(found.values())
