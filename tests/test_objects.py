"""Einsums of Python objects, and casts between them and numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._einsum import objects
from tests.random_einsums import lattice, random_case


@dataclass(frozen=True)
class Words:
    """A sum of words, whose product is concatenation. It records the order of every multiplication."""

    words: tuple[str, ...]

    def __mul__(self, other):
        return Words(tuple(sorted(left + right for left in self.words for right in other.words)))

    def __add__(self, other):
        return self if other == 0 else Words(tuple(sorted(self.words + other.words)))

    __radd__ = __add__


def words(name, shape):
    return np.array([Words((f"{name}{at} ",)) for at in range(np.prod(shape, dtype=int))]).reshape(shape)


def test_factors_keep_their_order(rng):
    for _ in range(300):
        case = random_case(rng, 60, ["int8"], ["C"], (2, 3, 4, 6))
        operands = [words(name, x.shape) for name, x in zip("uvwxyz", case.operands, strict=False)]
        assert_array_equal(st.einsum(case.subscripts, *operands), np.einsum(case.subscripts, *operands), case)


@pytest.mark.parametrize("steps", [[(0, 1), (0, 1)], [(2, 1), (1, 0)]])
def test_a_path_that_joins_neighbours_keeps_the_order(steps):
    operands = [words(name, (2, 2)) for name in "xyz"]
    got = st.einsum("ij,jk,kl", *operands, optimize=["einsum_path", *steps])
    assert_array_equal(got, np.einsum("ij,jk,kl", *operands))


def test_a_long_chain_is_contracted_in_pairs():
    fibonacci = np.array([[1, 1], [1, 0]], object)
    arguments = [entry for k in range(100) for entry in (fibonacci, [k, k + 1])]
    assert st.einsum(*arguments)[0, 1] == 354224848179261915075


def test_fractions_stay_exact():
    thirds, out = np.full(3, Fraction(1, 3)), np.array(Fraction(1, 7))
    assert st.einsum("i,i", thirds, [1, 2, 4]) == Fraction(7, 3)
    assert st.einsum("i,i", thirds, thirds, out=out, alpha=Fraction(3, 2), beta=7) is out
    assert out[()] == Fraction(3, 2)


def test_an_element_may_be_an_array():
    vectors = np.empty(2, object)
    vectors[:] = [np.array([1, 2, 3]), np.array([4, 5, 6])]
    assert st.einsum("i,i,", vectors, vectors, 2).tolist() == [34, 58, 90]
    assert st.tensordot(vectors, vectors, 1)[()].tolist() == [17, 29, 45]


def test_objects_are_cast_to_and_from_numbers():
    halves = np.full(4, Fraction(1, 2))
    assert st.einsum("i,i", halves, halves, dtype="f4", casting="unsafe") == np.float32(1)
    assert st.einsum("i,i", [2**62], [4], dtype=object) == 2**64
    assert st.einsum("i->", ["1.5", "2"], dtype="f8", casting="unsafe") == 3.5
    out = halves.copy()
    st.einsum("i,i->i", [1, 2, 3, 4], halves, out=out, dtype="f8", casting="unsafe", beta=2)
    assert out.tolist() == [1.5, 2, 2.5, 3]
    with pytest.raises(TypeError, match="cannot cast operand 0"):
        st.einsum("i,i", halves, halves, dtype="f8")


def test_an_element_that_fails_leaves_out_untouched():
    out = np.zeros(2)
    with pytest.raises(TypeError):
        st.einsum("i,i->i", np.array([1, None]), [1, 1], out=out, casting="unsafe")
    with pytest.raises(TypeError):
        st.einsum("i,i->i", np.array([1, 1j], object), [1, 1], out=out, casting="unsafe")
    assert not out.any()


def test_ours_may_be_patched_over_numpys():
    matrix = np.array([[1, 2], [3, 4]], object)
    with mock.patch.multiple(np, einsum=st.einsum, transpose=st.transpose):
        assert np.einsum("ij,jk", matrix, np.transpose(matrix)).tolist() == [[5, 11], [11, 25]]


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ki", [(9, 4), (4, 7)]),
        ("ii,i,->", [(9, 9), (9,), ()]),
        ("ij,ij->j", [(1, 5), (11, 5)]),
        ("ijk->kj", [(2, 3, 7)]),
    ],
)
def test_a_step_cut_short_for_ctrl_c_gives_the_same(subscripts, shapes, monkeypatch):
    monkeypatch.setattr("shapetools._einsum.objects.LONGEST_LOOP", 3)
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.integers(-9, 9, shape)) for shape in shapes]
    result = st.einsum(subscripts, *(array.astype(object) for array in arrays))
    assert np.array_equal(result, np.einsum(subscripts, *arrays))


@pytest.mark.parametrize("number", [int, Fraction, Decimal])
def test_numbers_are_ordered_like_any_array_and_the_path_says_how(number, monkeypatch):
    steps, one_loop = [], objects._one_loop
    monkeypatch.setattr(objects, "_one_loop", lambda *step: steps.append(step[1]) or one_loop(*step))
    arguments = lattice(5, 2)
    pairs = list(zip(arguments[:-1:2], arguments[1::2], strict=True))
    np.random.default_rng(0).shuffle(pairs)
    arguments = [entry for x, term in pairs for entry in (np.full(x.shape, number(1), object), term)]
    assert st.einsum(*arguments, []) == 2**40
    operations = sum(2 ** (1 + len({label for term in terms for label in term})) for terms in steps)
    reported = re.search(r"Optimized FLOP count: +([\d,]+)", st.einsum_path(*arguments, [])[1])[1]
    assert int(reported.replace(",", "")) <= operations < 10_000


def test_the_path_of_other_objects_joins_neighbours():
    shapes = (9, 2), (9, 9), (2,)
    arguments = "ij,ik,j->k", *(words(name, shape) for name, shape in zip("xyz", shapes, strict=True))
    assert st.einsum_path(*arguments)[0][1] != (0, 2)
    assert st.einsum_path(arguments[0], *map(np.ones, shapes))[0][1] == (0, 2)
    assert_array_equal(st.einsum_plan(arguments[0], *shapes)(*arguments[1:]), np.einsum(*arguments))
