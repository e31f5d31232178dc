"""`NamedShape`: ordered axes, each keyed by a string or a `Dim`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex, final

from shapetools._errors import ShapeError
from shapetools._inference import extents
from shapetools._inference.dim import Dim
from shapetools._inference.evaluation import as_integer
from shapetools._inference.extents import Extent, ExtentLike, Result
from shapetools._inference.shape_text import UNKNOWN
from shapetools._inference.size import Size

Axis = str | Dim


@final
class NamedShape(Mapping[Axis, int | Size]):
    """An immutable, ordered mapping from axes to extents. An unknown extent reads as -1.

    Parameters
    ----------
    axes : mapping, or sequence of dims and (axis, extent) pairs
        An axis is a string or a `Dim`. A dim without an extent of its own follows its `max_size`.
    **named
        More axes, with their extents.

    Examples
    --------
    >>> st.NamedShape(N="n", C=3)["N"]
    Size('n')
    >>> st.NamedShape([st.Dim("time", 10), ("C", 3)]).shape
    Shape(10, 3)
    """

    __module__ = "shapetools"
    __slots__ = ("_entries",)

    def __init__(
        self,
        axes: Mapping[Any, ExtentLike] | Iterable[Dim | tuple[Axis, ExtentLike]] = (),
        /,
        **named: ExtentLike,
    ) -> None:
        self._entries: dict[Axis, Extent] = {}  # under a dim, None means to follow it
        if isinstance(axes, NamedShape):
            axes = axes._entries
        entries: Iterable[Any] = axes.items() if isinstance(axes, Mapping) else axes
        for entry in (*entries, *named.items()):
            axis, extent = _read_entry(entry)
            if axis in self._entries:
                raise ShapeError(f"NamedShape: axis {axis!r} is there more than once")
            self._entries[axis] = extent

    def _extent(self, axis: Axis) -> Extent:
        extent = self._entries[axis]
        if extent is None and isinstance(axis, Dim):
            return extents.read_extent(axis, f"NamedShape: the extent of axis {axis.name!r}")
        return extent

    def _extents(self) -> list[Extent]:
        return list(map(self._extent, self._entries))

    def __getitem__(self, axis: Axis) -> int | Size:
        extent = self._extent(axis)
        return UNKNOWN if extent is None else extent

    def __contains__(self, axis: object) -> bool:
        return axis in self._entries

    def __iter__(self) -> Iterator[Axis]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes, in order.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).axes
        ('N', 'C')
        """
        return tuple(self._entries)

    @property
    def ndim(self) -> int:
        """The number of axes.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).ndim
        2
        """
        return len(self._entries)

    @property
    def shape(self) -> Result:
        """The extents in order, for the positional rules and for NumPy.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).shape
        Shape(8, 3)
        """
        return extents.to_shape("NamedShape", self._extents())

    @property
    def size(self) -> int | Size:
        """The number of elements.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).size
        24
        """
        return self._require_known(extents.product(self._extents()), "size")

    def strides(self, itemsize: SupportsIndex = 1) -> dict[Axis, int | Size]:
        """Row-major, by axis.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).strides(itemsize=4)
        {'N': 12, 'C': 4}
        """
        stride: Extent = as_integer(itemsize)
        if not isinstance(stride, int) or stride < 1:
            raise ShapeError(f"itemsize must be a positive integer, not {itemsize!r:.60}")
        found = {}
        for axis in reversed(self._entries):
            found[axis] = self._require_known(stride, "strides")
            stride = extents.product([stride, self._extent(axis)])
        return dict(reversed(found.items()))

    def _require_known(self, value: Extent, what: str) -> int | Size:
        if value is None:
            raise ShapeError(f"{self!r:.200} has no {what}, because an extent is unknown")
        return value

    def index(self, axis: Axis) -> int:
        """The position of an axis.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).index("C")
        1
        """
        self._require_axis("index", axis)
        return self.axes.index(axis)

    def _require_axis(self, operation: str, axis: Axis) -> None:
        if axis not in self._entries:
            message = f"{operation}: there is no axis {axis!r} in {self!r:.200}"
            if any(str(other) == str(axis) for other in self._entries):
                message += f"; that {axis} is another axis with the same name"
            raise ShapeError(message)

    def reorder(self, *axes: Axis | Iterable[Axis]) -> NamedShape:
        """The same elements with these axes. Axes of extent 1 may be added or left out.

        Examples
        --------
        >>> st.NamedShape(N=8, C=3).reorder("C", "T", "N")
        NamedShape(C=3, T=1, N=8)
        """
        order = [axis for group in axes for axis in read_axes(group)]
        result = NamedShape([(axis, self._entries.get(axis, 1)) for axis in order])
        for axis in self._entries:
            if axis not in result and self._extent(axis) != 1:
                raise ShapeError(f"reorder: cannot drop axis {axis!r}, whose extent is {self[axis]}, not 1")
        return result

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NamedShape):
            return NotImplemented
        return self.axes == other.axes and self._extents() == other._extents()

    def __hash__(self) -> int:
        # An extent under a dim is left out, since the dim may get its size later.
        return hash(tuple([axis if isinstance(axis, Dim) else (axis, self[axis]) for axis in self]))

    def __repr__(self) -> str:
        if all(isinstance(axis, str) and axis.isidentifier() for axis in self):
            return f"NamedShape({', '.join(f'{axis}={extent!r}' for axis, extent in self.items())})"
        return f"NamedShape({dict(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedShape, (list(self._entries.items()),)


def read_axes(axes: Axis | Iterable[Axis]) -> list[Axis]:
    """One axis, or several. A string is always one name."""
    found = list(axes) if isinstance(axes, Iterable) and not isinstance(axes, str) else [axes]
    return list(map(_check_axis, found))


def _check_axis(axis: object) -> Axis:
    if not isinstance(axis, (str, Dim)):
        raise TypeError(f"an axis of a NamedShape is a string or a Dim, not {axis!r:.60}")
    return axis


def _read_entry(entry: object) -> tuple[Axis, Extent]:
    if isinstance(entry, Dim):
        return entry, None
    if not isinstance(entry, (tuple, list)) or len(entry) != 2:
        raise TypeError(f"NamedShape takes dims and (axis, extent) pairs, not {entry!r:.60}")
    axis = _check_axis(entry[0])
    extent = extents.read_extent(entry[1], f"NamedShape: the extent of axis {str(axis)!r}")
    if isinstance(axis, Dim) and extent is not None and extent != 1:
        own = axis.max_size
        if entry[1] is axis or (isinstance(own, Size) and extent == own):
            return axis, None
        if not extents.can_equal(own, extent):
            raise ShapeError(f"NamedShape: axis {axis!r} cannot have the extent {extent}")
    return axis, extent
