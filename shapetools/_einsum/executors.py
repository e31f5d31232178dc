"""Run a plan's slices on a `concurrent.futures.Executor`.

An executor does not say how many workers it has, and takes no task for a particular one. So a task goes out
without the operands that all tasks share. A worker that meets the job for the first time answers at once, and
the task goes out again, with those operands if that process lacks them. Each such answer also shows one more
worker to keep busy.
"""

import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shapetools._einsum.explanation import Explanation, Slices, Term, finest_slices
from shapetools._einsum.orders import SLICED_PATH
from shapetools._einsum.progress import INTERVAL, Progress, Reporter
from shapetools._einsum.slices import Array, Pieces, Total, cut, each_slice

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

MAX_TASKS = 1024  # enough for some hundreds of workers; a task runs any further slices itself
LARGEST_CONSTANT = 64 << 20  # bytes; a worker copies these, to contract them once
IDLE_SECONDS = 10  # after which a worker forgets a job, since it is never told that one has ended
# Each semiring's sum, and its zero.
SUMS: dict[str | None, tuple[np.ufunc, float]] = {
    None: (np.add, 0),
    "max-plus": (np.maximum, -np.inf),
    "min-plus": (np.minimum, np.inf),
    "log": (np.logaddexp, -np.inf),
}


class Job(NamedTuple):
    """What all tasks share."""

    make_plan: Callable[..., Any]
    terms: list[Term]
    output: Term
    operands: list[Array | None]  # None for one that comes with each task, piece by piece
    keywords: dict[str, Any]


class Introduction(NamedTuple):
    """A worker's answer in place of a result."""

    is_new_thread: bool
    lacks_job: bool


class _Held:
    """A job in a worker's process."""

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.job: Job | None = None
        self.threads: set[int] = set()
        self.plans: dict[tuple[tuple[int, ...], ...], Any] = {}
        self.running, self.last_used = 0, time.monotonic()
        self.is_forgotten = threading.Event()

    def forget_when_idle(self) -> None:
        while not self.is_forgotten.wait(IDLE_SECONDS / 2):
            if not self.running and time.monotonic() > self.last_used + IDLE_SECONDS:
                _forget(self.name)

    def contract(self, job: Job, pieces: Pieces, own: list[Array]) -> Any:
        remaining = iter(own)
        pairs = zip(job.operands, job.terms, strict=True)
        arrays = [next(remaining) if whole is None else cut(whole, term, pieces) for whole, term in pairs]
        shapes = tuple(array.shape for array in arrays)
        if shapes not in self.plans:
            arguments = [entry for pair in zip(arrays, job.terms, strict=True) for entry in pair]
            self.plans[shapes] = job.make_plan(*arguments, job.output, **job.keywords)
        constants = set(job.keywords["constants"])
        result = self.plans[shapes](*(array for at, array in enumerate(arrays) if at not in constants))
        if job.output:
            return result
        boxed = np.empty((), job.keywords["dtype"])  # `asarray` would unpack an object that is a sequence
        boxed[()] = result
        return boxed


_held: dict[bytes, _Held] = {}
_lock = threading.Lock()


def _start_afresh() -> None:
    global _held, _lock
    _held, _lock = {}, threading.Lock()


os.register_at_fork(after_in_child=_start_afresh)


def _forget(name: bytes) -> None:
    if held := _held.pop(name, None):
        held.is_forgotten.set()


def _run_task(name: bytes, job: Job | None, is_resent: bool, pieces: Pieces, own: list[Array]) -> Any:
    with _lock:
        if name not in _held:
            _held[name] = _Held(name)
            threading.Thread(target=_held[name].forget_when_idle, daemon=True).start()
        held = _held[name]
        held.job = job = held.job or job
        is_new_thread = not is_resent and threading.get_ident() not in held.threads
        if is_new_thread:
            held.threads.add(threading.get_ident())
        if is_new_thread or job is None:
            return Introduction(is_new_thread, job is None)
        held.running += 1
    try:
        return held.contract(job, pieces, own)
    finally:
        with _lock:
            held.running, held.last_used = held.running - 1, time.monotonic()


def _split_among_tasks(explanation: Explanation) -> tuple[Slices, Slices]:
    """The slices that make the tasks, and those that each task runs itself."""
    outer, inner, tasks = [], [], 1
    for label, chunk in finest_slices(explanation):
        count = -(-explanation["extents"][label] // chunk)
        group = -(-count // (MAX_TASKS // tasks))
        if group < count:
            outer.append((label, chunk * group))
            tasks *= -(-count // group)
        if group > 1:
            inner.append((label, chunk))
    return outer, inner


def _make_job(
    make_plan: Callable[..., Any],
    explanation: Explanation,
    operands: Sequence[Array],
    keywords: dict[str, Any],
) -> tuple[Job, Slices]:
    terms = explanation["terms"]
    outer, inner = _split_among_tasks(explanation)
    labels = {label for label, _ in outer}
    places = {label: (at, axis) for at, term in enumerate(terms) for axis, label in enumerate(term)}
    path = SLICED_PATH, explanation["path"], [(*places[label], chunk) for label, chunk in inner]
    shared, constants = [], []
    for at, (array, term) in enumerate(zip(operands, terms, strict=True)):
        sliced = {label for label, extent in zip(term, array.shape, strict=True) if extent > 1} & labels
        shared.append(None if sliced == labels else array)
        if labels and not sliced and array.nbytes <= LARGEST_CONSTANT:
            constants.append(at)
    output = tuple(dict.fromkeys(explanation["output"]))
    return Job(make_plan, terms, output, shared, keywords | {"optimize": path, "constants": constants}), outer


def contract(
    executor: "Executor",
    make_plan: Callable[..., Any],
    explanation: Explanation,
    operands: Sequence[Array],
    keywords: dict[str, Any],
    accumulator: np.dtype[Any],
    progress: Progress | None,
) -> Array:
    """The result, in the accumulator's dtype. `keywords` are those that the plan was made with."""
    dtype = explanation["dtype"]
    operands = [array if np.can_cast(array.dtype, dtype) else array.astype(dtype) for array in operands]
    kept = {name: keywords[name] for name in ("memory_limit", "semiring", "conj")}
    job, outer = _make_job(make_plan, explanation, operands, kept | {"dtype": accumulator})
    total = Total(explanation["extents"], explanation["output"], *SUMS[keywords["semiring"]])
    tasks = list(each_slice(explanation["extents"], outer))
    name, reporter = os.urandom(16), Reporter(progress, len(tasks))
    running: dict[Future[Any], int] = {}
    answered: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    results: dict[int, Array] = {}
    workers = sent = added = 0

    def send(task: int, with_job: bool, is_resent: bool) -> None:
        triples = zip(operands, job.terms, job.operands, strict=True)
        own = [cut(array, term, tasks[task]) for array, term, whole in triples if whole is None]
        future = executor.submit(_run_task, name, job if with_job else None, is_resent, tasks[task], own)
        running[future] = task
        future.add_done_callback(answered.put)

    try:
        while added < len(tasks):
            # One more than there are workers finds the next. Results wait for their turn, but only so many.
            while sent < min(len(tasks), added + 2 * workers + 1) and len(running) <= workers:
                send(sent, with_job=len(tasks) == 1, is_resent=len(tasks) == 1)
                sent += 1
            reporter.advance(0)
            try:
                future = answered.get(timeout=INTERVAL / 2)
            except queue.Empty:
                continue
            task, answer = running.pop(future), future.result()
            if isinstance(answer, Introduction):
                workers += answer.is_new_thread
                send(task, with_job=answer.lacks_job, is_resent=True)
                continue
            results[task] = answer
            reporter.advance(1)
            while added in results:
                total.add(tasks[added], results.pop(added))
                added += 1
    finally:
        for future in running:
            future.cancel()
        _forget(name)
    reporter.finish()
    return total.array
