from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Out = TypeVar("_Out", bound=np.ndarray[Any, Any])

@overload
def contract(
    pattern: str, /, *arrays: ArrayLike, out: _Out, dtype: DTypeLike | None = None, **sizes: SupportsIndex
) -> _Out: ...
@overload
def contract(
    pattern: str,
    /,
    *arrays: ArrayLike,
    out: None = None,
    dtype: DTypeLike | None = None,
    **sizes: SupportsIndex,
) -> NDArray[Any]: ...
