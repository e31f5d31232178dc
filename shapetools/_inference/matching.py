"""`match_shapes`: binding the names in patterns from actual shapes.

Every axis becomes an equation, so the order of the arguments does not matter. The usual call, on plain
integers, is answered by the compiled `integer_patterns`; anything else, every mismatch included, comes here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference import evaluation, extents
from shapetools._inference import polynomial as poly
from shapetools._inference.assumptions import rule
from shapetools._inference.expression_text import name_of
from shapetools._inference.extents import Extent, ExtentLike, Result, ShapeLike
from shapetools._inference.integer_patterns import match_integers
from shapetools._inference.polynomial import Polynomial
from shapetools._inference.shape_text import UNKNOWN, Broadcastable, Variadic, read_pattern
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._inference.system import System

Pair = tuple[ShapeLike | Sequence[object], ShapeLike]
# Marks a pattern's symbols, since an actual shape may be symbolic in the same names.
_SOUGHT = "$"


class _Equation(NamedTuple):
    term: Polynomial
    extent: int | Size
    place: str


class _Run(NamedTuple):
    extents: list[Extent]
    operand: int | str
    start: int
    broadcasts: bool


class _Operand(NamedTuple):
    number: int
    pattern: object
    items: list[Any]
    actual: list[Extent]


def match_shapes(*pairs: Pair, **known: ExtentLike | Sequence[ExtentLike]) -> dict[str, Any]:
    """Find the value of each name in some patterns from the shapes that they describe.

    Parameters
    ----------
    *pairs : (pattern, shape)
        In any order. A pattern is text such as `"*batch (head d) 2*k"`, or a sequence of its items.
    **known
        Values that are known in advance: an extent, or a shape for a `*name`.

    Returns
    -------
    dict
        An int or a `Size` for each name, and a shape for each `*name`. A name that meets only unknown extents
        gets -1.

    Raises
    ------
    ShapeError
        For a conflict, with the axes that it came from, or for a name that nothing decides.

    Examples
    --------
    >>> st.match_shapes(("*batch (head d)", (8, 2, 12)), ("d 2*k", (4, 6)))
    {'d': 4, 'head': 3, 'k': 3, 'batch': Shape(8, 2)}
    """
    found = match_integers(pairs, known)
    return match_generally("match_shapes", pairs, known) if found is None else found


@rule
def match_generally(operation: str, pairs: Sequence[Pair], known: Mapping[str, Any]) -> dict[str, Any]:
    matcher = _Matcher(operation)
    for name, value in known.items():
        matcher.add_known(name, value)
    operands = []
    for number, pair in enumerate(pairs):
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{operation} takes (pattern, shape) pairs, not {pair!r:.60}")
        pattern, shape = pair
        what = f"{operation}: pattern {number}"
        items = read_pattern(pattern) if isinstance(pattern, str) else extents.read_items(pattern, what)
        operands.append(_Operand(number, pattern, list(items), extents.read_shape(operation, shape, number)))
    matcher.expand_runs(operands)
    for operand in operands:
        matcher.add_axes(operand)
    return matcher.solve()


@lru_cache(maxsize=1024)
def _sought(term: Polynomial) -> Polynomial:
    return evaluation.substitute(term, {name: poly.atom(_SOUGHT + name) for name in poly.names(term)})


class _Matcher:
    def __init__(self, operation: str) -> None:
        self._operation = operation
        self._equations: list[_Equation] = []
        self._runs: dict[str, list[_Run]] = {}
        self._ranks: dict[str, int] = {}  # of the runs, where known
        self._fallbacks: dict[str, int | None] = {}  # every symbol, and its value if nothing decides it
        self._system: System[_Equation] = System(_SOUGHT)

    def add_known(self, name: str, value: Any) -> None:
        place = f"the keyword {name}"
        if extents.is_several(value):
            self._add_run(Variadic(name), extents.read_shape(self._operation, value, place), place, 0)
        else:
            self._add_axis(Size.named(name), extents.read_extent(value, f"{self._operation}: {name}"), place)

    def _add_run(self, run: Variadic, found: list[Extent], operand: int | str, start: int) -> None:
        self._runs.setdefault(run.name, []).append(_Run(found, operand, start, run.broadcasts))
        if not run.broadcasts:
            self._ranks.setdefault(run.name, len(found))

    def expand_runs(self, operands: list[_Operand]) -> None:
        """Put a None for each axis of a `...` or `*name`. One pattern may need the ranks in another."""
        while waiting := [operand for operand in operands if not self._expand(operand)]:
            if len(waiting) == len(operands):
                raise ShapeError(
                    f"{self._operation}: the pattern {waiting[0].pattern!r:.200} has more than one '...' or "
                    "'*name' whose number of axes is not known"
                )
            operands = waiting

    def _expand(self, operand: _Operand) -> bool:
        items, actual = operand.items, operand.actual
        runs = [at for at, item in enumerate(items) if item is ... or isinstance(item, Variadic)]
        widths = {
            at: self._ranks[run.name]
            for at in runs
            if len(runs) > 1
            and (run := items[at]) is not ...
            and not run.broadcasts
            and run.name in self._ranks
        }
        if len(runs) - len(widths) > 1:
            return False
        needed, is_open = len(items) - len(runs) + sum(widths.values()), len(widths) < len(runs)
        if len(actual) < needed or (len(actual) > needed and not is_open):
            raise ShapeError(
                f"{self._operation}: operand {operand.number} has the {len(actual)} axes "
                f"{extents.show(actual)}, but the pattern {operand.pattern!r:.200} needs "
                f"{'at least ' * is_open}{needed}"
            )
        expanded: list[Any] = []
        for at, item in enumerate(items):
            start, width = len(expanded), widths.get(at, len(actual) - needed)
            if isinstance(item, Variadic):
                self._add_run(item, actual[start : start + width], operand.number, start)
            expanded += [None] * width if item is ... or isinstance(item, Variadic) else [item]
        items[:] = expanded
        return True

    def add_axes(self, operand: _Operand) -> None:
        for axis, (item, extent) in enumerate(zip(operand.items, operand.actual, strict=True)):
            place = f"axis {axis} of operand {operand.number}"
            broadcasts = isinstance(item, Broadcastable)
            what = f"{self._operation}: the pattern for {place}"
            if (term := extents.read_extent(item.extent if broadcasts else item, what)) is not None:
                self._add_axis(term, extent, place, broadcasts)

    def _add_axis(self, term: int | Size, extent: Extent, place: str, broadcasts: bool = False) -> None:
        polynomial = to_polynomial(term)
        for symbol in sorted(poly.names(polynomial)):
            self._fallbacks.setdefault(symbol, None)
            if extent is None:
                self._fallbacks[symbol] = UNKNOWN
            elif broadcasts and extent == 1 and self._fallbacks[symbol] is None:
                self._fallbacks[symbol] = 1 if polynomial == poly.atom(symbol) else UNKNOWN
        if extent is not None and not (broadcasts and extent == 1):
            self._equations.append(_Equation(polynomial, extent, place))

    def solve(self) -> dict[str, Any]:
        # Known extents go first, so that they decide symbolic ones; then bare names, which explain best.
        self._equations.sort(
            key=lambda it: (isinstance(it.extent, Size), type(poly.lone_atom(it.term)) is not str)
        )
        seen = set()
        for equation in self._equations:
            if (claim := equation[:2]) in seen:
                continue
            seen.add(claim)
            try:
                self._system.equate(_sought(equation.term), to_polynomial(equation.extent), equation)
            except ShapeError:
                raise ShapeError(f"{self._operation}: {self._conflict(equation)}") from None
        values = {symbol: self._value(poly.atom(symbol)) for symbol in self._fallbacks}
        for equation in self._system.sources:
            self._check(equation, values)
        result: dict[str, Extent | Result] = {}
        for symbol, value in values.items():
            result[name_of(symbol)] = (
                self._fallbacks[symbol] or UNKNOWN if value is None else extents.resolve(value)
            )
        for name, runs in self._runs.items():
            if name in result:
                raise ShapeError(
                    f"{self._operation}: {name!r} is used both for one axis and, as '*{name}', for several"
                )
            result[name] = extents.to_shape(self._operation, _merge_runs(self._operation, name, runs))
        return result

    def _value(self, term: Polynomial) -> int | Size | None:
        """None unless it is decided."""
        try:
            value = self._system.value(_sought(term))
        except ShapeError:  # it divides by zero, or leaves a remainder
            return None
        return None if any(name[0] == _SOUGHT for name in poly.names(value)) else from_polynomial(value)

    def _check(self, equation: _Equation, values: Mapping[str, Extent]) -> None:
        """What the solver leaves: names that it could not decide, and equalities between actual symbols."""
        symbols = sorted(poly.names(equation.term))
        unbound = [symbol for symbol in symbols if values[symbol] is None]
        if unbound and all(self._fallbacks[symbol] is None for symbol in unbound):
            cause = f"that does not decide {' and '.join(unbound)}"
            raise ShapeError(f"{self._operation}: {self._conflict(equation, cause)}")
        # The solver has checked an equation that came to hold only integers.
        is_symbolic = isinstance(equation.extent, Size) or any(isinstance(values[x], Size) for x in symbols)
        expected = self._value(equation.term) if is_symbolic and not unbound else None
        if expected is not None and expected != equation.extent:
            conflict = self._conflict(equation)
            extents.require_equal(self._operation, equation.place, expected, equation.extent, conflict)

    def _conflict(self, equation: _Equation, cause: str = "") -> str:
        claim = f"{equation.place} has extent {equation.extent} and should be {poly.spell(equation.term)}"
        if not equation.term[0]:
            return claim
        unbound = [name for name in sorted(poly.names(equation.term)) if self._value(poly.atom(name)) is None]
        if not cause and (value := self._value(equation.term)) is not None:
            cause = f"that is {value}"
        elif not cause:
            cause = f"no size {' and '.join(unbound)} gives that" if unbound else "that has no value"
        sources = [
            f"{poly.spell(source.term)} = {source.extent} from {source.place}"
            for source in self._system.explain([_sought(equation.term)])
            if source is not equation
        ]
        return f"{claim}, but {cause}{', with ' if sources else ''}{' and '.join(sources)}"


def _merge_runs(operation: str, name: str, runs: list[_Run]) -> list[Extent]:
    """The axes that all the uses of one `*name` stand for."""
    strict = [run for run in runs if not run.broadcasts]
    model = strict[0] if strict else max(runs, key=lambda run: len(run.extents))
    rank = len(model.extents)
    columns: list[list[extents.Claim]] = [[] for _ in range(rank)]
    for run in runs:
        missing = rank - len(run.extents)
        if missing < 0 or (missing and not run.broadcasts):
            raise ShapeError(
                f"{operation}: *{name} is {extents.show(model.extents)} in {extents.describe(model.operand)}"
                f", but {extents.show(run.extents)} in {extents.describe(run.operand)}"
            )
        for at, extent in enumerate(run.extents):
            if not (run.broadcasts and extent == 1):
                columns[missing + at].append((extent, run.operand, run.start + at))
    return [extents.agree(operation, column, stretch=False, subject=f"*{name}") for column in columns]
