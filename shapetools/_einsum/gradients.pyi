from collections.abc import Sequence
from typing import Any, Never, NoReturn, TypeAlias, final

from numpy.typing import ArrayLike, NDArray

from shapetools._einsum.functions import _Optimize

_Buffers: TypeAlias = Sequence[NDArray[Any] | None]
# An entry is None only where `needs` says so, which a type cannot express.
_Gradients: TypeAlias = tuple[NDArray[Any] | Any, ...]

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
    subscripts: Any,
    /,
    *operands: Any,
    needs: Sequence[bool] | None = None,
    copy: bool | None = None,
    optimize: _Optimize = True,
) -> tuple[Any, Pullback]: ...
def einsum_backward(
    subscripts: Any,
    grad_out: ArrayLike,
    /,
    *operands: Any,
    needs: Sequence[bool] | None = None,
    out: _Buffers | None = None,
    accumulate: bool = False,
    optimize: _Optimize = True,
) -> _Gradients: ...
