"""What release 0.1.0 pickled opens whole. The data file was written by that release, and never changes."""

import base64
import json
import operator
import pickle

import numpy as np
import pytest

import shapetools as st
from tests.processes import ROOT, output_of

STORED = json.loads((ROOT / "tests" / "data" / "pickles_0.1.0.json").read_text())
X = np.arange(6.0).reshape(2, 3)


def load(name):
    return pickle.loads(base64.b64decode(STORED[name]))


@pytest.mark.parametrize("name", [name for name in STORED if " " not in name and "torch" not in name])
def test_functions_and_classes(name):
    assert load(name) is operator.attrgetter(name)(st)


def test_a_pickle_opens_before_anything_is_imported():
    code = f"import base64, pickle; print(pickle.loads(base64.b64decode({STORED['einsum_vjp']!r})).__name__)"
    assert output_of("-c", code) == "einsum_vjp\n"


def test_the_torch_hook():
    hook = pytest.importorskip("shapetools.interop.torch")
    assert load("interop.torch.einsum") is hook.einsum


def test_shapes_and_sizes():
    n = st.Size("n")
    assert type(load("a shape")) is st.Shape
    assert load("a shape") == (2, -1, 4)
    assert load("a size") == (n + 1) // 2 * st.Size("m")
    assert load("a named shape") == st.NamedShape(N=n, C=3)
    assert load("a pattern") == st.parse_symbolic("*batch #b ... 2")
    assert load("an error").args == ("cause",)


def test_dims():
    assert load("a derived dim").size == 7
    assert load("a dim with lengths").size.tolist() == [1, 3]
    total, first, second = load("tied dims")
    total.size, first.size = 10, 4
    assert second.size == 6


@pytest.mark.parametrize(
    ("name", "expected"), [("a bound array", X), ("a lazy product", X * X[0] * 2), ("a comparison", X > 1)]
)
def test_bound_arrays(name, expected):
    array = load(name)
    assert np.array_equal(array.order(*array.dims), expected)


def test_plans():
    matrix, vector = np.arange(12.0).reshape(3, 4), np.arange(4.0)
    assert np.array_equal(load("a plan")(X, matrix, vector), X @ matrix @ vector)
    assert np.array_equal(load("a plan from sublists")(X, X[0]), X @ X[0])
