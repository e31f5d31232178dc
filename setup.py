"""Build each `pyx/<layer>/<name>.pyx` as the module `shapetools._<layer>.<name>`.

pip builds in a new folder and a new environment each time, so time stamps say nothing. Each compiled module
is kept under build/ by a hash of all that went into it, and is compiled again only when that changes.
"""

import copy
import hashlib
import os
import runpy
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import Cython
import numpy
from Cython import Tempita
from Cython.Build import cythonize
from Cython.Build.Dependencies import DependencyTree
from Cython.Compiler.Main import Context
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("pyx")
GENERATED = Path("build/cython")
KEPT = Path("build/modules")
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
FLAGS = ["-O2", "-g0", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=fast", "-fno-math-errno"]
# Cython's own C sets these off: its temporaries drop `const`, and it leaves specialisations unused.
FLAGS += [f"-Wno-{name}" for name in ("unknown-warning-option", "unused-function", "maybe-uninitialized")]
FLAGS += ["-Wno-discarded-qualifiers", "-Wno-incompatible-pointer-types-discards-qualifiers"]

KERNELS = SOURCES / "kernels/kernels.pyx"  # compiled once for each instruction set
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


def gather_declarations() -> None:
    """Cython looks for a module's pxd by its dotted name, not beside its source: show it ours there.

    Each Tempita template `name.in` is filled in there too, from the Python tables beside it.
    """
    package = GENERATED / "shapetools"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    (package / "__init__.pxd").symlink_to(Path("shapetools/__init__.pxd").resolve())
    for layer in SOURCES.iterdir():
        (package / f"_{layer.name}").mkdir()
        (package / f"_{layer.name}" / "__init__.pxd").touch()
        for file in layer.iterdir():
            (package / f"_{layer.name}" / file.name).symlink_to(file.resolve())
    names = {name: x for table in SOURCES.glob("*/*.py") for name, x in runpy.run_path(str(table)).items()}
    for template in SOURCES.glob("*/*.in"):
        (GENERATED / template.stem).write_text(Tempita.Template(template.read_text()).substitute(names))


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    headers = [*SOURCES.glob("*/*.h"), *Path("shapetools/include").glob("*.h")]
    return Extension(
        f"shapetools._{source.parent.name}.{name}",
        [source.as_posix()],
        include_dirs=[*sorted({str(header.parent) for header in headers}), numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=FLAGS + flags,
    )


def extensions() -> list[Extension]:
    """The slowest first."""
    kernels = [extension(f"kernels_{isa}", KERNELS, KERNEL_FLAGS + x) for isa, x in INSTRUCTION_SETS.items()]
    return kernels[::-1] + [extension(x.stem, x, []) for x in sorted(SOURCES.glob("*/*.pyx")) if x != KERNELS]


class BuildChanged(build_ext):
    """Translate and compile only the modules that are not kept."""

    def build_extensions(self) -> None:
        gather_declarations()
        command = self.compiler.compiler_so + self.compiler.linker_so
        version = subprocess.run([*self.compiler.compiler_so, "--version"], capture_output=True).stdout
        # Its name does not tell: on macOS, `gcc` is Clang.
        self.unrolling = CLANG_UNROLLING if b"clang" in version else GCC_UNROLLING
        tools = repr((command, version, Cython.__version__, numpy.__version__, DIRECTIVES, self.unrolling))
        tree = DependencyTree(Context([str(GENERATED)], DIRECTIVES, language_level=3), quiet=True)
        kept = {module.name: self.kept_path(module, tools, tree) for module in self.extensions}
        stale = [module for module in self.extensions if self.force or not kept[module.name].exists()]
        sources = [Path(source) for source in dict.fromkeys(module.sources[0] for module in stale)]
        cythonize(
            [extension(source.stem, source, []) for source in sources],
            build_dir=str(GENERATED),
            include_path=[str(GENERATED)],
            compiler_directives=DIRECTIVES,
            nthreads=JOBS,
            force=True,
        )
        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(lambda module: self.compile(module, kept[module.name]), stale))
        for name, path in kept.items():
            self.mkpath(str(Path(self.get_ext_fullpath(name)).parent))
            shutil.copy2(path, self.get_ext_fullpath(name))

    def kept_path(self, module: Extension, tools: str, tree: DependencyTree) -> Path:
        files = tree.all_dependencies(module.sources[0])
        contents = sorted(Path(file).read_bytes() for file in files if Path(file).exists())
        headers = [*SOURCES.glob("*/*.h"), *Path("shapetools/include").glob("*.h")]
        contents += sorted(x.read_bytes() for x in headers if x.name.encode() in b"".join(contents))
        digest = hashlib.sha256(repr((tools, module.extra_compile_args, contents)).encode())
        return KEPT / Path(self.get_ext_filename(module.name)).with_suffix("") / digest.hexdigest()

    def compile(self, module: Extension, kept: Path) -> None:
        source, in_c = Path(module.sources[0]), copy.copy(module)
        translated = GENERATED / source.with_suffix(".c")
        if source == KERNELS:  # each copy includes the one translation, under its own name
            name = module.name.rpartition(".")[2]
            text = f'#define PyInit_kernels PyInit_{name}\n#include "{translated.name}"\n'
            translated = translated.with_stem(name)
            translated.write_text(text)
            in_c.extra_compile_args = module.extra_compile_args + self.unrolling
        in_c.sources = [str(translated)]
        Path(self.get_ext_fullpath(module.name)).unlink(missing_ok=True)
        self.build_extension(in_c)
        shutil.rmtree(kept.parent, ignore_errors=True)
        kept.parent.mkdir(parents=True)
        shutil.move(self.get_ext_fullpath(module.name), kept)


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildChanged})
