"""Labels of any kind, outputs that repeat them, and what other tools write."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools import ShapeError
from tests.differential import exact_gradient
from tests.random_einsums import DTYPES, Case, assert_same, lattice, pick, random_array, random_case

A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "labels",
    [["row", "inner", "col"], [("a", 1), None, 2.5], st.dims("i j k"), [frozenset([n]) for n in range(3)]],
    ids=["words", "mixed", "dims", "sets"],
)
def test_any_hashable_is_a_label(labels):
    i, j, k = labels
    arguments = A, [i, j], B, (j, k), [k, i]
    assert_array_equal(st.einsum(*arguments), (A @ B).T)
    assert st.einsum_shape(A.shape, [i, j], B.shape, [j, k], [k, i]) == (4, 2)
    assert_array_equal(pickle.loads(pickle.dumps(st.einsum_plan(*arguments)))(A, B), (A @ B).T)
    assert_array_equal(st.einsum_backward(ones((4, 2)), *arguments)[0], ones((2, 4)) @ B.T)
    if isinstance(i, str):
        assert_array_equal(st.einsum(*arguments[:-1]), (A @ B).T)
    else:
        with pytest.raises(ShapeError, match="cannot be sorted, so the output must be given"):
            st.einsum(*arguments[:-1])


@pytest.mark.parametrize("sublist", ["ij", ones(2), [[0], [1]], None])
def test_what_is_no_sublist(sublist):
    with pytest.raises(TypeError, match="list of hashable labels"):
        st.einsum(A, sublist)


def test_reports_and_errors_use_the_callers_labels():
    assert "row inner,inner col->col row" in st.einsum_path(A, ["row", "inner"], B, ["inner", "col"])[1]
    with pytest.raises(ShapeError, match="label 'inner' has extent 2"):
        st.einsum(A, ["row", "inner"], A, ["inner", "col"])


def with_repeats(rng, case):
    """The case with some output labels twice, and an index that picks the diagonal of its result."""
    output = "".join(rng.permutation(list(case.output + case.output[: rng.integers(1, 3)])))
    places = np.indices(case.exact("c16").shape, sparse=True)
    return Case(case.terms, output, case.operands), tuple(places[case.output.index(x)] for x in output)


def test_a_repeated_output_label_writes_the_diagonal(rng):
    for _ in range(400):
        plain = random_case(rng, 300, DTYPES)
        case, diagonal = with_repeats(rng, plain)
        dtype = np.result_type(*case.operands)
        exact = np.zeros(
            st.einsum_shape(case.subscripts, *(x.shape for x in case.operands)), plain.exact(dtype).dtype
        )
        exact[diagonal] = plain.exact(dtype)
        assert_same(st.einsum(case.subscripts, *case.operands), exact, dtype, case)
        if dtype.kind in "if":
            assert_array_equal(
                st.einsum(case.subscripts, *(x.astype(int).astype(object) for x in case.operands)), exact
            )
            out, (alpha, beta) = random_array(rng, exact.shape, dtype), pick(rng, [(2, 0), (1, 1), (3, 2)])
            exact = np.asarray(alpha * exact + beta * out.astype(exact.dtype))
            assert_same(
                st.einsum(case.subscripts, *case.operands, out=out, alpha=alpha, beta=beta),
                exact,
                dtype,
                case,
            )


def test_gradients_of_a_written_diagonal(rng):
    for _ in range(200):
        plain = random_case(rng, 300, ["float64"])
        case, diagonal = with_repeats(rng, plain)
        result, pullback = st.einsum_vjp(case.subscripts, *case.operands)
        upstream = random_array(rng, result.shape, "float64")
        for index, gradient in enumerate(pullback(upstream)):
            assert_array_equal(
                gradient, exact_gradient(plain, index, np.asarray(upstream[diagonal])), str(case)
            )


def test_a_diagonal_may_be_written_over_its_operand():
    matrix = np.arange(9.0).reshape(3, 3)
    assert_array_equal(
        st.einsum("ii->ii", matrix, out=matrix, beta=2), [[0, 2, 4], [6, 12, 10], [12, 14, 24]]
    )


def test_conj(rng):
    for _ in range(400):
        case = random_case(rng, 20_000, ["complex64", "complex128", "float32", "int8"])
        conj = [at for at in range(len(case.operands)) if rng.random() < 0.5]
        conjugated = [x.conj() if at in conj else x for at, x in enumerate(case.operands)]
        dtype = np.result_type(*case.operands)
        exact = Case(case.terms, case.output, conjugated).exact(dtype)
        assert_same(st.einsum(case.subscripts, *case.operands, conj=conj), exact, dtype, case)
    assert st.einsum("i,i", np.array([1j, Fraction(1, 2)], object), [1j, 2], conj=0) == 2


def test_every_symbol_of_opt_einsum_is_a_label():
    opt_einsum = pytest.importorskip("opt_einsum")
    symbols = list(map(opt_einsum.get_symbol, range(66_000)))
    awkward = [symbol for symbol in symbols if symbol.isspace() or symbol in "×→…\u200b\ufeff\ud800"]
    for symbol in awkward:
        assert_array_equal(st.einsum(f"a{symbol},{symbol}b->ab", A, B), A @ B)
        assert_array_equal(st.einsum(f"{symbol}a,ab->b{symbol}", A, B), (A @ B).T)
    terms = ["".join(symbols[at : at + 60]) for at in range(0, len(symbols), 60)]
    assert st.einsum(",".join(terms) + "->", *[ones([1] * 60)] * len(terms)) == 1


def test_paths_optimisers_and_trees_of_other_tools():
    opt_einsum, cotengra = pytest.importorskip("opt_einsum"), pytest.importorskip("cotengra")
    arguments = lattice(4, 3)
    arrays, terms = arguments[:-1:2], arguments[1::2]
    path, _ = opt_einsum.contract_path(*arguments, optimize="greedy")
    assert st.einsum_plan(*arguments, optimize=path).path[1:] == [tuple(sorted(step)) for step in path]
    tree = cotengra.array_contract_tree(terms, (), shapes=[x.shape for x in arrays]).slice(target_slices=20)
    plan = st.einsum_plan(*arguments, optimize=tree)
    for each in plan, pickle.loads(pickle.dumps(plan)):
        assert (each.slices, each.path[1:]) == (
            tree.nslices,
            [tuple(sorted(step)) for step in tree.get_path()],
        )
    optimisers = [opt_einsum.paths.greedy, opt_einsum.RandomGreedy(max_repeats=2), cotengra.GreedyOptimizer()]
    for optimize in path, tree, *optimisers:
        assert st.einsum(*arguments, optimize=optimize) == 3.0**24
    with pytest.raises(ValueError, match="for other operands"):
        st.einsum("ij,jk", A, B, optimize=tree)
    with pytest.raises(ValueError, match="projects"):
        st.einsum(
            *arguments,
            optimize=tree.remove_ind(next(x for x in tree.size_dict if x not in tree.sliced_inds), project=0),
        )


class OnlyDLPack:
    def __dlpack__(self, **options):
        return B.__dlpack__(**options)


def test_errors_name_their_cause_and_their_call():
    with pytest.raises(ShapeError, match=r"operand 1 is a OnlyDLPack.*np.from_dlpack"):
        st.einsum("ij,jk", A, OnlyDLPack())
    with pytest.raises(ShapeError, match=r"has 2 axes, but 6 labels.*shapetools\.contract"):
        st.einsum("row col, col out -> row out", A, B)
    with pytest.raises(ShapeError) as refusal:
        st.einsum("ij,jk", A, A)
    assert str(refusal.value) == "label 'j' has extent 2 in operand 1, but 3 in operand 0"
    assert refusal.value.__notes__ == ["in an einsum of 'ij,jk', on the shapes (2, 3), (2, 3)"]
    sparse = pytest.importorskip("scipy.sparse")
    with pytest.raises(ShapeError, match=r"operand 0 is a csr_array.*toarray"):
        st.einsum("ij,jk", sparse.csr_array(A), B)
    for axes in 1, (0, 0):
        with pytest.raises(ShapeError, match=r"operand 1 is a csr_array.*toarray"):
            st.tensordot(A, sparse.csr_array(B), axes)
