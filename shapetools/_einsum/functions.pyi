from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, Never, NoReturn, Protocol, SupportsIndex, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from shapetools._einsum.explanation import Explanation
from shapetools._einsum.progress import Progress
from shapetools._shape import Shape

class _Tree(Protocol):
    def get_path(self) -> Iterable[Iterable[int]]: ...

_Order: TypeAlias = Literal["K", "A", "C", "F", "k", "a", "c", "f"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Optimize: TypeAlias = bool | str | Sequence[Any] | Callable[..., Any] | _Tree | None
_Semiring: TypeAlias = Literal["max-plus", "min-plus", "log"] | None
_Axes: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Buffers: TypeAlias = Sequence[NDArray[Any] | None]
# An entry is None only where `needs` says so, which a type cannot express.
_Gradients: TypeAlias = tuple[NDArray[Any] | Any, ...]
_Out = TypeVar("_Out", bound=np.ndarray[Any, Any])

# As with NumPy's reductions, a result of rank 0 is a scalar, which the subscripts' type cannot tell.
@overload
def einsum(
    subscripts: str | bytes | ArrayLike | None = None,
    /,
    *operands: object,
    out: None = None,
    dtype: DTypeLike | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    alpha: complex = 1,
    beta: complex = 0,
    memory_limit: float | None = None,
    progress: Progress | None = None,
    semiring: _Semiring = None,
    conj: _Axes = (),
) -> NDArray[Any]: ...
@overload
def einsum(
    subscripts: str | bytes | ArrayLike | None = None,
    /,
    *operands: object,
    out: _Out,
    dtype: DTypeLike | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    alpha: complex = 1,
    beta: complex = 0,
    memory_limit: float | None = None,
    progress: Progress | None = None,
    semiring: _Semiring = None,
    conj: _Axes = (),
) -> _Out: ...
def einsum_scaled(
    subscripts: str | bytes | ArrayLike,
    /,
    *operands: object,
    dtype: DTypeLike | None = None,
    optimize: _Optimize = True,
    memory_limit: float | None = None,
    progress: Progress | None = None,
) -> tuple[NDArray[Any], int]: ...
def tensordot(a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[_Axes] = 2) -> NDArray[Any]: ...

@final
class Pullback:
    def __init__(self, *args: Never, **kwargs: Never) -> NoReturn: ...
    def __call__(
        self,
        grad_out: ArrayLike,
        *,
        needs: Sequence[bool] | None = None,
        out: _Buffers | None = None,
        accumulate: bool = False,
    ) -> _Gradients: ...
    @property
    def nbytes(self) -> int: ...

def einsum_vjp(
    subscripts: str | bytes | ArrayLike,
    /,
    *operands: object,
    needs: Sequence[bool] | None = None,
    copy: bool | None = None,
    optimize: _Optimize = True,
    memory_limit: float | None = None,
) -> tuple[NDArray[Any], Pullback]: ...
def einsum_backward(
    subscripts: str | bytes | ArrayLike,
    grad_out: ArrayLike,
    /,
    *operands: object,
    needs: Sequence[bool] | None = None,
    out: _Buffers | None = None,
    accumulate: bool = False,
    optimize: _Optimize = True,
    memory_limit: float | None = None,
) -> _Gradients: ...

@final
class Plan:
    def __init__(self, *args: Never, **kwargs: Never) -> NoReturn: ...
    def __call__(
        self,
        *operands: ArrayLike,
        out: NDArray[Any] | None = None,
        progress: Progress | None = None,
        executor: Executor | None = None,
    ) -> NDArray[Any]: ...
    @property
    def shapes(self) -> tuple[Shape, ...]: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def path(self) -> list[Any]: ...
    @property
    def flops(self) -> int: ...
    @property
    def peak_bytes(self) -> int: ...
    @property
    def slices(self) -> int: ...
    def _repr_html_(self) -> str: ...

def einsum_plan(
    subscripts: str | bytes | ArrayLike,
    /,
    *arrays_or_shapes: object,
    dtype: DTypeLike | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    memory_limit: float | None = None,
    effort: float = 1,
    constants: _Axes = (),
    semiring: _Semiring = None,
    conj: _Axes = (),
) -> Plan: ...
def explain_einsum(
    subscripts: str | bytes,
    names: Sequence[Any] | None,
    arrays: Iterable[NDArray[Any]],
    optimize: _Optimize = True,
    dtype: DTypeLike | None = None,
    casting: _Casting = "safe",
    memory_limit: float | None = None,
    effort: float = 1,
) -> Explanation: ...
def snapshot(array: NDArray[Any]) -> NDArray[Any]: ...
def clear_cache() -> None: ...
def cache_bytes() -> int: ...
def cache_misses() -> int: ...

_C_API: object
