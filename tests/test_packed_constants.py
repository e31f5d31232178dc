"""A plan's constants are packed once, and read packed by every call."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from tests.jobs import compiled
from tests.random_einsums import random_array, whole_numbers


def packs(jobs):
    return any(way["constant_bytes"] for way in jobs)


@pytest.mark.parametrize("threads", [1, 2, 64])
@pytest.mark.parametrize("dtype", ["f4", "c16", "i1", "f2"])
@pytest.mark.parametrize("rows", [9, 131])
def test_weights_are_packed(rng, threads, dtype, rows):
    st.set_num_threads(threads)
    weights, x = whole_numbers(rng, (517, 1203), dtype), whole_numbers(rng, (rows, 1203), dtype)
    expected = st.einsum("ik,jk->ij", x, weights)
    for rank in range(8):
        plan, jobs = compiled(lambda: st.einsum_plan("ik,jk->ij", x, weights, constants=[1]), rank)
        assert_array_equal(plan(x), expected)
        if packs(jobs):
            weights[...] = 0
            assert_array_equal(plan(x), expected)
            assert_array_equal(plan(np.asfortranarray(x)), expected)
            assert_array_equal(pickle.loads(pickle.dumps(plan))(x), expected)
            return
    pytest.fail("no strategy packed the weights")


@pytest.mark.parametrize("seed", range(40))
def test_any_strategy_with_any_operands_constant(seed):
    rng = np.random.default_rng(seed)
    subscripts = str(rng.choice(["ab,cb,cd,ed->ae", "abc,cbd->da", "abe,cbe,ac->ce", "ab,cb,dc,de->ea"]))
    extents = {label: int(rng.choice([3, 17, 70, 150])) for label in "bcde"} | {
        "a": int(rng.choice([5, 1001]))
    }
    terms = subscripts.split("->")[0].split(",")
    layouts = rng.choice(["C", "F", "stepped", "swapped"], len(terms))
    operands = [
        random_array(rng, [extents[x] for x in t], "f8", y) for t, y in zip(terms, layouts, strict=True)
    ]
    constants = [at for at in range(1, len(terms)) if at == 1 or rng.random() < 0.6]
    others = [x for at, x in enumerate(operands) if at not in constants]
    expected = np.einsum(subscripts, *operands, optimize=True)
    for rank in (-1, 1, 2, 3, 5):
        plan, _ = compiled(lambda: st.einsum_plan(subscripts, *operands, constants=constants), rank)
        assert_array_equal(plan(*others), expected)


def test_a_sliced_chain_reads_packed_weights(rng):
    x, up, down = (whole_numbers(rng, shape, "f4") for shape in [(30_011, 24), (40, 24), (24, 40)])
    path = ["einsum_path", (0, 1), (0, 1)]
    plan, jobs = compiled(
        lambda: st.einsum_plan("ab,cb,dc->ad", x, up, down, constants=[1, 2], optimize=path)
    )
    assert plan.slices > 1
    assert packs(jobs)
    assert_array_equal(plan(x), x @ up.T @ down.T)


def test_nothing_is_kept_packed_under_a_limit_or_from_a_window(rng):
    x, signal = whole_numbers(rng, (64, 500), "f8"), whole_numbers(rng, 999, "f8")
    window = np.lib.stride_tricks.sliding_window_view(signal, 500)
    for weights, options, is_packed in [
        (window, {}, False),
        (window.copy(), {"memory_limit": 1 << 20}, False),
        (window.copy(), {}, True),
    ]:
        plan, jobs = compiled(lambda: st.einsum_plan("ik,jk->ij", x, weights, constants=[1], **options))  # noqa: B023
        assert packs(jobs) == is_packed
        assert_array_equal(plan(x), x @ weights.T)
