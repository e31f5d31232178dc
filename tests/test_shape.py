"""`Shape` against `tuple`, and its geometry against Python's integers and NumPy."""

import collections
import copy
import ctypes
import gc
import io
import itertools
import json
import math
import operator
import pickle
import random
import sys
import tracemalloc
from collections.abc import Sequence
from functools import partial

import numpy as np
import pytest

from shapetools import Shape, ShapeError, einsum_vjp

MAX_RANK = 65_536
INT64_MAX = 2**63 - 1
# Where int64 ends, where an integer's hash wraps, and where CPython's integers gain a digit.
EDGES = [-(2**63), -(2**61), 1 - 2**61, -2, -1, 0, 2**30, 2**61 - 2, 2**61 - 1, 2**61, INT64_MAX]
ORDERINGS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def random_tuples(count, pool=(*EDGES, *range(1, 9), 300)):
    rng = random.Random(0)
    return [tuple(rng.choices(pool, k=rng.choice([*range(11), 17, 70]))) for _ in range(count)]


def assert_is_shape(actual, expected):
    assert type(actual) is Shape
    assert tuple(actual) == tuple(expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((), ()),
        ((5,), (5,)),
        ((None,), (-1,)),
        ((2, None, -4), (2, -1, -4)),
        (([2, None],), (2, -1)),
        ((range(12),), range(12)),
        ((Shape(2, 3),), (2, 3)),
        ((np.array([2, 3], np.uint8),), (2, 3)),
        ((np.array(3),), (3,)),
        ((np.int32(2), np.uint64(3)), (2, 3)),
        (({"h": 2, "w": 3}.values(),), (2, 3)),
    ],
)
def test_construction(arguments, expected):
    assert_is_shape(Shape(*arguments), expected)
    assert_is_shape(Shape.__new__(Shape, *arguments), expected)


@pytest.mark.parametrize(
    "source", [2.0, (2, 3.0), "23", "", b"\x02", True, (2, True), {2, 3}, {2: 3}, [(2, 3)], np.ones(2)]
)
def test_what_is_not_a_run_of_integers_is_refused(source):
    with pytest.raises(TypeError):
        Shape(source)


def test_keywords_are_refused():
    with pytest.raises(TypeError, match="keyword"):
        Shape(extents=(2, 3))


@pytest.mark.parametrize("extent", [2**63, -(2**63) - 1, np.uint64(2**63), 10**30])
def test_an_extent_past_int64_is_refused(extent):
    for arguments in [(extent,), (1, extent), ((1, extent),), ([1, extent],)]:
        with pytest.raises(ShapeError, match="int64"):
            Shape(*arguments)


def test_the_rank_limit():
    longest = Shape(1) * MAX_RANK
    assert len(Shape(iter(longest))) == MAX_RANK
    for make in [lambda: Shape(itertools.count()), lambda: longest + longest[:1], lambda: longest * 2**62]:
        with pytest.raises(ShapeError, match=str(MAX_RANK)):
            make()
    assert Shape() * 2**62 == ()


def test_a_usual_shape_is_one_small_allocation():
    shapes = [None] * 1000
    tracemalloc.start()
    for at in range(len(shapes)):
        shapes[at] = Shape(32, 3, 300, 400)
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    size = (32, 3, 300, 400).__sizeof__() + 72  # the tuple and the struct
    assert sys.getsizeof(shapes[0]) == size
    assert allocated <= len(shapes) * (size + 1)
    assert sys.getsizeof(Shape(range(100))) >= 1600


def test_it_cannot_be_changed():
    shape = Shape(2, 3)
    shape.__init__(4, 5)
    with pytest.raises(TypeError):
        shape[0] = 1
    assert shape == (2, 3)


def test_a_shape_cannot_be_made_without_its_struct():
    with pytest.raises(TypeError):
        tuple.__new__(Shape, (2, 3))
    with pytest.raises(TypeError):
        type("Subclass", (Shape,), {})


def test_shapes_outlive_collections_and_release_their_items():
    extent = int("1000")
    before = sys.getrefcount(extent)
    cycle = [Shape(extent, 3), (Shape(extent) * 20,), {Shape(extent): Shape(extent, 1)[:1]}]
    cycle.append(cycle)
    gc.collect()
    assert cycle[0].size == 3000
    with pytest.raises(TypeError):
        Shape(extent, "3")
    del cycle
    gc.collect()
    assert sys.getrefcount(extent) == before


def test_it_reads_as_a_tuple():
    for items in random_tuples(500):
        shape = Shape(items)
        assert (len(shape), shape.ndim, bool(shape)) == (len(items), len(items), bool(items))
        assert hash(shape) == hash(shape) == hash(items)
        assert [*shape] == [*items]
        assert [*reversed(shape)] == [*reversed(items)]
        assert [shape[at] for at in range(-len(items), len(items))] == [*items, *items]
        assert (3 in shape, shape.count(3.0)) == (3 in items, items.count(3.0))
        assert [shape.index(item) for item in items] == [items.index(item) for item in items]
        assert str(shape) == str(items)


@pytest.mark.parametrize("index", [2, -3, 2**63, -(10**30)])
def test_an_index_out_of_range(index):
    with pytest.raises(IndexError):
        Shape(2, 3)[index]


def test_c_callers_wrap_a_negative_index_once():
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    get_item = signature(("PySequence_GetItem", ctypes.pythonapi))
    assert get_item(Shape(2, 3), -2) == 2
    with pytest.raises(IndexError):
        get_item(Shape(2, 3), -3)


def test_slices():
    bounds = [None, 0, 1, np.int8(3), -1, -9, 12, 2**70, -(2**70)]
    for items in random_tuples(20):
        for key in itertools.starmap(slice, itertools.product(bounds, bounds, [None, 2, -1, -3, 2**70])):
            assert_is_shape(Shape(items)[key], items[key])
    with pytest.raises(ValueError, match="zero"):
        Shape(2, 3)[::0]
    with pytest.raises(TypeError):
        Shape(2, 3)[1.0:]


def test_comparisons():
    cases = random_tuples(40, pool=[-1, 2]) + random_tuples(20)
    for left, right, ordering in itertools.product(cases, cases, ORDERINGS):
        expected = ordering(left, right)
        assert ordering(Shape(left), Shape(right)) is expected
        assert ordering(Shape(left), right) is expected
        assert ordering(left, Shape(right)) is expected


def test_comparisons_with_other_things():
    assert Shape(2, 3) == (2.0, np.int8(3))
    assert Shape(2, 3) < (2, 10**30)
    assert Shape(2, 3) != [2, 3]
    assert Shape(None, 3) != (None, 3)
    assert {(2, 3): "found"}[Shape(2, 3)] == "found"
    with pytest.raises(TypeError):
        assert Shape(2, 3) < [2, 4]


def test_concatenation_and_repetition():
    for left, right in itertools.pairwise(random_tuples(200)):
        for joined in [Shape(left) + Shape(right), Shape(left) + right, left + Shape(right)]:
            assert_is_shape(joined, left + right)
        for count in [-1, 0, 1, 3, np.int64(2)]:
            assert_is_shape(Shape(left) * count, left * count)
            assert_is_shape(count * Shape(left), left * count)


def test_concatenation_with_other_things():
    assert_is_shape(operator.add((np.int8(1),), Shape(2)), (1, 2))
    for item in None, True, 2**63, np.array(1), ...:
        for joined in operator.add((item,), Shape(2)), operator.add(Shape(2), (item,))[::-1]:
            assert type(joined) is tuple
            assert joined[0] is item
    assert operator.add(Shape(2), ("n", None)) == (2, "n", None)
    assert (Shape(2, 3) * np.array([2, 1])).tolist() == [4, 3]
    for operation, other in [(operator.add, [1]), (operator.add, 1), (operator.mul, 2.0)]:
        with pytest.raises(TypeError):
            operation(Shape(2), other)


def test_it_is_a_sequence_to_match():
    assert isinstance(Shape(), Sequence)
    match Shape(8, 3, 4):
        case (batch, *rest):
            assert (batch, rest) == (8, [3, 4])
        case _:
            pytest.fail("a shape did not match a sequence pattern")


def test_its_readers_can_be_sent_to_a_process_pool():
    for reader in [Shape.parse, Shape.from_bytes, Shape.from_json, Shape.read]:
        assert pickle.loads(pickle.dumps(reader)) is reader


def test_pickle_and_copy():
    for items in random_tuples(50):
        shape = Shape(items)
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            assert_is_shape(pickle.loads(pickle.dumps(shape, protocol)), items)
        assert_is_shape(copy.copy(shape), items)
        assert_is_shape(copy.deepcopy(shape), items)


@pytest.mark.parametrize("items", [(), (6,), (2, 3), (2, 0), (1,) * 12])
def test_numpy_takes_it(items):
    shape = Shape(items)
    assert np.zeros(shape).shape == items
    assert np.zeros(shape.size).reshape(shape).shape == items
    assert np.broadcast_to(0, shape).shape == items


def assigned(index):
    array = np.zeros((3, 3))
    array[index] = 1
    return array


def masked_size(shape):
    return np.ma.size(shape), np.ma.ndim(shape)


@pytest.mark.parametrize(
    "use",
    [
        assigned,
        lambda shape: np.ones((3, 3))[(None,) + shape],  # noqa: RUF005
        lambda shape: list(np.ndindex(shape)),
        lambda shape: np.concatenate([shape, shape]),
        lambda shape: np.stack(collections.deque([shape, shape])),
        lambda shape: np.sum(a=shape),
        lambda shape: np.tile(np.ma.masked_equal([1, 2], 2), shape),
        lambda shape: "%d by %d" % shape,  # noqa: UP031
        lambda shape: einsum_vjp("i,i", shape, np.ones(2))[0],
        *[np.size, np.ndim, np.shape, np.prod, np.asarray, masked_size, json.dumps],
    ],
)
def test_numpy_and_python_take_it_as_a_tuple(use):
    assert repr(use(Shape(1, 2))) == repr(use((1, 2)))


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("scipy.sparse", lambda sparse, shape: sparse.csr_array(shape).toarray()),
        ("torch", lambda torch, shape: torch.asarray(shape)),
        ("torch", lambda torch, shape: torch.zeros(shape).reshape(shape[::-1])),
        ("dask.array", lambda da, shape: da.zeros(shape, chunks=shape).chunks),
        ("dask.array", lambda da, shape: np.tile(da.ones(2), shape).compute()),
        ("dask.array", lambda da, shape: np.concatenate([da.ones(2), shape]).compute()),
        (
            "h5py",
            lambda h5py, shape: h5py.File(io.BytesIO(), "w").create_dataset("x", shape, "f4", chunks=shape),
        ),
    ],
)
def test_other_libraries_take_it_as_a_tuple(module, use):
    library = pytest.importorskip(module)
    assert repr(use(library, Shape(2, 3))) == repr(use(library, (2, 3)))


def test_it_exports_no_buffer():
    with pytest.raises(TypeError):
        memoryview(Shape(2, 3))


def assert_exact_or_refused(call, *groups):
    """`call` must give the product of each group, unless one has an unknown extent or is past int64."""
    expected = [math.prod(group) for group in groups]
    if any(extent < 0 for group in groups for extent in group) or max(expected, default=0) > INT64_MAX:
        with pytest.raises(ShapeError):
            call()
    else:
        assert np.ravel(call()).tolist() == expected


@pytest.mark.parametrize("extents", [(), (2, 3, 4)])
def test_numpy_takes_the_product_as_of_a_tuple(extents):
    for options in {}, {"dtype": np.int32}, {"axis": 0, "keepdims": True}:
        assert repr(np.prod(Shape(extents), **options)) == repr(np.prod(extents, **options))
    assert np.random.default_rng(0).integers(9, size=Shape(extents)).shape == extents


def test_products():
    rng = random.Random(1)
    for items in random_tuples(1000, pool=[-1, 0, 2**31, 2**32, INT64_MAX, *[1, 1, 2, 3] * 6]):
        shape = Shape(items)
        assert shape.is_known == all(extent >= 0 for extent in items)
        assert_exact_or_refused(partial(getattr, shape, "size"), items)
        assert_exact_or_refused(shape.flat_2d, items[:-1], items[-1:])
        start, stop = sorted(rng.choices(range(len(items) + 1), k=2))
        assert_exact_or_refused(partial(shape.prod, start, stop), items[start:stop])
        if start < stop:
            groups = items[:start], items[start:stop], items[stop:]
            assert_exact_or_refused(partial(shape.flat_3d, start, stop - 1), *groups)
        inner_blocks = [(4, *items[axis + 1 :]) for axis in range(len(items))]
        assert_exact_or_refused(partial(shape.strides, 4), *inner_blocks)


def test_axes_count_from_either_end():
    shape = Shape(2, 3, 4, 5)
    assert (shape.prod(), shape.prod(-2), shape.prod(1, -1), shape.prod(4)) == (120, 20, 12, 1)
    assert shape.flat_3d(-2) == shape.flat_3d(2, 2) == (6, 4, 5)
    assert shape.strides(itemsize=8) == np.empty(shape).strides
    assert shape.strides() == np.empty(shape, np.int8).strides


def test_merge():
    assert_is_shape(Shape(2, None, 0, None).merge([None, 3, None, None]), (2, 3, 0, -1))
    assert_is_shape(Shape([None] * 20).merge(range(20)), range(20))
    assert_is_shape(Shape(2, 3).merge(None), (2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Shape(-1, -1).size, r"axis 0 of shape \(-1, -1\) is unknown"),
        (lambda: Shape(2, -3).size, "axis 1 .* is -3, which is not an extent"),
        (lambda: Shape(2**32, 2**31).size, "overflows int64"),
        (lambda: Shape(2, 3).prod(0, 3), "axis 3 is out of range"),
        (lambda: Shape(2, 3).prod(-3), "axis -3 is out of range"),
        (lambda: Shape(2, 3).prod(10**30), "out of range"),
        (lambda: Shape(2, 3).prod(2, 1), "start 2 comes after stop 1"),
        (lambda: Shape(2, 3).flat_3d(2), "axis 2 is out of range"),
        (lambda: Shape().flat_3d(0), "axis 0 is out of range"),
        (lambda: Shape(2, 3).flat_3d(1, 0), "axis 1 comes after axis 0"),
        (lambda: Shape(2, 3).strides(0), "itemsize"),
        (lambda: Shape(2, 3).strides(2**63), "itemsize"),
        (lambda: Shape(2, 3).merge((2,)), "ranks are 2 and 1"),
        (lambda: Shape(2, 3).merge((2, 1)), "axis 1 has extents 3 and 1"),
        (lambda: Shape(2, -1).merge((2, -2)), "not an extent"),
    ],
)
def test_messages(call, message):
    with pytest.raises(ShapeError, match=message):
        call()
