"""The two kernel families for long batches of small blocks, with each instruction set."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._kernels import machine
from tests.jobs import chosen, compiled, each_way, every_way
from tests.processes import every_isa, isolated
from tests.random_einsums import COMPLEXES, REALS, pick, random_array, whole_numbers

FAMILIES = {"small blocks", "small rows"}
# Small rows has kernels for these. The batch is n, and b is a batch outside it.
ROWS = [
    *("nij,njk->nik", "nij,nkj->nik", "nji,njk->nik", "nij,jk->nik", "ij,njk->nik", "ni,nj->nij", "n,ni->ni"),
    *("nij,nj->ni", "nji,nj->ni", "ij,nj->ni", "nij,nj,n->ni", "n,ni,n->ni", "bij,bnj->bni", "nmi,ij->njm"),
    *("ni->n", "ni,ni->n", "nij,ni->n", "nij,ij->n", "ni,nij,nj->n", "ni,ni,ni->n", "nij,ni,ni->n"),
]
OTHERS = [
    "nij->nj",
    "nii->n",
    "nij,nji->n",
    "ni,nj,nk->nijk",
    "nij,njk,nkl->nil",
    "nijk,nkj->ni",
    "bni,ni->bn",
]
LAYOUTS = ["C"] * 4 + ["stepped", "reversed", "padded", "broadcast", "unaligned", "swapped", "permuted"]


def draw_shapes(rng, subscripts, largest=6):
    """Those of the output and of each input."""
    extents = {label: int(rng.integers(2, largest + 1)) for label in "ijklm"}
    if rng.random() < 0.3:
        extents = dict.fromkeys(extents, extents["i"])
    extents |= {"n": int(rng.integers(64, 200)), "b": 3}
    inputs, output = subscripts.split("->")
    return [[extents[label] for label in term] for term in (output, *inputs.split(","))]


def in_one_step(operands):
    return {"optimize": ["einsum_path", (0, 1, 2)]} if len(operands) == 3 else {}


def has_rows(dtype):
    return machine.isa != "baseline" and np.finfo(dtype).bits == 64


@every_isa
@isolated
def test_any_extents_layouts_and_options_give_the_exact_result(isa):
    rng = np.random.default_rng(0)
    ran = set()
    for subscripts in (ROWS + OTHERS) * 16:
        dtype = pick(rng, [*REALS, *COMPLEXES, "float64"])
        shape, *shapes = draw_shapes(rng, subscripts, pick(rng, [4, 6]))
        is_plain = rng.random() < 0.5
        operands = [
            random_array(rng, x, dtype if is_plain else pick(rng, [dtype] * 5 + ["i1"]), layout)
            for x in shapes
            for layout in ["C" if is_plain else pick(rng, LAYOUTS)]
        ]
        conj = [at for at in range(len(shapes)) if rng.random() < 0.1]
        scales = pick(rng, [{}, {}, {}, {"beta": 1}, {"alpha": 2, "beta": 3}])
        out = random_array(rng, shape, dtype, "C" if is_plain else pick(rng, ["C", "unaligned", "swapped"]))
        factors = [(x.conj() if at in conj else x).astype(dtype) for at, x in enumerate(operands)]
        expected = scales.get("alpha", 1) * np.einsum(subscripts, *factors) + scales.get("beta", 0) * out
        options = {"out": out, "dtype": dtype, "conj": conj, **scales, **in_one_step(operands)}
        for result, way in every_way(subscripts, *operands, **options):
            assert_array_equal(result, expected, f"{subscripts} {dtype} {shapes} {way}")
            ran.add((way["family"], dtype))
    assert ran >= {("small blocks", dtype) for dtype in REALS + COMPLEXES}
    assert ran >= {("small rows", dtype) for dtype in REALS + COMPLEXES if has_rows(dtype)}


def before_a_closed_page(values):
    """A copy whose last byte is the last that may be touched."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    closed = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(closed, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@every_isa
@isolated
def test_nothing_past_an_array_is_touched(isa):
    rng = np.random.default_rng(0)
    for subscripts in ROWS:
        for dtype in [*REALS, "float64", "complex128"]:
            shapes = draw_shapes(rng, subscripts, 3 if dtype == "float32" else 5)
            out, *operands = (before_a_closed_page(whole_numbers(rng, shape, dtype)) for shape in shapes)
            expected = np.einsum(subscripts, *operands)
            family = "small rows" if has_rows(dtype) else "small blocks"
            for result, _ in each_way(family, subscripts, *operands, out=out, **in_one_step(operands)):
                assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("subscripts", ["nij,nj->ni", "nij,njk->nik", "ni,nij,nj->n", "ij,nj->ni"])
def test_a_nan_stays_in_its_block_and_those_between_rows_are_not_used(rng, subscripts, dtype):
    operands = []
    for term in subscripts.split("->")[0].split(","):
        shape = [128 if label == "n" else 3 for label in term]
        operands.append(np.full([*shape[:-1], 4], np.nan, dtype)[..., :3])
        operands[-1][...] = whole_numbers(rng, shape, dtype)
    operands[-1][77].flat[0] = np.nan
    for family in FAMILIES if has_rows(dtype) else ["small blocks"]:
        for result, _ in each_way(family, subscripts, *operands, **in_one_step(operands)):
            assert_array_equal(result, np.einsum(subscripts, *operands))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("subscripts", ["nij,njk->nik", "ni,nij,nj->n", "nij,nj,n->ni"])
def test_a_long_batch_is_one_pass_on_all_threads(rng, subscripts, dtype):
    st.set_num_threads(2)
    terms = subscripts.split("->")[0].split(",")
    operands = [whole_numbers(rng, [50_003 if x == "n" else 3 for x in term], dtype) for term in terms]
    result, jobs = compiled(lambda: st.einsum(subscripts, *operands))
    assert_array_equal(result, np.einsum(subscripts, *operands))
    if dtype == "float32" or has_rows(dtype):
        [way] = jobs
        assert (way["family"] in FAMILIES, way["threads"]) == (True, 2)


def test_gradients_of_a_repeated_operand_add_up(rng):
    a, x = whole_numbers(rng, (5003, 3, 3), "f4"), whole_numbers(rng, (5003, 3), "f4")
    cotangent = whole_numbers(rng, 5003, "f4")
    gradients, jobs = compiled(lambda: st.einsum_vjp("ni,nij,nj->n", x, a, x)[1](cotangent))
    assert "small blocks" in {way["family"] for way in jobs}
    for gradient, subscripts, others in zip(
        gradients, ["n,nij,nj->ni", "n,ni,nj->nij", "n,ni,nij->nj"], [(a, x), (x, x), (x, a)], strict=True
    ):
        assert_array_equal(gradient, np.einsum(subscripts, cotangent, *others))


@pytest.mark.parametrize("semiring", ["max-plus", "min-plus", "log"])
def test_other_semirings_do_not_take_these_kernels(semiring):
    operands = np.ones((500, 3, 3)), np.ones((500, 3))
    assert chosen("nij,nj->ni", *(x.shape for x in operands), dtype="float32")["family"] == "small blocks"
    assert not FAMILIES & {way["family"] for _, way in every_way("nij,nj->ni", *operands, semiring=semiring)}
