"""Work in forked processes, since threads cannot run Python side by side.

A child only saves time. Whatever goes wrong in one, its work is done again by the parent, which then meets the error.
"""

import ctypes
import gc
import os
import pickle
import signal
from collections.abc import Callable, Generator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn, TypeVar

from splitter.base.signals import uninterrupted

Result = TypeVar("Result")
_PR_SET_PDEATHSIG = 1


def in_processes(work: Callable[[int], Result], count: int, jobs: int) -> Generator[Result, None, None]:
    """The result for each number below `count`, as they come. They are started in order, and some may be missing."""
    pending, children = iter(range(count)), dict[Connection, int]()

    def has_given_work(child: Connection) -> bool:
        with suppress(StopIteration, OSError):
            child.send(next(pending))
            return True
        return False

    try:
        # Without the memory for another process, fewer do the work.
        with suppress(OSError):
            for _ in range(min(jobs, count)):
                with uninterrupted():
                    ours, theirs = Pipe()
                    children[ours] = os.fork() or _serve(work, theirs)
                    theirs.close()
        busy = list(filter(has_given_work, children))
        while busy:
            for child in (each for each in wait(busy) if isinstance(each, Connection)):
                try:
                    answer = child.recv_bytes()
                except (EOFError, OSError):
                    answer = b""
                if not answer or not has_given_work(child):
                    busy.remove(child)
                if answer:
                    yield pickle.loads(answer)
    finally:
        with uninterrupted():
            for child, process in children.items():
                child.close()
                with suppress(ProcessLookupError, ChildProcessError):
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)


def _serve(work: Callable[[int], Result], parent: Connection) -> NoReturn:
    try:
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, signal.SIG_IGN)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # If the parent is killed, no child may keep its locks, or the pipe whose end tells another child of that.
        os.closerange(3, parent.fileno())
        os.closerange(parent.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        # Looking at the parent's objects would copy their pages.
        gc.freeze()
        while True:
            parent.send_bytes(pickle.dumps(work(parent.recv()), pickle.HIGHEST_PROTOCOL))
    finally:
        os._exit(0)
