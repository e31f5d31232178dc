"""Bound arrays against the loops that they stand for, and against functorch.dim."""

import copy
import operator
import pickle
import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, ShapeError, bind


def numbers(*shape):
    return np.random.default_rng(shape).integers(1, 50, shape)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_loops_to(result, dims, body):
    """`body(at)` is what the loop over `dims` computes where each dim's index is `at[dim]`."""
    assert getattr(result, "dims", ()) == tuple(dims)
    ordered = result.order(*dims) if dims else result
    for point in np.ndindex(*[dim.size for dim in dims]):
        np.testing.assert_allclose(ordered[point], body(dict(zip(dims, point, strict=True))), strict=True)


def random_index(rng, extent, pool):
    """(an index for one axis, its dims, its plain value within the loop)"""
    kind = rng.choice(["dim", "dim", "split", "int", "slice", "gather", "gather"])
    if kind == "dim" or (kind == "split" and extent != 6):
        dim = rng.choice(pool[extent])
        return dim, [dim], lambda at: at[dim]
    if kind == "split":
        outer, inner = rng.choice(pool[2]), rng.choice(pool[3])
        return (outer, inner), [outer, inner], lambda at: at[outer] * 3 + at[inner]
    if kind == "gather":
        dims = rng.sample(pool[2], rng.randint(0, 2))
        ids = numbers(*[2] * len(dims), *rng.choice([(), (4,), (5, 1)])) % (2 * extent) - extent
        return bind(ids)[(*dims, ...)], dims, lambda at: ids[tuple(at[dim] for dim in dims)]
    plain = (
        rng.randrange(-extent, extent)
        if kind == "int"
        else slice(rng.choice([None, 1]), None, rng.choice([1, -2]))
    )
    return plain, [], lambda _: plain


def test_random_indices_match_their_loops():
    rng = random.Random(0)
    for _ in range(400):
        pool = {2: st.dims("a b", [2, 2]), 3: st.dims("c d"), 6: st.dims("e")}
        array = numbers(*rng.choices([2, 3, 6], k=rng.randint(1, 4))).T
        parts = [random_index(rng, extent, pool) for extent in array.shape[: rng.randint(1, 4)]]
        if rng.random() < 0.3:
            parts.insert(rng.randint(0, len(parts)), (None, [], lambda _: None))
        binds = [isinstance(item, (Dim, tuple)) for item, _, _ in parts]

        def body(at, array=array, parts=parts, binds=binds):
            key = [plain(at) for _, _, plain in parts]
            axes = [(item, is_bound) for item, is_bound in zip(key, binds, strict=True) if item is not None]
            seen = array[(*[item if is_bound else slice(None) for item, is_bound in axes], ...)]
            return seen[tuple(item for item, is_bound in zip(key, binds, strict=True) if not is_bound)]

        bound_first = sorted(zip(parts, binds, strict=True), key=lambda pair: not pair[1])
        dims = dict.fromkeys(dim for part, _ in bound_first for dim in part[1])
        assert_loops_to(bind(array)[tuple(item for item, _, _ in parts)], list(dims), body)


def test_binding_makes_views():
    i, j, k = st.dims("i j k", [None, 2, None])
    array = numbers(3, 5, 6, 3)
    x = bind(array)[i, ..., (j, k), i]
    assert (x.dims, x.shape, x.ndim, x.dtype, k.size) == ((i, j, k), (5,), 1, array.dtype, 3)
    assert repr(x) == "BoundArray(dims=(i=3, j=2, k=3), shape=(5,), dtype=int64)"
    assert np.shares_memory(x.order(i, j, k), array)
    assert_same(x.order(i, 0, [j, k]), np.einsum("iabi->iab", array))
    assert_same(bind(numbers(3, 3))[i][i].order(i), numbers(3, 3).diagonal())
    assert [row.dims for row in x] == [x.dims] * 5


def test_without_dims_a_value_is_ordinary():
    (i,) = st.dims("i")
    x = bind([[1, 2], [3, 4]])
    assert bind(x) is x
    assert type(x[0]) is type(x * 2) is type(x[i].order(i)) is type(np.asarray(x)) is np.ndarray
    assert type(x[0, 1]) is type(x[i, i].sum(i)) is type(np.count_nonzero(x[i, i], i)) is np.int64


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (lambda i, j, two: (i, two), ShapeError),
        (lambda i, j, two: (i, i), ShapeError),
        (lambda i, j, two: (i, (j, two)), ShapeError),
        (lambda i, j, two: ((i, j),), ShapeError),
        (lambda i, j, two: (i, (j, Dim("zero", 0))), ShapeError),
        (lambda i, j, two: (i, i + 2), ShapeError),
        (lambda i, j, two: (i, j, two), IndexError),
        (lambda i, j, two: (i, 3), IndexError),
        (lambda i, j, two: (i, bind([0, 3])[two]), IndexError),
        (lambda i, j, two: (i, np.array([2**64 - 1], np.uint64)), IndexError),
        (lambda i, j, two: (i, bind([True, False])[two]), TypeError),
        (lambda i, j, two: (i, (j, 3)), TypeError),
        (lambda i, j, two: (i, 1.0), TypeError),
    ],
)
def test_a_failed_index_binds_nothing(key, error):
    i, j, two = st.dims("i j two", [None, None, 2])
    with pytest.raises(error):
        bind(numbers(4, 3))[key(i, j, two)]
    assert not i.is_known
    assert not j.is_known


def test_a_size_of_one_does_not_stretch():
    (i,) = st.dims("i", [3])
    with pytest.raises(ShapeError, match="dim 'i', of size 3, to an axis of extent 1"):
        bind([1])[i]


def test_derived_and_tied_dims_bind():
    i, j, k = st.dims("i j k")
    j.declare_same_as(2 * i)
    x = bind(numbers(4, 6))[i + 1, (k, Dim("two", 2))]
    assert (i.size, j.size, k.size) == (3, 6, 3)
    assert x.sum(i + 1).dims[0] is k


def test_index_and_order():
    i, j, p, q = st.dims("i j p q", [None, None, 2, None])
    array = numbers(3, 4, 5)
    x = bind(array)[i, j]
    assert_same(x.index(j, -1).order(i), array[:, -1])
    assert_same(x.index(j, slice(1, 3)).order(i), array[:, 1:3])
    assert_same(x.index((i, j), 7), array[1, 3])
    assert_same(x.index(j, (p, q)).order(q, i, p), array.reshape(3, 2, 2, 5).transpose(2, 0, 1, 3))
    assert_same(x.index(j, i.arange() + 1).order(i), array[[0, 1, 2], [1, 2, 3]])
    assert x.order(j).dims == (i,)
    for call in (lambda: x.order(p), lambda: x.order(i, (j, i)), lambda: x.index(p, 0), lambda: x.order(1)):
        with pytest.raises(ShapeError):
            call()


UFUNCS = sorted({value for value in vars(np).values() if isinstance(value, np.ufunc)}, key=str)


@pytest.mark.parametrize(
    "ufunc", [ufunc for ufunc in UFUNCS if ufunc is not np.isnat], ids=lambda u: u.__name__
)
def test_every_ufunc_broadcasts_by_dim(ufunc):
    i, j = st.dims("i j")
    left, right = numbers(2, 4, 4) % 5, numbers(3, 2, 4, 4, 4) % 5
    operands = [bind(left)[i], bind(right)[j, i]][: ufunc.nin]
    with np.errstate(all="ignore"):
        results = ufunc(*operands)
        for output, result in enumerate(results if ufunc.nout > 1 else [results]):

            def body(at, output=output):
                values = ufunc(*[left[at[i]], right[at.get(j, 0), at[i]]][: ufunc.nin])
                return values[output] if ufunc.nout > 1 else values

            assert_loops_to(result, [i, j][: ufunc.nin], body)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "lshift",
        "rshift",
        "and_",
        "or_",
        "xor",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
        "matmul",
    ],
)
def test_operators(name):
    function, (i, j) = getattr(operator, name), st.dims("i j")
    left, right = (numbers(2, 3) % 4 + 1).astype(np.int8), numbers(4, 3) % 4 + 1
    x, y = bind(left)[i], bind(right)[j]
    assert_loops_to(function(x, y), [i, j], lambda at: function(left[at[i]], right[at[j]]))
    for plain in [right[0], right[:3].tolist(), *[2, np.int16(3)] * (name != "matmul")]:
        assert_loops_to(function(x, plain), [i], lambda at, plain=plain: function(left[at[i]], plain))
        assert_loops_to(function(plain, x), [i], lambda at, plain=plain: function(plain, left[at[i]]))


def test_other_elementwise_functions():
    i, j = st.dims("i j")
    array = numbers(3, 4).astype(np.float32)
    x = bind(array)[i, j]
    assert_same(np.where(i.arange() <= j.arange(), x, 0).order(i, j), np.triu(array))
    assert_same(np.clip(x, None, a_max=j.arange()).order(i, j), np.minimum(array, np.arange(4)))
    assert_same(abs(-x / 7).round(np.int64(1)).astype(float).order(i, j), (array / 7).round(1).astype(float))
    assert_same((x * 1j).conj().imag.order(i, j), -array)
    with pytest.raises(ShapeError, match="extent 2, but"):
        bind(numbers(3, 2))[i] + bind(array)[i]
    with pytest.raises(ShapeError, match="positional axes"):
        x @ x


REDUCTIONS = [
    "sum",
    "mean",
    "prod",
    "max",
    "min",
    "std",
    "var",
    "any",
    "all",
    "argmax",
    "argmin",
    "median",
    "ptp",
    "nansum",
    "count_nonzero",
]


@pytest.mark.parametrize("name", [*REDUCTIONS, "cumsum", "cumprod", "sort", "argsort"])
def test_dims_as_axes(name):
    i, j = st.dims("i j")
    array, function = numbers(2, 3, 4, 5) % 7, getattr(np, name)
    x = bind(array)[i, j]
    left = (i,) if name in REDUCTIONS else (i, j)
    assert_same(function(x, j).order(*left), function(array, 1))
    assert_same(function(x, axis=-2).order(i, j), function(array, 2))
    assert_loops_to(function(x), [i, j], lambda at: function(array[at[i], at[j]]))
    if hasattr(x, name):
        assert_same(getattr(x, name)(j).order(*left), function(array, 1))
    if name in REDUCTIONS:
        assert function(x, keepdims=True).shape == (1, 1)
        if "arg" not in name:
            assert_same(function(x, (1, i)).order(j), function(array, (3, 0)))
        with pytest.raises(ShapeError, match="keepdims"):
            function(x, j, keepdims=True)
    with pytest.raises(ShapeError, match=r"not among the dims .* another dim with the same name"):
        function(x, Dim("j", 3))


def test_masked_reductions_and_ufunc_methods():
    i, j = st.dims("i j")
    array = numbers(3, 3)
    x = bind(array)[i, j]
    assert_same((x * x).sum(j, where=j.arange() >= i.arange()).order(i), np.triu(array**2).sum(1))
    assert_same(np.logaddexp.reduce(x * 1.0, i).order(j), np.logaddexp.reduce(array * 1.0))
    assert_same(np.maximum.accumulate(x, axis=j).order(i, j), np.maximum.accumulate(array, 1))


@pytest.mark.parametrize(
    "misuse",
    [
        *[
            np.asarray,
            np.array,
            np.transpose,
            np.linalg.norm,
            np.where,
            np.shape,
            bool,
            float,
            len,
            list,
            hash,
        ],
        lambda x: np.concatenate([x, x]),
        lambda x: np.array([x, x]),
        lambda x: np.dot(x, x),
        lambda x: np.add.outer(x, x),
        lambda x: np.add(x, 1, where=x > 0),
        lambda x: np.sum(x, out=np.zeros(3)),
        lambda x: np.ones(3)[x],
        lambda x: operator.iadd(np.ones(3), x),
        lambda x: operator.setitem(x, ..., 0),
        lambda x: x * x.dims[0],
        lambda x: x / Dim("unknown").size,
        lambda x: np.clip(x, 0, 1, x),
        lambda x: st.einsum("i", x),
    ],
)
def test_nothing_drops_the_dims(misuse):
    with pytest.raises(TypeError):
        misuse(bind([0, 1, 2])[Dim("i")])


def test_in_place_operators_rebind():
    array, i = np.ones(3), Dim("i")
    x = bind(array)[i]
    x += 1
    x *= x
    assert (x.order(i).tolist(), array.tolist()) == ([4] * 3, [1] * 3)


def test_nothing_is_written_through_a_bound_array():
    array, i = np.array([3.0, 1.0, 2.0]), Dim("i")
    assert np.median(bind(array)[i], i, overwrite_input=True) == 2
    assert array.tolist() == [3, 1, 2]


def test_arange_needs_a_size():
    with pytest.raises(ShapeError, match="not known"):
        Dim("i").arange()


def test_pickles_and_copies():
    x = bind([1, 2])[Dim("i")] * 2
    assert copy.deepcopy(x).dims == x.dims
    loaded = pickle.loads(pickle.dumps(x))
    assert loaded.order(*loaded.dims).tolist() == [2, 4]
    stored = (
        b"cbuiltins\ngetattr\n(cshapetools\nBoundArray\nV_restore\ntR"
        b"(cnumpy\narange\n(I2\ntR(cshapetools\nDim\n(Vi\nI2\ntRttR."
    )
    assert repr(pickle.loads(stored)) == "BoundArray(dims=(i=2), shape=(), dtype=int64)"


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b, ids, i, j, k: (a[i, k] * b[k, j]).sum(k).order(i, j),
        lambda a, b, ids, i, j, k: (a[i] + b[:, j]).order(j, i),
        lambda a, b, ids, i, j, k: a[ids[i], k].order(k, i),
        lambda a, b, ids, i, j, k: a[..., k].order(k),
        lambda a, b, ids, i, j, k: a[i].sum((0, i)),
        lambda a, b, ids, i, j, k: (a[i, k] * b[k, j]).mean(i).order((j, k)),
        lambda a, b, ids, i, j, k: b[k, j].index(k, 2).order(j),
    ],
)
def test_functorch_agrees(formula):
    torch, torch_dims = pytest.importorskip("torch"), pytest.importorskip("functorch.dim").dims
    arrays = [numbers(3, 4) / 2, numbers(4, 5) / 2, np.array([2, 0, -1, 1])]
    expected = formula(*map(torch.from_numpy, arrays), *torch_dims(3))
    np.testing.assert_allclose(formula(*map(bind, arrays), *st.dims("i j k")), expected.numpy(), strict=True)


def test_the_example(capsys):
    torch = pytest.importorskip("torch")
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/attention.py"), run_name="__main__")
    assert capsys.readouterr().out == "(2, 10, 16) (2, 10, 16) (2, 16, 16)\n"
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 5, 12))
    by_head = [torch.from_numpy(x).reshape(2, 5, 3, 4).transpose(1, 2) for x in (q, k, v)]
    expected = torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=True)
    np.testing.assert_allclose(example["causal_attention"](q, k, v, 3), expected.transpose(1, 2).flatten(2))
    np.testing.assert_allclose(example["gram_matrix"](q), q.mT @ q / 5)
    assert_same(example["embed"](q[0], numbers(2, 3) % 5), q[0][numbers(2, 3) % 5])
