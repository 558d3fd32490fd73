"""Timing commands beside each other, and judging the results."""

import shutil
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.shell import run

ARCHSPLIT = Path(sys.executable).with_name("archsplit")
MIB = 1 << 20
# Whatever a timed command writes goes here, and is removed before the next.
OUT = Path("out")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    measured: str
    goal: str = ""
    met: bool | None = None


def cost_of(command):
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    start = time.perf_counter()
    result = run("/usr/bin/time", "-f", "\n%M", *command)
    return Cost(time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024)


def in_turns(measure, subjects, rounds):
    """Each subject's results. They take turns, so that a slow spell hits all alike."""

    def warm(subject):
        # A virtual machine hands idle memory back to its host, which would make `cp` look three times as slow.
        measure(subject)
        return measure(subject)

    return list(zip(*[list(map(warm, subjects)) for _ in range(rounds)], strict=True))


def typical(costs):
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs))


def costs_of(*commands, rounds=7):
    return list(map(typical, in_turns(cost_of, commands, rounds)))


def ratio_row(work, beside, ours, theirs, most, most_mib=None):
    ratio = ours.seconds / theirs.seconds
    measured, goal = f"**{ratio:.2f}** ({ours.seconds:.3g} s / {theirs.seconds:.3g} s)", f"{most:g}"
    if most_mib:
        measured, goal = f"{measured}, {ours.peak_mib:,.0f} MiB", f"{goal}, {most_mib:,} MiB"
    return Row(work, beside, measured, goal, ratio <= most and (not most_mib or ours.peak_mib <= most_mib))
