"""`match_shapes`: binding the names in patterns from actual shapes.

Every axis becomes an equation. One with a single unbound name is solved for it, which wakes the others that
use that name, so the order of the arguments does not matter and the work is linear in their length. Each
binding remembers its axis, for explaining a conflict.
"""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference import equations, evaluation, extents
from shapetools._inference import polynomial as poly
from shapetools._inference.expression_text import name_of
from shapetools._inference.extents import Extent, ExtentLike, ShapeLike
from shapetools._inference.polynomial import Polynomial
from shapetools._inference.shape_text import UNKNOWN, Broadcastable, Variadic, read_pattern
from shapetools._inference.size import Size, from_polynomial, to_polynomial

OPERATION = "match_shapes"
# Stands for the name being solved for, since an actual shape may be symbolic in that same name.
_SOUGHT = "?"


class _Equation(NamedTuple):
    term: Polynomial
    extent: int | Size
    place: str


class _Run(NamedTuple):
    extents: list[Extent]
    operand: int
    start: int
    broadcasts: bool


def match_shapes(*pairs: tuple[ShapeLike, ShapeLike], **known: ExtentLike) -> dict[str, Any]:
    """The value of each name in (pattern, shape) pairs, such as `("b n d", x.shape), ("d 2*k", w.shape)`.

    A `*name` gets a shape. A name that meets only unknown extents gets -1. Keywords give values in advance.
    """
    matcher = _Matcher()
    for name, value in known.items():
        matcher.add_axis(
            Size.named(name), extents.read_extent(value, f"{OPERATION}: {name}"), f"the keyword {name}"
        )
    for operand, pair in enumerate(pairs):
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{OPERATION} takes (pattern, shape) pairs, not {pair!r:.60}")
        matcher.add_pair(operand, *pair)
    return matcher.solve()


class _Matcher:
    def __init__(self) -> None:
        self._equations: list[_Equation] = []
        self._runs: dict[str, list[_Run]] = {}
        self._fallbacks: dict[str, int | None] = {}  # every name, and its value if nothing decides it
        self._values: dict[str, Polynomial] = {}
        self._places: dict[str, str] = {}

    def add_pair(self, operand: int, pattern: ShapeLike, shape: ShapeLike) -> None:
        items = list(
            read_pattern(pattern)
            if isinstance(pattern, str)
            else extents.read_items(pattern, f"{OPERATION}: pattern {operand}")
        )
        actual = extents.read_shape(OPERATION, shape, operand)
        runs = [at for at, item in enumerate(items) if item is ... or isinstance(item, Variadic)]
        if len(runs) > 1:
            raise ShapeError(f"{OPERATION}: the pattern {pattern!r:.200} has more than one '...' or '*name'")
        width = len(actual) - len(items) + len(runs)
        if width < 0 or (width and not runs):
            raise ShapeError(
                f"{OPERATION}: operand {operand} has the {len(actual)} axes {extents.show(actual)}, but the "
                f"pattern {pattern!r:.200} needs {'at least ' if runs else ''}{len(items) - len(runs)}"
            )
        for start in runs:
            if isinstance(run := items[start], Variadic):
                found = _Run(actual[start : start + width], operand, start, run.broadcasts)
                self._runs.setdefault(run.name, []).append(found)
            items[start : start + 1] = [None] * width
        for axis, (item, extent) in enumerate(zip(items, actual, strict=True)):
            place = f"axis {axis} of operand {operand}"
            broadcasts = isinstance(item, Broadcastable)
            term = extents.read_extent(
                item.extent if isinstance(item, Broadcastable) else item,
                f"{OPERATION}: the pattern for {place}",
            )
            if term is not None:
                self.add_axis(term, extent, place, broadcasts)

    def add_axis(self, term: int | Size, extent: Extent, place: str, broadcasts: bool = False) -> None:
        polynomial = to_polynomial(term)
        for name in sorted(poly.names(polynomial)):
            self._fallbacks.setdefault(name, None)
            if extent is None:
                self._fallbacks[name] = UNKNOWN
            elif broadcasts and extent == 1 and self._fallbacks[name] is None:
                self._fallbacks[name] = 1 if polynomial == poly.atom(name) else UNKNOWN
        if extent is not None and not (broadcasts and extent == 1):
            self._equations.append(_Equation(polynomial, extent, place))

    def solve(self) -> dict[str, Any]:
        # Known extents go first, so that they decide symbolic ones; then bare names, which explain best.
        self._equations.sort(key=lambda it: (isinstance(it.extent, Size), poly.lone_atom(it.term) is None))
        queue = deque(self._equations)
        waiting: dict[str, dict[_Equation, None]] = {}  # ordered sets
        while queue:
            equation = queue.popleft()
            unbound = sorted(poly.names(equation.term) - self._values.keys())
            if len(unbound) == 1 and self._bind(unbound[0], equation):
                queue += waiting.pop(unbound[0], ())
            elif unbound:
                # It can get no further until all but one are bound, so watching two is enough.
                for name in unbound[:2]:
                    waiting.setdefault(name, {})[equation] = None
        for equation in self._equations:
            # Most are a bare name with the value that it was given.
            bare = None if equation.term[1] else poly.lone_atom(equation.term)
            if self._values.get(bare or "") != to_polynomial(equation.extent):
                self._check(equation)
        result: dict[str, Any] = {
            name_of(name): from_polynomial(self._values[name])
            if name in self._values
            else fallback or UNKNOWN
            for name, fallback in self._fallbacks.items()
        }
        for name, runs in self._runs.items():
            if name in result:
                raise ShapeError(
                    f"{OPERATION}: {name!r} is used both for one axis and, as '*{name}', for several"
                )
            result[name] = extents.to_shape(OPERATION, _merge_runs(name, runs))
        return result

    def _bind(self, name: str, equation: _Equation) -> bool:
        """Solve for `name`, if the equation decides it."""
        value: Polynomial | None = to_polynomial(equation.extent)
        if equation.term != poly.atom(name):
            value = self._solution(name, equation)
        if value is not None:
            self._values[name], self._places[name] = value, equation.place
        return value is not None

    def _solution(self, name: str, equation: _Equation) -> Polynomial | None:
        zero = poly.subtract(self._substitute(equation, name), to_polynomial(equation.extent))
        try:
            return equations.solve(zero, _SOUGHT)
        except ShapeError:
            raise self._conflict(equation, f"no size {name} gives that") from None

    def _substitute(self, equation: _Equation, sought: str = "") -> Polynomial:
        values = {name: self._values.get(name) for name in poly.names(equation.term)}
        unbound = {name: poly.atom(_SOUGHT if name == sought else _SOUGHT + name) for name in values}
        try:
            return evaluation.substitute(
                equation.term, {name: values[name] or unbound[name] for name in values}
            )
        except ShapeError as error:
            raise self._conflict(equation, str(error)) from None

    def _check(self, equation: _Equation) -> None:
        expected, extent = from_polynomial(self._substitute(equation)), equation.extent
        if expected == extent:
            return
        unbound = sorted(poly.names(equation.term) - self._values.keys())
        if not extents.can_equal(expected, extent):
            raise self._conflict(equation, "no sizes give that" if unbound else f"that is {expected}")
        if unbound and all(self._fallbacks[name] is None for name in unbound):
            raise self._conflict(equation, f"that does not decide {' and '.join(unbound)}")
        if not unbound and isinstance(expected, Size) and isinstance(extent, Size):
            raise self._conflict(equation, f"that is {expected}")

    def _conflict(self, equation: _Equation, cause: str) -> ShapeError:
        sources = [
            f"{name} = {poly.spell(self._values[name])} from {self._places[name]}"
            for name in sorted(poly.names(equation.term) & self._values.keys())
        ]
        return ShapeError(
            f"{OPERATION}: {equation.place} has extent {equation.extent} and should be "
            f"{poly.spell(equation.term)}, but {cause}{', with ' if sources else ''}{' and '.join(sources)}"
        )


def _merge_runs(name: str, runs: list[_Run]) -> list[Extent]:
    """The axes that all the uses of one `*name` stand for."""
    strict = [run for run in runs if not run.broadcasts]
    model = strict[0] if strict else max(runs, key=lambda run: len(run.extents))
    rank = len(model.extents)
    columns: list[list[extents.Claim]] = [[] for _ in range(rank)]
    for run in runs:
        missing = rank - len(run.extents)
        if missing < 0 or (missing and not run.broadcasts):
            raise ShapeError(
                f"{OPERATION}: *{name} is {extents.show(model.extents)} in operand {model.operand}, "
                f"but {extents.show(run.extents)} in operand {run.operand}"
            )
        for at, extent in enumerate(run.extents):
            if not (run.broadcasts and extent == 1):
                columns[missing + at].append((extent, run.operand, run.start + at))
    return [extents.agree(OPERATION, column, stretch=False, subject=f"*{name}") for column in columns]
