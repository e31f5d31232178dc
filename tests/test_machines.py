"""What is chosen for machines that we are not on: many cores, other CPUs, other systems."""

import importlib.util
import math

import numpy as np
import pytest

import shapetools as st
from shapetools._contraction import cost
from shapetools._kernels import cpus, machine
from shapetools._runtime import cpu, pool
from tests.jobs import chosen
from tests.processes import isolated

many_cores = pytest.mark.parametrize("cores", [16, 64, 192])
L2_BYTES = machine.cache_sizes[1]


def on(cores, subscripts, *shapes, threads=None, configuration=cpus.GENERIC):
    pool.assume_cores(cores)
    st.set_num_threads(threads or cores)
    with machine.assume(**configuration | {"blas_byte": 1}):
        return chosen(subscripts, *shapes)


@many_cores
def test_a_large_product_takes_every_core_and_gains_from_them(cores):
    one, all_ = (on(count, "ij,jk->ik", (6000, 6000), (6000, 6000)) for count in (1, cores))
    assert (all_["threads"], all_["split_k"]) == (cores, 1)
    assert one["cycles"] / all_["cycles"] > cores / 2


@many_cores
def test_a_small_product_takes_only_the_threads_that_repay_their_start(cores):
    assert on(cores, "ij,jk->ik", (16, 16), (16, 16))["threads"] == 1
    assert 1 < on(cores, "ij,jk->ik", (64, 64), (64, 64))["threads"] <= 12


@many_cores
def test_memory_bounds_the_gain_of_a_single_pass(cores):
    one, all_ = (on(count, "i,i->i", (10**8,), (10**8,)) for count in (1, cores))
    assert 2 < all_["threads"] < cores
    assert 2 < one["cycles"] / all_["cycles"] < cores / 2


@many_cores
@pytest.mark.parametrize("side", [8, 100, 300])
def test_the_scratch_of_a_split_sum_grows_no_faster_than_the_threads(cores, side):
    way = on(cores, "ki,kj->ij", (10**6, side), (10**6, side))
    assert way["split_k"] > 1 or (side > 8 and way["threads"] == cores)
    assert way["scratch_bytes"] <= 3 * L2_BYTES * way["threads"] + machine.cache_sizes[2]


def test_threads_beyond_the_cores_change_nothing():
    shapes = (64, 64), (64, 64)
    assert on(2, "ij,jk->ik", *shapes, threads=64) == on(2, "ij,jk->ik", *shapes)


@pytest.mark.parametrize("isa", ["baseline"])
@isolated
def test_blas_takes_the_largest_products_in_few_calls(isa):
    pool.assume_cores(2)
    st.set_num_threads(2)
    for side, most_calls in [(1000, 1), (4096, 4), (8192, 32)]:
        way = chosen("ij,jk->ik", (side, side), (side, side))
        assert way["family"] == "BLAS"
        assert math.prod(math.ceil(side / length) for length in way["block"]) <= most_calls
    with machine.assume(blas_byte=1):
        assert chosen("ij,jk->ik", (1000, 1000), (1000, 1000))["family"] == "packed GEMM"


def test_a_prediction_is_counts_times_prices():
    prices = cpus.GENERIC["prices"]
    way = on(2, "ij,jk->ik", (300, 400), (400, 500))
    counts, *shares = way["workload"].values()
    assert list(counts) == list(prices["events"])
    assert len(counts) + len(prices) - 1 <= 30
    row = np.array([[*counts.values(), *shares]])
    doubled = prices | {"events": {name: 2 * price for name, price in prices["events"].items()}}
    assert cost.predict_each(row, prices) == [pytest.approx(way["cycles"])]
    assert cost.predict_each(row, doubled) == [pytest.approx(2 * way["cycles"])]


@pytest.mark.parametrize(
    ("identity", "name"),
    [
        (("AuthenticAMD", 0x19, 0x01), "Zen 3"),
        (("AuthenticAMD", 0x19, 0x11), "generic"),  # Zen 4
        (("AuthenticAMD", 0x1A, 0x02), "Zen 5"),
        (("GenuineIntel", 6, 0x8F), "generic"),
        (("", 0, 0), "generic"),
    ],
)
def test_the_configuration_follows_the_microarchitecture(identity, name):
    configuration = cpus.configuration_for(*identity)
    assert configuration["name"] == name
    way = on(2, "ij,jk->ik", (2000, 2000), (2000, 2000), configuration=configuration)
    assert way["prefetches_panels"] == (name != "Zen 3")


@pytest.mark.skipif("avx2" not in machine.available_isas, reason="needs avx2")
def test_an_instruction_set_needs_all_of_its_features_and_its_module(monkeypatch):
    features = machine.INSTRUCTION_SETS["avx512"]
    assert machine.usable_isas(features) == ("baseline", "avx2", "avx512")
    assert machine.usable_isas(features - {"avx512vl"}) == ("baseline", "avx2")
    assert machine.usable_isas(features - {"f16c"}) == ("baseline",)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name.endswith("baseline") or None)
    assert machine.usable_isas(features) == ("baseline",)


def test_the_features_are_those_that_numpy_finds():
    found = np._core._multiarray_umath.__cpu_features__
    for name in ("avx2", "f16c", "avx512f", "avx512bw", "avx512_vnni", "asimddp"):
        assert (name in cpu.features()) == found[name.replace("_", "").upper()], name


def test_cache_sizes_are_read_from_the_files_that_linux_lists(tmp_path):
    for index, fields in enumerate(
        [(1, "Data", "64K"), (1, "Instruction", "32K"), (2, "Unified", "1024K"), (3, "Unified")]
    ):
        (tmp_path / f"index{index}").mkdir()
        for name, value in zip(["level", "type", "size"], fields, strict=False):
            (tmp_path / f"index{index}" / name).write_text(f"{value}\n")
    assert cpu.listed_cache_sizes(str(tmp_path)) == {1: 64 << 10, 2: 1 << 20}
    assert cpu.listed_cache_sizes(str(tmp_path / "missing")) == {}
