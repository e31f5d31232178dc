"""`eval_shape`, and the arrays without data that it runs a function on.

A stand-in passes each NumPy call to `numpy_rules`, a table over the shape rules. Beside its shape it knows
only whether it is boolean, since indexing by a mask needs data and indexing by integers does not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from shapetools._inference import extents, numpy_rules
from shapetools._inference.axes import broadcast_to_shape
from shapetools._inference.extents import Result, ShapeLike
from shapetools._inference.indexing import index_shape
from shapetools._inference.numpy_rules import shape_of
from shapetools._inference.shape_text import UNKNOWN
from shapetools._inference.size import Size

OPERATION = "eval_shape"

_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "matmul": np.matmul, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "divmod": np.divmod, "pow": np.power,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift,
    "rshift": np.right_shift,
}  # fmt: skip
# Each does to a shape what the NumPy function of its name does.
_METHODS = {
    "all", "any", "argmax", "argmin", "argsort", "clip", "conj", "conjugate", "copy", "cumprod", "cumsum",
    "dot", "max", "mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes",
    "take", "var",
}  # fmt: skip
_PROPERTIES: dict[str, Callable[[Any], object]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
}
_CONVERSIONS = {
    "__array__": "conversion to an array", "__bool__": "a truth value", "__int__": "int()",
    "__float__": "float()", "__complex__": "complex()", "__contains__": "`in`", "item": "item()",
    "tolist": "tolist()",
}  # fmt: skip


def eval_shape(function: Callable[..., object], *shapes: ShapeLike) -> Any:
    """Run NumPy code on stand-ins that have only a shape, and give the shape of each result.

    Parameters
    ----------
    function : callable
        It may use operators, ufuncs, indexing, the usual methods, the NumPy functions that have a rule,
        `einsum` and `contract`.
    *shapes : shape
        One for each argument. An argument that is used as an index is taken to hold integers.

    Returns
    -------
    Shape or tuple
        Or, if the function returns a tuple, list or dict of arrays, one of their shapes.

    Raises
    ------
    TypeError
        For an operation that needs data or has no rule. The message names it.

    Examples
    --------
    >>> st.eval_shape(lambda x, w: np.tanh(x @ w)[:, ::2].T, "n, 8", (8, 6))
    (3, Size('n'))
    """
    return _shapes_of(function(*map(StandIn, extents.read_shapes(OPERATION, shapes))))


def _shapes_of(result: Any) -> Any:
    if isinstance(result, Mapping):
        return {key: _shapes_of(value) for key, value in result.items()}
    if isinstance(result, (tuple, list)):
        make = getattr(result, "_make", list if isinstance(result, list) else tuple)
        return make(map(_shapes_of, result))
    if result is None:
        return None
    shape = extents.read_shape(OPERATION, shape_of(result))
    return extents.to_shape(OPERATION, [None if extents.has_placeholder(x) else x for x in shape])


class StandIn:
    def __init__(self, shape: Any, is_mask: bool = False) -> None:
        # An unknown extent needs a symbol, or the -1 would slip into the caller's arithmetic.
        self._extents = [extents.placeholder() if extent in (None, UNKNOWN) else extent for extent in shape]
        self._is_mask = is_mask

    @property
    def shape(self) -> tuple[int | Size, ...]:
        return tuple(map(extents.resolve, self._extents))

    @property
    def ndim(self) -> int:
        return len(self._extents)

    @property
    def size(self) -> int | Size | None:
        return extents.product(self.shape)

    def __repr__(self) -> str:
        return f"<stand-in of shape {extents.show(self.shape)}>"

    def __len__(self) -> int:
        if not self._extents or isinstance(length := self.shape[0], Size):
            raise TypeError(f"{OPERATION}: len() of {self!r} is not a known integer; use shape[0]")
        return length

    def __iter__(self) -> Iterator[StandIn]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: Any) -> StandIn:
        if any(isinstance(item, StandIn) and item._is_mask for item in _items(index)):
            _refuse("indexing by a mask")
        return StandIn(self._indexed(index), self._is_mask)

    def __setitem__(self, index: Any, value: Any) -> None:
        target, source = self._indexed(index), shape_of(value)
        spare = max(len(source) - len(target), 0)  # NumPy drops leading axes of extent 1
        broadcast_to_shape(source, (1,) * spare + target)

    def _indexed(self, index: Any) -> Result:
        def as_index(item: Any) -> Any:
            is_mask = isinstance(item, StandIn) and item._is_mask
            return SimpleNamespace(shape=item.shape, dtype=np.dtype(bool)) if is_mask else item

        return index_shape(self.shape, tuple(map(as_index, _items(index))))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return np.ravel(self)

    def astype(self, dtype: Any, *_: object, **__: object) -> StandIn:
        return StandIn(self.shape, np.dtype(dtype) == bool)

    def __getattr__(self, name: str) -> Any:
        if name in _PROPERTIES:
            return _PROPERTIES[name](self)
        if name in _METHODS:
            return partial(getattr(np, name), self)
        raise AttributeError(f"{OPERATION}: a stand-in has only a shape, and there is no rule for .{name}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.pop("out", (None,) * ufunc.nout)
        shape = numpy_rules.ufunc_shape(ufunc, method, inputs, options)
        is_mask = _gives_mask(ufunc, method, inputs, options)
        results = tuple(_result(shape, is_mask, out) for out in outputs)
        return results[0] if ufunc.nout == 1 else results

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in numpy_rules.QUESTIONS:
            return numpy_rules.QUESTIONS[function](*args, **kwargs)
        options = numpy_rules.name_arguments(function, args, kwargs)
        out = options.pop("out", None)
        shape = numpy_rules.FUNCTIONS[function](**options)
        is_mask = _keeps_mask(function, options)
        if isinstance(shape, list):
            return [StandIn(each, is_mask) for each in shape]
        return _result(shape, is_mask, out)


def _items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _refuse(operation: str, *_: object, **__: object) -> NoReturn:
    raise TypeError(f"{OPERATION}: {operation} needs data, and a stand-in has only a shape")


def _result(shape: Result, is_mask: bool, out: Any) -> StandIn:
    if out is None:
        return StandIn(shape, is_mask)
    broadcast_to_shape(shape, shape_of(out))
    return out if isinstance(out, StandIn) else StandIn(out.shape, _is_mask(out))


def _is_mask(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_mask, value))
    if isinstance(value, StandIn):
        return value._is_mask
    return isinstance(value, bool) or getattr(value, "dtype", None) == np.dtype(bool)


def _gives_mask(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> bool:
    if options.get("dtype") is not None:
        return bool(np.dtype(options["dtype"]) == bool)
    is_count = method in ("reduce", "accumulate") and ufunc in (np.add, np.multiply)
    kinds = "d?" if _is_mask(inputs) else "d"
    return any(f"{kind * ufunc.nin}->?" in ufunc.types for kind in kinds) and not is_count


def _keeps_mask(function: Any, options: dict[str, Any]) -> bool:
    if options.get("dtype") is not None:
        return bool(np.dtype(options["dtype"]) == bool)
    if function in numpy_rules.PREDICATES or function in numpy_rules.COUNTS:
        return function in numpy_rules.PREDICATES
    return _is_mask(numpy_rules.values_of(function, options))


def _add_operators() -> None:
    """They bypass NumPy's dispatch, which would refuse a `Size` as the other operand."""

    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(StandIn, name, method)

    def call(ufunc: np.ufunc, self: StandIn, *inputs: Any, **options: Any) -> Any:
        return self.__array_ufunc__(ufunc, "__call__", *inputs, **options)

    for name, ufunc in (_UNARY | _COMPARISONS | _BINARY).items():
        define(f"__{name}__", lambda self, *other, ufunc=ufunc: call(ufunc, self, self, *other))
        if name in _BINARY:
            define(f"__r{name}__", lambda self, other, ufunc=ufunc: call(ufunc, self, other, self))
            define(
                f"__i{name}__", lambda self, other, ufunc=ufunc: call(ufunc, self, self, other, out=(self,))
            )
    for name, operation in _CONVERSIONS.items():
        define(name, staticmethod(partial(_refuse, operation)))


_add_operators()
