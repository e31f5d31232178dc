"""Who can write to an array's memory, and so whether a lazy value must copy it.

A lazy value *holds* its operands. Memory that the caller can reach is copied at that moment. Memory that only
bound arrays can reach is not, and is copied instead if the caller asks for it later.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._bound.dtypes import is_number

TRACKED_BYTES = 1 << 18  # a smaller array is copied in less time than it takes to track


class Memory:
    """Shared by all the views of one array. A new one is for a result that we have just computed."""

    source: NDArray[Any] | None = None  # the caller's array, while it is tracked
    is_exposed = False  # the caller may write to it
    is_held = False  # a lazy value relies on it

    def hold(self) -> bool:
        """Whether the values will stay as they are. If so, they must from now on."""
        if not self.is_steady():
            return False
        self.is_held = True
        return True

    def is_steady(self) -> bool:
        return not self.is_exposed

    def expose(self) -> bool:
        """Whether the caller may have a view. If so, the values can change from now on."""
        if self.is_held:
            return False
        self.is_exposed = True
        return True


class _Promised(Memory):
    """The caller has promised not to change it."""

    def expose(self) -> bool:
        return True


class _Tracked(Memory):
    """The caller's array, which becomes ours when the caller lets go of it.

    Our views have this object as their base, so any reference to the array but `source` is somebody else's.
    """

    def __init__(self, source: NDArray[Any]) -> None:
        self.source = source
        self.__array_interface__ = source.__array_interface__

    def is_steady(self) -> bool:
        # Each count includes the argument of `getrefcount`.
        if self.is_exposed or sys.getrefcount(self.source) > 2:
            return False
        array: Any = self.source
        while not weakref.getweakrefcount(array):
            if array.base is None:
                return bool(array.flags.owndata)
            if not isinstance(array.base, np.ndarray) or sys.getrefcount(array.base) > 2:
                break
            array = array.base
        return False


PROMISED = _Promised()
EXPOSED = Memory()
EXPOSED.is_exposed = True


def borrow(array: NDArray[Any]) -> tuple[NDArray[Any], Memory]:
    """A view of the caller's array, and its memory."""
    if array.nbytes < TRACKED_BYTES or not is_number(array.dtype):
        return array, EXPOSED
    memory = _Tracked(array)
    return np.asarray(memory).view(array.dtype), memory
