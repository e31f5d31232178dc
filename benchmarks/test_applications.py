"""Whole runs of PySCF and scikit-fem, before and after: `pytest benchmarks/test_applications.py`."""

from contextlib import nullcontext

import pytest

from benchmarks import applications

before_and_after = pytest.mark.parametrize("einsum", ["theirs", "shapetools"])


@pytest.mark.benchmark(group="PySCF: CCSD of water in cc-pVTZ")
@before_and_after
def test_coupled_cluster(benchmark, einsum):
    run = applications.coupled_cluster("cc-pvtz")
    with applications.pyscf_on_shapetools() if einsum == "shapetools" else nullcontext():
        energy = benchmark.pedantic(run, rounds=3)
    assert energy == pytest.approx(run(), rel=1e-9)


@pytest.mark.benchmark(group="scikit-fem: linear elasticity on 2,560 quadratic tetrahedra")
@before_and_after
def test_assembly(benchmark, einsum):
    assemble = applications.elasticity(refinements=3)
    with applications.scikit_fem_on_shapetools() if einsum == "shapetools" else nullcontext():
        stiffness = benchmark.pedantic(assemble, rounds=5)
    assert abs(stiffness - assemble()).max() < 1e-12
