"""First-class dims, each case beside the NumPy that it replaces."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import shapetools as st

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/attention.py"))
rng = np.random.default_rng(0)


def random(*shape):
    return rng.standard_normal(shape, np.float32)


def product(a):
    i, j, k = st.dims("i j k")
    return (st.bind(a)[i, k] * st.bind(a)[k, j]).sum(k).order(i, j)


def chain(a):
    i, j, k, m = st.dims("i j k m")
    x = st.bind(a)
    return (x[i, j] * x[j, k] * x[k, m]).sum((j, k)).order(i, m)


def distances(points):
    i, j, k = st.dims("i j k")
    return ((st.bind(points)[i, k] - st.bind(points)[j, k]) ** 2).sum(k).order(i, j)


def shortest_paths(a):
    i, j, k = st.dims("i j k")
    return (st.bind(a)[i, k] + st.bind(a)[k, j]).min(k).order(i, j)


def routed(experts, pick, x):
    i, j, k = st.dims("i j k")
    return (st.bind(experts, copy=False)[st.bind(pick)[k], i, j] * st.bind(x)[k, j]).sum(j).order(k, i)


def padded_mean(x, lengths):
    batch = st.Dim("batch")
    time = st.Dim("time", st.bind(lengths)[batch])
    return st.bind(x)[batch, time].mean(time).order(batch)


def numpy_attention(queries, keys, values, heads):
    q, k, v = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (queries, keys, values))
    scores = np.where(np.tri(q.shape[2], dtype=bool), q * q.shape[3] ** -0.5 @ k.mT, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ v / weights.sum(-1, keepdims=True)).swapaxes(1, 2).reshape(queries.shape)


# name: (with dims, with NumPy, arguments)
CASES = {
    "product 3": (product, lambda a: a @ a, [random(3, 3)]),
    "product 200": (product, lambda a: a @ a, [random(200, 200)]),
    "chain 300": (chain, lambda a: a @ a @ a, [random(300, 300)]),
    "wrapping int8 200": (
        product,
        lambda a: (a[:, :, None] * a).sum(1),
        [rng.integers(100, size=(200, 200), dtype=np.int8)],
    ),
    "attention": (EXAMPLE["causal_attention"], numpy_attention, [*random(3, 4, 128, 256), 8]),
    "embedding": (
        EXAMPLE["embed"],
        lambda table, ids: table[ids],
        [random(10_000, 256), rng.integers(10_000, size=(16, 128))],
    ),
    "distances": (distances, lambda x: ((x[:, None] - x) ** 2).sum(-1), [random(1000, 3)]),
    "shortest paths": (shortest_paths, lambda a: (a[:, :, None] + a).min(1), [random(300, 300)]),
    "gathered matrices": (
        routed,
        lambda experts, pick, x: np.stack([experts[at] @ row for at, row in zip(pick, x, strict=True)]),
        [random(8, 512, 512), rng.integers(8, size=100), random(100, 512)],
    ),
    "padded mean": (
        padded_mean,
        lambda x, lengths: x.mean(1, where=np.arange(200)[:, None] < lengths[:, None, None]),
        [random(200, 200, 64), rng.permutation(200) + 1],
    ),
    "gram": (EXAMPLE["gram_matrix"], lambda x: x.mT @ x / x.shape[1], [random(4, 1024, 128)]),
}


@pytest.mark.parametrize("route", ["dims", "numpy"])
@pytest.mark.parametrize("case", CASES)
def test_formula(benchmark, case, route):
    ours, reference, arguments = CASES[case]
    benchmark.group = case
    expected = reference(*arguments)
    result = benchmark(ours if route == "dims" else reference, *arguments)
    np.testing.assert_allclose(result, expected, atol=1e-4 * np.abs(expected).max())
