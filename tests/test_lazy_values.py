"""A lazy value has the values that its operands had when it was written, and copies only to that end."""

import copy
import weakref

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, bind
from tests.memory import peak_bytes

LONG = 100_000  # long enough for the caller's references to be tracked
BYTES = 8 * LONG


@pytest.fixture(params=[2, LONG])
def size(request):
    return request.param


def test_a_product_has_the_values_of_its_time(size):
    w, i = np.ones(size), Dim("i")
    view = bind(w)[i]
    products = [view * bind(w)[i], view * 1, np.multiply(view.real, view), (bind([1])[Dim("one")] * w)[i]]
    w -= 1
    assert [product.sum(product.dims) for product in products] == [size] * 4
    assert [product.min(product.dims) for product in products] == [1] * 4
    assert view.sum(i) == 0


def through_a_view(size):
    array = np.ones(size)
    return bind(array), array[:]


def through_the_base(size):
    base = np.ones(2 * size)
    return bind(base[::2]), base


def through_a_buffer(size):
    buffer = bytearray(np.ones(size))
    return bind(np.frombuffer(buffer)), np.frombuffer(buffer)


def through_another_binding(size):
    array = np.ones(size)
    return bind(array), np.asarray(bind(array))


def through_an_ordered_view(size):
    x = bind(np.ones(size))
    return x, np.asarray(x)


@pytest.mark.parametrize(
    "make",
    [through_a_view, through_the_base, through_a_buffer, through_another_binding, through_an_ordered_view],
)
def test_however_the_caller_reaches_the_array(make, size):
    (x, alias), i = make(size), Dim("i")
    product = x[i] * 2
    alias[:] = 0
    assert (x[i].sum(i), product.sum(i)) == (0, 2 * size)


def test_a_weak_reference_reaches_it_too():
    array, i = np.ones(LONG), Dim("i")
    x, reference = bind(array)[i], weakref.ref(array)
    del array
    product = x * 2
    reference()[:] = 0
    assert product.sum(i) == 2 * LONG


@pytest.mark.parametrize("is_ordered_first", [False, True])
@pytest.mark.parametrize(
    "make",
    [lambda x: x, lambda x: x + 0, lambda x: x * 1, lambda x: (x + 0).real],
    ids=["bound", "sum", "product", "view"],
)
@pytest.mark.parametrize(
    "order",
    [lambda x, i: x.order(i), lambda x, i: copy.copy(x).order(i), lambda x, i: x.index(i, slice(None))],
)
def test_writing_to_an_ordered_factor_changes_no_product(order, make, is_ordered_first, size):
    i = Dim("i")
    factor = make(bind(np.ones(size))[i])
    early = order(factor, i) if is_ordered_first else None
    product = factor * 2
    (early if is_ordered_first else order(factor, i))[:] = 0
    assert product.sum(i) == 2 * size


def test_what_only_it_can_reach_is_not_copied():
    i = Dim("i")
    array = np.ones(LONG)
    computed, dropped, temporary = np.exp(bind(array)[i]), bind(array)[i], bind(np.ones((1, LONG))[0])[i]
    del array
    product, peak = peak_bytes(lambda: computed * dropped * temporary)
    assert peak < BYTES / 10
    assert product.sum(i) == pytest.approx(np.e * LONG)


def test_the_caller_chooses():
    w, i = np.ones(LONG), Dim("i")
    promised, copied = bind(w, copy=False)[i], bind(w, copy=True)[i]
    _, peak = peak_bytes(lambda: promised * copied * bind(bind(w)[i], copy=False))
    assert peak < BYTES / 10
    assert np.shares_memory(promised.order(i), w)
    w[:] = 0
    assert (promised.sum(i), copied.sum(i)) == (0, LONG)


def test_each_distinct_element_is_copied_once():
    w, (i, j, k) = np.ones(LONG), st.dims("i j k")
    windows = np.lib.stride_tricks.sliding_window_view(w, 1000)
    for make in (lambda: bind(w)[i] * bind(w)[i], lambda: bind(windows)[j, k] * 2):
        assert BYTES <= peak_bytes(make)[1] < 1.5 * BYTES


@pytest.mark.parametrize("promise", [None, False])
@pytest.mark.parametrize("is_outer", [False, True])
def test_a_running_product_lets_its_factors_go(is_outer, promise):
    i, j = st.dims("i j")

    def run():
        x = bind(np.ones(LONG))[i]
        for step in range(100):
            x = x * bind(np.full(LONG, 2.0), copy=promise)[j if is_outer and step % 2 else i]
        return x

    product, peak = peak_bytes(run)
    assert peak < (20 if is_outer else 9) * BYTES
    assert product.mean(product.dims) == 2.0**100


def test_regrouping_keeps_the_dims_and_the_range():
    i, j = st.dims("i j")
    x = bind(np.full(3, 2.0**-1000))[j] * bind(np.ones(LONG))[i]
    y = bind(np.ones(30, np.int8))[Dim("k")] * bind(np.ones(LONG, np.int8))[i]
    for _ in range(15):
        x = x * bind(np.full(LONG, 2.0**100))[i]
        y = y * bind(np.full(LONG, 3, np.int8))[i]
    assert (x.order(j, i) == 2.0**500).all()
    np.testing.assert_array_equal(y.order(*y.dims), np.full((30, LONG), 3**15).astype(np.int8), strict=True)
