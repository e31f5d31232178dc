from collections.abc import Iterable
from contextlib import AbstractContextManager

from shapetools._kernels.cpus import Configuration

INSTRUCTION_SETS: dict[str, set[str]]
available_isas: tuple[str, ...]
isa: str
narrow_arithmetics: list[str]
configuration: Configuration
cache_sizes: tuple[int, int, int]

def usable_isas(features: set[str]) -> tuple[str, ...]: ...
def use_features(features: Iterable[str]) -> list[str]: ...
def assume(**changes: object) -> AbstractContextManager[None]: ...
