"""What a caller's `progress` is told."""

import time
from collections.abc import Callable

Progress = Callable[[int, int], object]

TOTAL = 1_000_000  # fixed, since a search reports before the work is known
INTERVAL = 0.2  # seconds


class Reporter:
    """For work that Python drives. The compiled programs report for themselves."""

    def __init__(self, progress: Progress | None, work: float) -> None:
        self._progress, self._work = progress, max(work, 1)
        self._done = self._next_time = 0.0

    def advance(self, work: float) -> None:
        self._done += work
        if self._progress and time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + INTERVAL
            self._progress(min(int(self._done / self._work * TOTAL), TOTAL - 1), TOTAL)

    def finish(self) -> None:
        if self._progress:
            self._progress(TOTAL, TOTAL)
