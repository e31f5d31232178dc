from contextlib import AbstractContextManager

from shapetools._kernels.cpus import Configuration

INSTRUCTION_SETS: dict[str, set[str]]
available_isas: tuple[str, ...]
isa: str
configuration: Configuration
cache_sizes: tuple[int, int, int]

def usable_isas(features: set[str]) -> tuple[str, ...]: ...
def assume(**changes: object) -> AbstractContextManager[None]: ...
