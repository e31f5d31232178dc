"""Layouts that only large operands reach: columns packed in strips, and rows that are spread or fed."""

import numpy as np
import pytest

import shapetools as st
from tests.differential import run
from tests.random_einsums import LAYOUTS, Case, assert_same, pick, random_array

DTYPES = ["float32", "float64", "complex64", "complex128", "int32", "int64", "bool"]
# Below, at and past a multiple of every strip's length.
COLUMN_EXTENTS = [3, 8, 16, 17, 32, 63, 64, 70]


def check(rng, terms, output, extents, layouts):
    dtype = pick(rng, DTYPES)
    operands = [random_array(rng, map(extents.get, term), dtype, pick(rng, layouts)) for term in terms]
    case = Case(terms, output, operands)
    assert_same(st.einsum(case.subscripts, *operands, order="C"), case.exact(dtype), np.dtype(dtype), case)


def check_wide_product(rng, _):
    extents = {"i": int(rng.integers(13, 40)), "k": int(rng.integers(1, 40)), "l": int(rng.integers(1, 5))}
    extents |= {label: pick(rng, COLUMN_EXTENTS) for label in "ab"}
    check(rng, ["".join(rng.permutation(list(term))) for term in ("ikl", "klab")], "iab", extents, LAYOUTS)


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_products_with_many_columns(first_seed):
    run(check_wide_product, range(first_seed, first_seed + 100), None)


def check_many_rows(subscripts, lengths, layouts):
    inputs, output = subscripts.split("->")

    def check_rows(rng, elements):
        extents = {"k": int(rng.integers(*lengths)), "j": int(rng.integers(2, 7))}
        extents["i"] = elements // extents["k"]
        check(rng, inputs.split(","), output, extents, layouts)

    run(check_rows, range(12), 600_000)


@pytest.mark.parametrize("subscripts", ["ik->i", "ik,ik->i", "ik,k->i", "ik,kj->ij", "ij,kj->ik"])
def test_many_short_rows(subscripts):
    check_many_rows(subscripts, (32, 200), ["C", "padded", "reversed"])


@pytest.mark.parametrize("subscripts", ["ik->i", "ik,ik->i", "ik,k->i", "ki,k->i", "ik,jk->ij"])
def test_long_rows(subscripts):
    check_many_rows(subscripts, (600, 10_000), LAYOUTS)


def test_thin_products_from_memory():
    """The kernels pause within their sums, for the feed."""

    def check_thin_product(rng, elements):
        extents = {label: int(rng.integers(20, 90)) for label in "ks"} | {"j": int(rng.integers(1, 8))}
        extents["i"] = elements // (extents["k"] * extents["s"])
        check(rng, ["kj", "iks"], "ijs", extents, ["C", "padded"])

    run(check_thin_product, range(12), 3_000_000)
