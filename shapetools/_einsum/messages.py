"""What an einsum adds to its errors, so that they can be understood far from the call."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapetools._errors import ShapeError
from shapetools._planner.subscripts import as_sublists

_LONGEST_NOTE = 2000  # characters, for each of the subscripts and the shapes
# Two words in one term, or a group of them.
_WORDS = re.compile(r"\w\w\s+\w|\w\s+\w\w|\(\s*\w+\s+\w")


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_NOTE else f"{text[:_LONGEST_NOTE]}..."


def operand_hint(operands: Sequence[Any]) -> str | None:
    for index, operand in enumerate(operands):
        is_wrapped = isinstance(operand, np.ndarray) and operand.dtype == object and not operand.ndim
        inside = operand[()] if is_wrapped else None
        if hasattr(inside, "shape") or hasattr(inside, "__dlpack__"):
            way = "toarray()" if hasattr(inside, "toarray") else "np.from_dlpack"
            how = f", with {way}" if hasattr(inside, "toarray") or hasattr(inside, "__dlpack__") else ""
            return (
                f"operand {index} is a {type(inside).__name__}, which NumPy reads as one object and not as "
                f"an array: convert it first{how}"
            )
    return None


def _subscripts_hint(subscripts: str | bytes) -> str | None:
    if isinstance(subscripts, str) and _WORDS.search(subscripts):
        return "einsum reads each letter as a label; for words as labels, use shapetools.contract"
    return None


def add_hint(error: Exception, subscripts: str | bytes, operands: Sequence[Any]) -> None:
    """Name the likely cause, where the subscripts or an operand were not read as the caller meant."""
    if isinstance(error, ShapeError) and (hint := operand_hint(operands) or _subscripts_hint(subscripts)):
        error.args = (f"{error}; {hint}",)


def explain_error(
    error: Exception, subscripts: str | bytes, names: Any, operands: Sequence[np.ndarray[Any, Any]]
) -> None:
    add_hint(error, subscripts, operands)
    spelled = subscripts if isinstance(subscripts, str) else as_sublists(subscripts, names)
    shapes = ", ".join(str(operand.shape) for operand in operands)
    error.add_note(f"in an einsum of {_shorten(repr(spelled))}, on the shapes {_shorten(shapes)}")
