from collections.abc import Sequence
from typing import Any

def split_arguments(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...], dict[str, int] | None]: ...
def expand_subscripts(
    text: str, ranks: Sequence[int], names: dict[str, int] | None = None
) -> tuple[tuple[tuple[int, ...], ...], tuple[int, ...], tuple[str, ...]]: ...
