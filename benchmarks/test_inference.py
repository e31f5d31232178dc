"""Shape rules, symbolic sizes and dim arithmetic. A chain of 1,000 layers should cost 1,000 times one."""

import itertools

import pytest

import shapetools as st

n, h = st.Size("n"), st.Size("h")
BATCHES = {"known": 32, "unknown": None, "symbolic": n}

RULES = {
    "einsum": lambda b: st.einsum_shape("bij,bjk->bik", (b, 3, 4), (b, 4, 5)),
    "broadcast": lambda b: st.broadcast_shapes((b, 3, 300, 400), (3, 1, 1)),
    "matmul": lambda b: st.matmul_shape((b, 3, 4), (4, 5)),
    "reduce": lambda b: st.reduce_shape((b, 3, 300, 400), (2, 3)),
    "reshape": lambda b: st.reshape_shape((b, 3, 300, 400), (-1, 400)),
    "concat": lambda b: st.concat_shape([(b, 3), (b, 3)]),
    "conv": lambda b: st.conv_shape((8, 3, b, b), (16, 3, 3, 3), stride=2, padding=1),
    "pool": lambda b: st.pool_shape((8, 3, b, b), 3, stride=2, ceil_mode=True),
    "index": lambda b: st.index_shape((b, 3, b), (slice(1, None), None, 0, slice(512))),
    "eval_shape": lambda b: st.eval_shape(lambda x, w: (x @ w + 1).sum(-1), (b, 3, 4), (4, 5)),
    "elementwise": lambda b: st.elementwise_shape(st.NamedShape(C=3), st.NamedShape(N=b, C=1)),
    "match": lambda b: st.match_shapes(("b n d", (b, 5, 4)), ("d 2*k", (4, 6))),
}


@pytest.mark.parametrize("kind", BATCHES)
@pytest.mark.parametrize("rule", RULES)
def test_rule(benchmark, rule, kind):
    assert benchmark(RULES[rule], BATCHES[kind])


def layer(shape):
    """Halve the length and double it again, as one level of a U-Net does."""
    shape = st.conv_shape(shape, (16, 8, 3), stride=2, padding=1)
    shape = st.broadcast_shapes(shape, (16, 1))
    shape = st.einsum_shape("bct,cd->bdt", shape, (16, 16))
    return st.reshape_shape(shape, (4, 8, -1))


@pytest.mark.parametrize("depth", [1, 1000])
@pytest.mark.parametrize("kind", BATCHES)
def test_chain(benchmark, kind, depth):
    def chain(shape):
        for _ in range(depth):
            shape = layer(shape)
        return shape

    start = (4, 8, BATCHES[kind])
    assert benchmark(chain, start) == layer(start)


def test_size_arithmetic(benchmark):
    assert benchmark(lambda: (n + 2 - 3) // 2 + 1) == n.ceildiv(2)


def test_parse_symbolic(benchmark):
    texts = (f"n, 2*h, (n + 1)//2, {extent}" for extent in itertools.count())  # never seen before
    assert benchmark(lambda: st.parse_symbolic(next(texts)))[:3] == (n, 2 * h, n.ceildiv(2))


@pytest.mark.parametrize("is_cached", [True, False])
def test_dim_arithmetic(benchmark, is_cached):
    time = st.Dim("time")

    def steps():
        padded = 1 + time
        return padded, padded.ceildiv_right(2)

    kept = steps() if is_cached else None  # the cache holds only the dims that are in use
    assert benchmark(lambda: steps()[1] is not time)
    assert kept is None or kept[1] is steps()[1]


def test_next_batch(benchmark):
    time = st.Dim("time")
    frames = (time + 2).ceildiv_right(4)

    def next_batch():
        time.size = range(100, 164)
        return frames.max_size

    assert benchmark(next_batch) == 42
