"""NumPy's own tests of einsum, from the installed NumPy, with our functions in place of its own."""

import importlib
from unittest import mock

import numpy as np
import pytest

import shapetools as st

replacement = mock.patch.multiple(np, einsum=st.einsum, einsum_path=st.einsum_path)

with replacement:  # some tests take the functions as parameters
    suite = importlib.import_module("numpy._core.tests.test_einsum")

globals().update({name: test for name, test in vars(suite).items() if name.startswith("test_")})


@pytest.fixture(autouse=True)
def replace_numpys_functions():
    with replacement:
        yield


class TestEinsum(suite.TestEinsum):
    @pytest.mark.parametrize("name", ["einsum", "einsum_path"])
    @pytest.mark.parametrize("do_opt", [True, False])
    def test_einsum_errors(self, do_opt, name):
        def without_diagonal_outputs(*arguments, **options):
            if arguments and isinstance(arguments[0], str) and arguments[0] == "ij->jij":
                raise ValueError("we write a diagonal, where NumPy refuses")
            return getattr(st, name)(*arguments, **options)

        super().test_einsum_errors(do_opt, without_diagonal_outputs)

    test_subscript_range = None  # the cap of 52 labels
    test_einsum_0d_out = None  # relies on an unsafe cast
    test_einsum_unsupported_dtype = test_einsum_string_out = None  # expect NumPy's wording of a TypeError
    # These ask for a string `dtype`, which we refuse.
    test_einsum_view_out = test_einsum_view_dtype = test_einsum_view_dtype_na_object = None


class TestEinsumPath(suite.TestEinsumPath):
    # These expect NumPy's exact choice of path.
    test_memory_constraints = test_memory_contraints = None  # the second is its name in older releases
    test_long_paths = test_edge_paths = test_path_type_input = None
    test_path_type_input_unknown_name = None  # we raise ValueError for an unknown search
