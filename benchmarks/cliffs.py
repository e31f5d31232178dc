"""Find fresh cases where another of our strategies beats the chosen one: `python -m benchmarks.cliffs`."""

import argparse
import statistics

import numpy as np

import shapetools as st
from benchmarks.cases import Case
from benchmarks.random_cases import random_case
from benchmarks.timing import seconds
from shapetools._contraction import search
from shapetools._einsum import functions

CLIFF = 1.5
RIVALS = 8
CHOSEN = -1


def plan_at_rank(case: Case, arrays: list[np.ndarray], rank: int) -> st.Plan:
    functions.clear_cache()
    search.force_rank(rank)
    try:
        return st.einsum_plan(case.subscripts, *arrays)
    finally:
        search.force_rank(CHOSEN)


def regret(case: Case) -> float:
    """The chosen strategy's time over the best one's."""
    arrays = case.operands()
    plans = [plan_at_rank(case, arrays, rank) for rank in range(CHOSEN, RIVALS)]
    rounds = [[seconds(lambda plan=plan: plan(*arrays), slot=0.002) for plan in plans] for _ in range(3)]
    times = np.min(rounds, axis=0)
    return float(times[0] / times.min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="by default, a new one")
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    seed = np.random.SeedSequence(arguments.seed)
    rng, regrets = np.random.default_rng(seed), []
    for _ in range(arguments.count):
        case = random_case(rng)
        regrets.append(regret(case))
        if regrets[-1] >= CLIFF:
            print(f"{regrets[-1]:.2f}x  {case}", flush=True)
    print(
        f"seed {seed.entropy}: the chosen strategy takes {statistics.geometric_mean(regrets):.2f}x the best "
        f"one's time, and {CLIFF}x or more in {sum(x >= CLIFF for x in regrets)} of {len(regrets)} cases"
    )


if __name__ == "__main__":
    main()
