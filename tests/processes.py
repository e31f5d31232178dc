"""Run code in another interpreter: for what may crash, hang, or change the process for good."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

import shapetools
from shapetools._kernels import machine

ROOT = Path(__file__).parents[1]
HANG_SECONDS = 900
every_isa = pytest.mark.parametrize(
    "isa",
    [
        pytest.param(isa, marks=pytest.mark.skipif(isa not in machine.available_isas, reason=f"needs {isa}"))
        for isa in machine.INSTRUCTION_SETS
    ],
)


def run_python(*arguments, directory=ROOT / "tests", **variables):
    """In a process that finds the same shapetools as this one. A variable that is None is unset."""
    path = os.pathsep.join([str(Path(shapetools.__file__).parents[1]), str(ROOT)])
    environment = os.environ | {"PYTHONPATH": path} | variables
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=directory,
        env={name: value for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )


def output_of(*arguments, **options):
    """As `run_python`, for a process that must succeed."""
    result = run_python(*arguments, **options)
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def isolated(test):
    """Run the test's body in a process of its own. A parameter `isa` chooses the instruction set there."""

    @functools.wraps(test)
    def launch(**parameters):
        code = f"""
from {test.__module__} import {test.__name__} as test
from shapetools._runtime.pool import assume_cores
assume_cores(64)
test.__wrapped__(**{parameters!r})
"""
        variables = {"SHAPETOOLS_ISA": parameters["isa"]} if "isa" in parameters else {}
        output_of("-X", "faulthandler", "-c", code, **variables)

    return launch
