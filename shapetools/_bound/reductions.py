"""The route that a reduction, a search or a scan takes: fused, in blocks, round the padding or straight."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from shapetools._bound import blocks, deferral, functions, fusion, padding, summaries
from shapetools._bound.contraction import SEMIRINGS
from shapetools._bound.conversion import as_array
from shapetools._bound.expression import Expression, Node, Term, current, term_of
from shapetools._bound.functions import Function
from shapetools._bound.labelled import Frame, Labelled, align, find_axes, find_axis, frame_of, reduced_dims
from shapetools._bound.padding import Padding

_GIVE_POSITIONS = {*functions.SEARCHES, np.argsort}


def apply(
    function: Function,
    value: Labelled | Expression,
    padded: Padding,
    axis: object,
    options: dict[str, Any],
    where: Labelled | Expression | None = None,
) -> tuple[Labelled, Padding]:
    name = function.__name__
    if options:
        options = _read_options(name, options)
    operands = [value] if where is None else [value, where]
    frame = value if where is None else frame_of(operands)
    axes = find_axes(name, frame, axis)
    masks = []
    if padded:
        masks = padding.masks_along(
            name, padded, frame, {frame.dims[at] for at in axes if at < len(frame.dims)}
        )
    result = None
    if type(term_of(value)) is Node and not functions.is_scan(function):
        assert isinstance(value, Expression)
        keepdims = options.get("keepdims", False)
        if keepdims:
            reduced_dims(name, frame, axes, keepdims)  # refuses to keep a dim
        rest = (
            {option: given for option, given in options.items() if option != "keepdims"}
            if options
            else options
        )
        semiring = SEMIRINGS.get(np.add if function is np.mean else functions.ufunc_of(function))
        if semiring and where is None and (not rest or rest.keys() == {"dtype"}):
            result = fusion.reduce(semiring, value, axes, masks, function is np.mean, **rest)
        if result is None and prod(frame.extents) > blocks.BLOCK_ELEMENTS:
            reduction = _Reduction(function, axis, rest, masks, padding.masks(padded, frame))
            result = reduction.in_blocks(Frame(frame.dims, frame.extents), operands, axes)
        if result is not None and keepdims:
            result = result.view(np.expand_dims(result.array, axes), result.dims)
    if result is None:
        reduction = _Reduction(function, axis, options, masks, padding.masks(padded, frame) if padded else [])
        result = reduction.run([operand.compute() for operand in operands])
    if padded:
        before = [*frame.dims, *[dim for mask in masks for dim in mask.dims]]
        padded = padding.left_by(padded, before, result.dims, is_reduction=True)
    return result, padded


def _read_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    for option in options.keys() & {"mean", "initial"}:
        if as_array(options[option]).ndim:
            raise TypeError(f"{name} takes only where= as an array with bound arrays")
    # That one only permits NumPy to write to the array, and nothing is written through a bound array.
    return {option: given for option, given in options.items() if option != "overwrite_input"}


class _Reduction:
    """One call of NumPy's own function. Its operands are a value and perhaps `where`."""

    def __init__(
        self,
        function: Function,
        axis: object,
        options: dict[str, Any],
        masks: list[Labelled],
        beside: list[Labelled],
    ) -> None:
        """`masks` are given if padding lies along the axis. If it only lies `beside`, it changes no data."""
        self.function = function
        self.axis = axis
        self.options = options
        self.masks = masks or beside
        # The `nan` functions complain of a row that is all NaN, as a row of padding may be.
        self.must_mask = bool(masks) or (bool(beside) and function.__name__.startswith("nan"))
        self.dense: Function = functions.reduce
        if function in functions.SEARCHES:
            self.dense = functions.search
        elif functions.is_scan(function):
            self.dense = functions.scan

    def _run_dense(self, axis: object, value: Labelled, *where: Labelled) -> Labelled:
        result: Labelled = self.dense(self.function, value, axis, *where, **self.options)
        return result

    def run(self, operands: Sequence[Labelled], masks: list[Labelled] | None = None) -> Labelled:
        """`masks` replace our own for a block."""
        if len(operands) > 1:
            operands = functions.broadcast(*operands)
        if not self.masks:
            return self._run_dense(self.axis, *operands)
        if not self.must_mask:
            with padding.noting_errors() as errors:
                result = self._run_dense(self.axis, *operands)
            if not errors:
                return result
        if self.dense is not functions.reduce and self.axis is not None:
            find_axis(self.function.__name__, operands[0], self.axis)  # refuses several
        gives_positions = self.function in _GIVE_POSITIONS
        return padding.without_padding(
            self._run_dense, operands, self.axis, masks or self.masks, gives_positions=gives_positions
        )

    def in_blocks(
        self, frame: Frame, operands: Sequence[Labelled | Expression], axes: list[int]
    ) -> Labelled | None:
        """None if the value has been used so often that it is computed by now."""
        parts: list[Term] = [*map(term_of, operands)]
        deferral.note_pass(parts[0])
        if current(parts[0]) is not parts[0]:
            return None
        summary = None if self.masks else summaries.find(self.function, parts[0].dtype, self.options)
        whole = Node(np.broadcast, tuple(parts), parts[0].dtype)
        widths = blocks.choose_widths(frame, [whole], axes, blocks.BLOCK_ELEMENTS, keeps_rows=summary is None)

        def compute(block: blocks.Block) -> list[Labelled]:
            """With the frame's order of dims, which decides how a row is laid out."""
            computed = blocks.compute(frame, parts, block)
            if len(computed) > 1:
                computed = list(functions.broadcast(*computed))
            rank = len(frame.extents) - len(frame.dims)
            return [part.view(align(part, frame.dims, rank), frame.dims) for part in computed]

        def of_rows(block: blocks.Block) -> Labelled:
            return self.run(compute(block), blocks.compute(frame, self.masks, block) if self.masks else None)

        if summary is None or all(widths[axis] == frame.extents[axis] for axis in axes):
            return blocks.reduce(frame, axes, widths, of_rows, None, lambda part: part)

        def of_piece(block: blocks.Block) -> Any:
            value, *where = compute(block)
            return summary.of_piece(value.array, tuple(axes), **({"where": where[0].array} if where else {}))

        dims = reduced_dims(self.function.__name__, frame, axes, False)
        return blocks.reduce(
            frame,
            axes,
            widths,
            of_piece,
            summary.merge,
            lambda merged: Labelled(summary.finish(merged), dims),
        )
