from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike, DTypeLike, NDArray

from shapetools._einsum.explanation import Explanation

_Order: TypeAlias = Literal["K", "A", "C", "F", "k", "a", "c", "f"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Optimize: TypeAlias = bool | str | Sequence[Any] | None
_Axes: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

def einsum(
    subscripts: Any = None,
    /,
    *operands: Any,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    alpha: complex = 1,
    beta: complex = 0,
) -> Any: ...
def tensordot(a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[_Axes] = 2) -> NDArray[Any]: ...
def explain_einsum(
    text: str,
    names: dict[str, int] | None,
    shapes: Iterable[Sequence[int]],
    dtypes: Iterable[DTypeLike],
    optimize: _Optimize = True,
    dtype: DTypeLike | None = None,
    casting: _Casting = "safe",
) -> Explanation: ...
