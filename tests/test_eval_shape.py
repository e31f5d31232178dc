"""`eval_shape` against NumPy, on random programs."""

import collections
import random
import warnings

import numpy as np
import pytest

import shapetools as st
from shapetools import Shape, ShapeError, Size, eval_shape

n, m = Size("n"), Size("m")


def in_place(x, y, axis):
    x = x * 1.0
    x += y
    x[..., :1] = 0
    x[x < 0] = 0
    return x


# Each takes two arrays and an axis, which need not suit it.
STEPS = [
    *[
        "x + y",
        "2 - x",
        "-abs(x) ** 2",
        "(x > y) * 1.0",
        "x @ y",
        "divmod(x, y)[1]",
        "x / x.size",
        "x.T",
        "x.mT",
    ],
    *["np.maximum(x, y)", "np.modf(x)[0]", "np.add.reduce(x, a)", "np.add.accumulate(x)", "x.real.copy()"],
    *["np.multiply.outer(x, y[..., 0])", "np.where(x > 0, y, 0)", "x.clip(y, None)", "np.ones(2) + x"],
    *[
        "x.sum(a)",
        "x.mean(axis=(a,), keepdims=True)",
        "np.std(x, a, None, None, 0, True)",
        "x.argmax(a) * 1.0",
    ],
    *[
        "np.linalg.norm(x, axis=a)",
        "x.prod()",
        "x.cumsum(a)",
        "np.cumprod(x)",
        "np.sort(x, a)",
        "np.flip(x, a)",
    ],
    *["x.reshape(-1)", "x.reshape(x.shape[0], -1)", "np.reshape(x, (1, *x.shape[::-1]))", "x.flatten()"],
    *["x.swapaxes(a, 0)", "np.moveaxis(x, a, -1)", "x.transpose(1, 0, 2)", "x.transpose()", "x.squeeze(a)"],
    *["np.expand_dims(x, a)", "x[1:]", "x[..., ::-2]", "x[:, None, -2:]", "x[0]", "x[[0, 0], ..., None]"],
    *["x[: y.shape[0] - 1]", "x[x.shape[0] // 2 :]", "x[np.zeros_like(y, int)]", "x.take([[0]], a)"],
    *["np.concatenate([x, y], a)", "np.concatenate((x, y), axis=None)", "np.stack([x, y], a)", "np.tril(x)"],
    *[
        "np.vstack([x, y])",
        "np.hstack([x, y])",
        "np.split(x, [1], a)[1]",
        "np.pad(x, (1, 2))",
        "x.repeat(2, a)",
    ],
    *["np.tile(x, (2, 1))", "np.broadcast_to(x, (2, *y.shape))", "np.ones((2, x.shape[a]), like=x)"],
    *["np.isclose(x, 1, atol=y) * 1.0", "np.roll(x, 1, (a, a))", "x.take([7], a, mode='wrap')"],
    *["x.dot(y)", "np.inner(x, y)", "np.outer(x, y)", "np.tensordot(x, y, 1)", "st.tensordot(x, y, (a, 0))"],
    *["st.einsum('i...,i...->...', x, y)", "np.einsum(x, [0, ...], [..., 0])", "in_place(x, y, a)"],
    *["st.contract('i ..., j ... -> (j i) ... 2', x, y)", "np.full_like(x, 1, shape=np.shape(y))"],
]


def run(program, *arrays):
    values = list(arrays)
    for step, x, y, axis in program:
        values.append(eval(step, globals() | {"x": values[x], "y": values[y], "a": axis}))
    return values


def random_program(rng, arrays):
    """Steps that NumPy takes, and steps that it refuses after those."""
    program, refused = [], []
    for _ in range(10):
        values = run(program, *arrays)
        usable = [at for at, value in enumerate(values) if np.ndim(value) and 0 < value.size < 200]
        step = (rng.choice(STEPS), *rng.choices(usable, k=2), rng.randint(-2, 2))
        try:
            run([step], *values)
            program.append(step)
        except (ValueError, IndexError):
            refused.append([*program, step])
    return program, refused


@pytest.mark.parametrize("kind", ["known", "symbolic", "unknown"])
def test_random_programs(kind):
    rng, used = random.Random(0), collections.Counter()
    hidden = {"known": {}, "symbolic": {2: n, 3: m}, "unknown": {3: None}}[kind]
    for _ in range(400):
        shapes = [rng.choices([1, 2, 2, 3, 3], k=rng.randint(1, 3)) for _ in range(2)]
        with warnings.catch_warnings(action="ignore"):
            program, refused = random_program(rng, list(map(np.ones, shapes)))
            expected = list(map(np.shape, run(program, *map(np.ones, shapes))))
        given = [[hidden.get(extent, extent) for extent in shape] for shape in shapes]
        if kind == "known":
            for failing in refused:
                with pytest.raises((ValueError, IndexError)):
                    eval_shape(lambda *arrays: run(failing, *arrays), *given)  # noqa: B023
        try:
            with st.assumptions() as assumed:
                results = eval_shape(lambda *arrays: run(program, *arrays), *given)  # noqa: B023
        except ShapeError:
            assert kind == "symbolic"  # an expression that happens to be 1 was broadcast
            continue
        if assumed.hold(n=2, m=3):
            used.update(step for step, *_ in program)
            for ours, theirs in zip(results, expected, strict=True):
                assert kind == "symbolic" or type(ours) is Shape
                for extent, real in zip(ours, theirs, strict=True):
                    assert Size(extent).evaluate(n=2, m=3) == real or (extent, kind) == (-1, "unknown"), (
                        program
                    )
    assert set(used) == set(STEPS)
    assert used.total() > 2500


def test_attention():
    def attention(ids, table, weight):
        x = table[ids]
        q, k, v = (part.reshape(*x.shape[:2], 4, -1).swapaxes(1, 2) for part in np.split(x @ weight, 3, -1))
        scores = np.exp(q @ k.mT / q.shape[-1] ** 0.5)
        scores /= scores.sum(-1, keepdims=True)
        return {
            "scores": scores,
            "out": [st.contract("b h i j, b h j d -> b i (h d)", scores, v)],
            "bias": None,
        }

    shapes = eval_shape(attention, "m, n", (1000, 32), (32, 96))
    assert shapes == {"scores": (m, 4, n, n), "out": [(m, n, 32)], "bias": None}
    assert eval_shape(attention, (None, None), (1000, 32), (32, 96))["out"] == [(-1, -1, 32)]


def test_an_unknown_extent_is_never_a_minus_one():
    assert eval_shape(lambda x: x[: x.shape[0]].reshape(x.shape[0] * 2, -1), (None, 6)) == (-1, 3)
    assert eval_shape(lambda x, y: x + y, (None, None), (None, 5)) == (-1, 5)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        *[
            (code, "mask")
            for code in ["x[x > 0]", "x[~np.isnan(x) & True]", "x[(x > 0).any(1)]", "x[(x == 0).T]"]
        ],
        *[
            (code, "mask")
            for code in ["x[x.astype(bool)]", "x[np.where(x, x > 0, True)]", "x[(x > 0)[0], 0]"]
        ],
        ("1 if x.sum() else 0", "truth value"),
        ("float(x.max())", "float"),
        ("np.asarray(x)", "conversion to an array"),
        ("x.item()", "item"),
        ("len(x)", "len"),
        ("np.unique(x)", "numpy.unique"),
        ("np.where(x)", "numpy.where"),
        ("np.linalg.svd(x)", "numpy.linalg.svd"),
        ("np.add.reduceat(x, [0])", "numpy.add.reduceat"),
        ("np.vecdot(x, x)", "numpy.vecdot"),
        ("x.repeat([1, 2], 1)", "numpy.repeat"),
        ("x.nonzero()", "nonzero"),
        ("x.dtype", "dtype"),
    ],
)
def test_what_needs_data_or_has_no_rule_names_itself(code, name):
    with pytest.raises((TypeError, AttributeError), match=f"eval_shape: .*{name}"):
        eval_shape(lambda x: eval(code, {"np": np, "x": x}), (n, n))


@pytest.mark.parametrize(
    "code",
    [
        "x.take(3, 1)",
        "np.take(x, [[6]])",
        "np.roll(x, 1, (0, 2))",
        "x.sum(where=np.ones(4, bool))",
        "np.add.reduce(x, where=np.ones(4, bool))",
        "np.full_like(x, np.ones(4))",
    ],
)
def test_other_arguments_are_checked_as_numpy_checks_them(code):
    with pytest.raises((ValueError, IndexError)):
        eval(code, {"np": np, "x": np.ones((2, 3))})
    with pytest.raises(ShapeError):
        eval_shape(lambda x: eval(code, {"np": np, "x": x}), (2, 3))


def test_our_einsum_takes_any_labels():
    assert eval_shape(lambda x: st.einsum(x, ["row", "col"], ["row", "row"]), (n, 2)) == (n, n)


def test_counts_of_a_mask_are_integers():
    assert eval_shape(lambda x: (x[(x > 0).sum(0)], x[(x > 0) * 1]), (n, 2)) == ((2, 2), (n, 2, 2))
