from typing import Any, Never, NoReturn, final

from numpy.typing import ArrayLike, DTypeLike, NDArray

from shapetools._einsum.functions import _Casting, _Optimize, _Order
from shapetools._shape.shape import Shape

@final
class Plan:
    def __init__(self, *args: Never, **kwargs: Never) -> NoReturn: ...
    def __call__(self, *operands: ArrayLike, out: NDArray[Any] | None = None) -> Any: ...
    @property
    def shapes(self) -> tuple[Shape, ...]: ...
    @property
    def shape(self) -> Shape: ...
    def _repr_html_(self) -> str: ...

def einsum_plan(
    subscripts: Any,
    /,
    *arrays_or_shapes: Any,
    dtype: DTypeLike | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
) -> Plan: ...
