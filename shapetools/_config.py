"""What shapetools chose for this machine."""

import platform

import numpy as np

from shapetools._kernels import machine
from shapetools._runtime.pool import get_num_threads
from shapetools._version import __version__


def show_config() -> None:
    """Print the versions, the instruction set, the CPU's configuration, the threads and the cache sizes.

    Examples
    --------
    >>> st.show_config()
    shapetools ...
    instruction set: ...
    """
    caches = ", ".join(f"L{level} {size // 1024} KiB" for level, size in enumerate(machine.cache_sizes, 1))
    print(f"shapetools {__version__}, NumPy {np.__version__}, Python {platform.python_version()}")
    print(f"instruction set: {machine.isa} (this CPU runs {', '.join(machine.available_isas)})")
    print(f"configuration: {machine.configuration['name']}")
    print(f"threads: {get_num_threads()}")
    print(f"caches: {caches}")
