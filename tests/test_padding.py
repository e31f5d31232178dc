"""Dims with per-entry lengths, against NumPy on each entry's own elements."""

import functools
import itertools
import pickle
import random
import warnings

import numpy as np
import pytest

from shapetools import Dim, ShapeError, bind
from shapetools._bound import functions, reductions

pytestmark = pytest.mark.filterwarnings("error")

BY_NAME = functools.partial(sorted, key=lambda function: function.__name__)
REDUCTIONS = [*BY_NAME(functions.REDUCTIONS), np.logaddexp.reduce, np.minimum.reduce]
ALONG_ONE_AXIS = [
    *BY_NAME([*functions.SEARCHES, *functions.SCANS]),
    np.subtract.reduce,
    np.subtract.accumulate,
]


def tied(lengths, name="time", batch=None):
    batch = batch or Dim("batch")
    return batch, Dim(name, bind(lengths)[batch])


def padded_array(dims, seed=0, padding=np.nan):
    """(random values, where they are data). The first dim is the batch."""
    shape = [dim.max_size for dim in dims]
    is_data = np.ones(shape, bool)
    for at in np.ndindex(*shape):
        sizes = [np.broadcast_to(dim.size, shape[0])[at[0]] for dim in dims]
        is_data[at] = all(index < size for index, size in zip(at, sizes, strict=True))
    return np.where(is_data, np.random.default_rng(seed).integers(-9, 9, shape), padding), is_data


def check_against_loops(function, x, dims, array, is_data, along):
    result = function(x, axis=tuple(along) if len(along) > 1 else along[0])
    is_scan = function in functions.SCANS or function.__name__ == "accumulate"
    kept = [dim for dim in dims if dim not in along]
    assert set(getattr(result, "dims", ())) == set(dims if is_scan else kept)
    result = result.order(*kept, *along * is_scan) if kept or is_scan else result
    order = [*map(dims.index, kept + along)]
    array, is_data = array.transpose(order), is_data.transpose(order)
    for at in np.ndindex(*array.shape[: len(kept)]):
        if is_data[at].any():
            expected = function(array[at][is_data[at]], axis=0)
            if "arg" in function.__name__:
                expected = np.flatnonzero(is_data[at])[expected]
            actual = result[at][is_data[at]] if is_scan else result[at]
            np.testing.assert_allclose(actual, expected, atol=1e-12)
            assert actual.dtype == np.asarray(expected).dtype


def test_padding_is_left_out_of_means_and_maxima():
    batch, time = tied([1, 3])
    x = bind([[-2, 0, 0], [-1, -2, -3]])[batch, time]
    assert x.mean(time).order(batch).tolist() == [-2, -2]
    assert x.max(time).order(batch).tolist() == [-2, -1]
    assert x.max(batch).order(time).tolist() == [-1, -2, -3]


@pytest.mark.parametrize("function", [*REDUCTIONS, *ALONG_ONE_AXIS], ids=lambda function: function.__name__)
def test_every_reduction_and_scan(function):
    batch, query = tied([2, 4, 1, 2], "query")
    dims = [batch, query, tied([3, 3, 1, 2], "key", batch)[1], Dim("feature", 2)]
    array, is_data = padded_array(dims)
    x = bind(array.transpose(2, 3, 0, 1))[dims[2], dims[3], batch, query]
    for count in range(1, 5 if function in REDUCTIONS else 2):
        for along in itertools.combinations(dims, count):
            check_against_loops(function, x, dims, array, is_data, list(along))


@pytest.mark.parametrize("padding", [np.nan, np.inf, 100])
def test_fused_sums(padding, monkeypatch):
    monkeypatch.delattr(reductions, "_Reduction")
    rng = random.Random(0)
    batch, query = tied([2, 4, 1], "query")
    dims = [batch, query, tied([3, 3, 1], "key", batch)[1], Dim("feature", 2)]
    _, is_data = padded_array(dims)
    for seed in range(60):
        product, full = 1, np.ones(is_data.shape, int)
        for own in ([batch, rng.choice(dims[1:])], *rng.choice([[dims], [[dim] for dim in dims[1:]]])):
            array = padded_array(own, seed, padding)[0] if own[0] is batch else np.arange(own[0].max_size) + 1
            product = product * bind(array)[tuple(own)]
            with np.errstate(invalid="ignore"):
                full = full * array.reshape([dim.max_size if dim in own else 1 for dim in dims])
        along = rng.sample(dims, rng.randint(1, 4))
        check_against_loops(rng.choice([np.sum, np.mean]), product, dims, full, is_data, along)


def test_an_infinite_factor_does_not_meet_the_padding():
    batch, time = tied([1, 2, 0])
    x = bind([[1, 0], [1, 1], [0, 0]])[batch, time]
    assert (x * bind([1, np.inf])[time]).sum(time).order(batch).tolist() == [1, np.inf, 0]
    assert (x * bind([np.inf, 1, np.nan])[batch]).sum(batch).order(time).tolist() == [np.inf, 1]


def test_options_and_positional_axes():
    batch, time = tied([1, 3])
    array = np.arange(12.0).reshape(2, 3, 2)
    x = bind(array)[batch, time]
    assert x.sum((0, time)).order(batch).tolist() == [1, 51]
    assert x.sum(time, where=[True, False]).order(batch).tolist() == [[0, 0], [24, 0]]
    assert x.max(time, where=time > 0, initial=-1).order(batch).tolist() == [[-1, -1], [10, 11]]
    assert x.var((time, 0), ddof=1).order(batch).tolist() == [0.5, 3.5]
    assert np.nansum(x, keepdims=True).shape == (1,)
    assert x.sum(time, np.float32).dtype == np.float32
    with pytest.raises(ShapeError, match="keepdims"):
        x.sum(time, keepdims=True)


@pytest.mark.parametrize("lengths", [[0, 2], [0, 0]])
@pytest.mark.parametrize("is_product", [False, True])
@pytest.mark.parametrize("function", [*REDUCTIONS, np.argmax], ids=lambda function: function.__name__)
def test_a_length_of_zero_is_an_empty_axis(function, is_product, lengths):
    batch, time = tied(lengths)
    x = bind(np.ones((2, max(lengths))))[batch, time]

    def outcome(call):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return str(call()), bool(caught)
            except ValueError as error:
                return str(error)

    expected = outcome(lambda: function(np.ones((1, 0)), axis=1)[0])
    assert outcome(lambda: function(x * 2 if is_product else x, axis=time).order(batch)[0]) == expected


@pytest.mark.parametrize("lengths", [[2, 0], [0, 0], []])
def test_padding_raises_and_warns_of_nothing(lengths):
    batch, query = tied(lengths, "query")
    key = tied(lengths, "key", batch)[1]
    x = bind(padded_array([batch, query, key], padding=0)[1] * 1.0)[batch, query, key]
    weights = np.exp(np.log(x) - x.max(key))
    assert (weights / weights.sum(key)).sum((batch, query, key)) == sum(lengths)


def test_data_still_warns():
    batch, time = tied([1, 2])
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        np.log(bind([[1, 1], [1, 0]])[batch, time])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, time: x.mean(time),
        lambda x, time: x.argmax(time),
        lambda x, time: x.cumsum(time),
        lambda x, time: np.add.reduce(x, time),
        lambda x, time: (x * (time >= 0)).sum(time),
        lambda x, time: x.index(time, -1),
    ],
)
def test_lengths_without_a_batch_dim_are_refused(use):
    batch, time = Dim("batch"), Dim("time", [1, 3])
    x = bind(np.ones((2, 3)))[batch, time]
    with pytest.raises(ShapeError, match=r"Dim\('time', size=bind\(lengths\)\[batch\]\)"):
        use(x, time)
    time.size = bind([1, 3])[batch]
    with pytest.raises(ShapeError, match="keep the batch dim bound"):
        use(bind(np.ones((2, 3)))[batch, time].index(batch, bind([1, 0])[batch]), time)


def test_an_array_without_the_batch_dim_gains_it():
    batch, time = tied([1, 3])
    assert time.arange().max(time).order(batch).tolist() == [0, 2]
    assert (time.arange() * 2).sum(time).order(batch).tolist() == [0, 6]
    assert (time >= 0).sum(time).order(batch).tolist() == [1, 3]


def test_reducing_the_batch_leaves_no_padding_until_it_returns():
    batch, time = tied([1, 3])
    totals = bind([[1, 9, 9], [1, 2, 3]])[batch, time].sum(batch)
    assert (totals.sum(time), (totals * time.arange()).sum(time), totals.index(time, -1)) == (7, 8, 3)
    assert (totals * bind([1, 1])[batch]).sum(time).order(batch).tolist() == [2, 7]


def test_derived_and_declared_dims_have_the_tie():
    batch, time = tied([1, 5, 9])
    declared, untied = Dim("declared"), Dim("untied", [0, 1, 2])
    frames = (time - 1).ceildiv_right(4)
    declared.declare_same_as(frames)
    frames.declare_same_as(untied)
    for dim in (frames, declared, untied, time - 4 - 3):
        assert (dim >= 0).sum(dim).order(batch).tolist() == np.maximum(dim.size, 0).tolist()
    assert repr(declared) == "Dim('declared', size=bind([0, 1, 2])[batch])"
    with pytest.raises(ShapeError, match="different batch dims"):
        _ = (time + tied([1, 2, 3])[1]).size


def test_an_array_keeps_the_lengths_that_it_was_bound_with():
    batch, time = tied([1, 3])
    old = bind(np.ones((2, 3)))[batch, time]
    time.size = bind([3, 2])[batch]
    new = bind(np.ones((2, 3)))[batch, time]
    assert [x.sum(time).order(batch).tolist() for x in (old, new)] == [[1, 3], [3, 2]]
    loaded = pickle.loads(pickle.dumps(old))
    assert loaded.sum(loaded.dims) == 4
    assert repr(loaded.dims[1]) == "Dim('time', size=bind([3, 2])[batch])"
    for combine in (np.add, np.multiply):
        with pytest.raises(ShapeError, match="another batch"):
            combine(old, new)


def test_indices_stay_within_the_data():
    batch, time = tied([1, 3])
    x = bind([[1, 99, -99], [2, 0, 1]])[batch, time]
    assert x.index(time, -1).order(batch).tolist() == [1, 1]
    assert x.index(time, bind([0, -2])[batch]).order(batch).tolist() == [1, 0]
    assert x.index(time, -1 - time.arange()).sum(time).order(batch).tolist() == [1, 3]
    assert bind([10, 20, 30])[x].sum(time).order(batch).tolist() == [20, 60]
    with pytest.raises(IndexError, match="index 1 is out of bounds for dim 'time' in an entry of length 1"):
        x.index(time, 1)


def test_lengths_have_one_plain_batch_dim():
    batch, time = tied([1, 2])
    for lengths in (bind([[1], [2]])[batch], bind([[1], [2]])[batch, Dim("beam")], bind([1, 2])[time]):
        with pytest.raises(ShapeError, match="batch"):
            Dim("word", lengths)
