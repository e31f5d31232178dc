"""Every public name has a docstring in NumPy's style, an example that runs, and a line in docs/api.md."""

import doctest
import inspect
import pkgutil
import re

import numpy as np
import pytest

import shapetools as st
import shapetools.interop
from tests.processes import ROOT

HOSTS = [module.name for module in pkgutil.iter_modules(shapetools.interop.__path__)]
NAMES = [name for name in st.__all__ if name != "__version__"]


def section(public, title):
    """The text under a heading of its docstring, or None."""
    pattern = rf"^{title}\n-{{{len(title)}}}\n(.*?)(?=^\w+\n---|\Z)"
    found = re.search(pattern, inspect.getdoc(public) or "", re.MULTILINE | re.DOTALL)
    return found and found[1]


def entries(public, title):
    """The names that a section such as Parameters describes."""
    lines = re.findall(r"^\S[^:\n]*", section(public, title) or "", re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(lines)))


def run_example(public, name):
    """An example may take `np` and `st` for granted."""
    assert section(public, "Examples"), f"{name} has no example"
    example = doctest.DocTestParser().get_doctest(public.__doc__, {"np": np, "st": st}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted > failed == 0, name


def check_function(function):
    signature = inspect.signature(function)
    assert entries(function, "Parameters") == set(signature.parameters)
    returns_nothing = signature.return_annotation in (None, "None") or function is st.set_num_threads
    assert returns_nothing or section(function, "Returns") or section(function, "Yields")


def check_members(kind):
    """A method needs an example. An attribute needs a description, of its own or in the class's docstring."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("shapetools")]
    for name in {name for base in ours for name in vars(base) if not name.startswith("_")}:
        member = getattr(kind, name)
        if callable(member) or section(member, "Examples"):
            run_example(member, f"{kind.__name__}.{name}")
        else:
            assert member.__doc__ or name in entries(kind, "Attributes"), f"{kind.__name__}.{name}"


def check_docstring(public):
    run_example(public, public.__name__)
    (check_members if inspect.isclass(public) else check_function)(public)


def listed_names():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    return re.findall(r"^\| `([\w.]+)` \| \S", text, re.MULTILINE)


@pytest.mark.parametrize("name", NAMES)
def test_docstring(name):
    check_docstring(getattr(st, name))


@pytest.mark.parametrize("name", NAMES)
def test_it_reports_the_package_as_its_module(name):
    """So help() shows, and a new pickle stores, no private module."""
    assert (getattr(st, name).__module__, getattr(st, name).__name__) == ("shapetools", name)


def test_the_page_lists_each_name_once():
    assert sorted(name for name in listed_names() if not name.startswith("interop.")) == sorted(st.__all__)


@pytest.mark.parametrize("host", HOSTS)
def test_an_interop_module(host):
    pytest.importorskip(host)
    module, prefix = pytest.importorskip(f"shapetools.interop.{host}"), f"interop.{host}"
    for name in module.__all__:
        check_docstring(getattr(module, name))
    if not module.__all__:  # importing it is all that a user does
        run_example(module, prefix)
    expected = [f"{prefix}.{name}" for name in module.__all__] or [prefix]
    assert [name for name in listed_names() if name.startswith(prefix)] == expected
