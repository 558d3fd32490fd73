"""Work in forked processes gives what one process gives, and leaves none behind."""

import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from splitter.base.span import Span
from splitter.scan.classify import classify_bytes
from tests.support import kpack, stored
from tests.support.packages import snapshot
from tests.support.shell import archsplit, run

pytestmark = pytest.mark.fast

# In a process of its own, since pytest's threads would rule out forking.
PROGRAM = """
import os, signal, time
from splitter.base.workers import Workers
# A shell ignores this signal in a job that it runs in the background.
signal.signal(signal.SIGINT, signal.default_int_handler)
parent = os.getpid()
def work(number):
    {}
    return number, os.getpid() != parent
print(Workers(2).map_apart("", work, range(4), lambda number: 1 << 30))
"""


def mapped(step, status=0):
    return run(sys.executable, "-c", PROGRAM.format(step), status=status)


def test_results_come_in_order_from_other_processes():
    assert mapped("time.sleep(0.05 * (number == 0))").stdout.strip() == str([(number, True) for number in range(4)])


def test_the_parent_does_the_work_of_a_child_that_was_killed():
    killed = mapped("if number == 1 and os.getpid() != parent: os.kill(os.getpid(), 9)")
    assert killed.stdout.strip() == str([(number, number != 1) for number in range(4)])


def test_a_failure_is_raised_once_by_the_parent():
    assert mapped("1 / (number - 2)", status=1).stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_the_parent(stop):
    step = "open(f'{os.getpid()}.pid', 'w').close(); time.sleep(100)"
    command = [sys.executable, "-c", PROGRAM.format(step)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        while len(list(Path().glob("*.pid"))) < 2:
            time.sleep(0.01)
        parent.send_signal(stop)
        # The children share this pipe, so it ends only when they have.
        assert parent.communicate(timeout=30)[0] == b""


@pytest.mark.parametrize(
    "content", [stored.library(), kpack.archive({("a#0", "gfx900"): b"code"})], ids=["every container", "kpack"]
)
def test_what_a_child_has_read_can_be_handed_over(content):
    """Otherwise the parent reads it again, and nothing shows but the time."""
    Path("file").write_bytes(content)
    inventory = classify_bytes(Span.of_file(Path("file"))).inventory.readable()
    again = pickle.loads(pickle.dumps(inventory))
    Path("file").unlink()
    kinds = [
        [entry.kind for container in each.all_containers for entry in container.code] for each in (inventory, again)
    ]
    assert kinds[0] == kinds[1] != []


def test_the_output_for_a_stack_does_not_depend_on_the_jobs(tmp_path):
    """Enough files to be worth processes."""
    stored.package(tmp_path / "fat", {f"usr/share/plain/{number}": b"text" for number in range(1500)}, name=None)

    def results(jobs):
        said = [
            archsplit(*command, "--json", "--jobs", jobs).stdout
            for command in (
                ["inspect", "fat"],
                ["check", "fat", "--gpu", "sm_90"],
                ["prune", "fat", "--gpu", "sm_90", "-o", "out"],
                ["verify", "fat", "out", "--gpu", "sm_90"],
            )
        ]
        return said, snapshot(Path("out").rename(tmp_path / jobs))

    assert results("1") == results("3")
