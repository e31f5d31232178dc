"""The methods that a bound array shares with NumPy's. Each is the NumPy function of its name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shapetools._bound.functions import Function
from shapetools._inference.dim import Dim

Axis = Dim | SupportsIndex
Axes = Axis | Sequence[Axis] | None


class NumPyMethods:
    """An axis is a dim, or an int that counts positional axes. No axis means all the positional ones."""

    __slots__ = ()

    # Given by `BoundArray`: an elementwise function with its other arguments, and one along an axis.
    _apply: Callable[..., Self]
    _along: Callable[[Function, Axes, dict[str, Any]], Self]

    def sum(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Self:
        """The sum. Over a lazy product, this is one einsum.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].sum(j).order(i).tolist()
        [5, 3]
        """
        if dtype is not None:
            options["dtype"] = dtype
        return self._along(np.sum, axis, options)

    def mean(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Self:
        """The mean. Over a lazy product, this is one einsum.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].mean(j).order(i).tolist()
        [2.5, 1.5]
        """
        if dtype is not None:
            options["dtype"] = dtype
        return self._along(np.mean, axis, options)

    def prod(self, axis: Axes = None, **options: Any) -> Self:
        """The product.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].prod(j).order(i).tolist()
        [4, 0]
        """
        return self._along(np.prod, axis, options)

    def max(self, axis: Axes = None, **options: Any) -> Self:
        """The greatest value.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].max(j).order(i).tolist()
        [4, 3]
        """
        return self._along(np.max, axis, options)

    def min(self, axis: Axes = None, **options: Any) -> Self:
        """The least value.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].min(j).order(i).tolist()
        [1, 0]
        """
        return self._along(np.min, axis, options)

    def any(self, axis: Axes = None, **options: Any) -> Self:
        """Whether any value is true.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].any(j).order(i).tolist()
        [True, True]
        """
        return self._along(np.any, axis, options)

    def all(self, axis: Axes = None, **options: Any) -> Self:
        """Whether every value is true.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].all(j).order(i).tolist()
        [True, False]
        """
        return self._along(np.all, axis, options)

    def std(self, axis: Axes = None, **options: Any) -> Self:
        """The standard deviation.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].std(j).order(i).tolist()
        [1.5, 1.5]
        """
        return self._along(np.std, axis, options)

    def var(self, axis: Axes = None, **options: Any) -> Self:
        """The variance.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].var(j).order(i).tolist()
        [2.25, 2.25]
        """
        return self._along(np.var, axis, options)

    def argmax(self, axis: Axis | None = None, **options: Any) -> Self:
        """The position of the greatest value along one axis.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].argmax(j).order(i).tolist()
        [1, 0]
        """
        return self._along(np.argmax, axis, options)

    def argmin(self, axis: Axis | None = None, **options: Any) -> Self:
        """The position of the least value along one axis.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].argmin(j).order(i).tolist()
        [0, 1]
        """
        return self._along(np.argmin, axis, options)

    def cumsum(self, axis: Axis | None = None, **options: Any) -> Self:
        """The running sum along one axis.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].cumsum(j).order(i, j).tolist()
        [[1, 5], [3, 3]]
        """
        return self._along(np.cumsum, axis, options)

    def cumprod(self, axis: Axis | None = None, **options: Any) -> Self:
        """The running product along one axis.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].cumprod(j).order(i, j).tolist()
        [[1, 4], [3, 0]]
        """
        return self._along(np.cumprod, axis, options)

    def argsort(self, axis: Axis | None = -1, **options: Any) -> Self:
        """The positions that would sort one axis.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].argsort(j).order(i, j).tolist()
        [[0, 1], [1, 0]]
        """
        return self._along(np.argsort, axis, options)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Self:
        """Limit the values. The limits may be bound arrays.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1, 4], [3, 0]])[i, j].clip(1, 3).order(i, j).tolist()
        [[1, 3], [3, 1]]
        """
        return self._apply(np.clip, min, max)

    def round(self, decimals: SupportsIndex = 0) -> Self:
        """Round to this many decimals.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1.23, 2.99]])[i, j].round(1).order(i, j).tolist()
        [[1.2, 3.0]]
        """
        return self._apply(np.round, decimals)

    @property
    def real(self) -> Self:
        """The real part.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1 + 2j]])[i, j].real.order(i, j).tolist()
        [[1.0]]
        """
        return self._apply(np.real)

    @property
    def imag(self) -> Self:
        """The imaginary part.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1 + 2j]])[i, j].imag.order(i, j).tolist()
        [[2.0]]
        """
        return self._apply(np.imag)

    def conj(self) -> Self:
        """The complex conjugate.

        Examples
        --------
        >>> import shapetools as st
        >>> i, j = st.dims("i j")
        >>> st.bind([[1 + 2j]])[i, j].conj().order(i, j).tolist()
        [[(1-2j)]]
        """
        return self._apply(np.conjugate)
