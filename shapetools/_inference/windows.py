"""The shapes of convolution and pooling, in PyTorch's layout: batch, channels, then the spatial axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex, overload

from shapetools._errors import ShapeError
from shapetools._inference import extents
from shapetools._inference.assumptions import rule
from shapetools._inference.extents import Extent, PlainShape, Result, ShapeLike
from shapetools._inference.size import Size
from shapetools._shape import Shape

Number = int | Size
PerAxis = SupportsIndex | Size | Iterable[SupportsIndex | Size]
Padding = str | SupportsIndex | Size | Iterable[PerAxis]
Ints = int | Sequence[int]
PlainPadding = str | int | Sequence[Ints]


class _Window(NamedTuple):
    """Along one axis of the input."""

    axis: int
    extent: Extent
    span: Extent  # of the window, with its dilation
    step: Number
    spread: Number
    before: Number
    after: Number
    is_same: bool


@overload
def conv_shape(
    shape: PlainShape,
    weight: PlainShape,
    stride: Ints = 1,
    padding: PlainPadding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    ceil_mode: bool = False,
) -> Shape: ...
@overload
def conv_shape(
    shape: ShapeLike,
    weight: ShapeLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: SupportsIndex | Size = 1,
    *,
    ceil_mode: bool = False,
) -> Result: ...
@rule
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
    """The shape of a convolution, as PyTorch's `conv1d`, `conv2d` and so on give.

    Parameters
    ----------
    shape : shape
        `([batch,] channels, *spatial)`.
    weight : shape
        `(out, channels / groups, *window)`.
    stride, padding, dilation
        One number, or one for each spatial axis. An axis's padding may be a pair (before, after); the whole
        may be "valid", or "same" for `ceil(extent / stride)` outputs.
    groups : int
    ceil_mode : bool
        Add a last window that hangs over the end.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.conv_shape("8, 3, n", (16, 3, 3), stride=2, padding=1)
    (8, 16, Size('(n + 1)//2'))
    """
    operation = "conv_shape"
    source, kernel, channel_axis = _read_operands(operation, shape, weight)
    group_count = extents.read_count(operation, "groups", groups, least=1)
    channels = [(source[channel_axis], 0, channel_axis), (extents.product([kernel[1], group_count]), 1, 1)]
    subject = "the channels" if group_count == 1 else f"the channels of all {group_count} groups"
    extents.agree(operation, channels, stretch=False, subject=subject)
    _check_groups(operation, group_count, channels[0], (kernel[0], 1, 0))
    spatial = _slide(operation, source, kernel[2:], stride, padding, dilation, ceil_mode)
    return extents.to_shape(operation, [*source[:channel_axis], kernel[0], *spatial])


@overload
def conv_transpose_shape(
    shape: PlainShape,
    weight: PlainShape,
    stride: Ints = 1,
    padding: PlainPadding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Shape: ...
@overload
def conv_transpose_shape(
    shape: ShapeLike,
    weight: ShapeLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: SupportsIndex | Size = 1,
    dilation: PerAxis = 1,
) -> Result: ...
@rule
def conv_transpose_shape(
    shape: ShapeLike,
    weight: ShapeLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: SupportsIndex | Size = 1,
    dilation: PerAxis = 1,
) -> Result:
    """The shape of a transposed convolution, as PyTorch's `conv_transpose1d` and so on give.

    Parameters
    ----------
    shape : shape
        `([batch,] channels, *spatial)`.
    weight : shape
        `(channels, out / groups, *window)`.
    stride, padding, dilation, groups
        As for `conv_shape`. Padding is taken off the output, and "same" leaves `extent * stride`.
    output_padding : int or sequence of int
        Added at the end of each axis. It must be less than the stride or the dilation.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.conv_transpose_shape("8, 16, n", (16, 3, 4), stride=2, padding=1)
    (8, 3, Size('2*n'))
    """
    operation = "conv_transpose_shape"
    source, kernel, channel_axis = _read_operands(operation, shape, weight)
    group_count = extents.read_count(operation, "groups", groups, least=1)
    channels = [(source[channel_axis], 0, channel_axis), (kernel[0], 1, 0)]
    extents.agree(operation, channels, stretch=False, subject="the channels")
    _check_groups(operation, group_count, *channels)
    result = [*source[:channel_axis], extents.product([kernel[1], group_count])]
    windows = _read_windows(operation, source, kernel[2:], stride, padding, dilation)
    extras = _per_axis(operation, "output_padding", output_padding, len(windows))
    for window, given in zip(windows, extras, strict=True):
        extra = extents.read_count(operation, "output_padding", given, least=0)
        if all(extents.is_negative(limit - 1 - extra) for limit in (window.step, window.spread)):
            raise ShapeError(
                f"{operation}: output_padding is {extra}, but must be below the stride or the dilation"
            )
        result.append(_transposed_extent(operation, window, extra))
    return extents.to_shape(operation, result)


def _transposed_extent(operation: str, window: _Window, extra: Number) -> Extent:
    if window.extent is not None and window.is_same:
        return window.extent * window.step
    if window.extent is None or window.span is None:
        return None
    whole = (window.extent - 1) * window.step + window.span + extra
    if extents.is_negative(extents.normalise(whole - window.before - window.after - 1)):
        raise ShapeError(
            f"{operation}: axis {window.axis} of operand 0 has extent {window.extent}, which gives {whole} "
            f"outputs, but the padding takes off {window.before + window.after}"
        )
    return whole - window.before - window.after


def _read_operands(
    operation: str, shape: ShapeLike, weight: ShapeLike
) -> tuple[list[Extent], list[Extent], int]:
    """The two shapes, and the input's axis of channels."""
    source, kernel = extents.read_shapes(operation, (shape, weight))
    if len(kernel) < 3:
        raise ShapeError(
            f"{operation}: the weight needs two axes of channels and a window, but is {extents.show(kernel)}"
        )
    channel_axis = len(source) - len(kernel) + 1
    if channel_axis not in (0, 1):
        raise ShapeError(
            f"{operation}: a weight with {len(kernel)} axes needs an input with {len(kernel) - 1} or "
            f"{len(kernel)}, but operand 0 has {len(source)}"
        )
    return source, kernel, channel_axis


def _check_groups(operation: str, group_count: Number, *claims: extents.Claim) -> None:
    for extent, operand, axis in claims:
        if isinstance(extent, int) and isinstance(group_count, int) and extent % group_count:
            raise ShapeError(
                f"{operation}: axis {axis} of operand {operand} has extent {extent}, "
                f"which does not divide into {group_count} groups"
            )


@overload
def pool_shape(
    shape: PlainShape,
    window: Ints,
    stride: Ints | None = None,
    padding: PlainPadding = 0,
    dilation: Ints = 1,
    *,
    ceil_mode: bool = False,
) -> Shape: ...
@overload
def pool_shape(
    shape: ShapeLike,
    window: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    ceil_mode: bool = False,
) -> Result: ...
@rule
def pool_shape(
    shape: ShapeLike,
    window: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    *,
    ceil_mode: bool = False,
) -> Result:
    """The shape of pooling, as PyTorch's `max_pool1d` and so on give.

    Parameters
    ----------
    shape : shape
    window : int or sequence of int
        Covers the last `len(window)` axes, or all but the first two if it is one number.
    stride, padding, dilation, ceil_mode
        As for `conv_shape`, but the stride defaults to the window.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.pool_shape((1, 3, 7, 7), 2, ceil_mode=True)
    Shape(1, 3, 4, 4)
    """
    operation = "pool_shape"
    source = extents.read_shape(operation, shape)
    widths = _listed(window) if extents.is_several(window) else [window] * (len(source) - 2)
    if not 0 < len(widths) <= len(source):
        raise ShapeError(
            f"{operation}: the window {window!r:.60} does not suit an operand with {len(source)} axes; "
            "give one extent for each of the last axes"
        )
    sizes = [extents.read_count(operation, "window", width, least=1) for width in widths]
    spatial = _slide(
        operation, source, sizes, sizes if stride is None else stride, padding, dilation, ceil_mode
    )
    return extents.to_shape(operation, [*source[: -len(sizes)], *spatial])


def _listed(values: Any) -> Sequence[Any]:
    return extents.read_items(values, "a value for each axis")


def _per_axis(operation: str, name: str, value: object, count: int) -> Sequence[Any]:
    values = _listed(value) if extents.is_several(value) else [value]
    if len(values) not in (1, count):
        raise ShapeError(
            f"{operation}: {name} has {len(values)} values; give one number, or {count} in a sequence"
        )
    return values if len(values) == count else [values[0]] * count


def _read_windows(
    operation: str,
    source: list[Extent],
    widths: Sequence[Extent],
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
) -> list[_Window]:
    mode = padding.strip().lower() if isinstance(padding, str) else None
    if mode not in (None, "same", "valid"):
        raise ShapeError(f"{operation}: padding must be numbers, 'same' or 'valid', not {padding!r:.60}")
    count = len(widths)
    strides = _per_axis(operation, "stride", stride, count)
    dilations = _per_axis(operation, "dilation", dilation, count)
    paddings = _per_axis(operation, "padding", 0 if mode else padding, count)
    windows = []
    for at, width in enumerate(widths):
        axis = len(source) - count + at
        step = extents.read_count(operation, "stride", strides[at], least=1)
        spread = extents.read_count(operation, "dilation", dilations[at], least=1)
        sides = _per_axis(operation, "an axis's padding", paddings[at], 2)
        before, after = [extents.read_count(operation, "padding", side, least=0) for side in sides]
        if width == 0:
            raise ShapeError(f"{operation}: the window for axis {axis} of operand 0 is empty")
        span = None if width is None else spread * (width - 1) + 1
        windows.append(_Window(axis, source[axis], span, step, spread, before, after, mode == "same"))
    return windows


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
    result: list[Extent] = []
    windows = _read_windows(operation, source, window, stride, padding, dilation)
    for axis, extent, span, step, _, before, after, is_same in windows:
        if extent is not None and is_same:
            result.append(_ceil_divide(extent, step))
        elif extent is None or span is None:
            result.append(None)
        else:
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
        slack = Size.max(slack, Size.min(slack + step - 1, 0))
    return _ceil_divide(reach + slack, step)


def _ceil_divide(dividend: Number, divisor: Number) -> Number:
    return extents.normalise(-(-dividend // divisor))
