"""Each instruction set that this CPU has: random calls, casts and long sums."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from shapetools._runtime import pool as our_pool
from tests.processes import every_isa, isolated, output_of, run_python
from tests.random_einsums import COMPLEXES, DTYPES, INTEGERS, REALS, random_array

NUMBERS = sorted(set(DTYPES))


@every_isa
@pytest.mark.parametrize("count", [2_000, pytest.param(60_000, marks=pytest.mark.soak)])
def test_random_calls(isa, count):
    output = output_of("-m", "tests.differential", "--count", count, SHAPETOOLS_ISA=isa)
    assert "agree with NumPy" in output


@every_isa
def test_the_environment_chooses_the_instruction_set(isa):
    output = output_of("-c", "import shapetools; shapetools.show_config()", SHAPETOOLS_ISA=isa)
    assert f"instruction set: {isa} " in output


def test_an_unknown_instruction_set_is_refused():
    result = run_python("-c", "import shapetools", SHAPETOOLS_ISA="mmx")
    assert "ImportError: SHAPETOOLS_ISA is 'mmx', but this CPU runs only baseline" in result.stderr


@pytest.mark.parametrize("isa", ["baseline"])
@isolated
def test_blas(isa):
    rng = np.random.default_rng(0)
    our_pool.assume_cores(2)
    st.set_num_threads(2)

    def check(case):
        a, b, subscripts = case
        assert_array_equal(st.einsum(subscripts, a, b), np.einsum(subscripts, a, b, optimize=True))

    cases = []
    for dtype in REALS + COMPLEXES:
        for left, right in [("C", "C"), ("F", "C"), ("C", "F"), ("padded", "F"), ("unaligned", "unaligned")]:
            a, b = random_array(rng, (257, 300), dtype, left), random_array(rng, (300, 270), dtype, right)
            assert "BLAS" in str(st.einsum_plan("ij,jk->ik", a, b))
            cases += [(a, b, "ij,jk->ik"), (a, b, "ij,jk->ki"), (a, a, "ij,kj->ik")]
    cases.append((random_array(rng, (2100, 1000), "f4"), random_array(rng, (1000, 1000), "f4"), "ij,jk"))
    for case in cases:
        check(case)
    with ThreadPoolExecutor(4) as pool:
        expected = [st.einsum(subscripts, a, b) for a, b, subscripts in cases]
        for got, wanted in zip(pool.map(lambda x: st.einsum(x[2], *x[:2]), cases), expected, strict=True):
            assert_array_equal(got, wanted)
    st.set_num_threads(1)
    assert "BLAS" not in str(st.einsum_plan("ij,jk->ik", (300, 300), (300, 300)))


def castable_values(rng, source, target):
    """Values for which the cast is defined: a float must be within an integer target's range."""
    source, target = np.dtype(source), np.dtype(target)
    if source.kind in "biu":
        bits = rng.integers(0, 256, 203 * source.itemsize, dtype=np.uint8)
        return (
            bits % 2 == 0 if source.kind == "b" else bits.view(source) >> (np.arange(203) % 8).astype(source)
        )
    if target.kind in "iu":
        values = rng.uniform(-100 if target.kind == "i" else 0, 100, 203)
    else:
        values = rng.standard_normal(203) * 10.0 ** rng.integers(-9, 6, 203)
        values[:5] = 0, np.inf, -np.inf, np.nan, 65519.99
    return (values + (1j * rng.integers(-1, 2, 203) if source.kind == "c" else 0)).astype(source)


@every_isa
@isolated
def test_every_cast_is_numpys(isa):
    rng = np.random.default_rng(0)
    for source in NUMBERS:
        for target in NUMBERS:
            values = castable_values(rng, source, target)
            expected, context = values.astype(target), f"{source} to {target}"
            for operand in (values, values.astype(values.dtype.newbyteorder())):
                got = st.einsum("i->i", operand, dtype=target, casting="unsafe")
                assert_array_equal(got, expected, context, strict=True)
            for stored in (np.dtype(target), np.dtype(target).newbyteorder()):
                out = np.empty(2 * len(values), stored)[::2]
                st.einsum("i->i", values, dtype=source, out=out, casting="unsafe")
                assert_array_equal(out, expected, context)


@every_isa
@isolated
def test_casts_out_of_an_integers_range_are_the_same_everywhere(isa):
    values = [130.5, -3.5, 70_000, 2**31, -(2**32), 2**63, 2**64, -(2**70), np.inf, -np.inf, np.nan]
    for target in map(np.dtype, INTEGERS):
        low = -(2**31) if target.itemsize < 4 or target == "int32" else -(2**63)
        high = 2**64 if target == "uint64" else -low
        whole = [int(value) if low <= value < high else low for value in values]
        expected = np.array([value % 2**64 for value in whole], np.uint64).astype(target)
        for source in [*REALS, *COMPLEXES, "longdouble"]:
            got = st.einsum("i->i", np.array(values * 9, source), dtype=target, casting="unsafe")
            assert_array_equal(got, np.tile(expected, 9), f"{source} to {target}")


@every_isa
@isolated
def test_float16_rounds_to_nearest_even(isa):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_array_equal(st.einsum("i->i", halves, dtype=np.float32), halves.astype(np.float32))
    finite = np.sort(halves[np.isfinite(halves)])
    for dtype in REALS:
        ties = np.append((finite[1:].astype(dtype) + finite[:-1]) / 2, [65520, -65520]).astype(dtype)
        values = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        got = st.einsum("i->i", values, dtype=np.float16, casting="same_kind")
        assert_array_equal(got, values.astype(np.float16), dtype)


@every_isa
@isolated
def test_long_float32_sums_stay_accurate(isa):
    # Added one by one, such a sum stops growing at 2**24 and is off by tens of percent.
    values = np.random.default_rng(0).random(30_000_000, np.float32) + np.float32(0.5)
    for threads in (1, 3):
        st.set_num_threads(threads)
        for subscripts, shapes in [
            ("i->", [(-1,)]),
            ("i,i->", [(-1,), (-1,)]),
            ("i,i,i->", [(-1,), (-1,), (-1,)]),
            ("ij->j", [(-1, 2)]),
            ("ij->j", [(-1, 40)]),
            ("ijk->j", [(-1, 2, 3)]),
            ("ij,ij->i", [(2, -1), (2, -1)]),
            ("ki,kj->ij", [(-1, 3), (-1, 3)]),
            ("ki,kj->ij", [(-1, 30), (-1, 30)]),
            ("ik,jk->ij", [(4, -1), (4, -1)]),
        ]:
            operands = [values.reshape(shape) for shape in shapes]
            exact = np.einsum(subscripts, *operands, dtype=np.float64)
            assert_allclose(st.einsum(subscripts, *operands), exact, rtol=1e-5, err_msg=subscripts)
        tenths = np.broadcast_to(np.float32(0.1), 50_000_000)
        assert_allclose(st.einsum("i->", tenths), 5e6, rtol=1e-5)
        assert_allclose(
            st.einsum("i->", values.view(np.complex64)), values.view(np.complex64).sum(), rtol=1e-5
        )
