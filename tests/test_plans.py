"""Plans: calls on any layout, sharing, pickles and reports."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools import Shape, ShapeError
from tests.random_einsums import DTYPES, LAYOUTS, assert_same, pick, random_array, random_case, random_network

PINNED_PICKLE = (
    b"cfunctools\npartial\np0\n(cshapetools\neinsum_plan\np1\ntp2\nRp3\n(g1\n(t(dp4\nVdtype\np5\nN"
    b"sVorder\np6\nVK\np7\nsVcasting\np8\nVsafe\np9\nsVoptimize\np10\nI01\nsNtp11\nb(Vij,j->i\np12\n"
    b"(I2\nI3\ntp13\n(I3\ntp14\ntp15\nRp16\n(lp17\n(V<f4\np18\n(I4\nI8\ntp19\ntp20\na(V<f4\np21\n(I4\nt"
    b"p22\ntp23\nab."
)


def test_random_plans(rng):
    for _ in range(400):
        case = random_case(rng, 20_000)
        plan = st.einsum_plan(case.subscripts, *(pick(rng, [x, x.shape]) for x in case.operands))
        dtype = np.result_type(*case.operands)
        exact = case.exact(dtype)
        assert (plan.shape, plan.shapes) == (exact.shape, tuple(x.shape for x in case.operands))
        for each in plan, pickle.loads(pickle.dumps(plan)):
            assert_same(each(*case.operands), exact, dtype, case)
            assert str(each) == str(plan)


def test_threads_share_a_plan_over_more_layouts_than_it_remembers(rng):
    plan = st.einsum_plan("bij,bjk->bik", Shape(50, 9, 20), [50, 20, 7])
    dtypes = [*DTYPES, "object"]
    calls = [
        [random_array(rng, shape, dtype, "C" if dtype == "object" else layout) for shape in plan.shapes]
        for dtype in dtypes
        for layout in sorted(set(LAYOUTS))
    ]
    with ThreadPoolExecutor(4) as pool:
        for got, (a, b) in zip(pool.map(lambda pair: plan(*pair), calls), calls, strict=True):
            assert_array_equal(got, a @ b)


def test_calling_forms():
    a = np.arange(4.0).reshape(2, 2)
    plan = st.einsum_plan((2, 2), [70, 1], a, [1, 2], [70, 2])
    expected = a @ a
    for got in plan(a.tolist(), a), plan.__call__(a, a), plan(a, a, out=None), copy.deepcopy(plan)(a, a):
        assert_array_equal(got, expected)
    assert plan(a, a, out=a) is a
    assert_array_equal(a, expected)
    assert st.einsum_plan(",", (), 1.0)(2, 3) == 6
    assert st.einsum_plan("ii->i", (2, 2))(a).base is a.base


def test_a_plan_holds_no_data():
    array = ones((1000, 1000))
    assert len(pickle.dumps(st.einsum_plan("ij,jk", array, array))) < 500


def test_options_are_kept_and_pickled():
    path = ["einsum_path", (0, 2), (0, 1)]
    plan = st.einsum_plan(
        "ij,jk,kl", *[(9, 9)] * 3, dtype="f4", order="F", casting="same_kind", optimize=path
    )
    path.clear()
    for each in plan, pickle.loads(pickle.dumps(plan)):
        got = each(*[ones((9, 9))] * 3)
        assert_array_equal(got, np.full((9, 9), 81, "f4"), strict=True)
        assert got.flags.f_contiguous
        assert "6,561" in str(each)  # the outer product that the path asks for


def test_a_pickle_from_the_first_release():
    plan = pickle.loads(PINNED_PICKLE)
    assert plan.shapes == ((2, 3), (3,))
    assert str(plan).startswith("ij,j->i in float32")
    assert plan(ones((2, 3)), [1, 2, 3]).tolist() == [6, 6]


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ((ones((2, 4)), ones(4)), "operand 0 has shape (2, 4), but the plan is for (2, 3)"),
        ((ones((2, 3)), ones(1)), "operand 1 has shape (1,)"),
        ((ones((2, 3)),), "the plan is for 2 operand(s), but 1 were given"),
        ((), "but 0 were given"),
    ],
)
def test_other_shapes_are_refused(operands, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        st.einsum_plan("ij,j", (2, 3), (3,))(*operands)


def test_other_refusals():
    with pytest.raises(ShapeError, match="every extent"):
        st.einsum_plan("i", (None,))
    with pytest.raises(ShapeError, match="label 'j'"):
        st.einsum_plan("ij,j", (2, 3), (4,))
    plan = st.einsum_plan("i,i->i", (2,), (2,))
    with pytest.raises(ShapeError, match="out has shape"):
        plan(ones(2), ones(2), out=ones(3))
    with pytest.raises(TypeError, match="alpha"):
        plan(ones(2), ones(2), alpha=2)
    for kind in st.Plan, st.Pullback:
        with pytest.raises(TypeError, match="comes from"):
            kind()
    with pytest.raises(TypeError):
        str(st.Plan.__new__(st.Plan))


def cells(text):
    return [re.split(r"\s{2,}", line) for line in text.splitlines()[1:-1]]


def test_the_report_explains_the_cost():
    plan = st.einsum_plan("ij,jk,kl->il", (20, 30), (30, 40), (40, 8))
    header, first, second, total, largest = cells(str(plan))
    assert str(plan).startswith("ij,jk,kl->il in float64\n")
    assert header[:2] + header[-2:] == ["step", "kernel", "operations", "elements"]
    assert set(first[0]) == set("jkl,->")
    assert "GEMM" in first[1]
    assert (first[-2:], second[-2:]) == (["19,200", "240"], ["9,600", "160"])
    assert (total, largest) == (["total", "28,800"], ["largest intermediate", "240"])
    assert plan.flops == 28_800
    assert re.search(rf"\n1 slice.*, {plan.peak_bytes:,} bytes.*predicted time [\d.]+ µs$", str(plan))
    assert repr(plan) == "<einsum plan 'ij,jk,kl->il' for (20, 30), (30, 40), (40, 8)>"


def test_reports_of_calls_that_need_no_kernel():
    assert cells(str(st.einsum_plan("ij->ji", (2, 3))))[1] == ["ij->ji", "view", "0", "6"]
    assert cells(str(st.einsum_plan("i,i", (3,), (3,), dtype=object)))[1] == ["i,i->", "NumPy", "6", "1"]
    assert cells(str(st.einsum_plan("i,j", (0,), (3,))))[1] == ["total", "0"]


def test_notebooks_get_the_same_table():
    plan = st.einsum_plan("...α,αβ,β->...", (50, 60, 70), (70, 80), (80,))
    html = plan._repr_html_()
    assert "->" not in html
    rows = ElementTree.fromstring(html).findall("tr")
    assert [[cell.text for cell in row if cell.text] for row in rows] == cells(str(plan))


def test_constants_are_copied_and_the_call_takes_the_others(rng):
    for _ in range(300):
        case = random_network(rng, pick(rng, DTYPES)) if rng.random() < 0.5 else random_case(rng, 20_000)
        dtype = np.result_type(*case.operands)
        exact, operands = case.exact(dtype), [x.copy() for x in case.operands]
        constants = [at for at in range(len(operands)) if rng.random() < 0.6]
        optimize = pick(rng, [True, True, ("greedy", 30)])
        plan = st.einsum_plan(case.subscripts, *operands, constants=constants, optimize=optimize)
        for at in constants:
            operands[at][...] = 1
        others = [x for at, x in enumerate(case.operands) if at not in constants]
        assert plan.shapes == tuple(x.shape for x in others)
        for each in plan, pickle.loads(pickle.dumps(plan)):
            assert_same(each(*others), exact, dtype, case)


def test_constants_are_contracted_in_advance_where_that_gains():
    wide, narrow = ones((100, 400)), ones((100, 2))
    assert st.einsum_plan("i,ij,kj", (100,), wide, wide, constants=[1, 2]).flops == 2 * 100 * 100
    assert st.einsum_plan("i,ij,kj", (100,), narrow, narrow, constants=[1, 2]).flops == 2 * 2 * 2 * 100


def test_constants_do_not_wrap_before_a_wider_operand_comes():
    x = np.full((30, 30), 100, np.int8)
    plan = st.einsum_plan("ij,jk,k->i", x, x, x[0], constants=[0, 1])
    assert plan(ones(30, np.int64)).tolist() == [9_000_000] * 30


def test_a_constant_is_an_array():
    with pytest.raises(TypeError, match="operand 0 is a constant, so it must be an array"):
        st.einsum_plan("i,i", (2,), (2,), constants=[0])
