"""Time calls against each other on a machine whose speed drifts."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")

PAUSE_SECONDS = 0.12  # how long OpenBLAS's idle threads spin, and would slow the next contender
STILL_IN_THE_RACE = 1.6  # times the second fastest


def seconds(call: Callable[[], object], slot: float) -> float:
    """The median time of a call, over about `slot` seconds."""
    call()
    once = timeit.timeit(call, number=1)
    number = max(1, int(slot / 40 / once))
    repeats = max(3, int(slot / (once * number))) if once < slot else 1
    return statistics.median(timeit.repeat(call, number=number, repeat=repeats)) / number


def race(calls: Mapping[Key, Callable[[], object]], rounds: int = 3, slot: float = 0.04) -> dict[Key, float]:
    """Each call's best time over rounds in which they take turns. Those far behind drop out."""
    times = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        runner_up = sorted(times.values())[:2][-1]
        for name, call in calls.items():
            if times[name] <= STILL_IN_THE_RACE * runner_up:
                time.sleep(PAUSE_SECONDS)
                times[name] = min(times[name], seconds(call, slot))
    return times
