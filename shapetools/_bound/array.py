"""`BoundArray`: Python's operators and NumPy's protocols, over a labelled array or a lazy product."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, SupportsIndex, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from shapetools._bound import functions, fusion, indexing
from shapetools._bound.functions import Function
from shapetools._bound.labelled import Labelled, as_array, positional_shape
from shapetools._bound.product import PYTHON_NUMBERS, Product, multiply
from shapetools._inference.dim import Dim

Axis = Dim | SupportsIndex
Axes = Axis | Sequence[Axis] | None
# Results are typed Any: a `BoundArray` while dims remain, and NumPy's array or scalar after.
Method = Callable[..., Any]


def _operator(ufunc: np.ufunc) -> Method:
    def method(self: BoundArray, *other: Any) -> Any:
        return _wrap(functions.elementwise(ufunc, [_computed(operand) for operand in (self, *other)]))

    return method


def _operators(ufunc: np.ufunc) -> tuple[Method, Method]:
    """A method and its reflection."""
    method = _operator(ufunc)
    return method, lambda self, other: method(other, self)


def _method(function: Any) -> Method:
    def method(self: BoundArray, *arguments: Any, **options: Any) -> Any:
        return _call(function, self, *arguments, **options)

    method.__doc__ = f"`np.{function.__name__}`, where an axis may be a dim."
    return method


@final
class BoundArray:
    """An array with dims. It acts as its positional axes would inside loops over those dims.

    It is a view and is never written to: `x += y` rebinds `x`. Make one with `bind`.
    """

    __module__ = "shapetools"
    __slots__ = ("_value",)

    def __init__(self, value: Labelled | Product) -> None:
        self._value = value

    @property
    def dims(self) -> tuple[Dim, ...]:
        """In order of first appearance."""
        return self._value.dims

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the positional axes."""
        return positional_shape(self._value)

    @property
    def ndim(self) -> int:
        """The number of positional axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        value = self._value.compute()
        return _wrap(indexing.bind_plainly(value, items) or indexing.index(value, [*map(_as_index, items)]))

    def order(self, *axes: Axis | Sequence[Axis]) -> Any:
        """Turn dims into the leading positional axes. A tuple merges its dims, the first outermost."""
        return _wrap(indexing.order(self._value.compute(), axes))

    def index(self, dim: Axis | Sequence[Axis], key: Any) -> Any:
        """Index a dim as if it were the first positional axis. A tuple of dims is merged first."""
        return _wrap(indexing.index(indexing.order(self._value.compute(), [dim], "index"), [_as_index(key)]))

    def sum(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Any:
        """`np.sum`, where an axis may be a dim. Over a lazy product, this is one einsum."""
        return self._total(np.sum, axis, dtype, options)

    def mean(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Any:
        """`np.mean`, where an axis may be a dim. Over a lazy product, this is one einsum."""
        return self._total(np.mean, axis, dtype, options)

    def _total(self, function: Function, axis: Axes, dtype: DTypeLike | None, options: dict[str, Any]) -> Any:
        _refuse_out(options)
        value = self._value
        if isinstance(value, Product) and (not options or options.keys() == {"keepdims"}):
            total = fusion.reduce(value, function is np.mean, axis, dtype, options.get("keepdims", False))
            if total is not None:
                return _wrap(total)
        return _reduce(function, self, axis, dtype=dtype, **options)

    prod, max, min, any, all = map(_method, (np.prod, np.max, np.min, np.any, np.all))
    std, var, argmax, argmin = map(_method, (np.std, np.var, np.argmax, np.argmin))
    cumsum, cumprod, argsort, clip, round = map(
        _method, (np.cumsum, np.cumprod, np.argsort, np.clip, np.round)
    )
    conj = _operator(np.conjugate)

    @property
    def real(self) -> Any:
        return _call(np.real, self)

    @property
    def imag(self) -> Any:
        return _call(np.imag, self)

    def astype(self, dtype: DTypeLike) -> Any:
        value = self._value.compute()
        return _wrap(Labelled(value.array.astype(dtype), value.dims))

    def __mul__(self, other: Any) -> Any:
        return _wrap(multiply(self._value, _lazy(other)))

    def __rmul__(self, other: Any) -> Any:
        return _wrap(multiply(_lazy(other), self._value))

    def __matmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.matmul, "__call__", other, self)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __truediv__, __rtruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __divmod__, __rdivmod__ = _operators(np.divmod)
    __pow__, __rpow__ = _operators(np.power)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_operator, (np.equal, np.not_equal))
    __neg__, __pos__, __abs__, __invert__ = map(_operator, (np.negative, np.positive, np.absolute, np.invert))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        _refuse_out(options)
        if method == "__call__":
            if ufunc is np.multiply and not options:
                return _wrap(multiply(*map(_lazy, operands)))
            return _wrap(functions.call_ufunc(ufunc, [*map(_computed, operands)], options))
        if method == "reduce":
            return _reduce(ufunc.reduce, operands[0], options.pop("axis", 0), **options)
        if method == "accumulate":
            return _wrap(functions.scan(ufunc.accumulate, _labelled(self), options.pop("axis", 0), **options))
        raise TypeError(f"{ufunc.__name__}.{method} does not take bound arrays; order() their dims first")

    def __array_function__(
        self, function: Function, types: object, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if function not in functions.SUPPORTED:
            name = f"{function.__module__}.{function.__name__}"
            raise TypeError(f"{name} does not take bound arrays; order() their dims first")
        return _call(function, *arguments, **options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self.dims:
            self._refuse("become a NumPy array")
        return np.array(self._value.compute().array, dtype, copy=copy)

    def __bool__(self) -> bool:
        if self.dims:
            self._refuse("be true or false")
        return bool(self._value.compute().array)

    def _refuse(self, action: str) -> NoReturn:
        raise TypeError(f"{self!r:.200} cannot {action} while it has dims; reduce or order() them first")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r:.200} has no positional axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __repr__(self) -> str:
        dims = ", ".join(
            f"{dim.name}={extent}" for dim, extent in zip(self.dims, self._value.extents, strict=False)
        )
        return f"BoundArray(dims=({dims}), shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._value.compute()
        return BoundArray._restore, (value.array, value.dims)

    @classmethod
    def _restore(cls, array: NDArray[Any], dims: tuple[Dim, ...]) -> BoundArray:
        """Pickles name this method."""
        return cls(Labelled(array, dims))


def bind(array: ArrayLike | BoundArray) -> BoundArray:
    """A view of `array` that can be indexed with dims: `bind(A)[i, j]`."""
    return array if isinstance(array, BoundArray) else BoundArray(Labelled(as_array(array)))


def _wrap(value: Labelled | Product | tuple[Labelled, ...]) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    if value.dims:
        return BoundArray(value)
    array = value.compute().array
    return array if array.ndim else array[()]


def _lazy(operand: Any) -> Labelled | Product | complex:
    if isinstance(operand, BoundArray):
        return operand._value
    return operand if type(operand) in PYTHON_NUMBERS else Labelled(as_array(operand))


def _computed(operand: Any) -> Labelled | complex:
    value = _lazy(operand)
    return value.compute() if isinstance(value, Product) else value


def _labelled(operand: Any) -> Labelled:
    return bind(operand)._value.compute()


def _as_index(item: Any) -> Any:
    return item._value.compute() if isinstance(item, BoundArray) else item


def _refuse_out(options: dict[str, Any]) -> None:
    if options.pop("out", None) is not None:
        raise TypeError(
            "bound arrays take no out=, and cannot be added into a NumPy array; order() the dims first"
        )


def _reduce(function: Function, operand: Any, axis: Axes = None, **options: Any) -> Any:
    if "where" in options:
        options["where"] = _labelled(options["where"])
    return _wrap(functions.reduce(function, _labelled(operand), axis, **options))


def _call(function: Function, *arguments: Any, **options: Any) -> Any:
    """A NumPy function that is not a ufunc."""
    _refuse_out(options)
    if function in functions.ELEMENTWISE:
        return _elementwise(function, arguments, options)
    operand, *rest = arguments or [options.pop("a", None)]
    if function is np.sum or function is np.mean:
        return getattr(bind(operand), function.__name__)(*rest, **options)
    if len(rest) > 1:
        raise TypeError(f"with bound arrays, {function.__name__} takes arguments after the axis by keyword")
    if function in functions.REDUCTIONS:
        return _reduce(function, operand, *rest, **options)
    if function in functions.SEARCHES:
        return _wrap(functions.search(function, _labelled(operand), *rest, **options))
    axis = rest or [options.pop("axis", functions.SCANS[function])]
    return _wrap(functions.scan(function, _labelled(operand), *axis, **options))


def _elementwise(function: Function, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Every argument is lined up as an operand, since any of them may be an array."""
    if function is np.where and len(arguments) == 1:
        raise TypeError("np.where needs all three arguments with bound arrays")
    count = len(arguments)

    def call(*aligned: Any) -> Any:
        return function(*aligned[:count], **dict(zip(options, aligned[count:], strict=True)))

    operands = [
        None if operand is None else _computed(operand) for operand in (*arguments, *options.values())
    ]
    return _wrap(functions.elementwise(call, operands))
