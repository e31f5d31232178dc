"""The C API: the downstream example built against the imported package, and the table's own contract."""

import ctypes
import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_uint32, c_void_p
from pathlib import Path

import pytest

import shapetools
from shapetools import Shape, ShapeError

EXAMPLE = Path(__file__).parents[1] / "examples" / "downstream"
API_MODULE = b"shapetools._shape_api"
OK, NO_MEMORY, BAD_RANK, BAD_AXIS, NOT_KNOWN, OVERFLOW, BAD_TEXT, UNKNOWN_RANK = range(8)


def run_python(directory, *arguments):
    """In a process that finds the same shapetools as this one."""
    environment = os.environ | {"PYTHONPATH": str(Path(shapetools.__file__).parents[1])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    directory = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("c_api") / "downstream")
    build = run_python(directory, "setup.py", "build_ext", "--inplace")
    assert build.returncode == 0, build.stdout + build.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        yield directory


def test_the_cython_example(example):
    batching = importlib.import_module("batching")
    assert batching.element_count(b"tensor<2x3x4xf32>") == 24
    with pytest.raises(ValueError, match="at byte 5, mismatched"):
        batching.element_count(b"(2, 3]")
    with pytest.raises(ValueError, match="no size"):
        batching.element_count(b"?x3")
    for extents in [(), Shape(3, 4), [None, 4], range(40)]:
        assert repr(batching.batched(8, extents)) == repr(Shape(8, *extents))
    with pytest.raises(TypeError):
        batching.batched(8, [2.5])


def test_the_c_example(example):
    shape_keys = importlib.import_module("shape_keys")
    assert shape_keys.key((3, 4)) == 175247760882
    assert shape_keys.key(range(20)) == Shape(range(20)).stable_hash()
    assert repr(shape_keys.later((2, 3), Shape(2, 3, 1))) == "Shape(2, 3, 1)"
    assert repr(shape_keys.later([3], range(20))) == "Shape(3)"
    with pytest.raises(ShapeError, match="int64"):
        shape_keys.key([2**63])


def test_threads_parse_at_once(example):
    element_count = importlib.import_module("batching").element_count
    texts = [f"{'1x' * 500}{extent}".encode() for extent in range(500)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(element_count, texts)) == list(range(500))


@pytest.mark.parametrize(("abi", "revision", "is_accepted"), [(1, 9, True), (0, 0, False), (2, 0, False)])
def test_an_extension_checks_the_version(example, abi, revision, is_accepted):
    script = f"""
import ctypes
from shapetools import _shape_api
version, name = (ctypes.c_uint32 * 2)({abi}, {revision}), {API_MODULE}
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
_shape_api._C_API = ctypes.pythonapi.PyCapsule_New(version, name, None)
import shape_keys
"""
    result = run_python(example, "-c", script)
    assert (result.returncode == 0) == is_accepted
    assert (f"has {abi}.{revision}: rebuild" in result.stderr) != is_accepted


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_the_header_compiles_without_warnings(language, standard):
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    includes = ["-isystem", sysconfig.get_path("include"), "-I", shapetools.get_include()]
    command = [*compiler, *flags, *includes, "-x", language, "-"]
    result = subprocess.run(command, input="#include <shapetools.h>\n", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


# The layouts are written out again here, as an extension compiled against the first release knows them.
# ctypes releases the GIL round each call.


class Struct(ctypes.Structure):
    _fields_ = (("ndim", c_int32), ("capacity", c_int32), ("local", c_int64 * 8))

    def address(self):
        return self.local[0] if self.capacity else ctypes.addressof(self.local)

    def extents(self):
        return list((c_int64 * self.ndim).from_address(self.address()))


class ParseError(ctypes.Structure):
    _fields_ = (("position", c_size_t), ("cause", c_char_p))


class Table(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("assign", ctypes.CFUNCTYPE(c_int, POINTER(Struct), c_void_p, c_ssize_t)),
        ("append", ctypes.CFUNCTYPE(c_int, POINTER(Struct), c_int64)),
        ("clear", ctypes.CFUNCTYPE(None, POINTER(Struct))),
        ("compare", ctypes.CFUNCTYPE(c_int, POINTER(Struct), POINTER(Struct))),
        ("prod", ctypes.CFUNCTYPE(c_int, POINTER(Struct), c_ssize_t, c_ssize_t, POINTER(c_int64))),
        ("stable_hash", ctypes.CFUNCTYPE(ctypes.c_uint64, POINTER(Struct))),
        ("parse", ctypes.CFUNCTYPE(c_int, POINTER(Struct), c_char_p, c_size_t, POINTER(ParseError))),
        ("from_object", ctypes.PYFUNCTYPE(c_int, POINTER(Struct), ctypes.py_object)),
        ("to_object", ctypes.PYFUNCTYPE(ctypes.py_object, POINTER(Struct))),
    )


@pytest.fixture
def table():
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return Table.from_address(get_pointer(importlib.import_module(API_MODULE.decode())._C_API, API_MODULE))


@pytest.fixture
def shape(table):
    struct = Struct()
    yield struct
    table.clear(struct)


def test_a_struct_grows_and_shrinks(table, shape):
    for extent in range(40):
        assert table.append(shape, extent) == OK
        assert shape.extents() == list(range(extent + 1))
        assert (shape.capacity == 0) == (shape.ndim <= 8)
    assert table.assign(shape, shape.address() + 8, 3) == OK
    assert table.to_object(shape) == (1, 2, 3)
    assert table.stable_hash(shape) == Shape(1, 2, 3).stable_hash()
    assert (table.compare(shape, Struct()), table.compare(shape, shape)) == (1, 0)
    assert table.assign(shape, None, 0) == OK
    assert shape.extents() == []


def test_parsing_reads_only_the_given_length(table, shape):
    assert table.parse(shape, b"2x345", 4, None) == OK
    assert shape.extents() == [2, 34]
    assert table.parse(shape, b"()", 2, None) == OK
    assert shape.extents() == []


@pytest.mark.parametrize("extents", [[2**62, 2, -1], [2**62, 2, -1, *range(20)]])
def test_a_failure_changes_nothing(table, shape, extents):
    table.from_object(shape, extents)
    error, result = ParseError(), c_int64(7)
    assert table.parse(shape, b"(3, n)", 6, error) == BAD_TEXT
    assert (error.position, b"parse_symbolic" in error.cause) == (4, True)
    assert table.parse(shape, None, 0, None) == BAD_TEXT
    assert table.parse(shape, b"None", 4, None) == UNKNOWN_RANK
    assert table.parse(shape, b"1," * 70_000, 140_000, None) == BAD_RANK
    assert table.assign(shape, None, -1) == table.assign(shape, None, 65_537) == BAD_RANK
    for start, stop, status in [(0, 2, OVERFLOW), (1, 3, NOT_KNOWN), (-1, 1, BAD_AXIS), (0, 99, BAD_AXIS)]:
        assert table.prod(shape, start, stop, byref(result)) == status
    with pytest.raises(TypeError):
        table.from_object(shape, [1, "2"])
    assert (shape.extents(), result.value) == (extents, 7)
