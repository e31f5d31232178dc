"""Three operands in one pass, where that beats two steps; and chains that threads share by a rule."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from tests.jobs import compiled
from tests.random_einsums import whole_numbers


@pytest.mark.parametrize(
    ("subscripts", "shapes", "steps"),
    [
        ("ij,ij,ij->i", [(3000, 700)] * 3, 1),
        ("i,i,i->", [(10**6,)] * 3, 1),
        ("ij,jk,k->i", [(3, 3), (3, 3), (3,)], 1),
        ("ij,jk,kl->il", [(40, 40)] * 3, 2),
    ],
)
def test_steps_are_fused_where_that_adds_no_work(rng, subscripts, shapes, steps):
    operands = [whole_numbers(rng, shape, "f8") for shape in shapes]
    st.set_num_threads(1)
    result, jobs = compiled(lambda: st.einsum(subscripts, *operands))
    assert len(jobs) == steps
    assert_array_equal(result, np.einsum(subscripts, *operands, optimize=True))


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_a_short_chain_is_shared_along_an_outer_label(rng, threads):
    st.set_num_threads(threads)
    x, up, down = (whole_numbers(rng, shape, "f8") for shape in [(401, 12), (12, 16), (16, 12)])
    plan = st.einsum_plan("ab,bc,cd->ad", x, up, down, optimize=[(0, 1), (0, 1)])
    assert 1 < plan.slices <= threads
    assert_array_equal(plan(x, up, down), x @ up @ down)
