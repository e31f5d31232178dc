"""`assumptions`: a block in which extents that may be equal are taken to be.

The block is a context variable, so it belongs to one thread or task, and to the tasks that it starts. A rule
holds the block's lock, and takes back what it assumed if it fails.
"""

from __future__ import annotations

from _thread import RLock  # `threading`'s, without the time that it takes to import
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, SupportsIndex, TypeVar, final

from shapetools._errors import ShapeError
from shapetools._inference.polynomial import Polynomial
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._inference.system import System

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Assumption(NamedTuple):
    """An equality that a rule needed.

    Attributes
    ----------
    left, right : int or Size
    operation : str
        The rule's name.
    place : str
        The axes that met.

    Examples
    --------
    >>> with st.assumptions() as assumed:
    ...     _ = st.concat_shape(["2, n", "3, 5"])
    >>> print(*assumed)
    n == 5 (concat_shape: axis 1 of operand 0 and axis 1 of operand 1)
    """

    left: int | Size
    right: int | Size
    operation: str
    place: str

    def __str__(self) -> str:
        return f"{self.left} == {self.right} ({self.operation}: {self.place})"


Assumption.__module__ = "shapetools"


@final
class Assumptions:
    """What a block of `assumptions` has assumed: an `Assumption` for each equality, in order.

    Examples
    --------
    >>> with st.assumptions() as assumed:
    ...     _ = st.broadcast_shapes("n", "m")
    >>> [(each.left, each.right, each.operation) for each in assumed]
    [(Size('n'), Size('m'), 'broadcast_shapes')]
    """

    __module__ = "shapetools"

    def __init__(self, assumed: Iterable[Assumption] = ()) -> None:
        self._lock = RLock()
        self._used: list[Polynomial] = []  # the extents that the running rule has had changed or refused
        self._restart(assumed)

    def __iter__(self) -> Iterator[Assumption]:
        with self._lock:
            return iter(self._system.sources.copy())

    def __len__(self) -> int:
        return len(self._system.sources)

    def __repr__(self) -> str:
        return f"<Assumptions: {', '.join(f'{each.left} == {each.right}' for each in self) or 'none'}>"

    def __reduce__(self) -> tuple[type[Assumptions], tuple[list[Assumption]]]:
        return Assumptions, (list(self),)

    def hold(self, values: Mapping[Any, SupportsIndex] | None = None, /, **named: SupportsIndex) -> bool:
        """Whether every assumption is true at these sizes, which are given as to `Size.substitute`.

        Raises
        ------
        ShapeError
            If the answer depends on a name that has no value.

        Examples
        --------
        >>> with st.assumptions() as assumed:
        ...     _ = st.broadcast_shapes("n", "min(n, 512)")
        >>> assumed.hold(n=12), assumed.hold(n=600)
        (True, False)
        """
        try:
            gaps = [Size(each.left - each.right).substitute(values, **named) for each in self]
        except ShapeError:  # a division leaves a remainder, or is by zero
            return False
        if any(not gap.names and gap != 0 for gap in gaps):
            return False
        if missing := sorted({name for gap in gaps for name in gap.names}):
            raise ShapeError(f"cannot check the assumptions without a value for {', '.join(missing):.200}")
        return True

    def _restart(self, assumed: Iterable[Assumption]) -> None:
        self._system: System[Assumption] = System()
        for each in assumed:
            self._system.equate(to_polynomial(each.left), to_polynomial(each.right), each)

    def _resolve(self, size: Size) -> int | Size:
        with self._lock:
            polynomial = to_polynomial(size)
            value = self._system.value(polynomial)
            if value == polynomial:
                return size
            self._used.append(polynomial)
            return from_polynomial(value)

    def _take(self, assumption: Assumption) -> bool:
        """False if it contradicts the others."""
        left, right = to_polynomial(assumption.left), to_polynomial(assumption.right)
        self._used += left, right
        try:
            if self._resolve(Size(assumption.left - assumption.right)) != 0:
                self._system.equate(left, right, assumption)
        except ShapeError:
            return False
        return True

    def _run(self, call: Callable[[], Returned]) -> Returned:
        with self._lock:
            count, self._used = len(self), []
            try:
                return call()
            except BaseException as error:
                if isinstance(error, ShapeError) and (causes := self._system.explain(self._used)):
                    error.args = (f"{error}, given {' and '.join(map(str, causes))}",)
                if len(self) > count:
                    self._restart(self._system.sources[:count])
                self._used = []
                raise


current: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


@contextmanager
def assumptions() -> Iterator[Assumptions]:
    """A block in which the shape rules take extents that meet, and may be equal, to be equal.

    Later rules use each equality, and one that contradicts earlier ones is an error that names them. A symbol
    is never assumed to be a 1 that broadcasts. An inner block starts with the outer one's equalities, and
    adds none to it.

    Yields
    ------
    Assumptions

    Examples
    --------
    >>> with st.assumptions() as assumed:
    ...     st.matmul_shape("b, n", "m, 2*m")
    (Size('b'), Size('2*n'))
    >>> assumed
    <Assumptions: n == m>
    """
    assumed = Assumptions(current.get() or ())
    token = current.set(assumed)
    try:
        yield assumed
    finally:
        current.reset(token)


def rule(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Mark a shape rule. If it fails it assumes nothing, and its error names the assumptions that it used."""

    @wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        assumed = current.get()
        if assumed is None:
            return function(*arguments, **options)
        return assumed._run(lambda: function(*arguments, **options))

    return run
