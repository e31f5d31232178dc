"""Time calls on shapes never seen, beside a chain of `np.tensordot`: `python -m benchmarks.first_calls`.

Repeated calls are timed too. The thresholds that ration planning (the constants named `..._FROM` in
pyx/planner, and those in pyx/contraction/search.pxi) trade one against the other, and were set by this.
"""

import argparse
import math
import statistics
import string
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import shapetools as st
from benchmarks.timing import PAUSE_SECONDS
from shapetools._einsum import functions

# The multiply-adds of a call, and how many calls are drawn.
SIZES = [(1e2, 1e4, 200), (1e4, 1e5, 200), (1e5, 1e6, 150), (1e6, 1e7, 60), (1e7, 1e8, 15)]


class Chain:
    """Two to five operands, each of which shares one or two labels with the product of those before it."""

    def __init__(self, rng: np.random.Generator) -> None:
        fresh, scale = iter(string.ascii_letters), 2 ** rng.uniform(2, 7.5)
        held = [next(fresh) for _ in range(rng.integers(2, 4))]
        terms, self.axes, self.steps = [held], [], []
        for _ in range(rng.integers(1, 5)):
            shared = list(rng.choice(held, min(rng.integers(1, 3), len(held)), replace=False))
            term = list(rng.permutation(shared + [next(fresh) for _ in range(rng.integers(1, 3))]))
            self.axes.append(([held.index(x) for x in shared], [term.index(x) for x in shared]))
            self.steps.append({*held, *term})
            terms.append(term)
            held = [x for x in held + term if x not in shared]
        self.subscripts = f"{','.join(map(''.join, terms))}->{''.join(held)}"
        extents = {
            label: int(scale * rng.uniform(0.5, 1) if rng.random() < 0.6 else rng.integers(2, 6))
            for label in sorted(set().union(*terms))
        }
        self.shapes = [[extents[label] for label in term] for term in terms]
        self.products = sum(math.prod(extents[label] for label in step) for step in self.steps)

    def by_hand(self, product: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        for axes, array in zip(self.axes, rest, strict=True):
            product = np.tensordot(product, array, axes)
        return product

    def ours(self, *arrays: np.ndarray) -> np.ndarray:
        return st.einsum(self.subscripts, *arrays)


def each_once(method: Callable[..., Any], calls: list[tuple[Chain, list[np.ndarray]]]) -> list[float]:
    times = []
    for chain, arrays in calls:
        start = time.perf_counter()
        method(chain, *arrays)
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    for low, high, count in SIZES:
        calls = []
        while len(calls) < count:
            chain = Chain(rng)
            if low <= chain.products < high and max(map(math.prod, chain.shapes)) < 1e6:
                calls.append((chain, [rng.random(shape) for shape in chain.shapes]))
        rounds = []
        for _ in range(5):
            functions.clear_cache()
            first, _, cached = (each_once(Chain.ours, calls) for _ in range(3))
            rounds.append([first, cached])
        by_hand = np.min([each_once(Chain.by_hand, calls) for _ in range(3)], axis=0)
        first, again, peer = (1e6 * statistics.geometric_mean(x) for x in (*np.min(rounds, axis=0), by_hand))
        print(
            f"{low:.0e} to {high:.0e} multiply-adds: by hand {peer:7.1f} us, first call {first:7.1f} us "
            f"({peer / first:.2f}x), repeated {again:7.1f} us ({peer / again:.2f}x)"
        )
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main()
