import importlib
import os
import zlib
from unittest import mock

import numpy as np
import pytest

import shapetools as st
from shapetools._runtime import pool


def pytest_addoption(parser):
    parser.addoption("--require-hosts", action="store_true", help="fail, not skip, if a library is missing")


def pytest_configure(config):
    if config.getoption("--require-hosts"):
        pytest.importorskip = lambda name, **options: importlib.import_module(name)


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each case has values of its own and can be repeated."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def restore_thread_count():
    """The machine passes for a large one, so that a test gets the threads that it asks for."""
    threads, cores = st.get_num_threads(), pool.assume_cores(64)
    yield
    st.set_num_threads(threads)
    pool.assume_cores(cores)


@pytest.fixture(autouse=True)
def own_environment():
    """Dask's clusters limit every library to one thread there, which later tests' processes would inherit."""
    with mock.patch.dict(os.environ):
        yield
