"""`BoundArray`: Python's operators and NumPy's protocols, over a labelled array or a lazy expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from shapetools._bound import deferral, functions, indexing, memory, padding, reductions
from shapetools._bound.conversion import as_array
from shapetools._bound.deferral import PYTHON_NUMBERS
from shapetools._bound.expression import Expression, of_gather
from shapetools._bound.functions import Function, Operand, Result
from shapetools._bound.gather import Gather
from shapetools._bound.labelled import Labelled, positional_shape
from shapetools._bound.methods import Axes, Axis, NumPyMethods
from shapetools._bound.padding import NO_PADDING, Padded, Padding
from shapetools._einsum.functions import snapshot
from shapetools._inference.dim import Dim
from shapetools._inference.size import Size

Index = Dim | Sequence[Dim] | SupportsIndex | slice | EllipsisType | ArrayLike | None
Unary = Callable[["BoundArray"], "BoundArray"]
Binary = Callable[["BoundArray", ArrayLike | Size], "BoundArray"]


def _unary(ufunc: np.ufunc) -> Unary:
    return lambda self: _call_ufunc(ufunc, (self,), {})


def _binary(ufunc: np.ufunc) -> Binary:
    return lambda self, other: _call_ufunc(ufunc, (self, other), {})


def _with_reflection(ufunc: np.ufunc) -> tuple[Binary, Binary]:
    return _binary(ufunc), lambda self, other: _call_ufunc(ufunc, (other, self), {})


def _comparison(ufunc: np.ufunc) -> Callable[[BoundArray, object], BoundArray]:
    """Only here does a dim stand for its index values, since comparing means nothing else for an axis."""
    return lambda self, other: _call_ufunc(
        ufunc, (self, other.arange() if isinstance(other, Dim) else other), {}
    )


class BoundArray(NumPyMethods):
    """An array with dims. It acts as its positional axes would inside loops over those dims.

    Make one with `bind`. It is never written to: `x += y` rebinds `x`. A result that has no dims is NumPy's
    array or scalar instead. Types cannot count dims, so the annotations say that `order` leaves none, and
    that every other operation leaves some.

    Examples
    --------
    >>> import shapetools as st
    >>> i, j = st.dims("i j")
    >>> outer = st.bind([1, 2])[i] * st.bind([3, 4, 5])[j]
    >>> outer
    BoundArray(dims=(i=2, j=3), shape=(), dtype=int64)
    >>> outer.sum(j).order(i)
    array([12, 24])
    """

    __module__ = "shapetools"
    __slots__ = ("_padding", "_value")

    def __init__(self, value: Labelled | Expression, padded: Padding = NO_PADDING) -> None:
        self._value = value
        self._padding = padded

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The dims, in order of first appearance.

        Examples
        --------
        >>> import shapetools as st
        >>> st.bind([[1, 2, 3]])[st.Dim("i")].dims
        (Dim('i', size=1),)
        """
        return self._value.dims

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents of the positional axes.

        Examples
        --------
        >>> import shapetools as st
        >>> st.bind([[1, 2, 3]])[st.Dim("i")].shape
        (3,)
        """
        return positional_shape(self._value)

    @property
    def ndim(self) -> int:
        """The number of positional axes.

        Examples
        --------
        >>> import shapetools as st
        >>> st.bind([[1, 2, 3]])[st.Dim("i")].ndim
        1
        """
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements.

        Examples
        --------
        >>> import shapetools as st
        >>> (st.bind([1, 2])[st.Dim("i")] * 0.5).dtype
        dtype('float64')
        """
        return self._value.dtype

    def __getitem__(self, key: Index | tuple[Index, ...]) -> BoundArray:
        items = key if isinstance(key, tuple) else (key,)
        value = self._value.compute()
        plain = indexing.bind_plainly(value, items)
        return BoundArray(plain, self._padding) if plain else _index(value, self._padding, items)

    def order(self, *axes: Axis | Sequence[Axis]) -> NDArray[Any]:
        """Turn dims into the leading positional axes.

        Parameters
        ----------
        *axes : Dim, int or tuple of them
            A tuple merges its dims, the first outermost. An int moves a positional axis.

        Returns
        -------
        ndarray or BoundArray
            A bound array if other dims stay bound. It is a view where it can be.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 2], [3, 4]])[i, j].order((j, i))
        array([1, 3, 2, 4])
        """
        ordered: NDArray[Any] = _wrap(*self._ordered(axes, "order"))  # type: ignore[assignment]
        return ordered

    def _ordered(self, axes: Sequence[Any], operation: str) -> tuple[Labelled, Padding]:
        value, padded = self._value.compute(), self._padding
        ordered = indexing.order(value, axes, operation)
        return ordered, padded and padding.left_by(padded, value.dims, ordered.dims, is_reduction=False)

    def index(self, dim: Axis | Sequence[Axis], key: Index) -> BoundArray:
        """Index a dim as if it were the first positional axis.

        Parameters
        ----------
        dim : Dim or tuple of Dim
            A tuple is merged first.
        key
            Anything that indexes one axis. Along per-entry lengths, -1 is each entry's last element.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 2], [3, 4]])[i, j].index(j, -1).order(i)
        array([2, 4])
        """
        if isinstance(dim, Dim) and dim in self._padding and not self._padding[dim].is_whole(self.dims):
            indices = indexing.as_indices(_as_index(key))
            if indices is not None:
                joined = _joined_padding((self, key))
                within = padding.within_lengths(indices, dim, self._padding[dim], _joined_padding([key]))
                key = key if within is indices else _wrap(within, joined)
        return _index(*self._ordered([dim], "index"), [key])

    def astype(self, dtype: DTypeLike) -> BoundArray:
        """A copy with another dtype.

        Examples
        --------
        >>> import shapetools as st
        >>> i = st.Dim("i")
        >>> st.bind([1.5, 2.5])[i].astype(int).order(i)
        array([1, 2])
        """
        return _elementwise(lambda array: array.astype(dtype), [self], {})

    def _apply(self, function: Function, *arguments: Any) -> Any:
        return _elementwise(function, (self, *arguments), {})

    def _along(self, function: Function, axis: Axes, options: dict[str, Any]) -> Any:
        where, padded = None, self._padding
        if options:
            _refuse_out(options)
            if "where" in options:
                mask = bind(options.pop("where"))
                where, padded = mask._value, _joined_padding((self, mask))
        return _wrap(*reductions.apply(function, self._value, padded, axis, options, where))

    def __mul__(self, other: ArrayLike | Size) -> BoundArray:
        return _multiply(self, other)

    def __rmul__(self, other: ArrayLike | Size) -> BoundArray:
        return _multiply(other, self)

    def __divmod__(self, other: ArrayLike | Size) -> tuple[BoundArray, BoundArray]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike | Size) -> tuple[BoundArray, BoundArray]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    __add__, __radd__ = _with_reflection(np.add)
    __sub__, __rsub__ = _with_reflection(np.subtract)
    __matmul__, __rmatmul__ = _with_reflection(np.matmul)
    __truediv__, __rtruediv__ = _with_reflection(np.true_divide)
    __floordiv__, __rfloordiv__ = _with_reflection(np.floor_divide)
    __mod__, __rmod__ = _with_reflection(np.remainder)
    __pow__, __rpow__ = _with_reflection(np.power)
    __lshift__, __rlshift__ = _with_reflection(np.left_shift)
    __rshift__, __rrshift__ = _with_reflection(np.right_shift)
    __and__, __rand__ = _with_reflection(np.bitwise_and)
    __or__, __ror__ = _with_reflection(np.bitwise_or)
    __xor__, __rxor__ = _with_reflection(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_comparison, (np.equal, np.not_equal))  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        _refuse_out(options)
        if method == "__call__":
            if ufunc is np.multiply and not options:
                return _multiply(*operands)
            return _call_ufunc(ufunc, operands, options)
        if method in ("reduce", "accumulate"):
            return bind(operands[0])._along(getattr(ufunc, method), options.pop("axis", 0), options)
        raise TypeError(f"{ufunc.__name__}.{method} does not take bound arrays; order() their dims first")

    def __array_function__(
        self, function: Function, types: object, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        if function not in functions.SUPPORTED:
            name = f"{function.__module__}.{function.__name__}"
            raise TypeError(f"{name} does not take bound arrays; order() their dims first")
        options = dict(keywords)
        _refuse_out(options)
        if function in functions.ELEMENTWISE:
            if function is np.where and len(arguments) == 1:
                raise TypeError("np.where needs all three arguments with bound arrays")
            if len(arguments) > functions.ELEMENTWISE[function]:
                _refuse_out({"out": arguments[-1]})
            return _elementwise(function, arguments, options)
        operand, *rest = arguments or [options.pop("a", None)]
        if len(rest) == 2 and function in (np.sum, np.mean):
            options["dtype"] = rest.pop()
        if len(rest) > 1:
            raise TypeError(
                f"with bound arrays, {function.__name__} takes arguments after the axis by keyword"
            )
        axis = rest[0] if rest else options.pop("axis", functions.SCANS.get(function))
        return bind(operand)._along(function, axis, options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._plain("become a NumPy array").exposed(), dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self._plain("be true or false").array)

    def __float__(self) -> float:
        return float(self._plain("become a float").array)

    def __int__(self) -> int:
        return int(self._plain("become an int").array)

    def _plain(self, action: str) -> Labelled:
        if self.dims:
            raise TypeError(f"{self!r:.200} cannot {action} while it has dims; reduce or order() them first")
        return self._value.compute()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r:.200} has no positional axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[BoundArray]:
        return (self[at] for at in range(len(self)))

    def __repr__(self) -> str:
        dims = ", ".join(
            f"{dim.name}={extent}" for dim, extent in zip(self.dims, self._value.extents, strict=False)
        )
        return f"BoundArray(dims=({dims}), shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._value.compute()
        padded = [(dim, *lengths) for dim, lengths in self._padding.items()]
        return BoundArray._restore, (value.exposed(), value.dims, padded)

    @classmethod
    def _restore(
        cls, array: NDArray[Any], dims: tuple[Dim, ...], padded: list[tuple[Any, ...]] | None = None
    ) -> BoundArray:
        """Pickles name this method. Those of 0.1.0 give no `padded`."""
        found = padding.of_dims(dims) if padded is None else {dim: Padded(*rest) for dim, *rest in padded}
        view, owner = memory.borrow(array)
        return cls(Labelled(view, dims, owner), found)


def bind(array: ArrayLike | BoundArray, copy: bool | None = None) -> BoundArray:
    """An array that can be indexed with dims, as in `bind(A)[i, j]`.

    Parameters
    ----------
    array : array_like
        Its values are not read yet, unless `copy` is True.
    copy : bool, optional
        By default the result is a view, and a lazy operation copies it if you could still change it. False
        is your promise not to change it, so nothing copies it. True copies it now, and never again.

    Returns
    -------
    BoundArray

    Raises
    ------
    TypeError
        If a plain array would lose some of its meaning, such as a mask or a unit.

    Examples
    --------
    >>> import numpy as np, shapetools as st
    >>> i, w = st.Dim("i"), np.ones(2)
    >>> squares = st.bind(w)[i] * st.bind(w)[i]
    >>> w -= 1
    >>> float(squares.sum(i))
    2.0
    """
    if copy is None:
        if isinstance(array, BoundArray):
            return array
        view, owner = memory.borrow(as_array(array))
        return BoundArray(Labelled(view, (), owner))
    bound = (
        array if isinstance(array, BoundArray) else BoundArray(Labelled(as_array(array), (), memory.EXPOSED))
    )
    value = bound._value
    if isinstance(value, Labelled):  # a lazy expression has its own values already
        value = (
            Labelled(snapshot(value.array), value.dims)
            if copy
            else Labelled(value.array, value.dims, memory.PROMISED)
        )
    return BoundArray(value, bound._padding)


def _wrap(value: Any, padded: Padding) -> BoundArray:
    """Of a `Labelled` or an `Expression`. A `BoundArray` while dims remain; see there for the annotation."""
    if value.dims:
        return BoundArray(value, padded and {dim: padded[dim] for dim in value.dims if dim in padded})
    plain = value.compute()
    return plain.exposed() if plain.extents else plain.array[()]  # type: ignore[no-any-return]


def _joined_padding(operands: Iterable[Any]) -> Padding:
    joined = NO_PADDING
    for operand in operands:
        if isinstance(operand, BoundArray) and (padded := operand._padding):
            joined = padding.join([joined, padded])
    return joined


def _lazy(operand: Any) -> Labelled | Expression | complex | None:
    if isinstance(operand, BoundArray):
        return operand._value
    if operand is None or type(operand) in PYTHON_NUMBERS:
        return operand  # type: ignore[no-any-return]
    return Labelled(as_array(operand), (), memory.EXPOSED)


def _as_index(item: Any) -> Any:
    """An index's padding may hold anything, so it is replaced by an index that exists."""
    if not isinstance(item, BoundArray):
        return item
    indices = item._value.compute()
    return padding.zeroed(indices, padding.masks(item._padding, indices))


def _index(value: Labelled, padded: Padding, items: Sequence[Any]) -> BoundArray:
    of_indices = _joined_padding(items)
    result = indexing.index(value, [*map(_as_index, items)])
    groups = [item if isinstance(item, (tuple, list)) else [item] for item in items]
    named = [dim for group in groups for dim in group if isinstance(dim, Dim)]
    return _wrap(
        of_gather(result) if isinstance(result, Gather) else result,
        padding.join([padded, of_indices, padding.of_dims(named)]),
    )


def _refuse_out(options: dict[str, Any]) -> None:
    if options.pop("out", None) is not None:
        raise TypeError(
            "bound arrays take no out=, and cannot be added into a NumPy array; order() the dims first"
        )


def _multiply(left: Any, right: Any) -> BoundArray:
    padded = _joined_padding((left, right))
    product = (
        None if right is None or left is None else deferral.multiply(_lazy(left), _lazy(right), bool(padded))
    )
    return _wrap(product, padded) if product else _call_ufunc(np.multiply, (left, right), {})


def _map(
    function: Function | None, apply: Callable[[Sequence[Operand]], Result], operands: Sequence[Any]
) -> BoundArray:
    """`apply` computes it now. A `function`, if given, does the same elementwise and may be deferred."""
    values, padded = [*map(_lazy, operands)], _joined_padding(operands)
    if function and (lazy := deferral.elementwise(function, values, bool(padded))):
        return _wrap(lazy, padded)
    computed = [value.compute() if isinstance(value, Expression) else value for value in values]
    result = padding.quietly(apply, computed, padded) if padded else apply(computed)
    if isinstance(result, tuple):
        return tuple([_wrap(part, padded) for part in result])  # type: ignore[return-value]
    return _wrap(result, padded)


def _call_ufunc(ufunc: np.ufunc, operands: Sequence[Any], options: dict[str, Any]) -> BoundArray:
    is_plain = ufunc.nout == 1 and ufunc.signature is None and not options
    return _map(
        ufunc if is_plain else None, lambda values: functions.call_ufunc(ufunc, values, options), operands
    )


def _elementwise(function: Function, arguments: Sequence[Any], options: dict[str, Any]) -> BoundArray:
    """Every argument is lined up as an operand, since any of them may be an array."""
    count = len(arguments)

    def call(*aligned: Any) -> Any:
        return function(*aligned[:count], **dict(zip(options, aligned[count:], strict=True)))

    return _map(call, lambda values: functions.elementwise(call, values), [*arguments, *options.values()])
