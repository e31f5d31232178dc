"""Every Python block of the README and the docs runs, and so do the example scripts."""

import re

import pytest

from tests.processes import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_a_pages_blocks_run_in_one_namespace(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback has the page's lines
        try:
            exec(compile(padding + block[1], page, "exec"), namespace)
        except ModuleNotFoundError as error:
            pytest.importorskip(error.name)  # a host that is not installed
            raise


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!\w+:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_quickstart():
    assert "Every result agrees with NumPy's" in output_of(ROOT / "examples" / "quickstart.py")


def test_the_cp_decomposition_fits():
    errors = re.findall(r"relative error (\S+)", output_of(ROOT / "examples" / "cp_decomposition.py"))
    assert float(errors[0]) > 0.5
    assert float(errors[-1]) < 1e-6


def test_the_circuit_example():
    pytest.importorskip("tqdm")
    output = output_of(ROOT / "examples" / "circuit.py", "--side", "4", "--depth", "8", "--check")
    assert "agrees with the state vector's" in output
