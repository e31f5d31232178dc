"""The kernels and cache sizes of this CPU, chosen once at import."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from shapetools._kernels.block cimport KernelTable
from shapetools._runtime.platform cimport cache_bytes, has_avx2, has_avx512

import importlib
import os

cdef Machine machine


cdef const Machine *this_machine() noexcept nogil:
    return &machine


available_isas = ("baseline",) + ("avx2",) * bool(has_avx2()) + ("avx512",) * bool(has_avx512())
isa = os.environ.get("SHAPETOOLS_ISA", "").strip().lower() or max(available_isas, key=available_isas.index)
if isa not in available_isas:
    raise ImportError(f"SHAPETOOLS_ISA is {isa!r}, but this CPU runs only {', '.join(available_isas)}")

machine.kernels = <KernelTable *>PyCapsule_GetPointer(
    importlib.import_module(f"shapetools._kernels.kernels_{isa}").kernel_table, "shapetools.KernelTable"
)
# Our AVX tiles match OpenBLAS and leave no second pool spinning. Elsewhere BLAS may have more than our
# 16-byte vectors: SVE, or Apple's matrix unit.
machine.prefers_blas = isa == "baseline"
# Where the system does not say, assume the smallest caches in common use.
machine.l1_bytes = max(cache_bytes(1), 32 << 10)
machine.l2_bytes = min(max(cache_bytes(2), 256 << 10), 2 << 20)  # a larger one is shared between cores
machine.l3_bytes = min(max(cache_bytes(3), 8 << 20), 32 << 20)  # and a larger one between core groups
cache_sizes = machine.l1_bytes, machine.l2_bytes, machine.l3_bytes
