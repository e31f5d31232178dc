from collections.abc import Sequence
from typing import TypedDict, type_check_only

@type_check_only
class Tree(TypedDict):
    merges: list[tuple[int, int]]
    chunks: dict[int, int]
    slices: float
    cycles: float
    multiplications: float
    peak: float
    largest: float
    search_cycles: float

def search(
    tensors: Sequence[Sequence[int]],
    output: Sequence[int],
    extents: Sequence[int],
    *,
    effort: float = 1,
    size_limit: float = ...,
    memory_limit: float = ...,
    memory_goal: float = ...,
    step_cycles: float = 4000,
    multiply_cycles: float = 0.08,
    element_cycles: float = 0.5,
    far_element_cycles: float = 1,
    cached_elements: float = ...,
    threads: int | None = None,
) -> Tree: ...
