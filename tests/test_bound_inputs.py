"""What bound arrays take, and what they refuse because a plain array would lose its meaning."""

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, bind


class Modular(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *operands, **options):
        return getattr(ufunc, method)(*map(np.asarray, operands), **options) % 2


class Tagged(np.ndarray):
    tag = "adds nothing to arithmetic"


def masked():
    return np.ma.array([0, 1], mask=[False, True])


def astropy_quantity():
    return np.array([0, 1]) * pytest.importorskip("astropy.units").km


def pint_quantity():
    return pytest.importorskip("pint").Quantity(np.array([0, 1]), "km")


REFUSED = {
    "masked": (masked, "lose its mask"),
    "a masked scalar": (lambda: np.ma.array(1, mask=True), "lose its mask"),
    "masked, in a list": (lambda: [[np.zeros(2, int)], (masked(),)], "lose its mask"),
    "the masked constant, in a list": (lambda: [1, np.ma.masked], "lose its mask"),
    "astropy": (astropy_quantity, "lose its unit"),
    "astropy, in a list": (lambda: [astropy_quantity()], "lose its unit"),
    "pint": (pint_quantity, "lose its unit"),
    "pint, in xarray": (lambda: pytest.importorskip("xarray").DataArray(pint_quantity()), "lose its unit"),
    "masked, in Dask": (lambda: pytest.importorskip("dask.array").from_array(masked()), "lose its mask"),
    "own arithmetic": (lambda: np.arange(2).view(Modular), "lose its own arithmetic"),
    "sparse": (lambda: pytest.importorskip("scipy.sparse").eye_array(2), "dense"),
}
USES = {
    "bind": lambda x, other: bind(other),
    "bind without a copy": lambda x, other: bind(other, copy=False),
    "sum": lambda x, other: x + other,
    "product": lambda x, other: x * other,
    "ufunc": lambda x, other: np.maximum(x, other),
    "where": lambda x, other: np.where(x, other, 0),
    "clip": lambda x, other: x.clip(other),
    "index": lambda x, other: x[other],
    "index of a dim": lambda x, other: x.index(x.dims[0], other),
    "mask": lambda x, other: x.sum(where=other),
    "initial": lambda x, other: x.max(initial=other),
    "lengths": lambda x, other: Dim("time", other),
    "comparison": lambda x, other: (x.dims[0] == other) * x,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", REFUSED)
def test_no_meaning_is_dropped(kind, use):
    make, cause = REFUSED[kind]
    with pytest.raises(TypeError, match=cause):
        USES[use](bind(np.ones((2, 2), int))[Dim("i")], make())


@pytest.mark.parametrize("make", [masked, astropy_quantity])
def test_nor_from_the_left(make):
    with pytest.raises(TypeError):
        make() * bind(np.ones((2, 2)))[Dim("i")]


def test_containers_of_plain_values_are_read(tmp_path):
    array = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "array.npy", array)
    containers = [
        np.load(tmp_path / "array.npy", "r"),
        array.view(Tagged),
        array.view(np.matrix),
        list(array),
    ]
    containers += [memoryview(array), pytest.importorskip("xarray").DataArray(array)]
    containers += [pytest.importorskip("pandas").DataFrame(array, columns=["unit", "units", "data"])]
    containers += [
        pytest.importorskip("dask.array").from_array(array),
        pytest.importorskip("torch").tensor(array),
    ]
    for container in containers:
        i, j = st.dims("i j")
        assert (bind(container)[i, j] * 2).sum(j).order(i).tolist() == [6, 24]
