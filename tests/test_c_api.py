"""The C API: the downstream example built against the imported package, and the table's own contract."""

import ctypes
import importlib
import os
import shlex
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_ssize_t, c_uint32, c_void_p
from functools import partial

import numpy as np
import pytest

import shapetools
from shapetools import Shape, ShapeError
from tests.processes import ROOT, output_of, run_python
from tests.random_einsums import DTYPES, assert_same, pick, random_array, random_case

EXAMPLE = ROOT / "examples" / "downstream"
API_MODULE = b"shapetools._shape_api"
OK, NO_MEMORY, BAD_RANK, BAD_AXIS, NOT_KNOWN, OVERFLOW, BAD_TEXT, UNKNOWN_RANK = range(8)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    directory = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("c_api") / "downstream")
    output_of("setup.py", "build_ext", "--inplace", directory=directory)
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


@pytest.mark.parametrize(("chains", "size"), [(1, 1), (5, 3), (3, 400), (0, 2)])
def test_the_plan_example(example, chains, size, rng):
    evolve = importlib.import_module("markov").evolve
    transitions, start = rng.dirichlet(np.ones(size), (chains, size)), rng.dirichlet(np.ones(size), chains)
    with ThreadPoolExecutor(4) as pool:
        for steps, got in enumerate(pool.map(partial(evolve, transitions, start), range(8))):
            expected = start[:, None] @ np.linalg.matrix_power(transitions, steps)
            np.testing.assert_allclose(got, expected[:, 0])
    with pytest.raises(ShapeError, match="transitions must have"):
        evolve(transitions, np.ones((1, size + 1)), 1)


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
    result = run_python("-c", script, directory=example)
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


class Scale(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imag", ctypes.c_double))


class Layout(ctypes.Structure):
    _fields_ = (("type_number", c_int), ("ndim", c_int), ("extents", c_void_p), ("strides", c_void_p))


class PlanTable(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("prepare", ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, c_int, c_void_p)),
        ("run", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)),
        ("make", ctypes.PYFUNCTYPE(ctypes.py_object, c_char_p, c_int, c_void_p)),
        ("run_axpby", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, Scale, Scale)),
    )


def import_table(layout, module):
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return layout.from_address(get_pointer(importlib.import_module(module.decode())._C_API, module))


@pytest.fixture
def table():
    return import_table(Table, API_MODULE)


@pytest.fixture
def plans():
    return import_table(PlanTable, b"shapetools._plan_api")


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


def pointers(addresses):
    return (c_void_p * len(addresses))(*addresses)


def test_random_plans_run_on_raw_pointers(plans, rng):
    layouts = ["C", "C", "F", "stepped", "reversed", "unaligned"]
    for _ in range(500):
        dtype = np.dtype(pick(rng, DTYPES))
        case = random_case(rng, 100_000, [dtype], [*layouts, "broadcast"])
        plan = shapetools.einsum_plan(case.subscripts, *(x.shape for x in case.operands))
        out = random_array(rng, plan.shape, dtype, pick(rng, layouts))
        strides = [None if x.flags.c_contiguous else np.array(x.strides) for x in [*case.operands, out]]
        prepared = plans.prepare(
            plan, dtype.num, pointers([x if x is None else x.ctypes.data for x in strides])
        )
        del plan
        assert (
            plans.run(id(prepared), pointers([x.ctypes.data for x in case.operands]), out.ctypes.data) == OK
        )
        assert_same(out, case.exact(dtype), dtype, case)


@pytest.mark.parametrize("count", [15, 16, 40])
def test_a_plan_of_many_operands(plans, count):
    twos, out = np.full(3, 2), np.empty(3, int)
    prepared = plans.prepare(
        shapetools.einsum_plan(",".join("i" * count) + "->i", *[twos] * count), out.dtype.num, None
    )
    assert plans.run(id(prepared), pointers([twos.ctypes.data] * count), out.ctypes.data) == OK
    assert out.tolist() == [2**count] * 3


def test_what_cannot_be_prepared(plans):
    plan, double = partial(shapetools.einsum_plan, "i,i->i", (2,), (2,)), np.dtype("f8").num
    for arguments in [
        ("i,i", double),
        (plan(), np.dtype(object).num),
        (plan(), -1),
        (plan(semiring="max-plus"), double),
        (shapetools.einsum_plan("i,i", np.ones(2), (2,), constants=[0]), double),
        (plan(dtype="f4"), double),
    ]:
        with pytest.raises(TypeError):
            plans.prepare(*arguments, None)
    with pytest.raises(TypeError, match="without the GIL"):
        plans.prepare(plan(dtype=object, casting="unsafe"), double, None)
    zero = np.zeros(1, np.int64)
    with pytest.raises(ValueError, match="share memory"):
        plans.prepare(plan(), double, pointers([None, None, zero.ctypes.data]))


def make(plans, subscripts, *arrays):
    numbers = [np.array([x.shape, x.strides], np.int64) for x in arrays]
    layouts = [
        Layout(
            x.dtype.num, x.ndim, both[0].ctypes.data, None if x.flags.c_contiguous else both[1].ctypes.data
        )
        for x, both in zip(arrays, numbers, strict=True)
    ]
    return plans.make(subscripts.encode(), len(arrays) - 1, (Layout * len(arrays))(*layouts))


def run_axpby(plans, prepared, operands, out, alpha, beta):
    addresses = pointers([x.ctypes.data for x in operands])
    return plans.run_axpby(
        id(prepared), addresses, out.ctypes.data, *(Scale(x.real, x.imag) for x in (alpha, beta))
    )


def test_plans_made_in_c_take_a_dtype_for_each_array_and_scales(plans, rng):
    layouts = ["C", "C", "F", "stepped", "reversed", "unaligned"]
    for _ in range(400):
        case = random_case(rng, 50_000, ["int8", "int32", "float32", "float64", "complex64"], layouts)
        dtype = np.result_type(*case.operands, pick(rng, ["int8", "float32"]))
        exact = case.exact(dtype)
        out = random_array(rng, exact.shape, dtype, pick(rng, layouts))
        prepared = make(plans, case.subscripts, *case.operands, out)
        assert (
            plans.run(id(prepared), pointers([x.ctypes.data for x in case.operands]), out.ctypes.data) == OK
        )
        assert_same(out, exact, dtype, case)
        alpha, beta = pick(rng, [(1, 0), (1, 1), (-2, 0), (3, -2), *[(1j, 1 - 1j)] * (dtype.kind == "c")])
        assert run_axpby(plans, prepared, case.operands, out, alpha, beta) == OK
        assert_same(out, np.asarray((alpha + beta) * exact), dtype, case)


def test_a_run_in_c_stays_in_range(plans):
    huge, tiny, out = np.full((30, 30), 2.0**600), np.full((30, 30), 2.0**-600), np.ones(())
    prepared = make(plans, "ij,ij,kl,kl->", huge, huge, tiny, tiny, out)
    assert run_axpby(plans, prepared, [huge, huge, tiny, tiny], out, 1, 5) == OK
    assert out == 900**2 + 5


def test_what_c_cannot_make_or_scale(plans):
    x, out = np.ones(2, np.int8), np.ones(2, np.int8)
    with pytest.raises(shapetools.ShapeError, match="out has shape"):
        make(plans, "i,i->", x, x, out)
    with pytest.raises(TypeError, match="cannot cast the result"):
        make(plans, "i,i->i", x, np.ones(2), out)
    made = make(plans, "i,i->i", x, x, out)
    older = plans.prepare(shapetools.einsum_plan("i,i->i", x, x), x.dtype.num, None)
    for prepared, alpha in (made, 0.5), (made, 300), (made, 1j), (older, 2):
        assert run_axpby(plans, prepared, [x, x], out, alpha, 1) == 8
    assert out.tolist() == [1, 1]
