"""`NamedShape` and the rules that go by name."""

import pickle
import random

import numpy as np
import pytest

import shapetools as st
from shapetools import NamedShape, ShapeError, Size

n, m = Size("n"), Size("m")


def test_it_is_an_ordered_mapping():
    x = NamedShape(N=n, C=3, W=np.int64(4))
    assert (x.axes, x.shape, x.ndim, x.size, x["C"], x.index("W")) == (
        ("N", "C", "W"),
        (n, 3, 4),
        3,
        12 * n,
        3,
        2,
    )
    assert x == NamedShape([("N", "n"), ("C", 3)], W=4) == NamedShape(x)
    assert x != x.reorder("W", "C", "N")
    assert {x: 1}[NamedShape(dict(x))] == 1
    assert repr(x) == "NamedShape(N=Size('n'), C=3, W=4)"
    with pytest.raises(ShapeError, match="more than once"):
        NamedShape(x, C=3)


def test_strides():
    assert tuple(NamedShape(N=2, C=3, W=4).strides(8).values()) == np.zeros((2, 3, 4)).strides
    assert NamedShape(N=None, C=n, W=4).strides() == {"N": 4 * n, "C": 4, "W": 1}
    with pytest.raises(ShapeError, match="unknown"):
        NamedShape(N=2, C=None).strides()


def test_reorder_adds_and_drops_only_ones():
    x = NamedShape(N=n, H=1, C=3)
    assert x.reorder(["C", "T", "N"]) == NamedShape(C=3, T=1, N=n)
    with pytest.raises(ShapeError, match="cannot drop axis 'N'"):
        x.reorder("H", "C")


def test_a_dim_is_followed():
    time, other = st.dims("time time")
    x = NamedShape([time, other, ("time", 2)])
    before, y = hash(x), st.reduce_shape(st.elementwise_shape(x, NamedShape({time: 1})), other)
    assert x.shape == (time.size, other.size, 2)
    time.size, other.size = [4, 7], 3
    assert (x.shape, y.shape, hash(x)) == ((7, 3, 2), (7, 2), before)
    with pytest.raises(ShapeError, match="cannot have the extent 4"):
        NamedShape({other: 4})


def test_elementwise_matches_xarray():
    xarray = pytest.importorskip("xarray")
    rng = random.Random(0)
    sizes = {"N": 2, "C": 3, "H": 0, "W": 5}
    for _ in range(100):
        shapes = [NamedShape({a: sizes[a] for a in rng.sample("NCHW", rng.randint(0, 3))}) for _ in range(3)]
        x, y, z = (xarray.Variable(s.axes, np.zeros(s.shape)) for s in sorted(shapes, key=lambda s: -s.ndim))
        assert st.elementwise_shape(*shapes) == NamedShape((x + y + z).sizes)


@pytest.mark.parametrize(("one", "other", "expected"), [(n, 1, n), (None, 1, -1), (n, 5, 5), (0, 1, 0)])
def test_elementwise_ignores_argument_order(one, other, expected):
    x, y = NamedShape(C=one), NamedShape(C=other)
    assert st.elementwise_shape(x, y)["C"] == st.elementwise_shape(y, x)["C"] == expected


def test_elementwise_mismatch():
    with pytest.raises(
        ShapeError, match=r"axis 'C' of operand 0 has extent n, but axis 'C' of operand 1 has .* m"
    ):
        st.elementwise_shape(NamedShape(C=n), NamedShape(N=2, C=m))


def test_strict():
    x = NamedShape(N=n, C=3)
    assert st.elementwise_shape(x, NamedShape(C=3, N=n), NamedShape(C=3), strict=True) == x
    for other in [NamedShape(C=1), NamedShape(N=5), NamedShape(N=m), NamedShape(C=None), NamedShape(x, T=1)]:
        with pytest.raises(ShapeError, match="operand 1"):
            st.elementwise_shape(x, other, strict=True)


def test_reduce():
    x = NamedShape(N=n, Ch=3, W=4)
    assert st.reduce_shape(x, "Ch") == NamedShape(N=n, W=4)
    assert st.reduce_shape(x, ["W", "N"], keepdims=True) == NamedShape(N=1, Ch=3, W=1)
    assert st.reduce_shape(x) == NamedShape()
    for axis in ["T", st.Dim("N"), ("N", "N")]:
        with pytest.raises(ShapeError, match="reduce_shape"):
            st.reduce_shape(x, axis)


def test_independent_axes():
    x = NamedShape(N=n, C=3)
    assert st.independent_axes(NamedShape(T=2), x) == ("N", "C", "T")
    assert st.independent_axes(x, reduce="C") == ("N",)
    with pytest.raises(ShapeError, match="no axis 'T'"):
        st.independent_axes(x, reduce="T")


def test_stored_pickles_open():
    stored = b"cshapetools\nNamedShape\np0\n((lp1\n(VN\np2\nNtp3\na(VC\np4\nI3\ntp5\natp6\nRp7\n."
    assert pickle.loads(stored) == NamedShape(N=None, C=3)
    assert pickle.dumps(NamedShape(N=None, C=3), protocol=0) == stored
