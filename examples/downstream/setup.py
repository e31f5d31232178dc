"""Extensions that use the C API of shapetools: shapes from C and from Cython, and a plan from Cython.

With shapetools, Cython and setuptools installed: `pip install --no-build-isolation .`
"""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import shapetools

include_dirs = [shapetools.get_include()]

setup(
    name="shapetools-downstream-example",
    ext_modules=[
        Extension("shape_keys", ["shape_keys.c"], include_dirs=include_dirs),
        *cythonize(
            [Extension(name, [f"{name}.pyx"], include_dirs=include_dirs) for name in ("batching", "markov")],
            # Needed only for an editable install of shapetools, which Cython cannot see by itself.
            include_path=[str(Path(shapetools.__file__).parents[1])],
            build_dir="build",
        ),
    ],
)
