"""Fit the cost model's prices to this machine: `python -m benchmarks.prices --measure FILE`.

Each generated case is timed with several strategies: the chosen one, its rivals, and what wrong prices would
choose. Without `--measure`, the prices are fitted again to the timings in the files. Every fourth case is
held out of the fit, to report the regret: the time of the model's favourite over the best strategy's.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

import shapetools as st
from benchmarks.cases import Case
from benchmarks.random_cases import varied_case
from benchmarks.timing import seconds
from shapetools._contraction import cost, job
from shapetools._einsum import functions
from shapetools._kernels import cpus, machine

EVENTS = list(cpus.GENERIC["prices"]["events"])
OVERLAPS = ["exposed", "exposed_unprefetched"]
SHARES = ["work_share", "memory_share", "unprefetched"]
RANKS = [-1, -1, -1, -1, 0, 1, 1, 2, 3, 4, 5, 7]  # of the candidate to take; -1 for a whole search
HOPELESS = 2.5  # times the best prediction
CLIFF = 1.5
# A choice depends only on the differences within a case, so an error that they share counts for less.
SHARED_WEIGHT = 0.4
PRIOR_WEIGHT = 0.25  # keeps a price that the timings say little about near its old value


def named(prices: np.ndarray) -> dict[str, Any]:
    """As a configuration has them."""
    values = [float(f"{price:.12g}") for price in prices]
    return {
        "events": dict(zip(EVENTS, values, strict=False)),
        **dict(zip(OVERLAPS, values[-2:], strict=True)),
    }


def own_prices() -> np.ndarray:
    prices = machine.configuration["prices"]
    return np.array([*map(prices["events"].get, EVENTS), *map(prices.get, OVERLAPS)], float)


@dataclass
class Timings:
    """One row for each strategy that was timed."""

    cases: np.ndarray
    cycles: np.ndarray
    workloads: np.ndarray  # the fields of a `Workload`, in order

    def __getitem__(self, rows: np.ndarray) -> "Timings":
        return Timings(self.cases[rows], self.cycles[rows], self.workloads[rows])

    def predicted(self, prices: np.ndarray) -> np.ndarray:
        return np.array(cost.predict_each(self.workloads, named(prices)))


def rival_plans(
    rng: np.random.Generator, case: Case, arrays: list[np.ndarray], out: np.ndarray
) -> Iterator[Any]:
    """Each is a call and what its job says of itself. The first is the model's own choice."""
    for attempt, rank in enumerate(RANKS):
        prices = named(own_prices() * np.exp(rng.normal(0, 0.8 * (attempt > 0), len(own_prices()))))
        functions.clear_cache()
        with machine.assume(prices=prices), job.watch(rank) as jobs:
            plan = st.einsum_plan(case.subscripts, *arrays)
            jobs.clear()
            plan(*arrays, out=out)
        if len(jobs) == 1:
            yield (lambda plan=plan: plan(*arrays, out=out)), jobs[0]


def measure(seed: int, count: int, log: Path | None) -> Timings:
    rng, threads, rows, notes = np.random.default_rng(seed), st.get_num_threads(), [], []
    configuration = machine.configuration
    one, tiny_out = np.ones(2), np.ones(2)
    tiny = st.einsum_plan("i,i->i", one, one)
    overhead = seconds(lambda: tiny(one, one, out=tiny_out), 0.01)
    for number in range(count):
        case = varied_case(rng)
        st.set_num_threads(1 if rng.random() < 0.25 else threads)
        arrays = case.operands()
        out = np.zeros(np.shape(st.einsum(case.subscripts, *arrays)), case.dtype)
        rivals: dict[str, Any] = {}
        for call, described in rival_plans(rng, case, arrays, out):
            workload = described.pop("workload")
            row = [*map(workload["counts"].get, EVENTS), *map(workload.get, SHARES)]
            [predicted] = cost.predict_each(np.array([row]), configuration["prices"])
            del described["cycles"], described["weighings"]
            if described["family"] != "BLAS" and all(predicted < HOPELESS * x[2] for x in rivals.values()):
                rivals.setdefault(json.dumps(described), (call, row, predicted))
        times = np.min([[seconds(x[0], 0.001) for x in rivals.values()] for _ in range(2)], axis=0)
        for (described, (_, row, _)), time in zip(rivals.items(), times, strict=True):
            rows.append([number, max(time - overhead, time / 4) * configuration["cycles_per_second"], *row])
            notes.append(f"{case}\t{described}\n")
    st.set_num_threads(threads)
    if log:
        log.write_text("".join(notes))
    table = np.array(rows)
    return Timings(table[:, 0].astype(int), table[:, 1], table[:, 2:].copy())


def save(path: Path, timings: Timings) -> None:
    table = np.column_stack([timings.cases, timings.cycles, timings.workloads])
    header = ",".join(["case", "cycles", *EVENTS, *SHARES])
    np.savetxt(path, table, ["%d"] + ["%.3g"] * (table.shape[1] - 1), ",", header=header, comments="")


def load(paths: list[Path]) -> Timings:
    tables = [np.genfromtxt(path, delimiter=",", names=True) for path in paths]
    cases = np.concatenate([table["case"] + 10_000 * at for at, table in enumerate(tables)]).astype(int)
    table = np.concatenate(tables)
    workloads = np.column_stack([table[name] for name in [*EVENTS, *SHARES]])
    return Timings(cases, table["cycles"], workloads)


def fit(timings: Timings, start: np.ndarray) -> np.ndarray:
    """Least squares on the logarithms of the times. A price of 0 stays so."""
    _, groups, sizes = np.unique(timings.cases, return_inverse=True, return_counts=True)
    weights = np.full(len(start), PRIOR_WEIGHT)
    weights[-2:] = 10  # these trade against the prices of lines, and would pass 1
    weights[EVENTS.index("multiply_add")] = 1000  # the unit of the others: half a cycle

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        errors = np.log((timings.predicted(start * np.exp(logarithms)) + 1) / timings.cycles)
        shared = (np.bincount(groups, errors) / sizes)[groups]
        return np.concatenate([errors - (1 - SHARED_WEIGHT) * shared, weights * logarithms])

    return start * np.exp(least_squares(residuals, np.zeros(len(start)), loss="soft_l1", f_scale=0.1).x)


def regrets(timings: Timings, prices: np.ndarray) -> np.ndarray:
    predicted = timings.predicted(prices)
    rivals = [np.flatnonzero(timings.cases == case) for case in np.unique(timings.cases)]
    return np.array([timings.cycles[x][predicted[x].argmin()] / timings.cycles[x].min() for x in rivals])


def summary(timings: Timings, prices: np.ndarray) -> str:
    ratios = regrets(timings, prices)
    error = np.exp(np.median(np.abs(np.log((timings.predicted(prices) + 1) / timings.cycles))))
    return (
        f"regret {np.exp(np.log(ratios).mean()):.3f}x, {CLIFF}x or more in {np.sum(ratios >= CLIFF)} of "
        f"{len(ratios)} cases; predictions off by {error:.2f}x in the median"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="of timings, as .csv or .csv.gz")
    parser.add_argument("--measure", action="store_true", help="time this machine, and write the first file")
    parser.add_argument("--count", type=int, default=300, help="of cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path, help="write each row's case and strategy here")
    parser.add_argument("--ablate", action="store_true", help="report the regret without each price too")
    arguments = parser.parse_args()
    if arguments.measure:
        save(arguments.files[0], measure(arguments.seed, arguments.count, arguments.log))
    timings = load(arguments.files)
    fitted, held_out = timings[timings.cases % 4 != 0], timings[timings.cases % 4 == 0]
    old = own_prices()
    new = fit(fitted, old)
    print(json.dumps(named(np.array([float(f"{price:.2g}") for price in new])), indent=4))
    print(f"held out, with the {machine.configuration['name']} prices: {summary(held_out, old)}")
    print(f"held out, with these prices: {summary(held_out, new)}")
    for at, name in enumerate(EVENTS if arguments.ablate else []):
        print(f"without {name}: {summary(held_out, fit(fitted, new * (np.arange(len(new)) != at)))}")


if __name__ == "__main__":
    main()
