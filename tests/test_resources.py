"""Memory, very large arrays and loops, and the stated limits."""

import contextlib
import re
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy import ones
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools import ShapeError
from shapetools._einsum import functions
from tests.processes import isolated
from tests.random_einsums import whole_numbers

MIB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def memory(field):
    """VmRSS is resident now, VmHWM at the peak, and VmSize is the address space."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextlib.contextmanager
def spare_memory(size):
    """Allocations fail once they need this much more address space."""
    old = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, old)


@linux_only
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("subscripts", "shapes", "dtypes"),
    [
        ("bda,dc->abc", [(200, 200, 200), (200, 8)], ["f8", "f8"]),
        ("aebf,fdec->abcd", [(20, 150, 20, 150), (150, 20, 150, 20)], ["f8", "f8"]),
        ("ij,kj->ik", [(100, 400_000), (100, 400_000)], ["i1", "f4"]),
        ("ij,jk->ik", [(20_000, 2000), (2000, 40)], ["f2", "f2"]),
        ("ij,ji->", [(4000, 4000), (4000, 4000)], [">f4", "c8"]),
        ("ij,jk->ik", [(4000, 50), (50, 4000)], ["f2", "f2"]),
        ("ijk,ij->i", [(4000, 4000, 2), (4000, 4000)], ["i1", "f8"]),
    ],
)
@isolated
def test_two_operands_need_little_beyond_the_result(subscripts, shapes, dtypes):
    st.set_num_threads(2)
    operands = [ones(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    before = memory("VmRSS")
    result = st.einsum(subscripts, *operands)
    assert memory("VmHWM") - before < result.nbytes + 20 * MIB


@linux_only
@pytest.mark.unsanitized
@isolated
def test_intermediates_are_freed_once_used():
    tall, small = ones((250_000, 8)), np.eye(8)
    arguments = [tall, [0, 1], *(entry for k in range(1, 21) for entry in (small, [k, k + 1]))]
    path = ["einsum_path", (0, 1), *((0, last) for last in range(19, 0, -1))]
    before = memory("VmRSS")
    assert st.einsum(*arguments, optimize=path).all()
    assert memory("VmHWM") - before < 4 * tall.nbytes


@linux_only
@pytest.mark.unsanitized
@pytest.mark.parametrize("calls", [60_000, pytest.param(1_000_000, marks=pytest.mark.soak)])
@isolated
def test_memory_stays_flat_over_changing_shapes(calls):
    rng, block = np.random.default_rng(0), ones((40, 40))

    def run(count):
        # Each call comes twice, so that it is cached.
        for i, j, k, m, form in rng.integers(1, 40, (count // 2, 5), np.int8).repeat(2, 0):
            a, b, c = block[:i, :j], block[:j, :k], block[:k, :m]
            match form % 8:
                case 0:
                    with pytest.raises(ShapeError):
                        st.einsum("ij,jk,kl", a, b, c, out=block)
                case 1:
                    with pytest.raises(TypeError):
                        st.einsum(a, [0, 1], b, [1, 99], dtype="f4")
                case 2:
                    result, pullback = st.einsum_vjp("ij,jk,kl", a, b, c)
                    pullback(result)
                case 3:
                    st.einsum_plan("ij,jk,kl", a, b, c)(a, b, c)
                case 4:
                    st.tensordot(a, b, 1), st.einsum("ij->ji", a), st.einsum("ij,jk->", a, b, alpha=2.5)
                case _:
                    st.einsum(f"{chr(0x4E00 + int(i) * int(m))}j,jk,kl", a, b, c)

    references = sys.getrefcount(block), sys.getrefcount(block.dtype)
    run(80_000)
    before = memory("VmRSS")
    run(calls)
    assert memory("VmRSS") - before < 3 * MIB
    functions.clear_cache()
    assert (sys.getrefcount(block), sys.getrefcount(block.dtype)) == references


def test_a_quick_call_is_kept_from_its_second_time_on_and_gives_the_same_bits(rng):
    a, b = rng.random((2, 33, 33))
    functions.clear_cache()
    results = [st.einsum("ij,jk", a, b).tobytes()]
    assert not functions.cache_bytes()
    results += [st.einsum("ij,jk", a, b).tobytes() for _ in range(3)]
    assert functions.cache_misses() == 2
    assert len(set(results)) == 1


def test_the_cache_is_bounded_in_bytes():
    for length in range(400, 500):
        st.einsum(*(entry for k in range(length) for entry in (np.eye(2), [k, k + 1])))
    assert 8 * MIB < functions.cache_bytes() <= 32 * MIB


@pytest.mark.parametrize("extent", [10**5, 10**6, 2**31, 2**59])
def test_a_result_too_large_is_refused_promptly(extent):
    vector = np.broadcast_to(1.0, extent)
    with pytest.raises((MemoryError, ValueError)):
        st.einsum("i,j,k", vector, vector, vector)


@linux_only
@pytest.mark.unsanitized
@isolated
def test_a_failed_allocation_is_a_memory_error():
    vector, big = ones(6000), ones((6000, 6000))
    square, outer_first = np.broadcast_to(vector, (6000, 6000)), ["einsum_path", (0, 1), (0, 1), (0,)]
    calls = [
        lambda: st.einsum("i,j", vector, vector),
        lambda: st.einsum_backward("ij,j->i", vector, square, vector)[0],
        lambda: st.einsum_vjp("i,j,ij->", vector, vector, square, optimize=outer_first, memory_limit=np.inf)[
            0
        ],
        lambda: st.einsum("ij,ij->ij", big, big.T, out=big),
    ]
    for call in calls:
        with spare_memory(64 * MIB), pytest.raises(MemoryError):
            call()
        assert np.all(call())


@linux_only
@pytest.mark.unsanitized
@isolated
def test_every_allocation_may_fail():
    """With ever more memory, a call fails in planning, then in running, then in starting its threads."""
    st.set_num_threads(4)
    matrix = np.eye(40)[::-1]
    arguments = [entry for k in range(2001) for entry in (matrix, [k, k + 1])]
    large, outcomes = ones((700, 700), np.int64), set()
    for size in range(0, 48 * MIB, MIB // 2):
        functions.clear_cache()
        try:
            with spare_memory(size):
                chain, product = st.einsum(*arguments), st.einsum("ij,jk", large, large)
        except MemoryError:
            outcomes.add("refused")
        else:
            outcomes.add("right" if (chain == matrix).all() and (product == 700).all() else "wrong")
    assert outcomes == {"refused", "right"}


@pytest.mark.unsanitized
@isolated
def test_more_than_two_billion_elements():
    # Pages of zeros that are only read take no memory.
    array = np.zeros(2**31 + 2**20, np.uint8)
    array[[0, 2**31 - 1, 2**31, -1]] = 1, 2, 4, 8
    assert st.einsum("i->", array) == 15
    assert st.einsum("i,i->", array[::-1], array[::-1], dtype=np.int32) == 85
    rows = array.reshape(-1, 2**20)
    assert st.einsum("ij->i", rows)[[0, -2, -1]].tolist() == [1, 2, 12]
    assert st.einsum("ij,ik->jk", rows, ones((len(rows), 2), np.uint8))[[0, -1]].tolist() == [
        [5, 5],
        [10, 10],
    ]
    far_apart = as_strided(array, (2, 4), (2**31, 1))
    assert st.einsum("bi,bi->b", far_apart, far_apart).tolist() == [1, 16]
    st.einsum("bi,bi->ib", far_apart, far_apart, out=far_apart.T)
    assert array[2**31] == 16


@pytest.mark.soak
@isolated
def test_a_result_of_more_than_two_billion_elements():
    rng = np.random.default_rng(0)
    a, b = whole_numbers(rng, (2**16 + 1, 3), "int8"), whole_numbers(rng, (3, 2**15 + 1), "int8")
    for depth in 1, 3:
        result = st.einsum("ij,jk->ik", a[:, :depth], b[:depth])
        for rows in np.s_[::997], np.s_[-3:]:
            assert_array_equal(result[rows], a[rows, :depth] @ b[:depth])
        del result


@pytest.mark.unsanitized
def test_more_than_four_billion_iterations():
    array = ones((65, 8, 128, 512), np.float32)
    assert (st.einsum("abiz,abjz->abij", array, array) == 512).all()
    count = 2**32 + 5
    assert st.einsum("i->", np.broadcast_to(np.int64(1), count)) == count
    windows = as_strided(ones(2**18, np.int64), (2**16 + 1, 2**16 + 1), (8, 8))
    assert st.einsum("ij,ij->", windows, windows) == (2**16 + 1) ** 2


def network(name, count):
    """Each tensor's labels."""
    if name == "ring":
        return [[k, (k + 1) % count] for k in range(count)]
    if name == "star":
        return [[0, k + 1] for k in range(count)]
    if name == "dust":
        return [[k] for k in range(count)]
    # A ladder: two rails, and the rungs between them.
    return [[k, k + 2, -1 - k // 2] for k in range(count)]


@pytest.mark.parametrize("name", ["ring", "star", "dust", "ladder"])
@pytest.mark.parametrize("count", [1000, pytest.param(100_000, marks=pytest.mark.soak)])
def test_large_networks(name, count, rng):
    # Each tensor is a multiple of a product of one vector per label, so the sum factors by label.
    terms, vector = network(name, count), np.array([1, 2], np.uint64)
    scales = 2 * rng.integers(0, 9, count, np.uint64) + 1
    arguments, expected, uses = [], 1, {}
    for term, scale in zip(terms, scales, strict=True):
        arguments += [scale * np.prod(np.meshgrid(*[vector] * len(term)), axis=0), term]
        expected *= int(scale)
        uses.update({label: uses.get(label, 0) + 1 for label in term})
    for power in uses.values():
        expected *= 1 + 2**power
    assert st.einsum(*arguments, []) == expected % 2**64


@linux_only
@pytest.mark.unsanitized
@isolated
def test_the_limits_are_refused_in_little_memory():
    scalar, wide = np.ones(()), ones([1] * 64)
    many_labels = [entry for k in range(7000) for entry in (wide, range(64 * k, 64 * k + 64))]
    calls = {
        "limit of 100000": [("," * 100_000, *[scalar] * 100_001), (scalar, []) * 100_001],
        "limit of 400000": [
            many_labels,
            (scalar, range(10**12)),
            ("".join(map(chr, range(0x20000, 0x90000))), 1),
        ],
        "limit of 10000000": [(" " * 10_000_001, scalar)],
    }
    with spare_memory(100 * MIB):
        for message, forms in calls.items():
            for arguments in forms:
                with pytest.raises(ShapeError, match=message):
                    st.einsum(*arguments)
    assert st.einsum(" " * 10_000_000, scalar) == 1
    assert st.einsum("," * 99_999, *[scalar] * 100_000) == 1


def test_a_network_that_cannot_be_contracted_is_refused():
    # Every pair of 70 labels shares a tensor, so some intermediate has nearly all of them.
    arguments = [entry for i in range(70) for j in range(i) for entry in (ones((2, 2)), [i, j])]
    with pytest.raises(ValueError, match=r"2\*\*62 multiplications: about .* flops, in .* slice.* bytes"):
        st.einsum_plan(*arguments, [], effort=0)
    for memory_limit in None, 2**30:
        assert (
            len(st.einsum_path(*arguments, [], effort=0, memory_limit=memory_limit)[0]) == len(arguments) // 2
        )
    huge = np.broadcast_to(1.0, (2**21, 2**21))
    with pytest.raises(ValueError, match=r"2\*\*62 multiplications"):
        st.einsum("ij,jk,ki->", huge, huge, huge, optimize=["einsum_path", (0, 1, 2)])
