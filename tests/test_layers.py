"""A layer uses only the layers before it, and only through their doors. This reads the sources as text."""

import re
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

import pytest

from tests.processes import ROOT

# In order. A door is a module that later layers may import or cimport; "" is the layer's own package.
DOORS = {
    "_errors": {""},
    "_shape": {"", "small", "shape", "reader"},
    "_runtime": {"arena", "buffers", "pool", "platform", "cpu"},
    "_kernels": {"calls", "elements", "machine", "prefetch"},
    "_contraction": {"nest", "job"},
    "_order": {"tree"},
    "_planner": {"subscripts", "planning", "program"},
    "_einsum": {"functions", "explanation", "messages"},
    "_inference": {"size", "dim", "ties", "evaluation", "extents", "integer_rules"},
    "_bound": set(),
    "_torch": {"autograd", "labels", "transforms"},
    "interop": set(),
}
# What a layer must not know, though it comes earlier.
HIDDEN = {
    "_order": ("_kernels", "_contraction"),
    "_planner": ("_kernels.calls", "_kernels.prefetch"),
    "_einsum": ("_kernels.calls", "_kernels.prefetch", "_order"),
}
SUFFIXES = (".py", ".pyi", ".pyx", ".pxd", ".pxi", ".in")
IMPORT = re.compile(
    r"^(?P<indent> *)(?:from +(?P<source>[\w.]+) +)?(?P<verb>c?import) +(?P<names>\([^)]*\)|.*)", re.MULTILINE
)


class Import(NamedTuple):
    place: str
    importer: str  # both without "shapetools."
    imported: str
    when: str  # "loading", "calling", "compiling" or "typing"


def layer_of(module):
    return module.partition(".")[0]


@cache
def sources():
    """Each file and its module. An included file counts as a module of its layer."""
    found = {}
    for top, prefix in ("shapetools", ""), ("pyx", "_"):
        for path in sorted((ROOT / top).rglob("*")):
            if path.suffix in SUFFIXES:
                parts = [*path.relative_to(ROOT / top).parts[:-1], path.name.partition(".")[0]]
                found[path] = prefix + ".".join(part for part in parts if part != "__init__")
    return found


def read_imports(text, importer, file):
    """Those of our own modules."""
    text = re.sub(r'""".*?"""|#[^\n]*', lambda match: "\n" * match[0].count("\n"), text, flags=re.DOTALL)
    modules = set(sources().values())
    for match in IMPORT.finditer(text):
        before = text[: match.start()]
        place = f"{file}:{before.count(chr(10)) + 1}"
        assert not (match["source"] or "").startswith("."), f"{place}: a relative import hides its layer"
        block = re.findall(r"^\S.*", before, re.MULTILINE)[-1] if match["indent"] else None
        if file.endswith(".pyi") or block == "if TYPE_CHECKING:":
            when = "typing"
        else:
            when = "compiling" if match["verb"] == "cimport" else "calling" if block else "loading"
        for name in re.findall(r"([\w.]+)(?: +as +\w+)?", match["names"]):
            package, _, module = ".".join(filter(None, [match["source"], name])).partition(".")
            if package == "shapetools":
                yield Import(
                    place, importer, module if module in modules else module.rpartition(".")[0], when
                )


@cache
def all_imports():
    return [
        each
        for path, module in sources().items()
        for each in read_imports(path.read_text("utf-8"), module, str(path.relative_to(ROOT)))
    ]


def fault_of(each):
    ours, theirs = layer_of(each.importer), layer_of(each.imported)
    if theirs == "interop" and ours != theirs:
        return None if each.when == "calling" else "a host's module may load only when it is needed"
    if each.when == "calling" and ours in DOORS:
        return "an import in a function can hide a cycle"
    if ours == theirs or ours not in DOORS or each.when == "typing":
        return None
    if theirs not in DOORS:
        # To `cimport`, the package is only the declarations of the public header.
        is_allowed = not each.imported and (each.when == "compiling" or ours == "interop")
        return None if is_allowed else "the top of the package comes after every layer"
    if list(DOORS).index(theirs) > list(DOORS).index(ours):
        return "it is a later layer"
    if each.imported.startswith(HIDDEN.get(ours, ())):
        return "this layer must not know it"
    return None if each.imported.partition(".")[2] in DOORS[theirs] else "it is not a door"


def test_every_folder_is_a_layer():
    assert {layer_of(module) for module in sources().values() if "." in module} == set(DOORS) - {"_errors"}


def test_every_import_keeps_to_the_layers():
    faults = {
        f"{each.place}: {each.imported}: {fault}" for each in all_imports() if (fault := fault_of(each))
    }
    assert sorted(faults) == []


def test_every_door_is_used():
    used = {each.imported for each in all_imports() if layer_of(each.importer) != layer_of(each.imported)}
    assert {f"{layer}.{door}".rstrip(".") for layer, doors in DOORS.items() for door in doors} <= used


def test_no_modules_import_each_other():
    """Imports in functions count. A host's module is apart: it calls the einsum that hands it its arrays."""
    graph = TopologicalSorter()
    for each in all_imports():
        if each.when in ("loading", "calling") and each.imported and layer_of(each.imported) != "interop":
            graph.add(each.importer, each.imported)
    assert len(list(graph.static_order())) > len(DOORS)  # it raises at a cycle


@pytest.mark.parametrize(
    ("importer", "text", "fault"),
    [
        ("_runtime.pool", "from shapetools._kernels.machine cimport machine", "later layer"),
        (
            "_planner.graph",
            "from shapetools._contraction cimport (\n    nest,\n    cost as c,\n)",
            "not a door",
        ),
        ("_order.tree", "cimport shapetools._contraction.nest as nest", "must not know"),
        ("_bound.array", "def f():\n    from shapetools._bound import methods", "in a function"),
        ("_einsum.foreign", "import shapetools.interop.dask", "host"),
        ("_inference.size", "from shapetools import Shape", "top of the package"),
    ],
)
def test_each_kind_of_fault_is_found(importer, text, fault):
    [found] = filter(None, map(fault_of, read_imports(text, importer, "example.pyx")))
    assert fault in found
