"""`contract` against einops and NumPy."""

import math
import pickle
import random

import numpy as np
import pytest

import shapetools as st
from shapetools import ShapeError, contract

einops = pytest.importorskip("einops")

WORDS = ["batch", "x", "head", "d", "float", "größe"]


def grouped(rng, labels):
    groups = []
    for label in labels:
        if groups and rng.random() < 0.4:
            groups[-1].append(label)
        else:
            groups.append([label])
    if rng.random() < 0.2:
        groups.insert(rng.randint(0, len(groups)), [])
    return groups


def spell(groups):
    return " ".join(group[0] if len(group) == 1 else f"({' '.join(group)})" for group in groups)


def operand(rng, groups, sizes):
    """An array in some layout, and the sizes that its groups need."""
    shape = [math.prod(sizes[label] for label in group) for group in groups]
    array = np.arange(math.prod(shape)).reshape(shape) % 7
    needed = {label: sizes[label] for group in groups if group for label in rng.sample(group, len(group) - 1)}
    return np.array(array, order=rng.choice("CF")), needed


def assert_same(ours, theirs):
    assert (np.shape(ours), ours.dtype) == (np.shape(theirs), theirs.dtype)
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("verb", ["rearrange", "repeat", "reduce"])
def test_one_operand_as_in_einops(verb):
    rng, views = random.Random(0), 0
    for _ in range(400):
        sizes = {word: rng.randint(1, 3) for word in WORDS}
        labels = rng.sample(WORDS, rng.randint(2, 5))
        inputs = labels[1:] if verb == "repeat" else labels
        outputs = labels[rng.randint(1, 2) :] if verb == "reduce" else labels
        groups = grouped(rng, inputs)
        pattern = f"{spell(groups)} -> {spell(grouped(rng, rng.sample(outputs, len(outputs))))}"
        x, given = operand(rng, groups, sizes)
        if verb == "repeat":
            given[labels[0]] = sizes[labels[0]]
        expected = getattr(einops, verb)(x, pattern, *["sum"] * (verb == "reduce"), **given)
        result = contract(pattern, x, **given)
        assert_same(result, expected)
        assert result.flags.writeable or not result.ndim
        if verb == "rearrange":
            assert np.shares_memory(result, x) == np.shares_memory(expected, x), pattern
            views += np.shares_memory(result, x)
        out = np.full([2 * extent for extent in expected.shape], -1)[(*[np.s_[::2]] * expected.ndim, ...)]
        assert contract(pattern, x, out=out, **given) is out
        assert_same(out, expected)
        assert st.eval_shape(lambda x: contract(pattern, x, **given), x.shape) == expected.shape  # noqa: B023
    assert verb != "rearrange" or 100 < views < 400


def test_products_as_einops_gives_them_in_three_calls():
    rng = random.Random(1)
    for _ in range(400):
        sizes = {word: rng.randint(1, 3) for word in WORDS}
        terms = [rng.sample(WORDS, rng.randint(1, 3)) for _ in range(rng.randint(2, 3))]
        present = sorted({label for term in terms for label in term})
        output = rng.sample(present, rng.randint(0, len(present)))
        inputs, merged = [grouped(rng, term) for term in terms], grouped(rng, output)
        arrays, split, given = [], [], {}
        for groups, term in zip(inputs, terms, strict=True):
            x, needed = operand(rng, groups, sizes)
            arrays.append(x)
            split.append(einops.rearrange(x, f"{spell(groups)} -> {' '.join(term)}", **needed))
            given |= needed
        product = einops.einsum(*split, f"{', '.join(map(' '.join, terms))} -> {' '.join(output)}")
        expected = einops.rearrange(np.asarray(product), f"{' '.join(output)} -> {spell(merged)}")
        assert_same(
            contract(f"{', '.join(map(spell, inputs))} -> {spell(merged)}", *arrays, **given), expected
        )


X = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("pattern", "arrays", "expected"),
    [
        ("b ... -> ... b", [X], X.transpose(1, 2, 0)),
        ("b ... -> ... b", [X[0]], X[0].T),
        ("b ... -> b (...)", [X], X.reshape(2, 12)),
        ("b ... -> b", [X], X.sum((1, 2))),
        ("... d, ... d -> ...", [X, X[0]], (X * X[0]).sum(-1)),
        ("a b (c 2) -> a b c", [X], X[..., ::2] + X[..., 1::2]),
        ("a 3 c -> 1 a () (c 2)", [X], X.sum(1).repeat(2, 1)[None, :, None]),
        ("a b (c d), d -> c", [X, [1, 0]], X[..., ::2].sum((0, 1))),
        ("a b, a b -> (b a)", [X[0], X[0, :1]], (X[0] * X[0, :1]).T.ravel()),
        ("i i -> i", [X[0, :, :3]], X[0].diagonal()),
        ("i -> (i i)", [X[0, 1]], np.diag(X[0, 1]).ravel()),
        ("a b -> (b a 0)", [X[0]], X.ravel()[:0]),
        ("\ufeffrow\xa0col →\r\n col row", [X[0].tolist()], X[0].T),
        (" -> 2", [np.int64(5)], np.array([5, 5])),
    ],
)
def test_patterns(pattern, arrays, expected):
    assert_same(contract(pattern, *arrays), expected)


def test_sizes_may_be_any_integers_and_change_between_calls():
    for heads in 2, np.int8(4), st.Dim("head", 1):
        assert contract("a b (h d) -> d", X, h=heads).size == 4 // int(getattr(heads, "max_size", heads))
    assert contract("a b (h d) -> d", X, d=1).size == 1
    assert contract("a b c -> (n a)", X, n=2, b=3).tolist() == [66, 210, 66, 210]


def test_a_merged_product_is_computed_in_place():
    result = contract("a b c, a b e -> (c a) (e b)", X, X)
    assert result.base.ndim == 4
    assert_same(result, np.einsum("abc,abe->caeb", X, X).reshape(8, 12))


def test_dtype_and_out():
    flags = np.ones((2, 3), bool)
    assert_same(contract("a b -> a", flags, dtype=np.int32), np.array([3, 3], np.int32))
    assert_same(contract("a b -> (b a)", flags, dtype=float), np.ones(6))
    square = X[0, :, :3].copy()
    assert_same(contract("a b -> b a", square, out=square), X[0, :, :3].T)
    for pattern in "a b -> b a", "a b -> b 2":
        with pytest.raises(TypeError, match="safe"):
            contract(pattern, np.ones((2, 3)), out=np.empty((3, 2), int))
    with pytest.raises(ShapeError, match=r"out has the shape \(3, 2\), but the result has \(6,\)"):
        contract("a b -> (a b)", flags, out=np.empty((3, 2)))


def test_masks_and_other_libraries_arrays_are_kept():
    masked = np.ma.masked_equal([1, 100, 3, 4], 100)
    assert contract("(a b) -> a", masked, a=2).tolist() == [1, 7]
    assert contract("(a b) -> (b 2) a", masked, a=2).tolist() == [[1, 3], [1, 3], [None, 4], [None, 4]]
    with pytest.raises(TypeError, match="masked"):
        contract("a -> a", masked, out=np.empty(4))
    lazy = contract("a b (c d), d -> (c 2 a)", pytest.importorskip("dask.array").from_array(X), np.ones(2))
    assert_same(lazy.compute(), contract("a b (c d), d -> (c 2 a)", X, np.ones(2)))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_read_as_an_array():
    assert_same(contract("a b -> (b a)", np.matrix(X[0])), X[0].T.ravel())


def test_a_sparse_array_is_named():
    sparse = pytest.importorskip("scipy.sparse")
    with pytest.raises(ShapeError, match=r"operand 0 is a csr_array.*toarray"):
        contract("a b -> a", sparse.csr_array(X[0]))


def test_it_pickles():
    assert pickle.loads(pickle.dumps(contract)) is contract


@pytest.mark.parametrize(
    ("pattern", "shapes", "sizes", "message"),
    [
        ("row inner, inner -> row", [(2, 3), (4,)], {}, "has extent 4 .* inner = 3 from axis 1 of operand 0"),
        ("(h d) k, k -> h", [(4, 3), (5,)], {"h": 2}, "k = 3 from axis 1 of operand 0"),
        ("... d, ... d -> d", [(2, 3), (4, 3)], {}, "extent 2, but axis 0 of operand 1 has extent 4"),
        ("(h d) -> h d", [(6,)], {}, "does not decide d and h"),
        ("(h d) -> h d", [(6,)], {"h": 4}, "no size d gives that, with h = 4 from the keyword h"),
        ("a 3 -> a", [(2, 4)], {}, "has extent 4 and should be 3$"),
        ("a () -> a", [(2, 4)], {}, "has extent 4 and should be 1$"),
        ("a -> a", [(2,)], {"a": 3}, "a = 3 from the keyword a"),
        ("a -> a n", [(2,)], {"n": -1}, "n must be at least 0"),
        ("a -> a n", [(2,)], {}, "no operand has the axis 'n'"),
        ("a -> a", [(2,)], {"b": 2}, "there is no axis 'b'"),
        ("a b -> a", [(2,)], {}, "operand 0 needs 2 axes, but has 1"),
        ("a, b -> a", [(2,)], {}, "terms for 2 operand"),
        ("a b", [(2, 2)], {}, "one '->'"),
        ("a -> a, a", [(2,)], {}, "one '->'"),
        ("a -> ... a", [(2,)], {}, "no operand does"),
        ("(... a) -> a", [(2,)], {}, "only the output may"),
        ("... ... -> ", [(2,)], {}, "more than one '...'"),
        ("_ a -> a", [(2, 2)], {}, "'_' is not a label"),
        ("(a (b c)) -> a", [(2,)], {}, "expected a name"),
        ("(a b -> a", [(2,)], {}, "found the end"),
        ("a+1 -> a", [(2,)], {}, "found '\\+' at position 1"),
    ],
)
def test_messages(pattern, shapes, sizes, message):
    with pytest.raises(ShapeError, match=f"^contract: .*{message}"):
        contract(pattern, *map(np.ones, shapes), **sizes)


def test_the_pattern_comes_first():
    with pytest.raises(TypeError, match="pattern and then the arrays"):
        contract(X, "a b c -> c")
