"""`Dim`: identity, ordered arithmetic, sizes, ties and the cache."""

import copy
import gc
import itertools
import math
import operator
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, ShapeError, Size
from shapetools._inference import dim as dim_module

a, b, c = st.dims("a b c")
h, u = Dim("h", 2), Dim("u", 7)

EQUAL = [
    (2 * a, a + a),
    (3 * a, a + a + a),
    (2 * a + b, a + a + b),
    (a + 2 - 2, a),
    (a + b - b, a),
    (a + 2 * b - b + -b, a),
    (a * b + b, (a + 1) * b),
    ((a + b) * 2, a * 2 + b * 2),
    (0 + a + 0, a),
    (sum([0, a, 0, a, 0]), 2 * a),
    (operator.neg(-a), a),
    ((a * b) // b, a),
    ((b * a).div_left(b), a),
    (a.ceildiv_right(2).ceildiv_right(3), a.ceildiv_right(6)),
    ((2 + a + 2).sub_right(2).sub_left(2), a),
    (-2 + (2 + a + 2) + -2, a),
    ((a + b).sub_left(a), b),
    ((a + b) * c, a * c + b * c),
    ((a * b) * c, a * (b * c)),
    (a * 1, a),
    (1 * a, a),
    (a // 1, a),
    (2 * (3 * a), 6 * a),
    (a * 2 * 3, a * 6),
    ((a * 2) // 2, a),
    ((a * b) / b, a),
    ((a * b).ceildiv_right(b), a),
    (a // 2 // 3, a // 6),
    ((a + b) + c, a + (b + c)),
    (2 * (a * 3), (2 * a) * 3),
    (c + a + b - (a + b), c),
    ((a + b + c).sub_left(a + b), c),
    (((a + b) * c).ceildiv_left(a + b), c),
    ((c * (a + b)).div_left(c), a + b),
    (((a + 2) * 3) / 3, a + 2),
    (np.int64(2) * a + np.int8(1), 2 * a + 1),
]
DIFFERENT = [
    (a + b, b + a),
    (a * b, b * a),
    (a * 2, 2 * a),
    ((b * a) // b, a),
    ((a // b) * b, a),
    (a // 2 + b // 2, (a + b) // 2),
    (a + 1, 1 + a),
    (a * 2, a + a),
    (a + b + a, 2 * a + b),
    (2 + a - 2, a),
    (a + b - a, b),
    ((2 * a) // 2, a),
    ((a * 4) // 2, a * 2),
    ((u // h) * h, u),
    (Dim("a") + 1 + 1, a + 1 + 1),
    (Dim("one", 1) + a, 1 + a),
    (Dim("h", 2), h),
    (h, 2),
]


@pytest.mark.parametrize(("left", "right"), EQUAL, ids=str)
def test_identities(left, right):
    assert left == right
    assert hash(left) == hash(right)


@pytest.mark.parametrize(("left", "right"), DIFFERENT, ids=str)
def test_non_identities(left, right):
    assert (bool(left == right), bool(left != right)) == (False, True)


def test_order_does_not_change_sizes():
    assert (a + b).size == (b + a).size == a.size + b.size
    assert Dim("a").size != a.size != Size("a")
    assert st.parse_symbolic(f"{a.size}, {Dim('an odd name!').size}")[0] == a.size


def test_names():
    assert [dim.name for dim in (a - 1, 2 * (a + b), (a + b) // 2, a * (b / 2), a.ceildiv_left(2))] == [
        *["a-1", "2*(a+b)", "(a+b)//2", "a*(b/2)", "a.ceildiv_left(2)"]
    ]
    assert (repr(a), repr(u * 2)) == ("Dim('a')", "Dim('u*2', size=14)")
    assert [dim.name for dim in st.dims("\ufeff i,j\xa0 k ")] == ["i", "j", "k"]


def exact(top, bottom):
    if np.any(top % bottom):
        raise ZeroDivisionError("a remainder: no value, like a division by zero")
    return top // bottom


def ceildiv(top, bottom):
    return -(-top // bottom)


ARITHMETIC = [
    *[(function, function) for function in (operator.add, operator.sub, operator.mul, operator.floordiv)],
    (lambda x, y: y + x, operator.add),
    (lambda x, y: y - x, lambda x, y: y - x),
    (lambda x, y: y * x, operator.mul),
    (lambda x, y: y // x, lambda x, y: y // x),
    (lambda x, _: -x, lambda x, _: -x),
    (Dim.sub_left, operator.sub),
    (Dim.div_left, exact),
    (Dim.div_right, exact),
    (Dim.ceildiv_left, ceildiv),
    (Dim.ceildiv_right, ceildiv),
]


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("is_set_first", [False, True])
def test_sizes_match_integer_arithmetic(is_ragged, is_set_first):
    rng = random.Random(0)
    for _ in range(250):
        sizes = [
            np.array(rng.choices(range(7), k=2), object) if is_ragged else rng.randrange(7) for _ in "xy"
        ]
        plain = [size.tolist() if is_ragged else size for size in sizes]
        leaves = st.dims("x y", plain if is_set_first else None)
        pool = list(zip(leaves, sizes, strict=True))
        for _ in range(7):
            ours, reference = rng.choice(ARITHMETIC)
            left, right = rng.choice(pool[-3:]), rng.choice([*pool, *[(k, k) for k in (-2, 0, 1, 2, 3)]])
            try:
                expected = reference(left[1], right[1])
            except ZeroDivisionError:
                continue
            pool.append((ours(left[0], right[0]), expected))
        leaves[0].size, leaves[1].size = plain
        for dim, expected in pool:
            assert np.all(dim.size == expected), (dim, plain)


def test_what_arithmetic_refuses():
    kept = a + 1
    for call in (
        lambda: a + 1.0,
        lambda: a + True,
        lambda: a % 2,
        lambda: a.sub_left("1"),
        lambda: int(kept),
    ):
        with pytest.raises(TypeError):
            call()
    for call in (lambda: u / 2, lambda: u.div_left(h), lambda: Dim("t", [2, 3]) / 2, lambda: a // 0):
        with pytest.raises(ShapeError):
            call()
    x = Dim("x")
    half = x / 2
    x.size = 7
    for call in (lambda: half.size, lambda: x / 2):
        with pytest.raises(ShapeError, match="remainder"):
            call()


@pytest.mark.parametrize("grow", [lambda x: (x + 1) * (x + 1), lambda x: (x + b) // 2, lambda x: x * x])
def test_runaway_growth_is_refused(grow):
    def grow_for_ever():
        x = a
        for _ in range(100):
            x = grow(x)

    with pytest.raises(ShapeError, match="limit"):
        grow_for_ever()


def test_an_int_size_is_set_once():
    x = Dim("x")
    longer = x + 1
    assert not longer.is_known
    x.size = x.size = np.int64(3)
    assert (x.size, longer.size, longer.is_known, type(x.size)) == (3, 4, True, int)
    for size in (4, [3, 4], 2 * Size("n")):
        with pytest.raises(ShapeError, match=r"cannot give Dim\('x', size=3\)"):
            x.size = size


@pytest.mark.parametrize("size", [-1, [2, -1], [[1]], 1.5, "3", True])
def test_bad_sizes(size):
    with pytest.raises((ShapeError, TypeError)):
        Dim("x", size)


def test_a_size_can_be_an_expression():
    x, y = Dim("x", 2 * Size("n")), Dim("y")
    y.declare_same_as(x + 1)
    assert y.size == 2 * Size("n") + 1
    with pytest.raises(ShapeError):
        x.declare_same_as(Dim("z", Size("m")))
    with pytest.raises(ShapeError):
        x.size = 5
    x.size = 6
    assert y.size == 7


def test_lengths():
    lengths = np.array([1, 5, 9], np.uint8)
    x, y = Dim("x", lengths), Dim("y", [9, 5, 1])
    lengths[0] = 2
    x.size[0] = 3
    shorter = x - 3
    assert shorter.size.tolist() == [-2, 2, 6]
    assert (x + 20).sub_left(8).size.tolist() == [13, 17, 21]
    assert ((x + y).max_size, (x - y).max_size, (x * h).max_size) == (10, 8, 18)
    x.size = [4, 5]
    assert shorter.mask().tolist() == [[True, False], [True, True]]
    assert h.mask().tolist() == [True, True]
    with pytest.raises(ShapeError, match="batches of 2 and 3"):
        _ = (x + y).size
    with pytest.raises(ShapeError, match="not known"):
        a.mask()


def test_declaring_ties_sizes_and_nothing_else():
    x, y = st.dims("x y")
    longer, hashes = x + 1, (hash(x), hash(y), hash(x + 1))
    x.declare_same_as(y)
    y.declare_same_as(x)
    assert x.size == y.size
    Dim("ten", 10).declare_same_as(y)
    assert (x.size, longer.size) == (10, 11)
    assert x != y
    assert longer != y + 1
    assert (hash(x), hash(y), hash(x + 1)) == hashes
    with pytest.raises(ShapeError, match=r"size=10\) the same as Dim\('u', size=7"):
        x.declare_same_as(u)


def test_tied_lengths_follow_either_dim():
    x, y, z = Dim("x", [1, 2]), Dim("y", [1, 2]), Dim("z")
    x.declare_same_as(y)
    z.declare_same_as(x + 1)
    for setter, lengths, expected in [(x, [3], [3]), (y, [4, 5], [4, 5]), (z, [8], [7])]:
        setter.size = lengths
        assert x.size.tolist() == y.size.tolist() == (z - 1).size.tolist() == expected
    with pytest.raises(ShapeError):
        x.declare_same_as(Dim("other", [6]))


def test_a_plain_dim_follows_the_derived_one_that_it_is_tied_to():
    x, y, total = st.dims("x y total")
    (x + y).declare_same_as(total)
    x.size, y.size = [1, 2], [30, 40]
    assert total.size.tolist() == [31, 42]


@pytest.mark.parametrize("make", [lambda f, g: (f // 2 + f // 2, f), lambda f, g: (f * g, g * 6)])
def test_ties_that_cannot_be_solved_yet_are_kept(make):
    f, g = st.dims("f g")
    left, right = make(f, g)
    left.declare_same_as(right)
    assert left.size == right.size
    g.size = 2
    with pytest.raises(ShapeError):
        f.size = 7
    f.size = 6
    assert left.size == right.size


def test_a_derived_size_is_solved_for_its_parts():
    x, y, z = st.dims("x y z")
    (x + y).size = 10
    with pytest.raises(ShapeError, match="-2"):
        y.size = 12
    assert not y.is_known
    (2 * y).size = 6
    (z / 2).size = 4
    assert (x.size, y.size, z.size) == (7, 3, 8)


def test_random_ties_agree_with_hidden_sizes():
    rng = random.Random(0)
    shapes = [operator.add, operator.mul, lambda x, y: 2 * x + y, lambda x, y: x // 2 + y, lambda x, _: x]
    for _ in range(200):
        hidden = {Dim("x"): rng.randrange(5) for _ in range(4)}
        for _ in range(3):
            sides = [(rng.choice(shapes), rng.choices(list(hidden), k=2)) for _ in range(2)]
            left, right = (function(*parts) for function, parts in sides)
            left_size, right_size = (function(*map(hidden.get, parts)) for function, parts in sides)
            left.declare_same_as(right + (left_size - right_size))
        for dim in rng.sample(list(hidden), 4):
            assert all(other.size == size for other, size in hidden.items() if other.is_known)
            dim.size = hidden[dim]
        assert [dim.size for dim in hidden] == list(hidden.values())


def test_a_long_chain_of_ties():
    chain = [Dim("x") for _ in range(2000)]
    for longer, shorter in itertools.pairwise(chain):
        longer.declare_same_as(shorter + 1)
    assert not pickle.loads(pickle.dumps(chain[0])).is_known
    chain[-1].size = 1
    assert chain[0].size == 2000


def test_known_sizes_count_for_nothing_against_the_limits():
    parts = st.dims(["part"] * 2700)
    total, copy_of_total = sum(parts), Dim("copy")
    with pytest.raises(ShapeError, match="limit"):
        _ = total.size
    for part in parts[1:]:
        part.size = 1
    assert total.size == parts[0].size + 2699
    copy_of_total.declare_same_as(total)
    parts[0].size = 1
    assert total.size == copy_of_total.size == 2700
    assert math.prod(st.dims(["bit"] * 100, [2] * 100)).size == 2**100


def test_the_cache_is_bounded_and_plays_no_part_in_equality():
    first = a + 1
    assert a + 1 is first
    assert (a + b) * 2 - 1 is (a + b) * 2 - 1
    kept = [a + k for k in range(2, 2 * dim_module.MAX_CACHED)]
    assert len(dim_module._cache) <= dim_module.MAX_CACHED < len(kept)
    assert a + 1 is not first
    assert {first: 1}[a + 1] == 1


def test_the_cache_keeps_nothing_alive():
    gc.disable()
    try:
        x = Dim("x")
        watched = [weakref.ref(dim) for dim in (x, a + x, x * a, a + 5)]
        del x
        assert [ref() for ref in watched] == [None] * 4
    finally:
        gc.enable()


def test_threads_agree_on_one_size():
    def claim(dim, size):
        try:
            (dim + 1).size = size + 1
        except ShapeError:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        for x in st.dims(["x"] * 50):
            assert [size for size, won in enumerate(pool.map(claim, [x] * 4, range(4))) if won] == [x.size]


def test_copies_are_the_same_axis_and_pickles_are_new_ones():
    x, y, t = Dim("x"), Dim("y"), Dim("t", [1, 2])
    assert copy.copy(x) is copy.deepcopy(x) is x
    before = pickle.dumps(x)
    derived = 2 * (x + t) // 3
    assert pickle.dumps(x) == before
    y.declare_same_as(x - 1)
    new_x, new_y, new_t, new_derived = pickle.loads(pickle.dumps((x, y, t, derived)))
    assert new_x != x
    assert (new_x - x).size != 0
    assert new_derived == 2 * (new_x + new_t) // 3
    new_x.size = 5
    assert (new_y.size, new_derived.size.tolist(), x.is_known) == (4, [4, 4], False)


def test_a_waiting_tie_survives_pickling():
    x, y = st.dims("x y")
    (x * y).size = 12
    for order in (1, -1):
        one, other = pickle.loads(pickle.dumps((x, y)))[::order]
        one.size = 3
        assert other.size == 4


def test_stored_pickles_open():
    stored = (
        b"(cshapetools\nDim\np0\n(Vs\nI10\ntRp1\ng0\n(Vt\ntRp2\n(dVgiven\n(lI1\naI2\nasbg0\n(Vf\ntRp3\n"
        b"(dVzeros\n(l(Vf#1a59da4ed150 - 2*(f#1a59da4ed150//2)\n(dVf#1a59da4ed150\np4\ng3\nstasVextents\n"
        b"(l(Vf#1a59da4ed150 - 1\n(dg4\ng3\nstasbg0\n(Vg\ntR(dVdefinition\n(Vf#1a59da4ed150 - 1\n(dg4\n"
        b"g3\nstsbc__builtin__\ngetattr\n(g0\nV_restore\ntR(((I1\n((Vfloordiv_right\n((I2\n((Vgroup\n"
        b"((I1\n(g1\ntt(I1\n(g2\nttt(ttttt((I3\n(ttttttttRt."
    )
    s, t, f, g, derived = pickle.loads(stored)
    assert (s.name, s.size, t.size.tolist(), derived) == ("s", 10, [1, 2], 2 * (s + t) // 3)
    with pytest.raises(ShapeError):
        f.size = 7
    f.size = 8
    assert g.size == 7
