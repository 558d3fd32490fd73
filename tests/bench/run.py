"""python -m tests.bench.run [GROUP...] prints the figures of docs/performance.md, each beside its goal.

A missed goal is no failure.
"""

import compileall
import contextlib
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from tests.bench import commands, growth, images, loading, shards, stacks
from tests.support.shell import CACHE, ROOT, run

GROUPS = {
    group.__name__: group
    for group in (
        stacks.torch,
        stacks.rocm,
        commands.library,
        commands.compressed,
        commands.archives,
        commands.packages,
        commands.middle,
        commands.wheel,
        shards.shards,
        images.image,
        commands.inspect,
        commands.start,
        loading.dlopen,
        loading.embedded,
        loading.sharing,
        growth.growth,
        growth.many,
        growth.repository,
        commands.largest,
    )
}


def _machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    file_system = run("findmnt", "-no", "FSTYPE", "--target", CACHE).stdout.strip()
    return (
        f"{cores} cores of {processor[1] if processor else platform.machine()}, {memory / 2**30:.0f} GiB, "
        f"{file_system}, Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )


def main(names):
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"no such group: {' '.join(sorted(unknown))}; there are {' '.join(GROUPS)}")
    # An installed archsplit has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    compileall.compile_dir(ROOT / "splitter", quiet=1)
    CACHE.mkdir(parents=True, exist_ok=True)
    print(f"{_machine()}\n\n| Work | Beside | Measured | At most | Met |\n|---|---|---|---|---|", flush=True)
    for name in names or GROUPS:
        # Not in /tmp, which may be held in memory.
        with tempfile.TemporaryDirectory(dir=CACHE) as directory, contextlib.chdir(directory):
            for row in GROUPS[name]():
                verdict = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.work} | {row.beside} | {row.measured} | {row.goal} | {verdict} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
