"""Time shapetools against the fastest installed peer, case by case: `python -m benchmarks.compare`."""

import argparse
import contextlib
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.cases import FAMILIES, Case
from benchmarks.contenders import BACKWARD, FORWARD, checked_call
from benchmarks.random_cases import random_case
from benchmarks.timing import race

Ratios = dict[str, list[float]]  # by family
RANDOM_CASES = 8


def ratios_of(case: Case, backward: bool) -> dict[str, float]:
    """By pass: the fastest peer's time over ours."""
    arrays, calls = case.operands(), {}
    for name in BACKWARD if backward else FORWARD:
        with contextlib.suppress(ImportError, NotImplementedError):
            calls[name] = checked_call(name, case.subscripts, arrays, backward)
    times = race(calls)
    ours, copying = times.pop("shapetools"), times.pop("shapetools copying", None)
    peer = min(times, key=times.__getitem__)
    print(f"{times[peer] / ours:6.2f}x  {ours * 1e6:9.1f} us  {peer:16}{case}", flush=True)
    if copying is None:
        return {"Forward": times[peer] / ours}
    return {"Gradients": times[peer] / ours, "Gradients, copying": times[peer] / copying}


def print_table(passes: dict[str, Ratios]) -> None:
    print(f"\n| Family | {' | '.join(f'{name} | Worst' for name in passes)} |")
    print("|---" * (1 + 2 * len(passes)) + "|")
    for family in passes["Forward"]:
        cells = [
            f"{statistics.geometric_mean(found):.1f}x | {min(found):.2f}x" if found else " | "
            for found in (ratios[family] for ratios in passes.values())
        ]
        print(f"| {family} | {' | '.join(cells)} |")


def draw_chart(passes: dict[str, Ratios], path: Path) -> None:
    """A bar for each family's geometric mean, and a dot for each case."""
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(passes), figsize=(9, 4.5), sharex=True, sharey=True, layout="tight")
    for panel, (name, ratios) in zip(panels, passes.items(), strict=True):
        for row, found in enumerate(ratios.values()):
            if found:
                panel.barh(row, statistics.geometric_mean(found) - 1, left=1, color="#9ecae1")
                panel.plot(found, [row] * len(found), ".", color="#08306b", markersize=4)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=name, xscale="log", xlabel="fastest peer's time / ours")
        panel.set_xticks([1, 2, 4, 8, 16, 32], ["1x", "2x", "4x", "8x", "16x", "32x"])
        panel.set_yticks(range(len(ratios)), list(ratios))
        panel.minorticks_off()
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}, random (default: all)")
    parser.add_argument("--seed", type=int, default=2027, help="of the random family")
    parser.add_argument("--chart", type=Path, help="write a chart here; needs matplotlib")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    families = {**FAMILIES, "random": [random_case(rng) for _ in range(RANDOM_CASES)]}
    names = [*(arguments.families or families), "all"]
    passes: dict[str, Ratios] = defaultdict(lambda: {family: [] for family in names})
    for backward in [False, True]:
        print(f"{'With gradients' if backward else 'Forward'}: ratio, our time, fastest peer, case")
        for family in names[:-1]:
            for case in families[family]:
                if case.is_differentiable or not backward:
                    for name, found in ratios_of(case, backward).items():
                        passes[name][family].append(found)
                        passes[name]["all"].append(found)
    print_table(passes)
    if arguments.chart:
        draw_chart(passes, arguments.chart)


if __name__ == "__main__":
    main()
