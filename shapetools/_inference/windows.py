"""The shapes of convolution and pooling, in PyTorch's layout: batch, channels, then the spatial axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from shapetools._errors import ShapeError
from shapetools._inference import division, extents
from shapetools._inference.extents import Extent, Result, ShapeLike
from shapetools._inference.size import Size, from_polynomial, to_polynomial

Number = int | Size
PerAxis = SupportsIndex | Size | Iterable[SupportsIndex | Size]
Padding = str | SupportsIndex | Size | Iterable[PerAxis]


def conv_shape(
    shape: ShapeLike,
    weight: ShapeLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: SupportsIndex | Size = 1,
    *,
    ceil_mode: bool = False,
) -> Result:
    """The shape of convolving `([batch,] channels, *spatial)` with `(out, channels / groups, *window)`.

    `stride`, `padding` and `dilation` are one number, or one per spatial axis. An axis's padding may be a
    pair (before, after); the whole may be "valid", or "same" for `ceil(extent / stride)` outputs.
    """
    operation = "conv_shape"
    source, kernel = extents.read_shapes(operation, (shape, weight))
    count = len(kernel) - 2
    if count < 1:
        raise ShapeError(
            f"{operation}: the weight needs (out, channels, *window), but is {extents.show(kernel)}"
        )
    channel_axis = len(source) - count - 1
    if channel_axis not in (0, 1):
        raise ShapeError(
            f"{operation}: a weight with {len(kernel)} axes needs an input with {len(kernel) - 1} or "
            f"{len(kernel)}, but operand 0 has {len(source)}"
        )
    group_count = _read_parameter(operation, "groups", groups, least=1)
    channels = [(source[channel_axis], 0, channel_axis), (extents.product([kernel[1], group_count]), 1, 1)]
    subject = "the channels" if group_count == 1 else f"the channels of all {group_count} groups"
    extents.agree(operation, channels, stretch=False, subject=subject)
    for extent, operand, axis in (channels[0], (kernel[0], 1, 0)):
        if isinstance(extent, int) and isinstance(group_count, int) and extent % group_count:
            raise ShapeError(
                f"{operation}: axis {axis} of operand {operand} has extent {extent}, "
                f"which does not divide into {group_count} groups"
            )
    spatial = _slide(operation, source, kernel[2:], stride, padding, dilation, ceil_mode)
    return extents.to_shape(operation, [*source[:channel_axis], kernel[0], *spatial])


def pool_shape(
    shape: ShapeLike,
    window: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    ceil_mode: bool = False,
) -> Result:
    """The shape of pooling over the last `len(window)` axes, or over all but the first two for one number.

    The stride defaults to the window. The other arguments are as for `conv_shape`.
    """
    operation = "pool_shape"
    source = extents.read_shape(operation, shape)
    widths = _listed(window) if _is_several(window) else [window] * (len(source) - 2)
    if not 0 < len(widths) <= len(source):
        raise ShapeError(
            f"{operation}: the window {window!r:.60} does not suit an operand with {len(source)} axes; "
            "give one extent for each of the last axes"
        )
    sizes = [_read_parameter(operation, "window", width, least=1) for width in widths]
    spatial = _slide(
        operation, source, sizes, sizes if stride is None else stride, padding, dilation, ceil_mode
    )
    return extents.to_shape(operation, [*source[: -len(sizes)], *spatial])


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) != 0


def _listed(values: Any) -> Sequence[Any]:
    return extents.read_items(values, "a value for each axis")


def _read_parameter(operation: str, name: str, value: object, least: int) -> Number:
    number = value if type(value) is int else extents.read_number(value, f"{operation}: {name}")
    if number is None or (isinstance(number, int) and number < least):
        raise ShapeError(f"{operation}: {name} must be at least {least}, not {number}")
    return number


def _per_axis(operation: str, name: str, value: object, count: int) -> Sequence[Any]:
    values = _listed(value) if _is_several(value) else [value]
    if len(values) not in (1, count):
        raise ShapeError(
            f"{operation}: {name} has {len(values)} values; give one number, or {count} in a sequence"
        )
    return values if len(values) == count else [values[0]] * count


def _slide(
    operation: str,
    source: list[Extent],
    window: Sequence[Extent],
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool,
) -> list[Extent]:
    """The number of window positions along each of the last axes."""
    mode = padding.strip().lower() if isinstance(padding, str) else None
    if mode not in (None, "same", "valid"):
        raise ShapeError(f"{operation}: padding must be numbers, 'same' or 'valid', not {padding!r:.60}")
    count = len(window)
    strides = _per_axis(operation, "stride", stride, count)
    dilations = _per_axis(operation, "dilation", dilation, count)
    paddings = _per_axis(operation, "padding", 0 if mode else padding, count)
    result: list[Extent] = []
    for at, width in enumerate(window):
        axis = len(source) - count + at
        extent = source[axis]
        step = _read_parameter(operation, "stride", strides[at], least=1)
        spread = _read_parameter(operation, "dilation", dilations[at], least=1)
        sides = _per_axis(operation, "an axis's padding", paddings[at], 2)
        before, after = [_read_parameter(operation, "padding", side, least=0) for side in sides]
        if width == 0:
            raise ShapeError(f"{operation}: the window for axis {axis} of operand 0 is empty")
        if extent is not None and mode == "same":
            result.append(_ceil_divide(extent, step))
        elif extent is None or width is None:
            result.append(None)
        else:
            span = spread * (width - 1) + 1
            result.append(positions := _positions(extent + before, after, span, step, ceil_mode))
            if extents.is_negative(positions - 1 if isinstance(positions, int) else positions):
                raise ShapeError(
                    f"{operation}: axis {axis} of operand 0 has extent {extent} ({extent + before + after} "
                    f"with padding), but the window spans {span}"
                )
    return result


def _positions(reach: Number, after: Number, span: Number, step: Number, ceil_mode: bool) -> Number:
    """How many multiples of `step` a window can start at. `reach` is the input and the padding before it."""
    slack = after - span + 1  # how far past `reach` the starts go
    if ceil_mode:
        # One more window may hang over the end, but as in PyTorch and ONNX it must start within `reach`.
        slack = _extreme("max", slack, _extreme("min", slack + step - 1, 0))
    return _ceil_divide(reach + slack, step)


def _extreme(function: str, left: Number, right: Number) -> Number:
    return from_polynomial(division.apply(function, to_polynomial(left), to_polynomial(right)))


def _ceil_divide(dividend: Number, divisor: Number) -> Number:
    return extents.normalise(-(-dividend // divisor))
