"""Threads: how many run, and how they stop."""

import threading
import time

import pytest

from splitter.base.workers import Workers, default_jobs, stop_if_cancelled

pytestmark = pytest.mark.fast


def test_readers_in_several_threads_share_the_cores():
    """All three cores are used, and no more, although each reader has three threads of its own."""
    workers, running, seen = Workers(3), set(), []
    # Serial code never gets three threads here at once, and then the barrier breaks.
    three_at_once, first_three = threading.Barrier(3, timeout=20), iter(range(3))

    def decode(number):
        running.add(threading.get_ident())
        seen.append(len(running))
        if next(first_three, None) is not None:
            three_at_once.wait()
        time.sleep(0.002)
        running.remove(threading.get_ident())
        return number

    def read(_):
        with workers.ahead(decode, range(20)) as results:
            return list(results)

    assert workers.map("", read, range(3)) == [list(range(20))] * 3
    assert max(seen) == 3


@pytest.mark.parametrize("method", ["map", "ahead"])
def test_one_caller_has_all_the_cores(method):
    workers, together = Workers(3), threading.Barrier(3, timeout=20)
    if method == "map":
        arrivals = workers.map("", lambda _: together.wait(), range(3))
    else:
        with workers.ahead(lambda _: together.wait(), range(3)) as results:
            arrivals = list(results)
    assert sorted(arrivals) == [0, 1, 2]


def test_a_failure_stops_the_threads_that_another_task_started():
    workers, started = Workers(2), threading.Event()

    def endless(_):
        started.set()
        while True:
            stop_if_cancelled()
            time.sleep(0.001)

    def task(fails):
        if fails:
            started.wait()
            raise KeyError
        workers.map("", endless, range(2))

    before = threading.active_count()
    with pytest.raises(KeyError):
        workers.map("", task, [False, True])
    assert threading.active_count() == before


def test_a_stated_number_of_jobs_is_not_capped(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128))
    monkeypatch.setenv("DEB_BUILD_OPTIONS", "nocheck")
    assert 1 <= default_jobs() <= 10
    monkeypatch.setenv("DEB_BUILD_OPTIONS", "nocheck parallel=64")
    assert default_jobs() == 64
