"""Comparing dims: a truth value where there is one, and otherwise a mask over index values."""

import operator
import pickle

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, ShapeError, bind

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
X = np.arange(1, 13).reshape(3, 4)
ROWS, COLUMNS = np.ogrid[:3, :4]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("compare", COMPARISONS)
def test_a_comparison_may_come_before_the_dims_have_sizes(compare):
    i, j = st.dims("i j")
    assert_same(np.where(compare(i, j), bind(X)[i, j], 0).order(i, j), np.where(compare(ROWS, COLUMNS), X, 0))


@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize(
    "other", [1, -1, np.uint8(2), 1.0, st.Size(1), [0, 2], (0, 2), np.array([0, 2])], ids=repr
)
def test_against_values_on_either_side(compare, other):
    i = Dim("i", 3)
    plain = int(other) if isinstance(other, st.Size) else np.asarray(other)
    assert_same(compare(i, other).order(i), np.array([compare(at, plain) for at in range(3)]))
    assert_same(compare(other, i).order(i), np.array([compare(plain, at) for at in range(3)]))


def test_against_a_bound_array_with_the_values_of_its_time():
    labels, (sample, kind) = np.array([2, 0]), st.dims("sample kind", [2, 3])
    masks = [kind == bind(labels)[sample], bind(labels)[sample] == kind]
    labels[:] = 1
    for one_hot in masks:
        assert_same(one_hot.order(sample, kind), np.eye(3, dtype=bool)[[2, 0]])


@pytest.mark.parametrize(
    "use",
    [
        lambda i, j, x: (i == j) * x,
        lambda i, j, x: x - (i != j),
        lambda i, j, x: 1 - (i == j) + x,
        lambda i, j, x: (i == j) & (x > 1),
        lambda i, j, x: True & (i == j) | (j == 3),
        lambda i, j, x: (i == j) == (j != 1),
        lambda i, j, x: np.logical_not(i == j),
        lambda i, j, x: np.multiply(i == i, x),
        lambda i, j, x: np.where(i == j, 1.0, 2.0),
        lambda i, j, x: (i == j).astype(np.int8),
    ],
)
def test_every_other_use_is_the_mask(use):
    i, j = st.dims("i j")
    assert_same(use(i, j, bind(X)[i, j]).order(i, j), use(ROWS, COLUMNS, X))


def test_masks_combine_before_the_dims_have_sizes():
    i, j = st.dims("i j")
    mask = ~(i == j) & (j < 3) | (i > 1) ^ (j == 0)
    with pytest.raises(ShapeError, match="size is not known"):
        mask.sum(i)
    bind(X)[i, j]
    assert_same(mask.order(i, j), ~(ROWS == COLUMNS) & (COLUMNS < 3) | (ROWS > 1) ^ (COLUMNS == 0))


def test_truth_is_identity():
    i, j = st.dims("i i", [1, 1])
    assert [bool(x) for x in (i == i, i == j, i != i, i != j, i == 0, i != 0)] == [1, 0, 0, 1, 0, 1]
    assert (j in [0, None, "i", (i, j), i], [i, j].index(j), {i: 1}.get(j)) == (False, 1, None)
    assert repr(i + 1 == j) == "<False, or the mask i+1 == i>"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda i, j: bool(i < j),
        lambda i, j: 0 <= i < 2,
        lambda i, j: sorted([i, j]),
        lambda i, j: bool((i == j) | (i == i)),
    ],
)
def test_other_masks_have_no_truth_value(misuse):
    with pytest.raises(TypeError, match="mask over index values, and has no truth value"):
        misuse(*st.dims("i j"))


def test_a_mask_pickles():
    i, j = st.dims("i j", [2, 3])
    loaded = pickle.loads(pickle.dumps(i == j))
    assert_same(loaded.order(*loaded.dims), np.eye(2, 3, dtype=bool))
