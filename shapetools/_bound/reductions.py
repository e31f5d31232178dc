"""The route that a reduction, a search or a scan takes: fused, round the padding, or straight to NumPy."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from shapetools._bound import functions, fusion, padding
from shapetools._bound.conversion import as_array
from shapetools._bound.expression import Product
from shapetools._bound.functions import Function
from shapetools._bound.labelled import Labelled, find_axes, find_axis
from shapetools._bound.padding import Padding

_GIVE_POSITIONS = {*functions.SEARCHES, np.argsort}


def apply(
    function: Function,
    value: Labelled | Product,
    padded: Padding,
    axis: object,
    options: dict[str, Any],
    where: Labelled | None = None,
) -> tuple[Labelled, Padding]:
    name = function.__name__
    if options:
        options = _read_options(name, options)
    operands = () if where is None else functions.broadcast(value.compute(), where)
    if operands:
        value = operands[0]
    masks = _masks(name, value, padded, axis) if padded else []
    result = None
    if (
        isinstance(value, Product)
        and function in (np.sum, np.mean)
        and options.keys() <= {"dtype", "keepdims"}
    ):
        result = fusion.reduce(value, function is np.mean, axis, masks, **options)
    if result is None:
        run = partial(_unfused, function, operands or (value.compute(),), axis, options)
        if padded and not masks:
            with padding.noting_errors() as errors:
                result = run([])
            if errors:
                result = run(padding.masks(padded, value))
        else:
            result = run(masks)
    if padded:
        before = [*value.dims, *[dim for mask in masks for dim in mask.dims]]
        padded = padding.left_by(padded, before, result.dims, is_reduction=True)
    return result, padded


def _read_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    for option in options.keys() & {"mean", "initial"}:
        if as_array(options[option]).ndim:
            raise TypeError(f"{name} takes only where= as an array with bound arrays")
    # That one only permits NumPy to write to the array, and nothing is written through a bound array.
    return {option: given for option, given in options.items() if option != "overwrite_input"}


def _masks(name: str, value: Labelled | Product, padded: Padding, axis: object) -> list[Labelled]:
    along = {value.dims[at] for at in find_axes(name, value, axis) if at < len(value.dims)}
    masks = padding.masks_along(name, padded, value, along)
    # These complain of a row that is all NaN, as a row of padding may be.
    return padding.masks(padded, value) if not masks and name.startswith("nan") else masks


def _unfused(
    function: Function,
    operands: tuple[Labelled, ...],
    axis: object,
    options: dict[str, Any],
    masks: list[Labelled],
) -> Labelled:
    run: Function = functions.reduce
    if function in functions.SEARCHES:
        run = functions.search
    elif function in functions.SCANS or function.__name__ == "accumulate":
        run = functions.scan

    def dense(axis: object, value: Labelled, *where: Labelled) -> Labelled:
        result: Labelled = run(function, value, axis, *where, **options)
        return result

    if not masks:
        return dense(axis, *operands)
    if run is not functions.reduce and axis is not None:
        find_axis(function.__name__, operands[0], axis)  # refuses several
    return padding.without_padding(dense, operands, axis, masks, gives_positions=function in _GIVE_POSITIONS)
