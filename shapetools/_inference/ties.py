"""The solver: variables, and the equations that tie their sizes together.

A dim is a variable, and setting its size or declaring two the same is an equation. `system` brings the
equations of `match_shapes` and of assumptions here too.

A variable is fixed (an int), defined (a `Formula` in other variables) or `Free`. An equation is solved for
one free variable where it can be; otherwise it waits on its variables, and is tried again when one of them
is defined. Per-entry lengths change with each batch, so they are never solved into anything: they hang on
a free variable, with the batch dim that they are tied to, and are put in only when a size is read. That is
why no size can go stale.

Changes are drafted in a `Ledger` and applied together, so a conflict leaves everything as it was.
"""

from __future__ import annotations

import os
from _thread import RLock  # `threading`'s, without the time that it takes to import
from typing import Any, NamedTuple

import numpy as np

from shapetools._errors import ShapeError
from shapetools._inference import bounds, division, equations, evaluation
from shapetools._inference import polynomial as poly
from shapetools._inference.evaluation import IntegerArray
from shapetools._inference.expression_text import is_name, parse_expression
from shapetools._inference.polynomial import Polynomial
from shapetools._inference.size import Size, from_polynomial, to_polynomial

Value = int | Size | IntegerArray

_lock = RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Formula(NamedTuple):
    polynomial: Polynomial
    variables: dict[str, Variable]  # by symbol


class Free(NamedTuple):
    given: Size | IntegerArray | None = None  # the caller's own expression, or this batch's lengths
    zeros: tuple[Formula, ...] = ()  # equations that could not be solved yet
    extents: tuple[Formula, ...] = ()  # definitions of other variables, which must come out whole and >= 0
    batch: Variable | None = (
        None  # the dim that counts the entries, if `given` is lengths that are tied to one
    )


State = int | Formula | Free
UNTOUCHED = Free()


class Variable:
    """Something whose size this module keeps."""

    __slots__ = ("_state", "_symbol")

    def __init__(self, symbol: str) -> None:
        self._symbol = symbol
        self._state: State = UNTOUCHED


def new_symbol(name: str) -> str:
    # Random, not counted, so that a `Size` from another process does not share it.
    return f"{name if name.isidentifier() and is_name(name) else 'dim'}#{os.urandom(6).hex()}"


def formula_of(variable: Variable) -> Formula:
    return Formula(poly.atom(variable._symbol), {variable._symbol: variable})


def _lone_variable(formula: Formula) -> Variable | None:
    return None if formula.polynomial[1] else formula.variables.get(poly.lone_atom(formula.polynomial) or "")


def difference(left: Formula, right: Formula) -> Formula:
    return Formula(poly.subtract(left.polynomial, right.polynomial), left.variables | right.variables)


class Ledger:
    """A context in which to read and change sizes. Leaving it by an exception discards the changes."""

    def __init__(self) -> None:
        self._changes: dict[Variable, State] = {}

    def __enter__(self) -> Ledger:
        _lock.acquire()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                for variable, state in self._changes.items():
                    variable._state = state
        finally:
            _lock.release()

    def _state(self, variable: Variable) -> State:
        return self._changes.get(variable, variable._state)

    def _free(self, variable: Variable) -> Free:
        state = self._state(variable)
        assert isinstance(state, Free)
        return state

    def resolve(self, formula: Formula) -> Formula:
        """In free variables only. The definitions passed through are shortened likewise."""
        stack, done = list(formula.variables.values()), set()
        while stack:  # not recursion: a chain of ties can be long
            variable = stack[-1]
            state = self._state(variable)
            if variable not in done and isinstance(state, Formula):
                if waiting := [other for other in state.variables.values() if other not in done]:
                    stack += waiting
                    continue
                self._set_definition(variable, self._expand(state))
            done.add(stack.pop())
        return self._expand(formula)

    def _set_definition(self, variable: Variable, formula: Formula) -> None:
        self._changes[variable] = formula if formula.polynomial[0] else formula.polynomial[1]

    def _expand(self, formula: Formula) -> Formula:
        values, variables = {}, dict(formula.variables)
        for symbol, variable in formula.variables.items():
            state = self._state(variable)
            if isinstance(state, int):
                values[symbol] = poly.constant(state)
            elif isinstance(state, Formula):
                values[symbol] = state.polynomial
                variables |= state.variables
        polynomial = evaluation.substitute(formula.polynomial, values) if values else formula.polynomial
        used = poly.names(polynomial)
        return Formula(polynomial, {symbol: variables[symbol] for symbol in variables if symbol in used})

    def read(self, formula: Formula) -> Value:
        if variable := _lone_variable(formula):
            if isinstance(state := self._state(variable), int):
                return state
            if isinstance(state, Formula) and not state.variables:
                return from_polynomial(state.polynomial)
        formula = self.resolve(formula)
        waiting = {zero.polynomial: zero for free in self._frees(formula) for zero in free.zeros}
        for zero in map(self.resolve, waiting.values()):
            self._check_zero(zero)  # lengths may have been replaced since
            if not isinstance(self._value(formula), np.ndarray):
                simpler = equations.simplify_by(formula.polynomial, zero.polynomial)
                formula = self._expand(Formula(simpler, formula.variables | zero.variables))
        return self._value(formula)

    def batch(self, formula: Formula) -> Variable | None:
        """The batch dim that the formula's lengths are tied to."""
        return self._batch(self.resolve(formula))

    def _batch(self, formula: Formula) -> Variable | None:
        frees = self._frees(formula)
        if len(counts := {len(free.given) for free in frees if isinstance(free.given, np.ndarray)}) > 1:
            raise ShapeError(f"the lengths are for batches of {min(counts)} and {max(counts)} entries")
        batches = list({free.batch: None for free in frees if free.batch is not None})
        if len(batches) > 1:
            raise ShapeError(
                f"the lengths are tied to different batch dims, {batches[0]!r} and {batches[1]!r}"
            )
        return batches[0] if batches else None

    def _frees(self, formula: Formula) -> list[Free]:
        return [self._free(variable) for variable in formula.variables.values()]

    def _value(self, formula: Formula) -> Value:
        """Of a resolved formula, with what its variables are given."""
        given = dict(zip(formula.variables, [free.given for free in self._frees(formula)], strict=True))
        lengths = {symbol: value for symbol, value in given.items() if isinstance(value, np.ndarray)}
        if lengths and len(lengths) == len(given):
            self._batch(formula)  # raises unless they are of one batch
            return evaluation.evaluate(formula.polynomial, lengths)
        sizes = {symbol: to_polynomial(value) for symbol, value in given.items() if isinstance(value, Size)}
        return from_polynomial(
            evaluation.substitute(formula.polynomial, sizes) if sizes else formula.polynomial
        )

    def _check_zero(self, zero: Formula) -> None:
        value = self._value(zero)
        if isinstance(value, np.ndarray):
            holds = not value.any()
        elif len(zero.variables) > 1 and all(isinstance(free.given, Size) for free in self._frees(zero)):
            holds = value == 0  # as in the shape rules, different symbolic sizes do not agree
        else:
            holds = equations.can_be_zero(to_polynomial(value))
        if not holds:
            raise ShapeError(f"sizes that must be equal differ by {value}")

    def fix(self, formula: Formula, value: Polynomial) -> None:
        """Require that the formula has this value, which has no variables and is not negative."""
        if (variable := _lone_variable(formula)) and self._state(variable) is UNTOUCHED:
            self._set_definition(variable, Formula(value, {}))  # its first use, with nothing to solve
        else:
            self.require_zero(difference(formula, Formula(value, {})))

    def require_zero(self, formula: Formula) -> None:
        pending = [formula]
        while pending:
            zero = self.resolve(pending.pop())
            self._check_zero(zero)
            zero = zero._replace(polynomial=equations.lowest_terms(zero.polynomial))
            solved = self._solve(zero)
            if solved is None:
                self._attach(zero, "zeros")
                continue
            variable, definition = solved
            free = self._free(variable)
            self._set_definition(variable, definition)
            for extent in (definition, *free.extents):
                self._require_extent(self.resolve(extent))
            pending += free.zeros

    def _solve(self, zero: Formula) -> tuple[Variable, Formula] | None:
        """Solve for a variable of which least is known, so that nothing given is lost."""
        by_knowledge: tuple[list[str], ...] = ([], [], [])
        for symbol, free in zip(zero.variables, self._frees(zero), strict=True):
            by_knowledge[0 if free.given is None else 1 if isinstance(free.given, Size) else 2].append(symbol)
        unknown, symbolic, ragged = by_knowledge
        ragged.sort(key=lambda symbol: self._free(zero.variables[symbol]).batch is not None)
        candidates = unknown or symbolic or (ragged if len(ragged) > 1 else [])
        for symbol in candidates:
            linear = equations.isolate(zero.polynomial, symbol)
            # Dividing by another unknown would leave a definition that cannot be solved in its turn.
            if len(zero.variables) == 1 or (linear and _is_usable_slope(linear[0], len(candidates) == 1)):
                value = equations.solve(zero.polynomial, symbol)
                if value is not None:
                    return zero.variables[symbol], self._expand(Formula(value, zero.variables))
        return None

    def _require_extent(self, extent: Formula) -> None:
        if equations.is_negative(extent.polynomial):
            raise ShapeError(f"a dim would have the size {from_polynomial(extent.polynomial)}")
        if poly.calls(extent.polynomial) or not bounds.is_plainly_nonnegative(extent.polynomial):
            self._attach(extent, "extents")

    def _attach(self, formula: Formula, field: str) -> None:
        for variable in formula.variables.values():
            free = self._free(variable)
            attached: Any = getattr(free, field)
            if formula not in attached:
                attached += (formula,)
                self._changes[variable] = free._replace(**{field: attached})

    def give(self, formula: Formula, value: Size | IntegerArray, batch: Variable | None = None) -> None:
        """Hang lengths or an expression on the one free variable that `formula` depends on."""
        formula = self.resolve(formula)
        if not formula.variables and isinstance(value, Size):
            self._check_zero(Formula(poly.subtract(formula.polynomial, to_polynomial(value)), {}))
            return
        if len(formula.variables) != 1:
            raise ShapeError(
                "its size follows from several dims" if formula.variables else "its size is fixed"
            )
        ((symbol, variable),) = formula.variables.items()
        linear = equations.isolate(poly.subtract(formula.polynomial, poly.atom("given")), symbol)
        if linear is None:
            raise ShapeError("that does not decide the size of the dim that it follows from")
        own = from_polynomial(division.divide("/", linear[1], linear[0]))
        assert isinstance(own, Size)
        free = self._free(variable)
        if isinstance(value, Size):
            given = own.substitute(given=value)
            if free.given is not None and not (isinstance(free.given, Size) and free.given == given):
                raise ShapeError("it already has another size")
            self._changes[variable] = free._replace(given=given)
        else:
            lengths = np.asarray(own.evaluate(given=value))
            if (lengths < 0).any():
                raise ShapeError(f"a dim would have the lengths {lengths}")
            self._changes[variable] = free._replace(given=lengths, batch=batch)


def _is_usable_slope(slope: Polynomial, is_only_choice: bool) -> bool:
    return not slope[0] and (is_only_choice or abs(slope[1]) == 1)


def to_plain(state: Formula | Free) -> dict[str, Any]:
    """For pickling: only what is there, with each formula as (text, variables)."""

    def plain(formula: Formula) -> tuple[str, dict[str, Variable]]:
        # A copy, since pickle would hand a shared dict to the second of its variables still unfilled.
        return poly.spell(formula.polynomial), dict(formula.variables)

    if isinstance(state, Formula):
        return {"definition": plain(state)}
    formulas = {"zeros": state.zeros, "extents": state.extents}
    fields: dict[str, Any] = {field: list(map(plain, found)) for field, found in formulas.items() if found}
    if state.given is not None:
        fields["given"] = state.given if isinstance(state.given, Size) else state.given.tolist()
    if state.batch is not None:
        fields["batch"] = state.batch
    return fields


def from_plain(fields: dict[str, Any]) -> Formula | Free:
    def formula(plain: tuple[str, dict[str, Variable]]) -> Formula:
        text, variables = plain
        # The loaded variables are new ones, so they must not share the symbols of those that were pickled.
        renaming = {old: poly.atom(variable._symbol) for old, variable in variables.items()}
        renamed = {variable._symbol: variable for variable in variables.values()}
        return Formula(evaluation.substitute(parse_expression(text), renaming), renamed)

    if "definition" in fields:
        return formula(fields["definition"])
    given = fields.get("given")
    zeros, extents = (tuple(map(formula, fields.get(field, ()))) for field in ("zeros", "extents"))
    if isinstance(given, list):
        given = np.array(given, np.int64)
    return Free(given, zeros, extents, fields.get("batch"))
