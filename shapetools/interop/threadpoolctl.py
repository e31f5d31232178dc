"""Importing this module lets threadpoolctl list and limit the thread pool of shapetools.

Examples
--------
>>> import threadpoolctl
>>> import shapetools.interop.threadpoolctl
>>> with threadpoolctl.threadpool_limits(limits=1, user_api="shapetools"):
...     st.get_num_threads()
1
"""

import threadpoolctl

import shapetools
from shapetools._kernels.machine import isa

__all__: list[str] = []


class ShapetoolsController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "shapetools"
    # threadpoolctl knows a library by the name of a loaded file. Ours has none more distinctive than this.
    filename_prefixes = (f"kernels_{isa}.",)

    def get_num_threads(self) -> int:
        return shapetools.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        shapetools.set_num_threads(num_threads)

    def get_version(self) -> str:
        return shapetools.__version__


threadpoolctl.register(ShapetoolsController)
