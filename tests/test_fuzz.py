"""The fuzzer's targets on their seeds, which needs no fuzzer."""

import pytest

from tests.fuzz import SEEDS


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_seeds(target):
    for seed in SEEDS[target]:
        target(seed)
