"""`Size` against Python's own integer arithmetic."""

import copy
import itertools
import operator
import pickle
import random

import numpy as np
import pytest

import shapetools as st
from shapetools import ShapeError, Size

n, m, p, q = map(Size, "nmpq")


def exact(left, right):
    if isinstance(left, Size) or isinstance(right, Size):
        return left / right
    if left % right:
        raise ZeroDivisionError("a remainder: no value, like a division by zero")
    return left // right


def ceildiv(left, right):
    return left.ceildiv(right) if isinstance(left, Size) else -(-left // right)


def extreme(function):
    return lambda a, b: Size(f"{function.__name__}({a}, {b})") if isinstance(a, Size) else function(a, b)


OPERATIONS = [
    *[operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod] * 2,
    *[ceildiv, exact, extreme(min), extreme(max)],
]


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(["n", "n", "m", rng.randint(-4, 6)])
    return rng.choice(OPERATIONS), random_tree(rng, depth - 1), random_tree(rng, rng.randrange(depth))


def run(tree, leaf):
    return tree[0](run(tree[1], leaf), run(tree[2], leaf)) if isinstance(tree, tuple) else leaf(tree)


def values_of(tree):
    """The tree's value at each point where it has one."""
    found = {}
    for point in itertools.product([-3, -1, 0, 1, 2, 4, 12], [-2, 0, 1, 3]):
        try:
            found[point] = run(
                tree, lambda leaf, point=point: dict(zip("nm", point, strict=True)).get(leaf, leaf)
            )
        except ZeroDivisionError:
            continue
    return found


@pytest.mark.parametrize("seed", range(6))
def test_simplification_keeps_values_and_text_reads_back(seed):
    rng = random.Random(seed)
    for _ in range(250):
        tree = random_tree(rng, rng.randint(1, 5))
        if not (expected := values_of(tree)):
            continue
        size = run(tree, Size)
        assert {point: size.evaluate(n=point[0], m=point[1]) for point in expected} == expected, size
        ns, ms = np.array(list(expected), dtype=np.int8).T
        assert np.all(size.evaluate(n=ns, m=ms) == np.array(list(expected.values()))), size
        (at_n, at_m), value = rng.choice(list(expected.items()))
        assert size.substitute(n=at_n).substitute(m=at_m) == value, size
        assert st.parse_symbolic(str(size)) == (size,)
        assert hash(pickle.loads(pickle.dumps(size))) == hash(size)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (p + q, q + p),
        (5 * p + 2 * q + 3 * q, (q + p) * 5),
        ((p + q) * (p + q), p**2 + 2 * p * q + q * q),
        ((p * q) // q, p),
        ((p * p - q * q) // (p + q), p - q),
        (p // 2 // 3, p // 6),
        ((2 * p + 3) // 2, p + 1),
        ((4 * p) // 6, (2 * p) // 3),
        ((p - 1) // 2 + 1, p.ceildiv(2)),
        (-(-(p - q) // 4), (p - q + 3) // 4),
        (p / q * q, p),
        (p / 2 + p / 2, p),
        ((2 * p + 1) % 2, 1),
        (p - p, 0),
        (p % p, 0),
        (p // (2 * p), 0),
        (divmod(p, 2), (p // 2, p % 2)),
        (np.int64(2) * p + np.uint8(1), 2 * p + 1),
    ],
)
def test_canonical_forms(left, right):
    assert left == right
    assert hash(left) == hash(right)


def test_what_differs():
    assert (p // 2) * 2 != p
    assert p != "p"
    assert p / 2 != p // 2


def test_a_constant_is_an_index_and_a_symbol_is_not():
    assert "abc"[n - n + 1] == "b"
    assert not n - n
    for use in (int, bool, range, lambda size: size < 3, lambda size: size + 1.0, lambda size: size + True):
        with pytest.raises(TypeError):
            use(n)


def test_evaluate():
    assert (n - 5).evaluate({"n": np.uint8(2), "unused": object()}) == -3
    assert type((n + 1).evaluate({n: 1})) is int
    assert (n * n).evaluate(n=2**80) == 2**160
    assert (n - m).evaluate(n=np.array([[1], [2]], np.uint64), m=[3, 4]).tolist() == [[-2, -3], [-1, -2]]
    with pytest.raises(ShapeError, match="without a value for m"):
        (n + m).evaluate(n=1)
    with pytest.raises(TypeError, match="integer"):
        n.evaluate(n=1.5)


def test_arrays_never_overflow_unnoticed():
    large = np.array([2**40, 3])
    assert Size("max(n*n//(n + 1), 0)").evaluate(n=large).tolist() == [2**40 - 1, 2]
    with pytest.raises(ShapeError, match="int64"):
        (n * n).evaluate(n=large)


@pytest.mark.parametrize("value", [3, [4, 3]])
def test_divisions_without_a_value_raise(value):
    with pytest.raises(ShapeError, match="remainder"):
        (n / 2).evaluate(n=value)
    with pytest.raises(ZeroDivisionError):
        (5 // (n - 3)).evaluate(n=value)
    with pytest.raises(ShapeError, match="by zero"):
        n % 0
    with pytest.raises(ShapeError, match="remainder"):
        (2 * n + 1) / 2


def test_substitution_is_simultaneous():
    assert (n - m // 2).substitute(n=m, m="2*n") == m - n
    assert (n + m).substitute(n=1).names == {"m"}


def test_stored_pickles_open():
    stored = b"cshapetools\nSize\np0\n(V(n + 1)//2\np1\ntp2\nRp3\n."
    assert pickle.loads(stored) == (n + 1) // 2
    assert pickle.dumps((n + 1) // 2, protocol=0) == stored
    assert copy.deepcopy(n) == n


@pytest.mark.parametrize(
    "grow",
    [
        lambda size, step: size * size + 1,
        lambda size, step: size * (Size(f"x{step}") + 1),
        lambda size, step: (size + m) // (size * 3 + 1),
        lambda size, step: size % m + 1,
        lambda size, step: size * 2**100,
        lambda size, step: size * n,
    ],
)
def test_runaway_growth_is_refused(grow):
    def grow_for_ever():
        size = n
        for step in range(100):
            size = grow(size, step)

    with pytest.raises(ShapeError, match="limit"):
        grow_for_ever()


def test_the_deepest_size_reads_back():
    size = n
    for _ in range(40):
        size = -(size % m) * 2 + 1
    assert Size(str(size)) == size


def test_min_and_max_keep_their_value_at_every_integer():
    a, b = Size("a"), Size("b")
    least, greatest = Size.min(3, a, b - 1, a + 1), a.max(0, -b)
    for x in range(-4, 5):
        for y in range(-4, 5):
            assert (least.evaluate(a=x, b=y), greatest.evaluate(a=x, b=y)) == (
                min(3, x, y - 1),
                max(x, 0, -y),
            )
    assert Size.min(a, 512) == Size.min(512, a) == Size("min(a, 512)")
    assert Size.max(2, 5) == 5
