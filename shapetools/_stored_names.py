"""A pickle names a function or class by its module, and must open in every later release."""

import sys
from collections.abc import Iterable
from types import ModuleType

# Pickles of 0.1.0 name these modules, which have moved. Add to the list before moving another that
# `tests/data/pickles_0.1.0.json` names.
_MOVED_MODULES = ("_gradients", "_integer_rules", "_numpy_like", "_plan", "_pool")


def alias_moved_modules(package: ModuleType) -> None:
    sys.modules.update({f"{package.__name__}.{name}": package for name in _MOVED_MODULES})


def name_publicly(objects: Iterable[object]) -> None:
    """Have functions report the package as their module, so that new pickles name no private one."""
    for public in objects:
        if hasattr(public, "__code__"):
            public.__module__ = "shapetools"
