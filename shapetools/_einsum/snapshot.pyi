from typing import Any

from numpy.typing import NDArray

def snapshot(array: NDArray[Any]) -> NDArray[Any]: ...
