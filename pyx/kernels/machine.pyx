"""Choose the kernels and the configuration for this CPU, once, at import."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

from shapetools._kernels.calls cimport MAX_NARROW_ARITHMETICS, Arithmetic, KernelTable

import contextlib
import importlib
import importlib.util
import os

from shapetools._kernels import cpus
from shapetools._runtime import cpu

# Narrowest first, with every feature that setup.py lets the compiler use.
INSTRUCTION_SETS = {
    "baseline": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx2", "fma", "f16c", "avx512f", "avx512dq", "avx512bw", "avx512vl"},
}

cdef Machine machine


cdef const Machine *this_machine() noexcept nogil:
    return &machine


def usable_isas(features):
    """The instruction sets whose kernels were built, and run on a CPU with these features."""
    return tuple([
        name for name, needed in INSTRUCTION_SETS.items()
        if needed <= features and importlib.util.find_spec(f"shapetools._kernels.kernels_{name}")
    ])


def use_features(features):
    """Plan with the narrow arithmetics that need no other features of the CPU. Returns their names."""
    cdef const Arithmetic *arithmetic
    cdef int at
    usable = {""} | cpu.features() & set(features)
    machine.narrow_count = 0
    for at in range(MAX_NARROW_ARITHMETICS):
        arithmetic = &machine.kernels.narrow[at]
        if arithmetic.name and arithmetic.feature.decode() in usable:
            machine.narrow[machine.narrow_count] = arithmetic
            machine.narrow_count += 1
    return [machine.narrow[at].name.decode() for at in range(machine.narrow_count)]


@contextlib.contextmanager
def assume(**changes):
    """Plan with these entries of the configuration changed.

    For tests and benchmarks. Plans that are cached already stay as they are.
    """
    before = <dict>machine.cpu
    try:
        machine.cpu = before | changes
        yield
    finally:
        machine.cpu = before


available_isas = usable_isas(cpu.features())
isa = os.environ.get("SHAPETOOLS_ISA", "").strip().lower() or max(available_isas, key=available_isas.index)
if isa not in available_isas:
    raise ImportError(f"SHAPETOOLS_ISA is {isa!r}, but this CPU runs only {', '.join(available_isas)}")
machine.kernels = <KernelTable *>PyCapsule_GetPointer(
    importlib.import_module(f"shapetools._kernels.kernels_{isa}").kernel_table, "shapetools.KernelTable"
)
narrow_arithmetics = use_features(cpu.features())

configuration = cpus.configuration_for(*cpu.identity())
machine.cpu = configuration

# Where the system does not say, assume the smallest caches in common use.
cdef int64_t l1_bytes, l2_bytes, l3_bytes
l1_bytes, l2_bytes, l3_bytes = cpu.cache_sizes()
machine.l1_bytes = max(l1_bytes, 32 << 10)
machine.l2_bytes = min(max(l2_bytes, 256 << 10), 2 << 20)  # a larger one is shared between cores
machine.l3_bytes = min(max(l3_bytes, 8 << 20), 32 << 20)  # and a larger one between core groups
cache_sizes = machine.l1_bytes, machine.l2_bytes, machine.l3_bytes
