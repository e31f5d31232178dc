"""`Dim`: an axis with an identity, a name and a size.

A dim made by name is compared by identity. A dim made by arithmetic is compared by its layout, which refers
to the dims it is made from but not to their sizes; `ties` works its size out whenever it is read. So the
cache of arithmetic holds nothing that could go stale, and losing it changes no answer.

Index values and masks are bound arrays, which are a later layer. It fills in `Dim._arrays` as it loads.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapetools._errors import ShapeError
from shapetools._inference import equations, evaluation, layout, ties
from shapetools._inference import polynomial as poly
from shapetools._inference.evaluation import IntegerArray
from shapetools._inference.expression_text import clean
from shapetools._inference.layout import Layout
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._inference.ties import Formula, Ledger, Value

if TYPE_CHECKING:
    from shapetools._bound.array import BoundArray

SizeLike = SupportsIndex | Size | ArrayLike  # a bound array is an `ArrayLike`
Combine = Callable[[Layout, Layout], Layout]
Operator = Callable[["Dim", "Dim | SupportsIndex"], "Dim"]

MAX_CACHED = 4096
# A token is a bare object that stands for a dim, so neither keys nor values keep a dim alive.
_cache: dict[tuple[Combine, object, object], tuple[weakref.ref[Dim], object]] = {}


class Lengths(NamedTuple):
    """One length for each entry of a batch."""

    values: IntegerArray
    batch: Dim | None  # the dim that counts the entries, if they are tied to one


class Arrays(Protocol):
    """What a dim needs of bound arrays."""

    def index_values(self, dim: Dim) -> BoundArray: ...
    def compare(self, ufunc: np.ufunc, dim: Dim, other: object) -> BoundArray: ...
    def read_lengths(self, dim: Dim, size: object) -> Lengths: ...


def _combine(combine: Combine, left: Dim | int, right: Dim | int) -> Dim:
    key = (combine, getattr(left, "_token", left), getattr(right, "_token", right))
    cached = _cache.get(key)
    result = cached[0]() if cached else None
    if result is None:
        # A result made again takes its old token, so that what was derived from it is still found.
        token = cached[1] if cached else object()
        result = _from_layout(combine(_layout_of(left), _layout_of(right)), token)
        if len(_cache) >= MAX_CACHED:
            _cache.clear()  # one step, so safe under threads
        _cache[key] = weakref.ref(result), token
    return result


def _operator(combine: Combine, *, is_reflected: bool = False, is_exact: bool = False) -> Operator:
    def operator(self: Dim, other: Any) -> Any:
        operand = other if isinstance(other, Dim) else evaluation.as_integer(other)
        if operand is None:
            return NotImplemented
        result = _combine(combine, operand, self) if is_reflected else _combine(combine, self, operand)
        if is_exact:
            result._read()  # raises now if the sizes are known and leave a remainder
        return result

    return operator


def _method(combine: Combine, summary: str, example: str, result: str, *, is_exact: bool = False) -> Operator:
    operator = _operator(combine, is_exact=is_exact)

    def method(self: Dim, other: Dim | SupportsIndex) -> Dim:
        result = operator(self, other)
        if result is NotImplemented:
            raise TypeError(f"expected a Dim or an integer, not {other!r:.60}")
        return result

    method.__doc__ = f"""{summary}

        Examples
        --------
        >>> import shapetools as st
        >>> a, b = st.dims("a b", [2, 3])
        >>> {example}
        {result}
        """
    return method


def _ordering(ufunc: np.ufunc) -> Callable[[Dim, Dim | Size | ArrayLike], BoundArray]:
    return lambda self, other: self._arrays.compare(ufunc, self, other)


_floordiv, _div_left, _div_right, _ceildiv_left, _ceildiv_right = (
    partial(layout.divide, operation)
    for operation in ("floordiv_right", "div_left", "div_right", "ceildiv_left", "ceildiv_right")
)


class Dim(ties.Variable):
    """An axis. Two dims are different axes even if their names and sizes are the same.

    Arithmetic with dims and integers keeps order: `a + b` is `a` followed by `b`, and `a * b` is one axis
    with `a` outermost. A comparison is a mask over index values. `==` and `!=` also have a truth value,
    which says whether the two are the same axis.

    Parameters
    ----------
    name : str
        Only for display.
    size : int, Size, sequence of int or BoundArray, optional
        See `size`. By default, the extent of the first axis that the dim is bound to.

    Examples
    --------
    >>> import shapetools as st
    >>> i, j = st.Dim("i", 2), st.Dim("j", 3)
    >>> i * j + 1
    Dim('i*j+1', size=7)
    >>> bool(i == j)
    False
    >>> (i == j).order(i, j).astype(int).tolist()
    [[1, 0, 0], [0, 1, 0]]
    """

    __module__ = "shapetools"
    __slots__ = ("__weakref__", "_name", "_token")
    __array_ufunc__ = None  # so that a NumPy integer on the left defers to us
    _arrays: ClassVar[Arrays]

    def __init__(self, name: str, size: SizeLike | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a dim's name must be a string, not {name!r:.60}; write Dim(name, size)")
        super().__init__(ties.new_symbol(name))
        self._name = str.__str__(name)
        self._token = object()
        if size is not None:
            self.size = size

    @property
    def name(self) -> str:
        """The name, or for the result of arithmetic its expression.

        Examples
        --------
        >>> import shapetools as st
        >>> (st.Dim("time") + 1).name
        'time+1'
        """
        return self._name

    @property
    def size(self) -> int | Size | NDArray[np.int64]:
        """An int, a `Size` while it is unknown, or an array with one length per batch entry.

        An int can be set once. Lengths can be replaced for each batch. Lengths that are given as a bound
        array are tied to its dim, and reductions then leave the padding out.

        Examples
        --------
        >>> import shapetools as st
        >>> batch, time = st.dims("batch time")
        >>> time.size = st.bind([1, 3])[batch]
        >>> batch.size, time.size
        (2, array([1, 3]))
        """
        return self._read()

    @size.setter
    def size(self, size: SizeLike) -> None:
        set_sizes({self: _read_size(self, size)})

    @property
    def is_known(self) -> bool:
        """Whether the size is an int or per-entry lengths.

        Examples
        --------
        >>> import shapetools as st
        >>> st.Dim("i").is_known, st.Dim("j", 3).is_known
        (False, True)
        """
        return not isinstance(self._read(), Size)

    @property
    def max_size(self) -> int | Size:
        """The extent of this axis in an array: the size, or the greatest of the lengths.

        Examples
        --------
        >>> import shapetools as st
        >>> st.Dim("time", [1, 3]).max_size
        3
        """
        size = self._read()
        return size if isinstance(size, (int, Size)) else int(size.max(initial=0))

    def mask(self) -> NDArray[np.bool_]:
        """True at the positions within each length: (entries, max_size), or (size,) for an int size.

        Examples
        --------
        >>> import shapetools as st
        >>> st.Dim("time", [1, 2]).mask().tolist()
        [[True, False], [True, True]]
        """
        size = self._read()
        if isinstance(size, Size):
            raise ShapeError(f"dim {self.name!r} has no mask, because its size is not known")
        lengths = np.asarray(size)
        return np.arange(lengths.max(initial=0)) < lengths[..., None]

    def arange(self) -> BoundArray:
        """The index values along this dim, as a bound array.

        Examples
        --------
        >>> import shapetools as st
        >>> i = st.Dim("i", 3)
        >>> (i.arange() + 1).order(i)
        array([1, 2, 3])
        """
        return self._arrays.index_values(self)

    def declare_same_as(self, other: Dim) -> None:
        """Tie the two sizes together for good. The dims stay different axes.

        Raises
        ------
        ShapeError
            If the sizes cannot be equal. Nothing is changed then.

        Examples
        --------
        >>> import shapetools as st
        >>> half, whole = st.Dim("half"), st.Dim("whole", 10)
        >>> whole.declare_same_as(2 * half)
        >>> half.size
        5
        """
        if not isinstance(other, Dim):
            raise TypeError(f"declare_same_as takes a Dim, not {other!r:.60}")
        # The ledger solves for the first dim that it can, and a plain dim should follow a derived one.
        first, second = (other, self) if isinstance(self, DerivedDim) else (self, other)
        try:
            with Ledger() as ledger:
                ledger.require_zero(ties.difference(first._formula(), second._formula()))
        except ShapeError as error:
            raise ShapeError(f"cannot declare {self!r} the same as {other!r}: {error}") from None

    __add__ = _operator(layout.add)
    __radd__ = _operator(layout.add, is_reflected=True)
    __sub__ = _operator(layout.subtract_right)
    __rsub__ = _operator(layout.subtract_right, is_reflected=True)
    __mul__ = _operator(layout.multiply)
    __rmul__ = _operator(layout.multiply, is_reflected=True)
    __floordiv__ = _operator(_floordiv)
    __rfloordiv__ = _operator(_floordiv, is_reflected=True)
    __truediv__ = _operator(_div_right, is_exact=True)
    __rtruediv__ = _operator(_div_right, is_reflected=True, is_exact=True)
    sub_left = _method(
        layout.subtract_left, "Remove `other` from the front.", "(a + b).sub_left(a) is b", "True"
    )
    sub_right = _method(
        layout.subtract_right,
        "Remove `other` from the end, as `-` does.",
        "(a + b).sub_right(b) is a",
        "True",
    )
    div_left = _method(
        _div_left, "Divide exactly by an outer factor.", "(a * b).div_left(a) is b", "True", is_exact=True
    )
    div_right = _method(
        _div_right,
        "Divide exactly by an inner factor, as `/` does.",
        "(a * b).div_right(b) is a",
        "True",
        is_exact=True,
    )
    ceildiv_left = _method(
        _ceildiv_left, "Divide by an outer factor, rounding up.", "b.ceildiv_left(a).size", "2"
    )
    ceildiv_right = _method(
        _ceildiv_right, "Divide by an inner factor, rounding up.", "b.ceildiv_right(a).size", "2"
    )

    __lt__ = _ordering(np.less)
    __le__ = _ordering(np.less_equal)
    __gt__ = _ordering(np.greater)
    __ge__ = _ordering(np.greater_equal)

    def __eq__(self, other: object) -> BoundArray:  # type: ignore[override]
        return self._arrays.compare(np.equal, self, other)

    def __ne__(self, other: object) -> BoundArray:  # type: ignore[override]
        return self._arrays.compare(np.not_equal, self, other)

    __hash__ = object.__hash__

    def _is_same_axis(self, other: object) -> bool:
        return self is other

    def __neg__(self) -> Dim:
        return _combine(layout.multiply, -1, self)

    def _formula(self) -> Formula:
        return ties.formula_of(self)

    def _read(self) -> Value:
        if type(self._state) is int:  # final, so it needs no lock
            return self._state
        if self._state is ties.UNTOUCHED and type(self) is Dim:
            return from_polynomial(poly.atom(self._symbol))
        try:
            with Ledger() as ledger:
                return ledger.read(self._formula())
        except ShapeError as error:
            raise type(error)(f"dim {self.name!r:.200} has no size: {error}") from None

    def _lengths(self) -> Lengths | None:
        """None unless the size is per-entry lengths."""
        if type(self._state) is int:
            return None
        with Ledger():  # so that the two come from the same batch
            size = self._read()
            return Lengths(size, self._batch()) if isinstance(size, np.ndarray) else None

    def _batch(self) -> Any:
        with Ledger() as ledger:
            return ledger.batch(self._formula())

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        try:
            size = self._read()
        except ShapeError:
            return f"Dim({self.name!r}, size=<in conflict>)"
        if isinstance(size, Size) and any("#" in name for name in size.names):
            return f"Dim({self.name!r})"
        shown = np.array2string(size, separator=", ") if isinstance(size, np.ndarray) else repr(size)
        if isinstance(size, np.ndarray) and (batch := self._batch()) is not None:
            shown = f"bind({shown})[{batch}]"
        return f"Dim({self.name!r}, size={shown})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        with Ledger() as ledger:
            ledger.resolve(self._formula())  # shortens a chain of ties, which pickle would recurse along
        state = self._state
        if isinstance(state, int):
            return Dim, (self._name, state)
        return Dim, (self._name,), ties.to_plain(state) or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = ties.from_plain(state)

    @classmethod
    def _restore(cls, plain: Layout) -> Dim:
        """Pickles of derived dims name this method."""
        return _from_layout(layout.from_plain(plain), object())


class DerivedDim(Dim):
    """The result of arithmetic. Being a subclass leaves plain dims with `object`'s fast hash."""

    __slots__ = ("_cached_formula", "_hash", "_layout")

    def __init__(self, parts: Layout, token: object) -> None:
        self._layout = parts
        self._token = token
        self._state = ties.UNTOUCHED  # for good: the size comes from the formula
        self._cached_formula: Formula | None = None
        self._hash: int | None = None

    @property
    def name(self) -> str:
        return layout.spell(self._layout)

    def _formula(self) -> Formula:
        if self._cached_formula is None:
            try:
                self._cached_formula = _formula_of(self._layout, ties.formula_of)
            except ShapeError:
                # It may fit the limits once the sizes that are final stand in for their symbols.
                with Ledger() as ledger:
                    self._cached_formula = _formula_of(
                        self._layout, lambda leaf: ledger.resolve(ties.formula_of(leaf))
                    )
        return self._cached_formula

    def _is_same_axis(self, other: object) -> bool:
        return isinstance(other, DerivedDim) and self._layout == other._layout

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self._layout)
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Dim._restore, (layout.to_plain(self._layout),)


def _formula_of(parts: Layout, formula_of_leaf: Callable[[Dim], Formula]) -> Formula:
    variables: dict[str, ties.Variable] = {}

    def polynomial_of(leaf: Dim) -> poly.Polynomial:
        formula = formula_of_leaf(leaf)
        variables.update(formula.variables)
        return formula.polynomial

    return Formula(layout.size(parts, polynomial_of), variables)


def _layout_of(operand: Dim | int) -> Layout:
    if isinstance(operand, int):
        return layout.of_integer(operand)
    return operand._layout if isinstance(operand, DerivedDim) else layout.of_factor(operand)


def _from_layout(parts: Layout, token: object) -> Dim:
    layout.measure(parts)
    factor = layout.lone_factor(parts)
    return factor if isinstance(factor, Dim) else DerivedDim(parts, token)


def _read_size(dim: Dim, size: Any) -> int | Size | Lengths:
    if isinstance(size, Size):
        value = from_polynomial(to_polynomial(size))
    elif not isinstance(size, np.ndarray) and (integer := evaluation.as_integer(size)) is not None:
        value = integer
    else:
        lengths = dim._arrays.read_lengths(dim, size)
        if lengths.values.ndim == 1:
            return lengths
        if lengths.values.ndim:
            raise ShapeError(
                f"dim {dim.name!r} needs one length per batch entry, not the shape {lengths.values.shape}"
            )
        value = int(lengths.values)
    if equations.is_negative(to_polynomial(value)):
        raise ShapeError(f"dim {dim.name!r} cannot have the negative size {value}")
    return value


def set_sizes(sizes: Mapping[Dim, int | Size | Lengths]) -> None:
    """Set them all, or raise and set none."""
    with Ledger() as ledger:
        for dim, size in sizes.items():
            try:
                if isinstance(size, int):
                    ledger.fix(dim._formula(), poly.constant(size))
                elif isinstance(size, Size):
                    ledger.give(dim._formula(), size)
                else:
                    ledger.give(dim._formula(), size.values, size.batch)
            except ShapeError as error:
                shown = size.values if isinstance(size, Lengths) else size
                raise ShapeError(f"cannot give {dim!r} the size {shown}: {error}") from None


def dims(names: str | Iterable[str], sizes: Iterable[SizeLike | None] | None = None) -> tuple[Dim, ...]:
    """New dims, always as a tuple.

    Parameters
    ----------
    names : str or iterable of str
        In one string, spaces or commas separate the names.
    sizes : iterable, optional
        For each name, what `Dim.size` takes, or None.

    Returns
    -------
    tuple of Dim

    Examples
    --------
    >>> import shapetools as st
    >>> st.dims("i j", [2, None])
    (Dim('i', size=2), Dim('j'))
    """
    if not isinstance(names, Iterable):
        raise TypeError(f'dims takes names, as in dims("i j"), not {names!r:.60}')
    words = clean(names).replace(",", " ").split() if isinstance(names, str) else list(names)
    given = [None] * len(words) if sizes is None else list(sizes)
    if len(given) != len(words):
        raise ShapeError(f"dims got {len(words)} names, but {len(given)} sizes")
    return tuple(map(Dim, words, given))
