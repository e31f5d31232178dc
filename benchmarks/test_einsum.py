"""Our einsum, forward and backward, beside the installed peers: `pytest benchmarks/test_einsum.py`."""

import time

import pytest

import shapetools as st
from benchmarks.cases import FAMILIES
from benchmarks.contenders import BACKWARD, FORWARD, checked_call
from benchmarks.timing import PAUSE_SECONDS

pytestmark = pytest.mark.benchmark(max_time=0.3, min_rounds=5)

CASES = [cases[0] for cases in FAMILIES.values()]


def measure(benchmark, case, contender, backward):
    try:
        call = checked_call(contender, case.subscripts, case.operands(), backward)
    except (ImportError, NotImplementedError):
        pytest.skip(f"{contender} is missing, or cannot do this case")
    benchmark.group = f"{case}, with gradients" if backward else str(case)
    time.sleep(PAUSE_SECONDS)
    benchmark(call)


@pytest.mark.parametrize("contender", FORWARD)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_forward(benchmark, case, contender):
    measure(benchmark, case, contender, backward=False)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_plan(benchmark, case):
    arrays = case.operands()
    benchmark.group = str(case)
    result = benchmark(st.einsum_plan(case.subscripts, *arrays), *arrays)
    assert (result == st.einsum(case.subscripts, *arrays)).all()


@pytest.mark.parametrize("contender", BACKWARD)
@pytest.mark.parametrize("case", [case for case in CASES if case.is_differentiable], ids=str)
def test_forward_and_backward(benchmark, case, contender):
    measure(benchmark, case, contender, backward=True)
