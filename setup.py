"""Build each `pyx/<layer>/<name>.pyx` as the module `shapetools._<layer>.<name>`."""

import copy
import os
import shlex
import shutil
import subprocess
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
FLAGS = ["-g0", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=fast"]
# Cython's own C sets these off: its temporaries drop `const`, and it leaves specialisations unused.
FLAGS += [f"-Wno-{name}" for name in ("unknown-warning-option", "unused-function", "maybe-uninitialized")]
FLAGS += ["-Wno-discarded-qualifiers", "-Wno-incompatible-pointer-types-discards-qualifiers"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = [
        *INSTRUCTION_SETS["avx2"],
        *(f"-mavx512{x}" for x in ("f", "dq", "bw", "vl")),
    ]
# A kernel's constants arrive as arguments of inline functions, and its loops must unroll over them.
KERNEL_FLAGS = ["-O3", "-DCYTHON_INLINE=inline __attribute__((always_inline))", "-DCYTHON_CCOMPLEX=0"]
GCC_UNROLLING = ["--param=max-completely-peeled-insns=2000", "--param=max-peel-branches=200"]
CLANG_UNROLLING = ["-mllvm", "-unroll-threshold=2000"]


def compiler_is_clang() -> bool:
    """Its name does not tell: on macOS, `gcc` is Clang."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    try:
        return b"clang" in subprocess.run([*compiler, "--version"], capture_output=True).stdout
    except OSError:  # making an sdist needs no compiler
        return False


def link_declarations() -> None:
    """Cython looks for a module's pxd by its dotted name, not beside its source: show it ours there."""
    package = GENERATED / "shapetools"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    (package / "__init__.pxd").symlink_to(Path("shapetools/__init__.pxd").resolve())
    for layer in SOURCES.iterdir():
        (package / f"_{layer.name}").symlink_to(layer.resolve())


def extension(source: Path) -> Extension:
    headers = [*SOURCES.glob("*/*.h"), *Path("shapetools/include").glob("*.h")]
    return Extension(
        f"shapetools._{source.parent.name}.{source.stem}",
        [str(source)],
        include_dirs=[*sorted({str(header.parent) for header in headers}), numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=FLAGS,
    )


def per_instruction_set(kernels: Extension) -> list[Extension]:
    """Cython translates the kernels once, and each copy of the module includes that C under its own name."""
    translated = Path(kernels.sources[0])
    unrolling = CLANG_UNROLLING if compiler_is_clang() else GCC_UNROLLING
    copies = []
    for name, flags in INSTRUCTION_SETS.items():
        wrapper = translated.with_stem(f"kernels_{name}")
        if not wrapper.exists():
            wrapper.write_text(
                f'#define PyInit_kernels PyInit_{wrapper.stem}\n#include "{translated.name}"\n'
            )
        module = copy.copy(kernels)
        module.name, module.sources = f"shapetools._kernels.{wrapper.stem}", [str(wrapper)]
        module.depends = [*kernels.depends, str(translated)]
        module.extra_compile_args = FLAGS + KERNEL_FLAGS + unrolling + flags
        copies.append(module)
    return copies


def extensions() -> list[Extension]:
    link_declarations()
    modules = cythonize(
        [extension(source) for source in sorted(SOURCES.glob("*/*.pyx"))],
        build_dir=str(GENERATED),
        include_path=[str(GENERATED)],
        compiler_directives=DIRECTIVES,
        nthreads=JOBS,
    )
    [kernels] = [module for module in modules if module.name == "shapetools._kernels.kernels"]
    modules.remove(kernels)
    return per_instruction_set(kernels) + modules  # the slowest first


if __name__ == "__main__":
    setup(ext_modules=extensions(), options={"build_ext": {"parallel": JOBS}})
