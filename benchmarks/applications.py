"""Two whole applications that spend their time in einsum, and how to put ours into each."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

import shapetools as st

WATER = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"


def coupled_cluster(basis: str) -> Callable[[], float]:
    """A function that computes the CCSD correlation energy of water. Hartree-Fock is done beforehand."""
    from pyscf import gto
    from pyscf.cc.rccsd import RCCSD

    mean_field = gto.M(atom=WATER, basis=basis, verbose=0).RHF().run()
    return lambda: RCCSD(mean_field).run().e_corr


@contextlib.contextmanager
def pyscf_on_shapetools() -> Iterator[None]:
    """PySCF calls its own einsum for large terms, and NumPy's for the rest."""
    with mock.patch("pyscf.lib.einsum", st.einsum), mock.patch("numpy.einsum", st.einsum):
        yield


def elasticity(refinements: int) -> Callable[[], Any]:
    """A function that assembles the stiffness matrix of an elastic cube, with quadratic tetrahedra."""
    import skfem
    from skfem.models.elasticity import linear_elasticity

    mesh = skfem.MeshTet().refined(refinements)
    element = skfem.ElementVector(skfem.ElementTetP2())
    return lambda: linear_elasticity().assemble(skfem.Basis(mesh, element))


def scikit_fem_on_shapetools() -> contextlib.AbstractContextManager[Any]:
    return mock.patch.object(np, "einsum", st.einsum)
