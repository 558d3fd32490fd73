"""Threads and processes whose tasks all stop promptly when one fails or the user interrupts."""

import itertools
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Called with the stage's name, the work done and the work in all.
ProgressListener = Callable[[str, int, int], None]

# So many xz encoders fit in 2 GiB.
_MOST_DEFAULT_JOBS = 10
_MEMORY_PER_JOB = 512 << 20
# Below the first, threads cost more than they save. Above the second, no two items may be in memory at once.
_SMALL_ITEM, _LARGE_ITEM = 4 << 20, 192 << 20
_RUN = 16 << 20
# Less work than this is done before processes have started. A small file takes as long as so many bytes of a large one.
_WORTH_PROCESSES, _COST_OF_ITEM = 64 << 20, 64 << 10
# Starts the name of a thread that only waits for another program.
WAITING_THREAD = "waiting"


class _Thread(threading.local):
    # One for each pool that this thread works for, directly or through another thread.
    cancellations: tuple[threading.Event, ...] = ()


_thread = _Thread()


def stop_if_cancelled() -> None:
    """Long loops call this. It raises in a worker whose pool is being given up."""
    for cancellation in _thread.cancellations:
        if cancellation.is_set():
            raise CancelledError


def default_jobs() -> int:
    """The number of threads that a Debian build asks for, or else as many as the cores and the memory allow."""
    asked = re.search(r"(?:^|[\s,])parallel=([1-9][0-9]{0,3})\b", os.environ.get("DEB_BUILD_OPTIONS", ""))
    if asked:
        return int(asked[1])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_JOB, _MOST_DEFAULT_JOBS))


def runs_of(items: Iterable[Item], size: Callable[[Item], int]) -> list[list[Item]]:
    """Neighbours, gathered until they are worth a task of their own."""
    runs: list[list[Item]] = []
    filled = _RUN
    for item in items:
        if filled >= _RUN:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += size(item)
    return runs


def _can_fork() -> bool:
    """A child has only the thread that made it, so no other may be holding a lock that the work needs."""
    others = (each for each in threading.enumerate() if each is not threading.main_thread())
    is_alone = all(each.daemon or each.name.startswith(WAITING_THREAD) for each in others)
    return is_alone and threading.current_thread() is threading.main_thread()


@contextmanager
def _pool(threads: int, name: str = "") -> Iterator[ThreadPoolExecutor]:
    """No task is still running when the block ends."""
    cancellations = (*_thread.cancellations, threading.Event())
    pool = ThreadPoolExecutor(threads, name, initializer=lambda: setattr(_thread, "cancellations", cancellations))
    try:
        yield pool
    finally:
        cancellations[-1].set()
        pool.shutdown(cancel_futures=True)


class Workers:
    """Runs work on up to `jobs` threads. How work is divided never depends on that number, so neither does output."""

    def __init__(self, jobs: int = 1, progress: ProgressListener | None = None) -> None:
        self.jobs = jobs
        self.progress = progress or (lambda stage, done, total: None)
        self._cores = threading.Semaphore(jobs)

    def __reduce__(self) -> tuple[type["Workers"], tuple[int]]:
        """A result of `map_apart` may refer to the workers that it was made with."""
        return Workers, (self.jobs,)

    def map(
        self,
        stage: str,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        weight: Callable[[Item], int] = lambda item: 1,
    ) -> list[Result]:
        """Results in the order of `items`. The heaviest start first, so that no thread is left with one at the end."""
        items = list(items)
        weights = list(map(weight, items))
        total, done = sum(weights), 0
        self.progress(stage, done, total)
        if self.jobs == 1 or len(items) < 2:
            results = []
            for item, item_weight in zip(items, weights, strict=True):
                results.append(work(item))
                done += item_weight
                self.progress(stage, done, total)
            return results
        with _pool(self.jobs) as pool:
            order = sorted(range(len(items)), key=lambda index: -weights[index])
            indexes = {pool.submit(work, items[index]): index for index in order}
            for future in as_completed(indexes):
                future.result()
                done += weights[indexes[future]]
                self.progress(stage, done, total)
            return [future.result() for future in sorted(indexes, key=indexes.__getitem__)]

    def map_runs(
        self, stage: str, work: Callable[[Item], Result], items: Iterable[Item], size: Callable[[Item], int]
    ) -> list[Result]:
        """Like `map`, for items of which most are too small to be worth a task each."""
        runs = runs_of(items, size)
        done = self.map(stage, lambda run: list(map(work, run)), runs, lambda run: sum(map(size, run)))
        return [result for results in done for result in results]

    def map_apart(
        self, stage: str, work: Callable[[Item], Result], items: Iterable[Item], size: Callable[[Item], int]
    ) -> list[Result]:
        """Like `map`, for work that is mostly Python's own. It may run in other processes, and may run twice.

        So it has no effect but its result, which can be pickled, and new files in scratch space.
        """
        items, results = list(items), dict[int, Result]()
        weights = [size(item) + _COST_OF_ITEM for item in items]
        total, done = sum(weights), 0

        def do(run: Iterable[int]) -> dict[int, Result]:
            return {index: work(items[index]) for index in run}

        def note(found: dict[int, Result]) -> None:
            nonlocal done
            results.update(found)
            done += sum(map(weights.__getitem__, found))
            self.progress(stage, done, total)

        self.progress(stage, done, total)
        runs = runs_of(sorted(range(len(items)), key=lambda index: -weights[index]), weights.__getitem__)
        if self.jobs > 1 and len(runs) > 1 and total > _WORTH_PROCESSES and _can_fork():
            from splitter.base.processes import in_processes  # It takes 10 ms to import.

            with closing(in_processes(lambda number: do(runs[number]), len(runs), self.jobs)) as answers:
                for found in answers:
                    note(found)
        for index in (index for index in range(len(items)) if index not in results):
            note(do([index]))
        return [results[index] for index in range(len(items))]

    def map_divisible(
        self,
        stage: str,
        work: Callable[[Item, "Workers"], Result],
        items: Iterable[Item],
        size: Callable[[Item], int],
    ) -> list[Result]:
        """Like `map`, for work that holds `size` bytes in memory and can use threads itself.

        Large items take turns, each with all the threads. That keeps the cores busy, and only one of them in memory.
        """
        items = list(items)
        sizes = list(map(size, items))
        most = min(_LARGE_ITEM, max(sum(sizes) // self.jobs, _SMALL_ITEM))
        results: dict[int, Result] = {}
        large = [index for index in range(len(items)) if sizes[index] > most]
        small = [index for index in range(len(items)) if sizes[index] <= most]
        for own, outer, inner in ((large, Workers(1, self.progress), Workers(self.jobs)), (small, self, ONE_THREAD)):

            def one(index: int, inner: Workers = inner) -> Result:
                return work(items[index], inner)

            results |= zip(own, outer.map(stage, one, own, sizes.__getitem__) if own else (), strict=True)
        return [results[index] for index in range(len(items))]

    @contextmanager
    def ahead(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Iterator[Result]]:
        """Results in order, each made shortly before it is wanted. Callers in several threads share the cores."""

        def on_a_core(item: Item) -> Result:
            with self._cores:
                return work(item)

        def results(pool: ThreadPoolExecutor) -> Iterator[Result]:
            futures = (pool.submit(on_a_core, item) for item in items)
            pending = deque(itertools.islice(futures, 2 * self.jobs))
            while pending:
                yield pending.popleft().result()
                pending.extend(itertools.islice(futures, 1))

        with _pool(self.jobs) as pool:
            yield results(pool)

    @contextmanager
    def meanwhile(self, work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
        """Starts work that mostly waits for another process. Yields a function that waits for its result."""
        with _pool(1, WAITING_THREAD) as pool:
            future = pool.submit(work)
            if self.jobs == 1:
                future.exception()
            yield future.result


ONE_THREAD = Workers()
