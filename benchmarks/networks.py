"""Contract generated networks: `python -m benchmarks.networks [jobs | orders | effort] [names]`.

jobs    the whole job, search included, beside opt_einsum and cotengra
orders  the multiply-adds of the order, on networks too large to run
effort  the search alone on one core: its time, the work that it counts, and the run that it predicts
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cotengra
import numpy as np
import opt_einsum

import shapetools as st
from benchmarks.network_cases import JOBS, ORDERS, Network
from benchmarks.timing import PAUSE_SECONDS
from shapetools._order.tree import search

CYCLES_PER_SECOND = 4e9
HOPELESS_PRODUCTS, HOPELESS_SIZE = 2**36, 2**28  # a peer whose path is worse is not run
EFFORTS = (0.25, 1, 4)
SHUFFLES = 3

Path = list[tuple[int, ...]]


def opt_einsum_path(network: Network) -> Path:
    return opt_einsum.contract_path(network.equation(), *network.shapes(), shapes=True, optimize="auto")[0]


def in_letters(network: Network) -> tuple[Any, Any, dict[str, int]]:
    """The inputs, the output and the extents, as cotengra takes them."""
    inputs, output = cotengra.utils.eq_to_inputs_output(network.equation())
    return inputs, output, cotengra.utils.shapes_inputs_to_size_dict(network.shapes(), inputs)


def cotengra_path(network: Network) -> Path:
    optimizer = cotengra.RandomGreedyOptimizer(max_repeats=32, seed=0, parallel=False)
    return optimizer.search(*in_letters(network)).subtree_reconfigure(minimize="combo").get_path()


PEERS: dict[str, tuple[Callable[[Network], Path], Callable[..., Any]]] = {
    "opt_einsum": (opt_einsum_path, opt_einsum.contract),
    "cotengra": (cotengra_path, cotengra.einsum),
}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def path_tree(network: Network, path: Path) -> cotengra.ContractionTree:
    return cotengra.ContractionTree.from_path(*in_letters(network), path=path)


def compare_job(network: Network) -> str:
    operands = network.operands()
    time.sleep(PAUSE_SECONDS)
    ours, result = timed(partial(st.einsum, network.equation(), *operands))
    times = dict.fromkeys(PEERS, math.inf)
    for name, (find_path, contract) in PEERS.items():
        searching, path = timed(partial(find_path, network))
        tree = path_tree(network, path)
        if tree.total_flops() <= HOPELESS_PRODUCTS and tree.max_size() <= HOPELESS_SIZE:
            running, expected = timed(partial(contract, network.equation(), *operands, optimize=path))
            np.testing.assert_allclose(result, expected, rtol=1e-9)
            times[name] = searching + running
    peers = "".join(f"{name:>12} {seconds * 1e3:6.0f} ms" for name, seconds in times.items())
    return f"ours {ours * 1e3:6.1f} ms{peers} {min(times.values()) / ours:7.1f}x"


def compare_order(network: Network) -> str:
    seconds, tree = timed(partial(search, *network))
    line = f"ours 2^{math.log2(tree['multiplications']):.1f} in {seconds:4.1f} s"
    for name, (find_path, _) in PEERS.items():
        seconds, path = timed(partial(find_path, network))
        line += f"{name:>12} 2^{math.log2(path_tree(network, path).total_flops()):.1f} in {seconds:4.1f} s"
    return line


def compare_efforts(network: Network) -> str:
    """Milliseconds at each effort: searched (counted) + predicted run, as means over shuffled operands."""
    cells = []
    for effort in EFFORTS:
        runs = [
            timed(partial(search, *network.shuffled(n), effort=effort, threads=1)) for n in range(SHUFFLES)
        ]
        searched = statistics.mean(seconds for seconds, _ in runs) * 1e3
        counted, run = (
            statistics.mean(tree[key] for _, tree in runs) / CYCLES_PER_SECOND * 1e3
            for key in ("search_cycles", "cycles")
        )
        cells.append(f"{effort}: {searched:6.1f} ({counted:6.1f}) + {run:6.1f}")
    return "   ".join(cells)


def main() -> None:
    parts = {
        "jobs": (JOBS, compare_job),
        "orders": (ORDERS, compare_order),
        "effort": (JOBS, compare_efforts),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts, default="jobs")
    parser.add_argument("names", nargs="*", help="only the networks whose names start with one of these")
    arguments = parser.parse_args()
    networks, compare = parts[arguments.part]
    for name, generate in networks.items():
        if name.startswith(tuple(arguments.names or [""])):
            print(f"{name:24}{compare(generate())}", flush=True)


if __name__ == "__main__":
    main()
