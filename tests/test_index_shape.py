"""`index_shape` against NumPy, and symbolic slices against Python's."""

import itertools
import random

import numpy as np
import pytest

import shapetools as st
from shapetools import Shape, ShapeError, Size, index_shape

n, m = Size("n"), Size("m")


def random_item(rng):
    bounds = [None, None, *range(-4, 5)]
    shape = rng.choices([0, 1, 2, 2, 2], k=rng.randint(1, 2))
    return rng.choice(
        [
            *[None, ..., rng.randint(-3, 2), np.array(1), rng.random() < 0.7, [0, -1], []],
            *[slice(rng.choice(bounds), rng.choice(bounds), rng.choice([None, 2, -1, -3]))] * 3,
            np.full(shape, rng.randint(-1, 2)),
            np.resize([True, False, True], [extent or 3 for extent in shape]),
        ]
    )


def test_random_indices_match_numpy():
    rng, accepted = random.Random(0), 0
    for _ in range(6000):
        shape = rng.choices([1, 2, 2, 3, 4], k=rng.randint(0, 4))
        index = tuple(random_item(rng) for _ in range(rng.randint(0, 4)))
        index = index[0] if len(index) == 1 else index
        try:
            expected = np.empty(shape)[index].shape
        except IndexError:
            with pytest.raises(ShapeError, match="index_shape: "):
                index_shape(shape, index)
            continue
        result = index_shape(shape, index)
        assert (type(result), result) == (Shape, expected), (shape, index)
        symbolic = index_shape([{2: n, 3: m}.get(extent, extent) for extent in shape], index)
        assert tuple(Size(extent).evaluate(n=2, m=3) for extent in symbolic) == expected
        accepted += 1
    assert 2000 < accepted < 5000


def test_symbolic_slices_are_right_at_every_size():
    bounds = [None, 0, 2, -1, -3, 2**63 - 1, -(2**63), n, n - 1, n - 3, n // 2, m, -m, -m - 1, m - 2, n - m]
    sizes = {"n": np.arange(7)[:, None], "m": np.arange(6)}

    def values(item):
        return (
            np.broadcast_to(item.evaluate(sizes) if isinstance(item, Size) else item, (7, 6)).ravel().tolist()
        )

    for extent, step in [(n, None), (n, -1), (n + m, 2), (2 * n, -3), (4, None), (n, m + 1)]:
        for start, stop in itertools.product(bounds, repeat=2):
            (ours,) = index_shape((extent,), slice(start, stop, step))
            cases = zip(*map(values, (extent, start, stop, step)), strict=True)
            assert values(ours) == [len(range(size)[slice(*rest)]) for size, *rest in cases], (start, stop)


@pytest.mark.parametrize(
    ("extent", "part", "expected"),
    [
        *[(n, part, n) for part in np.s_[:, ::-1, 0:n, : 2**63 - 1, : n + m]],
        *[(n, part, Size.max(n - 1, 0)) for part in np.s_[1:, :-1, : n - 1]],
        *[(n, part, Size.min(n, 512)) for part in np.s_[:512, -512:]],
        (512, np.s_[:n], Size.min(n, 512)),
        (Size.min(n, 512), np.s_[:512], Size.min(n, 512)),
        (n, np.s_[::2], n.ceildiv(2)),
        (n, np.s_[: n // 2], n // 2),
        (n + m, np.s_[n:], m),
        (n + 2, np.s_[1:-1], n),
        (None, np.s_[1:], -1),
    ],
)
def test_slices_come_out_simple(extent, part, expected):
    assert index_shape((extent,), part) == (expected,)


def test_an_array_can_be_given_by_its_shape():
    assert index_shape((1000, 8), st.NamedShape(B=m, T=n)) == (m, n, 8)
    assert index_shape((n, 8), (n - 1, slice(st.Dim("d", 3)))) == (3,)


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (n, ShapeError, "n is out of range for axis 0, of extent n"),
        (np.s_[:, [3]], ShapeError, "3 is out of range for axis 1"),
        (np.s_[::0], ShapeError, "step cannot be 0"),
        (np.s_[:: m - 2], ShapeError, "either sign"),
        (1.0, TypeError, "cannot index"),
        ("n", TypeError, "cannot index"),
        (np.s_[:1.5], TypeError, "a slice takes"),
    ],
)
def test_messages(index, error, message):
    with pytest.raises(error, match=message):
        index_shape((n, 3), index)
