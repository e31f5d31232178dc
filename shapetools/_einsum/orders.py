"""Read `optimize`, in the forms that NumPy, opt_einsum and cotengra write."""

import math
import numbers
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any

import numpy as np

from shapetools._planner.subscripts import expand_subscripts

Path = tuple[tuple[int, ...], ...]
# A sliced label is known by an operand and an axis that have it. The last number is its chunks' extent.
SlicedAxes = tuple[tuple[int, int, int], ...]
GivenOrder = tuple[Path, SlicedAxes]

SEARCHES = ("greedy", "optimal")
SLICED_PATH = "sliced_path"  # pickled plans hold (SLICED_PATH, path, sliced axes)


def _read_path(steps: Iterable[Iterable[Any]]) -> Path:
    path = tuple(tuple(map(index, step)) for step in steps)
    return path or ((0,),)  # a lone operand needs a step too, for its sums and its transposition


def _read_tree(tree: Any, shapes: Sequence[tuple[int, ...]]) -> GivenOrder:
    if list(map(len, tree.inputs)) != list(map(len, shapes)):
        raise ValueError("the tree given as optimize is for other operands: their number or ranks differ")
    places = {label: (at, axis) for at, term in enumerate(tree.inputs) for axis, label in enumerate(term)}
    if any(getattr(info, "project", None) is not None for info in tree.sliced_inds.values()):
        raise ValueError("the tree given as optimize projects a label; index the operands instead")
    return _read_path(tree.get_path()), tuple((*places[label], 1) for label in tree.sliced_inds)


def _ask_optimiser(
    optimiser: Any, subscripts: str | bytes, names: Any, shapes: Sequence[tuple[int, ...]]
) -> Path:
    """It takes sets of letters, as opt_einsum calls it."""
    terms, output, _ = expand_subscripts(subscripts, list(map(len, shapes)), names)
    if len(terms) <= 2:  # opt_einsum never asks about these
        return (tuple(range(len(terms))),)
    letters = [[chr(0x20000 + label) for label in term] for term in (*terms, output)]
    extents: dict[str, int] = {}
    for term, shape in zip(letters, shapes, strict=False):
        extents |= {x: extent for x, extent in zip(term, shape, strict=True) if extents.get(x, 1) == 1}
    return _read_path(optimiser(list(map(frozenset, letters[:-1])), frozenset(letters[-1]), extents))


def read_optimize(
    optimize: Any, subscripts: str | bytes, names: Any, operands: Sequence[np.ndarray[Any, Any]]
) -> tuple[GivenOrder | None, float]:
    """The order that it gives, if any, and its limit on the elements of an intermediate.

    Every search that NumPy can name means our own.
    """
    size_limit = math.inf
    if isinstance(optimize, np.bool_):
        return None, size_limit
    if hasattr(optimize, "get_path") and hasattr(optimize, "sliced_inds"):
        return _read_tree(optimize, [x.shape for x in operands]), size_limit
    if callable(optimize):
        return (_ask_optimiser(optimize, subscripts, names, [x.shape for x in operands]), ()), size_limit
    if isinstance(optimize, list | tuple):
        if all(isinstance(step, list | tuple) for step in optimize):
            return (_read_path(optimize), ()), size_limit
        if optimize[0] == "einsum_path":
            return (_read_path(optimize[1:]), ()), size_limit
        if optimize[0] == SLICED_PATH:
            return (_read_path(optimize[1]), _check_sliced_axes(optimize[2], operands)), size_limit
        if len(optimize) == 2 and isinstance(optimize[1], numbers.Real):
            optimize, size_limit = optimize[0], max(0.0, float(optimize[1]))
    if not isinstance(optimize, str):
        raise TypeError(
            "optimize must be a bool, a search's name, (name, size limit), a path, an opt_einsum optimiser "
            f"or a cotengra tree, not {optimize!r}"
        )
    if optimize not in SEARCHES:
        raise ValueError(f"optimize must name one of the searches {SEARCHES}, not {optimize!r}")
    return None, size_limit


def _check_sliced_axes(axes: Iterable[Sequence[int]], operands: Sequence[np.ndarray[Any, Any]]) -> SlicedAxes:
    checked = tuple((index(at), index(axis), index(chunk)) for at, axis, chunk in axes)
    if not all(
        0 <= at < len(operands) and 0 <= axis < operands[at].ndim and n > 0 for at, axis, n in checked
    ):
        raise ValueError(f"the sliced axes {checked} are not those of these operands")
    return checked


def plain_optimize(order: GivenOrder | None, size_limit: float) -> Any:
    """A value of `optimize`, in plain lists and numbers, that reads as these."""
    if order is None:
        return True if size_limit == math.inf else ("greedy", size_limit)
    return (SLICED_PATH, *order) if order[1] else ["einsum_path", *order[0]]
