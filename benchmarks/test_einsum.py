"""Our einsum, forward and backward, beside the peers that are installed: `pytest benchmarks/test_einsum.py`.

Each contender is a function from subscripts and arrays to a call that takes no arguments. Whatever a careful
user would do once, such as finding a path or compiling, is done there and not timed.
"""

import time
from functools import partial

import numpy as np
import pytest

import shapetools as st

pytestmark = pytest.mark.benchmark(max_time=0.3, min_rounds=5)


def extents(**groups):
    return {label: extent for labels, extent in groups.items() for label in labels}


CASES = {
    "3x3 matrix times vector": ("ij,j->i", extents(ij=3), "float64"),
    "batch of 3x3 products": ("bij,bjk->bik", extents(b=200_000, ijk=3), "float64"),
    "column sums": ("ij->j", extents(i=20_000, j=200), "float32"),
    "row dot products": ("ij,ij->i", extents(i=50_000, j=64), "float32"),
    "outer product": ("i,j->ij", extents(ij=1500), "float64"),
    "matrix product": ("ik,kj->ij", extents(ijk=768), "float64"),
    "complex matrix product": ("ik,kj->ij", extents(ijk=384), "complex128"),
    "attention scores": ("bqhd,bkhd->bhqk", extents(b=4, qk=256, h=8, d=64), "float32"),
    "tensor times matrix": ("bda,dc->abc", extents(abd=128, c=24), "float64"),
    "coupled-cluster triples": ("dega,gfbc->abcdef", extents(abcdefg=12), "float64"),
    "element stiffness": ("eqid,eqjd,eq->eij", extents(e=10_000, qij=8, d=3), "float64"),
    "change of basis": ("pqrs,pi,qj,rk,sl->ijkl", extents(pqrsijkl=32), "float64"),
    "matrix product state": ("ab,asc,bsd,cte,dtf->ef", extents(abcdef=96, st=4), "float64"),
}


def numpy_forward(subscripts, arrays):
    path = np.einsum_path(subscripts, *arrays, optimize="optimal")[0] if arrays[0].size > 100 else False
    return partial(np.einsum, subscripts, *arrays, optimize=path)


def opt_einsum_forward(subscripts, arrays):
    expression = pytest.importorskip("opt_einsum").contract_expression(subscripts, *map(np.shape, arrays))
    return partial(expression, *arrays)


def torch_forward(subscripts, arrays):
    torch = pytest.importorskip("torch")
    return partial(torch.einsum, subscripts, *map(torch.from_numpy, arrays))


def compiled_by_jax(function, arrays):
    """`function` takes `jax` and then the arrays."""
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    compiled, arrays = jax.jit(partial(function, jax)), jax.device_put(arrays)
    return lambda: jax.block_until_ready(compiled(*arrays))


def jax_forward(subscripts, arrays):
    return compiled_by_jax(lambda jax, *operands: jax.numpy.einsum(subscripts, *operands), arrays)


def tblis_forward(subscripts, arrays):
    return partial(pytest.importorskip("pytblis").einsum, subscripts, *arrays, optimize="optimal")


def shapetools_backward(subscripts, arrays, upstream):
    return lambda: st.einsum_vjp(subscripts, *arrays)[1](upstream)


def torch_backward(subscripts, arrays, upstream):
    torch = pytest.importorskip("torch")
    leaves, upstream = [torch.from_numpy(x).requires_grad_() for x in arrays], torch.from_numpy(upstream)
    return lambda: torch.autograd.grad(torch.einsum(subscripts, *leaves), leaves, upstream)


def jax_backward(subscripts, arrays, upstream):
    def both_passes(jax, upstream, *operands):
        result, pullback = jax.vjp(partial(jax.numpy.einsum, subscripts), *operands)
        return *pullback(upstream), result  # the result is returned, or it would not be computed

    return compiled_by_jax(both_passes, [upstream, *arrays])


FORWARD = {
    "shapetools": lambda subscripts, arrays: partial(st.einsum, subscripts, *arrays),
    "shapetools plan": lambda subscripts, arrays: partial(st.einsum_plan(subscripts, *arrays), *arrays),
    "numpy": numpy_forward,
    "opt_einsum": opt_einsum_forward,
    "torch": torch_forward,
    "jax": jax_forward,
    "tblis": tblis_forward,
}
BACKWARD = {"shapetools": shapetools_backward, "torch": torch_backward, "jax": jax_backward}


def problem(case):
    """The subscripts, the operands and the result. Complex values are real, since conventions differ."""
    subscripts, sizes, dtype = CASES[case]
    rng, terms = np.random.default_rng(0), subscripts.partition("->")[0].split(",")
    arrays = [rng.random([sizes[label] for label in term]).astype(dtype) for term in terms]
    return subscripts, arrays, np.einsum(subscripts, *arrays, optimize=True)


def measure(benchmark, group, call):
    benchmark.group = group
    time.sleep(0.15)  # the last contender's threads are still spinning
    call()
    return benchmark(call)


@pytest.mark.parametrize("contender", FORWARD)
@pytest.mark.parametrize("case", CASES)
def test_forward(benchmark, case, contender):
    subscripts, arrays, expected = problem(case)
    result = measure(benchmark, case, FORWARD[contender](subscripts, arrays))
    np.testing.assert_allclose(result, expected, rtol=1e-3)


@pytest.mark.parametrize("contender", BACKWARD)
@pytest.mark.parametrize("case", CASES)
def test_forward_and_backward(benchmark, case, contender):
    subscripts, arrays, result = problem(case)
    upstream = np.random.default_rng(1).random(result.shape).astype(result.dtype)
    gradients = measure(
        benchmark, f"{case}, with gradients", BACKWARD[contender](subscripts, arrays, upstream)
    )
    # The result is linear in each operand, so each operand dotted with its gradient gives the same number.
    for array, gradient in zip(arrays, gradients, strict=False):
        np.testing.assert_allclose((array * np.asarray(gradient)).sum(), (upstream * result).sum(), rtol=1e-3)
