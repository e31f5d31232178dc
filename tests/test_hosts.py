"""The libraries that take shapetools as a backend."""

import sys

import cotengra
import opt_einsum
import pytest
import threadpoolctl
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from benchmarks import applications
from shapetools._einsum import cache
from tests.processes import isolated, output_of
from tests.random_einsums import random_case, whole_numbers


@pytest.fixture
def _our_kernels_run():
    cache.clear_cache()
    yield
    assert cache.cache_bytes()


on_our_kernels = pytest.mark.usefixtures("_our_kernels_run")


def test_importing_loads_nothing_but_numpy_and_the_standard_library():
    code = "import sys, numpy; old = set(sys.modules); import shapetools; print(*set(sys.modules) - old)"
    modules = output_of("-c", code).split()
    packages = {name.partition(".")[0] for name in modules if "cython" not in name}
    assert packages - sys.stdlib_module_names <= {"shapetools", "numpy"}
    assert "shapetools.interop" not in modules


@on_our_kernels
def test_opt_einsum(rng):
    for _ in range(200):
        case = random_case(rng, 3000, ["float64", "complex128"], operand_counts=(2, 3, 5))
        exact = case.exact("c16")
        assert_array_equal(opt_einsum.contract(case.subscripts, *case.operands, backend="shapetools"), exact)
    a, b, c = whole_numbers(rng, (3, 9, 9), "float64")
    expression, out = opt_einsum.contract_expression("ij,jk,kl->li", a, (9, 9), c, constants=[0, 2]), a * 0
    expression(b, backend="shapetools", out=out)
    assert_array_equal(out, (a @ b @ c).T)


@on_our_kernels
@pytest.mark.parametrize(
    "options",
    [
        {"backend": "shapetools"},
        {"backend": "shapetools", "prefer_einsum": True},
        {"implementation": (st.einsum, st.tensordot)},
    ],
)
def test_cotengra(options, rng):
    inputs, output, shapes, sizes = cotengra.utils.rand_equation(40, 3, n_out=3, n_hyper_in=2, seed=0)
    arrays = [rng.random(shape) for shape in shapes]
    tree = cotengra.array_contract_tree(inputs, output, sizes, optimize="greedy").slice(target_slices=2)
    assert_allclose(tree.contract(arrays, **options), tree.contract(arrays))


@on_our_kernels
def test_xarray(rng):
    a = xr.DataArray(whole_numbers(rng, (4, 5, 6), "float32"), dims=["time", "x", "y"])
    b = xr.DataArray(whole_numbers(rng, (6, 5), "float32"), dims=["y", "x"], coords={"y": range(6)})
    for dim in ["x", ["x", "y"], ...]:
        xr.testing.assert_identical(xr.dot(a, b, dim=dim, backend="shapetools"), xr.dot(a, b, dim=dim))
    lazy = xr.dot(a.chunk(time=2), b, dim="x", backend="shapetools")
    assert lazy.chunks
    xr.testing.assert_identical(lazy.compute(), xr.dot(a, b, dim="x"))


@isolated
def test_threadpoolctl():
    def ours():
        return [entry for entry in threadpoolctl.threadpool_info() if entry["user_api"] == "shapetools"]

    assert not ours()
    import shapetools.interop.threadpoolctl  # noqa: F401

    st.set_num_threads(3)
    assert [(entry["num_threads"], entry["version"]) for entry in ours()] == [(3, st.__version__)]
    for limits in {"limits": 1}, {"limits": 1, "user_api": "shapetools"}:
        with threadpoolctl.threadpool_limits(**limits):
            assert st.get_num_threads() == 1
        assert st.get_num_threads() == 3


@on_our_kernels
def test_pyscf():
    run = applications.coupled_cluster("6-31g")
    with applications.pyscf_on_shapetools():
        energy = run()
    assert_allclose(energy, run(), rtol=1e-9)


@on_our_kernels
def test_scikit_fem():
    assemble = applications.elasticity(refinements=1)
    with applications.scikit_fem_on_shapetools():
        stiffness = assemble()
    assert_allclose(stiffness.toarray(), assemble().toarray(), atol=1e-12)
