"""Whole installations, beside one copy of them."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, OUT, Cost, Row, cost_of, in_turns, ratio_row, typical
from tests.support import mirror
from tests.support.shell import run
from tests.support.wheels import torch_stack

ROCM = ("libhipblaslt1", "libmiopen1", "librccl1", "librocblas5", "librocfft0", "librocrand1")
MOST_MIB = 500


def install_torch(into):
    run(sys.executable, "-m", "venv", "--without-pip", into)
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--no-index"]
    run(*install, "--python", f"{into}/bin/python", "--find-links", torch_stack(), "torch")


def torch():
    install_torch("fat")
    yield from _rows("PyTorch", "sm_90", "--allow", "jit")


def rocm():
    for package in ROCM:
        run("dpkg-deb", "-x", mirror.deb("experimental", package), "fat")
    # RCCL really lacks two kernels on this GPU.
    yield from _rows("ROCm", "gfx1100", "--allow", "partial")


def _rows(name, gpu, *allowed):
    run(ARCHSPLIT, "prune", "fat", "--gpu", gpu, "-o", "pruned")
    works = [
        ("`inspect`", ["inspect", "fat"], 2),
        ("`check`", ["check", "fat", "--gpu", gpu, *allowed], 5),
        ("`prune --in-place`", ["prune", "copy", "--in-place", "--gpu", gpu], 5),
        ("`verify`", ["verify", "fat", "pruned", "--gpu", gpu], 6),
    ]
    for work, arguments, most in works:
        two, one = (["taskset", "-c", cores, ARCHSPLIT, *arguments] for cores in ("0,1", "0"))
        peak = _peak_of_all_processes(two)
        copying, ours, alone = map(typical, in_turns(_cost, [["cp", "-a", "--reflink=never", "fat", OUT], two, one], 1))
        yield ratio_row(f"{work} of {name}", "`cp -a`", Cost(ours.seconds, peak), copying, most, MOST_MIB)
        yield Row("its speed on two cores", "on one", f"**{alone.seconds / ours.seconds:.2f}** ({alone.seconds:.3g} s)")


def _prepare(command):
    """`prune` replaces files by renaming, so hard links are as good as a copy."""
    shutil.rmtree("copy", ignore_errors=True)
    if "copy" in command:
        run("cp", "-al", "fat", "copy")


def _cost(command):
    _prepare(command)
    return cost_of(command)


def _peak_of_all_processes(command):
    """In MiB. /usr/bin/time reports only the largest process, and this run is not timed since looking slows it."""
    _prepare(command)
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _proportional_kib(process.pid))
            time.sleep(0.02)
    return peak / 1024


def _proportional_kib(pid):
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
        children = (
            each for listed in Path(f"/proc/{pid}/task").glob("*/children") for each in listed.read_text().split()
        )
        return own + sum(map(_proportional_kib, children))
    return 0
