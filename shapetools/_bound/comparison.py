"""What a `Dim` does with bound arrays: its index values, its comparisons, and lengths tied to a batch dim."""

from __future__ import annotations

from copy import copy
from numbers import Number
from typing import Any

import numpy as np

from shapetools._bound import padding
from shapetools._bound.array import BoundArray, bind
from shapetools._bound.conversion import as_array
from shapetools._bound.expression import Expression
from shapetools._bound.labelled import Labelled, show
from shapetools._bound.padding import Padding
from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim, Lengths
from shapetools._inference.evaluation import as_integer_array
from shapetools._inference.size import Size

_SYMBOLS: dict[np.ufunc, str] = {
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
    np.bitwise_xor: "^",
}


def _connective(ufunc: np.ufunc) -> Any:
    def method(self: Comparison, *others: Any) -> Any:
        operands = (self, *others)
        if all(isinstance(one, Comparison) for one in operands) and any(
            one._is_waiting() for one in operands
        ):
            return Comparison(ufunc, operands)
        return ufunc(*operands)

    return method


class Comparison(BoundArray):
    """A mask over index values, which is worked out whenever it is used.

    Most comparisons of dims are only tested for truth, and in `np.where(i == j, bind(x)[i, j], 0)` the dims
    get their sizes after they are compared.
    """

    __slots__ = ("_operands", "_ufunc")

    def __init__(self, ufunc: np.ufunc, operands: tuple[Any, ...]) -> None:
        self._ufunc = ufunc
        self._operands = operands

    def _arrays(self) -> list[Any]:
        return [
            x.arange() if isinstance(x, Dim) else int(x) if isinstance(x, Size) else x for x in self._operands
        ]

    @property
    def _value(self) -> Labelled | Expression:  # type: ignore[override]
        mask: BoundArray = self._ufunc(*self._arrays())
        return mask._value

    @property
    def _padding(self) -> Padding:  # type: ignore[override]
        return padding.join(x._padding for x in self._arrays() if isinstance(x, BoundArray))

    def _is_waiting(self) -> bool:
        """For the size of a dim."""
        return any(
            not x.is_known if isinstance(x, Dim) else isinstance(x, Comparison) and x._is_waiting()
            for x in self._operands
        )

    __and__, __or__, __xor__, __invert__ = map(
        _connective, (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
    )

    def __bool__(self) -> bool:
        if self._ufunc is np.equal or self._ufunc is np.not_equal:
            dim, other = self._operands
            return bool(dim._is_same_axis(other)) is (self._ufunc is np.equal)
        raise TypeError(f"{self._spell():.200} is a mask over index values, and has no truth value")

    def _spell(self) -> str:
        texts = [f"({x._spell()})" if isinstance(x, Comparison) else str(x) for x in self._operands]
        return f"~{texts[0]}" if self._ufunc is np.invert else f" {_SYMBOLS[self._ufunc]} ".join(texts)

    def __repr__(self) -> str:
        truth = f"{bool(self)}, or " if self._ufunc in (np.equal, np.not_equal) else ""
        return f"<{truth}the mask {self._spell()}>"


class DimArrays:
    """See `Dim._arrays`."""

    def index_values(self, dim: Dim) -> BoundArray:
        size = dim.max_size
        if isinstance(size, Size):
            raise ShapeError(f"dim {dim.name!r} has no index values yet, because its size is not known")
        return bind(np.arange(size))[dim]

    def compare(self, ufunc: np.ufunc, dim: Dim, other: Any) -> Any:
        if not isinstance(other, (Dim, int, Size, Number)):
            if isinstance(other, (list, tuple, range)):
                other = copy(other)
            elif hasattr(other, "__array__") or hasattr(other, "dtype"):
                other = bind(other, copy=True)
            else:
                return NotImplemented
        return Comparison(ufunc, (dim, other))

    def read_lengths(self, dim: Dim, size: object) -> Lengths:
        what = f"the size of dim {dim.name!r}"
        if not isinstance(size, BoundArray) or not size.dims:
            return Lengths(as_integer_array(as_array(size), what), None)
        if len(size.dims) > 1 or size.shape:
            raise ShapeError(
                f"dim {dim.name!r} needs one length per batch entry, as in bind(lengths)[batch], but these "
                f"have the dims {show(size.dims)} and the shape {size.shape}; merge them into one dim"
            )
        if size._padding:
            raise ShapeError(
                f"dim {dim.name!r} cannot have the batch dim {size.dims[0]!r}, which has lengths itself"
            )
        return Lengths(as_integer_array(size._value.compute().array, what), size.dims[0])
