"""Whole programs that spend their time in einsum, with their own and with ours.

python -m benchmarks.applications [NAME ...]
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import shapetools as st
from benchmarks.timing import race

Program = Callable[[], Any]  # it returns numbers that do not depend on whose einsum it used
Setting = Callable[[], AbstractContextManager[Any]]

WATER = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"


def coupled_cluster(basis: str = "cc-pvtz") -> Program:
    """The CCSD correlation energy of water. Hartree-Fock is done beforehand."""
    from pyscf import gto
    from pyscf.cc.rccsd import RCCSD

    mean_field = gto.M(atom=WATER, basis=basis, verbose=0).RHF().run()
    return lambda: RCCSD(mean_field).run().e_corr


@contextmanager
def pyscf_on_shapetools() -> Iterator[None]:
    """PySCF calls its own einsum for large terms, and NumPy's for the rest."""
    with mock.patch("pyscf.lib.einsum", st.einsum), mock.patch("numpy.einsum", st.einsum):
        yield


def elasticity(refinements: int = 3) -> Program:
    """The stiffness matrix of an elastic cube of quadratic tetrahedra, applied to one displacement."""
    import skfem
    from skfem.models.elasticity import linear_elasticity

    mesh = skfem.MeshTet().refined(refinements)
    element = skfem.ElementVector(skfem.ElementTetP2())
    displacement = np.random.default_rng(0).random(skfem.Basis(mesh, element).N)
    return lambda: linear_elasticity().assemble(skfem.Basis(mesh, element)) @ displacement


def scikit_fem_on_shapetools() -> AbstractContextManager[Any]:
    return mock.patch("numpy.einsum", st.einsum)


def dmrg(sites: int = 30, bond: int = 64) -> Program:
    """The ground energy of a Heisenberg chain, by four sweeps of two-site DMRG from one random state."""
    import quimb.tensor as qtn

    hamiltonian, start = qtn.MPO_ham_heis(sites), qtn.MPS_rand_state(sites, bond, seed=0)

    def solve() -> float:
        solver = qtn.DMRG2(hamiltonian, bond_dims=bond, cutoffs=0.0, p0=start)
        solver.solve(tol=0, max_sweeps=4)
        return solver.energy

    return solve


@contextmanager
def quimb_on_shapetools() -> Iterator[None]:
    """The eigensolver's products have a backend of their own."""
    import quimb.tensor as qtn

    with qtn.contract_backend("shapetools"), qtn.tensor_linop_backend("shapetools"):
        yield


def cp_decomposition(side: int = 120, rank: int = 24) -> Program:
    """The factors of a noisy cube of low rank, after 20 rounds of alternating least squares."""
    from tensorly.decomposition import parafac
    from tensorly.random import random_cp

    cube = random_cp((side,) * 3, rank, full=True, normalise_factors=False, random_state=0)
    cube += np.random.default_rng(0).standard_normal(cube.shape)
    return lambda: parafac(cube, rank, n_iter_max=20, init="random", tol=0, random_state=1).factors


@contextmanager
def tensorly_on(einsum: Callable[..., Any]) -> Iterator[None]:
    """By default TensorLy calls no einsum, but unfolds tensors and multiplies matrices."""
    import tensorly

    previous = tensorly.tenalg.get_backend()
    tensorly.tenalg.set_backend("einsum")
    try:
        with mock.patch.object(tensorly.backend.current_backend(), "einsum", einsum):
            yield
    finally:
        tensorly.tenalg.set_backend(previous)


class Application(NamedTuple):
    title: str
    prepare: Callable[..., Program]
    ours: Setting
    theirs: Setting = nullcontext


APPLICATIONS = {
    "pyscf": Application("CCSD of water in cc-pVTZ", coupled_cluster, pyscf_on_shapetools),
    "skfem": Application("elasticity on 2,560 tetrahedra", elasticity, scikit_fem_on_shapetools),
    "quimb": Application("DMRG of 30 spins at bond 64", dmrg, quimb_on_shapetools),
    "tensorly": Application(
        "CP of a 120-cube, against its einsum",
        cp_decomposition,
        partial(tensorly_on, st.einsum),
        partial(tensorly_on, np.einsum),
    ),
    "tensorly.core": Application(
        "the same, against its default unfoldings", cp_decomposition, partial(tensorly_on, st.einsum)
    ),
}


def run_in(setting: Setting, program: Program) -> Any:
    with setting():
        return program()


def check_agreement(application: Application, program: Program) -> None:
    ours, theirs = run_in(application.ours, program), run_in(application.theirs, program)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-7 * np.abs(theirs).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(APPLICATIONS)}")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - APPLICATIONS.keys():
        parser.error(f"there is no application {unknown.pop()!r}")
    print(f"{'':56}{'theirs':>9}{'ours':>9}{'ratio':>8}")
    for name in arguments.names or APPLICATIONS:
        application = APPLICATIONS[name]
        program = application.prepare()
        check_agreement(application, program)
        settings = {"theirs": application.theirs, "ours": application.ours}
        calls = {side: partial(run_in, setting, program) for side, setting in settings.items()}
        theirs, ours = race(calls, arguments.rounds).values()
        print(f"{name:15}{application.title:41}{theirs:7.2f} s{ours:7.2f} s{theirs / ours:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
