import importlib
import zlib

import numpy as np
import pytest

import shapetools as st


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
    threads = st.get_num_threads()
    yield
    st.set_num_threads(threads)
