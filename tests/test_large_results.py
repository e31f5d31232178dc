"""Large results come from our own buffers, and must still be ordinary arrays."""

import time
import tracemalloc

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import shapetools as st
from tests.processes import HANG_SECONDS, isolated
from tests.test_resources import MIB, linux_only, memory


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
