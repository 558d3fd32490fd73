"""What three shards of a static archive cost together, beside an ordinary build."""

import resource
import shutil
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, Cost, ratio_row
from tests.support import build
from tests.support.judges import counts, extracted
from tests.support.shell import run

SOURCES = [f"sort{number}" for number in range(6)]
NVCC = [build.CUDA / "bin/nvcc", "-O2", "-arch=sm_80"]


def shards():
    """Thrust's templates make the host code a large part of each source, as composable_kernel's do."""
    for name in SOURCES:
        shutil.copy(build.SAMPLES / "cuda/thrust.cu", f"{name}.cu")
    Path("times").write_text("".join(f"0\t1\t0\t{name}.o\t0\n" for name in SOURCES))
    ordinary = _cpu_of_build("ordinary.a")
    launcher = [ARCHSPLIT, "compile", "--gpu", "sm_80", "--skip-others", "--balance", "times", "--shard"]
    jobs = [_cpu_of_build(f"{shard}.a", *launcher, f"{shard}/3", "--") for shard in (1, 2, 3)]
    run(ARCHSPLIT, "merge", "1.a", "2.a", "3.a", "-o", "merged")
    assert counts(extracted("merged")) == counts(extracted("ordinary.a"))
    work, beside = "CPU time of three shards with `--skip-others`", "an ordinary build"
    yield ratio_row(work, beside, Cost(sum(jobs), 0), Cost(ordinary, 0), 1.4)
    yield ratio_row("the longest of them", beside, Cost(max(jobs), 0), Cost(ordinary, 0), 0.5)


def _cpu_of_build(archive, *launcher):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    for name in SOURCES:
        run(*launcher, *NVCC, "-c", f"{name}.cu")
    run("ar", "qcs", archive, *(f"{name}.o" for name in SOURCES))
    return used() - before
