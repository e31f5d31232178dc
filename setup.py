"""Build each `pyx/<layer>/_name.pyx` as the private module `shapetools._name`."""

import os
import platform
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("pyx")
GENERATED = Path("build/cython")
JOBS = os.cpu_count() or 1

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "freethreading_compatible": True,
}
# The kernels read one buffer as several types, and integer einsums wrap as NumPy's do.
FLAGS = ["-g0", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=fast", "-Wno-unused-function"]
X86_FLAGS = {
    "_kernels_avx2": ["-mavx2", "-mfma", "-mf16c"],
    "_kernels_avx512": ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma", "-mf16c"],
}


def link_declarations() -> None:
    """Cython looks for a module's pxd by its dotted name, not beside its source: show it ours there."""
    package = GENERATED / "shapetools"
    package.mkdir(parents=True, exist_ok=True)
    for stale in package.glob("*.pxd"):
        stale.unlink()
    for declarations in [*SOURCES.glob("*/*.pxd"), Path("shapetools/__init__.pxd")]:
        (package / declarations.name).symlink_to(declarations.resolve())


def instruction_set_flags(module: str) -> list[str]:
    """The flags that make a module use a wider instruction set, where the target can have one."""
    is_x86 = sysconfig.get_platform().endswith("x86_64") or platform.machine() == "x86_64"
    return X86_FLAGS.get(module, []) if is_x86 else []


def extension(source: Path) -> Extension:
    headers = [*SOURCES.glob("*/*.h"), *Path("shapetools/include").glob("*.h")]
    return Extension(
        f"shapetools.{source.stem}",
        [str(source)],
        include_dirs=[*sorted({str(header.parent) for header in headers}), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + instruction_set_flags(source.stem),
        depends=[str(header) for header in headers],
    )


if __name__ == "__main__":
    link_declarations()
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(SOURCES.glob("*/*.pyx"))],
            build_dir=str(GENERATED),
            include_path=[str(GENERATED)],
            compiler_directives=DIRECTIVES,
            nthreads=JOBS,
        ),
        options={"build_ext": {"parallel": JOBS}},
    )
