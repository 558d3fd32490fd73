"""A thread pool whose tasks all stop promptly when one fails or the user interrupts."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Called with the stage's name, the work done and the work in all.
ProgressListener = Callable[[str, int, int], None]

_thread = threading.local()


def stop_if_cancelled() -> None:
    cancelled: threading.Event | None = getattr(_thread, "cancelled", None)
    if cancelled and cancelled.is_set():
        raise CancelledError


def default_jobs() -> int:
    asked = re.search(r"(?:^|[\s,])parallel=([1-9][0-9]{0,3})\b", os.environ.get("DEB_BUILD_OPTIONS", ""))
    if asked:
        return int(asked[1])
    # An xz encoder takes most of a gigabyte, and must leave room for the rest of the machine.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory >> 31))


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    progress: ProgressListener = lambda stage, done, total: None

    def map(
        self,
        stage: str,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        weight: Callable[[Item], int] = lambda item: 1,
    ) -> list[Result]:
        """Results in the order of `items`. No task is still running when this returns or raises."""
        items = list(items)
        total, done = sum(map(weight, items)), 0
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(self.jobs, initializer=lambda: setattr(_thread, "cancelled", cancelled))
        try:
            self.progress(stage, done, total)
            futures = {pool.submit(work, item): item for item in items}
            for future in as_completed(futures):
                future.result()
                done += weight(futures[future])
                self.progress(stage, done, total)
            return [future.result() for future in futures]
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
