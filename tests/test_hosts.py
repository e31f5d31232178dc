"""The libraries that take shapetools as a backend."""

import functools
import sys

import numpy as np
import opt_einsum
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from benchmarks import applications
from shapetools._einsum import functions
from tests.processes import isolated, output_of
from tests.random_einsums import random_case, whole_numbers


def on_our_kernels(test):
    @functools.wraps(test)
    def checked(**parameters):
        functions.clear_cache()
        test(**parameters)
        assert functions.cache_misses()

    return checked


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
    cotengra = pytest.importorskip("cotengra")
    inputs, output, shapes, sizes = cotengra.utils.rand_equation(40, 3, n_out=3, n_hyper_in=2, seed=0)
    arrays = [rng.random(shape) for shape in shapes]
    tree = cotengra.array_contract_tree(inputs, output, sizes, optimize="greedy").slice(target_slices=2)
    assert_allclose(tree.contract(arrays, **options), tree.contract(arrays))
    mantissa, exponent = tree.contract([1e20 * array for array in arrays], strip_exponent=True, **options)
    assert_allclose(mantissa * 10 ** (exponent - 20 * len(arrays)), tree.contract(arrays))


@on_our_kernels
def test_a_quimb_circuit(rng):
    qtn = pytest.importorskip("quimb.tensor")
    circuit = qtn.Circuit(6)
    for layer in range(4):
        for qubit in range(6):
            circuit.u3(*rng.random(3), qubit)
        for qubit in range(layer % 2, 5, 2):
            circuit.cnot(qubit, qubit + 1)
    state, z = circuit.to_dense().ravel(), np.diag([1.0, -1.0])
    options = {"backend": "shapetools", "optimize": "greedy", "simplify_sequence": ""}
    assert_allclose(circuit.to_dense(**options).ravel(), state)
    assert_allclose(circuit.amplitude("010011", **options), state[0b010011])
    assert_allclose(
        circuit.local_expectation(z, 0, **options), (abs(state) ** 2).reshape(2, -1).sum(1) @ z.diagonal()
    )
    assert list(circuit.sample(5, seed=0, **options)) == list(circuit.copy().sample(5, seed=0))
    # Simplified to one tensor, a network is handed to the backend's `array`.
    assert_allclose(qtn.Circuit(1).amplitude("0", backend="shapetools"), 1)


@on_our_kernels
def test_a_quimb_network():
    lattice = pytest.importorskip("quimb.tensor").TN2D_rand(4, 4, 3, seed=0)
    expected = lattice.contract(optimize="greedy")
    assert_allclose(lattice.contract(optimize="greedy", backend="shapetools"), expected)
    mantissa, exponent = lattice.contract(optimize="greedy", backend="shapetools", strip_exponent=True)
    assert_allclose(mantissa * 10**exponent, expected)


def test_autoray_finds_numpy_for_what_we_lack():
    autoray = pytest.importorskip("autoray")
    assert autoray.get_lib_fn("shapetools", "einsum") is st.einsum
    assert autoray.get_lib_fn("shapetools", "broadcast_shapes") is st.broadcast_shapes
    assert autoray.do("array", [1, 2], like="shapetools").tolist() == [1, 2]
    # autoray's decompositions are the reduced ones, unlike NumPy's own.
    assert autoray.do("linalg.svd", np.ones((5, 2)), like="shapetools")[0].shape == (5, 2)
    assert not hasattr(st, "no_such_function")
    assert "array" not in dir(st)


def test_without_autoray_there_are_no_names_of_numpys():
    assert output_of("-c", "import shapetools; print(hasattr(shapetools, 'array'))") == "False\n"


@on_our_kernels
def test_xarray(rng):
    xr, _ = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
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


SMALL_SIZES = {"pyscf": ["6-31g"], "skfem": [1], "quimb": [10, 16], "tensorly": [12, 3]}


@on_our_kernels
@pytest.mark.parametrize("name", applications.APPLICATIONS)
def test_a_whole_program_agrees_with_itself_on_its_own_einsum(name):
    host, application = name.partition(".")[0], applications.APPLICATIONS[name]
    pytest.importorskip(host)
    program = application.prepare(*SMALL_SIZES[host])
    applications.run_in(application.theirs, program)
    assert not functions.cache_misses()
    applications.check_agreement(application, program)
