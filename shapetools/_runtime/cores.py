"""The cores that the process may use, and how many threads it should take by default."""

import math
import os
from collections.abc import Mapping

from shapetools._runtime import cgroups

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_LIBRARIES = ("libgomp", "libomp", "libiomp")


def openmp_binds_threads(environment: Mapping[str, str] = os.environ) -> bool:
    """If so, loading an OpenMP runtime pins the main thread, and every thread that it starts, to one core."""
    values = [environment.get(name, "").strip().lower() for name in _BINDING_VARIABLES]
    return values[0] != "false" and any(value not in ("", "none", "disabled") for value in values)


def _openmp_places() -> set[int]:
    """The cores that the loaded runtimes found before they pinned the main thread."""
    import ctypes  # slow to import, and seldom needed

    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(None, 5)[-1].strip() for line in maps}
    cores = set()
    for path in paths:
        if os.path.basename(path).startswith(_OPENMP_LIBRARIES) and os.path.exists(path):
            runtime = ctypes.CDLL(path)
            for place in range(runtime.omp_get_num_places() if hasattr(runtime, "omp_get_num_places") else 0):
                found = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                runtime.omp_get_place_proc_ids(place, found)
                cores.update(found)
    return cores


def usable() -> set[int]:
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) | (_openmp_places() if openmp_binds_threads() else set())


def default_thread_count(
    cores: int, environment: Mapping[str, str] = os.environ, process: str = cgroups.PROCESS
) -> int:
    limits = [cores, cgroups.cpu_quota(process)]
    for name in "OMP_NUM_THREADS", "PYTHON_CPU_COUNT":
        # OpenMP allows a list, one entry per level of nesting, and ignores what it cannot read.
        value = environment.get(name, "").partition(",")[0].strip()
        limits.append((value.isdecimal() and int(value)) or cores)
    return math.ceil(min(limits))
