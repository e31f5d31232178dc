"""`semiring=` in einsum and its plans, against a reference that forms every term."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from tests.differential import WRITEABLE_LAYOUTS, run
from tests.jobs import compiled
from tests.processes import every_isa, isolated
from tests.random_einsums import pick, random_array, random_case, random_network
from tests.semirings import SUMS, ZEROS, assert_right, reference, scores
from tests.test_slices import within

every_semiring = pytest.mark.parametrize("semiring", SUMS)


def check_random_call(rng, iterations):
    semiring, dtypes = pick(rng, list(SUMS)), pick(rng, [["f4"], ["f8"], ["f2", "f4", "f8", "g"]])
    case = random_case(rng, iterations, dtypes) if rng.random() < 0.8 else random_network(rng, dtypes[-1])
    if case.output and rng.random() < 0.1 and case.exact("f8").size < 2000:
        case.output += case.output[0]
    for operand in case.operands:
        if operand.flags.writeable and 0 not in operand.strides:
            specials = pick(rng, [[], [ZEROS[semiring]], [ZEROS[semiring], np.nan]])
            operand[...] = scores(rng, operand.shape, operand.dtype, 3, specials, pick(rng, [0.001, 0.1]))
    options = {"semiring": semiring}
    if rng.random() < 0.3:
        shape = st.einsum_plan(case.subscripts, *case.operands).shape
        options["out"] = random_array(
            rng, shape, np.result_type(*case.operands), pick(rng, WRITEABLE_LAYOUTS)
        )
    call = functools.partial(st.einsum, case.subscripts, *case.operands, **options)
    result = within(int(rng.integers(30_000)), call)[1] if rng.random() < 0.3 else call()
    assert_right(result, semiring, case.subscripts, *case.operands, size=8 * len(case.operands))


@every_isa
@isolated
def test_random_calls(isa):
    run(check_random_call, range(500), 3_000)
    run(check_random_call, range(60), 100_000)


@every_semiring
@pytest.mark.parametrize("threads", [1, 4])
def test_slices_plans_and_executors(rng, semiring, threads):
    st.set_num_threads(threads)
    subscripts, sign = "ab,ac,ad,bc,bd,cde->ee", np.sign(ZEROS[semiring])
    shapes = [(23, 23)] * 5 + [(23, 23, 2)]
    operands = [scores(rng, shape, "f8", specials=[ZEROS[semiring]]) + 9 * sign for shape in shapes]
    make = functools.partial(st.einsum_plan, subscripts, *operands, semiring=semiring)
    for plan in (make(memory_limit=20_000), pickle.loads(pickle.dumps(make(memory_limit=20_000)))):
        assert plan.slices > 2  # so a summed label is sliced
        assert_right(plan(*operands), semiring, subscripts, *operands)
        with ThreadPoolExecutor(2) as executor:
            assert_right(plan(*operands, executor=executor), semiring, subscripts, *operands)
    assert_right(make(constants=[3, 4, 5])(*operands[:3]), semiring, subscripts, *operands)


@every_semiring
@pytest.mark.parametrize("rows", [1, 40])
def test_a_constant_matrix(rng, semiring, rows):
    x, weights = scores(rng, (rows, 90), "f4"), scores(rng, (70, 90), "f4")
    plan = st.einsum_plan("bi,ji->bj", x, weights, constants=[1], semiring=semiring)
    assert_right(plan(x), semiring, "bi,ji->bj", x, weights)


@every_semiring
def test_a_gram_matrix_is_halved(rng, semiring):
    a = scores(rng, (200, 100), "f4")
    result, jobs = compiled(lambda: st.einsum("ik,jk->ij", a, a, semiring=semiring))
    assert len(jobs) > 1
    assert_right(result[::9], semiring, "ik,jk->ij", a[::9], a)


@every_semiring
def test_the_zero_and_broadcast_sums(semiring):
    einsum, zero = functools.partial(st.einsum, semiring=semiring), ZEROS[semiring]
    assert einsum("ij,jk->ik", np.ones((1, 0)), np.ones((0, 2))).tolist() == [[zero, zero]]
    assert einsum("i->ii", np.array([1, 2], "f2")).tolist() == [[1, zero], [zero, 2]]
    assert einsum("i,i->", [zero, 1.0], [2.0, zero]) == zero
    assert np.isnan(einsum("i,i->", [zero, 1.0], [-zero, 1.0]))
    expected = 3 + np.log(1000) * (semiring == "log")
    assert einsum("i,i->", np.broadcast_to(1.0, 1000), [2.0]) == pytest.approx(expected)


def test_the_cache_tells_semirings_apart():
    a = np.array([1.0, 2.0])
    results = [st.einsum("i,i->", a, a, semiring=semiring) for semiring in [None, *SUMS] * 2]
    assert_allclose(results, [5, 4, 2, np.logaddexp(2, 4)] * 2)


@every_semiring
@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_narrow_floats_are_rounded_once(rng, semiring, dtype):
    a, b = scores(rng, (30, 300), dtype), scores(rng, (300, 20), dtype)
    result = st.einsum("ij,jk->ik", a, b, semiring=semiring)
    assert result.dtype == dtype
    assert_array_equal(result, st.einsum("ij,jk->ik", a, b, semiring=semiring, dtype="f4").astype(dtype))
    assert_allclose(result.astype(float), reference(semiring, "ij,jk->ik", a, b), rtol=2**-8)


@every_semiring
def test_out_may_be_an_operand_and_integers_may_be_cast(rng, semiring):
    whole = rng.integers(-9, 9, (40, 40), np.int8)
    a = whole.astype(float)
    assert st.einsum("ik,kj->ij", a, whole, out=a, semiring=semiring) is a
    assert_right(a, semiring, "ik,kj->ij", whole, whole)
    result = st.einsum("ik,kj->ij", whole, whole, semiring=semiring, dtype="f4")
    assert_right(result, semiring, "ik,kj->ij", whole, whole)


@every_semiring
def test_a_long_chain_agrees_with_dynamic_programming(rng, semiring):
    steps = scores(rng, (300, 12, 12), "f8", spread=200)
    state = np.zeros(12)
    for step in steps:
        state = SUMS[semiring].reduce(state[:, None] + step, axis=0)
    arguments = [x for at, step in enumerate(steps) for x in (step, [at, at + 1])]
    assert_allclose(st.einsum(*arguments, [300], semiring=semiring), state, rtol=1e-14)


class Foreign:
    def __array_function__(self, *arguments):
        return NotImplemented


@pytest.mark.parametrize(
    ("operand", "options", "error", "message"),
    [
        (np.ones(2), {"semiring": "tropical"}, ValueError, "one of .'max-plus', 'min-plus', 'log'., not"),
        (np.ones(2), {"semiring": ["log"]}, ValueError, "semiring must be"),
        *[(np.ones(2, x), {}, TypeError, "real floating") for x in (int, bool, complex, object)],
        (np.ones(2), {"dtype": complex}, TypeError, "real floating"),
        (np.ones(2), {"alpha": 2}, ValueError, "alpha and beta"),
        (np.ones(2), {"beta": 1, "out": np.ones(2)}, ValueError, "alpha and beta"),
        (np.ma.ones(2), {}, TypeError, "no masked arrays"),
        (Foreign(), {}, TypeError, "semiring can be given for NumPy arrays only"),
    ],
)
def test_refusals(operand, options, error, message):
    with pytest.raises(error, match=message):
        st.einsum("i->i", operand, **{"semiring": "log"} | options)


def test_plans_and_gradients_refuse_too():
    with pytest.raises(ValueError, match="semiring must be"):
        st.einsum_plan("i->", (2,), semiring="max")
    with pytest.raises(TypeError, match="real floating"):
        st.einsum_plan("i->", (2,), semiring="log")(np.ones(2, int))
    with pytest.raises(TypeError, match="semiring"):
        st.einsum_vjp("i->", np.ones(2), semiring="log")
