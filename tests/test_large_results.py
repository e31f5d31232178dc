"""Large results come from our own buffers, and must still be ordinary arrays."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import shapetools as st
from shapetools._runtime import buffers
from tests.processes import HANG_SECONDS, isolated, output_of
from tests.test_resources import MIB, linux_only, memory, spare_memory


def outer(side, value=1.0):
    return st.einsum("i,j", np.full(side, value), np.ones(side))


def test_a_large_result_is_an_ordinary_array():
    tracemalloc.start()
    result = outer(600)
    assert tracemalloc.get_traced_memory()[0] >= result.nbytes
    tracemalloc.stop()
    assert result.flags.owndata
    assert result.ctypes.data % 64 == 0
    assert get_handler_name() == get_handler_name(np.ones(1)) == "default_allocator"
    result.resize((700, 600), refcheck=False)
    assert result[:600].all()
    assert not result[600:].any()
    result.resize(3, refcheck=False)
    assert result.tolist() == [1, 1, 1]


def test_live_results_never_share_a_buffer():
    results = {}
    for value in range(40):
        results[value] = outer(300 + value % 3, value)
        results.pop(value - 12 + value % 5, None)
    assert all((result == value).all() for value, result in results.items())


@linux_only
@pytest.mark.unsanitized
@isolated
def test_freed_results_go_back_to_the_system():
    outer(1000)
    before = memory("VmRSS")
    results = [outer(3500) for _ in range(5)]
    del results
    assert memory("VmRSS") - before < 260 * MIB
    deadline = time.monotonic() + HANG_SECONDS / 2
    while memory("VmRSS") - before > 40 * MIB and time.monotonic() < deadline:
        time.sleep(0.1)
    assert memory("VmRSS") - before <= 40 * MIB


@linux_only
@pytest.mark.unsanitized
@pytest.mark.parametrize("limit_comes_first", [True, False])
@isolated
def test_a_freed_result_is_not_kept_under_a_tight_limit(limit_comes_first):
    outer(1000)
    results = [] if limit_comes_first else [outer(5000)]
    with spare_memory(330 * MIB - sum(result.nbytes for result in results)):
        results = results or [outer(5000)]
        results.clear()
        assert np.ones((5000, 5000)).all()


@linux_only
@pytest.mark.unsanitized
@isolated
def test_a_control_groups_limit_is_read_again():
    def kept_after_freeing():
        time.sleep(0.15)
        before = memory("VmRSS")
        outer(4000)
        return memory("VmRSS") - before

    with tempfile.NamedTemporaryFile("w") as limit:
        buffers.watch_limit_files([limit.name.encode()])
        print(400 * MIB, file=limit, flush=True)
        assert kept_after_freeing() < 20 * MIB
        limit.seek(0)
        print("max      ", file=limit, flush=True)
        assert kept_after_freeing() > 100 * MIB


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs huge pages")
@pytest.mark.parametrize(("variable", "is_advised"), [("0", False), (None, True)])
def test_numpys_switch_for_huge_pages(variable, is_advised):
    code = (
        "from tests.test_large_results import *; kept = outer(2000); print(open('/proc/self/smaps').read())"
    )
    assert (" hg" in output_of("-c", code, NUMPY_MADVISE_HUGEPAGE=variable)) == is_advised
