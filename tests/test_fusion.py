"""Reductions of lazy sums, gathers and other expressions, against NumPy on the whole array."""

import random
import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

import shapetools as st
from shapetools import Dim, bind
from shapetools._bound import blocks, contraction, deferral, expression, fusion, gather
from tests.memory import peak_bytes
from tests.semirings import ZEROS, assert_right, scores

MIB = 1 << 20
rng = np.random.default_rng(0)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Small arrays then take every route that large ones do."""
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 12)
    monkeypatch.setattr(blocks, "WIDE_BLOCK_ELEMENTS", 20)
    monkeypatch.setattr(blocks, "MIN_RUN", 2)
    monkeypatch.setattr(expression, "OBJECT_BYTES", 0)
    monkeypatch.setattr(contraction, "MIN_GROUPED_ROW", 2)
    monkeypatch.setattr(contraction, "MIN_GROUP_ELEMENTS", 2)
    monkeypatch.setattr(gather, "MIN_LAZY_ROW", 1)
    for module in (gather, deferral):
        monkeypatch.setattr(module, "MIN_LAZY_ELEMENTS", 2)


def spy(monkeypatch, module, name):
    """The results of the function's calls from now on."""
    results, function = [], getattr(module, name)

    def recording(*arguments):
        results.append(function(*arguments))
        return results[-1]

    monkeypatch.setattr(module, name, recording)
    return results


def random_leaf(choose, dims, dtypes):
    """(a bound array or a gather, the same laid out on all the dims and one positional axis)"""
    generator = np.random.default_rng(choose.randrange(2**32))
    own = choose.sample(dims, choose.randint(1, 3))
    positional = choose.choice([(), (), (1,), (3,)])
    shape = [dim.max_size for dim in own]
    dtype, promise = choose.choice(dtypes), choose.choice([None, False])
    if choose.random() < 0.3:
        looped = choose.randint(1, len(own))
        table = generator.integers(-9, 9, (2, *shape[looped:], *positional)).astype(dtype)
        ids = generator.integers(-2, 2, shape[:looped]).astype(choose.choice([np.int8, np.intp]))
        bound, array = bind(table, promise)[bind(ids)[tuple(own[:looped])], *own[looped:]], table[ids]
    else:
        array = generator.integers(-9, 9, (*shape, *positional)).astype(dtype)
        bound = bind(array, promise)[tuple(own)]
    order = [*[own.index(dim) for dim in dims if dim in own], *range(len(own), array.ndim)]
    return bound, array.transpose(order).reshape(*[dim.max_size if dim in own else 1 for dim in dims], -1)


STEPS = [
    *[np.multiply] * 6,
    *[np.add] * 3,
    np.maximum,
    lambda x, y: np.where(x < y, x, 2),
    lambda x, y: abs(x) * 3 + y,
    lambda x, y: (x + y).astype(np.float64).clip(-5, 5),
    lambda x, y: (both := x + y) * both,
]


def random_expression(choose, dims, dtypes):
    parts = [random_leaf(choose, dims, dtypes) for _ in range(choose.randint(2, 4))]
    while len(parts) > 1:
        at = choose.randrange(len(parts) - 1)
        parts[at : at + 2] = [tuple(map(choose.choice(STEPS), parts[at], parts[at + 1]))]
    return parts[0]


REDUCTIONS = [
    *[np.sum] * 8,
    *(np.mean, np.mean, np.max, np.min, np.any, np.all, np.var, np.std, np.ptp, np.median, np.count_nonzero),
    *(np.nansum, np.nanmean, np.nanstd, np.nanmax, np.logaddexp.reduce, np.add.reduce, np.argmax),
]


@pytest.mark.parametrize("seed", range(3))
def test_no_route_changes_a_value_or_a_dtype(seed, tiny_blocks, monkeypatch):
    by_row, in_blocks = spy(monkeypatch, fusion, "contract_by_row"), spy(monkeypatch, blocks, "reduce")
    choose = random.Random(seed)
    for _ in range(500):
        dims = list(st.dims("a b c d", choose.choices([1, 3, 4, 5], k=4)))
        function = choose.choice(REDUCTIONS)
        dtypes = ["d"] if function == np.logaddexp.reduce else choose.sample("bBildd", 2)
        lazy, full = random_expression(choose, dims, dtypes)
        assert lazy.dtype == full.dtype
        along = choose.sample([*lazy.dims, *[0] * lazy.ndim], len(lazy.dims) + lazy.ndim)
        along = along[: 1 if function is np.argmax else choose.randint(1, 4)]
        axes = tuple(dims.index(axis) if isinstance(axis, Dim) else -1 for axis in along)
        options = [{}, {}]
        if function in (np.sum, np.max, np.add.reduce) and choose.random() < 0.2:
            options = [{"where": lazy > 0, "initial": 1}, {"where": full > 0, "initial": 1}]
            if function is np.sum:
                options = [{"where": given["where"]} for given in options]
        if function is np.argmax:
            (along,), (axes,) = along, axes
        result, expected = function(lazy, axis=along, **options[0]), function(full, axis=axes, **options[1])
        kept = getattr(result, "dims", ())
        assert list(kept) == [dim for dim in lazy.dims if dim not in np.ravel([along]).tolist()]
        result = result.order(*sorted(kept, key=dims.index)) if kept else result
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result.ravel(), expected.ravel(), rtol=1e-12, atol=1e-9)
    assert len(in_blocks) > 100
    assert any(result is not None for result in by_row)


def test_padding_is_left_out_of_blocks(tiny_blocks, monkeypatch):
    in_blocks, choose = spy(monkeypatch, blocks, "reduce"), random.Random(0)
    batch = Dim("batch")
    dims = [
        batch,
        Dim("query", bind([2, 4, 1])[batch]),
        Dim("key", bind([3, 3, 1])[batch]),
        Dim("feature", 3),
    ]
    is_data = dims[1].mask()[:, :, None, None, None] & dims[2].mask()[:, None, :, None, None]
    for _ in range(300):
        lazy, full = random_expression(choose, dims, ["d"])
        along = choose.sample(lazy.dims, choose.randint(1, len(lazy.dims)))
        if len(lazy.dims) < 4:
            continue
        name, axes = choose.choice(["sum", "sum", "mean", "max", "std"]), tuple(map(dims.index, along))
        masked = np.ma.array(full, mask=~np.broadcast_to(is_data, full.shape))
        expected, kept = getattr(masked, name)(axes), [dim for dim in dims if dim not in along]
        result = getattr(lazy, name)(along)
        result = np.reshape(result.order(*kept) if kept else result, expected.shape)
        np.testing.assert_allclose(result[~expected.mask], expected.compressed(), atol=1e-9)
    assert len(in_blocks) > 30


@pytest.mark.parametrize(
    ("ours", "first_row"),
    [
        (lambda x, y, k: (x + y).max(k), lambda x, y: (x + y).max(0)),
        (lambda x, y, k: (x + y).argmin(k), lambda x, y: (x + y).argmin(0)),
        (lambda x, y, k: np.logaddexp.reduce(x + y, k), lambda x, y: np.logaddexp.reduce(x + y)),
        (lambda x, y, k: ((x - y) ** 2).sum(k), lambda x, y: ((x - y) ** 2).sum(0)),
        (lambda x, y, k: (np.exp(x + y) * x).sum(k), lambda x, y: (np.exp(x + y) * x).sum(0)),
        (lambda x, y, k: (x * y).max(k), lambda x, y: (x * y).max(0)),
        (lambda x, y, k: (x * y).sum(k, where=x < y), lambda x, y: (x * y).sum(0, where=x < y)),
        (lambda x, y, k: np.where(x < y, x, 0).std(k), lambda x, y: np.where(x < y, x, 0).std(0)),
    ],
)
def test_what_is_reduced_at_once_is_never_whole(ours, first_row):
    a, (i, j, k) = rng.random((180, 180)), st.dims("i j k")
    result, peak = peak_bytes(lambda: ours(bind(a)[i, k], bind(a)[k, j], k).order(i, j))
    np.testing.assert_allclose(result[0], first_row(a[0, :, None], a))
    assert peak < 6 * MIB < 180**3 * 8 / 7


@pytest.mark.parametrize("function", [np.sum, np.mean, np.var, np.ptp, np.nanmax, np.count_nonzero])
def test_nor_is_one_long_row(function):
    a, (i, j) = rng.random(2000, np.float32), st.dims("i j")
    result, peak = peak_bytes(lambda: function(abs(bind(a)[i] - bind(a)[j]), axis=(i, j)))
    assert result == pytest.approx(function(abs(a[:, None] - a).astype(float)), rel=1e-6)
    assert peak < 5 * MIB


REDUCTIONS_BY_SEMIRING = {"max-plus": np.max, "min-plus": np.min, "log": np.logaddexp.reduce}


@pytest.mark.parametrize("semiring", REDUCTIONS_BY_SEMIRING)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_reduction_of_a_sum_is_one_einsum(monkeypatch, semiring, dtype):
    einsums, (i, j, k) = spy(monkeypatch, fusion, "contract"), st.dims("i j k")
    a, b = scores(rng, (2, 60, 60), dtype, specials=[ZEROS[semiring], np.nan], share=0.002)
    c = scores(rng, 60, dtype)
    result = REDUCTIONS_BY_SEMIRING[semiring](bind(a)[i, k] + bind(b)[k, j] + bind(c)[k], k).order(i, j)
    assert (len(einsums), result.dtype) == (1, dtype)
    assert_right(result, semiring, "ik,kj,k->ij", a, b, c)


def test_a_max_plus_product_takes_little_more_than_its_result():
    a, (i, j, k) = rng.random((500, 500)), st.dims("i j k")
    x = bind(a, copy=False)
    result, peak = peak_bytes(lambda: (x[i, k] + x[k, j]).max(k).order(i, j))
    assert np.array_equal(result[7], (a[7, :, None] + a).max(0))
    assert peak < 2 * result.nbytes


@pytest.mark.parametrize("semiring", REDUCTIONS_BY_SEMIRING)
def test_a_gathered_term_is_read_where_it_lies(monkeypatch, semiring):
    by_row, (i, j, k) = spy(monkeypatch, fusion, "contract_by_row"), st.dims("i j k")
    w, x, pick = scores(rng, (3, 80, 80), "f8"), scores(rng, (30, 80), "f8"), rng.integers(0, 3, 30)
    lazy = bind(w, copy=False)[bind(pick)[k], i, j] + bind(x)[k, j]
    assert_right(REDUCTIONS_BY_SEMIRING[semiring](lazy, j).order(k, i), semiring, "kij,kj->ki", w[pick], x)
    assert len(by_row) == 1
    assert by_row[0] is not None


def test_an_expression_that_is_used_again_and_again_is_kept(monkeypatch):
    in_blocks, a, (i, j) = spy(monkeypatch, blocks, "reduce"), rng.random(500), st.dims("i j")
    kernel = np.exp(-((bind(a)[i] - bind(a)[j]) ** 2))
    for _ in range(10):
        np.testing.assert_allclose(
            (kernel * bind(a)[j]).sum(j).order(i), np.exp(-((a[:, None] - a) ** 2)) @ a
        )
    assert len(in_blocks) == deferral.MIN_PASSES_TO_KEEP


def test_a_lazy_step_has_the_error_state_of_its_time():
    i, j = st.dims("i j")
    ones, zeros = bind(np.ones(200))[i], bind(np.zeros(200))[j]
    with np.errstate(divide="ignore"):
        quiet = ones / zeros
    with warnings.catch_warnings(action="error"):
        assert quiet.min((i, j)) == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        ones / zeros


@pytest.mark.parametrize("promise", [None, False])
@pytest.mark.parametrize("experts", [3, 30])
def test_a_gathered_factor_is_read_where_it_lies(experts, promise):
    w, x, pick = rng.random((experts, 200, 200)), rng.random((64, 200)), rng.integers(-1, 2, 64)
    i, j, k = st.dims("i j k")
    result, peak = peak_bytes(
        lambda: (bind(w, promise)[bind(pick)[k], i, j] * bind(x)[k, j]).sum(j).order(k, i)
    )
    np.testing.assert_allclose(result, [w[at] @ row for at, row in zip(pick, x, strict=True)])
    assert peak < 5 * x.nbytes + (3 * w[0].nbytes if promise is None else 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_gathers_by_several_indices(dtype, monkeypatch):
    by_row = spy(monkeypatch, fusion, "contract_by_row")
    batch, token, slot, i, j = st.dims("batch token slot i j")
    w, x, gate = rng.random((2, 3, 80, 30)), rng.random((2, 20, 30)), rng.random((2, 20, 2))
    pick = rng.integers(3, size=(2, 20, 2)).astype(dtype)
    chosen = bind(w)[batch, bind(pick)[batch, token, slot], i, j]
    result = (chosen * bind(x)[batch, token, j] * bind(gate)[batch, token, slot]).sum((slot, j))
    expected = np.einsum("btsij,btj,bts->bti", w[np.arange(2)[:, None, None], pick], x, gate)
    np.testing.assert_allclose(result.order(batch, token, i), expected)
    assert by_row[0] is not None


@pytest.mark.parametrize("rows", [2, 50])
def test_sums_and_gathers_have_the_values_of_their_time(rows):
    table, ids, (i, j, k) = np.ones((rows, 200)), np.arange(200) % 2, st.dims("i j k")
    lazy = [bind(table)[bind(ids)[k], j], bind(table)[0, i] + bind(table)[1, j] - 1]
    assert all(isinstance(x._value, expression.Expression) for x in lazy)
    table[:], ids[:] = 0, 99
    assert [x.mean(x.dims) for x in lazy] == [x.order(*x.dims).min() for x in lazy] == [1, 1]


def test_a_lazy_gather_checks_its_indices_at_once():
    j, k = st.dims("j k")
    with pytest.raises(IndexError, match="index -3 is out of bounds"):
        bind(np.ones((2, 200)), copy=False)[bind([0] * 200 + [-3])[k], j]
    assert not j.is_known


def test_a_running_sum_lets_its_terms_go():
    i = Dim("i")

    def run():
        total = 0
        for _ in range(100):
            total = total + bind(np.ones(MIB // 8))[i]
        return total

    total, peak = peak_bytes(run)
    assert (total.max(i), peak < 9 * MIB) == (100, True)


def test_bfloat16_is_summed_in_float32_and_rounded_once():
    i, j = st.dims("i j")
    x, y = bind(np.ones(1024, bfloat16))[i], bind(np.ones(512, bfloat16))[j]
    results = [x.sum(i), (x * x).sum(i), (x * y * 2).sum((i, j)), (x + y).sum((i, j)), x.cumsum(i).max(i)]
    results += [x.mean(i), (x * y).mean((i, j)), (x + y).max((i, j)), (x - y).std(i).max(j)]
    assert [float(result) for result in results] == [1024, 1024, 2**20, 2**20, 1024, 1, 1, 2, 0]
    assert {result.dtype for result in results} == {np.dtype(bfloat16)}
    for other, dtype in [(np.float16, np.float32), (np.int32, np.float64), (np.complex64, np.complex64)]:
        np.testing.assert_array_equal((x * other(1)).sum(i), dtype(1024), strict=True)
    assert (bind(np.ones(MIB, bfloat16))[Dim("tracked")] * 2).dtype == bfloat16
